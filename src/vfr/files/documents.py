"""Policies, rosters and runs from JSON, JSON Lines and YAML."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain, islice
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self, cast

from vfr.core import exact_json, limits
from vfr.core.errors import InputError, InvalidFieldError, RunClosedError, RunIdTakenError
from vfr.core.model import Model
from vfr.files.text import StrPath, read_text
from vfr.files.yaml import find_line_number, load_yaml
from vfr.policy import Policy
lazy from vfr.policy.roster import Roster

PolicyLike = Policy | Mapping[str, Any] | StrPath
"""A policy, its parsed content, or the path of its file."""
type Pins = PolicyLike | Iterable[PolicyLike] | None
"""One pinned policy, several or none."""
type RosterLike = Roster | Mapping[str, Any] | StrPath


class Document(NamedTuple):
    """The text of one policy or run, and its source location."""

    text: str
    file: str
    line: int | None = None
    """The line number, if the document is one line of JSON Lines."""
    has_lines: bool = True
    """False if `text` is not the file's content, so its line numbers do not apply."""

    @classmethod
    def read(cls, path: StrPath) -> Self:
        """Read a file's text. Raises InputError if it cannot be read."""
        return cls(read_text(path), str(path))

    def load(self) -> Any:
        """Parse the text as JSON or YAML. Raises InputError with the location of the error."""
        suffix = Path(self.file).suffix.lower()
        if not self.text.strip():
            raise InputError("is empty", self.file)
        is_json = self.line or suffix == ".json" or (suffix not in (".yaml", ".yml") and _is_json(self.text))
        if not is_json:
            return load_yaml(self.text, self.file)
        data = self.parse_json()
        if self.text.count("[") + self.text.count("{") > limits.MAX_NESTING_DEPTH and _is_too_deep(data):
            raise InputError(
                f"is nested over {limits.MAX_NESTING_DEPTH} levels deep", self.file, self.location
            )
        return data

    @property
    def location(self) -> str | None:
        """The document's line as text, or None unless it is one line of a file."""
        return f"line {self.line}" if self.line else None

    def parse_json(self) -> Any:
        """Parse the text as JSON. Raises InputError with the location of the error."""
        try:
            return exact_json.parse_json(self.text)
        except json.JSONDecodeError as error:
            location = f"line {self.line or error.lineno}, column {error.colno}"
            raise InputError(f"is not valid JSON: {error.msg}", self.file, location) from None
        except ValueError as error:
            if not self.line and "twice" in str(error):
                load_yaml(self.text, self.file)  # JSON is YAML, whose parser reports the duplicate's line
            raise InputError(str(error), self.file, self.location) from None

    @contextmanager
    def locate_errors(self) -> Iterator[None]:
        """Add this document's file and line to the field and run errors raised in the block."""
        try:
            yield
        except (RunIdTakenError, RunClosedError) as error:
            raise error.with_location(
                error.file or self.file, ", ".join(filter(None, (self.location, error.location)))
            ) from None
        except InvalidFieldError as error:
            line = self.line or (self.has_lines and find_line_number(self.text, ("op", *error.path)))
            location = ", ".join(part for part in (line and f"line {line}", error.location) if part)
            raise InputError(error.reason, self.file, location, error.hint) from None


def load_policy(policy: PolicyLike) -> Policy:
    """Load and validate a policy.

    Args:
        policy: The path of a YAML or JSON policy file, its parsed content as a mapping, or a `Policy`,
            which is returned unchanged.

    Returns:
        The validated policy.

    Raises:
        InputError: The file cannot be read, or the policy is invalid.
    """
    return _load_model(Policy, policy)


def load_pins(policy: Pins) -> tuple[Policy, ...]:
    """Load one pinned policy, several or none. Raises InputError."""
    if policy is None:
        return ()
    is_single = isinstance(policy, Policy | Mapping | str | PathLike)
    return tuple(map(load_policy, [policy] if is_single else policy))  # type: ignore[arg-type]


def load_roster(roster: RosterLike | None) -> Roster | None:
    """Load `roster` from a path or a mapping, or return None if it is None. Raises InputError."""
    return None if roster is None else _load_model(Roster, roster)


def _load_model[M: Model](model_class: type[M], source: M | Mapping[str, Any] | StrPath) -> M:
    if isinstance(source, model_class):
        return source
    if isinstance(source, Mapping):
        return model_class.parse(dict(source))
    document = Document.read(cast(StrPath, source))
    with document.locate_errors():
        return model_class.parse(document.load())


def read_run_documents(path: StrPath) -> list[Document]:
    """Read `path` as one document, or as one document per line of JSON Lines."""
    suffix = Path(path).suffix.lower()
    is_batch = suffix in (".jsonl", ".ndjson")
    text = read_text(path, limits.MAX_BATCH_BYTES if is_batch else limits.MAX_DOCUMENT_BYTES)
    return split_documents(text, str(path), is_batch=is_batch)


def split_documents(text: str, file: str, *, is_batch: bool = False) -> list[Document]:
    """Split JSON Lines into documents, and return other `text` as one. `is_batch` forces JSON Lines."""
    first_lines = list(islice(_iter_line_documents(text, file), 2))
    if first_lines and (is_batch or (len(first_lines) > 1 and _is_json(first_lines[0].text))):
        return list(_iter_line_documents(text, file))
    return [Document(text, file)]


def _iter_line_documents(text: str, file: str) -> Iterator[Document]:
    line_number, start = 1, 0
    # Only a line feed ends a line: JSON strings may contain the other separators of `splitlines`.
    for match in re.finditer(r"\S[^\n]*", text):
        line_number, start = line_number + text.count("\n", start, match.start()), match.start()
        yield Document(text[text.rfind("\n", 0, start) + 1 : match.end()], file, line_number)


def _is_too_deep(data: object) -> bool:
    containers: list[Any] = [data] if isinstance(data, dict | list) else []
    for _ in range(limits.MAX_NESTING_DEPTH):
        values = chain.from_iterable(
            container.values() if isinstance(container, dict) else container for container in containers
        )
        containers = [value for value in values if type(value) in (dict, list)]
    return bool(containers)


def _is_json(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict)
    except ValueError, RecursionError:
        return False
