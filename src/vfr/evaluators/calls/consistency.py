"""Check that an input matches the calls that it cites."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from vfr.core.formatting import format_truncated
from vfr.core.model import Model
from vfr.evaluators.calls.model import OracleCall, Task
from vfr.evaluators.calls.request import extract_case
from vfr.evaluators.calls.response import get_finish_reason


class Question(NamedTuple):
    """The task and case that one call sends to a seat."""

    task: Task
    case: Mapping[str, Any]
    fact: str | None = None


def iter_call_mismatches(
    calls: Sequence[OracleCall], seats: Iterable[str], questions: Sequence[Question]
) -> Iterator[str]:
    """Yield messages unless `calls` has one matching call per seat and question. Extra fields are allowed."""
    cases = {(question.task, question.fact): question.case for question in questions}
    call_counts = Counter((call.seat, call.task, call.fact) for call in calls)
    for seat in dict.fromkeys(seats):
        for task, fact in cases:
            if (count := call_counts.pop((seat, task, fact), 0)) != 1:
                yield f"{_format_call(seat, task, fact)} is {'repeated' if count else 'missing'}"
    yield from (f"{_format_call(*key)} has no answer in the input" for key in call_counts)
    seat_models: dict[str, tuple[str, str]] = {}
    extra_fields_by_task: dict[Task, dict[str, Any]] = {}
    for call in calls:
        call_label, requested_case = _format_call(call.seat, call.task, call.fact), extract_case(call)
        expected_case = cases.get((call.task, call.fact), {})
        if requested_case is None or any(
            requested_case.get(key) != value for key, value in expected_case.items()
        ):
            yield f"{call_label} does not send this case to {format_truncated(call.model)}"
        else:
            extra_fields = {key: value for key, value in requested_case.items() if key not in expected_case}
            if extra_fields_by_task.setdefault(call.task, extra_fields) != extra_fields:
                yield f"{call_label} sends a different case from the other calls"
        if seat_models.setdefault(call.seat, (call.family, call.model)) != (call.family, call.model):
            yield f"{call_label} has a different family or model from the seat's other calls"
        if call.finish_reason != get_finish_reason(call.response):
            yield f"{call_label} has a finish_reason that differs from its response"


def iter_reply_mismatches(
    reply_label: str, recorded_replies: Iterable[Model], cited_replies: Iterable[Model]
) -> Iterator[str]:
    """Yield a message per seat whose recorded and cited replies differ. The seat is a reply's first field."""
    recorded_counts, cited_counts = (
        Counter(map(_build_comparison_key, replies)) for replies in (recorded_replies, cited_replies)
    )
    for seat in sorted(
        {fields[0][1] for fields in (recorded_counts - cited_counts) + (cited_counts - recorded_counts)}
    ):
        yield f"the {reply_label} of {format_truncated(seat)} differs from its cited reply"


def _build_comparison_key(reply: Model) -> tuple[tuple[bool, Any], ...]:
    """Return a key that distinguishes True from 1: they are equal, but only 1 is a valid confidence."""
    return tuple((isinstance(value, bool), value) for _, value in reply)


def _format_call(seat: str, task: Task, fact: str | None) -> str:
    return f"the {task} call to {format_truncated(seat)}" + (f" on {format_truncated(fact)}" if fact else "")
