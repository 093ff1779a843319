"""Check each metric's declared properties against its implementation, on every small matrix."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import cache
from itertools import chain, product
from math import comb
from typing import Any, Literal, NamedTuple

from vfr.analysis.arguments import MetricIds, resolve_metrics
from vfr.analysis.metrics.compare import MetricDefinition, metrics
from vfr.analysis.metrics.matrices import AnswerRows, format_matrix, iter_matrices, parse_matrix
from vfr.core.errors import MetricError
from vfr.core.formatting import format_truncated
from vfr.core.progress import report_progress
from vfr.core.rules import Finding
from vfr.evaluators.metric import CheckerWeight, Metric, bind_weights, get_installed_metrics
from vfr.evaluators.metric.builtin import AnswerRow
from vfr.verification.check import check_binding

type ProofOutcome = Literal["passed", "failed", "cantTell"]
# Smallest first, so that the first counterexample is minimal. Up to three checkers, a count of pairs is
# indistinguishable from a count of checkers, so wider matrices of at most 9 cells are included.
MATRIX_SHAPES = sorted(
    (
        (fact_count, checker_count)
        for fact_count, checker_count in product(range(1, 4), range(1, 7))
        if fact_count * checker_count <= 9
    ),
    key=lambda shape: (shape[0] * shape[1], shape),
)
# (disagree, cannot_tell) per checker. The second is part of the first, equal to it, and zero.
_TRIAL_WEIGHTS = ((7, 2), (3, 3), (13, 0), (0, 0), (6, 1), (2, 1))
_DENOMINATORS: frozendict[str, Callable[[int, int], int]] = frozendict(
    facts=lambda fact_count, _: fact_count,
    factsTimesCheckers=lambda fact_count, checker_count: fact_count * checker_count,
    factsTimesPairs=lambda fact_count, checker_count: fact_count * max(1, comb(checker_count, 2)),
    factsTimesWeights=lambda fact_count, checker_count: (
        fact_count * sum(weight for weight, _ in _TRIAL_WEIGHTS[:checker_count])
    ),
)
_TOLERANCE = 1e-9  # the values of a metric that returns floats are rounded


class PropertyCheck(NamedTuple):
    """One property of a metric: its declared value, and the value observed in the implementation."""

    property: str
    declared: bool | str
    observed: bool | str
    counterexample: str | None = None
    """A smallest matrix on which the property does not hold."""


class MetricProof(NamedTuple):
    """The checks of one metric, and how many matrices they covered."""

    metric: str
    matrices: int
    property_checks: tuple[PropertyCheck, ...]

    @property
    def outcome(self) -> ProofOutcome:
        """Whether the model and the implementation agree. `cantTell` if no small matrix is admissible."""
        if any(check.declared != check.observed for check in self.property_checks):
            return "failed"
        return "passed" if self.property_checks else "cantTell"


@dataclass(frozen=True)
class MetricProofs:
    """The result of `prove`. Truthy only if the model and the implementation agree for every metric."""

    binding: tuple[Finding, ...]
    """Mismatches between definitions and implementations. If there are any, no property is checked."""
    proofs: tuple[MetricProof, ...]

    @property
    def outcome(self) -> ProofOutcome:
        """The worst outcome among the binding check and the metrics."""
        outcomes = {proof.outcome for proof in self.proofs}
        if self.binding or "failed" in outcomes:
            return "failed"
        return "cantTell" if "cantTell" in outcomes else "passed"

    def __bool__(self) -> bool:
        return self.outcome == "passed"


def prove(metric: MetricIds = None) -> MetricProofs:
    """Check the codomain, the five attributes and the worked examples of each metric on every small matrix.

    Args:
        metric: One metric id or several. The default is every installed metric.

    Returns:
        A result that is truthy only if every check passes. `outcome` is `passed`, `failed` or `cantTell`.
        `binding` has the findings of the binding rules. `proofs` has, per metric, its `outcome`, the number
        of `matrices`, and `property_checks` with `property`, `declared`, `observed` and `counterexample`.

    Raises:
        InputError: A metric is not installed.
    """
    implementations = resolve_metrics(metric)
    if binding := tuple(check_binding()):
        return MetricProofs(binding, ())
    proofs = []
    for implementation, definition in zip(
        implementations, metrics([implementation.id for implementation in implementations]), strict=True
    ):
        proofs.append(_prove_metric(implementation, definition))
        report_progress(len(proofs), len(implementations))
    return MetricProofs((), tuple(proofs))


def _prove_metric(metric: Metric, definition: MetricDefinition) -> MetricProof:
    table = _ValueTable(metric)
    try:
        table.compute_values()
        property_checks = tuple(_iter_property_checks(table, definition)) if table.values else ()
    except MetricError as error:
        property_checks = (PropertyCheck("codomain", True, False, str(error)),)
    return MetricProof(metric.id, len(table.values), property_checks)


def _iter_property_checks(table: _ValueTable, definition: MetricDefinition) -> Iterator[PropertyCheck]:
    yield PropertyCheck("codomain", True, True)
    has_weights = table.metric.needs_weights
    denominator_names = (name for name in _DENOMINATORS if has_weights or name != "factsTimesWeights")
    denominators = {name: table.find_denominator_mismatch(name) for name in denominator_names}
    yield _check_enum_property("denominator", definition.denominator, denominators, {"facts"})
    null_policies = {
        "punitive": table.find_value_change(_convert_nulls_to_dissent),
        "erasure": table.find_value_change(_erase_nulls)
        or table.find_value_change(_convert_nulls_to_consensus),
        "quorumBlocking": table.find_value_decrease({True: None, False: None}),
    }
    if has_weights:
        null_policies["weighted"] = table.find_value_decrease({True: None, None: False})
    yield _check_enum_property("null policy", definition.null_policy, null_policies, {"punitive", "erasure"})
    yield _check_boolean_property(
        "monotone in dissent", definition.monotone_in_dissent, table.find_value_decrease({True: False})
    )
    yield _check_boolean_property("saturates", definition.saturates, table.find_unsaturated_matrix())
    yield _check_boolean_property(
        "ensemble-size invariant", definition.ensemble_size_invariant, table.find_size_dependence()
    )
    if table.metric.symmetric:
        yield _check_boolean_property(
            "symmetric", True, table.find_value_change(lambda row: tuple(sorted(row, key=str)))
        )
    if has_weights:
        yield _check_boolean_property(
            "dissent-fraction at equal weights", True, table.find_dissent_fraction_mismatch()
        )
    if definition.worked_examples:
        errors = (_check_worked_example(table.metric, example) for example in definition.worked_examples)
        yield _check_boolean_property("worked examples", True, next(filter(None, errors), None))


def _check_boolean_property(name: str, declared: bool, counterexample: str | None) -> PropertyCheck:
    return PropertyCheck(name, declared, counterexample is None, counterexample)


def _check_enum_property(
    name: str, declared: str, counterexamples: dict[str, str | None], specific_kinds: set[str]
) -> PropertyCheck:
    """Check an enumerated property. If several kinds match, one of `specific_kinds` must be declared."""
    matching_kinds = [kind for kind, counterexample in counterexamples.items() if not counterexample]
    matching_kinds = (
        [kind for kind in matching_kinds if kind in specific_kinds] or matching_kinds or ["other"]
    )
    return PropertyCheck(
        name,
        declared,
        declared if declared in matching_kinds else matching_kinds[0],
        counterexamples.get(declared),
    )


class _ValueTable:
    """A metric's value on every small admissible matrix. Each `find_` method returns a counterexample."""

    def __init__(self, metric: Metric) -> None:
        self.metric = metric
        self.values: dict[AnswerRows, float] = {}
        self._get_bound_metric = cache(self._bind_metric)

    def _bind_metric(self, checker_count: int, copy_count: int) -> Metric:
        return _bind_weight_pairs(self.metric, _TRIAL_WEIGHTS[: checker_count // copy_count] * copy_count)

    def score_matrix(self, matrix: AnswerRows, copy_count: int = 1) -> Fraction:
        """Score a matrix in which the checkers, with their weights, are repeated `copy_count` times."""
        return self._get_bound_metric(len(matrix[0]), copy_count).score_matrix(matrix)

    def compute_values(self) -> None:
        for matrix in chain.from_iterable(
            iter_matrices(*shape) for shape in MATRIX_SHAPES if self.metric.is_defined_for(shape[1])
        ):
            self.values[matrix] = float(self.score_matrix(matrix))

    def find_denominator_mismatch(self, denominator: str) -> str | None:
        for matrix, value in self.values.items():
            divisor = _DENOMINATORS[denominator](len(matrix), len(matrix[0]))
            if abs(value * divisor - round(value * divisor)) > _TOLERANCE:
                return f"{self._format_scores(matrix)}, which is not a count out of {divisor}"
        return None

    def find_value_change(self, transform: Callable[[AnswerRow], AnswerRow]) -> str | None:
        transformed_rows = {row: transform(row) for row in set(chain.from_iterable(self.values))}
        for matrix, value in self.values.items():
            changed_matrix = tuple(map(transformed_rows.__getitem__, matrix))
            if abs(self.values.get(changed_matrix, value) - value) > _TOLERANCE:
                return self._format_scores(matrix, changed_matrix)
        return None

    def find_value_decrease(self, replacements: dict[bool | None, bool | None]) -> str | None:
        """Find a matrix in which changing one answer lowers the value."""
        neighbors = {
            row: [
                (*row[:i], replacements[cell], *row[i + 1 :])
                for i, cell in enumerate(row)
                if cell in replacements
            ]
            for row in set(chain.from_iterable(self.values))
        }
        for matrix, value in self.values.items():
            for index, row in enumerate(matrix):
                for changed_row in neighbors[row]:
                    if (
                        self.values[changed_matrix := (*matrix[:index], changed_row, *matrix[index + 1 :])]
                        < value
                    ):
                        return self._format_scores(matrix, changed_matrix)
        return None

    def find_unsaturated_matrix(self) -> str | None:
        all_disagree_matrices = (
            ((False,) * checker_count,) * fact_count for fact_count, checker_count in MATRIX_SHAPES
        )
        return next(
            (
                self._format_scores(matrix)
                for matrix in all_disagree_matrices
                if self.values.get(matrix, 1) != 1
            ),
            None,
        )

    def find_size_dependence(self) -> str | None:
        inadmissible_example = None
        for matrix, value in self.values.items():
            doubled_matrix = tuple([row + row for row in matrix])
            is_admissible = self.metric.is_defined_for(len(doubled_matrix[0]))
            if not is_admissible:
                inadmissible_example = (
                    inadmissible_example
                    or f"{self._format_scores(matrix)}, but {format_matrix(doubled_matrix)} is inadmissible"
                )
            # An implementation may raise for an inadmissible size. If it does not, its value is the example.
            with suppress(*(() if is_admissible else (MetricError,))):
                if abs(float(self.score_matrix(doubled_matrix, 2)) - value) > _TOLERANCE:
                    doubled_score = self._format_scores(doubled_matrix, copy_count=2)
                    return f"{self._format_scores(matrix)}, but {doubled_score}"
        return inadmissible_example

    def find_dissent_fraction_mismatch(self) -> str | None:
        dissent_fraction = get_installed_metrics()["dissent-fraction"]
        equal_weight_metrics = {
            checker_count: _bind_weight_pairs(self.metric, [(1, 1)] * checker_count)
            for _, checker_count in MATRIX_SHAPES
        }
        for matrix in self.values:
            if (
                value := equal_weight_metrics[len(matrix[0])].score_matrix(matrix)
            ) != dissent_fraction.score_matrix(matrix):
                return f"{format_matrix(matrix)} gives {value}, not {dissent_fraction.score_matrix(matrix)}"
        return None

    def _format_scores(self, *matrices: AnswerRows, copy_count: int = 1) -> str:
        return ", but ".join(
            f"{format_matrix(matrix)} gives {self.score_matrix(matrix, copy_count)}" for matrix in matrices
        )


def _bind_weight_pairs(metric: Metric, pairs: Iterable[Sequence[int | str]]) -> Metric:
    """Bind (disagree, cannot_tell) `pairs` to `metric`, if it needs weights. Raises ValueError."""
    weights = tuple(
        CheckerWeight(disagree=Decimal(disagree_weight), cannot_tell=Decimal(cannot_tell_weight))
        for disagree_weight, cannot_tell_weight in pairs
    )
    return bind_weights(metric, weights) if metric.needs_weights else metric


def _convert_nulls_to_dissent(row: AnswerRow) -> AnswerRow:
    return tuple(map(bool, row))


def _erase_nulls(row: AnswerRow) -> AnswerRow:
    return tuple(cell for cell in row if cell is not None)


def _convert_nulls_to_consensus(row: AnswerRow) -> AnswerRow:
    """Replace each null by the other checkers' answer, if they are unanimous."""
    definite_answers = _erase_nulls(row)
    return definite_answers[:1] * len(row) if len(set(definite_answers)) == 1 else row


def _check_worked_example(metric: Metric, example: str) -> str | None:
    text, _, expected_text = example.partition("=")
    text, _, weights = text.partition("with")
    try:
        metric = _bind_weight_pairs(metric, (pair.split(":") for pair in weights.split()))
        matrix: Any = parse_matrix(text).answers
        expected = Fraction(expected_text)
    except ValueError, ArithmeticError:
        return f"{format_truncated(example)} is not of the form TTF TF_ = 1/2"
    value = metric.score_matrix(matrix)
    return (
        f"{format_matrix(matrix)} gives {value}, not {expected}"
        if abs(value - expected) > _TOLERANCE
        else None
    )
