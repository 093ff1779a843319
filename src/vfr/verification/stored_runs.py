"""Run all checks on one run of a ledger. Its revisions are checked together."""

from dataclasses import replace
from itertools import accumulate
from typing import Any

from vfr.core.rules import Finding
from vfr.decision.breaches import iter_erased_findings
from vfr.ledger.entry import EntryMetadata, compute_run_key
from vfr.ledger.loading import check_index_metadata, check_run_events, make_foreign_entry_finding
from vfr.ledger.stored_run import LoadedRun, StoredRun
from vfr.track import Track
from vfr.track.graph import MalformedTrackError, Statements
from vfr.track.recomputation.difference import is_subgraph
from vfr.track.tombstone import Tombstone
from vfr.verification.check import AuditOptions, CheckedFile, Extractor, RunFlags, check_file
from vfr.verification.stored_times import MAX_BATCH_LAG, StoredTime


def check_run[T](
    stored_run: StoredRun | LoadedRun, options: AuditOptions, extract: Extractor[T] | None
) -> list[CheckedFile[T]]:
    """Return a result for each entry of `stored_run`. Every defect becomes a finding."""
    run = stored_run.load_revisions()
    if run.entries[-1].is_tombstone:
        return _check_tombstoned_run(run)
    last_index = len(run.entries) - 1
    latest, track = _check_entry(run, last_index, options, extract)
    # User shapes may pass a revision and fail an earlier one. A built-in rule, once broken, stays broken.
    is_valid = track is not None and latest.passed and not (run.findings or options.user_shapes)
    files = (track is not None and is_valid and _derive_earlier_results(latest, track, run)) or [
        _check_entry(run, index, options, extract)[0] for index in range(last_index)
    ]
    files.append(
        latest._replace(findings=(*latest.findings, *run.residual_text_findings))
        if run.residual_text_findings
        else latest
    )
    # Unreadable entries get the run's IRI too, so that the run does not count as passed.
    identified_file = next((file for file in files if file.iri), None)
    iri = identified_file.iri if identified_file else make_placeholder_iri(run.entries[0].metadata.key)
    run_id = next((file.run_id for file in files if file.run_id), None)
    return [file if file.iri == iri else file._replace(iri=iri, run_id=run_id) for file in files]


def make_placeholder_iri(key: str) -> str:
    """Return the IRI that groups the entries of the run with `key` when none of them is valid."""
    return f"urn:vfr:key:{key}"


def _derive_earlier_results[T](latest: CheckedFile[T], track: Track, run: LoadedRun) -> list[CheckedFile[T]]:
    """Return passing results for the earlier entries if each is the expected prefix of `track`, else []."""
    if len(run.entries) == 1 or track.revision != len(run.entries):
        return []
    sections = [section.entry.encode() for section in track.sections]
    if tuple(accumulate(map(len, sections))) != run.parts or b"".join(sections) != run.latest:
        return []
    files: list[CheckedFile[T]] = []
    for entry, name, earlier_track in zip(run.entries, run.names, track.earlier_revisions, strict=False):
        if EntryMetadata.from_track(earlier_track) != entry.metadata:
            return []
        files.append(
            CheckedFile(
                name,
                entry.digest,
                (),
                latest.iri,
                latest.run_id,
                earlier_track.revision,
                metadata=entry.metadata,
                stored_time=StoredTime.from_track(earlier_track),
            )
        )
    return files


def _check_entry[T](
    run: LoadedRun, index: int, options: AuditOptions, extract: Extractor[T] | None
) -> tuple[CheckedFile[T], Track | None]:
    entry, name, file = run.entries[index], run.names[index], run.get_file(index)
    checked_file, track = check_file(file, options, extract) if file else (CheckedFile(name, "", ()), None)
    ledger_findings = run.findings.get(index, [])
    if all(ledger_finding.rule != "LEDGER-02" for ledger_finding in ledger_findings):
        ledger_finding = (
            make_foreign_entry_finding(entry)
            if checked_file.is_foreign
            else check_index_metadata(entry, checked_file.metadata, checked_file.flags.lacks_stored_time)
        )
        if track is not None and index == len(run.entries) - 1:
            ledger_finding = ledger_finding or check_run_events(run, track)
        ledger_findings = (
            [*ledger_findings, replace(ledger_finding, file=name)] if ledger_finding else ledger_findings
        )
    reported_rules = {ledger_finding.rule for ledger_finding in ledger_findings}
    findings = (
        *ledger_findings,
        *(finding for finding in checked_file.findings if finding.rule not in reported_rules),
    )
    if checked_file.metadata is None or not reported_rules.isdisjoint(("LEDGER-02", "LEDGER-04")):
        damaged_file: CheckedFile[T] = CheckedFile(
            name, checked_file.digest, findings, revision=entry.metadata.revision
        )
        # It still fails, but keeps its id and extracted data if the id matches the index key.
        run_id = checked_file.run_id or (file.stated_id if file else None)
        if run_id and compute_run_key(run_id) == entry.metadata.key:
            damaged_file = damaged_file._replace(run_id=run_id, extracted=checked_file.extracted)
        return damaged_file, None
    return checked_file._replace(findings=findings) if ledger_findings else checked_file, track


def _check_tombstoned_run(run: LoadedRun) -> list[CheckedFile[Any]]:
    """Check a run that ends in a tombstone. Deleted entries pass, and the breaches it lists still fail."""
    *erased_entries, entry = run.entries
    findings, iri, run_id = (
        [*run.findings.get(len(erased_entries), ()), *run.residual_text_findings],
        make_placeholder_iri(entry.metadata.key),
        None,
    )
    stored_time = None
    try:
        graph = Statements(run.latest)
        tombstone = Tombstone.read(graph)
        expected_graph = Statements(tombstone.turtle.encode())
        stated_metadata = compute_run_key(tombstone.run_id), tombstone.revision, run.erased_count + 1
        is_canonical = is_subgraph(graph, expected_graph) and is_subgraph(expected_graph, graph)
        if not (
            erased_entries
            and is_canonical
            and stated_metadata == (entry.metadata.key, len(run.entries), len(run.entries))
        ):
            findings.append(
                Finding("LEDGER-04", f"entry {entry.number} is not the tombstone that its index line states")
            )
        iri, run_id = f"{tombstone.namespace}execution", tombstone.run_id
        stored_time = StoredTime(tombstone.stored_at, MAX_BATCH_LAG)
        findings += (
            replace(finding, node=iri) for finding in iter_erased_findings([tombstone.erasure], set())
        )
    except MalformedTrackError as error:
        findings.append(error.finding)
    except SyntaxError as error:
        findings.append(Finding("FILE-01", f"the entry is not valid Turtle: {error.msg}"))
    flags = RunFlags(erased_count=len(erased_entries), is_tombstone=True)
    files: list[CheckedFile[Any]] = [
        CheckedFile(name, run_entry.digest, (), iri, run_id, run_entry.metadata.revision, flags=flags)
        for run_entry, name in zip(run.entries, run.names, strict=True)
    ]
    located_findings = tuple(replace(finding, file=finding.file or run.names[-1]) for finding in findings)
    flags = flags._replace(has_erasure=True)
    return [*files[:-1], files[-1]._replace(findings=located_findings, flags=flags, stored_time=stored_time)]
