"""The English messages that format 1 stored in Tracks. Format 2 stores terms instead."""

import json

from vfr.core.causes import Cause
from vfr.core.errors import InputError
from vfr.core.formatting import format_value

_CAUSE_TEMPLATES = frozendict(
    {
        "ReadingIsMissing": "the reading is missing",
        "ServiceCallFailed": "its call failed",
        "ValueDiffersFromResponse": "the value differs from the service's response",
        "InputDiffersFromReplies": "the input differs from the replies that it cites",
        "ValueIsNotNumeric": "the value is not a number",
        "ValueIsOutOfRange": "the value is outside its declared range",
        "ValueIsNotBoolean": "the value is not true or false",
        "ValueIsNotInItsSet": "the value is outside its declared set",
        "ThereAreNoFacts": "there are no facts",
        "AnswerIsAbsent": "an answer is absent",
        "CheckersDifferFromPolicy": "the checkers are not the policy's",
        "MetricIsInadmissible": "{metric} is inadmissible with {checkers} checkers",
        "BasisDiffersFromPolicy": "the vector's basis is not the policy's",
        "VectorIsUnusable": "the vector is not {dimensions} finite numbers",
        "CallFailed": "{detail}",
        "ServerGaveAnError": "the server answered {status} {detail}",
        "ResponseIsMissing": "there is no response",
        "ResponseIsNoCompletion": "the response is not one chat completion",
        "ModelRefused": "the model refused",
        "ReplyWasCutOff": "the reply was cut off",
        "ReplyIsUnfinished": "the reply is not marked finished",
        "ReplyHasNoText": "the reply is not text, or is empty",
        "ReplyIsNotOneObject": "the reply is not one JSON object",
        "ReplyHasOtherKeys": "the reply's keys are not {keys}",
        "AnswerIsMalformed": "the answer is not one of agree, disagree, cannot_tell, with a reason in words",
        "ReasonIsNotText": "the reason is not text",
        "DefectIsMalformed": "a defect is not a kind, a severity, the words, the problem and a fix",
        "StanceIsUnknown": "the stance is not one of support, refute, unsure",
        "AnswerIsUnknown": "the answer is not one of yes, no, partly",
        "ConfidenceIsOutOfRange": "the confidence is not a number from 0 to 1",
        "CitationsAreMalformed": "what it cites is not a list of ids",
        "LabelIsMissing": "a label is missing",
        "LabelIsRepeated": "a label is repeated",
        "LabelIsEmpty": "a label is empty",
        "EvaluationsAreNotLast": "CLAUSE_EVALUATIONS is not last",
        "DecisionIsMalformed": "DECISION is not the word VERDICT, a dash and a verdict",
        "VerdictIsUnknown": "VERDICT is not one of AFFIRM, DENY, CANNOT_CONCLUDE",
        "VerdictsDiffer": "DECISION and VERDICT differ",
        "ListIsMalformed": "{label} is not a well-formed JSON list",
        "TextFollowsList": "text follows the list of {label}",
        "ClauseIdIsMalformed": "a clause id in {label} is not a number or text",
        "ClauseIsUnknown": "{label} names a clause that the case does not have",
        "EntryIsNotAnObject": "an entry of CLAUSE_EVALUATIONS is not an object",
        "ClauseHasNoEntry": "a clause has no entry",
        "ClauseHasSeveralEntries": "a clause has more than one entry",
        "KeyIsMissing": "an entry lacks a key",
        "KeyIsUnknown": "an entry has an unknown key",
        "ValueIsNotAllowed": "a {key} is not one of {allowed}",
        "GroundIsNotText": "a ground is not text",
        "EvidenceIsMalformed": "evidence_ids is not a list of text",
        "RecordIsUnknown": "evidence_ids names a record that the case does not have",
    }
)
_MINIMUM_SUBJECTS = frozendict(
    {
        "quorum": "the number of valid stances",
        "direction": "D",
        "concentration": "C",
        "support_families": "the number of supporting families",
        "support_worth": "the worth of the supporting families",
        "document_origins": "the number of supporting origins",
        "document_worth": "the worth of the supporting origins",
        "reason_score": "the reason score",
        "action_quorum": "the number of valid action replies",
        "action_score": "the action score",
        "action_yes": "the share of yes",
        "enough_findings": "the number of findings",
        "enough_families": "the number of families",
    }
)
_REQUIREMENT_TEMPLATES = frozendict(
    {
        **{
            id: subject + " is {found}, and must be at least {at_least}"
            for id, subject in _MINIMUM_SUBJECTS.items()
        },
        "action_not_refused": "the share of no is {found}, and {below} or more blocks",
        "statement_not_refuted": "D is {direction} and C is {concentration}; "
        "D of {block_direction} or less blocks with C of {block_concentration} or more",
        "total_weight": "the total weight is {found}",
        "subject_scores": "stances without usable vectors for their reason and the statement: {found}",
        "supporters_cite": "supporters that cite no listed document: {found}",
        "all_valid": "invalid replies: {found}",
        "one_reply_each": "readers that answer twice: {found}",
        "same_signature": "different signatures: {found}",
        "affirm_borne_out": "findings whose clauses do not bear out their AFFIRM: {found}",
    }
)
_FINDINGS_REQUIREMENT_TEMPLATES = _REQUIREMENT_TEMPLATES | {
    "all_valid": "invalid findings: {found}",
    "one_reply_each": "seats that answer twice: {found}",
}


def format_cause(cause: Cause) -> str:
    """Format `cause` as in format 1. Raises InputError if format 1 has no such cause."""
    if cause.term not in _CAUSE_TEMPLATES:
        raise InputError(f"Track format 1 has no cause {cause.term}, which the run needs")
    fields = {**cause.quotes, **cause.arguments}
    sentence = _CAUSE_TEMPLATES[cause.term].format_map(fields)
    if cause.term == "ServerGaveAnError":
        sentence = sentence.rstrip()
    if "names" in fields:
        sentence += ": " + ", ".join(map(json.dumps, fields["names"]))
    if "more" in fields:
        sentence += f" and {fields['more']} more"
    if "seat" not in fields:
        return sentence
    subject = json.dumps(fields["fact"], ensure_ascii=False) if fields["fact"] else f"the {fields['task']}"
    return f"{fields['seat']} gave no answer on {subject}: {sentence}"


def format_requirement(cause: Cause, otherwise: str) -> str:
    """Format a requirement's `cause` as in format 1. `otherwise` is ESCALATE for a `findings` variable."""
    if cause.term == "same_verdict":
        verdict_summaries = [
            f"{verdict} from {', '.join(seats)}" for verdict, seats in cause.arguments.items() if seats
        ]
        return "; ".join(verdict_summaries) or "there is no verdict"
    formatted_arguments = {
        name: "unavailable" if value is None else format_value(value)
        for name, value in cause.arguments.items()
    }
    return (_FINDINGS_REQUIREMENT_TEMPLATES if otherwise == "ESCALATE" else _REQUIREMENT_TEMPLATES)[
        cause.term
    ].format_map(formatted_arguments)
