"""A gate's condition as a tree, in three-valued logic. None is unknown."""

import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal

from vfr.core import exact_json
from vfr.core.arithmetic import ReadingValue
from vfr.core.formatting import format_value
from vfr.evaluators.base import Domain

type KnownValues = Mapping[str, ReadingValue | None]
ORDERINGS: frozendict[str, Callable[[Any, Any], bool]] = frozendict(
    {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
)


@dataclass(frozen=True)
class Comparison:
    """`variable < 1`, or `variable in [a, b]`. A Boolean variable by itself is `variable == true`."""

    variable: str
    operator: str
    literals: tuple[bool | Decimal | str, ...]

    def evaluate(self, known_values: KnownValues) -> bool | None:
        """Return the result of the comparison, or None if the variable is unknown."""
        value = known_values.get(self.variable)
        if value is None:
            return None
        if self.operator in ORDERINGS:
            return ORDERINGS[self.operator](value, self.literals[0])
        return (value in self.literals) != (self.operator == "!=")

    def iter_comparisons(self) -> Iterator[Comparison]:
        """Yield the comparison itself."""
        yield self

    def check_types(self, domain: Domain) -> None:
        """Raise ValueError if the operator or a literal is invalid for the variable's `domain`."""
        if domain.kind != "boolean" and any(isinstance(literal, bool) for literal in self.literals):
            raise ValueError(f"{self.variable} is not true or false: compare it with one of its values")
        is_numeric_choice = domain.kind == "choice" and all(
            isinstance(choice, Decimal) for choice in domain.choices
        )
        is_ordering = self.operator in ORDERINGS
        if is_ordering and domain.kind != "number" and not is_numeric_choice:
            raise ValueError(f"{self.variable} is not a number, so {self.operator} does not apply")
        for literal in self.literals:
            if domain.kind == "number" or is_ordering:
                is_valid, expected = isinstance(literal, Decimal), "a number"
            elif domain.kind == "boolean":
                is_valid, expected = isinstance(literal, bool), "true or false"
            else:
                is_valid = literal in domain.choices
                expected = f"one of {', '.join(sorted(map(format_value, domain.choices)))}"
            if not is_valid:
                raise ValueError(
                    f"{self.variable} is {expected}, so it cannot be {exact_json.dump_json(literal)}"
                )

    def __str__(self) -> str:
        literals = ", ".join(sorted({exact_json.dump_json(literal) for literal in self.literals}))
        return f"{self.variable} {self.operator} {f'[{literals}]' if self.operator == 'in' else literals}"


@dataclass(frozen=True)
class Negation:
    """`not`, in three-valued logic."""

    operand: Condition

    def evaluate(self, known_values: KnownValues) -> bool | None:
        """Negate the operand. Unknown stays unknown."""
        result = self.operand.evaluate(known_values)
        return None if result is None else not result

    def iter_comparisons(self) -> Iterator[Comparison]:
        """Yield the operand's comparisons."""
        return self.operand.iter_comparisons()

    def __str__(self) -> str:
        return f"not {self.operand}"


@dataclass(frozen=True)
class Junction:
    """`and` or `or`, in three-valued logic."""

    connective: Literal["and", "or"]
    operands: tuple[Condition, ...]

    def evaluate(self, known_values: KnownValues) -> bool | None:
        """Combine the operands. The result is None only if an unknown one could change it."""
        results = {operand.evaluate(known_values) for operand in self.operands}
        short_circuit_value = self.connective == "or"
        return (
            short_circuit_value
            if short_circuit_value in results
            else None
            if None in results
            else not short_circuit_value
        )

    def iter_comparisons(self) -> Iterator[Comparison]:
        """Yield the comparisons of every operand."""
        for operand in self.operands:
            yield from operand.iter_comparisons()

    def __str__(self) -> str:
        return f"({f' {self.connective} '.join(map(str, self.operands))})"


type Condition = Comparison | Negation | Junction
"""Its `str` is the canonical form, by which policies are compared."""
