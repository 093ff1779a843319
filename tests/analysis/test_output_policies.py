"""`replay`, `calibrate`, `trend` and `fit` under policies with `output_schema` and `from`. Made-up runs."""

from datetime import timedelta
from decimal import Decimal
from pathlib import Path

import pytest
from judges import START
from support import parse_matrix, run_cli, write_file

import vfr
from vfr.core.exact_json import dump_json
from vfr.files.documents import Document

SCHEMA = {"type": "object", "required": ["order"]}
VIOLATION = "the output violates `output_schema`"
PROMISE = {"max_wrongful": "20%", "confidence": "80%"}


def make_policy(pointer="/amount", schema=SCHEMA, **fields):
    return {
        "name": "refund",
        "output_schema": schema,
        "variables": {
            "amount": {"type": "number", "from": pointer},
            "dissent": {"metric": "dissent-fraction", "survives_edit": True},
        },
        "gates": [
            {"if": "amount > 100", "then": "human_review_required"},
            {"if": "dissent > 0.25", "then": "human_review_required"},
        ],
        **fields,
    }


def record_run(id, document, policy=None, answers="TT", started=START, **readings):
    readings["dissent"] = {"answers": parse_matrix(answers), "checkers": ["a", "b"]}
    output = {"text": document} if isinstance(document, str) else {"json": document}
    run = {"id": id, "started": started, "output": output, "readings": readings}
    return vfr.record(run, policy=policy or make_policy(), ledger="ledger")


def record_refunds():
    record_run("small", {"order": "A", "amount": 50, "total": 500})
    record_run("large", {"order": "B", "amount": 500, "total": 50})
    record_run("invalid", {"amount": 50, "total": 50})


def erase_runs(*run_ids):
    vfr.Ledger("ledger").erase(run_ids, by="operator-1", reason="Requested.")


def list_changes(result):
    return {change.run: (change.before, change.after) for change in result.changes}


@pytest.mark.parametrize("is_erased", [False, True])
def test_threshold_on_an_output_variable_is_replayed(is_erased):
    record_refunds()
    if is_erased:
        erase_runs("small", "large", "invalid")
    result = vfr.replay("ledger", threshold=1000, variable="amount")
    assert list_changes(result) == {"large": ("wait", "proceed")}
    assert (result.after.stop, result.output_errors, result.erased_runs) == (1, {VIOLATION: ["invalid"]}, [])
    assert vfr.replay("ledger", budget=0, variable="amount").budget.threshold == 500


def test_what_if_reads_another_pointer():
    record_refunds()
    result = vfr.replay("ledger", what_if=make_policy("/total"))
    assert list_changes(result) == {"small": ("proceed", "wait"), "large": ("wait", "proceed")}


def test_what_if_without_from_has_no_reading():
    record_refunds()
    result = vfr.replay("ledger", what_if=make_policy(None))
    assert list_changes(result) == {"small": ("proceed", "wait"), "invalid": ("stop", "stop")}
    assert [(name, len(run_ids)) for (name, _), run_ids in result.unknown.items()] == [("amount", 3)]


def test_what_if_with_from_stops_a_run_that_supplied_another_value():
    for id, amount in (("equal", 5), ("different", 50_000)):
        record_run(id, {"order": "A", "amount": amount}, make_policy(None, None), amount=5)
    result = vfr.replay("ledger", what_if=make_policy())
    assert list_changes(result) == {"different": ("proceed", "stop")}
    assert list(result.output_errors.values()) == [["different"]]


@pytest.mark.parametrize(
    ("schema", "expected_row"),
    [
        (None, f"stop -> proceed  {VIOLATION} as recorded\n"),
        ({"required": ["missing"]}, f"proceed -> stop  {VIOLATION}\n"),
    ],
)
def test_replay_names_the_schema_as_the_cause_of_a_change(schema, expected_row):
    record_refunds()
    what_if = write_file(Path("what-if.json"), make_policy(schema=schema))
    assert expected_row in run_cli("replay", "ledger", "--what-if", what_if).stdout


def test_calibrate_counts_a_schema_violation_as_held():
    record_refunds()
    truth = {"small": True, "large": False, "invalid": False}
    assert vfr.calibrate("ledger", truth=truth).wrongful_runs == []
    assert vfr.calibrate("ledger", truth=truth, what_if=make_policy(schema=None)).wrongful_runs == ["invalid"]


@pytest.mark.parametrize("what_if", [make_policy("/total"), make_policy(schema={"type": "object"})])
def test_erased_output_that_the_what_if_needs_is_excluded_and_named(what_if):
    record_refunds()
    erase_runs("large")
    result = vfr.calibrate("ledger", truth={"small": True, "large": False}, what_if=what_if)
    assert (result.runs, result.erased_runs, result.no_track) == (2, ["large"], [])
    assert result.rates["wrongful"].total == 0
    arguments = ("replay", "ledger", "--what-if", write_file(Path("what-if.json"), what_if))
    assert "1 run whose erased output the what-if needs: large" in run_cli(*arguments).stdout
    assert run_cli(*arguments, "--format", "json").json["erased_runs"] == ["large"]


def test_trend_includes_erased_runs_and_never_mixes_pointers():
    record_refunds()
    record_run("cents", {"order": "C", "cents": 7000}, make_policy("/cents"))
    record_run("no-amount", {"order": "D"})
    erase_runs("large")
    result = vfr.trend("ledger", "amount")
    means = {series.measure: series.steps[0].mean for series in result.series}
    assert (means, result.without_value) == ({"refund: from /amount": 200, "refund: from /cents": 7000}, 1)


def record_fit_runs(policy, bad_document, bad_answers="FF", started=START, **readings):
    """Record one good run and the 8 bad runs that PROMISE requires, and return their labels."""
    truth = {f"good-{started:%j}": True} | {f"bad-{started:%j}-{index}": False for index in range(8)}
    for id, is_good in truth.items():
        document, answers = ({"order": "A", "amount": 5}, "TT") if is_good else (bad_document, bad_answers)
        record_run(id, document, policy, answers, started, **readings)
    return truth


def test_fit_counts_a_schema_violation_as_held():
    truth = record_fit_runs(make_policy(), {"amount": 5}, "TT")
    result = vfr.fit("ledger", policy=make_policy(), truth=truth, **PROMISE)
    assert (result.after.good.hits, result.after.bad.hits, result.after.bad.total) == (1, 0, 8)


def test_fit_refuses_earlier_runs_whose_output_it_cannot_read():
    change_time = START + timedelta(days=1)
    policies = [make_policy(None, None), make_policy(effective_from=change_time)]
    truth = record_fit_runs(policies[0], "A refund of 5.", amount=5)
    truth |= record_fit_runs(policies[1], {"order": "A", "amount": 5}, started=change_time)
    result = vfr.fit("ledger", policy=policies, truth=truth, **PROMISE)
    assert not result and "cannot be applied to 8 runs" in result.refusal
    erase_runs(*truth)
    assert vfr.fit("ledger", policy=policies, truth=truth, since=change_time, **PROMISE).runs == 9


@pytest.mark.parametrize("target", ["fitted.yaml", "fitted.json"])
@pytest.mark.parametrize("source_format", ["json", "yaml"])
def test_fitted_file_keeps_the_output_keys(source_format, target):
    values = ["no", "010", "1e3", "~", "", "null", "a: b\n", "é", None, True, 2**70, Decimal("1e-30"), [], {}]
    member = {"enum": values, "maximum": Decimal("0.12345678901234567890123"), "pattern": r"^\d+#$"}
    schema = SCHEMA | {"properties": dict.fromkeys(["on", "1", "<<", "a/b"], member)}
    guards = {key: ["pii-scan"] for key in ("guards", "advisory_guards", "survives_edit")}
    policy = make_policy(schema=schema, **guards)
    yaml_text = "".join(f"{key}: {dump_json(value)}\n" for key, value in policy.items())
    source = write_file(
        Path(f"p.{source_format}"), yaml_text if source_format == "yaml" else dump_json(policy)
    )
    truth = record_fit_runs(source, {"order": "A", "amount": 5})
    result = vfr.fit("ledger", policy=source, truth=truth, to=target, **PROMISE)
    fitted = Document(Path(target).read_text(), target).load()
    assert (fitted["output_schema"], fitted["survives_edit"]) == (schema, ["pii-scan"])
    assert fitted["variables"]["amount"] == policy["variables"]["amount"]
    assert fitted["variables"]["dissent"]["survives_edit"] is True
    assert vfr.load_policy(target) == result.policy
    assert result.policy.output_schema == vfr.load_policy(policy).output_schema
