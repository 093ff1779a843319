"""The stock queries, which are the files in `queries/`, and the parameters of any query."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from pyoxigraph import Literal

from vfr.core.errors import InputError

# A parameter is a variable bound to UNDEF, so any engine can run the query unmodified.
_PARAMETER = re.compile(r"^( *VALUES \?given_(\w+) \{ )UNDEF \}", re.MULTILINE)


class StockQuery(NamedTuple):
    """A query that ships with vfr."""

    name: str
    summary: str
    parameters: tuple[str, ...]
    sparql: str


def stock_queries() -> dict[str, StockQuery]:
    """Return the stock queries, which `query` runs by `name`.

    Returns:
        A `StockQuery` by name. Each has `name`, `summary` (the comment on the query's first line),
        `parameters` (the names of those that it accepts) and `sparql` (its text).
    """
    queries = {}
    for path in sorted(Path(__file__).with_name("queries").glob("*.rq")):
        sparql = path.read_text("utf-8")
        parameters = tuple(dict.fromkeys(name for _, name in _PARAMETER.findall(sparql)))
        queries[path.stem] = StockQuery(path.stem, sparql.splitlines()[0].lstrip("# "), parameters, sparql)
    return queries


def get_stock_query(name: str) -> StockQuery:
    """Return the stock query `name`. Raises InputError if it does not exist."""
    queries = stock_queries()
    if name not in queries:
        raise InputError(f"there is no stock query {name!r}: choose from {', '.join(queries)}")
    return queries[name]


def bind_parameters(sparql: str, terms: Mapping[str, Literal]) -> str:
    """Bind `terms` to the parameters of `sparql`. Raises InputError for an unknown parameter.

    Each term becomes the one row of its VALUES block, which is the only way to bind one at an endpoint.
    """
    for name in terms.keys() - {name for _, name in _PARAMETER.findall(sparql)}:
        raise InputError(f"takes no parameter {name}: it has no line `VALUES ?given_{name} {{ UNDEF }}`")
    return _PARAMETER.sub(lambda match: f"{match[1]}{terms.get(match[2], 'UNDEF')} }}", sparql)
