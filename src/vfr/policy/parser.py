"""A recursive descent parser for gate conditions. The text is never executed."""

import re
from collections.abc import Callable
from decimal import Decimal, InvalidOperation
from functools import lru_cache
from typing import Literal, NoReturn

from vfr.core import limits
from vfr.core.arithmetic import as_decimal
from vfr.core.formatting import format_truncated
from vfr.policy.condition import ORDERINGS, Comparison, Condition, Junction, Negation

KEYWORDS = frozenset({"and", "or", "not", "in", "true", "false"})
_TOKEN = re.compile(
    r"""(?P<number>[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?(?![\w.-]))
      | (?P<word>\w[\w-]*)
      | (?P<quoted>"[^"]*"|'[^']*')
      | (?P<symbol>[<>=!]=|\S)""",
    re.VERBOSE,
)


@lru_cache(maxsize=1024)
def parse_condition(text: str) -> Condition:
    """Parse `text` as a condition. Raises ValueError, with the column of a syntax error."""
    if len(text) > limits.MAX_CONDITION_LENGTH:
        raise ValueError(f"is over {limits.MAX_CONDITION_LENGTH:,} characters long")
    parser = _Parser(text)
    condition = parser.parse_disjunction(0)
    if parser.next_token:
        parser.raise_syntax_error("`and`, `or` or the end")
    return condition


class _Parser:
    def __init__(self, text: str) -> None:
        self.tokens = _TOKEN.finditer(text)
        self.next_token = next(self.tokens, None)

    def parse_disjunction(self, depth: int) -> Condition:
        return self.parse_junction("or", lambda: self.parse_junction("and", lambda: self.parse_term(depth)))

    def parse_junction(
        self, connective: Literal["and", "or"], parse_operand: Callable[[], Condition]
    ) -> Condition:
        operands = [parse_operand()]
        while self.accept_token(connective):
            operands.append(parse_operand())
        return Junction(connective, tuple(operands)) if len(operands) > 1 else operands[0]

    def parse_term(self, depth: int) -> Condition:
        if depth > limits.MAX_NESTING_DEPTH:
            raise ValueError(f"is nested over {limits.MAX_NESTING_DEPTH} levels deep")
        if self.accept_token("not"):
            return Negation(self.parse_term(depth + 1))
        if self.accept_token("("):
            inner_condition = self.parse_disjunction(depth + 1)
            self.expect_token(")")
            return inner_condition
        if (
            not self.next_token
            or self.next_token.lastgroup != "word"
            or self.next_token[0].lower() in KEYWORDS
        ):
            self.raise_syntax_error("a variable")
        variable = self.consume_token()
        if self.accept_token("not"):
            self.expect_token("in")
            return Negation(self.parse_membership(variable))
        if self.accept_token("in"):
            return self.parse_membership(variable)
        if self.next_token and self.next_token[0] in (*ORDERINGS, "==", "!="):
            return Comparison(variable, self.consume_token(), (self.parse_literal(),))
        if self.next_token and self.next_token[0] == "=":
            self.raise_syntax_error("`==`")
        return Comparison(variable, "==", (True,))

    def parse_membership(self, variable: str) -> Comparison:
        self.expect_token("[")
        literals = [self.parse_literal()]
        while self.accept_token(","):
            literals.append(self.parse_literal())
        self.expect_token("]")
        return Comparison(variable, "in", tuple(literals))

    def parse_literal(self) -> bool | Decimal | str:
        if not self.next_token or self.next_token.lastgroup == "symbol":
            self.raise_syntax_error("a value")
        token_type, text = self.next_token.lastgroup, self.consume_token()
        if token_type == "number":
            try:
                return as_decimal(Decimal(text))
            except InvalidOperation:
                raise ValueError(f"{format_truncated(text)} has too large an exponent") from None
        return (
            text[1:-1] if token_type == "quoted" else {"true": True, "false": False}.get(text.lower(), text)
        )

    def consume_token(self) -> str:
        assert self.next_token
        text, self.next_token = self.next_token[0], next(self.tokens, None)
        return text

    def accept_token(self, token: str) -> bool:
        return bool(self.next_token and self.next_token[0].lower() == token and self.consume_token())

    def expect_token(self, token: str) -> None:
        if not self.accept_token(token):
            self.raise_syntax_error(f"`{token}`")

    def raise_syntax_error(self, expected: str) -> NoReturn:
        actual = (
            f"{format_truncated(self.next_token[0])} at column {self.next_token.start() + 1}"
            if self.next_token
            else "the end"
        )
        raise ValueError(f"expected {expected}, but found {actual}")
