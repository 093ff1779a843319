"""The causes of an unusable reply."""

from vfr.core.causes import Cause, CauseKind

CALL_FAILED = CauseKind("CallFailed", "the call failed")
SERVER_GAVE_AN_ERROR = CauseKind("ServerGaveAnError", "the server answered {status}")
RESPONSE_IS_MISSING = CauseKind("ResponseIsMissing", "there is no response")
RESPONSE_IS_NOT_A_COMPLETION = CauseKind("ResponseIsNoCompletion", "the response is not one chat completion")
PROMPT_WAS_CUT = CauseKind(
    "PromptWasCut", "the server read {tokens} tokens of a prompt that has at least {at_least}"
)
PROMPT_FILLED_THE_WINDOW = CauseKind(
    "PromptFilledTheWindow", "the prompt seems cut to a context window of {tokens} tokens"
)
MODEL_REFUSED = CauseKind("ModelRefused", "the model refused")
REPLY_WAS_CUT_OFF = CauseKind("ReplyWasCutOff", "the reply was cut off")
REPLY_IS_UNFINISHED = CauseKind("ReplyIsUnfinished", "the reply is not marked finished")
REPLY_HAS_NO_TEXT = CauseKind("ReplyHasNoText", "the reply is not text, or is empty")
REASONING_IS_NOT_CLOSED = CauseKind("ReasoningIsNotClosed", "the reasoning is not one closed, leading block")
REPLY_IS_NOT_ONE_OBJECT = CauseKind("ReplyIsNotOneObject", "the reply is not one JSON object")
REPLY_LACKS_KEYS = CauseKind("ReplyLacksKeys", "the reply lacks {keys}")
REPLY_CONTRADICTS_ITSELF = CauseKind("ReplyContradictsItself", "the rest of the reply gives another {key}")


class UnusableReplyError(Exception):
    """A call has no usable reply."""

    def __init__(self, cause: Cause) -> None:
        super().__init__(cause)
        self.cause = cause
