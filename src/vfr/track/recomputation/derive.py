"""Recompute a native or foreign Track from its inputs."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from vfr.core.errors import InputError, MetricError, VfrError
from vfr.core.rules import Finding
from vfr.policy import Policy
from vfr.track import Track, comments
from vfr.track.file import TrackFile
from vfr.track.graph import MalformedTrackError, Statements
from vfr.track.pins import check_pins
from vfr.track.read import find_execution, read_marked_track, read_track
from vfr.track.roster import check_roster
lazy from vfr.policy.roster import Roster
lazy from vfr.track.foreign.read import ForeignRun
lazy from vfr.track.foreign.terms import is_foreign_run
lazy from vfr.track.recomputation import foreign
lazy from vfr.track.recomputation.difference import find_differences


class Recomputation(NamedTuple):
    """The Track recomputed from a file's inputs, and the findings."""

    track: Track | None
    """None if the inputs could not be read."""
    iri: str | None
    """The run's IRI."""
    findings: list[Finding]
    foreign: bool = False
    matches_record: bool = False
    """Whether the file is native and equals the recomputed Track. It may still record a breach."""


def recompute_file(file: TrackFile, pins: Sequence[Policy], roster: Roster | None = None) -> Recomputation:
    """Recompute `file`, and check it against `pins` and `roster`. Raises SyntaxError."""
    track = _read_if_canonical(file)
    if track is not None:
        return _build_recomputation(
            track, f"{track.namespace}execution", check_pins(track, pins), roster, matches_record=True
        )
    graph = Statements(file.data, file.syntax)
    iri, is_foreign = None, False
    try:
        execution = find_execution(graph)
        iri, is_foreign = execution.iri, is_foreign_run(execution)
        if is_foreign:
            foreign_run = ForeignRun(execution)
            track, findings = foreign.recompute_foreign(foreign_run, pins, file.stem)
            return _build_recomputation(track, iri, findings, roster, foreign_run.names)._replace(
                foreign=True
            )
        track = read_track(execution, file.erased_count)
        findings = find_differences(execution, track)
        return _build_recomputation(
            track, iri, [*findings, *check_pins(track, pins)], roster, matches_record=not findings
        )
    except MalformedTrackError as error:
        return Recomputation(None, iri, [error.finding], is_foreign)
    except InputError as error:
        return Recomputation(None, iri, [Finding("TRACK-01", str(error))], is_foreign)
    except MetricError as error:
        return Recomputation(None, iri, [Finding("TYPE-01", str(error).removeprefix("TYPE-01 "))], is_foreign)


def is_written_exactly(track: Track, file: TrackFile) -> bool:
    """Return whether `track` serializes to exactly the bytes of `file`."""
    if not file.texts:
        return track.turtle.encode() == file.data
    entries, texts = zip(*track.sections, strict=True)
    return "".join(entries).encode() == file.raw and tuple(map(str.encode, texts)) == file.texts


def _read_if_canonical(file: TrackFile) -> Track | None:
    """Return the Track if it serializes to the bytes of `file`, which makes a graph diff unnecessary."""
    if comments.READINGS.encode() not in file.raw:  # another tool wrote or reserialized it
        return None
    with suppress(SyntaxError, MalformedTrackError, VfrError):
        track = read_marked_track(file)
        if is_written_exactly(track, file):
            return track
    return None


def _build_recomputation(
    track: Track,
    iri: str,
    findings: list[Finding],
    roster: Roster | None,
    iris_by_name: dict[str, str] | None = None,
    matches_record: bool = False,
) -> Recomputation:
    # Breaches and pin findings have local node names, which are resolved to IRIs here.
    iris_by_name = {"execution": iri, **(iris_by_name or {})}
    resolved_findings = [
        replace(finding, node=iris_by_name.get(finding.node, iri.removesuffix("execution") + finding.node))
        if finding.node and ":" not in finding.node
        else finding
        for finding in (*findings, *check_roster(track, roster), *track.breaches)
    ]
    return Recomputation(track, iri, resolved_findings, matches_record=matches_record)
