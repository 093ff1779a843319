"""The causes of an invalid finding."""

from vfr.core.causes import CauseKind

LABEL_IS_MISSING = CauseKind("LabelIsMissing", "a label is missing")
LABEL_IS_REPEATED = CauseKind("LabelIsRepeated", "a label is repeated")
LABEL_IS_EMPTY = CauseKind("LabelIsEmpty", "a label is empty")
EVALUATIONS_ARE_NOT_LAST = CauseKind("EvaluationsAreNotLast", "CLAUSE_EVALUATIONS is not last")
DECISION_IS_MALFORMED = CauseKind(
    "DecisionIsMalformed", "DECISION is not the word VERDICT, a dash and a verdict"
)
VERDICT_IS_UNKNOWN = CauseKind("VerdictIsUnknown", "VERDICT is not one of AFFIRM, DENY, CANNOT_CONCLUDE")
VERDICTS_DIFFER = CauseKind("VerdictsDiffer", "DECISION and VERDICT differ")
LIST_IS_MALFORMED = CauseKind("ListIsMalformed", "{label} is not a well-formed JSON list")
TEXT_FOLLOWS_LIST = CauseKind("TextFollowsList", "text follows the list of {label}")
CLAUSE_ID_IS_MALFORMED = CauseKind("ClauseIdIsMalformed", "a clause id in {label} is not a number or text")
CLAUSE_IS_UNKNOWN = CauseKind("ClauseIsUnknown", "{label} names a clause that the case does not have")
ENTRY_IS_NOT_AN_OBJECT = CauseKind("EntryIsNotAnObject", "an entry of CLAUSE_EVALUATIONS is not an object")
CLAUSE_HAS_NO_ENTRY = CauseKind("ClauseHasNoEntry", "a clause has no entry")
CLAUSE_HAS_SEVERAL_ENTRIES = CauseKind("ClauseHasSeveralEntries", "a clause has more than one entry")
KEY_IS_MISSING = CauseKind("KeyIsMissing", "an entry lacks a key")
KEY_IS_UNKNOWN = CauseKind("KeyIsUnknown", "an entry has an unknown key")
VALUE_IS_NOT_ALLOWED = CauseKind("ValueIsNotAllowed", "a {key} is not one of {allowed}")
GROUND_IS_NOT_TEXT = CauseKind("GroundIsNotText", "a ground is not text")
EVIDENCE_IS_MALFORMED = CauseKind("EvidenceIsMalformed", "evidence_ids is not a list of text")
RECORD_IS_UNKNOWN = CauseKind("RecordIsUnknown", "evidence_ids names a record that the case does not have")

QUOTING_KINDS = (
    VERDICT_IS_UNKNOWN,
    CLAUSE_IS_UNKNOWN,
    KEY_IS_UNKNOWN,
    VALUE_IS_NOT_ALLOWED,
    RECORD_IS_UNKNOWN,
)
"""The causes whose names are model output, which is displayed but not recorded."""
