"""Intern values, to reduce the memory of data that is extracted from many runs."""

from functools import lru_cache
from typing import Any


@lru_cache(maxsize=4096, typed=True)
def intern_value(value: Any) -> Any:
    """Return the first cached value that equals `value`, so that many runs share and pickle one object."""
    return value
