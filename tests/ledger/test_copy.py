"""A copy is exact and resumable, and never leaves two writable ledgers."""

import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from pathlib import Path

import pytest
from crashes import run_and_kill
from ledgers import (
    LEDGER,
    PASSING_READINGS,
    add_runs,
    dump_ledger,
    read_index_lines,
    remove_ledger,
    review_run,
)
from support import POLICY, ROOT, make_metric_policy, make_open_run, run_cli, write_file

import vfr

pytestmark = pytest.mark.both_stores
ERASURE_OPTIONS = {"by": "privacy-desk", "reason": "Request 14"}


def read_entry_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in Path(directory).rglob("ledger-*/*/*")}


def run_copy(source, target, *extra_arguments):
    return run_cli("copy", source, target, "--format", "json", *extra_arguments)


def try_write(location):
    with suppress(vfr.StorageError):
        return bool(add_runs(os.urandom(8).hex(), ledger=location))
    return False


@pytest.mark.parametrize("version", "12")
def test_round_trip_copy_is_identical_and_verifies_against_original_checkpoint(version):
    sample_ledger = ROOT / "tests" / "formats" / version / "signed-ledger"
    shutil.copytree(sample_ledger, "old")
    assert (
        run_copy("old", LEDGER).json["added"]
        == run_copy(LEDGER, "back").json["added"]
        == len(read_index_lines(sample_ledger))
    )
    assert read_index_lines(sample_ledger) == read_index_lines() == read_index_lines("back")
    assert read_entry_files("back") == read_entry_files(sample_ledger) != {}
    checkpoint_options = {
        "checkpoint": sample_ledger.with_suffix(".checkpoint"),
        "key": sample_ledger.with_suffix(".pub"),
    }
    for location in (LEDGER, "back"):
        result = vfr.verify(location, **checkpoint_options)
        assert (result.findings, result.ledgers[0].signed) == ([], len(read_index_lines(sample_ledger)))


def test_incremental_copy_applies_erasures():
    shutil.copytree(ROOT / "tests" / "formats" / "1" / "signed-ledger", "source")
    source = vfr.Ledger("source")
    add_runs("a", ledger="source", tags={"note": "a made-up secret"})
    run_copy("source", LEDGER)
    assert b"a made-up secret" in dump_ledger() and b"Withdrawn" in dump_ledger()
    add_runs("b", ledger="source", tags={"note": "another secret"})
    source.erase(["a", "b", "withheld"], **ERASURE_OPTIONS)
    source.close("a", "noOp", reason="A later reason.")
    assert [run_copy("source", LEDGER).json["added"] for _ in range(2)] == [5, 0]
    assert b"secret" not in dump_ledger() and b"Withdrawn" not in dump_ledger()
    run_copy(LEDGER, "back")
    assert (read_entry_files("back"), read_index_lines("back")) == (
        read_entry_files("source"),
        read_index_lines("source"),
    )
    assert vfr.verify(LEDGER).findings == []


def test_copy_includes_concurrent_erasure():
    def erase_once(completed_count, total_count):
        if completed_count < total_count:
            vfr.Ledger(LEDGER).erase("399", **ERASURE_OPTIONS)

    runs = [{"id": number, "readings": {}} for number in range(400)]
    vfr.record_many(runs, policy=make_metric_policy(), ledger=LEDGER)
    with vfr.observe_progress(erase_once):
        assert vfr.Ledger(LEDGER).copy_to("copy").entries == 401
    assert vfr.verify("copy").findings == []


def test_copy_rejects_writes_and_allows_reads():
    add_runs("a", readings=PASSING_READINGS, output=None, ledger="source")
    run_copy("source", LEDGER)
    expected_dump, run = dump_ledger(), write_file(Path("run.json"), make_open_run(id="b"))
    duplicate_run = write_file(Path("again.json"), make_open_run(PASSING_READINGS, id="a", output=None))
    with pytest.raises(vfr.StorageError, match="read-only"):
        vfr.record(duplicate_run, policy=POLICY, ledger=LEDGER)
    for result in (
        run_cli("status", LEDGER, "a"),
        run_cli("release", LEDGER, "a"),
        run_cli("close", LEDGER, "a", "--executed"),
        review_run("a"),
        run_cli("record", run, "--policy", POLICY, "--ledger", LEDGER),
        run_cli("record", duplicate_run, "--policy", POLICY, "--ledger", LEDGER),
        run_cli("erase", LEDGER, "a", "--by", "privacy-desk", "--reason", "."),
    ):
        assert (result.exit_code, "read-only" in result.stderr) == (2, True)
    assert (
        dump_ledger(),
        len(vfr.Ledger(LEDGER).cleared()),
        run_cli("release", "source", "a").exit_code,
    ) == (expected_dump, 1, 0)


def test_move_makes_only_target_writable_and_is_reversible():
    add_runs("a", readings=PASSING_READINGS, output=None, ledger="first")
    assert [run_copy("first", LEDGER, "--move").json["moved"] for _ in range(2)] == [True, True]
    assert [run_cli("release", location, "a").exit_code for location in ("first", LEDGER, LEDGER)] == [
        2,
        0,
        5,
    ]
    assert run_copy("first", "third", "--move").exit_code == 2
    assert run_copy(LEDGER, "first", "--move").json["added"] == 1
    assert (try_write("first"), try_write(LEDGER), run_cli("release", "first", "a").exit_code) == (
        True,
        False,
        5,
    )


def test_moving_read_only_copy_fails():
    add_runs("a", ledger="source")
    run_copy("source", LEDGER)
    assert (run_copy(LEDGER, "other", "--move").exit_code, Path("other").exists()) == (2, False)


def test_diverged_copy_is_not_extended():
    add_runs("a", ledger="source")
    shutil.copytree("source", "fork")
    shutil.copytree("source", "shorter")
    add_runs("b", ledger="source"), add_runs("c", "d", ledger="fork")
    run_copy("source", LEDGER)
    expected_dump = dump_ledger()
    for diverged_source in ("fork", "shorter"):
        for extra_arguments in ((), ("--move",)):
            result = run_copy(diverged_source, LEDGER, *extra_arguments)
            assert (result.exit_code, "diverged" in result.stderr, "entry 2" in result.stderr) == (
                2,
                True,
                True,
            )
        assert try_write(diverged_source)
    assert dump_ledger() == expected_dump


def test_copy_rejects_writable_target():
    add_runs("a")
    run_copy(LEDGER, "backup")
    assert [
        run_copy("backup", LEDGER).exit_code,
        run_copy(LEDGER, LEDGER).exit_code,
        run_copy("nowhere", "new").exit_code,
    ] == [2, 2, 2]
    assert (try_write(LEDGER), Path("new").exists()) == (True, False)


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.parametrize("is_export", [True, False])
def test_killed_move_leaves_at_most_one_writable_ledger_and_resumes(is_export):
    source, target = (LEDGER, "other") if is_export else ("other", LEDGER)
    for step in count(0, 9):
        remove_ledger(), shutil.rmtree("other", ignore_errors=True)
        add_runs("a", ledger=source)
        was_killed = run_and_kill(lambda: vfr.Ledger(source).copy_to(target, move=True), step)
        target_lines = vfr.Ledger(target).store.exists() and read_index_lines(target)
        assert try_write(source) + bool(target_lines and try_write(target)) <= 1
        assert run_copy(source, target, "--move").exit_code == 0
        assert (try_write(source), try_write(target)) == (False, True)
        assert read_index_lines(target)[: len(read_index_lines(source))] == read_index_lines(source)
        assert vfr.verify(target).findings == []
        if not was_killed:
            break
    assert step > 18


def test_move_preserves_every_acknowledged_write():
    def write_until_rejected():
        return next(number for number in count(1) if not try_write(LEDGER))

    add_runs("first")
    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(write_until_rejected)
        copy_result = vfr.Ledger(LEDGER).copy_to("other", move=True)
    assert copy_result.entries == writer.result() == len(vfr.verify("other").sound_runs)


def test_only_one_concurrent_move_succeeds():
    def move_to_other_target(completed_count, total_count):
        with vfr.observe_progress(lambda *_: None):
            vfr.Ledger(LEDGER).copy_to("winner", move=True)

    add_runs("a")
    with pytest.raises(vfr.StorageError), vfr.observe_progress(move_to_other_target):
        vfr.Ledger(LEDGER).copy_to("loser", move=True)
    assert [try_write(location) for location in (LEDGER, "loser", "winner")] == [False, False, True]


@pytest.mark.directory_only
def test_copy_rejects_target_inside_ledger():
    add_runs("a")
    assert (run_copy("ledger", "ledger/backup").exit_code, vfr.verify("ledger").findings) == (2, [])
