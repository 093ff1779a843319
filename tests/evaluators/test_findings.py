import json

import pytest
from evaluator_inputs import (
    SUPPORTING_ENTRY,
    evaluate_reading,
    make_clause_entry,
    make_finding_reply,
    make_findings,
    make_policy,
)
from hypothesis import given
from hypothesis import strategies as st

import vfr
from vfr.evaluators.findings import DISPOSITIONS, LABELS, TRIGGER_STATES, parse_finding

VALID_REPLY = make_finding_reply()


def evaluate_replies(*texts, **case):
    return evaluate_reading("findings", make_findings(*texts, **case))


def parse_reply(text, clauses=("1", "2"), records=("reg", "cite")):
    return parse_finding(text, clauses, records)


def make_reply_with_second_clause(**changes):
    return make_finding_reply(vector=[SUPPORTING_ENTRY, make_clause_entry("2") | changes])


@pytest.mark.parametrize(
    ("verdict", "value", "outcome"),
    [
        ("AFFIRM", "APPROVE", "passed"),
        ("DENY", "NEGATE", "failed"),
        ("CANNOT_CONCLUDE", "NO_ACTION", "cantTell"),
    ],
)
def test_unanimous_derivation_maps_verdict_to_ruling(verdict, value, outcome):
    result = evaluate_replies(*[make_finding_reply(verdict)] * 3)
    assert (result.value, result.panel_agrees, list(result.explain())) == (value, True, [])
    assert {(finding.outcome, finding.prompt_version, finding.signature) for finding in result.parsed} == {
        (outcome, "1", "1:triggered:supports:reg | 2:not_triggered:neutral:cite")
    }


def test_inline_verdict_label_is_ignored():
    text = make_finding_reply("DENY", REASONING="One might write VERDICT: AFFIRM here,\nor\tVERDICT: AFFIRM")
    assert parse_reply(text).verdict == "DENY"


@pytest.mark.parametrize(
    "text",
    [
        *(VALID_REPLY.replace("—", dash) for dash in ("-", "--", "\u2013", "\u2212", "\u2015")),
        VALID_REPLY.replace("\n", "\r\n"),
        f"Here is my finding.\n\n{VALID_REPLY}\n\n",
        make_finding_reply(CLAUSE_EVALUATIONS=json.dumps([make_clause_entry(2), SUPPORTING_ENTRY], indent=2)),
        make_finding_reply(DECISION="VERDICT-AFFIRM", APPLICABLE_RULES='["2"]'),
        make_reply_with_second_clause(ground='[[[[ \\" ' * 100),
    ],
)
def test_valid_syntax_variants_parse_identically(text):
    assert parse_reply(text) == parse_reply(VALID_REPLY)
    assert not parse_reply(text).causes


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        *((make_finding_reply(**{label: None}), f'a label is missing: "{label}"') for label in LABELS),
        (make_finding_reply(KNOWN_FACTS=" "), "a label is empty"),
        (make_finding_reply(REASONING="x\nVERDICT: AFFIRM"), "a label is repeated"),
        (make_finding_reply(REASONING="x\rVERDICT: DENY"), "a label is repeated"),
        (VALID_REPLY.replace("\nVERDICT:", "\n**VERDICT:**"), "a label is missing"),
        (make_finding_reply(VERDICT="DENY"), "DECISION and VERDICT differ"),
        (make_finding_reply(VERDICT="affirm"), "VERDICT is not one of"),
        (make_finding_reply(VERDICT="AFFIRM\nor not"), "VERDICT is not one of"),
        (make_finding_reply(DECISION="VERDICT - AFFIRM or DENY: either"), "DECISION is not"),
        (make_finding_reply(DECISION="VERDICT - AFFIRMED: yes"), "DECISION is not"),
        (VALID_REPLY + "\nOn second thought, no.", "is not last"),
        (make_finding_reply(VERDICT=None) + "\nVERDICT: AFFIRM", "is not last"),
        (VALID_REPLY[:-1], "not a well-formed JSON list"),
        (
            VALID_REPLY.replace('"ground"', '"disposition": "defeats", "ground"'),
            "not a well-formed JSON list",
        ),
        (make_reply_with_second_clause(ground=float("nan")), "not a well-formed JSON list"),
        (make_finding_reply(CLAUSE_EVALUATIONS="[" * 100 + "]" * 100), "not a well-formed JSON list"),
        (make_finding_reply(APPLICABLE_RULES="1 and 2"), "not a well-formed JSON list"),
        (make_finding_reply(APPLICABLE_RULES="[1] and 7"), "text follows"),
        (make_finding_reply(vector=[SUPPORTING_ENTRY]), 'has no entry: "2"'),
        (
            make_finding_reply(vector=[SUPPORTING_ENTRY, make_clause_entry(1), make_clause_entry(2)]),
            'more than one entry: "1"',
        ),
        (make_finding_reply(vector=[SUPPORTING_ENTRY, make_clause_entry(2), None]), "is not an object"),
        (VALID_REPLY.replace(', "ground": "why"', ""), 'lacks a key: "ground"'),
        (make_reply_with_second_clause(note="x"), 'unknown key: "note"'),
        (make_reply_with_second_clause(clause=True), "is not a number or text"),
        (make_reply_with_second_clause(clause=2.0), 'does not have: "2.0"'),
        (make_reply_with_second_clause(trigger_state="Triggered"), "trigger_state is not one of"),
        (make_reply_with_second_clause(disposition=["neutral"]), "disposition is not one of"),
        (make_reply_with_second_clause(ground=1), "ground is not text"),
        (make_reply_with_second_clause(evidence_ids="cite"), "not a list of text"),
        (
            make_reply_with_second_clause(evidence_ids=["\ud800"]),
            r'record that the case does not have: "\ud800"',
        ),
    ],
    ids=lambda value: value[-30:],
)
def test_each_format_error_invalidates_finding(text, expected_message):
    result = evaluate_replies(VALID_REPLY, VALID_REPLY, text)
    assert (result.value, result.unmet, result.panel_agrees) == ("ESCALATE", ["all_valid"], False)
    assert any(expected_message in line for line in result.explain() if line.startswith("m3 is invalid"))


def test_unknown_clauses_invalidate_finding_with_all_causes():
    text = make_finding_reply(
        vector=[make_clause_entry(7), make_clause_entry(8), make_clause_entry(12)],
        APPLICABLE_RULES="[7, 8, 12]",
        KNOWN_FACTS=None,
    )
    assert parse_reply(text, ["1", "2", "3"]).causes == (
        'a label is missing: "KNOWN_FACTS"',
        'APPLICABLE_RULES names a clause that the case does not have: "7", "8", "12"',
        'CLAUSE_EVALUATIONS names a clause that the case does not have: "7", "8", "12"',
        'a clause has no entry: "1", "2", "3"',
    )


@pytest.mark.parametrize(
    ("case", "expected_unmet"),
    [
        (make_findings(), ["enough_findings", "enough_families"]),
        (make_findings(VALID_REPLY, VALID_REPLY, families="ab"), ["enough_findings"]),
        (
            make_findings(VALID_REPLY, VALID_REPLY, VALID_REPLY, families=["a", "A", "a "]),
            ["enough_families"],
        ),
        (
            make_findings()
            | {"findings": make_findings(VALID_REPLY, VALID_REPLY, families="ab")["findings"] * 2},
            ["one_reply_each"],
        ),
        (make_findings(VALID_REPLY, VALID_REPLY, None), ["all_valid"]),
        (make_findings(VALID_REPLY, VALID_REPLY, make_finding_reply("DENY")), ["same_verdict"]),
        (
            make_findings(VALID_REPLY, VALID_REPLY, make_reply_with_second_clause(evidence_ids=[])),
            ["same_signature"],
        ),
        *(
            (make_findings(*[make_finding_reply(vector=vector)] * 3), ["affirm_borne_out"])
            for vector in (
                [make_clause_entry(1, "not_triggered", "supports"), make_clause_entry(2)],
                [SUPPORTING_ENTRY, make_clause_entry(2, "triggered", "defeats")],
                [SUPPORTING_ENTRY, make_clause_entry(2, "not_triggered", "blocks")],
                [SUPPORTING_ENTRY, make_clause_entry(2, "unknown")],
                [SUPPORTING_ENTRY, make_clause_entry(2, "conflict")],
            )
        ),
    ],
)
def test_each_unmet_requirement_escalates(case, expected_unmet):
    result = evaluate_reading("findings", case)
    assert (result.value, result.unmet) == ("ESCALATE", expected_unmet)


def test_untriggered_defeater_does_not_escalate():
    assert evaluate_replies(*[make_reply_with_second_clause(disposition="defeats")] * 3).value == "APPROVE"


def test_escalation_explains_divergent_clauses():
    texts = [
        make_finding_reply("CANNOT_CONCLUDE", [SUPPORTING_ENTRY, make_clause_entry(2, state)])
        for state in ("unknown", "conflict", "unknown")
    ]
    result = evaluate_replies(*texts)
    assert result.value == "ESCALATE"
    assert list(result.explain()) == [
        "same_signature: different signatures: 2",
        "clause 2 divides the seats:",
        "  m2: conflict, neutral, on ['cite']",
        "  m1, m3: unknown, neutral, on ['cite']",
    ]


def test_evidence_id_with_separator_has_distinct_signature():
    texts = [
        make_reply_with_second_clause(evidence_ids=ids) for ids in (["a", "b"], ["b", "a", "a"], ["a+b"])
    ]
    result = evaluate_replies(*texts, records=["reg", "a", "b", "a+b"])
    assert result.unmet == ["same_signature"]
    assert result.parsed[0].signature == result.parsed[1].signature != result.parsed[2].signature


def test_empty_clauses_and_ungated_rulings_are_rejected():
    with pytest.raises(vfr.InputError, match="clauses: must not be empty"):
        evaluate_replies(VALID_REPLY, clauses=[])
    with pytest.raises(vfr.InputError, match="NEGATE would let a run proceed"):
        vfr.load_policy(make_policy("findings") | {"gates": [{"if": "v == ESCALATE", "then": "stop"}]})


def test_panel_over_evaluation_limit_is_rejected():
    with pytest.raises(vfr.InputError, match="exceeds 100,000"):
        evaluate_replies(*[""] * 101, families="a" * 101, clauses=list(range(1000)))


RECORDS = ["a", "b", "a+b", '"a"', "a | 2:unknown:neutral:b"]
EVALUATIONS = st.tuples(
    st.sampled_from(TRIGGER_STATES), st.sampled_from(DISPOSITIONS), st.frozensets(st.sampled_from(RECORDS))
)


@given(EVALUATIONS, EVALUATIONS, EVALUATIONS, st.booleans(), st.data())
def test_signatures_are_equal_iff_evaluations_are_equal(shared_evaluation, left, right, is_same, data):
    right = left if is_same else right

    def generate_reply(*evaluations):
        entries = [
            make_clause_entry(
                clause_id, state, disposition, data.draw(st.permutations(sorted(ids))), data.draw(st.text())
            )
            for clause_id, (state, disposition, ids) in enumerate(evaluations, 1)
        ]
        return make_finding_reply(
            "DENY", data.draw(st.permutations(entries)), REASONING=f"{data.draw(st.text())!r}"
        )

    result = evaluate_replies(
        generate_reply(shared_evaluation, left),
        generate_reply(shared_evaluation, left),
        generate_reply(shared_evaluation, right),
        records=RECORDS,
    )
    assert result.valid_count == 3
    assert (
        (result.value == "NEGATE")
        == (result.parsed[0].signature == result.parsed[2].signature)
        == (left == right)
    )


FRAGMENTS = st.sampled_from(
    [*(f"\n{label}:" for label in LABELS), *'[]{}",:\\\n\r', "DENY", "1e999", "\\ud800"]
)


@given(
    st.lists(
        st.tuples(st.integers(0, len(VALID_REPLY)), st.integers(0, 9), FRAGMENTS | st.text()), max_size=3
    )
)
def test_corrupted_reply_never_raises_and_approves_only_if_equivalent(edits):
    text = VALID_REPLY
    for offset, length, fragment in edits:
        text = text[:offset] + fragment + text[offset + length :]
    parse_result = parse_reply(text)
    assert bool(parse_result.causes) == (parse_result.verdict is None) == (not parse_result.signature)
    assert (
        evaluate_replies(VALID_REPLY, VALID_REPLY, VALID_REPLY, text, families="abcd").value == "APPROVE"
    ) == (parse_result == parse_reply(VALID_REPLY))
