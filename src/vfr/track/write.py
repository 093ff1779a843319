"""A Track's first section as Turtle: the policy, the readings and the decision."""

from collections.abc import Iterator
from decimal import Decimal
from functools import lru_cache

from vfr.core.formatting import format_value
from vfr.core.model import ErasedText
from vfr.decision import Decision, GateResult, ReadingResult
from vfr.evaluators.base import Call, Extraction, Reading, Variable
from vfr.evaluators.metric import Answers
from vfr.policy import Gate, Policy
from vfr.policy.model import to_guard_identifier
from vfr.policy.variables import SuppliedVariable
from vfr.run import Artifact, Run
from vfr.track import comments, mapper
from vfr.track.answers import OUTCOMES, write_answers
from vfr.track.decided_run import DecidedRun
from vfr.track.formats import TrackFormat
from vfr.track.parameters import flatten_parameters
from vfr.track.section import SectionWriter
from vfr.track.turtle import (
    Property,
    build_value_properties,
    format_assertion,
    format_block,
    format_literal,
    format_literals,
)

# Every threshold is written on a vfr:Comparison. These also have a dedicated vocabulary term.
_PARAMETER_TERMS = ("vfr:confidenceThreshold", "vfr:consensusDisagreementThreshold", "vfr:vendorRiskTrigger")


def write_run(track: DecidedRun, writer: SectionWriter) -> Iterator[str]:
    """Yield the Turtle of everything that is immutable once the run is recorded."""
    policy, run, decision = track.policy, track.run, track.decision
    properties, child_turtle = mapper.serialize_model(run, "run:execution", writer)
    tags = {} if "vfr:tag" in writer.format.omitted_terms else _format_tags(run)
    yield format_block(
        "run:execution",
        ("a", "vfr:OpExecution, prov:Activity"),
        ("dcterms:identifier", format_literal(run.id)),
        ("rdfs:label", format_literal(f"{policy.name}: {run.id}")),
        ("vfr:formatVersion", format_literal(writer.format.version)),
        ("vfr:op", format_literal(policy.name)),
        ("vfr:framesApplied", format_literals(policy.frames)),
        ("vfr:cogsInvoked", format_literals(policy.cogs)),
        ("vfr:policy", "run:policy"),
        ("vfr:parameters", "run:parameters"),
        ("prov:used", ", ".join(list_source_nodes(run))),
        ("vfr:reading", ", ".join([f"run:reading-{name}" for name in sorted(policy.variables)])),
        ("vfr:candidateOutput", "run:output" if run.output else None),
        build_schema_property(policy, decision),
        writer.write_evidence("run:execution", "vfr:error", format_literal(run.error)),
        writer.write_evidence("run:execution", "vfr:tag", ", ".join(tags)),
        *properties,
        ("prov:startedAtTime", format_literal(run.started)),
    )
    yield child_turtle
    if writer.separates_text:
        writer.text += tags.values()
    else:
        yield from tags.values()
    for number, source in enumerate(run.sources, 1):
        yield write_artifact(f"run:source-{number}", source, writer, ("vfr:position", format_literal(number)))
    if run.output:
        yield write_artifact("run:output", run.output, writer, ("prov:wasGeneratedBy", "run:execution"))
    yield _format_policy(policy, tuple([gate.when for gate in policy.gates]), writer.format)
    yield comments.READINGS
    for name in sorted(policy.variables):
        reading, extraction = run.readings.get(name), track.extracted.get(name)
        yield from _write_reading(
            name, policy.variables[name], reading, extraction, decision.readings[name], writer
        )
    yield comments.GUARDS
    yield from _write_guards(policy, run, writer)
    yield comments.GATES
    for number, gate in enumerate(decision.gates, 1):
        yield _format_gate(number, gate, policy, decision, writer.format)
    for obligation in decision.obligations:
        if due_time := obligation.get_due_time(run):
            yield format_block(
                f"run:obligation-{policy.gate_ids[obligation.gate.id]}",
                ("vfr:dueAt", format_literal(due_time)),
            )


def list_source_nodes(run: Run) -> list[str]:
    """Return the node name of each of `run.sources`."""
    return [f"run:source-{number}" for number in range(1, len(run.sources) + 1)]


def write_artifact(node: str, artifact: Artifact, writer: SectionWriter, *extra_properties: Property) -> str:
    """Write a source or an output."""
    label = writer.write_evidence(node, "rdfs:label", format_literal(artifact.label))
    digest = writer.write_evidence(node, "vfr:payloadHash", artifact.sha256 and f'"sha256:{artifact.sha256}"')
    properties, child_turtle = mapper.serialize_model(artifact, node, writer)
    commitment = writer.write_commitment(artifact.sha256)
    return (
        format_block(node, ("a", "prov:Entity"), label, digest, commitment, *properties, *extra_properties)
        + child_turtle
    )


def build_obligation_properties(
    policy: Policy, number: int, decision_node: str, *, is_for_edit: bool = False
) -> list[Property]:
    """Return the properties of the obligation that gate `number` raises when it fires."""
    name = policy.gates[number - 1].then
    rule = policy.consequences[name]
    return [
        ("a", "vfr:Obligation"),
        ("rdfs:label", format_literal(name.replace("_", " "))),
        ("vfr:raisedBy", decision_node),
        ("vfr:needs", format_literal(rule.needs)),
        ("vfr:needsApprovals", format_literal(rule.count) if rule.is_strict or is_for_edit else None),
        ("vfr:needsRole", format_literal(rule.role)),
        ("vfr:needsSignature", "true" if rule.signed else None),
        ("vfr:allowsEdit", "true" if rule.may_edit else None),
    ]


def build_schema_property(policy: Policy, decision: Decision) -> Property:
    """Return whether the output of `decision` satisfies the schema, if `policy` has one."""
    return "vfr:satisfiesSchema", policy.output_schema and format_literal(not decision.violates_schema)


def format_gate_inputs(gate: Gate, decision: Decision) -> str | None:
    """Format the values that `gate` read, in the notation that the vocabulary gives for its earl:info."""
    known_values = decision.known
    descriptions = [
        f"{name} is {'unknown' if known_values.get(name) is None else format_value(known_values[name])}"
        for name in gate.variables
    ]
    return format_literal("; ".join(descriptions))


def format_gate_decision(suffix: str, gate: Gate, used_nodes: str, track_format: TrackFormat) -> str:
    """Format `run:decision-<suffix>`, which records that `run:gate-<suffix>` fired."""
    return format_block(
        f"run:decision-{suffix}",
        ("a", "vfr:GateDecision"),
        ("rdfs:label", format_literal(track_format.format_fired_gate_label(gate.id))),
        ("vfr:gate", format_literal(gate.id)),
        ("vfr:condition", format_literal(gate.when)),
        ("vfr:consequent", format_literal(gate.then)),
        ("prov:wasInformedBy", f"run:gate-{suffix}"),
        ("prov:used", used_nodes),
    )


def _format_tags(run: Run) -> dict[str, str]:
    """Return the Turtle of each tag, by node name."""
    return {
        f"run:tag-{number}": format_block(
            f"run:tag-{number}",
            ("a", "vfr:Tag"),
            ("vfr:name", format_literal(name)),
            ("vfr:tagValue", format_literal(value)),
        )
        for number, (name, value) in enumerate(sorted(run.tags.items()), 1)
    }


@lru_cache(maxsize=256)
def _format_policy(policy: Policy, condition_texts: tuple[str, ...], track_format: TrackFormat) -> str:
    """`condition_texts` is only a cache key: equal policies may format their conditions differently."""
    properties, child_turtle = mapper.serialize_model(policy, "run:policy", SectionWriter(track_format))
    comparisons = {
        f"run:comparison-{number}-{position}": format_block(
            f"run:comparison-{number}-{position}",
            ("a", "vfr:Comparison"),
            ("vfr:inGate", f"run:policy-gates-{number}"),
            ("vfr:compares", format_literal(comparison.variable)),
            ("vfr:operator", format_literal(comparison.operator)),
            ("vfr:threshold", format_literals(set(comparison.literals))),
        )
        for number, gate in enumerate(policy.gates, 1)
        for position, comparison in enumerate(gate.condition.iter_comparisons(), 1)
    }
    parameters = flatten_parameters(policy)
    return (
        comments.POLICY
        + format_block(
            "run:policy",
            ("a", "vfr:Policy"),
            ("vfr:policyDigest", format_literal(policy.digest)),
            *properties,
        )
        + child_turtle
        + format_block(
            "run:parameters",
            ("a", "vfr:ConfigurationParameters"),
            *((term, format_literals(parameters.get(term, ()))) for term in _PARAMETER_TERMS),
            ("vfr:comparison", ", ".join(comparisons)),
        )
        + "".join(comparisons.values())
    )


def _write_reading(
    name: str,
    variable: Variable,
    reading: Reading | None,
    extraction: Extraction | None,
    reading_result: ReadingResult,
    writer: SectionWriter,
) -> Iterator[str]:
    node, test = f"run:reading-{name}", f"run:policy-variables-{name}"
    call = reading.call if reading else None
    activity = f"run:evaluation-{name}" if reading_result.result else f"run:call-{name}" if call else None
    unknown_property, cause_turtle = (
        writer.format.write_causes(node, "vfr:unknownBecause", [reading_result.unknown])
        if reading_result.unknown
        else (("", None), "")
    )
    yield format_block(
        node,
        ("a", "vfr:Reading"),
        ("vfr:variable", format_literal(name)),
        *_write_value_properties(node, variable, reading, reading_result, writer),
        unknown_property,
        writer.format.filter_property(
            "vfr:contradicted", "true" if extraction and extraction.contradicted else None
        ),
        ("prov:wasGeneratedBy", activity),
    )
    yield cause_turtle
    if not (activity and reading):
        return
    rdf_classes = ["prov:Activity"]
    properties: list[Property] = [("prov:generated", node)]
    child_turtle = ""
    if call:
        rdf_classes.append("vfr:OracleCall")
        service = f"run:service-{name}"
        properties += _write_call_properties(call, activity, service, writer)
        label = writer.write_evidence(service, "rdfs:label", format_literal(call.service))
        child_turtle += format_block(service, ("a", "vfr:Oracle, prov:SoftwareAgent"), label)
    if reading_result.result:
        rdf_classes.append("vfr:Evaluation")
        result_properties, derived_turtle = mapper.serialize_model(
            reading_result.result, activity, writer, test
        )
        input_properties, input_turtle = mapper.serialize_model(reading, activity, writer, test)
        properties += result_properties + input_properties
        child_turtle += input_turtle + comments.mark_derived(derived_turtle)
    yield format_block(activity, ("a", ", ".join(rdf_classes)), *properties) + child_turtle
    if isinstance(reading, Answers) and reading.answers:
        yield write_answers(name, reading, activity, test, writer)


def _write_value_properties(
    node: str,
    variable: Variable,
    reading: Reading | None,
    reading_result: ReadingResult,
    writer: SectionWriter,
) -> list[Property]:
    """Return the value's properties. A supplied value that the policy does not allow is erasable text."""
    properties, supplied_value = (
        build_value_properties(reading_result.value),
        reading.value if reading else None,
    )
    if supplied_value is None:
        return properties
    if reading_result.result or (isinstance(variable, SuppliedVariable) and variable.pointer):
        claimed_property = "vfr:claimedValue", format_literal(supplied_value)
        is_value = isinstance(supplied_value, bool | Decimal) or supplied_value in variable.domain.choices
        return [*properties, claimed_property if is_value else writer.write_evidence(node, *claimed_property)]
    if (
        writer.separates_text
        and isinstance(variable, SuppliedVariable)
        and (isinstance(supplied_value, ErasedText) or variable.find_error(supplied_value))
    ):
        return [writer.write_evidence(node, *value_property) for value_property in properties][:1]
    return properties


def _write_call_properties(call: Call, node: str, service: str, writer: SectionWriter) -> list[Property]:
    properties, _ = mapper.serialize_model(call, node, writer)
    properties.insert(
        call.request is not None, ("vfr:responseCode", None if call.status is None else f'"{call.status}"')
    )
    return [("vfr:service", service), *properties]


def _write_guards(policy: Policy, run: Run, writer: SectionWriter) -> Iterator[str]:
    for name, phase in policy.guard_phases.items():
        node, result = f"run:guard-{to_guard_identifier(name)}", run.guards.get(name)
        yield format_assertion(
            node,
            "vfr:GuardResult",
            f"<urn:vfr:guard:{name}>",
            "run:execution",
            OUTCOMES[result.passed] if result else "untested",
            writer.write_evidence(f"{node}-result", "earl:info", format_literal(result.info))
            if result
            else None,
            ("vfr:guard", format_literal(name)),
            ("rdfs:label", format_literal(f"{name} ({phase})")),
            writer.write_assertor("run:pipeline"),
        )
    if policy.guard_phases and "earl:assertedBy" not in writer.format.omitted_terms:
        yield format_block(
            "run:pipeline",
            ("a", "earl:Software, prov:SoftwareAgent"),
            ("rdfs:label", format_literal(policy.name)),
        )


def _format_gate(
    number: int, result: GateResult, policy: Policy, decision: Decision, track_format: TrackFormat
) -> str:
    prefix, suffix = _build_gate_template(policy, number, result.gate.when, result.outcome, track_format)
    return f"{prefix}{format_gate_inputs(result.gate, decision)}{suffix}"


@lru_cache(maxsize=1024)
def _build_gate_template(
    policy: Policy, number: int, when: str, outcome: str, track_format: TrackFormat
) -> tuple[str, str]:
    """Return a gate's Turtle before and after its earl:info, the only part that varies between runs.

    `when` is a cache key only: equal policies may format a condition differently.
    """
    gate, evaluation = policy.gates[number - 1], f"run:gate-{number}"
    used_nodes = ", ".join(
        f"run:{'reading' if name in policy.variables else 'guard'}-{name}" for name in gate.variables
    )
    properties = (
        ("rdfs:label", format_literal(gate.id)),
        ("prov:used", used_nodes),
        SectionWriter(track_format).write_assertor(),
    )
    # NUL is a safe placeholder, because literals always escape it.
    test, info = f"run:policy-gates-{number}", ("earl:info", "\0")
    turtle = format_assertion(
        evaluation, "vfr:GateEvaluation", test, "run:execution", outcome, info, *properties
    )
    if outcome != "passed":
        turtle += format_gate_decision(str(number), gate, used_nodes, track_format)
        if policy.consequences[gate.then].needs:
            turtle += format_block(
                f"run:obligation-{number}",
                *build_obligation_properties(policy, number, f"run:decision-{number}"),
            )
    prefix, _, suffix = turtle.partition("\0")
    return prefix, suffix
