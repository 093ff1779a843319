"""Fit checker weights, and drop redundant checkers. The only module that needs NumPy and SciPy.

The weights are the coefficients of a ridge logistic regression, constrained to be non-negative.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import bdtr, expit

from vfr.analysis.binomial import Rate
from vfr.analysis.fitting.cases import DissentCounts, Weights

type Array = NDArray[np.float64]
MAX_WEIGHT, MIN_WEIGHT = 100, 1
"""MIN_WEIGHT is above 0 to break ties: a run that ties with one that must be held is held too."""
_RIDGE_PENALTY = 2
_MAX_RELATIVE_LOSS = 0.005  # the share of cleared good runs that dropping a checker may cost
# With fewer bad runs, a checker is dropped only if its absences hold at least this share of good runs.
_MIN_BAD_RUN_COUNT, _MIN_SMALL_SAMPLE_GAIN = 20, 0.05


class TrainingExample(NamedTuple):
    """One labelled run in the training set."""

    dissent_counts: DissentCounts
    should_proceed: bool
    is_unbiased: bool


class FittedWeights(NamedTuple):
    """The weights of the checkers that were not dropped."""

    weights: Weights
    worth: dict[str, float]
    """For each checker, an estimate of the share of good runs that clear with it and not without it."""


def fit_weights(
    examples: Iterable[TrainingExample],
    checkers: Sequence[str],
    max_wrongful_rate: Rate,
    fixed_wrongful_rate: Rate,
) -> FittedWeights:
    """Fit weights for `checkers`, then try dropping each one, lightest first (backward elimination).

    `max_wrongful_rate` is how many holdout runs the bound allows to clear. `fixed_wrongful_rate` is how many
    bad runs clear, among those omitted from `examples` because the threshold does not affect them.
    """
    table = _TrainingTable(Counter(examples), checkers)
    weights, bad_probabilities = table.fit_regression(list(range(len(checkers))))
    cleared_share = best_share = table.estimate_cleared_share(
        weights, bad_probabilities, max_wrongful_rate, fixed_wrongful_rate
    )
    has_enough_bad_runs = table.run_counts @ table.is_bad >= _MIN_BAD_RUN_COUNT
    worth = {}
    for column in sorted(weights, key=weights.__getitem__):
        reduced_weights = {
            other_column: weight for other_column, weight in weights.items() if other_column != column
        }
        # Refitting lets a correlated checker compensate, but can also round two weights to a tie.
        alternatives = (
            [reduced_weights, table.fit_regression(list(reduced_weights))[0]] if reduced_weights else []
        )
        scored_alternatives = (
            (
                table.estimate_cleared_share(
                    alternative, bad_probabilities, max_wrongful_rate, fixed_wrongful_rate
                ),
                alternative,
            )
            for alternative in alternatives
        )
        reduced_share, reduced_weights = max(scored_alternatives, key=itemgetter(0), default=(0, {}))
        worth[checkers[column]] = cleared_share - reduced_share
        if reduced_share > (
            best_share * (1 - _MAX_RELATIVE_LOSS)
            if has_enough_bad_runs
            else best_share + _MIN_SMALL_SAMPLE_GAIN
        ):
            weights, cleared_share, best_share = (
                reduced_weights,
                reduced_share,
                max(best_share, reduced_share),
            )
    return FittedWeights({checkers[column]: weights[column] for column in sorted(weights)}, worth)


class _TrainingTable:
    """One row per distinct example, with two features per checker: the shares not agreed and disagreed."""

    def __init__(self, examples: Counter[TrainingExample], checkers: Sequence[str]) -> None:
        self.shares: Array = np.full((len(examples), len(checkers), 2), np.nan)
        columns = {name: column for column, name in enumerate(checkers)}
        for row, ((fact_count, names, counts), _, _) in enumerate(examples):
            for name, (disagree_count, cannot_tell_count) in zip(names, counts, strict=True):
                if name in columns:
                    self.shares[row, columns[name]] = (
                        (disagree_count + cannot_tell_count) / fact_count,
                        disagree_count / fact_count,
                    )
        self.run_counts: Array = np.array(list(examples.values()), float)
        self.is_bad: Array = np.array([not example.should_proceed for example in examples], float)
        self.is_unbiased: Array = np.array([example.is_unbiased for example in examples], float)

    def fit_regression(self, columns: list[int]) -> tuple[dict[int, tuple[int, int]], Array]:
        """Return integer weights for the checkers in `columns`, and each row's probability of being bad."""
        equal_weights = dict.fromkeys(columns, (MIN_WEIGHT, MIN_WEIGHT))
        if not 0 < self.is_bad.sum() < len(self.is_bad):
            return equal_weights, self.is_bad
        features = self._normalize_features(columns)

        def compute_loss(parameters: Array) -> tuple[float, Array]:
            slopes = parameters[1:]
            log_odds = features @ slopes + parameters[0]
            residuals = self.run_counts * (expit(log_odds) - self.is_bad)
            log_loss = self.run_counts @ (np.logaddexp(0, log_odds) - self.is_bad * log_odds)
            gradient = np.append(residuals.sum(), residuals @ features + _RIDGE_PENALTY * slopes)
            return log_loss + _RIDGE_PENALTY / 2 * slopes @ slopes, gradient

        parameter_bounds = [(None, None)] + [(0, None)] * features.shape[1]
        coefficients = minimize(
            compute_loss,
            np.zeros(len(parameter_bounds)),
            jac=True,
            method="L-BFGS-B",
            bounds=parameter_bounds,
        ).x
        bad_probabilities = expit(features @ coefficients[1:] + coefficients[0])
        # The disagree weight is the cannot-tell weight plus an increment, so each slope is only bounded by 0.
        slopes = coefficients[1:].reshape(-1, 2).cumsum(axis=1)
        if not slopes.any():
            return equal_weights, bad_probabilities
        integer_weights = (
            np.maximum(np.rint(slopes * MAX_WEIGHT / slopes.max()), MIN_WEIGHT).astype(int).tolist()
        )
        return {
            column: (disagree_weight, cannot_tell_weight)
            for column, (cannot_tell_weight, disagree_weight) in zip(columns, integer_weights, strict=True)
        }, bad_probabilities

    def _normalize_features(self, columns: list[int]) -> Array:
        """Center each feature, impute absences with the mean, and scale all by one standard deviation."""
        shares, run_counts = self.shares[:, columns], self.run_counts[:, None, None]
        answered_counts = np.maximum((run_counts * ~np.isnan(shares)).sum(axis=0), 1)
        centered_shares = np.nan_to_num(shares - np.nansum(run_counts * shares, axis=0) / answered_counts)
        standard_deviation = np.sqrt(
            np.average((centered_shares[:, :, 0] ** 2).mean(axis=1), weights=self.run_counts)
        )
        features: Array = centered_shares.reshape(len(centered_shares), -1) / (2 * standard_deviation or 1)
        return features

    def estimate_cleared_share(
        self,
        weights: dict[int, tuple[int, int]],
        bad_probabilities: Array,
        max_wrongful_rate: Rate,
        fixed_wrongful_rate: Rate,
    ) -> float:
        """Estimate the share of good runs that clear at the threshold that the bound will select.

        Rows are weighted by `bad_probabilities`, which have much less variance than the labels.
        """
        slopes = np.array(
            [
                (cannot_tell_weight, disagree_weight - cannot_tell_weight)
                for disagree_weight, cannot_tell_weight in weights.values()
            ],
            float,
        )
        scores = (self.shares[:, list(weights)] * slopes).sum(axis=(1, 2)).round(9)
        good_counts, bad_counts = (
            self.run_counts * self.is_unbiased * probabilities
            for probabilities in (1 - bad_probabilities, bad_probabilities)
        )
        has_score = ~np.isnan(scores)
        if not good_counts[has_score].any():
            return 0
        ranks = np.unique(scores[has_score], return_inverse=True)[1]
        wrongful_counts = np.bincount(ranks, bad_counts[has_score]).cumsum() + fixed_wrongful_rate.hits
        rates = np.minimum(
            wrongful_counts / (bad_counts[has_score].sum() + fixed_wrongful_rate.total or 1), 1
        )
        return float(
            np.bincount(ranks, good_counts[has_score])
            @ bdtr(max_wrongful_rate.hits, max_wrongful_rate.total, rates)
            / good_counts.sum()
        )
