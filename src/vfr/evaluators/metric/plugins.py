"""Discovery of metric plugins by their entry points."""

import os
import sys
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path
lazy from importlib.metadata import EntryPoint, entry_points

_ENTRY_POINT_GROUP = "vfr.metrics"


def find_plugins() -> list[EntryPoint]:
    """Return the entry points of the installed metric plugins, sorted by value."""
    # Importing `importlib.metadata` and parsing every distribution is slow, and most users have no plugin.
    if not (_has_custom_finder() or any(map(_can_declare_plugin, sys.path))):
        return []
    return sorted(entry_points(group=_ENTRY_POINT_GROUP), key=lambda entry_point: entry_point.value)


def _has_custom_finder() -> bool:
    return any(finder is not PathFinder and hasattr(finder, "find_distributions") for finder in sys.meta_path)


def _can_declare_plugin(search_path: str) -> bool:
    """Return False only if no distribution in `search_path`, an item of `sys.path`, names the group."""
    try:
        for name in os.listdir(search_path or "."):  # noqa: PTH208
            if name.lower().endswith(("dist-info", "egg-info")):
                with suppress(FileNotFoundError, NotADirectoryError):
                    if (
                        _ENTRY_POINT_GROUP.encode()
                        in Path(search_path, name, "entry_points.txt").read_bytes()
                    ):
                        return True
    except FileNotFoundError:
        return False
    except OSError:  # such as a zip archive, which `importlib.metadata` can search
        return True
    return False
