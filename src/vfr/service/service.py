"""The components of a running service, which its routes share."""

from vfr.core.errors import NoSuchRunError
from vfr.ledger.entry import is_run_key
from vfr.ledger.loading import StoredTrack, load_latest
from vfr.ledger.stored_run import StoredRun
from vfr.recording.ledger import Ledger
from vfr.service.queue import Queue
from vfr.service.settings import Settings
from vfr.service.state import open_database
from vfr.service.state.challenges import Challenges
from vfr.service.state.origins import add_origins
from vfr.service.state.people import People
from vfr.service.state.tokens import Tokens


class Service:
    """One instance per process. Its components block, so routes that use them are `def`, not `async def`."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.ledger = Ledger(settings.ledger).create()
        self.database = open_database(settings.ledger)
        with self.database.transaction() as sql:
            add_origins(sql, [settings.url])
        self.people = People(self.database)
        self.challenges = Challenges(self.database)
        self.tokens = Tokens(self.database)
        self.queue = Queue(self.ledger.store, self.database)

    def find_stored_run(self, key: str) -> StoredRun:
        """Return the entries of the run with `key`. Raises NoSuchRunError."""
        if not (entries := self.ledger.store.get_history(key) if is_run_key(key) else None):
            raise NoSuchRunError("there is no such run")
        return StoredRun(self.ledger.store, tuple(entries))

    def load_latest(self, key: str) -> StoredTrack:
        """Load the latest revision for `key`. Raises NoSuchRunError, RunErasedError, LedgerError."""
        return load_latest(self.find_stored_run(key))
