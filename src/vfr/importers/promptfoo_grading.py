"""promptfoo's assertions and gradings, and the rules that distinguish a grader outage from a verdict.

promptfoo writes both as `pass: false`. Each rule follows promptfoo's source for one assertion type, so
one type's error pattern never invalidates another type's verdict.
"""

import re
from typing import Any

from pydantic import Field, StrictBool

from vfr.importers.logs import LogPart, LogText
from vfr.importers.raw import as_score

MIN_ERROR_FLAG_VERSION = (0, 125)
"""The first promptfoo version that sets `graderError` on every judge failure."""

_NUMBER = r"-?\d"
# For these types promptfoo generates the verdict's reason, so any other reason is a provider error.
_VERDICT_PATTERNS = frozendict(
    {
        "similar": rf"(Similarity|Distance) {_NUMBER}",
        "answer-relevance": rf"Relevance {_NUMBER}",
        "context-recall": rf"Recall {_NUMBER}",
        "context-relevance": rf"(Context r|R)elevance {_NUMBER}",
        "context-faithfulness": rf"Faithfulness {_NUMBER}",
        "classifier": rf"(Maximum classification|Classification .* has) score {_NUMBER}",
        "moderation": r"(No (relevant )?m|M)oderation flags detected|No output to moderate",
        "model-graded-closedqa": r"The submission (meets|does not meet) the criterion",
        "select-best": r"Output (not )?selected",
        "max-score": r"Selected as highest|Not selected",
    }
)
# For these types promptfoo generates the failure's reason.
_FAILURE_PATTERNS = frozendict(
    {
        "javascript": r"Custom function threw error:|Inline JavaScript execution is disabled",
        "python": r"Python code execution failed:",
        "ruby": r"Ruby code execution failed:",
        "webhook": r"Webhook error:",
        "regex": r"Invalid regex pattern:",
        "meteor": r"METEOR assertion requires",
        "g-eval": r"G-Eval assertion requires",
    }
)
# Any assertion can take its value from a script.
_SCRIPT_REFERENCE = re.compile(r"package:|file://.*\.([cm]?[jt]s|py|rb)(:.*)?$")
_SCRIPT_FAILURE = re.compile(
    r"Custom function threw error:|Error running (Python|Ruby) script|(Python 3|Ruby) not found"
    r"|Invalid JSON( returned by \w+ script)?: .*(when parsing result|\nStack Trace)|E[A-Z]{4,}: "
)
# These types pass through a model's reason or a provider's error, so the text is arbitrary.
_JUDGE_TYPES = {
    "llm-rubric",
    "agent-rubric",
    "search-rubric",
    "factuality",
    "model-graded-factuality",
    "g-eval",
    "conversation-relevance",
    "trajectory",
    "promptfoo",
}
_UNREADABLE_REPLY = re.compile(
    r"^(No output$|Could not (extract JSON|perform remote grading)|Error parsing output:"
    r"|\S+ produced malformed response|Invalid category value:|Factuality checker output did not match"
    r"|LLM-proposed evaluation|LLM does not propose|Search rubric evaluation failed:)",
    re.MULTILINE,
)
_PROVIDER_ERROR = re.compile(r"[^.\n]{0,60}(error|exception)(:| \(?[45]\d\d\b)|rate limit exceeded", re.I)


class PromptfooAssertion(LogPart):
    """One check of a test, or a set of them."""

    type: LogText
    metric: LogText | None = None
    value: Any = None
    provider: Any = None
    weight: Any = None
    members: list[PromptfooAssertion] = Field([], alias="assert")

    @property
    def name(self) -> str:
        """The checker name: the metric, or else the type and the grader."""
        grader = self.provider
        if isinstance(grader, dict):
            grader = grader.get("label") or grader.get("id")
        return self.metric or (f"{self.type}:{grader}" if isinstance(grader, str) else self.type)

    @property
    def family(self) -> str:
        """The type, without `not-` and without a variant, as in `similar:dot`."""
        return self.type.removeprefix("not-").partition(":")[0]


class PromptfooGrading(LogPart):
    """The result of one assertion, or of all of a test's."""

    passed: StrictBool | None = Field(None, alias="pass")
    score: Any = None
    reason: LogText | None = None
    assertion: dict[str, Any] | None = None
    metadata: dict[str, Any] | None = None
    tokens: dict[str, Any] | None = Field(None, alias="tokensUsed")
    parts: list[PromptfooGrading] | None = Field(None, alias="componentResults")


def is_outage(assertion: PromptfooAssertion, grading: PromptfooGrading, *, has_error_flag: bool) -> bool:
    """Return whether `grading` may be a grader failure. `has_error_flag`: the version sets `graderError`."""
    metadata, reason, family = grading.metadata or {}, grading.reason or "", assertion.family
    if grading.passed is None or metadata.get("graderError") or metadata.get("gradingIncomplete"):
        return True
    if "renderedGradingPrompt" in metadata:  # written only once a judge's reply was parsed
        return False
    if family in _JUDGE_TYPES and not has_error_flag and _UNREADABLE_REPLY.search(reason):
        return True  # regardless of the score, since g-eval averages a failed criterion with the others
    if not _is_scored_as_failure(assertion, grading):
        return False
    if (
        isinstance(assertion.value, str)
        and _SCRIPT_REFERENCE.match(assertion.value)
        and _SCRIPT_FAILURE.match(reason)
    ):
        return True
    if family in _FAILURE_PATTERNS and re.match(_FAILURE_PATTERNS[family], reason):
        return True
    if family in _VERDICT_PATTERNS:
        return not re.match(_VERDICT_PATTERNS[family], reason)
    if family not in _JUDGE_TYPES or _has_judge_reply(grading):
        return False
    # Before `graderError`, llm-rubric attached its assertion to a verdict, but never to a failure.
    is_failure_detectable = has_error_flag or (family == "llm-rubric" and grading.assertion is not None)
    # The version in the file is the exporter's, which may be newer than the one that ran the eval.
    return not is_failure_detectable or bool(_PROVIDER_ERROR.match(reason) or _UNREADABLE_REPLY.match(reason))


def _is_scored_as_failure(assertion: PromptfooAssertion, grading: PromptfooGrading) -> bool:
    """A failure scores 0, but still passes at weight 0, and older releases invert it for `not-` types."""
    score = as_score(grading.score)
    if grading.passed and assertion.type.startswith("not-") and score == 1:
        return True
    return not score and (not grading.passed or assertion.weight == 0)


def _has_judge_reply(grading: PromptfooGrading) -> bool:
    return any(as_score((grading.tokens or {}).get(token_type)) for token_type in ("completion", "cached"))
