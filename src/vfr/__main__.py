"""The entry point of the `vfr` command, which tunes the process before running it."""

import gc
import os
import sys

lazy import pydantic

lazy from vfr.cli import main
lazy from vfr.cli.output import prepare_streams

_SHORT_COMMANDS = ("verify", "record", "status", "release")
"""Commands that a pipeline starts once for each run, so that start-up is most of their time."""


def run() -> None:
    """Run the `vfr` command, and exit with its status."""
    # Start-up and audits allocate many objects and few cycles, so frequent collection only costs time.
    gc.set_threshold(100_000)
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    if sys.argv[1:] and sys.argv[1] in _SHORT_COMMANDS:
        _preload_pydantic()
    prepare_streams()
    try:
        main()
    finally:
        gc.freeze()  # skips the final collection at exit


def _preload_pydantic() -> None:
    """Load pydantic with its own imports made lazy, since few of those are used.

    The mode is restored at once: other libraries and metric plugins may rely on an import's side effects.
    """
    previous_mode = sys.get_lazy_imports()
    sys.set_lazy_imports("all")
    try:
        pydantic.create_model("Preload", field=int)
    finally:
        sys.set_lazy_imports(previous_mode)


if __name__ == "__main__":
    run()
