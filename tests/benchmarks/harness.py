"""Timing helpers for the benchmarks. Each result is a ratio to a peer that is timed in the same run."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

BIN_DIRECTORY = Path(sys.executable).parent


class Row(NamedTuple):
    """One table row. `ratio` is a cost to keep under `target` if `is_upper_limit`, or else a speedup."""

    label: str
    peer_name: str
    vfr_value: float
    peer_value: float
    target: float | None = None
    is_upper_limit: bool = False
    unit: str = "s"

    @property
    def ratio(self):
        return self.vfr_value / self.peer_value if self.is_upper_limit else self.peer_value / self.vfr_value

    @property
    def misses_target(self):
        return bool(self.target) and (
            self.ratio > self.target if self.is_upper_limit else self.ratio < self.target
        )


def make_standalone_row(label, value, unit, limit):
    """Return a row with no peer, such as a size, whose `value` must not exceed `limit`."""
    return Row(label, "", value, limit, 1, is_upper_limit=True, unit=unit)


class Usage(NamedTuple):
    seconds: float
    megabytes: float


def run_command(*arguments, exit_codes=(0,)):
    """Run a command from this environment once. Return its wall time and its largest process's peak RSS."""
    program, *program_arguments = map(str, arguments)
    start = time.perf_counter()
    process = subprocess.Popen(
        [BIN_DIRECTORY / program, *program_arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    seconds, process.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
    assert process.returncode in exit_codes, f"{arguments} exited {process.returncode}"
    return Usage(seconds, usage.ru_maxrss / 1024)


def measure_best(repeat_count, *arguments, exit_codes=(0,)):
    return min(run_command(*arguments, exit_codes=exit_codes).seconds for _ in range(repeat_count))


def measure_seconds(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start
