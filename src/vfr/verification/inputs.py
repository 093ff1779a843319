"""Resolve a caller's paths and objects to the Tracks, ledgers and proofs to check."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
lazy import logging

lazy import rdflib

from vfr.core import limits
from vfr.core.errors import InputError, VfrError
from vfr.core.text import escape_unprintable
from vfr.files.text import StrPath, read_bytes
from vfr.files.urls import is_url
from vfr.ledger.directory.layout import parse_entry_path
from vfr.ledger.entry import count_erased_revisions
from vfr.ledger.stored_run import StoredRevision
from vfr.track import Track
from vfr.track.file import TrackFile
from vfr.track.syntax import RDF_FORMATS
from vfr.verification.sources import TrackSource, get_source_name
from vfr.verification.track_files import UnreadFile, describe_unread, discover_tracks
lazy from vfr.ledger.directory import DirectoryStore
lazy from vfr.ledger.integrity import Snapshot
lazy from vfr.ledger.location import open_store
lazy from vfr.ledger.proof import Proof
lazy from vfr.ledger.store import Store
lazy from vfr.track.interop import from_rdflib

type Source = StrPath | Track | StoredRevision | rdflib.Graph
type Sources = Source | Iterable[Source]
"""Track files, directories, ledgers, proofs, Tracks or graphs."""
type _Proofs = list[Proof]  # an alias is evaluated lazily, while a NamedTuple's annotations are not


class Inputs(NamedTuple):
    """The contents of a caller's sources, by type."""

    tracks: list[TrackSource]
    """The Tracks that are not part of a ledger or a proof."""
    stores: list[Store]
    proofs: _Proofs
    unread: list[UnreadFile]


def to_source_list(sources: Sources) -> list[Source]:
    """Normalize one source or an iterable of sources to a list."""
    single = isinstance(sources, str | os.PathLike | Track) or hasattr(sources, "triples")
    return [sources] if single else list(sources)  # type: ignore[arg-type, list-item]


def find_tracks(sources: Sources) -> list[TrackSource]:
    """Return each Track in `sources` once. Raises InputError if there is none.

    A ledger contributes its committed entries. Raises LedgerError if its contents and its index disagree.
    """
    tracks, stores, proofs, unread_files = find_inputs(sources)
    if unread_files:
        logging.getLogger(__name__).warning("not read: %s", escape_unprintable(describe_unread(unread_files)))
    for store in stores:
        tracks += Snapshot(store).require_intact_revisions()
    for proof in proofs:
        tracks += proof.require_intact_revisions()
    if not tracks:
        raise make_empty_ledger_error()
    return list({get_source_name(source): source for source in tracks}.values())


def find_inputs(sources: Sources) -> Inputs:
    """Classify `sources` by type, without checking them. Raises InputError."""
    items: list[TrackSource | Store | Proof | UnreadFile] = []
    sources = to_source_list(sources)
    for number, source in enumerate(sources, 1):
        if isinstance(source, Track):
            items.append(TrackFile(f"track-{number}.ttl", source.turtle.encode()))
        elif isinstance(source, StoredRevision):
            items.append(source)
        elif isinstance(source, str | os.PathLike):
            items += _expand_path(os.fspath(source))
        else:
            items.append(TrackFile(f"graph-{number}.nt", from_rdflib(source)))
    if not items:
        raise InputError("no Tracks were given")
    tracks = {
        get_source_name(item): item for item in items if isinstance(item, str | TrackFile | StoredRevision)
    }
    # Two different paths or URLs may refer to the same ledger.
    containers = {
        item.identity: item
        for item in items
        if not isinstance(item, str | TrackFile | StoredRevision | UnreadFile)
    }
    stores = [item for item in containers.values() if not isinstance(item, Proof)]
    proofs = [item for item in containers.values() if isinstance(item, Proof)]
    # A path that was skipped in a directory may also have been passed explicitly.
    unread_by_path = {item.path: item for item in items if isinstance(item, UnreadFile)}
    paths = [source for source in sources if isinstance(source, str | os.PathLike)]
    explicit_paths = set(map(os.path.realpath, paths))
    unread_files = [
        item for path, item in unread_by_path.items() if os.path.realpath(path) not in explicit_paths
    ]
    return Inputs(list(tracks.values()), stores, proofs, unread_files)


def make_empty_ledger_error() -> InputError:
    """Make the error for an empty ledger."""
    return InputError("the ledger contains no Tracks yet")


def _expand_path(path: str) -> Sequence[TrackSource | Store | Proof | UnreadFile]:
    if is_url(path):
        return [open_store(path)]
    if Path(path).is_file():
        return [_resolve_ledger_entry(str(Path(path)))]
    if not Path(path).is_dir() or not path:
        # A pipe can be read only once, and only by this process.
        return [TrackFile(path, read_bytes(path, limits.MAX_TRACK_BYTES))]
    items = [
        _resolve_ledger_entry(item) if isinstance(item, str) else item
        for item in discover_tracks(str(Path(path)))
    ]
    unread_files = [item for item in items if isinstance(item, UnreadFile)]
    if len(unread_files) == len(items):
        details = f"; {describe_unread(unread_files)}" if unread_files else ""
        raise InputError(f"contains no Track files ({', '.join(RDF_FORMATS)}){details}", path)
    return items


def _resolve_ledger_entry(path: str) -> TrackSource:
    """Return a StoredRevision if `path` is a ledger entry whose text is stored separately, else `path`."""
    if location := parse_entry_path(path):
        store = DirectoryStore(location[0])
        with suppress(VfrError):  # fall back to checking the file alone
            if (
                entry := store.read_index_entry(location[1])
            ) and entry.metadata.format.stores_text_separately:
                entries = store.get_history(entry.metadata.key)
                erased_count = count_erased_revisions(store.read(entries[-1].number) or b"")
                return StoredRevision(store, tuple(entries[: entry.metadata.revision]), erased_count)
    return path
