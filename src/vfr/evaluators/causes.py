"""The causes of an unknown reading of any type. Each evaluator also declares its own causes."""

from vfr.core.causes import CauseKind

READING_IS_MISSING = CauseKind("ReadingIsMissing", "the reading is missing")
SERVICE_CALL_FAILED = CauseKind("ServiceCallFailed", "its call failed")
VALUE_DIFFERS_FROM_RESPONSE = CauseKind(
    "ValueDiffersFromResponse", "the value differs from the service's response"
)
INPUT_DIFFERS_FROM_REPLIES = CauseKind(
    "InputDiffersFromReplies", "the input differs from the replies that it cites"
)
VALUE_IS_NOT_A_NUMBER = CauseKind("ValueIsNotNumeric", "the value is not a number")
VALUE_IS_OUT_OF_RANGE = CauseKind("ValueIsOutOfRange", "the value is outside its declared range")
VALUE_IS_NOT_BOOLEAN = CauseKind("ValueIsNotBoolean", "the value is not true or false")
VALUE_IS_NOT_IN_ITS_SET = CauseKind("ValueIsNotInItsSet", "the value is outside its declared set")
OUTPUT_LACKS_MEMBER = CauseKind("OutputLacksMember", "the output has no JSON member for it")
OUTPUT_MEMBER_IS_NOT_SCALAR = CauseKind(
    "OutputMemberIsNotScalar", "the output has null, a list or an object for it"
)
VALUE_DIFFERS_FROM_OUTPUT = CauseKind(
    "ValueDiffersFromOutput", "the run gives another value than its output has"
)
READING_PRECEDES_EDIT = CauseKind("ReadingPrecedesEdit", "it was read before the output was edited")
