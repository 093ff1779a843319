"""Fitting 100,000 labelled runs, against verifying them. Six simulated judges answer on three facts."""

import json
from random import Random

from corpus import write_truth
from harness import Row, make_standalone_row, run_command

RUN_COUNT = 100_000
ERROR_RATES = (0.05, 0.1, 0.2, 0.3, 0.3, 0.45)
POLICY = {
    "name": "panel",
    "variables": {"disagreement": {"metric": "dissent-fraction"}},
    "gates": [{"if": "disagreement > 0.25", "then": "expert_review_required"}],
}


def generate_runs():
    random, checkers = Random(0), [f"judge-{number}" for number in range(len(ERROR_RATES))]
    for number in range(RUN_COUNT):
        answers = [
            [
                random.choices([is_true, not is_true, None], [0.9 - error_rate, error_rate, 0.1])[0]
                for error_rate in ERROR_RATES
            ]
            for is_true in (number % 3 > 0, True, True)
        ]
        yield {
            "id": f"run-{number}",
            "readings": {"disagreement": {"checkers": checkers, "answers": answers}},
        }


def measure_rows(scratch_directory):
    policy, batch, tracks = (
        scratch_directory / "policy.json",
        scratch_directory / "runs.jsonl",
        scratch_directory / "tracks",
    )
    policy.write_text(json.dumps(POLICY))
    with batch.open("w") as file:
        file.writelines(json.dumps(run) + "\n" for run in generate_runs())
    run_command("vfr", "record", batch, "--policy", policy, "-o", f"{tracks}/", "--exit-zero")
    truth = write_truth(scratch_directory / "truth.csv", RUN_COUNT)
    verify_usage = run_command("vfr", "verify", tracks, "--policy", policy)
    fit_arguments = ("--truth", truth, "--max-wrongful", "5%", "-o", scratch_directory / "fitted.yaml")
    fit_usage = run_command("vfr", "fit", tracks, "--policy", policy, *fit_arguments)
    yield Row(
        f"`fit`, {RUN_COUNT:,} runs",
        "`verify`",
        fit_usage.seconds,
        verify_usage.seconds,
        1.5,
        is_upper_limit=True,
    )
    yield make_standalone_row("Its memory", fit_usage.megabytes, "MB", 500)
