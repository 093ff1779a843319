"""Compare a ledger with a reference model of the release rules, over random calls and crashes."""

import sys
from contextlib import suppress
from dataclasses import dataclass, replace

import pytest
from crashes import run_and_kill
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test
from ledgers import LEDGER, remove_ledger

import vfr

pytestmark = [
    pytest.mark.both_stores,
    pytest.mark.skipif(sys.platform != "linux", reason="forks"),
]
POLICY = {
    "name": "refund",
    "variables": {"risk": {"values": ["low", "high", "fraud"]}},
    "gates": [
        {"id": "HOLD", "if": "risk == high", "then": "human_review_required"},
        {"id": "STOP", "if": "risk == fraud", "then": "stop"},
    ],
}
CANDIDATE = "the candidate"


@dataclass(frozen=True)
class RunModel:
    """The reference model. Each method returns the run after an event, or None if the event is rejected."""

    risk: str
    verdicts: tuple[bool, ...] = ()
    released: bool = False
    outcome: str | None = None
    superseded: bool = False
    breached: bool = False

    @property
    def stage(self):
        if self.outcome:
            return "executed" if self.outcome == "executed" else "withheld"
        if self.released:
            return "released"
        if self.risk == "fraud" or False in self.verdicts:
            return "stopped"
        return "cleared" if self.risk == "low" or self.verdicts else "waiting"

    def with_review(self, approved):
        is_rejected = self.outcome and not self.released
        return None if is_rejected else replace(self, verdicts=(*self.verdicts, approved))

    def with_release(self, output):
        return replace(self, released=True) if self.stage == "cleared" and output == CANDIDATE else None

    def with_closing(self, outcome, output):
        is_violation = self.stage not in ("cleared", "released") or output not in (None, CANDIDATE)
        breached = outcome == "executed" and is_violation
        return None if self.outcome else replace(self, outcome=outcome, breached=breached)

    def with_supersession(self):
        if self.released or self.superseded or self.outcome == "executed":
            return None
        return replace(self, outcome="noOp", superseded=True)


def get_expected_states(runs):
    return {
        id: (run.stage, run.verdicts, run.released, run.superseded, run.breached) for id, run in runs.items()
    }


risks = st.sampled_from(["high", "low", "fraud"])
outputs = st.sampled_from([CANDIDATE, "another text"])
run_offsets = st.integers(0, 3)
crash_steps = st.none() | st.integers(0, 25)


class ReleaseStateMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.ledger, self.runs = vfr.Ledger(LEDGER).create(), {}

    def select_run(self, offset):
        id = list(self.runs)[-1 - offset % len(self.runs)]
        return id, self.runs[id]

    def load_actual_states(self):
        states = {}
        for id in (f"run-{number}" for number in range(len(self.runs) + 1)):
            with suppress(vfr.NoSuchRunError):
                status = self.ledger.status(id, policy=POLICY)
                track = status.track
                assert bool(status) == (status.stage == "cleared")
                verdicts = tuple(event.approved for event in track.events if hasattr(event, "approved"))
                flags = map(bool, (track.release, track.superseded_by, track.breaches))
                states[id] = (status.stage, verdicts, *flags)
        return states

    def apply_operation(self, operation, changes, crash_step):
        """Call `operation`, killing it at `crash_step` unless that is None. It must be atomic."""

        def try_operation():
            with suppress(vfr.InputError):
                return operation() is not False
            return False

        is_allowed = None not in changes.values()
        expected_runs = self.runs | changes if is_allowed else self.runs
        if crash_step is None:
            assert try_operation() == is_allowed
        elif run_and_kill(try_operation, crash_step) and self.load_actual_states() == get_expected_states(
            self.runs
        ):
            return
        self.runs = expected_runs

    def build_record_operation(self, risk, **extra_fields):
        id = f"run-{len(self.runs)}"
        run = {"id": id, "readings": {"risk": risk}, "output": vfr.Artifact.of(CANDIDATE), **extra_fields}
        return lambda: vfr.record(run, policy=POLICY, ledger=LEDGER), {id: RunModel(risk)}

    @initialize()
    def create_initial_runs(self):
        self.record_run("low", None)
        self.release_run(0, CANDIDATE, None)
        self.record_run("high", None)
        self.record_run("low", None)

    @rule(risk=risks, crash_step=crash_steps)
    def record_run(self, risk, crash_step):
        self.apply_operation(*self.build_record_operation(risk), crash_step)

    @rule(offset=run_offsets, risk=risks, crash_step=crash_steps)
    def record_superseding_run(self, offset, risk, crash_step):
        id, run = self.select_run(offset)
        operation, changes = self.build_record_operation(risk, supersedes=id)
        self.apply_operation(operation, changes | {id: run.with_supersession()}, crash_step)

    @rule(offset=run_offsets, approved=st.booleans(), crash_step=crash_steps)
    def review_run(self, offset, approved, crash_step):
        id, run = self.select_run(offset)
        fields = {"by": "reviewer-7", "approved": approved, "rationale": "Read it."}
        self.apply_operation(
            lambda: vfr.Ledger(LEDGER).review(id, "HOLD", **fields),
            {id: run.with_review(approved)},
            crash_step,
        )

    @rule(offset=run_offsets, output=outputs | st.none(), crash_step=crash_steps)
    def release_run(self, offset, output, crash_step):
        id, run = self.select_run(offset)
        self.apply_operation(
            lambda: bool(vfr.Ledger(LEDGER).release(id, output=output)),
            {id: run.with_release(output)},
            crash_step,
        )

    @rule(offset=run_offsets, is_executed=st.booleans(), output=outputs | st.none(), crash_step=crash_steps)
    def close_run(self, offset, is_executed, output, crash_step):
        id, run = self.select_run(offset)
        outcome, fields = (
            ("executed", {"output": output}) if is_executed else ("noOp", {"reason": "Not needed."})
        )
        self.apply_operation(
            lambda: vfr.Ledger(LEDGER).close(id, outcome, **fields),
            {id: run.with_closing(outcome, output)},
            crash_step,
        )

    @invariant()
    def assert_ledger_matches_model(self):
        assert self.load_actual_states() == get_expected_states(self.runs)
        for stage, rows in (("cleared", self.ledger.cleared()), ("released", self.ledger.released())):
            assert {row.run for row in rows} == {id for id, run in self.runs.items() if run.stage == stage}
        waiting_ids = {row.run for row in self.ledger.pending() if row.clearance is vfr.Clearance.WAIT}
        assert waiting_ids == {id for id, run in self.runs.items() if run.stage == "waiting"}

    def teardown(self):
        if self.runs and not sys.exception():
            result = vfr.verify(LEDGER, policy=POLICY)
            assert not result.global_findings
            failed_ids = {file.run_id for file in result.files if not file.passed}
            assert failed_ids == {id for id, run in self.runs.items() if run.breached}
        remove_ledger()


def test_ledger_matches_release_model():
    run_state_machine_as_test(ReleaseStateMachine, settings=settings(max_examples=10, stateful_step_count=15))


@pytest.mark.slow
@pytest.mark.directory_only
def test_ledger_matches_release_model_with_many_examples():
    run_state_machine_as_test(
        ReleaseStateMachine, settings=settings(max_examples=250, stateful_step_count=15)
    )
