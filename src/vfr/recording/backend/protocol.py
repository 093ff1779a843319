"""The operations that a pipeline performs on a ledger's runs.

Arguments and results are data, with no callback, store or index entry, so each operation can be one remote
request. A Track is determined by its policy, its run and its events.
"""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple, Protocol

from vfr.core.errors import VfrError
from vfr.policy import Policy
from vfr.policy.roster import Roster
from vfr.recording.draft import Draft
from vfr.recording.recorded import Recorded
from vfr.recording.status import Status
from vfr.run import Artifact, Event
from vfr.run.events import RunOutcome
from vfr.track import Track


class RecordResult(NamedTuple):
    """A run's latest revision, and whether this call stored the run."""

    track: Track
    is_new: bool


class Candidate(NamedTuple):
    """The output that a release is checked against."""

    output: Artifact | None
    """The pipeline's output, or a reviewer's latest edit of it."""
    original_output: Artifact | None
    is_edited: bool
    is_erased: bool


class RunBackend(Protocol):
    """A ledger, at the level of runs. A write returns only once it is durable.

    Every method raises StorageError if the ledger is unreachable, or is read-only and must be written, and
    LedgerError if it fails an integrity check. Those that load a run raise NoSuchRunError for an unknown
    `run_id`, and RunErasedError for a run that was erased entirely.
    """

    def has_run(self, run_id: str) -> bool:
        """Return whether `run_id` is taken."""

    def record_run(self, track: Track) -> RecordResult:
        """Store `track` as a run's first revision, and close the run that it supersedes. Idempotent.

        Raises:
            RunIdTakenError: A different run, or an erased one, has the same id.
        """

    def record_many(self, drafts: Sequence[Draft], policy: Policy) -> Iterator[Recorded | VfrError]:
        """Decide `drafts` under `policy` and store them. Yield each one's summary or error, in order."""

    def get_status(
        self, run_id: str, policies: Sequence[Policy] = (), roster: Roster | None = None
    ) -> Status:
        """Return the run's status under the pinned `policies` and `roster`.

        Raises:
            StorageError: The run may go out, but the ledger is a read-only copy, which may be stale.
        """

    def get_candidate(self, run_id: str) -> Candidate:
        """Return the run's candidate output. Reading it does not authorize sending it."""

    def release_run(
        self,
        run_id: str,
        output: Artifact | None,
        policies: Sequence[Policy] = (),
        roster: Roster | None = None,
    ) -> Status:
        """Atomically check `output` and the run's status, and record a release if both allow it.

        Returns:
            A status that is true for at most one call per run.

        Raises:
            InputError: The candidate has a digest, and `output` has none.
        """

    def close(
        self,
        run_id: str,
        outcome: RunOutcome,
        output: Artifact | None = None,
        reason: str | None = None,
        at: datetime | str | None = None,
    ) -> Track:
        """Record the run's `outcome`, even one that breaches its policy, and return the new revision.

        Raises:
            RunClosedError: The run is already closed.
        """

    def add_events(self, run_id: str, events: Sequence[Event], expected_revision: int) -> Track:
        """Add `events` to the run as one revision, and return it. `OpenRun` extends its own run with this.

        Raises:
            RunChangedError: The run's latest revision is not `expected_revision`. Nothing was stored.
        """
