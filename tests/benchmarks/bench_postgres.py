"""A ledger on a temporary PostgreSQL server with default durability settings, on loopback."""

import json
import random
import sys
import time
from functools import partial
from pathlib import Path
from statistics import median

import psycopg
from bench_release import compare_with_mlflow
from corpus import POLICY, build_policies, generate_answers, make_run
from harness import Row, make_standalone_row, measure_seconds, run_command

import vfr
from vfr.recording.ledger_writes import build_first_entry

sys.path.append(str(Path(__file__).parents[1]))
from postgres_server import run_sql, start_server
from processes import CONTEXT, start_process

WRITER_COUNT, APPEND_COUNT, ROUND_COUNT = 8, 250, 3
SMALL_RUN_COUNT, AUDIT_RUN_COUNT, LARGE_RUN_COUNT = 1_000, 20_000, 100_000
METRIC = "dissent-fraction"
SIZE_QUERY = (
    "SELECT sum(pg_total_relation_size(relid))::float FROM pg_stat_user_tables WHERE schemaname = 'vfr'"
)


def measure_parallel_writes(make_writer, batches):
    """Return the seconds to write `batches`, one per process, after each has connected and written once."""
    barrier = CONTEXT.Barrier(len(batches) + 1)

    def write_batch(batch, barrier):
        write = make_writer()
        write(batch[0])
        barrier.wait()
        for item in batch[1:]:
            write(item)
        barrier.wait()

    processes = [start_process(write_batch, batch, barrier) for batch in batches]
    barrier.wait(60)
    start = time.perf_counter()
    barrier.wait(300)
    elapsed_seconds = time.perf_counter() - start
    for process in processes:
        process.join()
    return elapsed_seconds


def measure_appends(url):
    """`Ledger.append` receives decided Tracks, which it must still salt, serialize and hash."""
    policy, ledger_times, store_times, peer_times = vfr.load_policy(POLICY), [], [], []
    run_sql(url, "CREATE TABLE bare (number bigserial PRIMARY KEY, data bytea, text bytea)")

    def make_store_writer():
        store = vfr.Ledger(url).store
        return lambda entry: store.append([[entry]])

    def make_baseline_writer():
        cursor = psycopg.connect(url, autocommit=True).cursor()
        return lambda entry: cursor.execute("INSERT INTO bare (data, text) VALUES (%b, %b)", entry[:2])

    vfr.Ledger(url).create()
    numbers = iter(range(LARGE_RUN_COUNT))
    for _ in range(ROUND_COUNT):
        tracks, store_tracks = (
            [
                [vfr.record(make_run(next(numbers)), policy=policy) for _ in range(APPEND_COUNT + 1)]
                for _ in range(WRITER_COUNT)
            ]
            for _ in range(2)
        )
        entries = [[build_first_entry(track)[1] for track in batch] for batch in store_tracks]
        ledger_times.append(measure_parallel_writes(lambda: vfr.Ledger(url).append, tracks))
        store_times.append(measure_parallel_writes(make_store_writer, entries))
        peer_times.append(measure_parallel_writes(make_baseline_writer, entries))
    assert vfr.Ledger(url).store.sync_entries() == next(numbers)
    for label, times in (
        ("given their bytes", store_times),
        ("by `Ledger.append`, given Tracks", ledger_times),
    ):
        append_times_ms = [
            median(round_times) / WRITER_COUNT / APPEND_COUNT * 1000 for round_times in (times, peer_times)
        ]
        label = f"Single appends from {WRITER_COUNT} processes, {label}"
        yield Row(
            label, "bare inserts of the same bytes", *append_times_ms, 4, is_upper_limit=True, unit="ms"
        )


def measure_disk_usage(url):
    ledger, run_count = vfr.Ledger(url), 500
    for number in range(run_count):
        readings = {"disagreement": generate_answers(random.Random(number))}
        run = {"id": number, "readings": readings, "output": {"text": f"Output {number}"}}
        vfr.record(run, policy=build_policies()[METRIC], ledger=url)
        ledger.review(
            str(number), "GATE-01", by="reviewer-7", approved=True, rationale="The totals are right."
        )
        ledger.close(str(number), "executed", output=f"Output {number}")
    label = "Disk for a run of 10 x 3 answers with three revisions, indexes included"
    return make_standalone_row(label, run_sql(url, SIZE_QUERY)[0][0] / run_count / 1000, "kB", limit=10)


def record_runs(url, numbers, scratch_directory):
    """Record single-gate runs, which are fast to verify, so that storage time is measurable."""
    runs_path, policy = scratch_directory / "runs.jsonl", scratch_directory / "policy.json"
    runs_path.write_text("".join(json.dumps(make_run(number, METRIC)) + "\n" for number in numbers))
    policy.write_text(json.dumps(build_policies()[METRIC].content, default=float))
    run_command("vfr", "record", runs_path, "--policy", policy, "--ledger", url, "--exit-zero")


def measure_verification(url, scratch_directory):
    run_command("vfr", "copy", url, directory := scratch_directory / "copy")
    timings = [
        [run_command("vfr", "verify", location).seconds for location in (url, directory)] for _ in range(2)
    ]
    database_seconds, directory_seconds = map(min, zip(*timings, strict=True))
    return Row(
        f"`verify`, {AUDIT_RUN_COUNT:,} runs",
        "the same ledger as a directory",
        database_seconds,
        directory_seconds,
        1.3,
        is_upper_limit=True,
    )


def measure_lookups(large_url, small_url):
    """Time lookups alternately on both ledgers, on evenly spaced runs."""
    ledgers = {LARGE_RUN_COUNT: vfr.Ledger(large_url), SMALL_RUN_COUNT: vfr.Ledger(small_url)}

    def get_cursor(size, index):
        return str(size * index // 100)

    cleared_ids = {
        size: [ledger.cleared(limit=1, cursor=get_cursor(size, index))[0].run for index in range(0, 90, 2)]
        for size, ledger in ledgers.items()
    }

    def get_status(size, index):
        assert ledgers[size].status(cleared_ids[size][index])

    def release_run(size, index):
        assert ledgers[size].release(cleared_ids[size][index])

    def get_pending_page(size, index):
        assert (
            len(
                {
                    obligation.run
                    for obligation in ledgers[size].pending(limit=20, cursor=get_cursor(size, 2 * index))
                }
            )
            == 20
        )

    unique_indexes = [
        index
        for index, id in enumerate(cleared_ids[SMALL_RUN_COUNT])
        if id not in cleared_ids[SMALL_RUN_COUNT][:index]
    ]
    for label, call in (
        ("`status`", get_status),
        ("`release`", release_run),
        ("A page of 20 from `pending`", get_pending_page),
    ):
        times = [
            [measure_seconds(partial(call, size, index)) * 1000 for size in ledgers]
            for index in unique_indexes
        ]
        large_ms, small_ms = map(median, zip(*times, strict=True))
        yield Row(
            f"{label} at {LARGE_RUN_COUNT:,} runs",
            f"the same at {SMALL_RUN_COUNT:,}",
            large_ms,
            small_ms,
            2,
            True,
            "ms",
        )


def measure_server(server, scratch_directory):
    yield from measure_appends(server.create_database())
    yield measure_disk_usage(server.create_database())
    small_url, large_url = server.create_database(), server.create_database()
    record_runs(small_url, range(SMALL_RUN_COUNT), scratch_directory)
    record_runs(large_url, range(AUDIT_RUN_COUNT), scratch_directory)
    yield measure_verification(large_url, scratch_directory)
    record_runs(large_url, range(AUDIT_RUN_COUNT, LARGE_RUN_COUNT), scratch_directory)
    yield from measure_lookups(large_url, small_url)
    tracking_uri = server.create_database().replace("postgresql://", "postgresql+psycopg://")
    yield compare_with_mlflow(
        scratch_directory, server.create_database(), tracking_uri, "that server"
    )._replace(target=5)


def measure_rows(scratch_directory):
    with start_server() as server:
        for row in measure_server(server, scratch_directory):
            yield row._replace(label=f"PostgreSQL: {row.label}")
