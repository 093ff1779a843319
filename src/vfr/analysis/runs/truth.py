"""Truth labels (whether each run should have proceeded), from a table or from a ledger's reviews."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from vfr.core.errors import InputError
from vfr.core.formatting import format_truncated
from vfr.evaluators.metric import parse_cell
from vfr.files.table import SheetRow, normalize_heading, read_table
from vfr.files.text import StrPath
from vfr.ledger.stored_run import StoredRevision
from vfr.policy.obligations import SpotChecks
from vfr.track import Track
from vfr.verification.result import Verification

type Truth = Mapping[str, bool | None] | StrPath
"""Truth labels by run id, the path of a table of them, or `reviews`."""
TRUTH_FROM_REVIEWS = "reviews"
_COLUMNS = ("run", "should_proceed")


class Label(NamedTuple):
    """The truth label of one run."""

    should_proceed: bool | None
    is_unbiased: bool
    """Whether the run is in the unbiased sample. With no label, it is then an unanswered spot check."""


NO_LABEL = Label(None, is_unbiased=False)


class HumanVerdicts(NamedTuple):
    """The human verdicts on a run's original output, and its policy's spot check settings."""

    spot_checks: SpotChecks | None = None
    by_spot_check: bool | None = None
    by_reviews: bool | None = None

    @classmethod
    def from_track(cls, track: Track) -> HumanVerdicts:
        """Extract the verdicts of `track`. A rejection or an edit means that the run should be held."""
        verdicts = [
            review.approved and not review.edit for review in track.run.reviews if not review.software
        ]
        answer = track.spot_check.approved if track.spot_check else None
        return cls(track.policy.spot_checks, answer, all(verdicts) if verdicts else None)


class SpotCheckSample(NamedTuple):
    """A uniform random sample of the runs whose policy has spot checks."""

    rate: Decimal | None
    """The lowest spot check rate among the runs' policies. None if no run could be drawn."""
    answered: int
    unanswered: list[str]
    excluded_count: int
    """Runs drawn only at a higher rate. Including them would overweight their policy."""
    not_covered: int
    """Runs that could not be drawn: their policy has no spot checks, or they are in no ledger."""

    @classmethod
    def from_runs(
        cls, runs: Sequence[tuple[str, HumanVerdicts, str | None]]
    ) -> tuple[SpotCheckSample, list[Label]]:
        """Draw the sample, and label each run. Each of `runs` is (id, verdicts, first entry's digest)."""
        all_settings = [
            verdicts.spot_checks
            for _, verdicts, digest in runs
            if digest and verdicts.spot_checks and verdicts.spot_checks.rate
        ]
        lowest_rate_settings = min(all_settings, key=lambda settings: settings.rate, default=None)
        labels, excluded_count = [], 0
        for _, (settings, by_spot_check, by_reviews), digest in runs:
            is_drawn = bool(digest and settings and settings.is_drawn(digest))
            if is_drawn and lowest_rate_settings and digest and lowest_rate_settings.is_drawn(digest):
                # Ignore reviews: only held runs have them, so they would bias the sample towards held runs.
                labels.append(Label(by_spot_check, is_unbiased=True))
            else:
                labels.append(
                    Label(by_reviews if by_spot_check is None else by_spot_check, is_unbiased=False)
                )
                excluded_count += is_drawn
        drawn_runs = [
            (id, label) for (id, _, _), label in zip(runs, labels, strict=True) if label.is_unbiased
        ]
        unanswered_ids = [id for id, label in drawn_runs if label.should_proceed is None]
        rate = lowest_rate_settings.rate if lowest_rate_settings else None
        return cls(
            rate,
            len(drawn_runs) - len(unanswered_ids),
            unanswered_ids,
            excluded_count,
            len(runs) - len(all_settings),
        ), labels


def get_first_entry_digests(verification: Verification[Any]) -> dict[str, str]:
    """Map the latest file of each run that is in a ledger to the digest of the run's first entry."""
    return {
        history[-1].file: file.source.entries[0].digest
        for history in verification.histories
        for file in history
        if isinstance(file.source, StoredRevision)
    }


def read_truth(truth: Truth) -> dict[str, bool]:
    """Return the non-blank labels, by run id. Raises InputError for an invalid table or label."""
    if isinstance(truth, Mapping):
        try:
            labels = {str(run): _parse_label(cell) for run, cell in truth.items()}
        except ValueError as error:
            raise InputError(str(error), location="the truth") from None
    else:
        labels = _read_truth_table(truth)
    return {run: label for run, label in labels.items() if label is not None}


def _read_truth_table(path: StrPath) -> dict[str, bool | None]:
    table = read_table(path, _find_header, "the columns run and should_proceed")
    run_column, label_column = (table.find_column(name) or 0 for name in _COLUMNS)
    for row in table.titles:
        # Sorting a sheet together with its header row can move labels above the header.
        if len(row.cells) > label_column and row.cells[label_column].lower() in (
            "true",
            "false",
            "yes",
            "no",
            "0",
            "1",
        ):
            raise table.make_error("has a label, but is above the header: move it or delete it", row)
    labels: dict[str, bool | None] = {}
    lines_by_id: dict[str, int] = {}
    for row in table.rows:
        if not (id := row.cells[run_column]):
            raise table.make_error("has no run id", row, run_column)
        if lines_by_id.setdefault(id, row.line) != row.line:
            raise table.make_error(f"repeats the run {format_truncated(id)} of row {lines_by_id[id]}", row)
        try:
            labels[id] = _parse_label(row.cells[label_column])
        except ValueError as error:
            raise table.make_error(str(error), row, label_column) from None
    return labels


def _parse_label(cell: object) -> bool | None:
    try:
        label = parse_cell(None if cell == "" else cell)
    except ValueError:
        raise ValueError(
            f"{format_truncated(cell)} is not true or false: leave it blank if it is not known"
        ) from None
    return label if isinstance(label, bool) else None


def _find_header(rows: list[SheetRow]) -> int | None:
    return next(
        (index for index, row in enumerate(rows) if set(_COLUMNS) <= set(map(normalize_heading, row.cells))),
        None,
    )
