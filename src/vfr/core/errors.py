"""The exception classes of vfr. The command line prints their messages, and exits with status 2."""

import re
from collections.abc import Callable
from typing import Self

from vfr.core.rules import Finding

_PLACEHOLDER_PATTERN = re.compile(r"\{(\w+)(?:=([^}]*))?\}")


class VfrError(Exception):
    """The base class of every exception that vfr defines."""

    _is_result = False

    def as_result(self) -> Self:
        """Make the error falsy, for a list of results in which only a run that may go out is truthy."""
        self._is_result = True
        return self

    def __bool__(self) -> bool:
        # A raised error must be truthy: concurrent.futures treats a falsy exception as success.
        return not self._is_result


def format_keyword_argument(name: str, value: str | None) -> str:
    """Format `name` and `value` as a Python keyword argument."""
    return f"`{name}={'' if value is None else repr(value)}`"


class InputError(VfrError, ValueError):
    """A policy, run, query or path is invalid. The message has the file, the location and the reason.

    Attributes:
        reason: The description of the error.
        file: The name of the invalid file, or None.
        location: The line or field in that file, or None.
        hint: The suggested fix, or None. It refers to an argument as `{what_if}` or `{blank=absent}`,
            which the message formats as a Python keyword, and the command line as a flag. It never
            contains user-supplied text.
    """

    def __init__(
        self, reason: str, file: str | None = None, location: str | None = None, hint: str | None = None
    ) -> None:
        super().__init__(reason, file, location, hint)
        self.reason, self.file, self.location, self.hint = reason, file, location, hint

    def __str__(self) -> str:
        return self.format_message(format_keyword_argument)

    def format_message(self, format_argument: Callable[[str, str | None], str]) -> str:
        """Return the message, with each placeholder in `hint` formatted by `format_argument`."""
        hint = _PLACEHOLDER_PATTERN.sub(lambda match: format_argument(match[1], match[2]), self.hint or "")
        return ": ".join(part for part in (self.file, self.location, self.reason, hint) if part)

    def with_location(self, file: str | None, location: str | None = None) -> InputError:
        """Return a copy of the error with `file`, and with `location` unless that is None."""
        error_class = InputError if isinstance(self, InvalidFieldError) else type(self)
        return error_class(self.reason, file, location or self.location, self.hint)

    def with_parent_location(self, parent_location: str | None) -> InputError:
        """Return a copy of the error with `parent_location` prepended to its location."""
        return self.with_location(None, ", ".join(filter(None, (parent_location, self.location))))


class InvalidFieldError(InputError):
    """An InputError about the field at `path` in a document."""

    def __init__(self, reason: str, path: tuple[str | int, ...] = (), hint: str | None = None) -> None:
        dotted_path = "".join(
            f"[{segment}]" if isinstance(segment, int) else f".{segment}" for segment in path
        )
        super().__init__(reason, location=dotted_path.removeprefix("."), hint=hint)
        self.args = (reason, path, hint)
        self.path = path


class MetricError(VfrError):
    """A metric's implementation failed to load, raised an exception, or returned a value outside [0, 1]."""


class StorageError(VfrError):
    """A file or a ledger could not be written, or the write would have overwritten an existing file."""


class NoSuchRunError(InputError):
    """The ledger has no run with that id."""


class RunIdTakenError(InputError, StorageError):
    """The ledger or the directory already has a run with that id."""


class RunClosedError(InputError):
    """The run has ended or has been released, and does not accept the requested change."""


class RunErasedError(RunClosedError):
    """The run was stored in format 1 and was erased entirely, so it cannot be loaded."""


class RunChangedError(InputError):
    """The run has a newer revision than the one that the caller read."""


class LedgerError(StorageError):
    """A ledger's index or one of its Tracks failed an integrity check, so nothing was changed.

    The command line exits with status 1.

    Attributes:
        finding: The `Finding` that describes the failure.
    """

    def __init__(self, finding: Finding) -> None:
        super().__init__(finding)
        self.finding = finding
