"""Scaling to ten times the input: many Tracks, and one large matrix. Memory is the largest process's peak."""

import json
import random

from corpus import METRICS, generate_answers, write_pins, write_tracks, write_truth
from harness import Row, make_standalone_row, run_command


def build_scaling_rows(label, small_usage, large_usage, max_megabytes):
    yield Row(label, "a tenth of it", large_usage.seconds, small_usage.seconds, 12, is_upper_limit=True)
    yield make_standalone_row("Its memory", large_usage.megabytes, "MB", limit=max_megabytes)


def measure_rows(scratch_directory):
    pin_arguments, usages = write_pins(scratch_directory), []
    for track_count in (10_000, 100_000):
        write_tracks(scratch_directory / str(track_count), track_count)
        usages.append(
            run_command(
                "vfr", "verify", scratch_directory / str(track_count), *pin_arguments, exit_codes=(1,)
            )
        )
    yield from build_scaling_rows("`verify`, 100,000 Tracks of the mix", *usages, 500)
    truth = write_truth(scratch_directory / "truth.csv", 100_000)
    for name, *arguments in (
        ("replay", "--metric", METRICS[2], "--format", "json"),
        ("calibrate", "--truth", truth),
        ("report", "-o", scratch_directory / "report.html"),
    ):
        peak_megabytes = run_command(
            "vfr", name, scratch_directory / "100000", *pin_arguments, *arguments, exit_codes=(1,)
        ).megabytes
        yield make_standalone_row(f"Memory to `{name}` them", peak_megabytes, "MB", limit=500)

    record_usages, verify_usages, policy_arguments = (
        [],
        [],
        ("--policy", scratch_directory / f"{METRICS[0]}.json"),
    )
    for fact_count in (1_000, 10_000):
        run, track = scratch_directory / f"{fact_count}.json", scratch_directory / f"{fact_count}.ttl"
        run.write_text(
            json.dumps({"readings": {"disagreement": generate_answers(random.Random(0), fact_count, 10)}})
        )
        record_usages.append(run_command("vfr", "record", run, *policy_arguments, "-o", track, "--exit-zero"))
        verify_usages.append(run_command("vfr", "verify", track, *policy_arguments))
    yield from build_scaling_rows("`record`, a matrix of 10,000 by 10", *record_usages, 1500)
    yield from build_scaling_rows("`verify`, the same matrix", *verify_usages, 1500)
