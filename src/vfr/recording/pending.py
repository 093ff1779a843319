"""List the runs of a ledger that are waiting for a review, a release, a closing or a spot check."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from typing import Literal, NamedTuple, TypedDict

from vfr.core.errors import InputError, LedgerError
from vfr.core.formatting import format_truncated, format_value
from vfr.core.rules import Finding
from vfr.decision import Clearance
from vfr.files.documents import Pins, RosterLike, load_pins, load_roster
from vfr.ledger.entry import Entry
from vfr.ledger.integrity import Snapshot
from vfr.ledger.loading import is_drawn, load_latest
from vfr.ledger.store import Store
from vfr.ledger.stored_run import LoadedRun, StoredRun, map_runs
from vfr.policy import Policy
from vfr.policy.roster import Roster
from vfr.recording.recorded import describe_schema_violation
from vfr.recording.status import NO_ROSTER, Status
from vfr.track.read import read_marked_policy
from vfr.track.stage import Stage


class Owed(NamedTuple):
    """An outstanding obligation of an open run.

    Attributes:
        run: The run's id.
        op: The name of the run's Op.
        gate: The id of the gate that raised the obligation.
        condition: The gate's condition.
        obligation: The obligation's name.
        needs: `person`, or `anyone` if a review by software also counts.
        since: The run's start time.
        clearance: The run's clearance.
        approvals: The number of approvals that count so far.
        needed: The number of required approvals.
        role: The required role, or None.
        signed: Whether approvals must be signed.
        due: The deadline, or None.
        overdue: Whether `due` has passed.
        output_readings: The formatted value of each variable that is read from the candidate, by name.
            None is unknown.
        schema_violation: Where and how the run's output violates `output_schema`, or None.
    """

    run: str
    op: str
    gate: str
    condition: str
    obligation: str
    needs: Literal["person", "anyone"]
    since: datetime
    clearance: Clearance
    approvals: int = 0
    needed: int = 1
    role: str | None = None
    signed: bool = False
    due: datetime | None = None
    overdue: bool = False
    output_readings: Mapping[str, str | None] = frozendict()
    schema_violation: str | None = None


class Unfinished(NamedTuple):
    """A run that waits to be released, closed or spot checked."""

    run: str
    op: str
    since: datetime
    """The time of its clearance or release or, for a spot check, its start time."""
    stage: Stage
    """`overtaken` is cleared by its own policy, but not by a pinned one that has since taken effect."""


type ErrorCallback = Callable[[Finding], object] | None
_MAX_PAGE_SIZE = 10**9


class Page[Row: (Owed, Unfinished)](list[Row]):
    """One page of rows."""

    next_cursor: str | None = None
    """The `cursor` of the next page, or None if this is the last page."""


class ListOptions(TypedDict, total=False):
    """The keywords of `Ledger.pending`, `cleared`, `released` and `spot_checks`."""

    policy: Pins
    reviewers: RosterLike | None
    limit: int | None
    cursor: str | None
    on_error: ErrorCallback


class Listing(NamedTuple):
    """The options of one listing. Its methods raise InputError if `limit` or `cursor` is invalid."""

    store: Store
    policy: Pins = None
    reviewers: RosterLike | None = None
    limit: int | None = None
    cursor: str | None = None
    on_error: ErrorCallback = None

    def list_owed(self) -> Page[Owed]:
        """List the outstanding obligations of open runs."""
        return self._list_in_state("owes", _build_owed_rows)

    def list_cleared(self) -> Page[Unfinished]:
        """List the runs that are cleared and not yet released."""
        return self._list_in_state("open", _build_cleared_rows)

    def list_released(self) -> Page[Unfinished]:
        """List the runs that are released and not yet closed."""
        return self._list_in_state("sent", _build_released_rows)

    def list_spot_checks(self) -> Page[Unfinished]:
        """List the runs that were drawn, and have been neither spot checked nor erased."""
        last_entry_number = self._parse_cursor()
        runs = (
            run.entries
            for run in Snapshot(self.store).require_intact().runs
            if run.entries[0].number > last_entry_number
        )
        return self._build_page(
            (run for run in runs if run[0].metadata.format.has_spot_checks),
            _build_spot_check_rows,
            only_drawn=True,
        )

    def _list_in_state[Row: (Owed, Unfinished)](
        self, state: str, build_rows: Callable[[Status], list[Row]]
    ) -> Page[Row]:
        return self._build_page(self.store.iter_runs_in_state(state, self._parse_cursor()), build_rows)

    def _build_page[Row: (Owed, Unfinished)](
        self,
        histories: Iterator[Sequence[Entry]],
        build_rows: Callable[[Status], list[Row]],
        only_drawn: bool = False,
    ) -> Page[Row]:
        if self.limit is not None and not (isinstance(self.limit, int) and self.limit > 0):
            raise InputError(
                f"invalid page size {format_truncated(self.limit)}", hint="give {limit} as a positive integer"
            )
        last_entry_number, remaining_count = 0, min(self.limit or _MAX_PAGE_SIZE, _MAX_PAGE_SIZE)
        page: Page[Row] = Page()
        load_rows = partial(
            _load_rows, build_rows, only_drawn, load_pins(self.policy), load_roster(self.reviewers)
        )
        # Stopped and cleared runs have the same index state, so a run may yield no row: repeat until full.
        while runs := [
            StoredRun(self.store, tuple(entries)) for entries in islice(histories, remaining_count)
        ]:
            last_entry_number = runs[-1].entries[0].number
            for result in map_runs(load_rows, runs):
                remaining_count -= bool(result)
                if not isinstance(result, Finding):
                    page += result
                elif self.on_error:
                    self.on_error(result)
                else:
                    raise LedgerError(result)
        page.next_cursor = str(last_entry_number) if next(histories, None) else None
        page.sort(key=lambda row: row.since)
        return page

    def _parse_cursor(self) -> int:
        if self.cursor is not None and not re.fullmatch("[0-9]{1,9}", str(self.cursor)):
            raise InputError(
                f"invalid cursor {format_truncated(self.cursor)}",
                hint="give {cursor} as the previous page returned it",
            )
        return int(self.cursor or 0)


def _load_rows[Row: (Owed, Unfinished)](
    build_rows: Callable[[Status], list[Row]],
    only_drawn: bool,
    pins: Sequence[Policy],
    roster: Roster | None,
    run: LoadedRun,
) -> list[Row] | Finding:
    # Few runs are drawn, and identifying them requires parsing only the policy.
    if (
        only_drawn
        and not run.findings
        and (policy := read_marked_policy(run.latest))
        and not is_drawn(run, policy)
    ):
        return []
    try:
        latest = load_latest(run)
    except LedgerError as error:
        return error.finding
    status = Status.from_track(latest.track, latest.name, pins, roster)
    for finding in status.findings:
        if finding is not NO_ROSTER and finding not in latest.track.breaches:
            return replace(finding, file=latest.name)
    return [] if only_drawn and not is_drawn(run, latest.track.policy) else build_rows(status)


def _build_owed_rows(status: Status) -> list[Owed]:
    track, run, now = status.track, status.track.run, datetime.now(UTC)
    output_readings = frozendict(
        (name, None if unknown or value is None else format_value(value))
        for name, (value, unknown, _) in track.decision.candidate_readings.items()
        if name in track.policy.output_variables
    )
    schema_violation = describe_schema_violation(track)
    return [
        Owed(
            run=run.id,
            op=track.policy.name,
            gate=obligation.gate.id,
            condition=obligation.gate.when,
            obligation=obligation.gate.then,
            needs=obligation.needs,
            since=run.started,
            clearance=track.clearance,
            approvals=len(obligation.approvals),
            needed=obligation.rule.count,
            role=obligation.rule.role,
            signed=obligation.rule.signed,
            due=obligation.get_due_time(run),
            overdue=now > (obligation.get_due_time(run) or now),
            output_readings=output_readings,
            schema_violation=schema_violation,
        )
        for obligation in track.decision.outstanding
    ]


def _build_cleared_rows(status: Status) -> list[Unfinished]:
    track = status.track
    return [Unfinished(track.run.id, track.policy.name, track.latest_time, status.stage)] * track.is_cleared


def _build_spot_check_rows(status: Status) -> list[Unfinished]:
    track = status.track
    row = Unfinished(track.run.id, track.policy.name, track.run.started, status.stage)
    return [] if track.spot_check or track.erasure else [row]


def _build_released_rows(status: Status) -> list[Unfinished]:
    track, release = status.track, status.track.release
    return [Unfinished(track.run.id, track.policy.name, release.at, status.stage)] if release else []
