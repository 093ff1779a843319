"""Render an audit as one self-contained HTML file."""

import logging
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from vfr.core.errors import InputError, StorageError
from vfr.files.create import convert_os_errors, create_file, has_data, replace_file
from vfr.files.documents import Pins, RosterLike, load_pins, load_roster
from vfr.files.text import StrPath
from vfr.reporting.page.contents import PageContents, build_page_contents
from vfr.reporting.page.packing import pack_runs
from vfr.reporting.page.rendering import get_template_environment
from vfr.reporting.page.runs import render_run
from vfr.verification.audit import run_audit
from vfr.verification.check import AuditOptions
from vfr.verification.inputs import Sources
from vfr.verification.known import load_known, separate_known_findings
from vfr.verification.ledgers import TrustAnchors
from vfr.verification.result import Verification

_SIGNATURE = "<!doctype html>\n<!-- A vfr report. Running `vfr report` again may replace it. -->\n"

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Report:
    """The result of `report`. It is truthy only if the verification has no findings.

    Attributes:
        html: The self-contained HTML page.
        verification: The `Verification` that the page reports.
        contents: The page's data, including `runs`, and the run counts in `verdicts` and `states`.
    """

    html: str = field(repr=False)
    verification: Verification[Any] = field(repr=False)
    contents: PageContents = field(repr=False)

    def __bool__(self) -> bool:
        return bool(self.verification)


def report(
    tracks: Sources,
    to: StrPath | None = None,
    *,
    policy: Pins = None,
    reviewers: RosterLike | None = None,
    checkpoint: StrPath | None = None,
    key: StrPath | None = None,
    known: StrPath | None = None,
    stories: int = 50,
) -> Report:
    """Verify the Tracks, and render the findings and each run's story as one HTML page.

    Args:
        tracks: The Tracks to check, as for `verify`.
        to: The HTML file to write. An earlier report is replaced. By default, no file is written.
        policy: The policy or policies to pin.
        reviewers: The roster to check reviews and their signing keys against.
        checkpoint: A signed checkpoint file that the ledger must extend. Requires `key`.
        key: The public key file that verifies `checkpoint` and proofs.
        known: A file of known findings, as for `verify`.
        stories: The number of stories that are readable with JavaScript disabled.

    Returns:
        A `Report`.

    Raises:
        InputError: `tracks` contains no Track, or another argument is invalid or unreadable.
        StorageError: `to` exists and is not an earlier report, or cannot be written.
    """
    if stories < 0:
        raise InputError(f"stories must be 0 or more, not {stories}")
    if to is not None:
        _is_earlier_report(Path(to))  # fail before the audit runs
    options = AuditOptions(load_pins(policy), roster=load_roster(reviewers))
    known_findings = None if known is None else load_known(known)
    verification = run_audit(tracks, options, render_run, TrustAnchors.read(checkpoint, None, key))
    if known_findings:
        verification = separate_known_findings(verification, known_findings)
    contents = build_page_contents(verification)
    template, packed_runs = (
        get_template_environment().get_template("page.html"),
        pack_runs(contents.listed_runs),
    )
    parts = template.generate(
        vars(contents),
        verification=verification,
        stories=stories,
        packed_runs=packed_runs,
        now=datetime.now(UTC),
    )
    html = "".join([_SIGNATURE, *parts])
    if to is not None:
        write_file = replace_file if _is_earlier_report(Path(to)) else create_file
        write_file(Path(to), html.encode())
        logger.info("wrote a report of %d runs to %s", len(contents.runs), to)
    return Report(html, verification, contents)


def _is_earlier_report(path: Path) -> bool:
    """Return whether `path` is a report, or False if it is missing or empty. Else raise StorageError."""
    with convert_os_errors(path):
        if not (path.is_dir() or has_data(path)):
            return False
        with path.open(encoding="ascii", errors="replace") as file:
            if file.read(len(_SIGNATURE)) == _SIGNATURE:
                return True
    raise StorageError(f"{path}: already exists, and is not an earlier report: choose another name")
