"""`OpenRun`, the API that a pipeline uses while it executes."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from support import make_metric_policy, parse_matrix

import vfr

MANY_VARIABLES_POLICY = {
    "name": "many",
    "variables": {f"v{index}": {"type": "number"} for index in range(100)},
    "gates": [{"if": " or ".join(f"v{index} < 0" for index in range(100)), "then": "stop"}],
}


def test_pipeline_checks_clearance_adds_review_and_closes():
    with vfr.OpenRun(make_metric_policy(), id="r", to="tracks") as run:
        assert not run.clearance
        run.source(b"the invoice", label="invoice")
        run.answers("disagreement", parse_matrix("TFF"))
        run.output("the summary")
        assert (run.clearance, run.may_go_out) == ("wait", False)
        run.review("GATE-01", by="reviewer-7", approved=True, rationale="Checked.")
        assert (run.clearance, run.may_go_out) == ("proceed", True)
        run.executed("the summary")
    assert vfr.verify("tracks/r.ttl", policy=make_metric_policy()).verdict == "verified"
    assert "the summary" not in run.track.turtle


def test_verification_fails_when_sent_output_differs_from_candidate():
    with vfr.OpenRun(make_metric_policy()) as run:
        run.answers("disagreement", parse_matrix("TTT"))
        run.output("reviewed")
        run.executed("rewritten")
    assert {finding.rule for finding in vfr.verify(run.track).findings} == {"OUT-02"}


def test_an_exception_still_writes_the_track_without_its_message(tmp_path):
    with pytest.raises(KeyError), vfr.OpenRun(make_metric_policy(), to="t.ttl") as run:
        run.answers("disagreement", parse_matrix("TTT"))
        raise KeyError("sk-secret")
    text = (tmp_path / "t.ttl").read_text()
    assert 'vfr:error "KeyError"' in text
    assert "sk-secret" not in text
    assert vfr.verify("t.ttl")


@pytest.mark.parametrize("destination", [{"ledger": "kept"}, {"to": "kept/"}, {"to": "kept/r.ttl"}])
@pytest.mark.parametrize("property_name", ["may_go_out", "clearance"])
def test_run_with_duplicate_id_is_not_cleared(destination, property_name):
    published = []

    def run_pipeline(answers):
        with vfr.OpenRun(make_metric_policy(), id="r", **destination) as run:
            run.answers("disagreement", parse_matrix(answers))
            if getattr(run, property_name):
                published.append(answers)
                run.executed()
        return run

    assert run_pipeline("FFF").clearance == "wait"
    with pytest.raises(vfr.VfrError, match="already"):
        run_pipeline("TTT")
    assert published == []
    assert vfr.verify("kept").summary()["passed"] == 1


def test_recorded_inputs_cannot_be_changed():
    with vfr.OpenRun(
        MANY_VARIABLES_POLICY | {"gates": [{"if": "v0 < 0", "then": "human_review_required"}]}
    ) as run:
        run.reading("v1", 1)
        with pytest.raises(vfr.InputError, match="already added"):
            run.reading("v1", 2)
        run.review("GATE-01", by="reviewer-7", approved=True, rationale="Fine without it.")
        with pytest.raises(vfr.InputError, match="too late"):
            run.reading("v0", -1)
        with pytest.raises(vfr.InputError, match="after a review"):
            run.output("something else")
        run.executed()
        with pytest.raises(vfr.InputError, match="has ended"):
            run.reading("v2", 1)
    assert list(run.track.run.readings) == ["v1"]


def test_concurrent_threads_lose_no_reading():
    with vfr.OpenRun(MANY_VARIABLES_POLICY) as run, ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: run.reading(name, 1), MANY_VARIABLES_POLICY["variables"]))
    assert len(run.track.run.readings) == 100
    assert run.track.clearance == "proceed"


def test_async_runs_are_isolated_and_cancelled_run_is_stored():
    async def run_pipeline(number):
        async with vfr.OpenRun(make_metric_policy(), id=f"r{number}", to="tracks") as run:
            await asyncio.sleep(0 if number else 60)
            run.answers("disagreement", [[True]] * number)

    async def main():
        blocked_task, *other_tasks = (asyncio.create_task(run_pipeline(number)) for number in range(10))
        await asyncio.gather(*other_tasks)
        blocked_task.cancel()
        await asyncio.gather(blocked_task, return_exceptions=True)

    asyncio.run(main())
    result = vfr.recompute("tracks")
    values = {file.run_id: file.extracted[0].derived for file in result.sound_runs}
    assert values == {"r0": "nothing"} | {f"r{number}": "0" for number in range(1, 10)}


@pytest.mark.parametrize(
    "answers",
    [
        np.array([[True, False], [True, True]]),
        np.array([[1, 0], [1, 1]]),
        [np.array([True, False]), (np.True_, "agree")],
        pd.DataFrame({"a": [True, True], "b": [None, True]}),
    ],
)
def test_answers_accepts_arrays_and_data_frames(answers):
    with vfr.OpenRun(make_metric_policy()) as run:
        run.answers("disagreement", answers)
    assert run.track.decision.readings["disagreement"].value == Fraction(1, 4)
    assert vfr.verify(run.track)


def test_data_frame_supplies_labels_and_nan_is_rejected():
    frame = pd.DataFrame({"a": [True, True], "b": [False, True]}, index=["x", "y"])
    with vfr.OpenRun(make_metric_policy()) as run:
        with pytest.raises(vfr.InputError, match=r"answers\[0\]\[1\]: nan is not an answer"):
            run.answers("disagreement", frame.assign(b=[np.nan, 1]))
        run.answers("disagreement", frame, checkers=["b", "a"])
    reading = run.track.run.readings["disagreement"]
    assert (reading.facts, reading.checkers, reading.answers[0]) == (("x", "y"), ("b", "a"), (False, True))


def test_numpy_scalars_convert_to_their_printed_decimals():
    with vfr.OpenRun(MANY_VARIABLES_POLICY) as run:
        run.reading("v0", np.float32(0.8))
        run.reading("v1", np.int64(3))
    assert [str(reading.value) for reading in run.track.run.readings.values()] == ["0.8", "3"]
