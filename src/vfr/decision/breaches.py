"""Find the policy violations of a correctly recorded run."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from fractions import Fraction
from itertools import chain, takewhile
from typing import Literal

from vfr.core.arithmetic import is_approximation, is_strictly_equal
from vfr.core.formatting import format_truncated
from vfr.core.rules import Finding
from vfr.decision.decide import Extractions
from vfr.decision.model import Decision
from vfr.evaluators.calls import PanelReading
from vfr.policy import Policy
from vfr.run import Run, SpotCheck
from vfr.run.events import (
    Closing,
    Erasure,
    Event,
    Release,
    Review,
    Supersession,
    find_first_event,
    get_events_before_release,
)


def find_breaches(
    policy: Policy, run: Run, events: Sequence[Event], extractions: Extractions, decision: Decision
) -> tuple[Finding, ...]:
    """Return a finding for each rule violation. `run` must hold the reviews and the outcome in `events`."""
    findings = (
        *_check_effective_time(policy, run),
        *_check_readings(run, extractions, decision),
        *_check_obligations(run, events, decision),
        *_check_release(run, events, decision),
        *_check_output(run, decision),
        *_check_timestamps(run, events),
        *_check_spot_check(policy, run, events),
    )
    return (*findings, *iter_erased_findings(events, {finding.rule for finding in findings}))


def iter_erased_findings(events: Sequence[Event], reported_rules: set[str]) -> Iterator[Finding]:
    """Yield the findings that each erasure recorded, except `reported_rules`. Their evidence may be gone."""
    for erasure in events:
        if isinstance(erasure, Erasure):
            for rule in sorted((erasure.failed | erasure.unchecked) - reported_rules):
                has_failed, reported_rules = rule in erasure.failed, reported_rules | {rule}
                status = "violated this rule" if has_failed else "could not be checked"
                message = f"the run {status} before it was erased"
                yield Finding(rule, message, outcome="failed" if has_failed else "cantTell", node="execution")


def matches_reading(decision: Decision, variable: str, reported_value: object) -> bool:
    """Return whether `reported_value` matches the reading of `variable`. A derived number may be rounded."""
    exact_value, _, evaluator_result = decision.readings[variable]
    if is_strictly_equal(reported_value, exact_value):
        return True
    if not (
        evaluator_result
        and isinstance(reported_value, Decimal)
        and isinstance(exact_value, Decimal | Fraction)
    ):
        return False
    return is_approximation(reported_value, exact_value) and all(
        comparison.evaluate({variable: reported_value}) == comparison.evaluate({variable: exact_value})
        for gate, _ in decision.gates
        for comparison in gate.condition.iter_comparisons()
    )


def _check_effective_time(policy: Policy, run: Run) -> Iterator[Finding]:
    if policy.effective_from and run.started < policy.effective_from:
        message = f"the run started before its policy took effect, at {policy.effective_from.isoformat()}"
        yield Finding("POLICY-01", f"{message}: use the policy in force", node="policy")


def _check_readings(run: Run, extractions: Extractions, decision: Decision) -> Iterator[Finding]:
    for name, reading in run.readings.items():
        value, _, evaluator_result = decision.readings[name]
        node = f"reading-{name}"
        call = reading.call
        # Ignore a failed call's response, unless the reading has a value anyway.
        for reported_value in (
            call.iter_reported_values(name) if call and (value is not None or not call.failed) else ()
        ):
            if not matches_reading(decision, name, reported_value):
                formatted_answer = (
                    "no single readable value" if reported_value is ... else format_truncated(reported_value)
                )
                message = f"{name} is {format_truncated(value)}, but its service answered {formatted_answer}"
                yield Finding("READ-02", f"{message}: record the value from the response", node=node)
        for contradiction in extractions[name].contradictions:
            yield Finding("READ-02", f"{name}: {contradiction}", node=node)
        if decision.readings[name].contradicts_output or (
            evaluator_result
            and reading.value is not None
            and not matches_reading(decision, name, reading.value)
        ):
            source = "its input" if evaluator_result else "the output"
            message = f"the caller's value for {name} does not follow from {source}: correct the caller"
            yield Finding(
                "READ-03", message, format_truncated(reading.value), format_truncated(value), node=node
            )


def _check_obligations(run: Run, events: Sequence[Event], decision: Decision) -> Iterator[Finding]:
    has_reason = run.reason or find_first_event(events, Supersession)
    may_stay_open = run.outcome is None or (run.outcome == "noOp" and has_reason)
    for obligation in chain(*decision.replaced, decision.obligations):
        gate = obligation.gate
        for index in obligation.software_reviews:
            message = f"{gate.id} needs a person, but {format_truncated(run.reviews[index].by)} is software"
            yield Finding("OBL-02", f"{message}: have a person review it", node=f"review-{index + 1}")
        if not obligation.discharged_by and not may_stay_open:
            message = f"the run closed with {gate.then} of {gate.id} outstanding"
            remedy = "review before closing, or close as noOp with a reason"
            yield Finding("OBL-01", f"{message}: {remedy}", node="execution", property="vfr:aggregateOutcome")


def _check_release(run: Run, events: Sequence[Event], decision: Decision) -> Iterator[Finding]:
    release, prior_events = find_first_event(events, Release), get_events_before_release(events)
    if release is None:
        return
    has_digest = (candidate := decision.get_candidate(run)) and candidate.sha256
    for reason, is_violated in (
        (f"its clearance was {decision.clearance}", not decision.clearance),
        ("its pipeline had been interrupted", run.error is not None),
        ("it had been erased", find_first_event(prior_events, Erasure) is not None),
        ("it claims a comparison with no candidate digest", release.compared and not has_digest),
    ):
        if is_violated:
            yield Finding("RELEASE-01", f"the run was released, though {reason}", node="release")
    latest_time = max([run.started, *(event.at for event in prior_events)])
    if release.at < latest_time:
        message = f"the release ({release.at.isoformat()}) comes before the start or an earlier event"
        message += f" ({latest_time.isoformat()})"
        yield Finding("TIME-01", f"{message}: check the clocks and time zones", node="release")


def _check_output(run: Run, decision: Decision) -> Iterator[Finding]:
    if run.outcome != "executed":
        return
    if not decision.clearance:
        message = f"the run is executed, but clearance was {decision.clearance}: send output only on proceed"
        yield Finding("OUT-01", message, node="execution", property="vfr:aggregateOutcome")
    candidate, final_output = decision.get_candidate(run), run.closing_output
    if (
        not (candidate and final_output)
        or candidate == final_output
        or (final_output.sha256 and candidate.sha256 == final_output.sha256)
    ):
        return
    outcome: Literal["failed", "cantTell"] = "failed"
    message = "the final output is not the candidate: record a changed output as a new run"
    if final_output.sha256 and not candidate.sha256:
        outcome = "cantTell"
        message = "the candidate has no digest to compare with the final output: record its sha256"
    yield Finding("OUT-02", message, outcome=outcome, node="execution", property="vfr:finalOutput")


def _check_spot_check(policy: Policy, run: Run, events: Sequence[Event]) -> Iterator[Finding]:
    if (spot_check := find_first_event(events, SpotCheck)) is None:
        return
    if policy.spot_checks is None:
        yield Finding("SPOT-01", "the run's policy draws no spot checks", node="spotcheck")
    if run.is_author(spot_check.by):
        yield Finding("SPOT-01", "the run's author cannot spot check it", node="spotcheck")


def _check_timestamps(run: Run, events: Sequence[Event]) -> Iterator[Finding]:
    events_before_closing = takewhile(lambda event: not isinstance(event, Closing), events)
    reviews = [event for event in events_before_closing if isinstance(event, Review)]
    for name, reading in run.readings.items():
        for call in reading.calls if isinstance(reading, PanelReading) else ():
            if call.started and call.ended and call.ended < call.started:
                message = f"the call to {format_truncated(call.seat)} ends before it starts: check the clock"
                yield Finding("TIME-01", message, node=f"reading-{name}")
    stages = [
        [(run.started, "the start", "execution")],
        [
            (timestamp, f"the call for {name}", f"reading-{name}")
            for name, reading in run.readings.items()
            if (times := reading.times)
            for timestamp in sorted({min(times), max(times)})
        ],
        [
            (review.at, f"the review by {format_truncated(review.by)}", f"review-{review_number}")
            for review_number, review in enumerate(reviews, 1)
        ],
        [(run.ended, "the end", "execution")] if run.ended else [],
    ]
    latest_entry = stages[0][0]
    for stage in stages[1:]:
        latest_time, latest_description, _ = latest_entry
        for timestamp, description, node in stage:
            if timestamp < latest_time:
                message = f"{description} ({timestamp.isoformat()}) comes before {latest_description}"
                message += f" ({latest_time.isoformat()}): check the clocks and time zones"
                yield Finding("TIME-01", message, node=node)
        latest_entry = max([latest_entry, *stage])
