"""JSON output of `query --list` and `cases`."""

from collections.abc import Iterable
from typing import Any, TypedDict

lazy from vfr.panel.cases import GeneratedCase
lazy from vfr.sparql.stock import StockQuery


class _StockQuery(TypedDict):
    name: str
    summary: str
    parameters: list[str]
    sparql: str


def serialize_stock_query(query: StockQuery) -> _StockQuery:
    """Serialize a built-in query."""
    return {
        "name": query.name,
        "summary": query.summary,
        "parameters": list(query.parameters),
        "sparql": query.sparql,
    }


class _Case(TypedDict):
    run: dict[str, Any]
    """The content of a run file."""
    verdict: str
    should_proceed: bool


class _Cases(TypedDict):
    cases: list[_Case]


def serialize_cases(cases: Iterable[GeneratedCase]) -> _Cases:
    """Serialize generated cases with their expected verdicts."""
    return {
        "cases": [
            {"run": case.run, "verdict": case.verdict, "should_proceed": case.should_proceed}
            for case in cases
        ]
    }
