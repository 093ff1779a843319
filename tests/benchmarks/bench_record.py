"""Recording runs of 10 facts by 3 checkers, against rdflib serialising graphs that are already built.

rdflib serialises one graph in ten, in memory, and its time is scaled up.
"""

import rdflib
from corpus import POLICY, make_run, write_runs
from harness import Row, measure_best, measure_seconds, run_command

import vfr

RUN_COUNT = 5_000


def measure_rows(scratch_directory):
    policy, sample = vfr.load_policy(POLICY), [make_run(number) for number in range(0, RUN_COUNT, 10)]
    graphs = [rdflib.Graph().parse(data=vfr.record(run, policy=policy).turtle) for run in sample]
    peer_seconds = measure_seconds(lambda: all(graph.serialize() for graph in graphs)) / len(sample)
    peer_name = "rdflib merely serialising"

    record_command = (
        "vfr",
        "record",
        write_runs(scratch_directory / "runs.jsonl", range(RUN_COUNT)),
        "--policy",
        POLICY,
        "--exit-zero",
    )
    ledger_seconds = min(
        run_command(*record_command, "--ledger", scratch_directory / f"ledger-{attempt}").seconds
        for attempt in range(3)
    )
    yield Row(
        f"`record`, {RUN_COUNT:,} runs, durably to a ledger",
        peer_name,
        ledger_seconds,
        peer_seconds * RUN_COUNT,
        5,
    )

    output_directory = f"{scratch_directory}/tracks/"
    seconds_per_run = measure_seconds(
        lambda: [vfr.record(run, policy=policy, to=output_directory) for run in sample]
    ) / len(sample)
    yield Row(
        "One run through `vfr.record`, to a file",
        peer_name,
        seconds_per_run * 1000,
        peer_seconds * 1000,
        8,
        unit="ms",
    )

    def record_incrementally(run):
        with vfr.OpenRun(policy, to=output_directory) as open_run:
            for name, reading in run["readings"].items():
                open_run.reading(name, **(reading if isinstance(reading, dict) else {"value": reading}))
            for name, passed in run["guards"].items():
                open_run.guard(name, passed)
            return open_run.clearance

    seconds_per_run = measure_seconds(lambda: [record_incrementally(run) for run in sample]) / len(sample)
    yield Row(
        "One run through `vfr.OpenRun`, to a file",
        peer_name,
        seconds_per_run * 1000,
        peer_seconds * 1000,
        8,
        unit="ms",
    )

    ledger = scratch_directory / "ledger-0"
    run_command("vfr", "keygen", scratch_directory / "key")
    (scratch_directory / "checkpoint").write_text(
        vfr.Ledger(ledger).checkpoint(scratch_directory / "key.key")
    )
    new_runs_path = write_runs(
        scratch_directory / "more.jsonl", range(RUN_COUNT, RUN_COUNT + RUN_COUNT // 100)
    )
    run_command("vfr", "record", new_runs_path, "--policy", POLICY, "--exit-zero", "--ledger", ledger)
    verify_command = ("vfr", "verify", ledger, "--policy", POLICY)
    incremental_seconds = measure_best(
        5,
        *verify_command,
        "--since",
        scratch_directory / "checkpoint",
        "--key",
        scratch_directory / "key.pub",
    )
    yield Row(
        f"`verify --since`, {RUN_COUNT:,} Tracks and 1% new",
        "a full `verify`",
        incremental_seconds,
        measure_best(2, *verify_command),
        10,
    )
