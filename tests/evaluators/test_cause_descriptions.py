"""The cause that a panel evaluator provides as the first clause of a story."""

import pytest
from support import ROOT, replace_once

import vfr
from vfr.files.documents import Document


def get_story_cause(example, *edits):
    path = ROOT / "examples" / f"{example}.yaml"
    text = path.read_text()
    for old, new in edits:
        text = replace_once(text, old, new)
    return vfr.show(vfr.record(Document(text, example).load(), policy=path.with_name("policy.yaml"))).cause


@pytest.mark.parametrize(
    ("edits", "expected_fragments"),
    [
        ([], ["3 of the readers", "2 model families"]),
        ([("stance: support", "stance: refute")], ["2 for, 1 against"]),
        ([("stance: support", "stance: refute")] * 3, ["Stopped", "3 against"]),
        ([("stance: support", "stance: perhaps")], ["Stopped", "too few", "(2)"]),
        ([('answer: "yes"', "answer: perhaps")], ["m1", "invalid"]),
        ([('answer: "yes"', 'answer: "no"')] * 3, ["Stopped", "does not follow the instruction"]),
        ([("[0.96, 0, 0.28]", "[0, 0, 1]")], ["m3", "off the subject"]),
        ([("cites: [notice],", "")], ["m1", "cites no"]),
        ([("origin: regulator", "origin: maker")], ["too few origins"]),
    ],
)
def test_readers_cause_describes_decisive_requirement(edits, expected_fragments):
    cause = get_story_cause("readers/allow", *edits)
    assert [fragment for fragment in expected_fragments if fragment not in cause] == []


DENY_EDITS = [("VERDICT — AFFIRM", "VERDICT — DENY"), ("VERDICT: AFFIRM", "VERDICT: DENY")]


@pytest.mark.parametrize(
    ("edits", "expected_fragments"),
    [
        ([], ["3 seats", "affirm"]),
        (DENY_EDITS * 3, ["Stopped", "deny"]),
        (DENY_EDITS, ["m2 and m3: affirm", "m1: deny"]),
        ([("family: b", "family: a")], ["families (1)"]),
        ([("VERDICT: AFFIRM", "VERDICT: YES")], ["m1", "invalid"]),
        ([('"not_triggered"', '"unknown"')], ["m1 read clause 2 as unknown", "m2 and m3 as not triggered"]),
        ([('"not_triggered"', '"unknown"')] * 3, ["does not bear"]),
    ],
)
def test_findings_cause_describes_decisive_requirement(edits, expected_fragments):
    cause = get_story_cause("findings/approve", *edits)
    assert [fragment for fragment in expected_fragments if fragment not in cause] == []
