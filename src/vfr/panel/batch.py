"""A batch of cases that are sent together and recorded in one destination."""

import logging
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Required, TypedDict, Unpack

from vfr.core.errors import InvalidFieldError, VfrError
from vfr.core.formatting import format_truncated
from vfr.core.progress import ProgressCallback, observe_progress
from vfr.files.create import has_data, make_file_exists_error
from vfr.files.documents import PolicyLike, load_policy
from vfr.files.text import StrPath
from vfr.ledger.loading import find_run, load_latest
from vfr.ledger.location import is_database, open_store
from vfr.ledger.store import require_writable
from vfr.panel import embeddings
from vfr.panel.advice import Advice
from vfr.panel.caller import PanelCaller
from vfr.panel.journal import SentCall
from vfr.panel.model import Panel, PanelLike
from vfr.panel.panel_run import PanelRun
from vfr.recording.destination import (
    find_ledger_track,
    get_track_path,
    is_directory_target,
    read_track_file,
    validate_destination,
)
from vfr.recording.draft import Draft
from vfr.recording.event_builders import build_supersession_events
from vfr.run import Run
from vfr.track import Track

logger = logging.getLogger(__name__)


class AskOptions(TypedDict, total=False):
    """The keyword arguments of `ask`, `ask_async` and `ask_many`."""

    policy: Required[PolicyLike]
    panel: Required[PanelLike]
    to: StrPath | None
    ledger: StrPath | None
    advice: Advice | StrPath | None
    """The result of `advise`, to record with the findings."""
    embed: StrPath | None
    """A sentence model, for the embeddings of readers readings."""
    progress: ProgressCallback | None


class PanelBatch:
    """Cases for one destination. Call `send_calls`, record `build_drafts()`, then call `discard_journals`.

    Raises InputError for an invalid policy, panel or destination. An invalid case is reported in its draft.
    """

    def __init__(
        self, cases: Sequence[Draft], *, many: bool, id: str | None = None, **options: Unpack[AskOptions]
    ) -> None:
        self.policy, self._options = load_policy(options["policy"]), options
        self._caller = PanelCaller(Panel.load(options["panel"]))
        self._to, self._ledger = options.get("to"), options.get("ledger")
        validate_destination(self._to, self._ledger)
        if self._ledger is not None:
            require_writable(open_store(self._ledger))  # before any call is paid for
        self._is_directory = is_directory_target(self._to, len(cases), is_batch=many)
        advice = options.get("advice")
        self._advice = Advice.load(advice).calls if advice else ()
        self.runs: dict[str, PanelRun] = {}
        self._cases = [(case.document, self._add_case(case, id)) for case in cases]
        for run in list(self.runs.values())[:1]:
            self._build_embedded_run(run)  # fail before any call if the sentence model cannot be loaded

    async def send_calls(self) -> None:
        """Send every pending call. Raises StorageError if a completed call cannot be journalled."""
        pending_calls = [
            (run, name, index) for run in self.runs.values() for name, index in run.list_pending_calls()
        ]
        logger.info("sending %d calls for %d cases", len(pending_calls), len(self.runs))

        def store_result(call_index: int, sent_call: SentCall) -> None:
            run, name, index = pending_calls[call_index]
            run.finish_call(name, index, sent_call)

        calls = [run.calls[name][index] for run, name, index in pending_calls]
        callback = self._options.get("progress")
        with observe_progress(callback) if callback else nullcontext():
            await self._caller.send_calls(calls, store_result)
        for family in sorted({family for run in self.runs.values() for family in run.find_merged_families()}):
            logger.warning("The families in %r count as one, as the same model answered for them.", family)

    def build_drafts(self) -> list[Draft]:
        """Return a draft for each case, in order, with its run or its error."""
        return [
            Draft(document, self._build_embedded_run(run))
            if isinstance(run, PanelRun)
            else Draft(document, error=run)
            for document, run in self._cases
        ]

    def discard_journals(self, *, all_recorded: bool = True) -> None:
        """Delete the journal of each recorded run, so that no other run can reuse its calls."""
        for run in self.runs.values():
            with suppress(VfrError):
                if all_recorded or self._find_recorded_track(run.id) is not None:
                    run.journal.discard()

    def _add_case(self, case: Draft, id: str | None) -> PanelRun | VfrError:
        location = self._to or self._ledger
        try:
            with case.document.locate_errors():
                data = case.document.load() if case.run is None else dict(case.run)
                data = data | {"id": id} if id is not None and isinstance(data, dict) else data
                destination = _get_canonical_destination(location) if location else ""
                run = PanelRun(data, self.policy, self._caller, self._advice, destination)
                if run.id in self.runs:
                    raise InvalidFieldError(f"{format_truncated(run.id)} appears twice", ("id",))
                run.restore_calls(recorded_track := self._find_recorded_track(run.id))
                if recorded_track is None:
                    self._require_replaceable(run)
        except VfrError as error:
            return error
        self.runs[run.id] = run
        return run

    def _require_replaceable(self, run: PanelRun) -> None:
        """Raise InputError, before any call is sent, if the run in `run.supersedes` cannot be superseded."""
        if self._ledger is not None and run.supersedes is not None and run.supersedes not in self.runs:
            superseded_track = load_latest(find_run(open_store(self._ledger), run.supersedes)).track
            superseded_track.with_new_revision(*build_supersession_events(superseded_track, run.id))

    def _find_recorded_track(self, run_id: str) -> Track | None:
        if self._ledger is not None:
            return find_ledger_track(open_store(self._ledger), run_id)
        if self._to is None:
            return None
        path = get_track_path(self._to, run_id, self._is_directory)
        if not has_data(path):
            return None
        if (track := read_track_file(path)) is not None and track.run.id == run_id:
            return track
        raise make_file_exists_error(path)

    def _build_embedded_run(self, run: PanelRun) -> Run:
        model = self._options.get("embed")
        return run.build_run() if model is None else embeddings.embed(run.build_run(), model)


def _get_canonical_destination(location: StrPath) -> str:
    """Return a journal key for `location` that is independent of the working directory and the password."""
    return open_store(location).name if is_database(location) else str(Path(location).resolve())
