"""`vfr show`."""

import shutil
import sys

import click

from vfr.cli import options
from vfr.cli.output import print_json, print_line, show_progress
from vfr.reporting.story import build
from vfr.reporting.story.model import render_lines
lazy from vfr.cli.json_output.audit import serialize_story


@click.command()
@click.argument("path")
@click.argument("run_id", required=False)
@options.pins
@options.reviewers
@options.checkpoint
@options.known
@options.make_format_option()
def show(
    path: str, run_id: str | None, pins: tuple[str, ...], output_format: str, **file_options: str | None
) -> None:
    """Verify PATH, and explain one run in it, at its latest revision. Exits as verify does.

    \b
    Examples:
      vfr show track.ttl --policy policy.yaml
      vfr show tracks/ batch-17
    """
    with show_progress("Checked"):
        story = build.show(path, run_id, policy=pins, **file_options)
    if output_format == "json":
        print_json(serialize_story(story))
    else:
        for line in render_lines(story, max(40, min(120, shutil.get_terminal_size((100, 0)).columns))):
            print_line(line)
    sys.exit(story.verification.exit_code())
