"""Check a run against the pinned policies."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import zip_longest
from typing import Any

from vfr.core.formatting import format_truncated
from vfr.core.rules import Finding
from vfr.core.text import describe_near_match
from vfr.decision import Decision, evaluate_edit, find_stopping_gate, resolve_obligations
from vfr.policy import Gate, Policy
from vfr.policy.selection import get_effective_time, select_effective_policies
from vfr.run.events import Closing, Release, Review, find_first_event, get_events_before_release
from vfr.track.track import Track


def make_no_policy_finding(pins: Sequence[Policy], op: str, started: datetime) -> Finding:
    """Return the POLICY-01 finding for a run of `op` that none of `pins` covers at `started`."""
    message = f"no pinned policy for the Op {format_truncated(op)} was in force at {started.isoformat()}"
    if all(pin.name != op for pin in pins):
        difference = next(filter(None, (describe_near_match(op, pin.name) for pin in pins)), None)
        message = f"no pinned policy has the name {format_truncated(op)}"
        message += f", though one differs only in {difference}" if difference else ""
    return Finding("POLICY-01", f"{message}: pin the run's policy", node="execution", property="vfr:op")


def check_pins(track: Track, pins: Sequence[Policy]) -> list[Finding]:
    """Check `track` against `pins` at its start time, and at the time of its release or execution."""
    return [*_check_start_policy(track, pins), *_check_later_policies(track, pins)] if pins else []


def select_newer_policies(track: Track, pins: Sequence[Policy], when: datetime) -> list[Policy]:
    """Return the `pins` in force at `when` that took effect after the run started."""
    effective_policies = select_effective_policies(pins, track.policy.name, when)
    return [pin for pin in effective_policies if get_effective_time(pin) > track.run.started]


def check_newer_policies(track: Track, pins: Sequence[Policy], when: datetime) -> str | None:
    """Return the reason why a newer policy in force at `when` blocks the release, or None."""
    newer_policies = select_newer_policies(track, pins, when)
    reasons = [_find_blocking_reason(track, policy) for policy in newer_policies]
    if not (newer_policies and all(reasons)):
        return None
    return f"the policy in force since {get_effective_time(newer_policies[0]).isoformat()} {reasons[0]}"


def requires_signatures(track: Track, policy: Policy) -> bool:
    """Return whether the run's output or its candidate fires a gate of `policy` that needs signed reviews."""
    decisions = _decide_outputs(track, policy)
    return any(policy.consequences[gate.then].signed for decision in decisions for gate in decision.fired)


def _decide_outputs(track: Track, policy: Policy) -> list[Decision]:
    """Evaluate the gates of `policy` on the run's output and, if the candidate is an edit, on that."""
    decision = track.decide_without_events(policy)
    if track.decision.edits and track.candidate and not track.decision.has_legacy_edit:
        return [decision, evaluate_edit(policy, decision, track.candidate)]
    return [decision]


def _find_blocking_reason(track: Track, policy: Policy) -> str | None:
    """Return the reason why `policy` blocks the run, or None.

    Gate ids change between versions, so gates are matched by their variables and consequence.
    """
    keys_by_gate_id = {gate.id: _get_gate_key(gate) for gate in track.policy.gates}
    output_decisions, reviews = _decide_outputs(track, policy), []
    for review in get_events_before_release(track.events):
        if isinstance(review, Review):
            reviewed_keys = {keys_by_gate_id[gate_id] for gate_id in review.gates}
            gate_ids = tuple(gate.id for gate in policy.gates if _get_gate_key(gate) in reviewed_keys)
            reviews.append(review.model_copy(update={"gates": gate_ids}))
    gate_decision = output_decisions[0]._replace(legacy_review_count=track.decision.legacy_review_count)
    decision = resolve_obligations(policy, gate_decision, reviews, author=track.run.author)
    for output_decision in output_decisions:
        if stopping_gate := find_stopping_gate(policy, output_decision):
            return f"stops it at `{stopping_gate.when}`"
        if output_decision.violates_schema:
            return "has an `output_schema` that the output does not satisfy"
    for name in policy.output_variables:
        if decision.readings[name].contradicts_output:
            return f"reads {name} from the output, which does not have the run's value"
    # Obligations that are still outstanding are checked again after their reviews.
    outstanding_keys = {keys_by_gate_id[obligation.gate.id] for obligation in track.decision.outstanding}
    for gate, *_ in decision.outstanding:
        if _get_gate_key(gate) not in outstanding_keys:
            return f"asks for {gate.then} at `{gate.when}`, which its reviews do not satisfy"
    if (
        any(output_decision.fired for output_decision in output_decisions)
        and decision.edits != track.decision.edits
    ):
        return "does not allow the same edits as the run's own policy"
    return None


def _get_gate_key(gate: Gate) -> tuple[frozenset[str], str]:
    return frozenset(gate.variables), gate.then


def _check_later_policies(track: Track, pins: Sequence[Policy]) -> list[Finding]:
    action, node = ("released", "release") if track.release else ("executed", "execution")
    for time in _get_output_times(track):
        if reason := check_newer_policies(track, pins, time):
            message = f"the run was {action} at {time.isoformat()}, though {reason}"
            newer_policies = select_newer_policies(track, pins, time)
            is_erased = track.revisions[0].erased  # also true for a revision that precedes the erasure
            if is_erased and any(reads_output_differently(track.policy, pin) for pin in newer_policies):
                message = f"the run was {action} under a newer policy that reads its output, which is erased"
                return [Finding("POLICY-04", message, outcome="cantTell", node=node)]
            return [Finding("POLICY-04", message, node=node)]
    return []


def reads_output_differently(recorded: Policy, newer: Policy) -> bool:
    """Return whether `newer` needs something from the output that `recorded` did not read."""
    return newer.output_schema not in (None, recorded.output_schema) or any(
        variable != recorded.output_variables.get(name) for name, variable in newer.output_variables.items()
    )


def _get_output_times(track: Track) -> list[datetime]:
    """Return the times at which POLICY-04 applies: that of the release or, without one, of the execution.

    An execution states its own time, so that history can be recorded later. It is also checked at the last
    time that a ledger stored the run as open, so that backdating the closing does not evade a policy.
    """
    open_storage_times: list[datetime] = []
    for revision in track.revisions:
        if release := find_first_event(revision.events, Release):
            return [revision.stored_at or release.at]
        if closing := find_first_event(revision.events, Closing):
            is_executed = closing.outcome == "executed"
            return [closing.at, max([closing.at, *open_storage_times])] if is_executed else []
        if revision.stored_at:
            open_storage_times.append(revision.stored_at)
    return []


def _check_start_policy(track: Track, pins: Sequence[Policy]) -> list[Finding]:
    policy, started = track.policy, track.run.started
    candidates = select_effective_policies(pins, policy.name, started)
    if policy in candidates:
        return []
    if not candidates:
        return [make_no_policy_finding(pins, policy.name, started)]
    path, recorded_value, pinned_value = next(_iter_differences(policy.content, candidates[0].content, ""))
    message = f"the run's policy differs from the pinned one that was in force, at {path.lstrip('.')}"
    return [
        Finding(
            "POLICY-01",
            message,
            format_truncated(recorded_value),
            format_truncated(pinned_value),
            node="policy",
        )
    ]


def _iter_differences(recorded_value: Any, pinned_value: Any, path: str) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(recorded_value, dict) and isinstance(pinned_value, dict):
        for key in recorded_value | pinned_value:
            yield from _iter_differences(recorded_value.get(key), pinned_value.get(key), f"{path}.{key}")
    elif isinstance(recorded_value, list) and isinstance(pinned_value, list):
        for index, pair in enumerate(zip_longest(recorded_value, pinned_value)):
            yield from _iter_differences(*pair, f"{path}[{index}]")
    elif recorded_value != pinned_value:
        yield path, recorded_value, pinned_value
