"""Kill a process with SIGKILL at a chosen I/O step of an operation."""

import os
import signal
import sys

from processes import run_process

# A kill at any point between two of these calls leaves the same files and locks.
IO_FUNCTION_NAMES = {
    "open",
    "write",
    "pwrite",
    "fsync",
    "fdatasync",
    "flock",
    "close",
    "truncate",
    "ftruncate",
}
IO_FUNCTION_NAMES |= {"mkdir", "link", "rename", "replace", "unlink", "remove"}


def is_io_call(function):
    return function.__name__ in IO_FUNCTION_NAMES and (
        function.__name__ != "replace" or function is os.replace
    )


def is_sql_call(frame):
    return frame.f_code.co_name in ("execute", "fetchall") and "psycopg" in frame.f_code.co_filename


def run_and_kill(operation, step_count):
    """Run `operation` in a child that is killed after `step_count` I/O steps. Return whether it was."""

    def count_step(frame, event, function):
        nonlocal step_count
        is_step = is_io_call(function) if event == "c_return" else event == "return" and is_sql_call(frame)
        if is_step and (step_count := step_count - 1) < 0:
            os.kill(os.getpid(), signal.SIGKILL)

    def run_profiled():
        sys.setprofile(count_step)
        try:
            operation()
        finally:
            sys.setprofile(None)

    exit_code = run_process(run_profiled)
    assert exit_code in (0, -signal.SIGKILL)
    return exit_code != 0
