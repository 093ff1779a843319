"""Read the inputs of a run from a foreign Track. It contains no policy, so the caller supplies one."""

import re
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from typing import Any

from vfr.core import exact_json
from vfr.core.rules import Finding
from vfr.evaluators.base import Reading
from vfr.evaluators.metric import Answers
from vfr.policy import Policy
from vfr.policy.model import to_guard_identifier
from vfr.run import Artifact, Run
from vfr.track import mapper
from vfr.track.graph import MalformedTrackError, Node, compact_iri
from vfr.track.read import build_track, read_call, read_guards
from vfr.track.read_events import read_artifact, read_outcome, read_review, read_value
from vfr.track.track import Track


class GatelessTrack(Track):
    """A foreign run with no pinned policy. Its readings are real, and its gates are placeholders."""

    has_gates = False

    @cached_property
    def breaches(self) -> tuple[Finding, ...]:
        """The breaches that do not depend on gates."""
        return tuple(finding for finding in super().breaches if not finding.rule.startswith(("OBL", "OUT")))


class ForeignRun:
    """The inputs of a run in another writer's Track."""

    def __init__(self, execution: Node) -> None:
        self.execution, self.graph = execution, execution.graph
        self.op = execution.get("vfr:op", str)
        self.started = execution.get("prov:startedAtTime", datetime)
        self.readings = _index_nodes(self.graph.find_instances("vfr:Reading"), "vfr:variable")
        self.decisions = _index_nodes(self.graph.find_instances("vfr:GateDecision"), "vfr:gate")
        self.names = {f"reading-{name}": node.iri for name, node in self.readings.items()}
        """The IRI of each node, by the local name that it would have in a native Track."""
        generators: dict[object, list[Node]] = {}
        for node in self.graph.find_subjects("prov:generated"):
            for term in node.get_terms("prov:generated"):
                generators.setdefault(term, []).append(node)
        self.activities = {
            name: _find_generating_activity(node, generators.get(node.term, []))
            for name, node in self.readings.items()
        }

    def get_metric(self, name: str) -> str | None:
        """Return the metric id of the reading `name`, or None."""
        activity = self.activities[name]
        if activity and (activity.get_terms("vfr:metric") or activity.get_terms("vfr:answerMatrix")):
            return activity.get("vfr:metric", str)
        return None

    def _infer_policy(self) -> Policy:
        """Return a policy with placeholder gates, which suffices to recompute metrics without a pin."""
        variables: dict[str, Any] = {}
        for name, node in self.readings.items():
            value, metric = read_value(node), self.get_metric(name)
            supplied_declaration = {"values": [value]} if isinstance(value, str) else {"type": "number"}
            variables[name] = {"metric": metric} if metric else supplied_declaration
        gates = [{"id": gate_id, "if": "_unknown", "then": "stop"} for gate_id in self.decisions]
        variables["_unknown"] = {"type": "boolean"}
        return mapper.validate_model(
            Policy, self.execution, {"name": self.op, "variables": variables, "gates": gates}
        )

    def build_track(self, pinned_policy: Policy | None, fallback_id: str) -> Track:
        """Build the Track under `pinned_policy` or, if that is None, a policy inferred from the readings."""
        execution, policy = self.execution, pinned_policy or self._infer_policy()
        outcome = execution.get_optional("vfr:aggregateOutcome", str)
        ended = execution.get("prov:endedAtTime", datetime) if outcome else None
        readings = {name: self._read_reading(name) for name in self.readings}
        guards = self._find_guards(policy)
        reviews = self._find_reviews(guards)
        self.names |= {f"review-{number}": node.iri for number, node in enumerate(reviews, 1)}
        # An untimed review defaults to the run's latest time, so that it passes the time order check.
        latest_time = ended or max(
            [self.started, *(time for reading in readings.values() for time in reading.times)]
        )
        candidate, final_output = map(execution.get_optional_link, ("vfr:candidateOutput", "vfr:finalOutput"))
        output = (
            candidate or final_output or next(iter(self.graph.find_instances("vfr:WithheldOutput")), None)
        )
        run_fields = {
            "id": execution.get_optional("dcterms:identifier", str) or fallback_id,
            "started": self.started,
            "sources": [_read_foreign_artifact(node) for node in execution.get_links("prov:used")],
            "guards": read_guards(guards),
            "readings": readings,
            "reviews": [
                read_review(node, self._read_reviewed_gates(node), _read_review_time(node) or latest_time)
                for node in reviews
            ],
            "output": output and _read_foreign_artifact(output),
            "closing_output": _read_foreign_artifact(final_output)
            if candidate and final_output and outcome
            else None,
            "outcome": outcome,
            "reason": execution.get_optional("vfr:closingReason", str),
            "ended": ended,
        }
        run = mapper.validate_model(Run, execution, run_fields)
        return build_track(policy, execution, run, track_class=Track if pinned_policy else GatelessTrack)

    def _read_reading(self, name: str) -> Reading:
        node, activity = self.readings[name], self.activities[name]
        call = None
        if activity and (activity.is_a("vfr:OracleCall") or any(map(activity.get_terms, _CALL_TERMS))):
            call = read_call(activity)
            for term in ("vfr:requestPayload",) if call.failed else _REQUIRED_CALL_TERMS:
                if not activity.get_terms(term):
                    raise activity.make_error(term, "is missing")
        if activity and self.get_metric(name):
            answers = mapper.read_model(Answers, activity, call=call)
            # A run file may write an answer as yes or 1, but a Track may not.
            if exact_json.dump_json(answers.answers) != "".join(
                activity.get("vfr:answerMatrix", str).split()
            ):
                raise activity.make_error("vfr:answerMatrix", 'must hold only true, false, null and "absent"')
            return answers
        return mapper.validate_model(Reading, node, {"value": read_value(node), "call": call})

    def _find_guards(self, policy: Policy) -> dict[str, Node]:
        """Return the assertion of each guard, matched by the last segment of its earl:test IRI."""
        nodes_by_guard: dict[str, Node] = {}
        guards_by_identifier = {to_guard_identifier(name): name for name in policy.guard_phases}
        for node in self.graph.find_instances("earl:Assertion"):
            name = guards_by_identifier.get(
                to_guard_identifier(re.split("[:/#]", node.get_link("earl:test").iri)[-1])
            )
            if name and not node.get_terms("vfr:discharges"):
                if name in nodes_by_guard:
                    raise node.make_error("earl:test", f"gives a second result for {name}")
                nodes_by_guard[name] = node
        return nodes_by_guard

    def _find_reviews(self, guards: dict[str, Node]) -> list[Node]:
        """Return the reviews and every possible rejection, so that an incomplete rejection is an error."""
        complete_reviews = self.graph.find_subjects("vfr:discharges")
        review_tests = {term for node in complete_reviews for term in node.get_terms("earl:test")}
        guard_terms = {node.term for node in guards.values()}
        return complete_reviews + [
            node
            for node in self.graph.find_instances("earl:Assertion")
            if not node.get_terms("vfr:discharges")
            and read_outcome(node) != "earl:passed"
            and (
                node.get_terms("vfr:rationale")
                or (
                    node.term not in guard_terms
                    and (node.get_link("earl:test").term in review_tests or _is_manual(node))
                )
            )
        ]

    def _read_reviewed_gates(self, review: Node) -> list[str]:
        obligations = review.get_links("vfr:discharges")
        if not obligations:
            raise review.make_error(
                "vfr:discharges", "is missing, though this assertion appears to be a rejecting review"
            )
        return sorted({node.get_link("vfr:raisedBy").get("vfr:gate", str) for node in obligations})


_REQUIRED_CALL_TERMS = ("vfr:requestPayload", "vfr:responseCode", "vfr:responsePayload")
_CALL_TERMS = ("vfr:service", "vfr:error", *_REQUIRED_CALL_TERMS)


def _find_generating_activity(reading: Node, generators: list[Node]) -> Node | None:
    activities = {node.term: node for node in generators + reading.get_links("prov:wasGeneratedBy")}
    if len(activities) > 1:
        raise reading.make_error("prov:wasGeneratedBy", "and prov:generated name different activities")
    return next(iter(activities.values()), None)


def _is_manual(assertion: Node) -> bool:
    agents = assertion.get_links("prov:wasAssociatedWith") + assertion.get_links("earl:assertedBy")
    mode = compact_iri(assertion.get_link("earl:mode").iri)
    return mode in ("earl:manual", "earl:semiAuto") or any(agent.is_a("prov:Person") for agent in agents)


def _read_review_time(review: Node) -> datetime | None:
    """Return the PROV or EARL time of `review`, or None. A date without a time is ignored."""
    started, ended = (
        review.get_optional(term, datetime) for term in ("prov:startedAtTime", "prov:endedAtTime")
    )
    if started and ended and ended < started:
        raise review.make_error("prov:endedAtTime", "comes before its prov:startedAtTime")
    with suppress(MalformedTrackError):
        return ended or started or review.get_link("earl:result").get_optional("dcterms:date", datetime)
    return None


def _read_foreign_artifact(node: Node) -> Artifact | None:
    """Read an artifact, falling back to its IRI if it is malformed. No decision depends on it."""
    with suppress(MalformedTrackError):
        return read_artifact(node)
    return Artifact(uri=node.iri)


def _index_nodes(nodes: list[Node], predicate: str) -> dict[str, Node]:
    nodes_by_key: dict[str, Node] = {}
    for node in nodes:
        if nodes_by_key.setdefault(node.get(predicate, str), node) is not node:
            raise node.make_error(predicate, "has the same value on another node")
    return nodes_by_key
