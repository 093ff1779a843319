import math
from decimal import ROUND_DOWN, Decimal, localcontext

import numpy as np
import pytest
from evaluator_inputs import BASIS, evaluate_reading, make_policy, make_stances, make_track
from hypothesis import given
from hypothesis import strategies as st

import vfr


def evaluate_projection(vector, weights=(1, 0), basis=BASIS):
    return evaluate_reading("projection", {"basis": basis, "vector": vector}, basis=BASIS, weights=weights)


@pytest.mark.parametrize(("length", "angle", "value"), [(10_000, 80, "1736.48"), (800, 15, "772.74")])
def test_projection_matches_reference_values(length, angle, value):
    result = evaluate_projection(
        length * np.array([math.cos(math.radians(angle)), math.sin(math.radians(angle))])
    )
    assert (round(result.value, 2), round(result.magnitude, 9), result.angle) == (
        Decimal(value),
        length,
        angle,
    )


def test_value_is_exact():
    assert evaluate_projection([0.1, 0.2], [1, 1]).value == Decimal("0.3")
    assert evaluate_projection([1e-30, 1], [1e-30, 1]).value == Decimal("1." + "0" * 59 + "1")


@pytest.mark.parametrize(
    ("vector", "angle"), [([2, 0], 0), ([1, 1], 45), ([0, 1], 90), ([-3, 0], 180), ([0, 0], None)]
)
def test_angle_is_computed_in_degrees(vector, angle):
    assert (evaluate_projection(vector).value, evaluate_projection(vector).angle) == (vector[0], angle)


NONZERO_VECTORS = st.tuples(st.integers(-1000, 1000), st.integers(-1000, 1000)).filter(any)


@given(NONZERO_VECTORS, NONZERO_VECTORS)
def test_projection_matches_floating_point(vector, weights):
    result, product = evaluate_projection(vector, weights), vector[0] * weights[0] + vector[1] * weights[1]
    angle = math.degrees(math.atan2(abs(vector[0] * weights[1] - vector[1] * weights[0]), product))
    assert result.value == product
    assert (float(result.angle), float(result.magnitude)) == pytest.approx(
        (angle, math.hypot(*vector)), abs=1e-11
    )


def test_result_is_independent_of_decimal_context():
    def compute_results():
        return evaluate_projection([3, 7], [2, 1]), make_track(
            "readers", make_stances("support:a support:a refute:b")
        ).turtle

    expected = compute_results()
    with localcontext(prec=2, rounding=ROUND_DOWN):
        assert compute_results() == expected


@pytest.mark.parametrize(
    ("vector", "basis"),
    [
        *((vector, BASIS) for vector in (None, [], [1], [1, math.inf], [1, None])),
        ([1, 0], BASIS | {"model": "other"}),
        ([1, 0], BASIS | {"normalization": "l2"}),
    ],
)
def test_different_basis_or_invalid_vector_fires_gate(vector, basis):
    track = make_track("projection", {"basis": basis, "vector": vector}, basis=BASIS, weights=[1, 0])
    assert (track.decision.readings["v"].value, track.clearance) == (None, "wait")


@pytest.mark.parametrize(
    ("weights", "expected_message"), [([1], "2 dimensions"), ([0, 0], "all 0"), ([1, math.nan], "finite")]
)
def test_invalid_weights_are_rejected(weights, expected_message):
    with pytest.raises(vfr.InputError, match=expected_message):
        vfr.load_policy(make_policy("projection", basis=BASIS, weights=weights))
