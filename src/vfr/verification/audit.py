"""Audit Tracks and ledgers. Every operation that interprets many Tracks starts here."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from functools import partial
from itertools import chain, islice
from typing import Any

from vfr.core.formatting import format_value
from vfr.core.parallel import parallel_map
from vfr.core.progress import iter_with_progress
from vfr.core.text import escape_unprintable, join_truncated
from vfr.files.documents import Pins, RosterLike, load_pins, load_roster
from vfr.files.text import StrPath
from vfr.ledger.stored_run import LoadedRun, StoredRun, load_runs, split_into_blocks
from vfr.verification.check import AuditOptions, CheckedFile, Extractor, check_binding, check_source
from vfr.verification.engines import Engine
from vfr.verification.history import describe_shared_ids, find_shared_ids, group_histories
from vfr.verification.inputs import Sources, find_inputs, make_empty_ledger_error
from vfr.verification.result import Verification
from vfr.verification.sources import get_source_name
from vfr.verification.track_files import describe_unread
from vfr.verification.user_shapes.load import load_shapes
from vfr.verification.user_shapes.targets import describe_unmatched_targets
lazy from vfr.verification.artifacts import ArtifactDirectory, list_artifacts
lazy from vfr.verification.known import load_known, separate_known_findings
lazy from vfr.verification.ledgers import LedgerAudit, TrustAnchors
lazy from vfr.verification.proofs import ProofAudit
lazy from vfr.verification.stored_runs import check_run
lazy from vfr.verification.value_pairs import ValuePair, compare_values

distributed_map: ContextVar[Callable[..., Iterator[Any]]] = ContextVar(
    "distributed_map", default=parallel_map
)
"""The map function that distributes the checks. `vfr.cluster` sets a Dask implementation."""


def verify(
    tracks: Sources,
    *,
    policy: Pins = None,
    reviewers: RosterLike | None = None,
    shapes: StrPath | Iterable[StrPath] = (),
    engine: Engine | None = None,
    checkpoint: StrPath | None = None,
    key: StrPath | None = None,
    since: StrPath | None = None,
    known: StrPath | None = None,
    sources: StrPath | None = None,
) -> Verification[None]:
    """Validate each Track against the SHACL shapes, and recompute every value and decision in it.

    Args:
        tracks: A Track file, a directory, a ledger (directory or URL), a proof, a `Track` or an rdflib
            graph, or an iterable of these.
        policy: The policy or policies to pin. Without one, the best verdict is "consistent".
        reviewers: The roster to check reviews and their signing keys against.
        shapes: One or more Turtle files with additional SHACL shapes.
        engine: "shacl" or "pyshacl", for all shapes. By default, the built-in shapes use "shacl" if it is
            installed, and `shapes` use "pyshacl".
        checkpoint: A signed checkpoint file that the ledger must extend. Requires `key`.
        key: The public key file that verifies `checkpoint`, `since` and proofs.
        since: A checkpoint file that was verified earlier. The entries that it covers have only their
            digests checked.
        known: A file of known findings, with a Track's SHA-256 and a rule id on each line. They are reported
            separately and do not fail the verification.
        sources: A directory of source and output files to compare with their recorded digests.

    Returns:
        A `Verification`. An invalid or unreadable Track gives a finding, not an exception.

    Raises:
        InputError: `tracks` contains no Track, or another argument is invalid or unreadable.
    """
    paths = [shapes] if isinstance(shapes, str | os.PathLike) else shapes
    options = AuditOptions(load_pins(policy), engine, load_shapes(paths), load_roster(reviewers))
    # `TrustAnchors.read` would return None too, but only after importing the ledger checks.
    anchors = (
        None if (checkpoint, since, key) == (None, None, None) else TrustAnchors.read(checkpoint, since, key)
    )
    known_findings = None if known is None else load_known(known)
    result: Verification[None]
    if sources is None:
        result = run_audit(tracks, options, None, anchors)
    else:
        result = ArtifactDirectory(sources).compare_digests(
            run_audit(tracks, options, list_artifacts, anchors)
        )
    return separate_known_findings(result, known_findings) if known_findings else result


def recompute(tracks: Sources, *, policy: Pins = None) -> Verification[list[ValuePair]]:
    """Verify the Tracks, and pair each recorded value with its recomputed value.

    Args:
        tracks: The Tracks to check, as for `verify`.
        policy: The policy or policies to pin.

    Returns:
        A `Verification`. For the latest revision of each readable run in its `files`, `extracted` is a list
        of rows with the fields `subject`, `recorded`, `derived` and `agrees`.

    Raises:
        InputError: `tracks` contains no Track, or `policy` is invalid.
    """
    return run_audit(tracks, AuditOptions(load_pins(policy)), compare_values)


def run_audit[T](
    tracks: Sources,
    options: AuditOptions,
    extract: Extractor[T] | None = None,
    anchors: TrustAnchors | None = None,
) -> Verification[T]:
    """Check Tracks, ledgers and proofs, and apply `extract` to each run's latest revision."""
    standalone_sources, stores, proofs, unread_files = find_inputs(tracks)
    if anchors:
        anchors.require_applicable(stores, proofs, len(standalone_sources))
    ledger_audits = [LedgerAudit(store, anchors or TrustAnchors()) for store in stores]
    audits: list[LedgerAudit | ProofAudit] = [*ledger_audits]
    audits += (ProofAudit(proof, anchors.key if anchors else None) for proof in proofs)
    runs = [run for ledger in audits for run in ledger.runs]
    if standalone_sources and runs:
        entry_labels = {run.store.format_label(entry.number) for run in runs for entry in run.entries}
        standalone_sources = [
            source for source in standalone_sources if get_source_name(source) not in entry_labels
        ]
    if not (
        standalone_sources
        or proofs
        or any(ledger.summary.entries or ledger.findings for ledger in ledger_audits)
    ):
        raise make_empty_ledger_error()
    global_findings = (
        *check_binding(options.engine),
        *(finding for ledger in audits for finding in ledger.findings),
    )
    blocks = distributed_map.get()(
        partial(_check_block, options, extract),
        [*([source] for source in standalone_sources), *split_into_blocks(runs)],
    )
    results = iter(list(iter_with_progress(chain.from_iterable(blocks), len(standalone_sources) + len(runs))))
    files = [
        file if isinstance(source, str) else file._replace(source=source)
        for source, (file,) in zip(standalone_sources, results, strict=False)
    ]
    files += (
        file for ledger in audits for file in ledger.finalize_results(list(islice(results, len(ledger.runs))))
    )
    not_checked = [] if options.pins else ["the policy: none was pinned"]
    if options.roster is None and any(file.flags.has_signature for file in files):
        not_checked.append("who holds the keys that signed the reviews: no roster was pinned")
    not_checked += (item for ledger in audits for item in ledger.not_checked)
    if cutoffs := sorted({cutoff for file in files for cutoff in file.flags.unpinned_cutoffs}):
        cutoff_list = join_truncated(
            [f"{escape_unprintable(checker)}={format_value(value)}" for checker, value in cutoffs], 10
        )
        not_checked.append(
            f"each cut-off that a run chose, since its policy has none in `cutoffs`: {cutoff_list}"
        )
    if run_ids := sorted({file.run_id or "" for file in files if file.flags.sent_unchecked_edit}):
        not_checked.append(
            "the gates on each edit that went out, where Track format 2 did not evaluate them:"
            f" {join_truncated([escape_unprintable(run_id) for run_id in run_ids], 10)}"
        )
    summaries = tuple(ledger.summary for ledger in ledger_audits)
    histories = group_histories(files)
    if unread_files:
        not_checked.append(describe_unread(unread_files))
    if shared_ids := find_shared_ids(histories):
        not_checked.append(describe_shared_ids(shared_ids))
    if options.user_shapes and files:
        not_checked += describe_unmatched_targets(
            options.user_shapes, (file.matched_targets for file in files)
        )
    return Verification(
        histories,
        global_findings,
        bool(options.pins),
        tuple(not_checked),
        summaries,
        unread=tuple(unread_files),
        shared_ids=tuple(shared_ids),
        roster_pinned=options.roster is not None,
    )


def _check_block[T](
    options: AuditOptions, extract: Extractor[T] | None, block: Sequence[Any]
) -> list[list[CheckedFile[T]]]:
    """Check `block`: one Track, or stored runs to load together. A cluster passes runs already loaded."""
    return [
        check_run(item, options, extract)
        if isinstance(item, LoadedRun)
        else [check_source(item, options, extract)]
        for item in (load_runs(block) if isinstance(block[0], StoredRun) else block)
    ]
