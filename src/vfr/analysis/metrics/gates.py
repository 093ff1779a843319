"""The warnings of `vfr policy check`: gates that can never fire, or do not fire when expected."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from functools import cache
from itertools import pairwise
from typing import Literal, NamedTuple

from vfr.analysis.arguments import check_shape
from vfr.analysis.metrics.matrices import is_enumerable
from vfr.analysis.metrics.reach import list_fact_values
from vfr.core.arithmetic import ReadingValue
from vfr.evaluators.metric import Metric, MetricVariable, get_installed_metrics
from vfr.files.documents import PolicyLike, load_policy
from vfr.policy import Gate, Policy
from vfr.policy.condition import Condition, Negation
from vfr.policy.variables import NumberVariable

type WarningKind = Literal["inadmissible", "never", "abstention", "quiet", "unexamined"]
type OutputWarningKind = Literal["stops-every-edit", "missing-member", "member-type", "editable-member"]
type Bounds = tuple[Fraction | None, Fraction | None]
_MESSAGES: frozendict[WarningKind, str] = frozendict(
    {
        "inadmissible": "cannot be evaluated, as the metric is inadmissible",
        "never": "can never fire, unless a reading is unknown",
        "abstention": "can fire only through abstention, never on a split vote",
        "quiet": "stays quiet when every checker disagrees with every fact",
        "unexamined": "has too many cases to tell whether it can fire",
    }
)
_DEFAULT_ENSEMBLE_SIZES = range(2, 8)
_MAX_CASE_COUNT = 5_000


class PolicyWarning(NamedTuple):
    """A reason why a gate or a variable may not behave as intended."""

    gate: str | None
    kind: WarningKind | OutputWarningKind
    message: str
    variable: str | None = None
    checkers: tuple[int, ...] = ()
    """The ensemble sizes to which the warning applies."""
    unknown_names: tuple[str, ...] = ()
    """The gate's variables and guards that are unknown for an edit."""


class _TooManyCasesError(Exception):
    pass


def find_gate_warnings(policy: PolicyLike, *, checkers: int | None = None) -> list[PolicyWarning]:
    """Return the warnings for the gates of `policy`. Raises InputError if it cannot be loaded.

    `checkers` is the ensemble size for variables that list no checkers. By default, 2 to 7 are checked.
    """
    if checkers is not None:
        check_shape(1, checkers)
    loaded_policy, warnings = load_policy(policy), []
    for gate in loaded_policy.gates:
        try:
            warnings += list(_iter_gate_warnings(loaded_policy, gate, checkers))
        except _TooManyCasesError:
            warnings.append(_make_warning(gate, "unexamined"))
    return warnings


def is_always_fired(policy: Policy, gate: Gate, unknown_names: Collection[str]) -> bool:
    """Return whether `gate` provably fires for all values of the other names, if these are unknown."""
    names = [name for name in gate.variables if name not in unknown_names]
    choices = [(name, _list_sample_values(policy, gate, name, None)) for name in names]
    try:
        return not _has_solution(Negation(gate.condition), choices)
    except _TooManyCasesError:
        return False


def _make_warning(
    gate: Gate, kind: WarningKind, variable: str | None = None, checkers: Sequence[int] = ()
) -> PolicyWarning:
    sizes = " or ".join(", ".join(map(str, checkers)).rsplit(", ", 1))
    scope = f", on {variable} with {sizes} checkers," if variable else ""
    return PolicyWarning(gate.id, kind, f"{gate.id}{scope} {_MESSAGES[kind]}", variable, tuple(checkers))


def _iter_gate_warnings(policy: Policy, gate: Gate, checkers: int | None) -> Iterator[PolicyWarning]:
    if not _is_satisfiable(policy, gate, {}):
        yield _make_warning(gate, "never")
        return
    for name in gate.variables:
        if not isinstance(variable := policy.variables.get(name), MetricVariable):
            continue
        # With any weights, a fact scores from 0, where all agree, to 1, where all disagree.
        metric = get_installed_metrics()["dissent-fraction" if variable.weights else variable.metric]
        size = len(variable.required_checkers) or checkers
        sizes = (
            [size]
            if size
            else list(filter(metric.is_defined_for, _DEFAULT_ENSEMBLE_SIZES)) or [metric.min_checkers]
        )
        sizes_by_kind: dict[WarningKind, list[int]] = {}
        for size in sizes:
            for kind in _iter_warning_kinds(policy, gate, name, metric, size):
                sizes_by_kind.setdefault(kind, []).append(size)
        yield from (
            _make_warning(gate, kind, name, affected_sizes) for kind, affected_sizes in sizes_by_kind.items()
        )


def _iter_warning_kinds(
    policy: Policy, gate: Gate, name: str, metric: Metric, size: int
) -> Iterator[WarningKind]:
    if not metric.is_defined_for(size):
        yield "inadmissible"
        return
    if is_enumerable(metric, size):
        if not _is_satisfiable(policy, gate, {name: _compute_value_range(metric, size, True)}):
            yield "never"
            return
        if not _is_satisfiable(policy, gate, {name: _compute_value_range(metric, size, False)}):
            yield "abstention"
    all_disagree_value = metric.score_matrix(((False,) * size,))
    # With tiered thresholds on one variable, another gate may cover the highest values.
    has_firing_gate = any(
        other_gate.condition.evaluate({name: all_disagree_value}) for other_gate in policy.gates
    )
    if not has_firing_gate and not _is_satisfiable(
        policy, gate, {name: (all_disagree_value, all_disagree_value)}
    ):
        yield "quiet"


@cache
def _compute_value_range(metric: Metric, size: int, has_abstention: bool) -> Bounds:
    """Return the minimum and maximum score of one fact. Means over many facts are dense in that range."""
    values = list_fact_values(metric, size, has_abstention)
    return values[0], values[-1]


def _is_satisfiable(policy: Policy, gate: Gate, bounds: Mapping[str, Bounds]) -> bool:
    """Return whether some values fire `gate`.

    A variable in `bounds` is assigned last and must decide the result, so a dead `or` operand is detected.
    """
    names = sorted(gate.variables, key=lambda name: name in bounds)
    choices = [(name, _list_sample_values(policy, gate, name, bounds.get(name))) for name in names]
    return _has_solution(gate.condition, choices, bounds)


def _has_solution(
    condition: Condition,
    choices: Sequence[tuple[str, Sequence[ReadingValue]]],
    required_names: Collection[str] = (),
) -> bool:
    """Return whether some `choices` make `condition` true, by a depth-first search with pruning.

    A solution must assign all of `required_names`. A name that is not in `choices` stays unknown.
    """
    pending: list[dict[str, ReadingValue]] = [{}]
    for _ in range(_MAX_CASE_COUNT):
        if not pending:
            return False
        assignment = pending.pop()
        result = condition.evaluate(assignment)
        if result and all(name in assignment for name in required_names):
            return True
        if result is None and len(assignment) < len(choices):
            name, values = choices[len(assignment)]
            pending += [assignment | {name: value} for value in values]
    raise _TooManyCasesError


def _list_sample_values(
    policy: Policy, gate: Gate, name: str, bounds: Bounds | None
) -> Sequence[ReadingValue]:
    """Return one value of `name` from each interval on which the gate's comparisons are constant."""
    variable = policy.variables.get(name)
    if variable is None or variable.domain.kind == "boolean":
        return [False, True]
    if variable.domain.kind == "choice":
        return sorted(variable.domain.choices, key=str)
    low, high = bounds or ((0, 1) if isinstance(variable, MetricVariable) else (None, None))
    limits = (variable.min, variable.max) if isinstance(variable, NumberVariable) else (low, high)
    literals = [
        number
        for comparison in gate.condition.iter_comparisons()
        if comparison.variable == name
        for number in comparison.literals
    ]
    boundaries = sorted(
        {Fraction(number) for number in (*literals, *limits) if isinstance(number, Decimal | Fraction | int)}
    )
    values = [
        boundaries[0] - 1,
        *boundaries,
        *((lower + upper) / 2 for lower, upper in pairwise(boundaries)),
        boundaries[-1] + 1,
    ]
    return [
        number
        for number in values
        if (limits[0] is None or number >= limits[0]) and (limits[1] is None or number <= limits[1])
    ]
