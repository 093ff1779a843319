"""Group files into run histories, and check that each revision only appends to the previous one."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from vfr.core.errors import InputError
from vfr.core.formatting import format_truncated
from vfr.core.rules import Finding
from vfr.core.text import format_count, join_truncated
from vfr.ledger.stored_run import StoredRevision
from vfr.track.graph import Statements
from vfr.verification.check import CheckedFile
from vfr.verification.sources import load_source
lazy from vfr.track.recomputation.difference import is_subgraph


class SharedId(NamedTuple):
    """An id that several runs of one Op have, with the latest file of each."""

    op: str
    id: str
    files: tuple[str, ...]


def describe_shared_ids(shared_ids: Sequence[SharedId]) -> str:
    """Format the number of `shared_ids` and their names, for the list of unchecked items."""
    names = join_truncated(
        [
            f"{format_truncated(id)} of {format_truncated(op)} ({join_truncated(files, 3)})"
            for op, id, files in shared_ids
        ],
        10,
    )
    return f"which run is meant by {format_count(len(shared_ids), 'id')} that different runs share: {names}"


def group_histories[T](files: Iterable[CheckedFile[T]]) -> list[list[CheckedFile[T]]]:
    """Group `files` by run, oldest first. A file that does not extend its predecessor gets REV-01."""
    groups: dict[str, list[CheckedFile[T]]] = {}
    for file in files:
        # Foreign Tracks have no revisions, and may reuse one IRI for different runs.
        key = file.digest if file.is_foreign else file.iri or file.file
        groups.setdefault(key, []).append(file)
    for group in groups.values():
        group.sort(key=lambda file: (file.revision, not file.passed))
        for index, (earlier, later) in enumerate(pairwise(group), 1):
            # A file without metadata could not be read as a Track of this run, and has already failed.
            if (
                earlier.metadata
                and later.metadata
                and earlier.digest != later.digest
                and not _is_same_ledger(earlier, later)
                and not _is_extension(earlier, later)
            ):
                message = f"it changes or drops statements of {earlier.file}: a revision may only append"
                finding = Finding("REV-01", message, node=later.iri, file=later.file, line=1)
                group[index] = later._replace(findings=(*later.findings, finding))
    return list(groups.values())


def _is_same_ledger[T](earlier: CheckedFile[T], later: CheckedFile[T]) -> bool:
    """Return whether both files are entries of one ledger, whose revisions are already compared."""
    earlier_source, later_source = earlier.source, later.source
    are_stored = isinstance(earlier_source, StoredRevision) and isinstance(later_source, StoredRevision)
    return are_stored and earlier_source.store is later_source.store  # type: ignore[union-attr]


def _is_extension[T](earlier: CheckedFile[T], later: CheckedFile[T]) -> bool:
    allows_additions = earlier.revision < later.revision
    try:
        old_file, new_file = (load_source(file.source or file.file) for file in (earlier, later))
        if allows_additions and new_file.raw.startswith(old_file.raw):
            return True
        old_graph, new_graph = (
            Statements(old_file.data, old_file.syntax),
            Statements(new_file.data, new_file.syntax),
        )
    except InputError, SyntaxError:
        return False
    return is_subgraph(old_graph, new_graph) and (allows_additions or is_subgraph(new_graph, old_graph))


def find_shared_ids[T](histories: Iterable[list[CheckedFile[T]]]) -> list[SharedId]:
    """Return the ids that several runs of the same Op share."""
    files_by_id: dict[tuple[str, str], list[str]] = {}
    for *_, latest in histories:
        if latest.op is not None and latest.run_id is not None:
            files_by_id.setdefault((latest.op, latest.run_id), []).append(latest.file)
    return [SharedId(op, id, tuple(files)) for (op, id), files in files_by_id.items() if len(files) > 1]
