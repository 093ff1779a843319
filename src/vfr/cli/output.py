"""Results go to stdout, and messages to stderr. Terminal control characters in users' text are escaped."""

import io
import json
import os
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import TextIO

import click

from vfr.core.errors import InputError, VfrError
from vfr.core.progress import observe_progress
from vfr.core.text import escape_unprintable, format_columns
from vfr.files.urls import redact_url_passwords

# The flags whose names differ from their Python keywords.
_FLAGS_BY_KEYWORD = {"cutoffs": "--cutoff", "importer": "--from", "to": "-o"}


def prepare_streams() -> None:
    """Make the standard streams safe to use. Exit 2 if stdout is closed, before anything is done."""
    for name, mode in (("stdin", "r"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode, errors="replace"))  # noqa: PTH123, SIM115
    if sys.stdout is None:
        print_stderr(
            f"error: stdout is closed, so results would be lost: to drop them, send it to {os.devnull}"
        )
        sys.exit(2)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def discard_stream(stream: TextIO) -> None:
    """Redirect a broken `stream` to the null device, so that flushing it at exit does not fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def print_line(line: object = "") -> None:
    """Print one line of a result."""
    click.echo(escape_unprintable(line))


def print_stderr(message: object) -> None:
    """Print one line of a message, on stderr."""
    try:
        click.echo(redact_url_passwords(escape_unprintable(message)), err=True)
    except OSError:  # a broken stderr must not change the exit status
        discard_stream(sys.stderr)


def format_flag(name: str, value: str | None) -> str:
    """Format the keyword `name` of an error hint, and its `value`, as a command-line flag."""
    flag = _FLAGS_BY_KEYWORD.get(name, f"--{name.replace('_', '-')}")
    return flag if value is None else f"{flag} {value}"


def print_error(error: VfrError) -> None:
    """Print `error` on stderr, with the keywords in its hint formatted as flags."""
    print_stderr(f"error: {error.format_message(format_flag) if isinstance(error, InputError) else error}")


def print_document(text: str) -> None:
    """Print `text` as UTF-8 with no newline translation, so the bytes are the same on every platform."""
    click.echo(text.encode(), nl=False)


def print_json(data: object) -> None:
    """Print data as indented JSON."""
    chunks = json.JSONEncoder(indent=2).iterencode(data)
    while batch := "".join(islice(chunks, 10_000)):  # avoids a second copy of a large result in memory
        click.echo(batch, nl=False)
    click.echo()


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], indent: str = "") -> None:
    """Print rows in aligned columns."""
    click.echo("\n".join(indent + line for line in format_columns((header, *rows))))


@contextmanager
def show_progress(label: str) -> Iterator[None]:
    """Show a counter with `label` on stderr, if that is a terminal and the block takes over half a second."""
    next_update_time, is_displayed = time.monotonic() + 0.5, False

    def print_progress(completed_count: int, total_count: int) -> None:
        nonlocal next_update_time, is_displayed
        if time.monotonic() >= next_update_time and sys.stderr.isatty():
            click.echo(f"\r{label} {completed_count:,} of {total_count:,}", err=True, nl=False)
            next_update_time, is_displayed = time.monotonic() + 0.1, True

    try:
        with observe_progress(print_progress):
            yield
    finally:
        if is_displayed:
            click.echo("\r\x1b[K", err=True, nl=False)
