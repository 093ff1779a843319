"""Recording to a ledger, late reviews and closings, and what other commands see of it."""

import shutil
import subprocess
from pathlib import Path

import pytest
import rdflib
from hypothesis import given, settings
from hypothesis import strategies as st
from ledgers import (
    INDEX,
    LEDGER,
    PASSING_READINGS,
    add_runs,
    compute_sha256,
    forge_ledger,
    get_entry_file,
    get_entry_label,
    read_index_lines,
    read_stored_entry,
    review_run,
    sign_checkpoint,
    verify_ledger,
    write_batch,
)
from support import POLICY, RUN, make_example_run, make_metric_policy, make_open_run, run_cli, write_file

import vfr
from vfr.recording.record import record_many

pytestmark = pytest.mark.both_stores
UNTIMED_READINGS = PASSING_READINGS | {"confidence": 0.9}


def run_record(run, *extra_arguments):
    return run_cli(
        "record", write_file(Path("run.json"), run), "--policy", POLICY, "--ledger", LEDGER, *extra_arguments
    )


def get_status_code(id):
    return run_cli("status", LEDGER, id).exit_code


def test_run_lifecycle_from_pending_through_review_to_closed():
    record_result = run_record(make_open_run(output=vfr.Artifact.of("The summary.").model_dump()))
    assert (record_result.exit_code, record_result.stdout, get_status_code("batch-17")) == (
        4,
        "batch-17\n",
        4,
    )
    [obligation] = run_cli("pending", LEDGER, "--format", "json").json["pending"]
    assert (obligation["run"], obligation["gate"], obligation["needs"]) == ("batch-17", "GATE-02", "person")
    assert obligation["since"] == "2026-11-02T09:00:00Z"
    assert "expert_review_required" in run_cli("pending", LEDGER).stdout

    assert review_run("batch-17", "--approve", "--role", "procurement").exit_code == 0
    assert run_cli("status", LEDGER, "batch-17", "--format", "json").json["may_go_out"] is True
    assert (get_status_code("batch-17"), run_cli("pending", LEDGER).stdout) == (0, "")

    summary = write_file(Path("summary.txt"), "The summary.")
    assert run_cli("close", LEDGER, "batch-17", "--executed", "--output", summary).exit_code == 0
    assert get_status_code("batch-17") == 5
    result = verify_ledger("--policy", POLICY)
    assert (result.exit_code, result.json["tracks"], result.json["runs"]) == (0, 3, 1)
    graphs = [
        set(rdflib.Graph().parse(data=get_entry_file(number).read_bytes(), format="turtle"))
        for number in (1, 2, 3)
    ]
    assert graphs[0] < graphs[1] < graphs[2]


def test_rejection_overrides_earlier_and_later_approvals():
    add_runs("a")
    for verdict in ("--approve", "--reject", "--approve"):
        assert review_run("a", verdict).exit_code == 0
    assert get_status_code("a") == 5


def test_closed_run_rejects_review_and_close():
    add_runs("a")
    assert run_cli("close", LEDGER, "a", "--no-op", "--reason", "Withdrawn.").exit_code == 0
    for result in (review_run("a"), run_cli("close", LEDGER, "a", "--executed")):
        assert (result.exit_code, "is closed" in result.stderr) == (2, True)
    assert (len(read_index_lines()), vfr.Ledger(LEDGER).pending()) == (2, [])


def test_closing_without_clearance_is_recorded_and_fails():
    add_runs("a")
    result = run_cli("close", LEDGER, "a", "--executed")
    assert (result.exit_code, "OUT-01" in result.stdout, get_status_code("a")) == (1, True, 1)
    assert verify_ledger().rules == {"OUT-01", "OBL-01"}


def test_closing_with_another_output_fails():
    add_runs("a", readings=PASSING_READINGS)
    result = run_cli("close", LEDGER, "a", "--executed", "--output", RUN, "--format", "json")
    assert (result.exit_code, result.rules) == (1, {"OUT-02"})


def test_run_with_breach_allows_review_and_close_but_is_never_cleared():
    add_runs("a")
    assert review_run("a", "--approve", "--software", "--on-behalf-of", "team-2").exit_code == 1
    assert [obligation.run for obligation in vfr.Ledger(LEDGER).pending()] == ["a"]
    assert review_run("a").exit_code == 1
    run_status = vfr.Ledger(LEDGER).status("a")
    assert (run_status.track.clearance, bool(run_status), get_status_code("a")) == ("proceed", False, 1)
    assert run_cli("close", LEDGER, "a", "--no-op").exit_code == 1
    assert len(read_index_lines()) == 4


@pytest.mark.parametrize(
    ("extra_arguments", "message"),
    [
        (("--gate", "GATE-09"), "no gate 'GATE-09'"),
        (("--reject",), "one of --approve and --reject"),
        (("--at", "2027-01-01 10:00"), "no time zone"),
        (("--software",), "on_behalf_of"),
        (("--rationale", " "), "must not be empty"),
    ],
)
def test_malformed_review_is_rejected(extra_arguments, message):
    add_runs("a")
    result = review_run("a", "--approve", *extra_arguments)
    assert (result.exit_code, message in result.stderr, len(read_index_lines())) == (2, True, 1)


def test_unknown_run_or_ledger_exits_2_and_creates_nothing():
    assert [run_cli("pending", LEDGER).exit_code, get_status_code("a"), review_run("a").exit_code] == [
        2,
        2,
        2,
    ]
    assert not (Path("ledger").exists() or vfr.Ledger(LEDGER).store.exists())
    add_runs("a")
    assert [get_status_code("A"), review_run("b").exit_code] == [2, 2]


def test_pending_table_has_clearance_column():
    add_runs("a")
    header, row = map(str.split, run_cli("pending", LEDGER).stdout.splitlines())
    assert dict(zip(header, row, strict=True))["clearance"] == "wait"


def test_status_and_pending_check_pinned_policy():
    add_runs("a", readings=PASSING_READINGS)
    add_runs("b")
    other_policy = write_file(Path("other.yaml"), POLICY.read_text().replace("0.25", "0.5"))
    assert run_cli("status", LEDGER, "a", "--policy", POLICY).exit_code == 0
    for command in (("status", LEDGER, "a"), ("pending", LEDGER)):
        result = run_cli(*command, "--policy", other_policy, "--format", "json")
        assert (result.exit_code, result.rules) == (1, {"POLICY-01"})


def test_record_is_idempotent_and_exits_with_current_status():
    run = make_open_run(UNTIMED_READINGS, id="a", started=None)
    assert [run_record(run).exit_code, run_record(run).exit_code, len(read_index_lines())] == [0, 0, 1]
    review_run("a", "--reject")
    assert run_record(run).exit_code == 5
    assert not vfr.record(run, policy=POLICY, ledger=LEDGER).may_go_out
    run_cli("close", LEDGER, "a", "--no-op")
    assert [run_record(run).exit_code, run_record(run, "--exit-zero").exit_code, len(read_index_lines())] == [
        5,
        0,
        3,
    ]
    assert [
        run_record(make_example_run()).exit_code,
        run_record(make_example_run()).exit_code,
        len(read_index_lines()),
    ] == [0, 0, 4]


def test_different_run_with_existing_id_is_rejected():
    add_runs("a")
    result = run_record(make_open_run(PASSING_READINGS, id="a"))
    assert (result.exit_code, result.stdout, "already in the ledger" in result.stderr) == (2, "", True)
    with pytest.raises(vfr.InputError, match="already in the ledger"):
        vfr.record({"id": "a", "readings": {}}, policy=make_metric_policy(), ledger=LEDGER)
    assert len(read_index_lines()) == 1


def test_arbitrary_run_ids_do_not_affect_file_paths():
    ids = ["../../escape", "A", "a", "con", "a\nb", "x" * 5000, "é", "e\u0301", "--help"]
    add_runs(*ids)
    assert sorted(Path().rglob("*[0-9].ttl")) == [
        get_entry_file(n) for n in range(1, len(ids) + 1) if not LEDGER.url
    ]
    assert [vfr.Ledger(LEDGER).status(id).track.run.id for id in ids] == ids
    assert run_cli("status", LEDGER, "--", "--help").exit_code == 4


def test_batch_reports_invalid_lines_and_records_valid_lines():
    runs = [make_open_run(UNTIMED_READINGS, id=f"run-{n}", started=None) for n in range(300)]
    write_batch([*runs[:2], "{oops", runs[0], make_open_run(id="run-1"), *runs[2:]])
    for _ in range(2):
        exit_code, stdout, stderr = run_cli("record", "runs.jsonl", "--policy", POLICY, "--ledger", LEDGER)
        assert (exit_code, stderr.count("error:"), "line 3" in stderr, "line 5" in stderr) == (
            2,
            2,
            True,
            True,
        )
        assert set(stdout.split()) == {run["id"] for run in runs}
        assert len(read_index_lines()) == 300
    assert [file.run_id for file in vfr.verify(LEDGER).sound_runs] == [run["id"] for run in runs]


def test_api_records_batches_and_open_runs():
    waiting_track, error, cleared_track = record_many(
        [make_open_run(), {"readings": 1}, make_open_run(PASSING_READINGS, id="b")],
        policy=POLICY,
        ledger=LEDGER,
    )
    assert (bool(waiting_track), str(error), bool(cleared_track)) == (
        False,
        "run 2: readings: must be a mapping of keys to values",
        True,
    )
    assert cleared_track.file == get_entry_label(2)
    with vfr.OpenRun(make_metric_policy(), id="c", ledger=LEDGER) as run:
        run.answers("disagreement", [[True, False]])
    ledger = vfr.Ledger(LEDGER)
    assert not ledger.status("c")
    ledger.review("c", "GATE-01", by="reviewer-7", approved=True, rationale="Seen.")
    assert ledger.status("c")
    assert ledger.close("c", "executed", output="The text.").revision == 3
    with pytest.raises(vfr.InputError, match="first revision"):
        ledger.append(ledger.status("c").track)
    assert vfr.verify(LEDGER)


@pytest.mark.directory_only
def test_track_directory_and_ledger_are_not_interchangeable():
    run_cli("record", RUN, "--policy", POLICY, "-o", "ledger/")
    assert "is not a ledger" in run_record(make_open_run()).stderr
    assert [path.name for path in Path("ledger").iterdir()] == ["batch-17.ttl"]
    add_runs("a", ledger="real")
    assert "--ledger" in run_cli("record", RUN, "--policy", POLICY, "-o", "real").stderr
    assert run_record(make_open_run(), "-o", "t.ttl").exit_code == 2


@pytest.mark.directory_only
@pytest.mark.parametrize("output_path", ["ledger/more/a.ttl", "ledger/ledger-entries/000000/", "link/a.ttl"])
def test_output_path_nested_in_ledger_is_rejected(output_path):
    add_runs("a")
    Path("link").symlink_to("ledger/ledger-entries")
    assert "--ledger" in run_cli("record", RUN, "--policy", POLICY, "-o", output_path).stderr
    assert vfr.verify("ledger")


@pytest.mark.directory_only
@settings(max_examples=12)
@given(st.lists(st.sampled_from(["a", "b", "c", "run-10", "run-11", "run-17"]), min_size=1, max_size=12))
def test_index_bytes_match_documented_format(ids):
    shutil.rmtree("ledger", ignore_errors=True)
    entries = []
    for number, id in enumerate(ids):
        is_existing_run = id in ids[:number]
        ledger = vfr.Ledger("ledger")
        track = (
            ledger.review(id, "GATE-02", by="r", approved=True, rationale=".")
            if is_existing_run
            else add_runs(id)[0]
        )
        entries.append(
            (read_stored_entry(number + 1), id, track.revision, "open" if is_existing_run else "owes")
        )
    expected_index = INDEX.read_bytes()
    forge_ledger(*entries)
    assert INDEX.read_bytes() == expected_index
    assert vfr.verify("ledger")


@pytest.mark.directory_only
@pytest.mark.skipif(not Path("/proc/self/io").exists(), reason="needs Linux's count of bytes read")
def test_lookup_and_append_read_small_fraction_of_index():
    def count_bytes_read():
        return int(Path("/proc/self/io").read_text().split()[1])

    ledger, policy = vfr.Ledger("ledger"), make_metric_policy()
    record_many([{"id": n, "readings": {}} for n in range(1200)], policy=policy, ledger="ledger")
    for operation in (
        lambda id: ledger.status(id),
        lambda id: vfr.record({"id": f"new-{id}", "readings": {}}, policy=policy, ledger="ledger"),
    ):
        operation("1199")
        initial_byte_count = count_bytes_read()
        operation("0")
        assert count_bytes_read() - initial_byte_count < INDEX.stat().st_size / 8
    assert get_entry_file(1202).exists()


@pytest.mark.directory_only
def test_run_is_counted_once_in_directory_containing_ledger():
    first_track, _ = add_runs("a", "b", ledger="archive/ledger")
    vfr.Ledger("archive/ledger").review("a", "GATE-02", by="r", approved=True, rationale=".")
    write_file(Path("archive/copy.ttl"), first_track.turtle)
    paths = ["archive", Path("archive/ledger").resolve()]
    result = vfr.verify(paths)
    assert sorted((file.run_id, file.revision) for file in result.sound_runs) == [("a", 2), ("b", 1)]
    assert len(result.ledgers) == 1
    count_query = "SELECT (COUNT(?run) AS ?n) { ?run a vfr:OpExecution }"
    assert (
        run_cli("query", "archive", "-q", count_query, "--format", "json").json["results"]["bindings"][0][
            "n"
        ]["value"]
        == "2"
    )
    get_entry_file(3, "archive/ledger").unlink()
    assert [file.run_id for file in vfr.verify("archive").sound_runs] == ["b"]
    assert "LEDGER-02" in run_cli("query", "archive", "-q", count_query).stderr


@pytest.mark.directory_only
@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_ledger_verifies_after_git_autocrlf_checkout():
    def run_git(*arguments):
        options = (
            "core.autocrlf=true",
            "user.name=test",
            "user.email=test@example.org",
            "commit.gpgsign=false",
        )
        subprocess.run(
            ["git", *(argument for option in options for argument in ("-c", option)), *arguments],
            check=True,
            capture_output=True,
        )

    add_runs("a", "b")
    sign_checkpoint()
    run_git("init")
    run_git("add", "ledger", "checkpoint.txt", "audit.pub")
    run_git("commit", "-m", "Add a ledger")
    run_git("clone", ".", "clone")
    assert b"\r\n" in Path("clone/checkpoint.txt").read_bytes()
    options = (
        "--checkpoint",
        "clone/checkpoint.txt",
        "--key",
        "clone/audit.pub",
        "--policy",
        POLICY,
        "--strict",
    )
    assert run_cli("verify", "clone/ledger", *options).exit_code == 0
    assert add_runs("c", ledger="clone/ledger") and vfr.verify("clone/ledger")

    run_git("rm", "ledger/.gitattributes")
    run_git("commit", "-m", "Drop the guard")
    run_git("clone", ".", "converted")
    expected_digest = compute_sha256(Path("converted", INDEX).read_bytes())
    assert "CRLF" in run_cli("verify", "converted/ledger").stdout
    with pytest.raises(vfr.StorageError, match="LEDGER-01"):
        add_runs("c", ledger="converted/ledger")
    assert compute_sha256(Path("converted", INDEX).read_bytes()) == expected_digest
