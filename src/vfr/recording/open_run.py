"""Record a run incrementally, while the pipeline executes."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from types import TracebackType
from typing import Any, Literal, Self
lazy import asyncio

from vfr.core.errors import InputError, RunClosedError
from vfr.core.formatting import format_truncated
from vfr.decision import Clearance, apply_policy_defaults
from vfr.files.documents import PolicyLike, load_policy
from vfr.files.text import StrPath
from vfr.policy.model import to_guard_identifier
from vfr.recording.admission import prepare_track, require_past
from vfr.recording.destination import get_track_path, is_directory_target, validate_destination
from vfr.recording.event_builders import build_closing, get_event_time
from vfr.recording.open_run_storage import Destination, FileDestination, LedgerDestination
from vfr.recording.outputs import Content, as_artifact
from vfr.recording.reviews import ReviewDraft
from vfr.run import Event, Interruption, Release, Review, Run
from vfr.run.events import RunOutcome
from vfr.track import Track
from vfr.track.revision import Revision


class OpenRun:
    """A run in progress, and a context manager for `with` or `async with`. It is thread-safe.

    The run is stored, with its release, when `may_go_out` or `clearance` is first true, and otherwise when
    the block exits. A method that raises InputError leaves the run unchanged.

    Args:
        policy: A `Policy`, its parsed content or its path.
        id: The run's id. Defaults to a generated id.
        started: The start time, as a datetime or an ISO 8601 string with a time zone. Defaults to now.
        to: The output file, or a directory for it.
        ledger: Instead of `to`, a ledger's directory or `postgresql://` URL.
        author: The id of the run's author, whose approvals do not count.
        supersedes: The id of the run that this run replaces.
        tags: Names and values to store with the run.

    Raises:
        InputError: An argument is invalid, `started` is in the future, or both `to` and `ledger` are set.
    """

    def __init__(
        self,
        policy: PolicyLike,
        *,
        id: str | None = None,
        started: datetime | str | None = None,
        to: StrPath | None = None,
        ledger: StrPath | None = None,
        author: str | None = None,
        supersedes: str | None = None,
        tags: Mapping[str, str] | None = None,
    ) -> None:
        validate_destination(to, ledger)
        fields = {"id": id, "started": started, "author": author, "supersedes": supersedes, "tags": tags}
        self._policy = load_policy(policy)
        self._run = Run.parse(
            {"readings": {}} | {key: value for key, value in fields.items() if value is not None}
        )
        require_past(self._run.started)
        self._destination: Destination | None = None if ledger is None else LedgerDestination(ledger)
        if to is not None:
            self._destination = FileDestination(get_track_path(to, self.id, is_directory_target(to)))
        self._lock = threading.RLock()
        self._events: tuple[Event, ...] = ()
        self._stored: Track | None = None
        self._has_release = self._has_exited = False

    @property
    def id(self) -> str:
        """The run's id."""
        return self._run.id

    @property
    def track(self) -> Track:
        """The run's current Track. Reading this property neither stores nor releases the run."""
        with self._lock:
            if self._stored is not None:
                return self._stored
            return Track(self._policy, self._run, [Revision(self._events)])

    @property
    def may_go_out(self) -> bool:
        """Whether this caller may send the output. The first true result stores the run with its release.

        Raises:
            InputError: The run has no destination, or needs `Ledger.release` because it requires signed
                reviews or another process edited its output.
            RunIdTakenError: The destination already has a run with this id.
            StorageError: The run cannot be stored.
        """
        with self._lock:
            return self._try_release() and self.track.run.outcome is None

    @property
    def clearance(self) -> Clearance:
        """`proceed`, `wait` or `stop`. `proceed` stores the release. It raises as `may_go_out` does."""
        with self._lock:
            if self._try_release():
                return Clearance.PROCEED
            return Clearance.WAIT if self.track.clearance is Clearance.WAIT else Clearance.STOP

    def reading(self, variable: str, value: object = None, **fields: Any) -> None:
        """Add a variable's reading: a supplied value, or an evaluator's input.

        Args:
            variable: The name of a variable in the policy.
            value: The supplied value or, with an evaluator's input, the value that the caller computed.
            **fields: The other keys of a reading in a run file: `call` (the service call that returned the
                value), and the input keys of the variable's evaluator, such as `answers`.

        Raises:
            InputError: The reading is invalid or a duplicate, or a gate that reads `variable` was reviewed.
            RunClosedError: The run has ended or has been released.
        """
        self._add_entry("readings", variable, {"value": value, **fields})

    def answers(self, variable: str, matrix: Any, **fields: Any) -> None:
        """Add the answer matrix of a metric's variable.

        Args:
            variable: The name of a variable in the policy.
            matrix: Nested lists, a NumPy array or a data frame, with a row for each fact and a column for
                each checker. None means cannot tell, and `"absent"` means no answer.
            **fields: The other keys of the reading in a run file, such as `facts` (the row names),
                `checkers` (the column names), `reasons` (a matrix of texts), `scores`, `cutoffs`,
                `value` and `call`.

        Raises:
            InputError: The reading is invalid or a duplicate, or a gate that reads `variable` was reviewed.
            RunClosedError: The run has ended or has been released.
        """
        self.reading(variable, answers=matrix, **fields)

    def guard(self, name: str, passed: bool | None, info: str | None = None) -> None:
        """Add the result of a check that the pipeline performed.

        Args:
            name: The name of a guard in the policy.
            passed: Whether the check passed, or None for cannot tell.
            info: A description of the result.

        Raises:
            InputError: The guard is unknown or a duplicate, or a gate that reads it was reviewed.
            RunClosedError: The run has ended or has been released.
        """
        self._add_entry("guards", name, {"passed": passed, "info": info})

    def source(self, content: Content, label: str | None = None, *, keep: bool = False) -> None:
        """Add a source of the run.

        Args:
            content: Text, bytes, an `Artifact`, or a dict or list, which is always stored as JSON.
            label: A name for the source.
            keep: Whether to store the text, in addition to its SHA-256 digest.

        Raises:
            InputError: `content` is invalid.
            RunClosedError: The run has ended or has been released.
        """
        source = as_artifact(content, label, keep=keep)
        with self._lock_for_update() as run:
            self._run = run.model_copy(update={"sources": (*run.sources, source)})

    def output(self, content: Content, label: str | None = None, *, keep: bool = False) -> None:
        """Set the candidate output.

        Args:
            content: Text, bytes or an `Artifact`. A dict or list is a JSON document, which is copied and
                always stored. The policy's `output_schema` and `from` apply to it.
            label: A name for the output.
            keep: Whether to store the text for reviewers, in addition to its SHA-256 digest.

        Raises:
            InputError: `content` is invalid, the run already has a review, or `content` replaces another
                output after a reading or guard that does not have `survives_edit`.
            RunClosedError: The run has ended or has been released.
        """
        output = as_artifact(content, label, keep=keep)
        with self._lock_for_update() as run:
            if self._events:
                raise InputError("the candidate cannot change after a review: record a new run")
            if run.output and (run.output.sha256 or run.output) != (output.sha256 or output):
                self._require_no_dependent_entry(run)
            self._run = run.model_copy(update={"output": output})

    def review(
        self, gates: str | Iterable[str], *, by: str, approved: bool, rationale: str, **fields: Any
    ) -> None:
        """Add an unsigned review.

        Args:
            gates: The id of the reviewed gate, or several ids.
            by: The reviewer's id.
            approved: True for an approval, False for a rejection.
            rationale: The reason for the verdict.
            **fields: `output`, `role`, `at`, `software`, `on_behalf_of`, `edit` and `after_edits`, as in
                `Ledger.review`.

        Raises:
            InputError: A field is invalid, the policy has no such gate, or `edit` violates `output_schema`
                or fires a gate that stops the run.
            RunClosedError: The run has ended without a release.
        """
        self._append_event(
            ReviewDraft.from_fields(
                gates, by=by, approved=approved, rationale=rationale, **fields
            ).build_review
        )

    def executed(self, output: Content | None = None, *, at: datetime | str | None = None) -> None:
        """Close the run, and record that its output was sent.

        Args:
            output: The text, bytes, dict, list or `Artifact` that was sent. It is compared with the
                candidate.
            at: The time, as a datetime or an ISO 8601 string with a time zone. Defaults to now.

        Raises:
            InputError: `output` or `at` is invalid.
            RunClosedError: The run has already ended.
            StorageError: The run was released, and its new revision cannot be stored.
        """
        self._close_run("executed", output, None, at)

    def no_op(self, reason: str | None = None, *, at: datetime | str | None = None) -> None:
        """Close the run, and record that no output was sent.

        Args:
            reason: Why nothing was sent. With a reason, outstanding obligations lapse.
            at: The time, as a datetime or an ISO 8601 string with a time zone. Defaults to now.

        Raises:
            InputError: `reason` or `at` is invalid.
            RunClosedError: The run has already ended.
            StorageError: The run was released, and its new revision cannot be stored.
        """
        self._close_run("noOp", None, reason, at)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        error_type: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        # Only the class name is recorded: an exception's message may contain a secret.
        error_name = error_type.__name__ if error_type else None
        with self._lock:
            if error_name and (self._stored is not None or self.track.run.outcome):
                self._append_event(lambda track: Interruption(at=get_event_time(track), error=error_name))
            elif error_name:
                self._run = self._run.model_copy(update={"error": error_name})
            self._has_exited = True
            if self._stored is None:
                track = prepare_track(self.track)
                self._stored = self._destination.add_run(track) if self._destination else track

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self,
        error_type: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        # Shielded, so that cancelling the task cannot cancel a write that has yet to start.
        await asyncio.shield(
            asyncio.get_running_loop().run_in_executor(None, self.__exit__, error_type, error, traceback)
        )

    def _try_release(self) -> bool:
        if self._has_release:
            return True
        if self._destination is None:
            raise InputError("a run without a destination cannot be released", hint="give {to} or {ledger}")
        if self._stored is not None:
            self._stored, self._has_release = self._destination.append_revision(
                self._stored, self._build_release_events, reload=True
            )
        elif release_events := self._build_release_events(track := prepare_track(self.track)):
            self._stored, self._has_release = (
                self._destination.add_run(track.with_events(*release_events)),
                True,
            )
        else:
            self._destination.require_unused_id(self.id)
        return self._has_release

    def _build_release_events(self, track: Track) -> Sequence[Event]:
        if not track.is_cleared:
            return []
        local_review_count = sum(isinstance(event, Review) for event in self._events)
        if not track.can_release(
            edit_checked=all(edit < local_review_count for edit in track.decision.edits)
        ):
            reason = "the run needs signed reviews, or its output was edited"
            raise InputError(f"{reason}: only `Ledger.release` can release it")
        return [Release(at=get_event_time(track))]

    def _close_run(
        self, outcome: RunOutcome, output: Content | None, reason: str | None, at: datetime | str | None
    ) -> None:
        self._append_event(lambda track: build_closing(track, outcome, output, reason, at))

    def _append_event(self, build_event: Callable[[Track], Event]) -> None:
        with self._lock:
            if self._stored is None and not self._has_exited:
                track = self.track
                self._events = track.with_events(build_event(track)).events
            elif self._destination and self._stored is not None and self._has_release:
                self._stored = self._destination.append_revision(
                    self._stored, lambda track: [build_event(track)]
                )[0]
            else:
                raise self._make_closed_error()

    def _add_entry(self, field: Literal["readings", "guards"], name: str, entry: dict[str, Any]) -> None:
        partial_run = apply_policy_defaults(
            self._policy, Run.parse({"id": self.id, "readings": {}, field: {name: entry}})
        )
        for time in partial_run.readings[name].times if name in partial_run.readings else ():
            require_past(time)
        with self._lock_for_update() as run:
            if name in getattr(run, field):
                raise InputError(f"{name} was already added to this run")
            reviewed_gates = {gate for event in self._events for gate in getattr(event, "gates", ())}
            if self._events and self.track.decision.edits:  # an editor's approval applies to every gate
                reviewed_gates = set(self._policy.gate_ids)
            if any(
                gate.id in reviewed_gates and to_guard_identifier(name) in gate.variables
                for gate in self._policy.gates
            ):
                raise InputError(f"{name} was added too late: a gate that reads it has been reviewed")
            self._run = run.model_copy(update={field: getattr(run, field) | getattr(partial_run, field)})

    def _require_no_dependent_entry(self, run: Run) -> None:
        """Raise InputError if `run` has a reading or a guard that describes only its current output."""
        policy = self._policy
        dependent_names = [
            *(
                name
                for name in run.readings
                if not (policy.variables[name].survives_edit or name in policy.output_variables)
            ),
            *(name for name in run.guards if name not in policy.guards_surviving_edit),
        ]
        if dependent_names:
            raise InputError(
                f"the output cannot be replaced, since {dependent_names[0]} may describe the previous one:"
                " record a new run"
            )

    @contextmanager
    def _lock_for_update(self) -> Iterator[Run]:
        with self._lock:
            if self._stored is not None or self._has_exited or (self._events and self.track.run.outcome):
                raise self._make_closed_error()
            yield self._run

    def _make_closed_error(self) -> RunClosedError:
        state = "has been released" if self._has_release else "has ended"
        return RunClosedError(f"the run {format_truncated(self.id)} {state}, and cannot be changed")
