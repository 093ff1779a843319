"""Concurrent writers, kills and full disks lose no acknowledged write, and duplicate none."""

import errno
import os
import random
import signal
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from pathlib import Path
lazy import resource

import pytest
from ledgers import (
    INDEX,
    LEDGER,
    PASSING_READINGS,
    add_runs,
    get_entry_file,
    get_text_file,
    read_index_lines,
    review_run,
    sign_checkpoint,
    verify_ledger,
    write_batch,
)
from processes import CONTEXT, start_process
from support import POLICY, make_metric_policy, make_open_run, run_cli

import vfr
from vfr.ledger.directory import store as directory_store
from vfr.recording.record import record_many

pytestmark = [
    pytest.mark.both_stores,
    pytest.mark.skipif(sys.platform != "linux", reason="forks, and uses Linux's limits"),
]
METRIC_POLICY = vfr.load_policy(make_metric_policy())


def run_workers(function, worker_count, *arguments):
    processes = [start_process(function, worker, *arguments) for worker in range(worker_count)]
    for process in processes:
        process.join()
    return [process.exitcode for process in processes]


def make_minimal_run(id):
    return {"id": id, "readings": {}}


def record_run(id):
    vfr.record(make_minimal_run(id), policy=METRIC_POLICY, ledger=LEDGER)


def list_verified_ids():
    result = vfr.verify(LEDGER)
    assert result.findings == []
    return sorted(file.run_id for file in result.files)


@pytest.mark.parametrize(
    ("writer_count", "run_count"), [(4, 10), pytest.param(8, 100, marks=pytest.mark.slow)]
)
def test_concurrent_processes_create_and_write_ledger(writer_count, run_count):
    def write_runs(worker):
        for number in range(run_count):
            record_run(f"{worker}-{number}")
            record_run(f"shared-{number % 5}")
            if number % 50 == worker:
                assert vfr.verify(LEDGER).findings == []

    assert run_workers(write_runs, writer_count) == [0] * writer_count
    unique_ids = [f"{worker}-{number}" for worker in range(writer_count) for number in range(run_count)]
    assert list_verified_ids() == sorted([*unique_ids, *(f"shared-{number}" for number in range(5))])


def test_concurrent_reviews_are_all_recorded():
    def submit_review(worker):
        vfr.Ledger(LEDGER).review("a", "GATE-01", by=f"r{worker}", approved=worker != 2, rationale=".")

    record_run("a")
    assert run_workers(submit_review, 4) == [0] * 4
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(submit_review, range(4, 8)))
    track = vfr.Ledger(LEDGER).status("a").track
    assert (sorted(review.by for review in track.run.reviews), track.clearance) == (
        [f"r{n}" for n in range(8)],
        "stop",
    )
    assert vfr.verify(LEDGER)


@pytest.mark.parametrize("kill_count", [10, pytest.param(100, marks=pytest.mark.slow)])
def test_random_kills_lose_no_acknowledged_write(kill_count):
    def write_runs(generation, ready_event):
        log_descriptor = os.open("acknowledged", os.O_WRONLY | os.O_APPEND)
        ready_event.set()
        for step in count():
            ids = [f"{generation}-{step}-{n}" for n in range(1 + 3 * (step % 2))]
            assert all(
                result.file
                for result in record_many(map(make_minimal_run, ids), policy=METRIC_POLICY, ledger=LEDGER)
            )
            os.write(log_descriptor, "".join(f"{id}\n" for id in ids).encode())

    record_run("first")
    rng = random.Random(6962)
    Path("acknowledged").touch()
    for generation in range(kill_count):
        ready_event = CONTEXT.Event()  # one per process, since a kill may leave its lock held
        process = start_process(write_runs, generation, ready_event)
        assert ready_event.wait(60)
        time.sleep(rng.uniform(0.004, 0.1 if LEDGER.url else 0.04))
        process.kill()
        process.join()
        assert process.exitcode == -signal.SIGKILL
        assert vfr.verify(LEDGER, since="checkpoint.txt" if generation else None)
        if generation % 10 == 0:
            sign_checkpoint()
    record_run("last")
    ids = list_verified_ids()
    assert len(ids) == len(set(ids)) == len(read_index_lines())
    assert LEDGER.url or len(ids) == len(list(Path(LEDGER).rglob("*[0-9].ttl")))
    assert set(Path("acknowledged").read_text().split()) <= set(ids)


@pytest.mark.directory_only
@pytest.mark.parametrize("existing_ids", [[], ["a"]])
def test_next_write_recovers_from_kill_at_each_sync(existing_ids, tmp_path, monkeypatch):
    def record_and_exit_at_sync(step):
        sync_counter = count()
        os.fsync = lambda descriptor: next(sync_counter) == step and os._exit(9)
        record_run("b")

    for step in count():
        (tmp_path / str(step)).mkdir()
        monkeypatch.chdir(tmp_path / str(step))
        for id in existing_ids:
            record_run(id)
        process = start_process(record_and_exit_at_sync, step)
        process.join()
        assert verify_ledger().exit_code == 0 or (verify_ledger().exit_code == 2 and not existing_ids)
        record_run("c"), record_run("b")
        assert list_verified_ids() == [*existing_ids, "b", "c"]
        if process.exitcode == 0:
            break
    assert step >= 3


@pytest.mark.directory_only
def test_batch_syncs_entry_files_then_directory_then_index(monkeypatch):
    record_run("a")
    sync_calls, fsync = [], os.fsync

    def log_fsync(descriptor):
        sync_calls.append((Path(f"/proc/self/fd/{descriptor}").readlink().name, len(read_index_lines())))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", log_fsync)
    record_many(map(make_minimal_run, "bcd"), policy=METRIC_POLICY, ledger="ledger")
    assert sorted(sync_calls[:6]) == [
        (get_file(number).name, 1) for number in (2, 3, 4) for get_file in (get_text_file, get_entry_file)
    ]
    assert sync_calls[6:] == [("000000", 1), (INDEX.name, 4)]


@pytest.mark.directory_only
@pytest.mark.parametrize("tail", [b"", b"v1 000000002 ab", b"\0" * 384])
def test_interrupted_write_is_ignored_and_not_reported_as_tampering(tail):
    add_runs("a")
    Path("ledger/.writing-2-3").touch()
    get_entry_file(2).write_text("@prefix half")
    INDEX.write_bytes(INDEX.read_bytes() + tail)
    exit_code, stdout, _ = run_cli("verify", "ledger")
    assert (exit_code, "interrupted: 1 file left out" in stdout) == (0, True)
    assert (
        run_cli("status", "ledger", "a").exit_code,
        run_cli("query", "ledger", "-q", "ASK {}").exit_code,
    ) == (4, 0)
    assert review_run("a").exit_code == 0
    assert (list_verified_ids(), INDEX.stat().st_size, list(Path("ledger").glob(".writing*"))) == (
        ["a", "a"],
        384,
        [],
    )


@pytest.mark.directory_only
@pytest.mark.parametrize("oversized_file", ["the Track", "the index"])
def test_file_size_limit_raises_storage_error_and_ledger_verifies(oversized_file):
    def write_runs(_):
        limit = 1000 if oversized_file == "the Track" else INDEX.stat().st_size + 300
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
        with pytest.raises(vfr.StorageError, match="ledger: File too large"):
            record_many(map(make_minimal_run, "xyz"), policy=METRIC_POLICY, ledger="ledger")

    record_many(map(make_minimal_run, range(60)), policy=METRIC_POLICY, ledger="ledger")
    assert get_entry_file(1).stat().st_size < INDEX.stat().st_size
    assert run_workers(write_runs, 1) == [0]
    assert len(list_verified_ids()) == len(list(Path("ledger").rglob("*[0-9].ttl"))) == 60
    record_run("x")
    assert len(list_verified_ids()) == 61


@pytest.fixture
def small_disk(tmp_path):
    """Mount a 256 KiB tmpfs at `ledger`, and yield a function that remounts it with other options."""

    def run_mount(options):
        return subprocess.run(
            ["mount", "-t", "tmpfs", "-o", options, "tmpfs", directory], capture_output=True
        )

    (directory := tmp_path / LEDGER).mkdir()
    if run_mount("size=256k").returncode:
        pytest.skip("mounting is not allowed here")
    yield lambda options: run_mount(f"remount,{options}").check_returncode()
    subprocess.run(["umount", directory], check=True)


@pytest.mark.directory_only
def test_full_disk_raises_storage_error_and_ledger_verifies(small_disk):
    add_runs("a")
    write_batch(make_open_run(id=number) for number in range(50))
    arguments = ("record", "runs.jsonl", "--policy", POLICY, "--ledger", "ledger")
    exit_code, stdout, stderr = run_cli(*arguments)
    assert (exit_code, stdout, "ledger: No space left on device" in stderr, list_verified_ids()) == (
        2,
        "",
        True,
        ["a"],
    )
    stored_ids = ["a"]
    with pytest.raises(vfr.StorageError, match="No space left"):
        for number in range(50):
            stored_ids += [track.run.id for track in add_runs(str(number))]
    assert (review_run("a").exit_code, list_verified_ids()) == (2, sorted(stored_ids))
    small_disk("size=4m")
    assert (run_cli(*arguments).exit_code, len(list_verified_ids())) == (4, 51)


@pytest.mark.directory_only
def test_ledger_on_read_only_mount_can_be_read_and_signed(small_disk):
    add_runs("a")
    small_disk("ro")
    assert (run_cli("status", "ledger", "a").exit_code, "GATE-02" in run_cli("pending", "ledger").stdout) == (
        4,
        True,
    )
    assert verify_ledger(*sign_checkpoint()).exit_code == 0
    result = review_run("a")
    assert (result.exit_code, "Read-only file system" in result.stderr) == (2, True)


@pytest.mark.directory_only
def test_writer_with_stale_metadata_deletes_no_committed_entry(monkeypatch):
    """As on NFS, the second writer sees the old index size, and does not see the new entry file."""
    record_run("a")
    size = INDEX.stat().st_size
    record_run("b")
    with monkeypatch.context() as patch:
        patch.setattr(directory_store, "_get_index_length", lambda file, markers: size)
        patch.setattr(os.path, "lexists", lambda path: not str(path).endswith(".ttl") and Path(path).exists())
        with pytest.raises(vfr.StorageError, match="exists"):
            record_run("c")
    record_run("c")
    assert list_verified_ids() == ["a", "b", "c"]


@pytest.mark.directory_only
def test_lock_is_acquired_before_index_is_opened(monkeypatch):
    record_run("a")
    opened_names, real_file_io = [], directory_store.FileIO
    monkeypatch.setattr(
        directory_store,
        "FileIO",
        lambda name, mode: opened_names.append(Path(name).name) or real_file_io(name, mode),
    )
    record_run("b")
    assert opened_names[:2] == [".lock", INDEX.name]


@pytest.mark.directory_only
def test_writes_succeed_without_directory_fsync_or_hard_links(monkeypatch):
    def reject_directory_fsync(descriptor, fsync=os.fsync):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "Invalid argument")
        fsync(descriptor)

    def reject_link(source, target):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "fsync", reject_directory_fsync)
    monkeypatch.setattr(os, "link", reject_link)
    record_run("a")
    vfr.record(make_open_run(PASSING_READINGS), policy=POLICY, to="tracks/")
    assert list_verified_ids() == ["a"] and vfr.verify("tracks")


@pytest.mark.directory_only
def test_only_one_concurrent_write_of_same_id_to_directory_succeeds():
    def write_runs(worker, barrier):
        for number in range(300):
            run = make_minimal_run(str(number)) | {"author": f"worker-{worker}"}
            barrier.wait()
            with suppress(vfr.RunIdTakenError), Path(f"won-{worker}").open("a") as log:
                vfr.record(run, policy=METRIC_POLICY, to="tracks/")
                log.write(f"{number} worker-{worker}\n")

    assert run_workers(write_runs, 2, CONTEXT.Barrier(2)) == [0, 0]
    successful_writes = sorted(
        line for worker in "01" for line in Path(f"won-{worker}").read_text().splitlines()
    )
    rows = vfr.query("tracks", "SELECT ?id ?author { [] dcterms:identifier ?id ; vfr:author ?author }")
    assert (
        successful_writes == sorted(f"{row['id']} {row['author']}" for row in rows)
        and len(successful_writes) == 300
    )


@pytest.mark.directory_only
def test_full_disk_leaves_no_partial_track_and_does_not_clear_run(small_disk):
    Path("ledger/filler").write_bytes(b"x" * 250_000)
    run = vfr.OpenRun(METRIC_POLICY, id="a", to="ledger/")
    run.answers("disagreement", [[True] * 3] * 10)
    with pytest.raises(vfr.StorageError, match="No space left"):
        run.may_go_out  # noqa: B018
    Path("ledger/filler").unlink()
    assert (list(Path("ledger").iterdir()), run.may_go_out) == ([], True)
