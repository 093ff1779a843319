"""The calls to live models behind a reading, as a table of a story."""

from collections import Counter
from collections.abc import Iterator

from vfr.core.display import normalize_prose
from vfr.core.tables import StoryTable, TableCell, build_table
from vfr.evaluators.calls import OracleCall, PanelReading, ReplyParser, UnusableReplyError


def build_call_tables(reading: object, name: str, reply_parser: ReplyParser) -> Iterator[StoryTable]:
    """Tabulate the calls of `reading`. Equal rows are merged with a count, and failures come first."""
    calls = reading.calls if isinstance(reading, PanelReading) else ()
    call_counts = Counter(
        (
            call.seat,
            call.model,
            f"{call.prompt}@{call.prompt_version}",
            _get_error_message(call, reply_parser),
        )
        for call in calls
    )
    rows = (
        (
            seat,
            model,
            prompt,
            f"{call_count:,}",
            TableCell(normalize_prose(error_message), "bad") if error_message else "replied",
        )
        for (seat, model, prompt, error_message), call_count in sorted(
            call_counts.items(), key=lambda item: not item[0][3]
        )
    )
    yield build_table(
        f"Calls behind {name}", ("seat", "model", "prompt", "calls", "result"), rows, layout="wide"
    )


def _get_error_message(call: OracleCall, reply_parser: ReplyParser) -> str:
    try:
        reply_parser.read_text(call)
    except UnusableReplyError as error:
        return str(error)
    return ""
