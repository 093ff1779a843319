"""The time and file size of a report on 20,000 varied Tracks, with the story of each."""

from corpus import write_pins, write_tracks
from harness import Row, make_standalone_row, run_command

RUN_COUNT = 20_000


def measure_rows(scratch_directory):
    tracks, report_path = scratch_directory / "tracks", scratch_directory / "report.html"
    write_tracks(tracks, RUN_COUNT)
    pin_arguments = write_pins(scratch_directory)
    verify_seconds = run_command("vfr", "verify", tracks, *pin_arguments, exit_codes=(1,)).seconds
    report_seconds = run_command(
        "vfr", "report", tracks, *pin_arguments, "-o", report_path, exit_codes=(1,)
    ).seconds
    yield Row(
        f"`report`, {RUN_COUNT:,} runs", "`verify`", report_seconds, verify_seconds, 2, is_upper_limit=True
    )
    yield make_standalone_row("Its file", report_path.stat().st_size / 1e6, "MB", limit=25)
