"""A ledger at 1,000 runs and at 100,000: appends, look-ups, erasures, memory and `verify --since`."""

import os
from functools import partial
from statistics import median

from corpus import POLICY, make_run, write_runs
from harness import Row, make_standalone_row, measure_best, measure_seconds, run_command

import vfr
from vfr.recording.ledger_writes import build_first_entry

LARGE_RUN_COUNT = 100_000


def record_runs(ledger, numbers):
    runs_path = write_runs(ledger.with_suffix(".jsonl"), numbers)
    return run_command("vfr", "record", runs_path, "--policy", POLICY, "--ledger", ledger, "--exit-zero")


def write_durably(path, data):
    with path.open("xb", buffering=0) as file:
        file.write(data)
        os.fsync(file.fileno())
    directory_fd = os.open(path.parent, os.O_RDONLY)
    os.fsync(directory_fd)
    os.close(directory_fd)


def measure_appends(directory, run_count):
    """Interleave the writes, for equal disk conditions. The baseline puts an entry and text in one file."""
    ledger, policy, baseline_directory = (
        vfr.Ledger(directory),
        vfr.load_policy(POLICY),
        directory.with_suffix(".bare"),
    )
    baseline_directory.mkdir()
    store_times, ledger_times, peer_times = [], [], []
    for number in range(LARGE_RUN_COUNT, LARGE_RUN_COUNT + 600, 2):
        entry = build_first_entry(vfr.record(make_run(number), policy=policy))[1]
        track = vfr.record(make_run(number + 1), policy=policy)
        store_times.append(measure_seconds(partial(ledger.store.append, [[entry]])))
        ledger_times.append(measure_seconds(partial(ledger.append, track)))
        peer_times.append(
            measure_seconds(
                partial(write_durably, baseline_directory / f"{number}.ttl", entry.data + entry.text)
            )
        )
    store_ms, ledger_ms, peer_ms = (median(times) * 1000 for times in (store_times, ledger_times, peer_times))
    peer_name = "a bare write with file and directory sync"
    yield Row(
        f"A durable append of ready bytes, at {run_count:,} runs", peer_name, store_ms, peer_ms, 3, True, "ms"
    )
    yield Row("The same from a Track, with `Ledger.append`", peer_name, ledger_ms, peer_ms, None, True, "ms")


def measure_interleaved(label, large_ledger, small_ledger, action, target=None):
    """Time `action(ledger, run_id)` alternately on both ledgers, on evenly spaced runs."""
    ledgers = ((large_ledger, 500), (small_ledger, 5))
    times = [
        [
            measure_seconds(partial(action, vfr.Ledger(directory), f"run-{n * step}"))
            for directory, step in ledgers
        ]
        for n in range(200)
    ]
    large_ms, small_ms = (median(ledger_times) * 1000 for ledger_times in zip(*times, strict=True))
    return Row(
        f"{label} at {LARGE_RUN_COUNT:,} runs", "the same at 1,000", large_ms, small_ms, target, True, "ms"
    )


def erase_run(ledger, run_id):
    assert ledger.erase(run_id, by="officer-1", reason="A made-up request")


def measure_rows(scratch_directory):
    small_ledger, large_ledger = scratch_directory / "small", scratch_directory / "large"
    record_runs(small_ledger, range(1_000))
    memory = record_runs(large_ledger, range(LARGE_RUN_COUNT * 99 // 100)).megabytes
    yield make_standalone_row(f"Memory to `record` {LARGE_RUN_COUNT:,} runs", memory, "MB", limit=500)

    key, checkpoint = vfr.keygen(scratch_directory / "audit")[0], scratch_directory / "checkpoint.txt"
    checkpoint.write_bytes(vfr.Ledger(large_ledger).checkpoint(key).encode())
    record_runs(large_ledger, range(LARGE_RUN_COUNT * 99 // 100, LARGE_RUN_COUNT))
    verify_command = ("vfr", "verify", large_ledger, "--policy", POLICY)
    full_usage, incremental_seconds = (
        run_command(*verify_command),
        measure_best(2, *verify_command, "--since", checkpoint),
    )
    yield Row(
        f"`verify --since`, {LARGE_RUN_COUNT:,} Tracks and 1% new",
        "a full `verify`",
        incremental_seconds,
        full_usage.seconds,
        10,
    )
    yield make_standalone_row(
        f"Memory to `verify` a ledger of {LARGE_RUN_COUNT:,} runs", full_usage.megabytes, "MB", limit=500
    )

    yield from measure_appends(small_ledger, 1_000)
    yield from measure_appends(large_ledger, LARGE_RUN_COUNT)
    yield measure_interleaved("`Ledger.status`", large_ledger, small_ledger, vfr.Ledger.status)
    page_times = (
        min(measure_seconds(partial(vfr.Ledger(directory).pending, limit=20)) for _ in range(5))
        for directory in (large_ledger, small_ledger)
    )
    label = f"The first page of 20 from `pending`, in a directory of {LARGE_RUN_COUNT:,} runs"
    yield Row(
        label,
        "the same at 1,000",
        *(seconds * 1000 for seconds in page_times),
        is_upper_limit=True,
        unit="ms",
    )
    yield measure_interleaved("Erasing one run", large_ledger, small_ledger, erase_run, 2)
