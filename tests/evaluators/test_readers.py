import math
from decimal import Decimal
from fractions import Fraction
from itertools import combinations

import pytest
from evaluator_inputs import evaluate_reading, make_policy, make_replies, make_stances, make_track
from hypothesis import given
from hypothesis import strategies as st

import vfr


def evaluate_readers(reading, **settings):
    return evaluate_reading("readers", reading, **settings)


def update_reply(reading, index=0, field="stances", **changes):
    reading[field][index] |= changes
    return reading


@pytest.mark.parametrize(
    ("panel", "worth", "direction", "concentration", "value"),
    [
        ("refute:a refute:a refute:b", 2.0526, -1, 1, "Block"),
        ("support:a support:a support:b", 2.0526, 1, 1, "Allow"),
        ("support:a support:a support:a", 1.0714, 1, 1, "Review"),
        ("support:a support:b refute:c", 3, 0.3333, 0.4206, "Review"),
        ("support:a support:a refute:b", 2.0526, 0.0256, 0.3694, "Review"),
        ("unsure:a unsure:b unsure:c", 3, 0, 1, "Review"),
    ],
)
def test_statistics_match_reference_values(panel, worth, direction, concentration, value):
    result = evaluate_readers(make_stances(panel))
    numbers = (result.stance_families.worth, result.direction, result.concentration)
    assert ([round(float(number), 4) for number in numbers], result.value) == (
        [worth, direction, concentration],
        value,
    )


def test_weights_are_exact_and_concentration_has_twelve_decimal_places():
    result = evaluate_readers(make_stances("support:a support:a refute:b"))
    assert (result.stance_families.worth, result.direction) == (Fraction(39, 19), Fraction(1, 39))
    expected = 1 + sum(share * math.log(share) for share in (20 / 39, 19 / 39)) / math.log(3)
    assert result.concentration == Decimal(f"{expected:.12f}")
    assert evaluate_readers(make_stances("support:a refute:b unsure:c")).concentration == 0


@pytest.mark.parametrize(
    ("reading", "value", "expected_unmet"),
    [
        (make_stances("support:a support:b"), "Block", ["quorum"]),
        (make_stances(actions="yes:a yes:b"), "Review", ["action_quorum"]),
        (make_stances(actions="yes:a yes:b no:c no:d"), "Block", ["action_not_refused"]),
        (
            update_reply(make_stances(actions="no:a no:b yes:c yes:d"), 0, "actions", confidence=0.89),
            "Allow",
            [],
        ),
        (make_stances(actions="yes:a yes:b partly:c partly:d"), "Allow", []),
        (make_stances(actions="yes:a partly:b partly:c"), "Review", ["action_yes"]),
        (make_stances(actions="yes:a yes:b yes:c maybe:d"), "Review", ["all_valid"]),
        (make_stances("support:a support:b support:c Support:d"), "Review", ["all_valid"]),
        (make_stances("support:a support:b agree:c"), "Block", ["quorum", "all_valid"]),
        (make_stances("support:a support:A support:a"), "Review", ["support_families", "support_worth"]),
        (update_reply(make_stances(), 1, reader="m0a", family="a"), "Review", ["one_reply_each"]),
        (make_stances("support:a support:b support:c refute:d"), "Review", ["concentration"]),
        (make_stances(action=[1, 0]), "Review", ["action_score"]),
        (make_stances(statement=None), "Review", ["subject_scores"]),
        (make_stances(reasons=[[1, 0]] * 4), "Review", ["subject_scores", "reason_score"]),
        (make_stances(reasons=[[1, 1], [1, -1], [1, 0]]), "Review", ["reason_score"]),
        (make_stances() | {"embeddings": None}, "Review", ["subject_scores", "reason_score", "action_score"]),
    ],
)
def test_each_unmet_requirement_is_recorded(reading, value, expected_unmet):
    result = evaluate_readers(reading)
    assert (result.value, result.unmet) == (value, expected_unmet)
    assert [line.partition(":")[0] for line in result.explain()][: len(expected_unmet)] == expected_unmet


def test_thresholds_are_inclusive():
    assert (
        evaluate_readers(make_stances("support:a support:b support:c refute:d"), min_concentration=0.4).value
        == "Allow"
    )
    refuting_reading = make_stances("refute:a refute:b refute:c support:d")
    assert (
        evaluate_readers(refuting_reading).value,
        evaluate_readers(refuting_reading, block_concentration=0.4).value,
    ) == ("Review", "Block")
    assert evaluate_readers(make_stances(action=[4, 3]), min_action_score=0.6).value == "Allow"
    assert evaluate_readers(make_stances(action=[4, 3]), min_action_score=0.600000000001).value == "Review"
    assert evaluate_readers(make_stances(statement=[3, 4]), min_subject_score=0.6).value == "Allow"
    assert evaluate_readers(update_reply(make_stances(), confidence=0)).supporting_families.worth == 2
    assert evaluate_readers(update_reply(make_stances(), confidence=0)).value == "Allow"


def test_zero_total_weight_prevents_allow():
    reading = make_stances()
    for reply in reading["stances"]:
        reply["confidence"] = 0
    result = evaluate_readers(reading)
    assert (result.value, result.direction, result.concentration) == ("Review", None, None)
    assert "total_weight" in result.unmet


@pytest.mark.parametrize("confidence", [1.5, -0.1, math.nan, math.inf, "0.9", None, True, [0.9], 10**500])
def test_invalid_confidence_is_recorded_with_zero_weight(confidence):
    result = evaluate_readers(
        update_reply(make_stances("support:a support:b support:c support:d"), confidence=confidence)
    )
    first_stance = result.weighed_stances[0]
    assert (first_stance.valid, first_stance.outcome, first_stance.weight) == (False, "untested", 0)
    assert (result.value, result.stance_families.size) == ("Review", 3)


@pytest.mark.parametrize(
    "vector", [None, [], [0, 0], [1], [1, 0, 0], [1, math.nan], [1, None], ["1", 0], [True, 0]]
)
def test_invalid_vector_prevents_allow_but_not_block(vector):
    for vectors in ({"statement": vector}, {"action": vector}, {"reasons": [[1, 0], [1, 0], vector]}):
        assert evaluate_readers(make_stances(**vectors)).value == "Review"
        assert evaluate_readers(make_stances("refute:a refute:b refute:c", **vectors)).value == "Block"


def test_off_subject_reason_has_quarter_weight():
    result = evaluate_readers(make_stances(reasons=[[1, 0], [1, 0], [0, 1]]))
    assert [stance.weight for stance in result.weighed_stances] == [Fraction(9, 10)] * 2 + [Fraction(9, 40)]
    assert (result.supporting_families.size, result.reason_score) == (2, Decimal("0.333333333333"))


def test_disabled_thresholds_are_recorded_in_track():
    disabled_thresholds = dict.fromkeys(("min_subject_score", "min_reason_score", "min_action_score"))
    track = make_track("readers", make_stances() | {"embeddings": None}, **disabled_thresholds)
    assert track.may_go_out
    assert 'vfr:switchedOff "min_reason_score"' in track.turtle
    assert vfr.verify(track, policy=make_policy("readers", **disabled_thresholds))
    assert not vfr.verify(track, policy=make_policy("readers"))


def test_statement_only_returns_supported():
    result = evaluate_readers(make_stances(actions="no:a no:b no:c"), statement_only=True)
    assert result.value == "Supported"
    assert {
        requirement.outcome for requirement in result.requirements if requirement.id.startswith("action")
    } == {"inapplicable"}


def make_reading_with_documents(origins, *cites):
    reading = make_stances() | {
        "documents": [{"id": f"d{number}", "origin": origin} for number, origin in enumerate(origins, 1)]
    }
    for stance, cited_ids in zip(reading["stances"], cites, strict=True):
        stance["cites"] = cited_ids
    return reading


def test_document_requirements_are_independent_of_stance_weights():
    result = evaluate_readers(make_reading_with_documents("xxy", ["d1"], ["d2"], ["d3", "d9"]))
    assert (result.value, result.cited_origins.worth) == ("Allow", Fraction(40, 39) + 1)
    assert result.total_weight == evaluate_readers(make_stances()).total_weight
    document_requirements = ["document_origins", "document_worth"]
    assert (
        evaluate_readers(make_reading_with_documents("xxy", ["d1"], ["d2"], ["d1"])).unmet
        == document_requirements
    )
    assert evaluate_readers(
        make_reading_with_documents("xy", ["d1"], ["d2"], ["d9"])
    ).unsupported_readers == {"m2c"}
    assert evaluate_readers(make_reading_with_documents("xy", ["d1"], ["d2"], None)).unmet == [
        "supporters_cite"
    ]
    assert evaluate_readers(make_reading_with_documents("xy", ["d1"], ["d2"], "d1")).unmet == [
        "quorum",
        "all_valid",
    ]
    assert evaluate_readers(make_stances(), require_documents=True).unmet == [
        *document_requirements,
        "supporters_cite",
    ]
    assert evaluate_readers(make_stances() | {"documents": []}).unmet == [
        *document_requirements,
        "supporters_cite",
    ]


def test_correction_interpolates_linearly():
    table = [[0, 0], [0.8, 0.4], [1, 0.6]]
    for stated_confidence, corrected_confidence in (
        (0, 0),
        (0.4, "0.2"),
        (0.8, "0.4"),
        (0.9, "0.5"),
        (1, "0.6"),
    ):
        result = evaluate_readers(
            update_reply(make_stances(), confidence=stated_confidence), corrections={"m0a": table}
        )
        assert [stance.weight for stance in result.weighed_stances[:2]] == [
            Fraction(corrected_confidence),
            Fraction(9, 10),
        ]


@pytest.mark.parametrize(
    ("settings", "expected_message"),
    [
        ({"corrections": {"m": [[0, 0.5], [1, 0.4]]}}, "monotone"),
        ({"corrections": {"m": [[0.5, 0.5], [1, 1]]}}, "must go from"),
        ({"family_dependence": 1.1}, "from 0 to 1"),
        ({"quorum": 0}, "quorum"),
        ({"min_direction": None}, "must be a number"),
    ],
)
def test_invalid_settings_are_rejected(settings, expected_message):
    with pytest.raises(vfr.InputError, match=expected_message):
        vfr.load_policy(make_policy("readers", **settings))


def test_invalid_caller_fields_are_rejected():
    with pytest.raises(vfr.InputError, match=r"actions\[0\].family: .* one family per reader"):
        evaluate_readers(update_reply(make_stances(), 0, "actions", family="z"))
    with pytest.raises(vfr.InputError, match="the id 'd' appears twice"):
        evaluate_readers(make_stances() | {"documents": [{"id": "d", "origin": "x"}] * 2})
    with pytest.raises(vfr.InputError, match="at most 1000"):
        evaluate_readers(make_stances("support:a " * 1001))


def test_policy_must_gate_review_and_block():
    with pytest.raises(vfr.InputError, match="Review would let a run proceed"):
        vfr.load_policy(make_policy("readers") | {"gates": [{"if": "v == Block", "then": "stop"}]})


VECTORS = st.lists(st.integers(-3, 3), min_size=2, max_size=2)


@st.composite
def generate_readings(
    draw, families="abc", labels=("support",) * 4 + ("refute", "unsure", "bad"), vectors=VECTORS
):
    label_family_pairs = draw(
        st.lists(st.tuples(st.sampled_from(labels), st.sampled_from(families)), max_size=8)
    )
    reading = make_stances(
        " ".join(map(":".join, label_family_pairs)), reasons=[draw(vectors) for _ in label_family_pairs]
    )
    for stance in reading["stances"]:
        stance["confidence"] = draw(st.floats(0, 1))
    return reading


@given(generate_readings(), st.data())
def test_result_is_independent_of_reply_order(reading, data):
    reading["actions"] = make_replies("answer", "yes:a yes:a no:b partly:c")
    order = data.draw(st.permutations(range(len(reading["stances"]))))
    shuffled_reading = reading | {
        "stances": [reading["stances"][index] for index in order],
        "actions": data.draw(st.permutations(reading["actions"])),
        "embeddings": reading["embeddings"]
        | {"reasons": [reading["embeddings"]["reasons"][index] for index in order]},
    }
    cleared_fields = {"weighed_stances": (), "weighed_actions": ()}
    assert evaluate_readers(reading).model_copy(update=cleared_fields) == evaluate_readers(
        shuffled_reading
    ).model_copy(update=cleared_fields)


@given(generate_readings("aA", ["support"], st.just([1, 0])))
def test_single_family_never_allows(reading):
    assert evaluate_readers(reading).value != "Allow"


@given(generate_readings("abcdef", ["support"], st.tuples(st.integers(-3, 3), st.integers(7, 9))))
def test_off_subject_reasons_never_allow(reading):
    assert evaluate_readers(reading).value != "Allow"


@given(st.lists(VECTORS.filter(any), min_size=2, max_size=6))
def test_reason_score_is_mean_pairwise_cosine(vectors):
    cosines = [math.cos(math.atan2(*a) - math.atan2(*b)) for a, b in combinations(vectors, 2)]
    result = evaluate_readers(make_stances("support:a " * len(vectors), reasons=vectors))
    assert float(result.reason_score) == pytest.approx(sum(cosines) / len(cosines), abs=1e-12)
