"""Every modification of a ledger is detected, and no command acts on a run that fails verification."""

import shutil
from pathlib import Path

import pytest
import rdflib
from hypothesis import example, given, settings
from hypothesis import strategies as st
from ledgers import (
    INDEX,
    LEDGER,
    PASSING_READINGS,
    add_runs,
    dump_ledger,
    execute_sql,
    forge_ledger,
    get_entry_file,
    get_text_file,
    read_index_lines,
    read_stored_entry,
    remove_ledger,
    review_run,
    sign_checkpoint,
    verify_ledger,
    with_checksum,
)
from support import (
    POLICY,
    get_public_file,
    make_open_run,
    replace_once,
    run_cli,
    with_closing,
    with_review,
    write_file,
)

import vfr

pytestmark = pytest.mark.both_stores


@pytest.fixture
def checkpoint_options():
    """Entries 1 to 3 are the runs a, b and c. Entry 4 approves a, and entry 5 rejects it."""
    add_runs("a", "b", "c")
    review_run("a")
    review_run("a", "--reject")
    return sign_checkpoint()


def rewrite_index(*line_numbers):
    lines = read_index_lines()
    INDEX.write_bytes(b"".join(lines[number - 1] for number in line_numbers))


def swap_contents(first_path, second_path):
    data = first_path.read_bytes()
    first_path.write_bytes(second_path.read_bytes())
    second_path.write_bytes(data)


def replace_in_file(path, old, new):
    write_file(path, replace_once(path.read_text(), old, new))


FIRST_FOUR_ENTRIES = [("a", 1, "owes"), ("b", 1, "owes"), ("c", 1, "owes"), ("a", 2, "open")]


def truncate_ledger():
    forge_ledger(
        *[
            (read_stored_entry(number), id, revision, state)
            for number, (id, revision, state) in enumerate(FIRST_FOUR_ENTRIES, 1)
        ]
    )


def rebuild_ledger():
    remove_ledger()
    add_runs("a", "b", "c", "d", "e", "f")


ENTRY_CHANGES = {
    "edited": (
        lambda: replace_in_file(get_entry_file(5), "reviewer-7", "reviewer-8"),
        "LEDGER-02",
        "entry 5 was edited",
    ),
    "comment added": (
        lambda: replace_in_file(get_entry_file(4), "\n", "\n# x\n"),
        "LEDGER-02",
        "entry 4 was edited",
    ),
    "deleted": (
        lambda: get_entry_file(5).unlink(),
        "LEDGER-02",
        "entry 5 is in the index, but its file is missing",
    ),
    "swapped": (
        lambda: swap_contents(get_entry_file(4), get_entry_file(5)),
        "LEDGER-02",
        "entry 4 was edited or replaced",
    ),
    "text edited": (
        lambda: replace_in_file(get_text_file(5), "Seen.", "Fine."),
        "TEXT-01",
        "text of entry 5 is not",
    ),
    "text deleted": (lambda: get_text_file(1).unlink(), "TEXT-01", "text of entry 1 is missing"),
    "text swapped": (
        lambda: swap_contents(get_text_file(4), get_text_file(5)),
        "TEXT-01",
        "text of entry 4 is not",
    ),
}
DIRECTORY_CHANGES = {
    "added next": (lambda: shutil.copy(get_entry_file(4), get_entry_file(6)), "LEDGER-03", "000000006.ttl"),
    "reordered": (lambda: rewrite_index(1, 2, 3, 5, 4), "LEDGER-01", "found entry 5, expected entry 4"),
    "line removed": (lambda: rewrite_index(1, 3, 4, 5), "LEDGER-01", "found entry 3, expected entry 2"),
    "line repeated": (
        lambda: rewrite_index(1, 2, 3, 4, 5, 4),
        "LEDGER-01",
        "found entry 4, expected entry 6",
    ),
    "line edited": (
        lambda: replace_in_file(INDEX, "000003 open", "000003 done"),
        "LEDGER-01",
        "ledger-index.txt:5",
    ),
    "line added": (lambda: write_file(INDEX, INDEX.read_text() + "x\n"), "LEDGER-01", "ledger-index.txt:6"),
    "index truncated": (lambda: rewrite_index(1, 2, 3, 4), "LEDGER-03", "000000005.ttl"),
    "index truncated mid-line": (
        lambda: INDEX.write_bytes(INDEX.read_bytes()[:-9]),
        "LEDGER-03",
        "index was truncated",
    ),
    "index emptied": (lambda: rewrite_index(), "LEDGER-03", "000000001.ttl"),
    "index deleted": (lambda: INDEX.unlink(), "LEDGER-01", "index is missing"),
    "entries deleted": (
        lambda: shutil.rmtree(get_entry_file(1).parents[1]),
        "LEDGER-02",
        "entry 1 is in the index",
    ),
}
DATABASE_CHANGES = {
    "last row deleted": ("DELETE FROM vfr.entries WHERE number = 5", "LEDGER-01", "disagree on entry 5"),
    "row deleted": (
        "DELETE FROM vfr.entries WHERE number = 4",
        "LEDGER-01",
        "found entry 5, expected entry 4",
    ),
    "run's row deleted": ("DELETE FROM vfr.runs WHERE first = 1", "LEDGER-01", "disagree on entry 5"),
    "run rolled back": ("UPDATE vfr.runs SET latest = 4 WHERE first = 1", "LEDGER-01", "disagree on entry 4"),
    "renumbered": (
        "UPDATE vfr.entries SET number = 7 WHERE number = 5",
        "LEDGER-01",
        "found entry 7, expected",
    ),
    "digest edited": (
        "UPDATE vfr.entries SET digest = sha256('') WHERE number = 4",
        "LEDGER-02",
        "entry 4 was",
    ),
    "shared section edited": (
        "UPDATE vfr.entries SET section = section || ' ' WHERE number = 1",
        "LEDGER-02",
        "entry 1 was edited",
    ),
    "entries emptied": ("TRUNCATE vfr.entries", "LEDGER-03", "does not list this text"),
    "entries dropped": ("DROP TABLE vfr.entries", "LEDGER-01", "does not exist"),
}


@pytest.mark.parametrize("name", ENTRY_CHANGES)
def test_entry_change_is_detected_without_checkpoint_and_blocks_commands(checkpoint_options, name):
    assert_change_blocks_commands(*ENTRY_CHANGES[name])


@pytest.mark.directory_only
@pytest.mark.parametrize("name", DIRECTORY_CHANGES)
def test_directory_index_change_is_detected_and_blocks_commands(checkpoint_options, name):
    assert_change_blocks_commands(*DIRECTORY_CHANGES[name])


@pytest.mark.postgres
@pytest.mark.parametrize("name", DATABASE_CHANGES)
def test_database_row_change_is_detected_and_blocks_commands(checkpoint_options, name):
    statement, rule, expected_text = DATABASE_CHANGES[name]
    assert_change_blocks_commands(lambda: execute_sql(statement), rule, expected_text)


def assert_change_blocks_commands(apply_change, rule, expected_text):
    apply_change()
    expected_dump = dump_ledger()
    for arguments in ([LEDGER], [LEDGER.url or "."], [LEDGER, "--since", "checkpoint.txt"]):
        exit_code, stdout, _ = run_cli("verify", *arguments)
        assert exit_code == 1
        assert any(rule in line and expected_text in line for line in stdout.splitlines())
    assert run_cli("status", LEDGER, "a").exit_code == 1
    assert review_run("a").exit_code == run_cli("close", LEDGER, "a", "--no-op").exit_code == 1
    assert run_cli("checkpoint", LEDGER, "--key", "audit.key")[:2] == (1, "")
    assert rule[:-1] in run_cli("query", LEDGER, "-q", "ASK {}").stderr
    assert (run_cli("copy", LEDGER, "copy").exit_code, dump_ledger()) == (1, expected_dump)


@pytest.mark.directory_only
@pytest.mark.parametrize("name", ["extra.ttl", "ledger-entries/000000/000000009.ttl", "notes/extra.trig"])
def test_unlisted_track_is_detected_at_any_path(checkpoint_options, name):
    Path("ledger/notes").mkdir()
    shutil.copy(get_entry_file(1), Path("ledger", name))
    [finding] = verify_ledger().json["findings"]
    assert (finding["rule"], Path(finding["file"])) == ("LEDGER-03", Path("ledger", name))


@pytest.mark.parametrize(
    ("apply_change", "expected_text"), [(truncate_ledger, "truncated to 4"), (rebuild_ledger, "rebuilt")]
)
def test_rollback_or_rebuild_is_detected_only_with_checkpoint(
    checkpoint_options, apply_change, expected_text
):
    apply_change()
    result = run_cli("verify", LEDGER, "--policy", POLICY, "--strict")
    assert (result.exit_code, "Not checked: rollback" in result.stdout) == (3, True)
    for options in (checkpoint_options, ("--since", "checkpoint.txt")):
        [finding] = verify_ledger(*options).json["findings"]
        assert (finding["rule"], expected_text in finding["message"]) == ("CHECKPOINT-02", True)


@pytest.mark.directory_only
def test_emptied_ledger_fails_verification(checkpoint_options):
    shutil.rmtree(get_entry_file(1).parents[1])
    rewrite_index()
    assert (verify_ledger().exit_code, verify_ledger(*checkpoint_options).rules) == (2, {"CHECKPOINT-02"})
    INDEX.unlink()
    vfr.record(make_open_run(), policy=POLICY, to="ledger")
    assert verify_ledger(*checkpoint_options).exit_code == 2


def test_pending_lists_intact_runs_and_exits_1(checkpoint_options):
    replace_in_file(get_entry_file(2), "0.91", "0.99")
    result = run_cli("pending", LEDGER, "--format", "json")
    assert (result.exit_code, result.rules) == (1, {"LEDGER-02"})
    assert [obligation["run"] for obligation in result.json["pending"]] == ["c"]
    with pytest.raises(vfr.StorageError, match="LEDGER-02"):
        vfr.Ledger(LEDGER).pending()
    execute_sql("DELETE FROM vfr.entries WHERE number = 3") if LEDGER.url else rewrite_index(1, 3, 2, 4, 5)
    assert run_cli("pending", LEDGER, "--format", "json").rules == {"LEDGER-01"}


def build_forgeries():
    def with_stored_time(track):
        return track.with_storage_metadata(track.latest_time)

    def make_entry(track, revision, state, *replacement):
        text = "".join(section.entry for section in track.sections)
        return (
            (replace_once(text, *replacement) if replacement else text, track.last_section.text),
            "a",
            revision,
            state,
        )

    unstamped_track = vfr.record(make_open_run(id="a"), policy=POLICY)
    waiting_track, cleared_track = (
        with_stored_time(unstamped_track),
        with_stored_time(vfr.record(make_open_run(PASSING_READINGS, id="a"), policy=POLICY)),
    )
    shifted_track = with_stored_time(
        vfr.record(make_open_run(PASSING_READINGS, id="a", started="2026-11-02T08:00:00Z"), policy=POLICY)
    )
    approval, rejection = (
        vfr.Review(gates=["GATE-02"], by="r", rationale=".", approved=is_approved)
        for is_approved in (True, False)
    )
    approved_track, rejected_track = (
        with_stored_time(with_review(waiting_track, approval)),
        with_stored_time(with_review(waiting_track, rejection)),
    )
    closed_track, reopened_track = (
        with_stored_time(with_closing(waiting_track, "noOp", "Withdrawn.")),
        with_stored_time(with_review(approved_track, approval)),
    )
    first_entry = make_entry(waiting_track, 1, "owes")
    return {
        "false clearance": ("CLEAR-01", [make_entry(waiting_track, 1, "open", '"wait"', '"proceed"')]),
        "not RDF": ("FILE-01", [("nonsense", "a", 1, "open")]),
        "another run": (
            "LEDGER-04",
            [make_entry(cleared_track, 1, "open", 'identifier "a"', 'identifier "b"')],
        ),
        "hidden obligation": ("LEDGER-04", [make_entry(waiting_track, 1, "open")]),
        "no stored time": ("LEDGER-04", [(unstamped_track.turtle, "a", 1, "owes")]),
        "id reused": ("LEDGER-04", [first_entry, make_entry(cleared_track, 1, "open")]),
        "revision skipped": ("LEDGER-04", [make_entry(approved_track, 2, "open")]),
        "readings changed": (
            "REV-01",
            [first_entry, make_entry(with_stored_time(with_review(cleared_track, approval)), 2, "open")],
        ),
        "start changed": (
            "REV-01",
            [first_entry, make_entry(with_stored_time(with_review(shifted_track, approval)), 2, "open")],
        ),
        "rejection dropped": (
            "REV-01",
            [first_entry, make_entry(rejected_track, 2, "open"), make_entry(reopened_track, 3, "open")],
        ),
        "reopened": (
            "LEDGER-04",
            [first_entry, make_entry(closed_track, 2, "done"), make_entry(reopened_track, 3, "open")],
        ),
    }


@pytest.mark.parametrize("name", build_forgeries())
def test_forged_entry_fails_despite_valid_index(name):
    rule, entries = build_forgeries()[name]
    forge_ledger(*entries[:-1])
    since_options = ("--since", sign_checkpoint()[1])
    forge_ledger(*entries)
    assert rule in verify_ledger().rules
    assert rule in verify_ledger(*since_options).rules
    assert run_cli("status", LEDGER, "a").exit_code == review_run("a").exit_code == 1


def test_foreign_track_in_ledger_fails_verification():
    text = next(get_public_file("data/reference-tracks").glob("*.trig")).read_text()
    dataset, graph = rdflib.Dataset(), rdflib.Graph()
    dataset.parse(data=text, format="trig")
    graph += (quad[:3] for quad in dataset.quads())
    forge_ledger((graph.serialize(format="nt"), "a", 1, "done"))
    assert any("another writer" in finding["message"] for finding in verify_ledger().json["findings"])
    assert run_cli("status", LEDGER, "a").exit_code == 1


@pytest.mark.directory_only
@pytest.mark.parametrize("link", ["000000000", "000000002", "000000009"])
def test_wrong_link_is_detected_without_infinite_loop(link):
    add_runs("a")
    review_run("a")
    first_line, second_line = read_index_lines()
    INDEX.write_bytes(first_line + with_checksum([*second_line.decode().split()[:6], *[link] * 6]))
    assert verify_ledger().rules == {"LEDGER-01"}
    assert run_cli("status", "ledger", "a").exit_code == 1


@pytest.mark.directory_only
def test_any_modified_index_byte_fails_and_never_clears_rejected_run(checkpoint_options):
    add_runs("d")
    original_index = INDEX.read_bytes()

    @settings(max_examples=30)
    @given(st.integers(0, len(original_index) - 1), st.integers(1, 255))
    @example(len(original_index) - 1, 1)
    def check_modified_byte(offset, mask):
        INDEX.write_bytes(
            original_index[:offset] + bytes([original_index[offset] ^ mask]) + original_index[offset + 1 :]
        )
        assert verify_ledger().exit_code == 1
        assert run_cli("status", "ledger", "a").exit_code in (1, 5)

    check_modified_byte()
