"""Recursive directory traversal."""

import os
from collections.abc import Callable, Iterable, Iterator

from vfr.core.errors import InputError


def walk_files(directory: str) -> Iterator[str]:
    """Yield the non-hidden files under `directory` by name. Raises InputError if it cannot be listed."""
    return walk_with_pruning(directory, lambda directory: None, lambda path: ())


def walk_with_pruning[T, U](
    directory: str, prune: Callable[[str], T | None], on_skipped: Callable[[str], Iterable[U]]
) -> Iterator[str | T | U]:
    """Like `walk_files`, but yield `prune(path)` in place of a directory's files, unless it is None.

    `on_skipped` returns the items to yield for a hidden entry, or a pipe or device, which would block a read.
    """
    visited_paths = set()

    def walk_directory(directory: str) -> Iterator[str | T | U]:
        if (real_path := os.path.realpath(directory)) in visited_paths:
            return
        visited_paths.add(real_path)
        if (pruned_item := prune(directory)) is not None:
            yield pruned_item
            return
        try:
            entries = sorted(os.scandir(directory), key=lambda entry: entry.name)
        except OSError as error:
            raise InputError(error.strerror or str(error), directory) from None
        for entry in entries:
            if entry.name.startswith("."):
                yield from on_skipped(entry.path)
            elif entry.is_symlink() and not os.path.exists(entry):  # noqa: PTH110
                yield entry.path  # so that reading it fails
            elif entry.is_dir():
                yield from walk_directory(entry.path)
            else:
                yield from [entry.path] if entry.is_file() else on_skipped(entry.path)

    return walk_directory(directory)
