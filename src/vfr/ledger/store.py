"""Storage backend protocols for a ledger."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple, Protocol

from vfr.core.errors import InputError, StorageError
from vfr.core.rules import Finding
from vfr.ledger.entry import Entry, NewEntry

type Write = Sequence[NewEntry]
"""Entries that are stored atomically."""
MAX_WRITES_PER_APPEND = 256
"""The maximum number of writes in one call of `Store.append`."""
_MAX_BATCH_BYTES = 32 * 2**20


class Receipt(NamedTuple):
    """The result of a write that was stored."""

    number: int
    """The number of the write's last entry."""
    stored_at: datetime
    """The time that replaced the provisional one in each of its entries."""


class Contents(Protocol):
    """Entries and their text, by number."""

    def read(self, number: int) -> bytes | None:
        """Return the unverified bytes of entry `number`, or None if they cannot be read."""

    def read_text(self, number: int) -> bytes:
        """Return the unverified, separately stored text of entry `number`. It is empty if there is none."""


class EntryReader(Contents, Protocol):
    """A source of runs' entries and their text: a ledger, or the proof of one run."""

    name: str
    """The display name for messages. It contains no credentials."""

    @property
    def identity(self) -> str:
        """A value that is equal for every path or URL of the same ledger."""

    def get_history(self, key: str) -> list[Entry]:
        """Return the entries of the run `key`, oldest first, without scanning the index."""

    def iter_contents(self, keys: Sequence[str]) -> Iterator[Contents]:
        """Yield a reader for each run in `keys`, in order. Runs may be fetched in batches."""

    def format_label(self, number: int | None = None) -> str:
        """Return the display name of entry `number`, or of the index if `number` is None."""


class Store(EntryReader, Protocol):
    """Numbered entries, the text of each, and an index with a line for each.

    A store is picklable, and safe for concurrent use by many processes. Its methods raise StorageError if it
    is unreachable, InputError if there is no ledger, and LedgerError if its index fails an integrity check.
    """

    def exists(self) -> bool:
        """Return whether the ledger has been created."""

    def ensure_created(self) -> None:
        """Create an empty ledger, unless it exists."""

    def iter_runs_in_state(self, state: str, after: int) -> Iterator[Sequence[Entry]]:
        """Yield the entries of each run that has the open `state`, and whose first entry is after `after`.

        The runs are ordered by their first entry.
        """

    def list_entries_after(self, number: int, limit: int) -> list[Entry]:
        """Return up to `limit` entries after entry `number`, in order. Their links may be empty."""

    def append(self, writes: Sequence[Write]) -> list[Receipt | None]:
        """Store each write durably, and return its receipt.

        The store sets each entry's stored time under its lock, so that stored times never decrease. It raises
        StorageError if that would hide a wrong clock, or if the ledger is marked read-only.
        A write stores nothing, and its receipt is None, unless each of its entries follows its run's latest.
        After an entry that records an erasure is stored, the erased data is deleted.
        """

    def finish_erasure(self, key: str) -> None:
        """Delete any remaining data that the entries of the run `key` record as erased."""

    def get_read_only_mark(self) -> str | None:
        """Return the mark that makes the ledger reject `append`, or None."""

    def swap_mark(self, expected: str | None, new: str | None) -> bool:
        """Durably set the mark to `new`, between writes, if it equals `expected`. Return whether it did."""

    def extend_copy(self, size: int, entries: Sequence[NewEntry]) -> bool:
        """Append another ledger's `entries` if this one is marked and has `size` entries. Return success.

        An entry with no data was replaced by a tombstone. Erasures delete data as they do in `append`.
        """

    def sync_entries(self) -> int:
        """Count the durable entries: those that no failed write or power failure can roll back."""

    def iter_index_lines(self) -> Iterator[bytes]:
        """Yield every index line, unverified."""

    def find_unlisted(self, indexed_numbers: Sequence[int], size: int) -> tuple[list[Finding], int]:
        """Return findings for stored data outside `indexed_numbers`, given an index of `size` lines.

        Also returns the number of files of an in-progress or interrupted write, which are not findings.
        """


def split_append_batches[T](
    items: Iterable[T],
    get_entry: Callable[[T], NewEntry | None],
    is_batch_end: Callable[[T], bool] = lambda _: False,
) -> Iterator[list[T]]:
    """Split `items` into batches that fit one `append`. An item for which `is_batch_end` holds ends one."""
    batch, batch_bytes = [], 0
    for item in items:
        batch.append(item)
        batch_bytes += len(entry.data) + len(entry.text) if (entry := get_entry(item)) else 0
        if len(batch) == MAX_WRITES_PER_APPEND or batch_bytes >= _MAX_BATCH_BYTES or is_batch_end(item):
            yield batch
            batch, batch_bytes = [], 0
    if batch:
        yield batch


def require_writable(store: Store) -> None:
    """Raise StorageError for a read-only copy, which may be stale and so must never clear a run."""
    if store.exists() and store.get_read_only_mark() is not None:
        raise make_read_only_error(store.name)


def make_not_a_ledger_error(name: str) -> InputError:
    """Return the error for a location where no ledger has been created."""
    return InputError("is not a ledger: recording a run creates one", name)


def make_read_only_error(name: str) -> StorageError:
    """Return the error for a write to a read-only ledger, or for a clearance check on one."""
    return StorageError(f"{name}: is a read-only copy, or was moved: use the writable ledger")
