"""`vfr record --answers` on made-up files in common layouts."""

import pytest
from support import ROOT, make_metric_policy, run_cli, write_file

FIXTURES = ROOT / "tests" / "fixtures"
TABLES, LOGS = FIXTURES / "made-up-tables", FIXTURES / "made-up-logs"
COMMA_NAME = "judge(strict = TRUE, chat = big)"


@pytest.fixture
def record_answers(tmp_path):
    def record_answers(path, *options, **variable):
        policy = write_file(tmp_path / "policy.json", make_metric_policy(**variable))
        output_options = ("-o", f"{tmp_path}/tracks/", "--format", "json")
        return run_cli("record", "--answers", path, "--policy", policy, *output_options, *options)

    return record_answers


def get_outcomes(result):
    return {
        run["id"]: (run["readings"]["disagreement"]["value"], run["clearance"]) for run in result.json["runs"]
    }


@pytest.mark.parametrize(
    ("path", "options", "shape", "value", "clearance"),
    [
        (TABLES / "task-worker-label.csv", (), (2, 2), "1/2", "wait"),
        (TABLES / "one-worker.csv", (), (3, 1), "1/3", "wait"),
        (TABLES / "row-per-annotator.csv", ("--columns", "checker=annotator"), (2, 3), "1/2", "wait"),
        (
            TABLES / "label-studio.csv",
            ("--columns", "fact=id,checker=annotator,answer=verdict"),
            (2, 2),
            "1/4",
            "proceed",
        ),
        (TABLES / "utf16.txt", (), (2, 2), "1/4", "proceed"),
        (LOGS / "promptfoo-grader-outage.json", (), (8, 1), None, "wait"),
        (LOGS / "promptfoo-version-2.json", (), (2, 1), "0", "proceed"),
        (LOGS / "promptfoo-no-wrapper.json", ("--from", "promptfoo"), (2, 1), "0", "proceed"),
        (LOGS / "inspect-ids-differ.json", (), (2, 1), "0", "proceed"),
        (LOGS / "inspect-comma-in-name.json", ("--checkers", COMMA_NAME), (2, 1), "0", "proceed"),
    ],
)
def test_file_gives_expected_matrix_and_clearance(
    record_answers, tmp_path, path, options, shape, value, clearance
):
    assert get_outcomes(record_answers(path, "--id", "it", *options)) == {"it": (value, clearance)}
    track = (tmp_path / "tracks" / "it.ttl").read_text()
    assert f"vfr:factCount {shape[0]} " in track
    assert f"vfr:checkerCount {shape[1]} " in track


@pytest.mark.parametrize(
    ("name", "options", "suggestion"),
    [
        ("row-per-annotator.csv", (), "--columns checker=annotator"),
        ("label-studio.csv", (), "--columns fact=id,checker=annotator,answer=verdict"),
        ("label-studio.csv", ("--checkers", "verdict"), "--columns fact=id,checker=annotator,answer=verdict"),
        ("sparse.csv", ("--each-fact",), "--blank unasked"),
        ("sparse.csv", ("--blank", "unasked"), "--each-fact"),
    ],
)
def test_error_hint_names_required_option(record_answers, name, options, suggestion):
    result = record_answers(TABLES / name, *options)
    assert (result.exit_code, result.stdout) == (2, "")
    assert suggestion in result.stderr


def test_only_grader_outages_are_absent(record_answers):
    outcomes_by_id = get_outcomes(record_answers(LOGS / "promptfoo-grader-outage.json", "--each-fact"))
    assert [id for id, outcome in outcomes_by_id.items() if outcome != ("0", "proceed")] == [
        "outage",
        "garbled",
    ]
    assert outcomes_by_id["outage"] == outcomes_by_id["garbled"] == (None, "wait")


def test_each_run_has_only_asked_checkers(record_answers):
    outcomes_by_id = get_outcomes(record_answers(TABLES / "sparse.csv", "--each-fact", "--blank", "unasked"))
    assert outcomes_by_id == {"t1": ("0", "proceed"), "t2": ("1", "wait")}


def test_unasked_checker_listed_in_policy_is_absent(record_answers):
    result = record_answers(
        TABLES / "sparse.csv", "--each-fact", "--blank", "unasked", checkers=["w1", "w2", "w3"]
    )
    assert set(get_outcomes(result).values()) == {(None, "wait")}


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("fact,a,b\nt1,yes,\nt2,,\n", ()),
        ("fact,checker,answer\nt1,a,yes\nt2,a,yes\nt2,b,\n", ()),
        ("fact,checker,answer\nt1,a,yes\nt2,b,yes\n", ("--checkers", "a")),
        ("rater,t1,t2\na,yes,\nb,,\n", ("--columns", "checker=rater")),
    ],
)
def test_fact_waits_when_no_checker_was_asked_or_answer_is_missing(record_answers, tmp_path, text, options):
    result = record_answers(
        write_file(tmp_path / "a.csv", text), "--each-fact", "--blank", "unasked", *options
    )
    assert get_outcomes(result) == {"t1": ("0", "proceed"), "t2": (None, "wait")}


def test_each_promptfoo_test_uses_only_its_assertions(record_answers):
    outcomes_by_id = get_outcomes(record_answers(LOGS / "promptfoo-own-assertions.json", "--each-fact"))
    assert outcomes_by_id == {"ferry": ("0", "proceed"), "bikes": ("0", "proceed")}


def test_selected_assertion_is_expected_in_every_test(record_answers):
    options = ("--each-fact", "--checkers", "icontains,llm-rubric")
    assert set(get_outcomes(record_answers(LOGS / "promptfoo-own-assertions.json", *options)).values()) == {
        (None, "wait")
    }


def test_checkers_option_accepts_names_with_commas(record_answers, tmp_path):
    path = write_file(tmp_path / "a.csv", 'fact,"a, b",a,"c,d",e\nt1,yes,no,yes,no\n')
    assert get_outcomes(record_answers(path, "--id", "it", "--checkers", "a, b, c,d,e")) == {
        "it": ("1/3", "wait")
    }


@pytest.mark.parametrize("options", [("--from", "mlflow"), ("--from", "table"), ("--columns", "fact=id")])
def test_log_is_rejected_with_options_of_another_format(record_answers, options):
    assert record_answers(LOGS / "inspect-ids-differ.json", *options).exit_code == 2
