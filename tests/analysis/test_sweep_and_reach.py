"""Static analysis of metrics: `sweep`, `metrics reach`, and the warnings of `policy check`."""

import csv
import runpy
from fractions import Fraction
from itertools import product
from math import prod

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import POLICY, ROOT, make_metric_policy, run_cli, write_file

import vfr
from vfr.analysis.metrics import sweep as sweep_module
from vfr.analysis.metrics.gates import find_gate_warnings
from vfr.evaluators.metric import get_installed_metrics

DISSENT, QUORUM, ERASURE = "dissent-fraction", "strict-quorum-undecodable", "erasure-aware-undecodable"


@pytest.mark.parametrize(
    ("correlation", "rates", "disagreement", "point_disagreement"),
    [
        ("0", [0.792502, 0.476061, 0.149370], 0.643306, 0.565305),
        ("0.5", [0.775127, 0.446487, 0.278395], 0.497144, 0.469422),
    ],
)
def test_default_sweep_matches_reference_to_six_decimals(
    correlation, rates, disagreement, point_disagreement
):
    output = run_cli("sweep", "--correlation", correlation, "--format", "json").json
    assert [round(output["firing_rate"][id], 6) for id in (DISSENT, QUORUM, ERASURE)] == rates
    grid = {(point["p_abstain"], point["p_dissent"]): point["disagreement"] for point in output["grid"]}
    assert (
        len(grid) == 36
        and round(sum(grid.values()) / 36, 6) == round(output["disagreement"], 6) == disagreement
    )
    assert round(grid[0.2, 0.1], 6) == point_disagreement and not output["intervals"]


tenths = st.integers(0, 10).map(lambda n: n / 10)


@settings(max_examples=25)
@given(
    st.sampled_from([(1, 4), (2, 3), (3, 2), (4, 1)]),
    tenths,
    tenths,
    tenths,
    st.sampled_from([-1, 0, 0.25, 0.5, 1]),
)
def test_sweep_and_reach_match_brute_force(shape, abstain, dissent, correlation, threshold):
    facts, checkers = shape
    answer_probabilities = {
        None: abstain,
        False: (1 - abstain) * dissent,
        True: (1 - abstain) * (1 - dissent),
    }
    rows = {
        row: (1 - correlation) * prod(map(answer_probabilities.get, row))
        + correlation * answer_probabilities[row[0]] * (len(set(row)) == 1)
        for row in product(answer_probabilities, repeat=checkers)
    }
    metrics = [
        metric
        for metric in get_installed_metrics().values()
        if metric.is_defined_for(checkers) and not metric.needs_weights
    ]
    values = {
        matrix: {metric.id: metric.score_matrix(matrix) for metric in metrics}
        for matrix in product(rows, repeat=facts)
    }

    def compute_probability(event):
        return pytest.approx(
            sum(prod(map(rows.get, matrix)) for matrix in values if event(values[matrix])), abs=1e-12
        )

    options = {"facts": facts, "checkers": checkers, "threshold": threshold}
    result = vfr.sweep(**options, p_abstain=abstain, p_dissent=dissent, correlation=correlation)
    assert result.disagreement.value == compute_probability(
        lambda scores: len({score > threshold for score in scores.values()}) > 1
    )
    for id, rate in result.firing_rate.items():
        assert rate.value == compute_probability(lambda scores, id=id: scores[id] > threshold)
        (reach,) = vfr.reach(id, **options)
        assert list(reach.with_abstention.values) == sorted({scores[id] for scores in values.values()})
        definite_values = {
            scores[id] for matrix, scores in values.items() if not any(None in row for row in matrix)
        }
        assert list(reach.without_abstention.values) == sorted(definite_values)
    assert result.inadmissible == ([] if checkers == 3 else [QUORUM])


def test_oversized_chain_is_sampled_and_interval_covers_exact_value(monkeypatch):
    point = {"p_abstain": 0.2, "p_dissent": 0.1, "correlation": 0.5}
    monkeypatch.setattr(sweep_module, "_MAX_TRANSITION_COUNT", 1000)
    result = vfr.sweep(**point, samples=2000)
    low, high = result.disagreement.sample.interval
    assert low < 0.469422 < high < low + 0.05
    assert not any(probability.sample for probability in result.firing_rate.values())


def test_sweep_prints_csv_and_heat_map():
    options = ("sweep", "--p-abstain", "0.2", "--p-dissent", "0.1, 0.5")
    first_row, _ = csv.DictReader(run_cli(*options, "--format", "csv").stdout.splitlines())
    assert (first_row["p_abstain"], first_row["p_dissent"], first_row["disagreement"][:7]) == (
        "0.2",
        "0.1",
        "0.56530",
    )
    assert run_cli(*options).stdout.splitlines()[-1].split() == ["0.2", "::", "57", "**", "79"]
    assert QUORUM in run_cli(*options, "--checkers", 5).stderr


@pytest.mark.parametrize(
    "arguments",
    [
        ["--facts", 0],
        ["--facts", 10**9],
        ["--checkers", 101],
        ["--grid", "0,1.5"],
        ["--grid", ""],
        ["--correlation", "-0.1"],
        ["--samples", 0],
        ["--facts", 1000, "--checkers", 100],
        ["--metric", QUORUM, "--checkers", 4],
    ],
)
def test_invalid_sweep_options_are_rejected(arguments):
    assert run_cli("sweep", *arguments)[:2] == (2, "")


def test_reach_reports_whether_gate_can_fire():
    output = run_cli("metrics", "reach", "--facts", 2, "--format", "json").json["metrics"]
    can_fire = [
        (reach["without_abstention"]["can_fire"], reach["with_abstention"]["can_fire"]) for reach in output
    ]
    assert can_fire == [(True, True), (False, True), (False, True)]
    assert [reach["without_abstention"]["values"] for reach in output[1:]] == [["0"], ["0"]]
    assert [reach["quiet_when_all_disagree"] for reach in output] == [False, True, True]
    assert [reach.admissible for reach in vfr.reach(checkers=4)] == [True, False, True]
    assert [reach.with_abstention.can_fire for reach in vfr.reach(threshold=1)] == [False] * 3
    reaches = [*vfr.reach(facts=2)[:2], *vfr.reach(QUORUM, checkers=4), *vfr.reach(DISSENT, threshold=1)]
    assert len({reach.verdict for reach in reaches}) == 4
    assert reaches[1].verdict in run_cli("metrics", "reach", "--facts", 2).stdout
    assert vfr.reach(DISSENT, facts=1000, checkers=100)[0].with_abstention.values[1] == Fraction(1, 100_000)


def make_gated_policy(*conditions, metric=DISSENT, **variable):
    policy = make_metric_policy(metric, **variable)
    policy["variables"] |= {"score": {"type": "number", "min": 0, "max": 1}, "risk": {"values": ["lo", "hi"]}}
    return policy | {"gates": [{"if": condition, "then": "stop"} for condition in conditions]}


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        (
            make_gated_policy(
                "disagreement > 0.25", "score >= 1", "score > 0.1 and score < 0.11", "risk != lo"
            ),
            [],
        ),
        (make_gated_policy("disagreement > 1"), [("never", ())]),
        (make_gated_policy("score > 80"), [("never", ())]),
        (make_gated_policy("risk == lo and (risk == hi or score < 0)"), [("never", ())]),
        (make_gated_policy("disagreement > 0.25", metric=QUORUM), [("abstention", (3,)), ("quiet", (3,))]),
        (
            make_gated_policy("disagreement > 0.25", metric=QUORUM, checkers=["a", "b"]),
            [("inadmissible", (2,))],
        ),
        (make_gated_policy("disagreement > 0.25", metric=ERASURE, checkers=["a", "b"]), [("quiet", (2,))]),
        (
            make_gated_policy("not disagreement <= 0.25 and risk == hi", metric=ERASURE),
            [("quiet", (2, 3, 4, 5, 6, 7)), ("abstention", (3, 5, 7))],
        ),
        (
            make_gated_policy("disagreement > 0.25 or risk == hi", metric=QUORUM),
            [("abstention", (3,)), ("quiet", (3,))],
        ),
        (make_gated_policy("disagreement > 0.25 and disagreement < 0.5", "disagreement >= 0.5"), []),
    ],
)
def test_find_gate_warnings_reports_kind_and_ensemble_sizes(policy, expected):
    assert [(warning.kind, warning.checkers) for warning in find_gate_warnings(policy)] == expected


def test_gate_with_too_many_cases_is_reported_as_unexamined():
    names = [f"v{n}" for n in range(20)]
    condition = " and ".join(f"({name} or not {name})" for name in names[:-1]) + " and v19 and not v19"
    variables = {name: {"type": "boolean"} for name in names}
    (warning,) = find_gate_warnings(
        {"name": "p", "variables": variables, "gates": [{"if": condition, "then": "stop"}]}
    )
    assert warning.kind == "unexamined"


def test_policy_check_prints_the_warnings(tmp_path):
    path = write_file(tmp_path / "p.json", make_metric_policy(ERASURE))
    exit_code, stdout, _ = run_cli("policy", "check", path)
    assert exit_code == 0 and [warning.message in stdout for warning in find_gate_warnings(path)] == [
        True,
        True,
    ]
    strict_result = run_cli("policy", "check", path, "--checkers", 4, "--strict", "--format", "json")
    assert strict_result.exit_code == 1 and [
        warning["kind"] for warning in strict_result.json["warnings"]
    ] == ["quiet"]
    assert run_cli("policy", "check", POLICY, "--strict").exit_code == 0


def test_sweep_svg_in_docs_is_up_to_date():
    script = runpy.run_path(str(ROOT / "docs" / "images" / "sweep.py"))
    assert script["render_svg"]() == (ROOT / "docs" / "images" / "sweep.svg").read_text("utf-8")
