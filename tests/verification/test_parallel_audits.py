"""Large audits: on local cores, on a Dask cluster, and when interrupted."""

import json
import os
import pty
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import POLICY, make_example_run, make_open_run, parse_matrix, replace_once, run_cli, write_file
lazy from distributed import Client

import vfr

BIN_DIRECTORY = Path(sys.executable).parent
RUN_COUNT = 600


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    directory = tmp_path_factory.mktemp("archive")
    policy, readings = vfr.load_policy(POLICY), make_example_run()["readings"]
    run = make_open_run()
    for number in range(RUN_COUNT):
        answers = parse_matrix("TTT " * (number % 5) + "TF_")
        run_data = run | {"id": f"r{number}", "readings": readings | {"disagreement": {"answers": answers}}}
        text = vfr.record(run_data, policy=policy).turtle
        write_file(
            directory / f"{number}.ttl",
            text if number % 50 else replace_once(text, "factCount ", "factCount 9"),
        )
    write_file(
        directory / "truth.csv", "run,should_proceed\n" + "".join(f"r{n},{n % 2}\n" for n in range(RUN_COUNT))
    )
    return directory


def start_process(*arguments, **options):
    return subprocess.Popen([BIN_DIRECTORY / arguments[0], *map(str, arguments[1:])], text=True, **options)


@pytest.mark.skipif(sys.platform != "linux", reason="pins a process to one core")
def test_multicore_result_equals_single_core_result(archive):
    command = ("vfr", "verify", archive, "--format", "json")
    taskset = ("taskset", "--cpu-list", str(min(os.sched_getaffinity(0))))
    single_core_process = subprocess.Popen(
        [*taskset, BIN_DIRECTORY / "vfr", *command[1:]], stdout=subprocess.PIPE
    )
    expected = json.loads(single_core_process.communicate()[0])
    assert (expected["tracks"], expected["failed"]) == (RUN_COUNT, 12)
    assert json.loads(start_process(*command, stdout=subprocess.PIPE).communicate()[0]) == expected


@pytest.mark.slow
def test_threaded_script_without_main_guard_runs_once(archive, tmp_path):
    script = f"""import threading, vfr
print("started")
threading.Thread(target=threading.Event().wait, daemon=True).start()
print(vfr.verify({str(archive)!r}, engine="pyshacl").summary()["failed"])
"""
    stdout = start_process(
        "python", write_file(tmp_path / "script.py", script), stdout=subprocess.PIPE
    ).communicate()[0]
    assert stdout == "started\n12\n"


def test_progress_shows_on_tty_and_sigint_exits_cleanly(archive):
    master_fd, slave_fd = pty.openpty()
    process = start_process(
        "vfr", "verify", archive, "--engine", "pyshacl", stderr=slave_fd, start_new_session=True
    )
    output = b""
    while b" of 600" not in output:
        output += os.read(master_fd, 1000)
    os.killpg(process.pid, signal.SIGINT)
    assert process.wait(30) == 130
    assert b"Traceback" not in os.read(master_fd, 10_000)
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)


@pytest.mark.parametrize("command", [["shapes"], ["schema"], ["sweep"]])
def test_closed_pipe_exits_141_without_output(command):
    reader, writer = os.pipe()
    os.close(reader)
    process = start_process("vfr", *command, stdout=writer, stderr=subprocess.PIPE)
    assert (process.communicate()[1], process.returncode) == ("", 141)


@pytest.fixture
def dask_cluster(tmp_path_factory):
    """A scheduler and two workers on loopback. The workers' working directory contains no Tracks."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    address, host_options = f"tcp://127.0.0.1:{port}", ("--host", "127.0.0.1", "--no-dashboard")
    options = {"cwd": tmp_path_factory.mktemp("elsewhere"), "stderr": subprocess.DEVNULL}
    dashboard_options = ("--dashboard-address", "127.0.0.1:0")
    processes = [
        start_process("dask", "scheduler", *host_options, *dashboard_options, "--port", port, **options)
    ]
    worker_command = (
        "dask",
        "worker",
        address,
        *host_options,
        *dashboard_options,
        "--nthreads",
        1,
        "--no-nanny",
    )
    processes += [start_process(*worker_command, **options) for _ in range(2)]
    try:
        with Client(address, timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
            yield address, client, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.mark.slow
def test_cluster_results_match_local_even_if_worker_is_killed(archive, dask_cluster, monkeypatch):
    address, client, workers = dask_cluster
    monkeypatch.chdir(archive)
    common_arguments = (".", "--policy", POLICY, "--format", "json")
    commands = [("verify",), ("replay", "--threshold", "0.5"), ("calibrate", "--truth", "truth.csv")]
    expected = [run_cli(*command, *common_arguments) for command in commands]
    assert [run_cli(*command, *common_arguments, "--scheduler", address) for command in commands] == expected

    slow_command = ("vfr", "verify", *common_arguments, "--engine", "pyshacl", "--scheduler", address)
    process = start_process(*slow_command, stdout=subprocess.PIPE)
    while not all(client.processing().values()):
        assert process.poll() is None
        time.sleep(0.05)
    workers[0].kill()
    assert json.loads(process.communicate()[0]) == expected[0].json
    assert (process.returncode, len(client.nthreads())) == (1, 1)


@pytest.mark.slow
def test_invalid_scheduler_address_is_input_error(archive):
    exit_code, _, stderr = run_cli("verify", archive, "--scheduler", "nonsense://127.0.0.1:1")
    assert exit_code == 2
    assert "cannot reach this Dask scheduler" in stderr
