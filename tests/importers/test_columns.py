"""Column roles are resolved from unambiguous headings, or else the error suggests a working `columns`."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import parse_matrix, write_file

import vfr

LONG_ROWS = "f1,a,yes\nf1,b,no\nf2,a,unsure\nf2,b,yes\n"
WIDE_ROWS = "f1,yes,no\nf2,unsure,yes\n"
EXPECTED = (("f1", "f2"), ("a", "b"), parse_matrix("TF _T"))


@pytest.fixture
def read_table(tmp_path):
    def read_table(text, **options):
        answers = vfr.read_answers(write_file(tmp_path / "answers.csv", text), **options)
        return answers.facts, answers.checkers, [list(row) for row in answers.answers]

    return read_table


def get_suggested_columns(read_table, text, **options):
    with pytest.raises(vfr.InputError) as error:
        read_table(text, **options)
    return re.search(r"columns='(.*)'", str(error.value))[1]


@pytest.mark.parametrize(
    "text",
    [
        "task,worker,label\n" + LONG_ROWS,
        "Item ID,Rater-Name,Verdict\n" + LONG_ROWS,
        "claim,judge,vote,comment\n" + LONG_ROWS,
        "fact,checker,answer,gold\n" + LONG_ROWS.replace("\n", ",no\n"),
        "Task,Review of March\nquestion,a,b\n" + WIDE_ROWS,
    ],
)
def test_unambiguous_headings_need_no_columns_option(read_table, text):
    assert read_table(text) == EXPECTED


def test_checker_can_be_named_judge(read_table):
    assert read_table("fact,judge,human\n" + WIDE_ROWS)[1] == ("judge", "human")


@pytest.mark.parametrize(
    ("text", "expected_columns"),
    [
        ("id,a,b\n" + WIDE_ROWS, "fact=id"),
        ("Invoice No,a,b\n" + WIDE_ROWS, "fact=invoice_no"),
        (",a,b\n" + WIDE_ROWS, "fact=#1"),
        ("{blank} $(x),a,b\n" + WIDE_ROWS, "fact=#1"),
        ("item,model,label\n" + LONG_ROWS, "fact=item,checker=model,answer=label"),
        ("Satz,Prüfer,Urteil\n" + LONG_ROWS, "fact=satz,checker=prüfer,answer=urteil"),
        (
            "task,worker,label,gold\n" + LONG_ROWS.replace("\n", ",no\n"),
            "fact=task,checker=worker,answer=label",
        ),
        ("rater,f1,f2\na,yes,unsure\nb,no,yes\n", "checker=rater"),
        ("model,f1,f2\na,yes,unsure\nb,no,yes\n", "checker=model"),
    ],
)
def test_ambiguous_headings_are_rejected_with_working_suggestion(read_table, text, expected_columns):
    assert get_suggested_columns(read_table, text) == expected_columns
    assert read_table(text, columns=expected_columns) == EXPECTED


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("task,who,says\nt1,1,1\nt2,1,0\n", {}),
        ("fact,who,label\nt1,1,1\nt2,1,0\n", {}),
        ("fact,worker,says\nt1,1,1\nt2,1,0\n", {}),
        ("id,who,label\nt1,1,1\nt2,1,0\n", {"columns": "fact=id"}),
        ("respondent,f1,f2\na,yes,no\nb,yes,no\n", {}),
        ("question,judge,answer,correct\nq1,a,yes,no\n", {}),
        ("task,rater,polite,brief\nt1,a,yes,no\n", {"checkers": ["polite"]}),
    ],
)
def test_table_with_two_interpretations_is_rejected(read_table, text, options):
    assert get_suggested_columns(read_table, text, **options)


def test_answer_column_without_checker_column_is_one_checker(read_table):
    text = "id,text,ok\n1,The ferry,yes\n2,The bus,no\n"
    assert read_table(text, columns="fact=id,answer=ok") == (("1", "2"), ("ok",), parse_matrix("T F"))


def test_heading_can_contain_comma(read_table):
    assert read_table('"Claim, in short",a,b\n' + WIDE_ROWS, columns="fact=Claim, in short") == EXPECTED


def test_column_number_does_not_make_answer_row_a_header(read_table):
    with pytest.raises(vfr.InputError, match="add a header"):
        read_table("f1,1,0\nf2,0,0\n", columns="fact=#1")


def test_scores_above_header_are_rejected(read_table):
    with pytest.raises(vfr.InputError, match="is above the header"):
        read_table("a1,0.2\nfact,a\nf1,0.9\n", cutoffs={"a": 0.5})


@given(
    st.lists(st.text("klmqxz", min_size=3, max_size=5), min_size=3, max_size=3, unique=True),
    st.permutations(range(3)),
    st.lists(st.sampled_from("01"), min_size=1, max_size=4),
)
def test_unknown_headings_require_columns_option(read_table, headings, order, labels):
    lines = [headings, *([f"t{index}", "1", label] for index, label in enumerate(labels))]
    text = "".join(",".join(line[column_index] for column_index in order) + "\n" for line in lines)
    with pytest.raises(vfr.InputError):
        read_table(text)
    columns = dict(zip(("fact", "checker", "answer"), headings, strict=True))
    assert read_table(text, columns=columns)[1:] == (("1",), [[label == "1"] for label in labels])
