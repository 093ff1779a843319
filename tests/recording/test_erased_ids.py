"""No interface reports a run as stored under the id of an erased run."""

from pathlib import Path

import pytest
from ledgers import LEDGER, dump_ledger, restore_ledger
from scripted import build_ask_arguments, make_case, start_server
from support import POLICY, ROOT, make_metric_policy, make_open_run, run_cli, write_file

import vfr

pytestmark = pytest.mark.both_stores
ORIGINAL = make_open_run({"disagreement": {"answers": [[True]], "facts": ["first fact"]}}, id="a")
RUNS = {
    "same": ORIGINAL,
    "different text": make_open_run(
        {"disagreement": {"answers": [[True]], "facts": ["second fact"]}}, id="a"
    ),
    "different answers": make_open_run({"disagreement": {"answers": [[False]]}}, id="a"),
}


def erase_run(run_id):
    vfr.Ledger(LEDGER).erase(run_id, by="privacy-desk", reason="Request 14")
    return dump_ledger()


@pytest.mark.parametrize("run", RUNS.values(), ids=RUNS)
def test_every_interface_rejects_erased_id(run):
    vfr.record(ORIGINAL, policy=POLICY, ledger=LEDGER)
    contents = erase_run("a")
    with pytest.raises(vfr.RunIdTakenError, match="erased"):
        vfr.record(run, policy=POLICY, ledger=LEDGER)
    with pytest.raises(vfr.RunIdTakenError, match="erased"):
        vfr.Ledger(LEDGER).append(vfr.record(run, policy=POLICY))
    with pytest.raises(vfr.RunIdTakenError, match="erased"), vfr.OpenRun(POLICY, ledger=LEDGER, id="a"):
        pass
    assert [type(error) for error in vfr.record_many([run], policy=POLICY, ledger=LEDGER)] == [
        vfr.RunIdTakenError
    ]
    result = run_cli(
        "record", write_file(Path("run.json"), run), "--policy", POLICY, "--ledger", LEDGER, "--exit-zero"
    )
    assert (result.exit_code, result.stdout, dump_ledger()) == (2, "", contents)


def test_id_of_tombstoned_run_is_rejected():
    restore_ledger(ROOT / "tests" / "formats" / "1" / "signed-ledger")
    erase_run("executed")
    with pytest.raises(vfr.RunIdTakenError, match="erased"):
        vfr.record(ORIGINAL | {"id": "executed"}, policy=POLICY, ledger=LEDGER)


def test_ask_rejects_erased_id_before_any_request():
    with start_server() as server:
        arguments = (*build_ask_arguments(server, case=make_case("metric") | {"id": "a"}), "--ledger", LEDGER)
        assert run_cli(*arguments).exit_code == 0
        contents, request_count = erase_run("a"), len(server.requests)
        result = run_cli(*arguments)
    assert (result.exit_code, "erased" in result.stderr) == (2, True)
    assert (len(server.requests), dump_ledger()) == (request_count, contents)


def test_import_skips_erased_fact_and_rejects_new_answers_to_it():
    def import_rows(rows, *options):
        export = write_file(Path("export.csv"), f"fact,checker,answer,reason\n{rows}")
        policy = write_file(Path("policy.json"), make_metric_policy())
        arguments = ("--each-fact", "--policy", policy, "--ledger", LEDGER, *options)
        result = run_cli("record", "--answers", export, *arguments)
        return result.exit_code, result.stdout.split()

    rows = "f1,a,true,private reason\n"
    assert import_rows(rows) == (0, ["f1"])
    erase_run("f1")
    assert import_rows(rows) == (5, [])
    assert import_rows(rows + "f2,a,true,\n", "--exit-zero") == (0, ["f2"])
    assert import_rows(rows + "f1,b,false,\nf3,a,true,\nf3,b,true,\n", "--exit-zero") == (2, ["f3"])
    assert b"private reason" not in dump_ledger()
