"""Validate a run's names against its policy, and apply the policy's defaults."""

from collections.abc import Collection, Iterable, Sequence

from vfr.core.errors import InvalidFieldError
from vfr.core.formatting import format_truncated
from vfr.evaluators.base import Evaluator, Reading, Variable
from vfr.policy import Policy
from vfr.run import Review, Run


def apply_policy_defaults(policy: Policy, run: Run) -> Run:
    """Return `run` with the defaults of `policy`. Raises InvalidFieldError if it does not match `policy`."""
    _require_declared_names(run.readings, policy.variables, "variable", "readings")
    _require_declared_names(run.guards, policy.guard_phases, "guard", "guards")
    require_known_gates(policy, run.reviews)
    readings = {}
    for name, reading in run.readings.items():
        if type(reading) is Reading and reading.value is None and reading.call is None:
            continue  # null is equivalent to a missing key
        if reading.call and name in policy.output_variables:
            raise InvalidFieldError("is read from the output, so it takes no `call`", ("readings", name))
        try:
            readings[name] = _apply_variable_defaults(policy.variables[name], reading)
        except ValueError as error:
            raise InvalidFieldError(str(error), ("readings", name)) from None
    return run.model_copy(update={"readings": readings})


def require_known_gates(policy: Policy, reviews: Sequence[Review]) -> None:
    """Raise InvalidFieldError if a review names a gate that `policy` does not have."""
    for index, review in enumerate(reviews):
        _require_declared_names(review.gates, policy.gate_ids, "gate", "reviews", index, "gates")


def _apply_variable_defaults(variable: Variable, reading: Reading) -> Reading:
    if not isinstance(variable, Evaluator):
        if type(reading) is not Reading:
            raise ValueError(f"is supplied, not derived, so it takes a value and no `{reading.keyword}`")
        return reading
    if isinstance(reading, variable.input):
        completed_reading: Reading = variable.apply_defaults(reading)
        return completed_reading
    if type(reading) is Reading and reading.value is None:
        return reading  # no input, for example because the call failed
    raise ValueError(
        f"is derived by the {variable.keyword} evaluator, so it needs `{variable.input.keyword}`"
    )


def _require_declared_names(
    names: Iterable[str], declared_names: Collection[str], noun: str, *path: str | int
) -> None:
    for name in names:
        if name not in declared_names:
            formatted_names = ", ".join(declared_names) or "none"
            raise InvalidFieldError(
                f"the policy has no {noun} {format_truncated(name)}; it has {formatted_names}", (*path, name)
            )
