"""Reading answers from tables, and rejecting ambiguous tables."""

import csv
import hashlib
import io
from decimal import Decimal

import click
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from support import get_public_file, make_metric_policy, parse_matrix, run_cli, write_file

import vfr
from vfr.cli.answers import add_answers_options
from vfr.importers.runs import AnswersFile, build_drafts

WIDE_TABLE = "fact,a,b\nf1,yes,no\nf2,unsure,yes\n"
LONG_TABLE = "fact,checker,answer\nf1,a,yes\nf1,b,no\nf2,a,unsure\nf2,b,yes\n"


@pytest.fixture
def read_table(tmp_path):
    return lambda text, **options: vfr.read_answers(write_file(tmp_path / "answers.csv", text), **options)


def get_rows(answers):
    return [list(row) for row in answers.answers]


FILE_VARIANTS = {
    "clean": lambda text: text,
    "bom and crlf": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "no last newline": str.strip,
    "tabs": lambda text: text.replace(",", "\t"),
    "padded": lambda text: text.replace(",", " , "),
    "quoted and padded": lambda text: text.replace("f1,", '"f1" , '),
    "excel's sep line": lambda text: "sep=;\n" + text.replace(",", ";"),
    "title": lambda text: "Fact check\n\n" + text,
    "title as wide as the header": lambda text: "Answers, March, final\n" + text,
    "title with another separator": lambda text: (
        "Answers, March, 2027, final\nBy us, for us\n" + text.replace(",", ";")
    ),
    "empty rows": lambda text: text.replace("\n", "\n,,\n\n"),
    "margins": lambda text: "".join(f",{line},,\n" for line in text.splitlines()),
    "letter case": lambda text: text.replace("fact", "Fact").replace("yes", "TRUE"),
    "columns in another order": lambda text: "".join(
        "{1},{2},{0}\n".format(*line.split(",")) for line in text.splitlines()
    ),
}


@pytest.mark.parametrize("variant", FILE_VARIANTS)
@pytest.mark.parametrize("text", [WIDE_TABLE, LONG_TABLE], ids=["wide", "long"])
def test_table_file_variants_give_same_matrix(read_table, text, variant):
    answers = read_table(FILE_VARIANTS[variant](text))
    assert (answers.facts, answers.checkers, get_rows(answers)) == (
        ("f1", "f2"),
        ("a", "b"),
        parse_matrix("TF _T"),
    )


@pytest.mark.parametrize(
    "header", ["fact,1,2", "id,1,0", ",0,1", "invoice,1,2", "invoice,7,12", "invoice,a,b"]
)
@pytest.mark.parametrize("title", ["", "Answers\n"])
def test_checker_names_can_be_numbers(read_table, title, header):
    fact_heading, *checkers = header.split(",")
    answers = read_table(f"{title}{header}\nf1,1,0\nf2,0,0\n", columns={"fact": fact_heading or "#1"})
    assert (list(answers.checkers), get_rows(answers)) == (checkers, parse_matrix("TF FF"))


@pytest.mark.parametrize("fact", ["fact", "id", "total", "claim"])
def test_fact_name_can_equal_heading(read_table, fact):
    assert read_table(f"claim,a,b\n{fact},yes,no\n").facts == (fact,)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("f1,yes,no\nf2,no,no\n", "has no header row"),
        ("Quota exceeded, try later\n", "has no answers below it"),
        ("a,b,c\nyes,no,yes\nno,no,yes\n", "has no column that names the facts"),
        ("checker,f1,f2\na,yes,no\nb,no,no\n", "a row for each checker.*checker=checker"),
        ("fact,a,Ground truth\nf1,no,yes\n", "column 3 is 'Ground truth'"),
        (WIDE_TABLE + "Total,1,1\n", "row 4: looks like a row of totals"),
        (WIDE_TABLE + "Checked on Monday\n", "row 4, column a: .* delete the row if it is a note"),
        ("fact,a,b,Majority\nf1,yes,no,yes\n", "column 4 is 'Majority'.*checkers="),
        ("a1,no\n" + WIDE_TABLE, "row 1: contains an answer, but is above the header"),
        ("a1,a,no\n" + LONG_TABLE, "row 1: contains an answer, but is above the header"),
        (WIDE_TABLE + WIDE_TABLE, "row 4: repeats the header"),
        ('fact,a,b\n"f1,no,no\nf2,yes,yes\n', "row 2: opens a quote"),
        ('fact,a,b\n"f1,no,no\n"f2",yes,yes\n', "row 2: opens a quote"),
        ('fact,a,b\n"f1,no,no\npipe 5",yes,yes\n', "row 2: opens a quote"),
        ('fact,checker,answer,reason\nf1,a,yes,"\nf2,a,no,"\n', "row 2: opens a quote"),
        ('fact,checker,answer,reason\nf1,a,yes,"Fine; really\nf2,a,no,Bad; very\n', "row 2: opens a quote"),
        ("fact,a,b\nf1,maybe,maybe\nf2,yes,no\n", "row 2, column a: 'maybe' is not an answer"),
        ("item,a,b\nf1,maybe,maybe\nf2,yes,no\n", "row 2, column a: 'maybe' is not an answer"),
        ("fact,a,b\nf1,yes,no,yes\n", "row 2: has 4 cells"),
        ("fact,a,b\nf1,yes\n", "row 2, column b: is blank.*blank="),
        ("fact,a,b\n,yes,no\n", "row 2, column fact: has no fact name"),
        ("fact,a,a\nf1,yes,no\n", "the checker 'a' appears twice"),
        ("fact,,b\nf1,yes,no\n", "column 2 has no name"),
        ("fact,a\nf1,0.7\n", "row 2, column a: .*cutoffs="),
        (WIDE_TABLE + "f1,no,no\n", "row 4: repeats the fact 'f1' of row 2"),
        (LONG_TABLE + "f1,a,no\n", "row 6: repeats the fact and checker of row 2"),
        (LONG_TABLE + "F1.,c,no\n", "near-duplicate facts 'f1' and 'F1.'"),
        (LONG_TABLE + "f3,A,no\n", "near-duplicate checkers 'a' and 'A'"),
        ("task,worker,label\n7,1,1\n7.0,2,0\n", "near-duplicate facts '7' and '7.0'"),
        (LONG_TABLE + "f3,a,no\n", "fact 'f3', checker 'b': is blank"),
    ],
)
def test_ambiguous_or_malformed_table_is_rejected(read_table, text, message):
    with pytest.raises(vfr.InputError, match=f"answers.csv: .*{message}"):
        read_table(text)


@pytest.mark.parametrize(("blank", "expected"), [("cant-tell", "T_ __"), ("absent", "T? ??")])
@pytest.mark.parametrize("text", ["fact,a,b\nf1,yes,\nf2\n", "fact,checker,answer\nf1,a,yes\nf2,b,\n"])
def test_blank_option_sets_value_of_missing_answers(read_table, text, blank, expected):
    assert get_rows(read_table(text, blank=blank)) == parse_matrix(expected)


def test_near_duplicate_names_are_distinct_when_they_share_an_entry(read_table):
    text = "fact,checker,answer\nf,a,1.00\nf,A,0E+00\nF,a,no\nF,A,no\n"
    assert get_rows(read_table(text)) == parse_matrix("TF FF")


def test_checkers_option_selects_columns_and_ignores_others(read_table):
    text = ",fact,a,notes,b\n0,f1,yes,see me,no\n"
    assert get_rows(read_table(text, checkers=["b", "a"])) == parse_matrix("FT")
    with pytest.raises(vfr.InputError, match="has no checker 'c'; it has a, notes, b"):
        read_table(text, checkers=["c"])


def test_cutoff_is_compared_exactly_and_recorded_in_reasons(read_table):
    answers = read_table(
        "fact,a,b\nf1,0.3,1\nf2,0.29999999999999999,1\nf3,unsure,5\n", cutoffs={"a": 0.3, "b": 4}
    )
    assert get_rows(answers) == parse_matrix("TF FF _T")
    assert answers.reasons[0] == ("[score 0.3, cut-off 0.3]", "[score 1, cut-off 4]")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cutoffs": {"c": 1}}, "no checker 'c'"),
        ({"cutoffs": {"a": float("nan")}}, "finite number"),
        ({"blank": "unasked"}, "requires `each_fact=`"),
        ({"importer": "excel"}, "unknown importer 'excel'"),
        ({"importer": "mlflow"}, "not valid JSON"),
        ({"columns": "claim=fact"}, "expected one of fact, checker"),
        ({"columns": "fact=a,fact=b"}, "expected one of fact, checker"),
        ({"columns": "fact=a,answer=a"}, "one column for two roles"),
        ({"columns": {"fact": "id"}}, "has no column 'id'; it has fact, a, b"),
        ({"blank": "yes"}, "cant-tell, absent or unasked"),
    ],
)
def test_invalid_option_is_rejected(read_table, options, message):
    with pytest.raises(vfr.InputError, match=message):
        read_table(WIDE_TABLE, **options)


CELL_TEXT = st.text('xqz ,;|\t"\né', max_size=12).map(str.strip)


@given(
    st.dictionaries(
        CELL_TEXT.map("f{}".format), st.tuples(st.sampled_from([True, False, None]), CELL_TEXT), min_size=1
    ),
    st.sampled_from(",;\t|"),
)
def test_csv_writer_output_round_trips(tmp_path, facts, separator):
    text = io.StringIO()
    lines = [(fact, "a", "null" if cell is None else cell, reason) for fact, (cell, reason) in facts.items()]
    csv.writer(text, delimiter=separator).writerows([("fact", "checker", "answer", "reason"), *lines])
    answers = vfr.read_answers(write_file(tmp_path / "answers.csv", text.getvalue()))
    reasons = answers.reasons or [[None]] * len(facts)
    cells = [(cell, reason or "") for (cell,), (reason,) in zip(answers.answers, reasons, strict=True)]
    assert dict(zip(answers.facts, cells, strict=True)) == facts


@pytest.mark.parametrize("each_fact", [False, True])
def test_answers_file_is_appended_to_sources_of_each_run(tmp_path, each_fact):
    path, policy = write_file(tmp_path / "answers.csv", WIDE_TABLE), vfr.load_policy(make_metric_policy())
    run = write_file(tmp_path / "run.json", {"sources": [{"label": "batch"}]})
    runs = build_drafts(policy, str(run), AnswersFile(path=str(path), each_fact=each_fact), None)
    assert len(runs) == (2 if each_fact else 1)
    for draft in runs:
        sources = [(source.label, source.sha256) for source in draft.build_track(policy).run.sources]
        assert sources == [("batch", None), ("answers.csv", hashlib.sha256(WIDE_TABLE.encode()).hexdigest())]


def test_public_verdicts_give_expected_value(tmp_path):
    policy = write_file(tmp_path / "policy.json", make_metric_policy())
    result = run_cli(
        "record",
        "--answers",
        get_public_file("data/llmbar/answers.csv"),
        "--policy",
        policy,
        "--format",
        "json",
    )
    assert result.json["runs"][0]["readings"]["disagreement"]["value"] == "7/10"


def invoke_with_options(arguments):
    answers_files = []
    command = click.command()(add_answers_options(lambda answers: answers_files.append(answers)))
    return CliRunner().invoke(command, arguments, catch_exceptions=False), answers_files


def test_cli_options_build_answers_file():
    _, answers_files = invoke_with_options(
        "--answers a.eval --checkers 'a, b' --cutoff a=0.5 --cutoff x=y=4 --each-fact"
    )
    cutoffs = {"a": Decimal("0.5"), "x=y": 4}
    assert answers_files == [AnswersFile(path="a.eval", checkers="a, b", cutoffs=cutoffs, each_fact=True)]
    assert invoke_with_options("")[1] == [None]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--cutoff a=1", "require --answers"),
        ("--answers a --cutoff 0.5", "not a checker and a number"),
        ("--answers a --cutoff a=nan", "not a checker and a number"),
        ("--answers a --cutoff a=1 --cutoff a=2", "two cut-offs"),
        ("--answers a --id-prefix x", "requires --each-fact"),
    ],
)
def test_invalid_cli_options_are_usage_errors(arguments, message):
    result, _ = invoke_with_options(arguments)
    assert result.exit_code == 2
    assert message in result.stderr
