"""The decision rules that vary with the Track format."""

from typing import NamedTuple

from vfr.evaluators.calls import ReplyParser
from vfr.evaluators.format_2.replies import Format2ReplyParser


class DecisionRules(NamedTuple):
    """The rules by which the runs of one Track format are decided."""

    reply_parser: ReplyParser
    error_interrupts_run: bool
    """Whether a run's `error` changes its clearance, or is only recorded."""
    decides_edits: bool = False
    """Whether the gates are evaluated on a reviewer's edit. The format of the edit's own section decides."""


FORMAT_2_RULES = DecisionRules(Format2ReplyParser(), error_interrupts_run=True)
FORMAT_3_RULES = FORMAT_2_RULES._replace(decides_edits=True)
CURRENT_RULES = FORMAT_3_RULES
"""The rules for a run that is not yet recorded."""
