"""The bound of `fit` and the alarm of `calibrate`, over many seeded samples. `-rP` prints the results."""

import csv
from decimal import Decimal
from fractions import Fraction
from math import comb, inf
from random import Random
from statistics import fmean, median

import pytest
from hypothesis import given
from hypothesis import strategies as st
from judges import GATE, Judges, fit_equal_weights, make_case
from support import get_public_file

import vfr
from vfr.analysis.binomial import Rate
from vfr.analysis.fitting.bound import Bound, compute_holdout_size, find_bounding_score
from vfr.analysis.fitting.solve import Scorer, Solution, solve_gate
from vfr.analysis.runs.alarm import FALSE_ALARM_RATE, find_first_alarm
from vfr.analysis.runs.truth import Label

BOUND = Bound(Decimal("0.1"), Decimal("0.9"))
PANELS = {
    "equal": Judges([0.2] * 5, abstention_rate=0.1, correlation=0.1),
    "unequal, correlated": Judges([0.05, 0.2, 0.3, 0.4, 0.45], abstention_rate=0.1, correlation=0.4),
    "three judges, many ties": Judges([0.1, 0.25, 0.35], correlation=0.3),
    "three facts to a run": Judges([0.05, 0.15, 0.3], abstention_rate=0.05, correlation=0.3, fact_count=3),
    "no threshold is safe": Judges([0.105, 0.105, 0.105], correlation=1),
}
EPSILON = Fraction(1, 10**9)


def is_consistent_with_limit(rate, limit):
    """Return False only if `rate` is significantly above `limit`, at the 0.001 level."""
    return not Rate(rate.total - rate.hits, rate.total).is_below(1 - limit, 0.001)


@given(st.integers(1, 60), st.integers(50, 99), st.integers(0, 300))
def test_bound_matches_exact_binomial(percent, confidence, run_count):
    bound, rate = Bound(Decimal(percent) / 100, Decimal(confidence) / 100), Fraction(percent, 100)

    def compute_cdf(hits):
        return sum(comb(run_count, k) * rate**k * (1 - rate) ** (run_count - k) for k in range(hits + 1))

    max_wrongful_count, risk = bound.compute_max_wrongful_count(run_count), 1 - Fraction(confidence, 100)
    assert (
        compute_cdf(max_wrongful_count) <= risk + EPSILON
        and compute_cdf(max_wrongful_count + 1) >= risk - EPSILON
    )
    assert (max_wrongful_count >= 0) == (run_count >= bound.compute_min_run_count())
    assert (
        min(run_count, bound.compute_min_run_count()) <= compute_holdout_size(bound, run_count) <= run_count
    )


def test_an_unanswered_spot_check_counts_only_against_the_bound():
    bad_scores = [Fraction(n, 100) for n in range(1, 39)]
    assert [find_bounding_score(BOUND, bad_scores[:n], []) for n in (21, 22, 37, 38)] == [
        -inf,
        bad_scores[0],
        bad_scores[0],
        bad_scores[1],
    ]
    assert find_bounding_score(BOUND, bad_scores, [Fraction(0)]) == bad_scores[0]
    assert find_bounding_score(BOUND, bad_scores, [Fraction(0)] * 2) == 0
    assert find_bounding_score(BOUND, bad_scores, [Fraction(1)] * 100) == bad_scores[1]


def simulate_fits(judges, sample_count, is_answered=lambda case, random: True):
    """Return the bound's violation rate, and the mean cleared share of good runs: fitted, and unweighted."""
    violation_count, fitted_shares, equal_shares = 0, [], []
    for seed in range(sample_count):
        random = Random(seed)
        cases = judges.generate_cases(random, good=200, bad=130)
        weights, bounding_score = fit_equal_weights(cases, BOUND)
        equal_shares.append(judges.compute_cleared_share(weights, bounding_score - EPSILON, True))
        cases = [
            case if is_answered(case, random) else case._replace(label=Label(None, True)) for case in cases
        ]
        solution = solve_gate(cases, GATE, BOUND, seed)
        gate = (
            (solution.fitted_weights.weights, solution.threshold)
            if isinstance(solution, Solution)
            else (weights, -1)
        )
        violation_count += judges.compute_cleared_share(*gate, False) > BOUND.max_wrongful
        fitted_shares.append(judges.compute_cleared_share(*gate, True))
    print(f"violated in {violation_count} of {sample_count}; clears {fmean(fitted_shares):.1%},", end=" ")
    print(f"dissent-fraction {fmean(equal_shares):.1%}")
    return Rate(violation_count, sample_count), fmean(fitted_shares), fmean(equal_shares)


@pytest.mark.parametrize("sample_count", [8, pytest.param(300, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", PANELS)
def test_bound_violation_rate_is_within_confidence(name, sample_count):
    violation_rate, fitted_share, equal_share = simulate_fits(PANELS[name], sample_count)
    assert is_consistent_with_limit(violation_rate, 0.1)
    if sample_count > 100:
        assert fitted_share > equal_share - 0.03


@pytest.mark.slow
def test_bound_holds_when_wrongful_spot_checks_are_unanswered():
    def is_answered(case, random):
        is_first_judge_agreeing = case.dissent_counts.counts[0] == (0, 0)
        return case.label.should_proceed or not is_first_judge_agreeing or random.random() < 0.3

    violation_rate, fitted_share, _ = simulate_fits(
        Judges([0.15, 0.3, 0.35, 0.4], abstention_rate=0.05), 300, is_answered
    )
    assert is_consistent_with_limit(violation_rate, 0.1) and fitted_share > 0.3


@pytest.mark.slow
def test_llmbar_fit_clears_40_percent_and_triple_dissent_fraction():
    answers = vfr.read_answers(get_public_file("data/llmbar/all-answers.csv"))
    with get_public_file("data/llmbar/all-truth.csv").open() as file:
        truth = {row["run"]: row["should_proceed"] == "true" for row in csv.DictReader(file)}
    rows = zip(answers.facts, answers.answers, strict=True)
    cases = [make_case(id, answers.checkers, [row], truth[id]) for id, row in rows]

    def compute_cleared_share(group, weights, threshold, label):
        scorer = Scorer(GATE, weights)
        return fmean(scorer.is_cleared(case, threshold) for case in group if truth[case.id] is label)

    split_count, results = 500, {"fit": [], "dissent-fraction": []}
    for seed in range(split_count):
        shuffled_cases = Random(seed).sample(cases, len(cases))
        test_cases, training_cases = shuffled_cases[: len(cases) // 4], shuffled_cases[len(cases) // 4 :]
        weights, bounding_score = fit_equal_weights(training_cases, BOUND)
        solution = solve_gate(training_cases, GATE, BOUND, seed)
        fitted_gate = (
            (solution.fitted_weights.weights, solution.threshold)
            if isinstance(solution, Solution)
            else (weights, -1)
        )
        for name, gate in (("fit", fitted_gate), ("dissent-fraction", (weights, bounding_score - EPSILON))):
            wrongful = compute_cleared_share(test_cases, *gate, False)
            results[name].append(
                (
                    compute_cleared_share(test_cases, *gate, True),
                    wrongful,
                    wrongful > 0.1,
                    compute_cleared_share(cases, *gate, False) > 0.1,
                )
            )
    means = {name: [*map(fmean, zip(*rows, strict=True))] for name, rows in results.items()}
    for name, (good_share, bad_share, test_violation_rate, overall_violation_rate) in means.items():
        print(f"{name} clears {good_share:.1%} of good and {bad_share:.1%} of bad outputs.", end=" ")
        print(f"Over 10% in {test_violation_rate:.1%} of test quarters,", end=" ")
        print(f"and on all items after {overall_violation_rate:.1%} of splits.")
    good_share, bad_share, _, violation_rate = means["fit"]
    assert good_share >= 0.4 and good_share >= 3 * means["dissent-fraction"][0]
    assert bad_share <= 0.1 and violation_rate <= 0.1


def generate_outcomes(random, rates):
    """Generate spot check outcomes, of which one in five is for a run that should be held."""
    return (random.random() < rate if random.random() < 0.2 else None for rate in rates)


@pytest.mark.parametrize(
    ("ledger_count", "check_count"), [(60, 500), pytest.param(1000, 5000, marks=pytest.mark.slow)]
)
def test_false_alarm_rate_is_bounded_under_continuous_monitoring(ledger_count, check_count):
    alarms = [
        find_first_alarm(0.1, generate_outcomes(Random(seed), [0.1] * check_count))
        for seed in range(ledger_count)
    ]
    false_alarm_rate = Rate(ledger_count - alarms.count(None), ledger_count)
    print(f"false alarms at the bound: {false_alarm_rate.hits} of {ledger_count}, {check_count} checks each")
    assert is_consistent_with_limit(false_alarm_rate, FALSE_ALARM_RATE)


@pytest.mark.parametrize("ledger_count", [9, pytest.param(200, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("rate", "compliant_count", "max_median_delay"),
    [(0.2, 0, 1500), (0.3, 0, 400), (0.5, 0, 120), (0.3, 2000, 700)],
)
def test_alarm_delay_is_bounded_after_long_compliant_history(
    rate, compliant_count, max_median_delay, ledger_count
):
    rates = [0.05] * compliant_count + [rate] * 10_000
    delays = [
        find_first_alarm(0.1, generate_outcomes(Random(seed), rates)) + 1 - compliant_count
        for seed in range(ledger_count)
    ]
    print(f"delay at {rate:.0%} after {compliant_count} checks: median {median(delays)}, max {max(delays)}")
    assert min(delays) > 0 and median(delays) <= max_median_delay
