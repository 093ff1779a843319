"""Shared test helpers: the command line, the example policy and run, and public data."""

import json
from pathlib import Path
from typing import NamedTuple

import pytest
from click.testing import CliRunner

from vfr.cli import main
from vfr.files.documents import Document
from vfr.run import Closing
from vfr.track.file import TrackFile
from vfr.track.read import read_marked_track

ROOT = Path(__file__).parents[1]
POLICY = ROOT / "examples" / "policy.yaml"
RUN = ROOT / "examples" / "run.yaml"


class CommandResult(NamedTuple):
    exit_code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def rules(self):
        return {finding["rule"] for finding in self.json["findings"]}


def run_cli(*arguments):
    """Run `vfr` in this process. A traceback fails the test."""
    result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
    return CommandResult(result.exit_code, result.stdout, result.stderr)


def get_public_file(name):
    """Return the path of a public data file beside the project, or skip the test if it is missing."""
    path = ROOT.parent / "shared" / name
    if not path.exists():
        pytest.skip(f"{name} is missing")
    return path


def make_example_run(**changes):
    """Return the example run, in which GATE-02 fires and is approved. A None in `changes` drops a key."""
    run = Document(RUN.read_text(), str(RUN)).load() | changes
    return {key: value for key, value in run.items() if value is not None}


def make_open_run(readings=(), **changes):
    """Return the example run before its review. `readings` replaces some of its readings."""
    run = make_example_run(**{"reviews": None, "outcome": None, "ended": None, **changes})
    run["readings"] |= dict(readings)
    return run


def with_review(track, review):
    """Return the next revision of `track`, outside any ledger."""
    return track.with_new_revision(review.with_default_time(track.latest_time))


def with_closing(track, outcome, reason=None):
    return track.with_new_revision(Closing(at=track.latest_time, outcome=outcome, reason=reason))


def read_back(track):
    """Serialize `track` and parse it again."""
    return read_marked_track(TrackFile("track.ttl", track.turtle.encode()))


def parse_matrix(text):
    """`TF_ TTT` is two facts by three checkers: T agrees, F disagrees, _ cannot tell, and ? is absent."""
    return [[{"T": True, "F": False, "_": None, "?": "absent"}[cell] for cell in row] for row in text.split()]


def make_metric_policy(metric="dissent-fraction", threshold=0.25, **variable):
    return {
        "name": "panel",
        "variables": {"disagreement": {"metric": metric, **variable}},
        "gates": [{"if": f"disagreement > {threshold}", "then": "expert_review_required"}],
    }


def write_file(path, data):
    """Write `data` to `path`: a string unchanged, and anything else as JSON."""
    path.write_bytes((data if isinstance(data, str) else json.dumps(data, default=float)).encode())
    return path


def replace_once(text, old, new):
    assert old in text
    return text.replace(old, new, 1)
