"""The command with closed or unusual standard streams, and when it is killed."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from support import POLICY, make_example_run, write_file

import vfr

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs sh and /dev/full")


def run_shell(command, **environment):
    script = f'"{sys.executable}" -m vfr {command}'
    return subprocess.run(script, shell=True, capture_output=True, env=os.environ | environment)


def test_closed_stdout_is_rejected_before_writing():
    write_file(Path("run.json"), make_example_run())
    result = run_shell(f"record run.json --policy {POLICY} -o t.ttl >&-")
    assert (result.returncode, result.stderr.count(b"\n"), Path("t.ttl").exists()) == (2, 1, False)


@pytest.mark.parametrize(
    ("command", "exit_code"),
    [
        ("--help >/dev/full", 2),
        ("shapes >/dev/full", 2),
        ("verify missing.ttl 2>&-", 2),
        ("verify missing.ttl 2>/dev/full", 2),
        (f"record - --policy {POLICY} <&-", 2),
        ("shapes 2>&- <&-", 0),
    ],
)
def test_exit_code_is_correct_with_an_unusable_stream(command, exit_code):
    result = run_shell(command)
    assert result.returncode == exit_code
    assert b"Traceback" not in result.stderr


@pytest.mark.parametrize("encoding", ["latin-1", "cp1252"])
def test_unencodable_text_is_escaped_on_stdout(encoding):
    write_file(Path("t.ttl"), vfr.record(make_example_run(id="\u8fd4\u91d1"), policy=POLICY).turtle)
    result = run_shell("show t.ttl", PYTHONIOENCODING=encoding)
    assert result.returncode == 0
    assert b"\\u8fd4\\u91d1" in result.stdout


SLOW_BATCH = """import os, threading, time
from vfr.core.parallel import parallel_map

def get_pid(_):
    time.sleep(0.03)
    return os.getpid()

if {threaded}:
    threading.Thread(target=threading.Event().wait, daemon=True).start()
for worker in parallel_map(get_pid, range(10_000)):
    if worker != os.getpid():
        print(flush=True)
"""


@pytest.mark.parametrize("threaded", [False, True])
def test_workers_exit_and_close_stdout_when_the_parent_is_killed(threaded):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("one core needs no workers")
    command = [sys.executable, "-c", SLOW_BATCH.format(threaded=threaded)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as batch:
        try:
            assert batch.stdout.readline()
            batch.kill()
            batch.communicate(timeout=60)  # returns when nothing holds the pipe
        finally:
            with suppress(ProcessLookupError):
                os.killpg(batch.pid, signal.SIGKILL)
