"""Work is distributed among processes, and a multi-threaded process is never forked."""

import os
import subprocess
import sys
import threading

import pytest
from support import make_metric_policy

import vfr

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or os.process_cpu_count() < 2, reason="workers are forked on multi-core Linux"
)

# faulthandler's watchdog is a native thread, which the `threading` module does not count.
START_NATIVE_THREAD = "import faulthandler; faulthandler.dump_traceback_later(3600)"
START_PYTHON_THREAD = "import threading; threading.Thread(target=threading.Event().wait, daemon=True).start()"
MAP_PROGRAM = """import os, time
from vfr.core.parallel import parallel_map

def get_pid(_):
    time.sleep(0.05)
    return os.getpid()

forks, pids = [], set()
os.register_at_fork(before=lambda: forks.append(1))
for index, pid in enumerate(parallel_map(get_pid, range(50))):
    pids.add(pid)
    if index == 0:
        {statement}
print(bool(forks), bool(pids - {{os.getpid()}}))
"""


def run_python(program, *arguments):
    command = [sys.executable, "-c", program, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=180)


@pytest.mark.parametrize(
    ("statement", "expected_fork"),
    [("pass", True), (START_NATIVE_THREAD, False), (START_PYTHON_THREAD, False)],
    ids=["no thread", "native thread", "Python thread"],
)
def test_workers_are_forked_only_from_a_single_threaded_process(statement, expected_fork):
    result = run_python(MAP_PROGRAM.format(statement=statement))
    assert (result.stdout, result.stderr) == (f"{expected_fork} True\n", "")


def test_forking_with_threads_is_an_error_in_a_test():
    stop = threading.Event()
    threading.Thread(target=stop.wait).start()
    try:
        with pytest.raises(DeprecationWarning, match="multi-threaded"):
            if os.fork() == 0:
                os._exit(0)
    finally:
        stop.set()


def test_forking_with_threads_is_an_error_in_a_subprocess_of_a_test():
    result = run_python(f"{START_NATIVE_THREAD}; import os; os.fork() or os._exit(0)")
    assert (result.returncode, "multi-threaded" in result.stderr) == (1, True)


def record_large_runs(run_count, fact_count):
    """Record runs of 20 checkers. Validating one starts the native thread pool of the `shacl` engine."""
    policy = vfr.load_policy(make_metric_policy())
    answers = [[(fact + checker) % 7 > 0 for checker in range(20)] for fact in range(fact_count)]
    for index in range(run_count):
        run = {"id": f"run-{index}", "readings": {"disagreement": {"answers": answers}}}
        vfr.record(run, policy=policy, ledger="ledger")


def run_cli(statement, *arguments):
    result = run_python(f"{statement}; from vfr.__main__ import run; run()", *arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_verify_finishes_after_the_engine_has_started_its_threads():
    record_large_runs(5, 300)
    assert '"passed": 5' in run_cli("pass", "verify", "ledger", "--format", "json")


@pytest.mark.slow
def test_query_finishes_while_the_index_runs_its_threads():
    record_large_runs(5, 300)
    assert "run-4" in run_cli("pass", "query", "ledger", "-q", "SELECT ?id { [] dcterms:identifier ?id }")


@pytest.mark.slow
def test_commands_finish_on_large_runs_while_other_threads_run():
    record_large_runs(20, 1000)
    run_ids = [f"run-{index}" for index in range(20)]
    assert '"passed": 20' in run_cli(START_NATIVE_THREAD, "verify", "ledger", "--format", "json")
    for arguments in (
        ("report", "ledger", "-o", "-"),
        ("show", "ledger", "run-19"),
        ("erase", "ledger", *run_ids, "--by", "privacy-desk", "--reason", "Request 14"),
    ):
        assert "run-19" in run_cli(START_NATIVE_THREAD, *arguments)
