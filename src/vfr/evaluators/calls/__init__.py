"""The model calls that an evaluator's input cites. Each seat's reply is parsed from its call."""

from vfr.evaluators.calls.model import (
    MAX_CALLS,
    Oracle,
    OracleCall,
    PanelReading,
    PanelReadingResult,
    ReplyExtraction,
    Task,
)
from vfr.evaluators.calls.reply import ReplyParser, collect_unusable_causes
lazy from vfr.evaluators.calls.causes import UnusableReplyError
lazy from vfr.evaluators.calls.consistency import Question, iter_call_mismatches, iter_reply_mismatches
lazy from vfr.evaluators.calls.objects import ReplyShape
lazy from vfr.evaluators.calls.request import extract_case, format_case_message
lazy from vfr.evaluators.calls.response import get_finish_reason

__all__ = [
    "MAX_CALLS",
    "Oracle",
    "OracleCall",
    "PanelReading",
    "PanelReadingResult",
    "Question",
    "ReplyExtraction",
    "ReplyParser",
    "ReplyShape",
    "Task",
    "UnusableReplyError",
    "collect_unusable_causes",
    "extract_case",
    "format_case_message",
    "get_finish_reason",
    "iter_call_mismatches",
    "iter_reply_mismatches",
]
