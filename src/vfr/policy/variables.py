"""Supplied variables, and the parser that selects a variable's class."""

import re
from abc import abstractmethod
from collections.abc import Iterator
from decimal import Decimal
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from vfr.core.arithmetic import ReadingValue
from vfr.core.canonical_json import validate_pointer
from vfr.core.causes import Cause
from vfr.core.errors import InvalidFieldError
from vfr.core.formatting import format_value
from vfr.core.model import Number, OneOf, Scalar, Term, Text, Unmapped
from vfr.core.text import describe_near_match
from vfr.evaluators import causes, evaluators
from vfr.evaluators.base import Domain, Variable


class SuppliedVariable(Variable):
    """A variable whose value the caller supplies, or that is read from the output."""

    pointer: Annotated[
        Annotated[Text, AfterValidator(validate_pointer)] | None,
        Field(alias="from"),
        Term("outputPointer", key="from", since=3),
    ] = None
    """The JSON Pointer at which the value is read from the output, and again from each edit."""

    @model_validator(mode="after")
    def _validate_source(self) -> Self:
        if self.pointer and self.survives_edit:
            raise InvalidFieldError("cannot be used with `from`, which reads each edit", ("survives_edit",))
        return self

    @property
    def measure(self) -> str:
        """The pointer, if there is one: different members of the output are different quantities."""
        return f"from {self.pointer}" if self.pointer else super().measure

    @abstractmethod
    def find_error(self, value: ReadingValue) -> Cause | None:
        """Return the reason why gates must treat `value` as unknown, or None if it is valid."""


class NumberVariable(SuppliedVariable):
    """A supplied number, within any declared range."""

    rdf_class = "NumberVariable"

    type: Annotated[Literal["number"], Unmapped(key="type")] = "number"
    min: Annotated[Number | None, Term("minimum", key="min")] = None
    max: Annotated[Number | None, Term("maximum", key="max")] = None

    @model_validator(mode="after")
    def _validate_range(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max")
        return self

    @property
    def domain(self) -> Domain:
        """The domain of numbers."""
        return Domain("number")

    def find_error(self, value: ReadingValue) -> Cause | None:
        """Return a cause unless `value` is a number from `min` to `max`."""
        if not isinstance(value, Decimal):
            return causes.VALUE_IS_NOT_A_NUMBER(_build_quoting_detail(value, r"[-+]?[0-9]*\.?[0-9]+"))
        if (self.min is not None and value < self.min) or (self.max is not None and value > self.max):
            return causes.VALUE_IS_OUT_OF_RANGE()
        return None


class BooleanVariable(SuppliedVariable):
    """A supplied true or false."""

    rdf_class = "BooleanVariable"

    type: Annotated[Literal["boolean"], Unmapped(key="type")] = "boolean"

    @property
    def domain(self) -> Domain:
        """The Boolean domain."""
        return Domain("boolean")

    def find_error(self, value: ReadingValue) -> Cause | None:
        """Return a cause unless `value` is a Boolean."""
        return (
            None
            if isinstance(value, bool)
            else causes.VALUE_IS_NOT_BOOLEAN(_build_quoting_detail(value, "true|false"))
        )


class ChoiceVariable(SuppliedVariable):
    """A supplied value from a declared set."""

    rdf_class = "ChoiceVariable"

    values: Annotated[frozenset[Scalar], Term("allowedValue", key="values"), Field(min_length=1)]

    @model_validator(mode="after")
    def _reject_boolean_values(self) -> Self:
        if any(isinstance(value, bool) for value in self.values):
            raise ValueError("true and false cannot be among `values`: use {type: boolean}, or quote them")
        return self

    @property
    def domain(self) -> Domain:
        """The domain of `values`."""
        return Domain("choice", self.values)

    def find_error(self, value: ReadingValue) -> Cause | None:
        """Return a cause unless `value` is in `values`."""
        if not isinstance(value, bool) and value in self.values:
            return None
        differences = filter(
            None,
            (
                describe_near_match(format_value(value), format_value(allowed_value))
                for allowed_value in sorted(self.values, key=format_value)
            ),
        )
        difference = next(differences, None)
        return causes.VALUE_IS_NOT_IN_ITS_SET(
            {"detail": difference and f"it differs from a declared one only in {difference}"}
        )


def _build_quoting_detail(value: ReadingValue, pattern: str) -> dict[str, str]:
    """Return a detail if `value` is a string that matches `pattern`, since "0.91" prints like 0.91."""
    is_quoted = isinstance(value, str) and re.fullmatch(pattern, value.strip().lower())
    return {"detail": "it was given as text, so leave out the quotes"} if is_quoted else {}


def _iter_variable_classes() -> Iterator[type[Variable]]:
    yield from (NumberVariable, BooleanVariable, ChoiceVariable)
    yield from evaluators()


def _parse_variable(declaration: Any) -> Variable:
    match declaration:
        case Variable():
            return declaration
        case {"values": _}:
            return ChoiceVariable.parse(declaration)
        case {"type": "number" | "boolean" as type_name}:
            return (NumberVariable if type_name == "number" else BooleanVariable).parse(declaration)
        case dict() if evaluator := next(
            (evaluator_class for evaluator_class in evaluators() if evaluator_class.keyword in declaration),
            None,
        ):
            return evaluator.parse(declaration)
    keywords = ", ".join(evaluator.keyword for evaluator in evaluators())
    raise ValueError(f"must have `type: number`, `type: boolean` or one of values, {keywords}")


AnyVariable = Annotated[Variable, OneOf(_parse_variable, _iter_variable_classes)]
