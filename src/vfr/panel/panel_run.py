"""One case for a panel: its calls, validated before any is sent, and the run built from them."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from vfr.core import limits
from vfr.core.errors import InvalidFieldError
from vfr.core.formatting import format_truncated
from vfr.decision import CURRENT_RULES, decide
from vfr.evaluators.calls import MAX_CALLS, OracleCall, PanelReading, PanelReadingResult
from vfr.panel.caller import PanelCaller
from vfr.panel.fallbacks import is_planned_request
from vfr.panel.inputs import PANEL_INPUTS, PanelInput, parse_panel_input
from vfr.panel.journal import Journal, SentCall, compute_call_key
from vfr.policy import Policy
from vfr.recording.admission import require_past
from vfr.recording.destination import make_erased_id_error
from vfr.run import Run
from vfr.track import Track

logger = logging.getLogger(__name__)
_MAX_TOTAL_REQUEST_BYTES = limits.MAX_TRACK_BYTES // 2  # the rest is for the replies


class PanelRun:
    """A case and its calls. Raises InputError if the run could not be recorded, regardless of the replies."""

    def __init__(
        self, case: Any, policy: Policy, caller: PanelCaller, advice: Sequence[OracleCall], destination: str
    ) -> None:
        self._inputs = _attach_advice(_parse_inputs(case, policy), advice)
        other_readings = {name: entry for name, entry in case["readings"].items() if name not in self._inputs}
        self._base_run = Run.parse(case | {"readings": other_readings})
        self.id, self.has_explicit_id, self.supersedes = (
            self._base_run.id,
            "id" in case,
            self._base_run.supersedes,
        )
        self._reply_parser = CURRENT_RULES.reply_parser
        self.calls = _plan_calls(self._inputs, policy, caller)
        """The calls by variable. A call without `ended` is pending."""
        caller.reject_api_keys((track := Track(policy, self.build_run())).turtle)
        require_past(track.latest_time)
        self.journal = Journal(self.id, "\n".join([policy.digest, destination]))

    def list_pending_calls(self) -> list[tuple[str, int]]:
        """Return the (variable, index) of each pending call."""
        return [
            (name, index)
            for name, calls in self.calls.items()
            for index, call in enumerate(calls)
            if not call.ended
        ]

    def restore_calls(self, recorded_track: Track | None) -> None:
        """Restore the run's completed calls from `recorded_track`, or else from the journal.

        Raises InvalidFieldError if the Track is of a different run with the same id, and RunIdTakenError if
        it is erased.
        """
        if recorded_track is not None:
            self._restore_recorded_calls(recorded_track)
        elif journal_calls := dict(self.journal.read()):
            for name, calls in self.calls.items():
                calls[:] = [journal_calls.get(compute_call_key(name, call), call) for call in calls]
            logger.info("resuming a run with %d calls pending", len(self.list_pending_calls()))

    def finish_call(self, variable: str, index: int, sent_call: SentCall) -> None:
        """Store `sent_call`, and journal it if it is complete. Raises StorageError."""
        planned_call, self.calls[variable][index] = self.calls[variable][index], sent_call.call
        # Journal even an unusable reply, or interrupting and resuming would resample it.
        if sent_call.is_complete:
            self.journal.append_call(compute_call_key(variable, planned_call), sent_call.call)

    def list_unusable_replies(self, policy: Policy) -> list[str]:
        """Return one message per call with no usable reply."""
        results = (reading.result for reading in decide(policy, self.build_run()).readings.values())
        return sorted(
            line
            for result in results
            if isinstance(result, PanelReadingResult)
            for line in result.unusable_replies
        )

    def find_merged_families(self) -> set[str]:
        """Return the families that were merged because their seats' responses name the same model."""
        return {
            family
            for name, calls in self.calls.items()
            if self._inputs[name].counts_families
            for call, family in zip(calls, self._reply_parser.resolve_families(calls), strict=True)
            if family != call.family
        }

    def build_run(self) -> Run:
        """Build the run from the current state of the calls. Raises InvalidFieldError."""
        readings = {}
        for name, panel_input in self._inputs.items():
            with _prefix_error_path(name):
                readings[name] = panel_input.build_reading(self.calls[name], self._reply_parser)
        run = self._base_run.model_copy(update={"readings": self._base_run.readings | readings})
        if "started" in run.model_fields_set:
            return run
        times = (call.started for calls in self.calls.values() for call in calls if call.started)
        return run.with_default("started", min([run.started, *times]))

    def _restore_recorded_calls(self, track: Track) -> None:
        if track.erasure:
            raise make_erased_id_error(self.id)
        # A stored run keeps the answers that its own format parsed.
        self._reply_parser = track.format.decision_rules.reply_parser
        readings = track.run.readings.items()
        recorded_calls = {
            (name, _get_call_identity(call)): call
            for name, reading in readings
            if isinstance(reading, PanelReading)
            for call in reading.calls
        }
        for name, index in self.list_pending_calls():
            planned_call = self.calls[name][index]
            sent_call = recorded_calls.get((name, _get_call_identity(planned_call)))
            if not (sent_call and is_planned_request(sent_call, planned_call)):
                reason = f"{format_truncated(self.id)} is already recorded, as a different run"
                raise InvalidFieldError(f"{reason}: give this one another id", ("id",))
            self.calls[name][index] = sent_call


def _get_call_identity(call: OracleCall) -> tuple[object, ...]:
    return call.seat, call.family, call.task, call.fact, call.prompt, call.service.url


def _parse_inputs(case: Any, policy: Policy) -> dict[str, PanelInput]:
    if not (isinstance(case, dict) and isinstance(case.get("readings"), dict)):
        raise InvalidFieldError("a case must be a run with a `readings` mapping that specifies the questions")
    for key in ("reviews", "outcome"):
        if case.get(key):
            raise InvalidFieldError(
                "cannot come before the panel's answers: add it once the run is recorded", (key,)
            )
    inputs = {}
    for name, entry in case["readings"].items():
        with _prefix_error_path(name):
            if panel_input := parse_panel_input(policy.variables.get(name), entry):
                inputs[name] = panel_input
    if not inputs:
        names = ", ".join(
            name for name, variable in policy.variables.items() if type(variable) in PANEL_INPUTS
        )
        hint = (
            f"give one of {names} without its replies"
            if names
            else "the policy has no metric, readers or findings variable"
        )
        raise InvalidFieldError(f"there is nothing to ask: {hint}", ("readings",))
    return inputs


def _attach_advice(inputs: dict[str, PanelInput], advice: Sequence[OracleCall]) -> dict[str, PanelInput]:
    if not advice:
        return inputs
    advised_inputs = {
        name: advised_input
        for name, panel_input in inputs.items()
        if (advised_input := panel_input.with_advice(advice))
    }
    if not advised_inputs:
        raise InvalidFieldError("the advice is about another ruleset: ask for it again", ("readings",))
    return inputs | advised_inputs


def _plan_calls(
    inputs: Mapping[str, PanelInput], policy: Policy, caller: PanelCaller
) -> dict[str, list[OracleCall]]:
    seat_names = [seat.name for seat in caller.panel.seats]
    planned_calls: dict[str, list[OracleCall]] = {name: [] for name in inputs}
    total_bytes = 0
    for name, panel_input in inputs.items():
        with _prefix_error_path(name):
            panel_input.check_seats(policy.variables[name], seat_names)
            questions = panel_input.build_questions()
            if len(questions) * len(seat_names) > MAX_CALLS:
                raise InvalidFieldError(f"would need over {MAX_CALLS:,} calls: split the case")
            for question in questions:
                planned_calls[name] += (calls := caller.plan_calls(question))
                total_bytes += sum(len(call.request.encode()) for call in calls)
                if total_bytes > _MAX_TOTAL_REQUEST_BYTES:
                    raise InvalidFieldError(
                        f"the requests would be over {_MAX_TOTAL_REQUEST_BYTES // 2**20} MiB: split the case"
                    )
    return planned_calls


@contextmanager
def _prefix_error_path(variable: str) -> Iterator[None]:
    try:
        yield
    except InvalidFieldError as error:
        raise InvalidFieldError(error.reason, ("readings", variable, *error.path), error.hint) from None
