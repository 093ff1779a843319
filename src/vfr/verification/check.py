"""Run all checks on a single Track file."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

from pyoxigraph import RdfFormat

from vfr.core.errors import InputError
from vfr.core.interning import intern_value
from vfr.core.rules import Finding
from vfr.evaluators.metric import Answers
from vfr.ledger.entry import EntryMetadata
from vfr.policy import Policy
from vfr.run.events import Judgement
from vfr.track import Track
from vfr.track.file import TrackFile
from vfr.track.graph import Statements
from vfr.track.recomputation import Recomputation, recompute_file
from vfr.verification.engines import Engine, EngineError, get_default_engine, validate_graph
from vfr.verification.shapes import get_binding_shapes, get_track_shapes, serialize_metric_model
from vfr.verification.sources import TrackSource, get_source_name, load_source
from vfr.verification.stored_times import StoredTime
from vfr.verification.user_shapes.targets import Target, find_matched_targets
lazy from vfr.policy.roster import Roster
lazy from vfr.track.lines import with_lines

type Extractor[T] = Callable[[Track, TrackFile], T]
"""Extracts a caller's data from a Track while it is in memory. It and its result must be picklable."""


type _OptionalRoster = Roster | None  # an alias is evaluated lazily, while a dataclass's annotations are not


@dataclass(frozen=True)
class AuditOptions:
    """The pinned policies, SHACL engine, user shapes and roster of an audit."""

    pins: tuple[Policy, ...] = ()
    engine: Engine | None = None
    user_shapes: tuple[str, ...] = ()
    roster: _OptionalRoster = None


class RunFlags(NamedTuple):
    """Per-run properties that an audit counts or compares across runs."""

    is_output_uncompared: bool = False
    """The output was executed, and was never compared with the candidate."""
    erased_count: int = 0
    """The number of revisions whose text was erased."""
    has_erasure: bool = False
    """This revision, or one before it, records an erasure."""
    is_tombstone: bool = False
    supersedes: str | None = None
    superseded_by: str | None = None
    lacks_stored_time: bool = False
    """A section of format 2 lacks the time at which a ledger stored it."""
    has_signature: bool = False
    """A review or its spot check has a signature."""
    unpinned_cutoffs: tuple[tuple[str, Decimal], ...] = ()
    """The cut-offs, by checker, that the run chose and its policy does not have."""
    sent_unchecked_edit: bool = False
    """An edit from format 2 went out that would fire a further gate under the current rules."""

    @classmethod
    def from_track(cls, track: Track) -> RunFlags:
        """Compute the flags of `track`."""
        return cls(
            is_output_uncompared=track.run.outcome == "executed" and not track.output_compared,
            erased_count=sum([revision.erased for revision in track.revisions]),
            has_erasure=track.erasure is not None,
            supersedes=track.run.supersedes,
            superseded_by=track.superseded_by,
            lacks_stored_time=track.lacks_stored_time,
            has_signature=any(isinstance(event, Judgement) and event.signature for event in track.events),
            unpinned_cutoffs=tuple(
                cutoff
                for reading in track.run.readings.values()
                if isinstance(reading, Answers) and reading.cutoffs
                for cutoff in reading.cutoffs.items()
            ),
            sent_unchecked_edit=track.has_unchecked_edit
            and (track.release is not None or track.run.outcome == "executed"),
        )


NO_FLAGS = RunFlags()


class CheckedFile[T](NamedTuple):
    """The result of checking one file."""

    file: str
    digest: str
    findings: tuple[Finding, ...]
    iri: str | None = None
    run_id: str | None = None
    revision: int = 0
    is_foreign: bool = False
    extracted: T | None = None
    metadata: EntryMetadata | None = None
    """The metadata that a ledger's index entry is expected to have."""
    flags: RunFlags = NO_FLAGS
    source: TrackSource | None = None
    """The source to reload it from, if that is not the path in `file`."""
    op: str | None = None
    """The name of its Op, if the run has an explicit id and not one derived from the file name."""
    matched_targets: frozenset[Target] = frozenset()
    """The targets of the user's shapes that select a node in it."""
    stored_time: StoredTime | None = None

    @property
    def passed(self) -> bool:
        """Whether the file has no findings."""
        return not self.findings


def check_binding(engine: Engine | None = None) -> list[Finding]:
    """Check that the metric model and the loaded implementations match, in both directions."""
    return list(
        _validate_binding(get_binding_shapes(), serialize_metric_model(), engine or get_default_engine())
    )


@lru_cache(maxsize=2)
def _validate_binding(shapes: str, model: str, engine: Engine) -> list[Finding]:
    findings = validate_graph(shapes, model.encode(), RdfFormat.TURTLE, engine)
    return [replace(finding, message=f"<{finding.node}>: {finding.message}") for finding in findings]


def check_source[T](
    source: TrackSource, options: AuditOptions, extract: Extractor[T] | None = None
) -> CheckedFile[T]:
    """Load and check one Track. Every defect becomes a finding, so that it never aborts an audit."""
    try:
        file = load_source(source)
    except InputError as error:
        return _make_unreadable_result(get_source_name(source), "", f"cannot be read: {error.reason}", None)
    return check_file(file, options, extract)[0]


def check_file[T](
    file: TrackFile, options: AuditOptions, extract: Extractor[T] | None
) -> tuple[CheckedFile[T], Track | None]:
    """Check `file`. Return the result and the recomputed Track, or None if its inputs are unreadable."""
    try:
        recomputation = recompute_file(file, options.pins, options.roster)
        findings = _merge_findings(recomputation, _validate_shapes(file, options))
    except SyntaxError as error:
        return _make_unreadable_result(
            file.name, file.digest, f"is not valid {file.syntax.name}: {error.msg}", error.lineno
        ), None
    located_findings = tuple(
        replace(finding, file=file.name) for finding in findings and with_lines(findings, file)
    )
    if (track := recomputation.track) is None:
        return CheckedFile(
            file.name,
            file.digest,
            located_findings,
            recomputation.iri,
            file.stated_id,
            is_foreign=recomputation.foreign,
        ), None
    checked_file = CheckedFile(
        file=file.name,
        digest=file.digest,
        findings=located_findings,
        iri=recomputation.iri,
        run_id=track.run.id,
        revision=track.revision,
        is_foreign=recomputation.foreign,
        extracted=extract(track, file) if extract else None,
        metadata=EntryMetadata.from_track(track),
        op=None if recomputation.foreign and track.run.id == file.stem else intern_value(track.policy.name),
        flags=NO_FLAGS if recomputation.foreign else intern_value(RunFlags.from_track(track)),
        stored_time=StoredTime.from_track(track),
    )
    if options.user_shapes:
        matched_targets = find_matched_targets(options.user_shapes, Statements(file.data, file.syntax))
        checked_file = checked_file._replace(matched_targets=intern_value(matched_targets))
    return checked_file, track


def _validate_shapes(file: TrackFile, options: AuditOptions) -> list[Finding]:
    jobs = [(get_track_shapes(), options.engine or get_default_engine())]
    jobs += [(shapes, options.engine or "pyshacl") for shapes in options.user_shapes]
    findings = []
    for shapes, engine in jobs:
        try:
            findings += validate_graph(shapes, file.data, file.syntax, engine)
        except EngineError as error:
            findings.append(
                Finding("SHAPE-01", f"{engine} could not run the shapes: {error}", outcome="cantTell")
            )
    return findings


def _merge_findings(recomputation: Recomputation, shape_findings: list[Finding]) -> list[Finding]:
    """Deduplicate rules that both SHACL and code check. The finding from code has more detail."""
    reported_keys = {(finding.rule, finding.node) for finding in recomputation.findings}
    return [
        *recomputation.findings,
        *(finding for finding in shape_findings if (finding.rule, finding.node) not in reported_keys),
    ]


def _make_unreadable_result(name: str, digest: str, reason: str, line: int | None) -> CheckedFile[Any]:
    return CheckedFile(name, digest, (Finding("FILE-01", f"the file {reason}", file=name, line=line or 1),))
