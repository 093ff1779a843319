"""Importing 100,000 verdicts against 10,000, in each format. Logs repeat the records of the real fixtures."""

import json
import os
from pathlib import Path
from time import process_time
from timeit import timeit

from harness import Row, measure_best, run_command

import vfr
from vfr.importers.archive import zipfile

LOGS = Path(__file__).parents[1] / "fixtures" / "eval-logs"
POLICY = {
    "name": "panel",
    "variables": {"disagreement": {"metric": "dissent-fraction"}},
    "gates": [{"if": "disagreement > 0.25", "then": "expert_review_required"}],
}
CHECKER_COUNT = 3  # as each fixture has


def load_fixture(name):
    return json.loads((LOGS / name).read_text())


def write_wide_table(path, facts):
    path.write_text("fact,a,b,c\n" + "".join(f"f{n},yes,no,yes\n" for n in facts))


def write_long_table(path, facts):
    path.write_text(
        "task,worker,label\n" + "".join(f"f{n},{checker},1\n" for n in facts for checker in "abc")
    )


def build_inspect_log(facts):
    log = load_fixture("inspect-panel.json")
    sample = {key: log["samples"][0][key] for key in ("epoch", "started_at", "scores")}
    log["eval"]["dataset"]["sample_ids"] = list(facts)
    return log | {"samples": [sample | {"id": n} for n in facts]}


def write_inspect_json(path, facts):
    path.write_text(json.dumps(build_inspect_log(facts)))


def write_inspect_archive(path, facts):
    log = build_inspect_log(facts)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_ZSTANDARD) as archive:
        for sample in log.pop("samples"):
            archive.writestr(f"samples/{sample['id']}_epoch_1.json", json.dumps(sample))
        archive.writestr("header.json", json.dumps(log))


def write_promptfoo_log(path, facts):
    log = load_fixture("promptfoo-panel.json")
    result = {key: log["results"]["results"][0][key] for key in ("promptIdx", "testCase", "gradingResult")}
    log["results"]["results"] = [result | {"testIdx": n} for n in facts]
    path.write_text(json.dumps(log))


def write_mlflow_log(path, facts):
    info = load_fixture("mlflow-one.json")["info"]
    path.write_text("".join(json.dumps({"info": info | {"trace_id": f"tr-{n}"}}) + "\n" for n in facts))


def write_otel_log(path, facts):
    event = (LOGS / "otel-logs.jsonl").read_text().splitlines(keepends=True)[1]
    events = "".join(event.replace("grounded", name) for name in "abc")
    path.write_text("".join(events.replace('"total"', f'"r{n}"') for n in facts))


def write_deepeval_log(path, facts):
    case = load_fixture("deepeval-panel.json")["testCases"][0]
    path.write_text(json.dumps({"testCases": [case | {"name": f"case-{n}"} for n in facts]}))


FORMATS = {
    "a row for each fact": (write_wide_table, ".csv"),
    "a row for each answer": (write_long_table, ".csv"),
    "Inspect AI's JSON": (write_inspect_json, ".json"),
    "Inspect AI's archive": (write_inspect_archive, ".eval"),
    "promptfoo": (write_promptfoo_log, ".json"),
    "MLflow": (write_mlflow_log, ".jsonl"),
    "OTLP JSON": (write_otel_log, ".jsonl"),
    "DeepEval": (write_deepeval_log, ".json"),
}


def measure_rows(scratch_directory):
    (policy := scratch_directory / "policy.json").write_text(json.dumps(POLICY))
    for name, (write_log, suffix) in FORMATS.items():
        read_times, record_times = [], []
        for verdict_count in (100_000, 10_000):
            facts = range(-(-verdict_count // CHECKER_COUNT))
            write_log(path := scratch_directory / f"answers{suffix}", facts)
            read_times.append(min(measure_read_seconds(path, len(facts)) for _ in range(3)))
            record_command = ("vfr", "record", "--answers", path, "--policy", policy)
            record_times.append(measure_best(3, *record_command, exit_codes=(0, 4)))
        yield Row(
            f"`record --answers`, 100,000 verdicts, {name}", "10,000", *record_times, 12, is_upper_limit=True
        )
        yield Row("The same, `read_answers` alone, CPU time", "10,000", *read_times, 12, is_upper_limit=True)
    yield from measure_each_fact_import(scratch_directory, policy)


def measure_each_fact_import(scratch_directory, policy):
    """Import half of an export into a ledger, and then the full export."""
    initial_times, incremental_times = [], []
    for verdict_count in (100_000, 10_000):
        for times, divisor in ((initial_times, 2), (incremental_times, 1)):
            write_long_table(
                path := scratch_directory / "answers.csv",
                range(-(-verdict_count // CHECKER_COUNT) // divisor),
            )
            ledger_arguments = ("--each-fact", "--ledger", scratch_directory / f"ledger-{verdict_count}")
            times.append(
                measure_cpu_seconds("vfr", "record", "--answers", path, "--policy", policy, *ledger_arguments)
            )
    yield Row(
        "`record --each-fact` to a ledger, 50,000 verdicts, CPU time",
        "5,000",
        *initial_times,
        12,
        is_upper_limit=True,
    )
    yield Row(
        "The same again, grown to 100,000", "grown to 10,000", *incremental_times, 12, is_upper_limit=True
    )


def measure_cpu_seconds(*arguments):
    """Return a command's CPU time. It is too slow to repeat, and CPU time is less noisy than wall time."""
    before = os.times()
    run_command(*arguments)
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def measure_read_seconds(path, fact_count):
    def read_answers():
        answers = vfr.read_answers(path)
        assert (len(answers.facts), len(answers.checkers)) == (fact_count, CHECKER_COUNT)

    return timeit(read_answers, "import gc; gc.enable()", timer=process_time, number=1)
