"""A complete OpenRun in a ledger, against MLflow storing a trace with three assessments on SQLite."""

import os
from statistics import median

from harness import Row, measure_seconds

import vfr

RUN_COUNT, WARM_UP_COUNT = 200, 10
CHECKERS, VERDICTS = ["model-a", "model-b", "model-c"], [True, True, True]
QUESTION, ANSWER = "Where is my order?", "It left the warehouse on Monday."
POLICY = {
    "name": "support",
    "variables": {"disagreement": {"metric": "dissent-fraction"}},
    "gates": [{"if": "disagreement > 0.25", "then": "expert_review_required"}],
}


def compare_with_mlflow(scratch_directory, ledger, tracking_uri, database):
    os.environ.update(
        MLFLOW_DISABLE_TELEMETRY="true",
        MLFLOW_ENABLE_ASYNC_TRACE_LOGGING="false",
        MLFLOW_LOGGING_LEVEL="ERROR",
    )
    import mlflow

    os.chdir(scratch_directory)
    mlflow.set_tracking_uri(tracking_uri)
    policy, trace_ids = vfr.load_policy(POLICY), []

    def record_vfr_run():
        with vfr.OpenRun(policy, ledger=ledger) as run:
            run.source(QUESTION, keep=True)
            run.answers("disagreement", [VERDICTS], checkers=CHECKERS)
            run.output(ANSWER, keep=True)
            assert run.may_go_out
            run.executed(ANSWER)

    def record_mlflow_trace():
        with mlflow.start_span("support") as span:
            span.set_inputs(QUESTION)
            span.set_outputs(ANSWER)
        for checker, verdict in zip(CHECKERS, VERDICTS, strict=True):
            mlflow.log_feedback(trace_id=span.trace_id, name=checker, value=verdict)
        trace_ids.append(span.trace_id)

    # Interleaved, for equal disk conditions.
    vfr_times, peer_times = zip(
        *[
            (measure_seconds(record_vfr_run), measure_seconds(record_mlflow_trace))
            for _ in range(WARM_UP_COUNT + RUN_COUNT)
        ][WARM_UP_COUNT:],
        strict=True,
    )
    assert len(mlflow.get_trace(trace_ids[-1]).info.assessments) == len(CHECKERS)
    assert len(vfr.verify(ledger, policy=policy).sound_runs) == len(trace_ids)
    peer_name = f"MLflow {mlflow.__version__} storing a trace with three assessments on {database}"
    label = "An `OpenRun`, stored, released and closed"
    return Row(label, peer_name, median(vfr_times) * 1000, median(peer_times) * 1000, 10, unit="ms")


def measure_rows(scratch_directory):
    yield compare_with_mlflow(
        scratch_directory, "ledger", f"sqlite:///{scratch_directory / 'mlflow.db'}", "SQLite"
    )
