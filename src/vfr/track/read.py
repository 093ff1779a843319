"""Read a run's evidence and input from a graph that vfr wrote. Derived values are not read."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from functools import lru_cache
from typing import Any

from pyoxigraph import NamedNode

from vfr.core.errors import InputError
from vfr.core.model import ERASED, ErasedText
from vfr.core.rules import Finding
from vfr.decision import Extractions
from vfr.evaluators.base import Call, Evaluator, Extraction, Reading, Variable
from vfr.evaluators.metric import Answers
from vfr.policy import Policy
from vfr.policy.variables import SuppliedVariable
from vfr.run import Review, Run
from vfr.run.artifact import ErasedOutput
from vfr.track import comments, mapper
from vfr.track.answers import with_reasons
from vfr.track.file import TrackFile
from vfr.track.formats import FORMATS
from vfr.track.graph import MalformedTrackError, Node, Statements, expand_iri
from vfr.track.read_events import (
    read_artifact,
    read_label,
    read_outcome,
    read_output,
    read_revisions,
    read_text,
    read_value,
)
from vfr.track.revision import Revision
from vfr.track.track import Track
from vfr.track.turtle import format_preamble

_GUARD_RESULTS = frozendict({"earl:passed": True, "earl:failed": False, "earl:cantTell": None})


def read_marked_track(file: TrackFile) -> Track:
    """Read a Track, skipping the spans that its comments mark. Raises SyntaxError or MalformedTrackError.

    The result is valid only if it serializes to the bytes of `file`.
    """
    data = file.data if file.erased_count else without_derived(file.data)
    data, _ = comments.split_marked(data, comments.GATES, comments.format_revision_heading(1))
    data, policy_section = comments.split_marked(data, comments.POLICY, comments.READINGS)
    execution = find_execution(Statements(data, file.syntax))
    return read_track(execution, file.erased_count, _parse_policy(policy_section) if policy_section else None)


def read_marked_policy(data: bytes) -> Policy | None:
    """Read only the policy of an entry, unverified. Return None if its comments do not mark a valid one."""
    section = comments.split_marked(data, comments.POLICY, comments.READINGS)[1]
    with suppress(SyntaxError, MalformedTrackError):
        return _parse_policy(section) if section else None
    return None


def without_derived(data: bytes) -> bytes:
    """Return `data` without the spans marked as derived, which are most of a Track's bytes."""
    return comments.split_marked(data, comments.DERIVED, comments.END_OF_DERIVED)[0]


@lru_cache(maxsize=256)
def _parse_policy(section: bytes) -> Policy:
    """Parse a policy section. Cached, because many Tracks share a few identical sections."""
    graph = Statements(format_preamble("urn:vfr:run:").encode() + section)
    return mapper.read_model(Policy, Node(graph, NamedNode("urn:vfr:run:policy")))


def find_execution(graph: Statements) -> Node:
    """Return the vfr:OpExecution of `graph`. Raises MalformedTrackError unless there is exactly one."""
    runs = graph.find_instances("vfr:OpExecution")
    if len(runs) != 1:
        message = f"the file holds {len(runs)} runs, but a Track is exactly one vfr:OpExecution"
        raise MalformedTrackError(Finding("RUN-01", message, node=expand_iri("vfr:OpExecution")))
    return runs[0]


def read_track(execution: Node, erased_count: int = 0, policy: Policy | None = None) -> Track:
    """Read a Track of any format. Raises MalformedTrackError.

    `erased_count` is the number of its revisions whose text a later ledger entry has erased.
    """
    version = execution.get("vfr:formatVersion", Decimal)
    if version not in FORMATS:
        supported_versions = ", ".join(map(str, FORMATS))
        raise execution.make_error(
            "vfr:formatVersion", f"is {version}, but this release reads {supported_versions}"
        )
    revisions = read_revisions(execution, FORMATS[version], erased_count)
    policy = policy or mapper.read_model(Policy, execution.get_link("vfr:policy"))
    run = mapper.read_model(
        Run,
        execution,
        id=execution.get("dcterms:identifier", str),
        started=execution.get("prov:startedAtTime", datetime),
        tags=_read_tags(execution),
        sources=[read_artifact(node) for node in execution.get_ordered_links("prov:used")],
        guards=read_guards(
            {node.get("vfr:guard", str): node for node in execution.graph.find_subjects("vfr:guard")}
        ),
        readings=_read_readings(execution.get_links("vfr:reading"), policy),
        output=read_output(execution.get_optional_link("vfr:candidateOutput"), execution, "vfr:reading"),
        error=execution.get_optional("vfr:error", str),
    )
    if not revisions[0].erased:
        return build_track(policy, execution, run, revisions)
    edits = (event.edit for revision in revisions for event in revision.events if isinstance(event, Review))
    for output in (run.output, *edits):
        if output and isinstance(output.text, ErasedOutput):
            output.text.pointers = {
                name: variable.pointer for name, variable in policy.output_variables.items()
            }
            output.text.schema = policy.output_schema
    return build_track(policy, execution, run, revisions, read_extractions(execution, run))


def build_track(
    policy: Policy,
    execution: Node,
    run: Run,
    revisions: Sequence[Revision] = (),
    extracted: Extractions | None = None,
    track_class: type[Track] = Track,
) -> Track:
    """Decide a `run` that was read from `execution`. Raises MalformedTrackError if it is invalid."""
    try:
        return track_class(policy, run, revisions, extracted=extracted)
    except InputError as error:
        raise execution.make_error(None, str(error)) from None
    except ValueError, KeyError:  # raised when replies or clauses are paired with their extractions
        raise execution.make_error("vfr:reading", "has assessments that do not match its input") from None


def read_extractions(execution: Node, run: Run) -> Extractions:
    """Read the extracted input that a Track records. Raises MalformedTrackError."""
    extractions = {}
    for node in execution.get_links("vfr:reading"):
        name = node.get("vfr:variable", str)
        if (reading := run.readings.get(name)) is None:
            continue
        unmapped_fields: dict[str, Any] = {
            "contradicted": node.get_optional("vfr:contradicted", bool) or False
        }
        if unmapped_fields["contradicted"]:
            unmapped_fields["contradictions"] = ("the Track records that its evidence contradicted it",)
        if type(reading) is Reading:
            causes = (
                mapper.read_causes(node, "vfr:unknownBecause")
                if isinstance(reading.value, ErasedText)
                else ()
            )
            extractions[name] = Extraction(unknown_cause=next(iter(causes), None), **unmapped_fields)
        else:
            extractions[name] = mapper.read_model(
                reading.extraction, node.get_link("prov:wasGeneratedBy"), **unmapped_fields
            )
    return extractions


def _read_tags(execution: Node) -> dict[str, str]:
    tags = {tag.get("vfr:name", str): tag.get("vfr:tagValue", str) for tag in execution.get_links("vfr:tag")}
    return tags or ({ERASED: ERASED} if execution.is_stored_separately("vfr:tag") else {})


def _read_readings(nodes: list[Node], policy: Policy) -> dict[str, Reading]:
    readings = {}
    for node in nodes:
        name = node.get("vfr:variable", str)
        readings[name] = _read_reading(node, policy.variables.get(name))
    return readings


def _read_reading(node: Node, variable: Variable | None) -> Reading:
    activity = node.get_optional_link("prov:wasGeneratedBy")
    call = read_call(activity) if activity and activity.is_a("vfr:OracleCall") else None
    if activity and isinstance(variable, Evaluator) and activity.is_a("vfr:Evaluation"):
        reading = mapper.read_model(
            variable.input, activity, value=node.get_value("vfr:claimedValue"), call=call
        )
        return with_reasons(reading, activity) if isinstance(reading, Answers) else reading
    is_from_output = isinstance(variable, SuppliedVariable) and variable.pointer
    value = node.get_value("vfr:claimedValue") if is_from_output else read_value(node)
    return mapper.validate_model(Reading, node, {"value": value, "call": call})


def read_call(activity: Node) -> Call:
    """Read the service call that `activity` describes. Raises MalformedTrackError."""
    code = activity.get_value("vfr:responseCode")
    is_status = str(code).isascii() and str(code).isdecimal() and len(str(code)) <= 3
    service = read_label(activity.get_link("vfr:service"))
    call = mapper.read_model(Call, activity, service=service, status=int(code) if is_status else None)
    return call if is_status or code is None else call.replace(error=f"code {code}")


def read_guards(assertions: dict[str, Node]) -> dict[str, dict[str, Any]]:
    """Read the result of each guard that has one. Raises MalformedTrackError."""
    return {
        name: {
            "passed": _GUARD_RESULTS[outcome],
            "info": read_text(node.get_link("earl:result"), "earl:info"),
        }
        for name, node in assertions.items()
        if (outcome := read_outcome(node)) in _GUARD_RESULTS
    }
