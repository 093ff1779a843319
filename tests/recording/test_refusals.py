"""Invalid arguments and inconsistent storage are refused, and leave the stored run unchanged."""

from datetime import timedelta
from pathlib import Path

import pytest
from ledgers import PASSING_READINGS, add_runs, get_entry_file, get_text_file, read_index_lines
from support import POLICY, make_metric_policy, make_open_run, parse_matrix, write_file

import vfr
from vfr.run.events import Release

APPROVAL = {"by": "reviewer-7", "approved": True, "rationale": "Checked."}


@pytest.fixture
def ledger():
    add_runs("r", output={"text": "the summary"})
    return vfr.Ledger("ledger")


@pytest.mark.parametrize(
    ("method", "arguments", "expected_message"),
    [
        ("close", {"outcome": "sent"}, "must be 'executed' or 'noOp'"),
        ("close", {"outcome": "executed", "output": 5}, "not int"),
        ("review", {"gates": "GATE-02", "output": "another summary", **APPROVAL}, "matches neither"),
        ("review", {"gates": "GATE-02", "key": "k", "signature": {}, **APPROVAL}, "has one signature"),
    ],
)
def test_invalid_argument_stores_nothing(ledger, method, arguments, expected_message):
    with pytest.raises(vfr.InputError, match=expected_message):
        getattr(ledger, method)("r", **arguments)
    assert len(read_index_lines()) == 1


def test_rejection_of_another_output_still_blocks_the_run(ledger):
    ledger.review("r", "GATE-02", **APPROVAL)
    assert ledger.status("r").may_go_out
    ledger.review("r", "GATE-02", by="reviewer-8", approved=False, rationale="No.", output="another summary")
    assert not ledger.status("r").may_go_out


def test_supplied_value_for_a_derived_variable_is_rejected():
    with pytest.raises(vfr.InputError, match="is derived by the metric evaluator, so it needs `answers`"):
        vfr.record({"readings": {"disagreement": 0}}, policy=make_metric_policy())


def test_null_value_for_a_derived_variable_fires_its_gate():
    assert not vfr.record({"readings": {"disagreement": {"value": None}}}, policy=make_metric_policy())


def test_superseding_a_run_does_not_create_a_ledger():
    with pytest.raises(vfr.InputError, match="has no run with the id"):
        vfr.record(make_open_run(supersedes="earlier"), policy=POLICY, ledger="ledger")
    assert not Path("ledger").exists()


def test_release_before_the_start_violates_time_rule():
    track = vfr.record(make_open_run(PASSING_READINGS), policy=POLICY)
    release = Release(at=track.run.started - timedelta(seconds=1))
    path = write_file(Path("t.ttl"), track.with_new_revision(release).turtle)
    assert [finding.rule for finding in vfr.verify(path).findings] == ["TIME-01"]


def test_open_run_does_not_overwrite_a_file_that_another_writer_changed():
    with pytest.raises(vfr.InputError), vfr.OpenRun(make_metric_policy(), to="t.ttl") as run:
        run.answers("disagreement", parse_matrix("TTT"))
        assert run.may_go_out
        Path("t.ttl").write_text("other data")
        run.executed()
    assert Path("t.ttl").read_text() == "other data"


def test_erasure_by_age_deletes_corrupt_text(ledger):
    ledger.close("r", "noOp", reason="Withdrawn.", at="2026-11-02T10:00:00Z")
    get_text_file(1).write_text("corrupt")
    assert len(ledger.erase(older_than="0d", by="officer-1", reason="Expired.")) == 1
    assert not get_text_file(1).exists()


@pytest.mark.parametrize("selection", [{"run_ids": "r"}, {"older_than": "0d"}])
def test_erasure_does_not_extend_a_corrupt_entry(ledger, selection):
    ledger.close("r", "noOp", reason="Withdrawn.", at="2026-11-02T10:00:00Z")
    with get_entry_file(2).open("a") as entry_file:
        entry_file.write("# appended\n")
    with pytest.raises(vfr.LedgerError):
        ledger.erase(**selection, by="officer-1", reason="Expired.")
    assert len(read_index_lines()) == 2


def test_answers_for_a_supplied_variable_are_rejected():
    run = make_open_run({"confidence": {"answers": parse_matrix("TTT")}})
    with pytest.raises(vfr.InputError, match="is supplied, not derived"):
        vfr.record(run, policy=POLICY)


def test_failed_call_for_a_derived_variable_fires_its_gate():
    call = make_open_run()["readings"]["confidence"]["call"]
    assert not vfr.record({"readings": {"disagreement": {"call": call}}}, policy=make_metric_policy())


def test_call_for_a_variable_that_is_read_from_the_output_is_rejected():
    policy = {
        "name": "refund",
        "variables": {"amount": {"type": "number", "from": "/amount"}},
        "gates": [{"if": "amount > 100", "then": "stop"}],
    }
    call = make_open_run()["readings"]["confidence"]["call"]
    with pytest.raises(vfr.InputError, match="is read from the output, so it takes no `call`"):
        vfr.record({"output": {"json": {"amount": 5}}, "readings": {"amount": {"call": call}}}, policy=policy)
