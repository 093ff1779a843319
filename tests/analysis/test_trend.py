import math
from datetime import UTC, datetime, timedelta
from fractions import Fraction

import pytest
from evaluator_inputs import BASIS, make_policy
from support import make_metric_policy, parse_matrix, replace_once, run_cli

import vfr

POLICY = {"name": "op", "variables": {"v": {"type": "number"}}, "gates": [{"if": "v > 1000", "then": "stop"}]}
START = datetime(2026, 11, 2, 9, tzinfo=UTC)


def record_steps(*steps, hours=24, policy=POLICY, name="v"):
    """Record runs `hours` apart. Each of `steps` is one reading, or a list of readings."""
    return [
        vfr.record(
            {"started": START + timedelta(hours=hours * index), "readings": {name: value}},
            policy=policy,
            to="tracks/",
        )
        for index, step in enumerate(steps)
        for value in (step if isinstance(step, list) else [step])
    ]


def compute_series(*steps, hours=24, **options):
    (series,) = vfr.trend(record_steps(*steps, hours=hours), "v", **options).series
    return series


def test_rate_and_acceleration_are_backward_differences():
    series = compute_series(0, [0.5, 1.5], 4, 9, hours=2, step="2h", sigma=3)
    assert [step.rate for step in series.steps] == [None, 0.5, 1.5, 2.5]
    assert [step.acceleration for step in series.steps] == [None, None, 0.5, 0.5]
    assert series.steps[0].start == START.replace(hour=8)
    expected = (math.sqrt(2) * 3 / 2, math.sqrt(6) * 3 / 4)
    assert (float(series.rate_sd), float(series.acceleration_sd)) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(("rho", "rate", "acceleration"), [(0.5, 1, 2.5), (1, 0, 0), (-1, 4, 16)])
def test_error_correlation_scales_standard_deviations(rho, rate, acceleration):
    series = compute_series(1, sigma=1, correlation=rho)
    assert (float(series.rate_sd) ** 2, float(series.acceleration_sd) ** 2) == pytest.approx(
        (rate, acceleration)
    )


def test_sigma_is_estimated_only_from_steps_with_several_runs():
    assert compute_series(1, 2, 3).sigma is None
    assert compute_series([1, 3], [5, 7]).sigma == 1


def test_an_empty_step_is_a_gap_and_an_unknown_value_is_not_a_zero():
    result = vfr.trend(record_steps(1, 2, None, 4, 5), "v")
    assert [(step.mean, step.rate) for step in result.series[0].steps] == [
        (1, None),
        (2, 1),
        (None, None),
        (4, None),
        (5, 1),
    ]
    assert (result.without_value, result.series[0].forecasts) == (1, [])


def test_forecasts_are_scored_against_no_change():
    assert compute_series(0, 1, 4, 9, 16).forecasts == [("rate", 3, 2, 5), ("acceleration", 2, 0, 6)]
    assert not any(forecast.beats_baseline for forecast in compute_series(1, 1, 1, 1).forecasts)


def test_cli_reports_forecast_that_does_not_beat_baseline():
    record_steps(1, 3, 1, 3, [], 1)
    result = run_cli("trend", "tracks", "--variable", "v")
    assert result.exit_code == 0 and "gap" in result.stdout
    (series,) = run_cli("trend", "tracks", "--variable", "v", "--format", "json").json["series"]
    rate = series["forecasts"][0]
    assert (rate["method"], rate["error"], rate["no_change_error"], rate["better"]) == ("rate", 4, 2, False)


def test_bases_weights_and_metrics_are_never_mixed():
    for basis, weights in ((BASIS, [1, 0]), (BASIS, [2, 0]), (BASIS | {"model": "other"}, [1, 0])):
        record_steps(
            {"basis": basis, "vector": [3, 4]}, policy=make_policy("projection", basis=basis, weights=weights)
        )
    result = run_cli("trend", "tracks", "--variable", "v", "--format", "json")
    assert sorted(series["steps"][0]["mean"] for series in result.json["series"]) == [3, 3, 6]
    for metric in ("dissent-fraction", "erasure-aware-undecodable"):
        record_steps({"answers": parse_matrix("TTF")}, policy=make_metric_policy(metric), name="disagreement")
    assert [series.steps[0].mean for series in vfr.trend("tracks", "disagreement").series] == [
        Fraction(1, 3),
        0,
    ]


def test_track_that_fails_verification_is_excluded(tmp_path):
    *_, last_track = record_steps(1, 2, 2000)
    (path,) = (path for path in (tmp_path / "tracks").iterdir() if last_track.run.id in path.read_text())
    path.write_text(replace_once(path.read_text(), "vfr:value 2000.0", "vfr:value 3.0"))
    result = run_cli("trend", "tracks", "--variable", "v", "--format", "json")
    assert (result.exit_code, result.json["left_out"], len(result.json["series"][0]["steps"])) == (1, 1, 2)
    assert run_cli("trend", path, "--variable", "v").exit_code == 1


def test_a_number_too_large_for_a_double_is_printed():
    record_steps(10**350, 1)
    assert (
        run_cli("trend", "tracks", "--variable", "v", "--format", "json").json["series"][0]["steps"][1][
            "mean"
        ]
        == 1
    )
    assert run_cli("trend", "tracks", "--variable", "v").exit_code == 0


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (["--variable", "w"], "no Track has a numeric variable 'w'"),
        (["--step", "0d"], "invalid step '0d': expected a positive integer"),
        (["--step", "1s"], "use a longer step"),
        (["--sigma", "-1"], "sigma must be at least 0, not -1"),
        (["--sigma", "nan"], "finite"),
        (["--correlation", "2"], "from -1 to 1"),
    ],
)
def test_invalid_options_are_rejected(options, expected_message):
    record_steps(1, 2, 3)
    result = run_cli("trend", "tracks", *(() if "--variable" in options else ("--variable", "v")), *options)
    assert (result.exit_code, expected_message in result.stderr) == (2, True)
