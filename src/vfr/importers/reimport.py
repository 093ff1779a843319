"""Re-import an export that has grown since the last import.

An unchanged fact is rebuilt with its original source digest, so the recorder treats it as a duplicate. A
fact with additional answers becomes a run that supersedes the stored one. Any other change is passed
through, and the recorder rejects it. A fact whose run was erased is never stored again: it is skipped if
its answers are unchanged, and rejected otherwise.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any, NamedTuple

from vfr.core.errors import RunErasedError, VfrError
from vfr.core.formatting import format_truncated
from vfr.core.parallel import parallel_map
from vfr.evaluators.metric import ABSENT, Answers
from vfr.files.documents import Document
from vfr.files.text import StrPath
from vfr.ledger.location import open_store
from vfr.policy import Policy
from vfr.recording.destination import (
    find_ledger_track,
    get_track_path,
    is_directory_target,
    is_duplicate_run,
    read_track_file,
)
from vfr.recording.draft import Draft
from vfr.track import Track

type TrackFinder = Callable[[str], Track | None]
"""Returns the stored Track for a run id, or None."""


class FactRun(NamedTuple):
    """The run of one imported fact."""

    run: dict[str, Any]
    unlisted_checkers: frozenset[str]
    """The checkers that are in its matrix only because other facts have them."""


def make_track_finder(to: StrPath | None, ledger: StrPath | None) -> TrackFinder | None:
    """Return a lookup function for the destination `to` or `ledger`, or None if it cannot have runs yet."""
    if ledger is not None:
        store = open_store(ledger)
        return partial(find_ledger_track, store) if store.exists() else None
    return partial(_find_directory_track, to) if to is not None and is_directory_target(to) else None


def _find_directory_track(directory: StrPath, run_id: str) -> Track | None:
    return read_track_file(get_track_path(directory, run_id, is_directory=True))


def reconcile_runs(
    facts: Sequence[FactRun], document: Document, policy: Policy, variable: str, find_track: TrackFinder
) -> list[Draft]:
    """Return the draft to record for each of `facts`, given the stored runs that `find_track` returns."""
    runs = parallel_map(partial(_reconcile_run, document, policy, variable, find_track), facts)
    return [
        Draft(document, error=run) if isinstance(run, RunErasedError) else Draft(document, run)
        for run in runs
    ]


def _reconcile_run(
    document: Document, policy: Policy, variable: str, find_track: TrackFinder, fact: FactRun
) -> dict[str, Any] | RunErasedError:
    run = fact.run
    with suppress(VfrError):  # the recorder raises the same error, and reports it in run order
        stored_track, next_id = _find_latest_import(run["id"], find_track)
        if stored_track is None:
            return run
        new_run, stored_run = Draft(document, run).build_track(policy).run, stored_track.run
        new_answers, stored_answers = new_run.readings[variable], stored_run.readings.get(variable)
        if not (isinstance(new_answers, Answers) and isinstance(stored_answers, Answers)):
            return run
        ignored_checkers = fact.unlisted_checkers.difference(stored_answers.checkers)
        if stored_track.erasure:
            if _count_verdicts(_drop_reasons(stored_answers), frozenset()) != _count_verdicts(
                _drop_reasons(new_answers), ignored_checkers
            ):
                return run | {"id": stored_run.id}
            return RunErasedError(
                f"skipped {format_truncated(stored_run.id)}: its run was erased", document.file
            )
        original_run = run | {
            "id": stored_run.id,
            "supersedes": stored_run.supersedes if stored_run.id != run["id"] else new_run.supersedes,
            "sources": [*run["sources"][:-1], *stored_run.sources[-1:]],
            "readings": run["readings"] | {variable: stored_answers},
            "masked": stored_run.masked,
        }
        stored_verdicts, new_verdicts = (
            _count_verdicts(stored_answers, frozenset()),
            _count_verdicts(new_answers, ignored_checkers),
        )
        if new_verdicts == stored_verdicts and len(new_answers.checkers) - len(ignored_checkers) <= len(
            stored_answers.checkers
        ):
            return original_run if new_answers.facts == stored_answers.facts else run
        # An import must not supersede a run that has been reviewed or released.
        if new_verdicts >= stored_verdicts and not stored_track.events:
            is_same_run = is_duplicate_run(
                Draft(document, original_run | {"started": stored_run.started}).build_track(policy),
                stored_track,
            )
            return run | {"id": next_id, "supersedes": stored_run.id} if is_same_run else run
    return run


def _find_latest_import(fact_id: str, find_track: TrackFinder) -> tuple[Track | None, str]:
    """Return the latest stored Track for `fact_id`, and the run id for its next import."""
    latest_track, import_ids = find_track(fact_id), (f"{fact_id}/import-{number}" for number in count(2))
    next_id = next(import_ids)
    while latest_track is not None and (next_track := find_track(next_id)) is not None:
        if next_track.run.supersedes != latest_track.run.id:
            break
        latest_track, next_id = next_track, next(import_ids)
    return latest_track, next_id


def _drop_reasons(answers: Answers) -> Answers:
    return answers.model_copy(update={"reasons": None})


def _count_verdicts(answers: Answers, ignored_checkers: frozenset[str]) -> Counter[tuple[object, ...]]:
    """Count the single fact's verdicts. A later import can add a source suffix, as in `safe:judge-a`."""
    empty_row = (None,) * len(answers.checkers)
    scores, reasons = (rows[0] if rows else empty_row for rows in (answers.scores, answers.reasons))
    cells = zip(
        answers.checkers, answers.answers[0] if answers.answers else (), scores, reasons, strict=False
    )
    return Counter(
        (checker.partition(":")[0], answer, *details)
        for checker, answer, *details in cells
        if answer != ABSENT and checker not in ignored_checkers
    )
