"""Parse a raw reply into a verdict and a signature, in linear time, with no inference or repair."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection
from itertools import accumulate, islice
from typing import Any, NamedTuple

from vfr.core import limits
from vfr.core.causes import Cause, CauseKind
from vfr.core.exact_json import build_unique_dict
from vfr.evaluators.findings import causes
from vfr.evaluators.findings.signature import (
    DISPOSITIONS,
    TRIGGER_STATES,
    ClauseEvaluation,
    DerivationSignature,
)

FINDING_FORMAT = "decision-finding@1.0.0"
VERDICTS = ("AFFIRM", "DENY", "CANNOT_CONCLUDE")
LABELS = (
    "REASONING",
    "DECISION",
    "APPLICABLE_RULES",
    "KNOWN_FACTS",
    "UNKNOWN_FACTS",
    "EVIDENCE_USED",
    "PROPOSED_ACTION",
    "REJECTED_ALTERNATIVE",
    "EXPECTED_RESULT",
    "FAILURE_RESPONSE",
    "VERIFICATION_REQUIRED",
    "RECORDS_ABSENT",
    "VERDICT",
    "CLAUSE_EVALUATIONS",
)
_EVALUATIONS_LABEL = LABELS[-1]
_ENTRY_KEYS = ("clause", "trigger_state", "disposition", "evidence_ids", "ground")
_MAX_REPORTED_NAMES = 20
type _Arguments = tuple[tuple[str, str], ...]

_LABEL = re.compile(rf"(?<![^\r\n])({'|'.join(LABELS)}):")
# Unicode's Dash property, written out so that a later Unicode changes no result.
_DASH = (
    "[-\u058a\u05be\u1400\u1806\u2010-\u2015\u2053\u207b\u208b\u2212\u2e17\u2e1a\u2e3a\u2e3b\u2e40\u2e5d"
    "\u301c\u3030\u30a0\ufe31\ufe32\ufe58\ufe63\uff0d\U00010ead]"
)
_DECISION = re.compile(rf"VERDICT\s*+{_DASH}++\s*+({'|'.join(VERDICTS)})\s*+(?::|\Z)")
_NON_BRACKET_TEXT = re.compile(r'(?:"(?:[^"\\]++|\\.)*+"?|[^"\[\]{}]++)++', re.DOTALL)


class FindingParseResult(NamedTuple):
    """An invalid finding has causes, and neither a verdict nor a signature."""

    verdict: str | None
    signature: DerivationSignature
    causes: tuple[Cause, ...]


class _Numeral(str):
    """The source text of a JSON number, so that clause 1.10 differs from clause 1.1."""


def _reject_constant(name: str) -> None:
    raise ValueError(name)


_JSON_DECODER = json.JSONDecoder(
    parse_int=_Numeral,
    parse_float=_Numeral,
    parse_constant=_reject_constant,
    object_pairs_hook=build_unique_dict,
)


def parse_finding(text: str, clauses: Collection[str], records: Collection[str]) -> FindingParseResult:
    """Parse `text` as `decision-finding@1.0.0`, for a case with `clauses` and `records`. Never raises."""
    parser = _Parser(frozenset(clauses), frozenset(records))
    sections = parser.split_sections(text)
    verdict = parser.parse_verdict(sections.get("DECISION"), sections.get("VERDICT"))
    for clause in parser.parse_array("APPLICABLE_RULES", sections) or ():
        parser.check_clause_id(clause, "APPLICABLE_RULES")
    entries = parser.parse_array(_EVALUATIONS_LABEL, sections)
    signature = () if entries is None else parser.parse_signature(entries)
    error_causes = tuple(_build_cause(*error, names) for error, names in parser.errors.items())
    return (
        FindingParseResult(None, (), error_causes)
        if error_causes
        else FindingParseResult(verdict, signature, ())
    )


def extract_reasoning(text: str) -> str:
    """Return the REASONING section of `text`, or "" unless that label appears exactly once."""
    return _Parser(frozenset(), frozenset()).split_sections(text).get("REASONING", "")


class _Parser:
    def __init__(self, clauses: frozenset[str], records: frozenset[str]) -> None:
        self.clauses, self.records = clauses, records
        self.errors: dict[tuple[CauseKind, _Arguments], dict[str, None]] = defaultdict(dict)
        """Each cause, with the ordered set of names that it applies to."""

    def add_error(self, kind: CauseKind, *names: str, **arguments: str) -> None:
        self.errors[kind, tuple(arguments.items())].update(dict.fromkeys(names))

    def split_sections(self, text: str) -> dict[str, str]:
        """Return the non-empty section of each label that appears exactly once."""
        _, *parts = _LABEL.split(text)
        labels, bodies = parts[::2], dict(zip(parts[::2], parts[1::2], strict=True))
        counts, sections = Counter(labels), {}
        for label in LABELS:
            if counts[label] != 1:
                self.add_error(causes.LABEL_IS_REPEATED if counts[label] else causes.LABEL_IS_MISSING, label)
            elif body := bodies[label].strip():
                sections[label] = body
            else:
                self.add_error(causes.LABEL_IS_EMPTY, label)
        if counts[_EVALUATIONS_LABEL] and labels[-1] != _EVALUATIONS_LABEL:
            self.add_error(causes.EVALUATIONS_ARE_NOT_LAST)
        return sections

    def parse_verdict(self, decision: str | None, verdict: str | None) -> str | None:
        decision_match = _DECISION.match(decision or "")
        if decision and not decision_match:
            self.add_error(causes.DECISION_IS_MALFORMED)
        if verdict and verdict not in VERDICTS:
            self.add_error(causes.VERDICT_IS_UNKNOWN, verdict)
        elif verdict and decision_match and decision_match[1] != verdict:
            self.add_error(causes.VERDICTS_DIFFER, decision_match[1], verdict)
        return verdict

    def parse_array(self, label: str, sections: dict[str, str]) -> list[Any] | None:
        if label not in sections:
            return None
        text = sections[label]
        # The decoder's own nesting limit would depend on the caller's stack depth.
        depths = accumulate(1 if bracket in "[{" else -1 for bracket in _NON_BRACKET_TEXT.sub("", text))
        try:
            value, end = (
                _JSON_DECODER.raw_decode(text)
                if max(depths, default=0) <= limits.MAX_NESTING_DEPTH
                else (None, 0)
            )
        except ValueError:
            value = None
        if not isinstance(value, list):
            self.add_error(causes.LIST_IS_MALFORMED, label=label)
            return None
        if end < len(text) and label == _EVALUATIONS_LABEL:
            self.add_error(causes.EVALUATIONS_ARE_NOT_LAST)
        elif end < len(text):
            self.add_error(causes.TEXT_FOLLOWS_LIST, label=label)
        return value

    def check_clause_id(self, id: object, label: str) -> str | None:
        if not isinstance(id, str):
            self.add_error(causes.CLAUSE_ID_IS_MALFORMED, label=label)
        elif id not in self.clauses:
            self.add_error(causes.CLAUSE_IS_UNKNOWN, id, label=label)
        else:
            return str(id)
        return None

    def parse_signature(self, entries: list[Any]) -> DerivationSignature:
        objects = [entry for entry in entries if isinstance(entry, dict)]
        if len(objects) < len(entries):
            self.add_error(causes.ENTRY_IS_NOT_AN_OBJECT)
        counts = Counter(map(self.check_entry, objects))
        for clause in sorted(self.clauses):
            if counts[clause] != 1:
                self.add_error(
                    causes.CLAUSE_HAS_SEVERAL_ENTRIES if counts[clause] else causes.CLAUSE_HAS_NO_ENTRY,
                    clause,
                )
        if self.errors:
            return ()
        return tuple(
            ClauseEvaluation(
                clause=str(entry["clause"]),
                trigger_state=entry["trigger_state"],
                disposition=entry["disposition"],
                evidence=entry["evidence_ids"],
            )
            for entry in sorted(objects, key=lambda entry: entry["clause"])
        )

    def check_entry(self, entry: dict[str, Any]) -> str | None:
        """Validate `entry`, and return its clause id, or None if that is missing or invalid."""
        if missing_keys := [key for key in _ENTRY_KEYS if key not in entry]:
            self.add_error(causes.KEY_IS_MISSING, *missing_keys)
        if unknown_keys := [key for key in entry if key not in _ENTRY_KEYS]:
            self.add_error(causes.KEY_IS_UNKNOWN, *unknown_keys)
        for key, allowed_values in (("trigger_state", TRIGGER_STATES), ("disposition", DISPOSITIONS)):
            if key in entry and entry[key] not in allowed_values:
                invalid_values = [entry[key]] if isinstance(entry[key], str) else []
                self.add_error(
                    causes.VALUE_IS_NOT_ALLOWED, *invalid_values, key=key, allowed=", ".join(allowed_values)
                )
        if type(entry.get("ground", "")) is not str:
            self.add_error(causes.GROUND_IS_NOT_TEXT)
        evidence = entry.get("evidence_ids", [])
        if not isinstance(evidence, list) or any(type(id) is not str for id in evidence):
            self.add_error(causes.EVIDENCE_IS_MALFORMED)
        elif unknown_ids := [id for id in evidence if id not in self.records]:
            self.add_error(causes.RECORD_IS_UNKNOWN, *unknown_ids)
        return self.check_clause_id(entry["clause"], _EVALUATIONS_LABEL) if "clause" in entry else None


def _build_cause(kind: CauseKind, arguments: _Arguments, names: Collection[str]) -> Cause:
    details: dict[str, Any] = {}
    if names:
        details["names"] = [
            name if len(name) <= 40 else f"{name[:37]}..." for name in islice(names, _MAX_REPORTED_NAMES)
        ]
    if len(names) > _MAX_REPORTED_NAMES:
        details["more"] = len(names) - _MAX_REPORTED_NAMES
    return (
        kind(details, **dict(arguments))
        if kind in causes.QUOTING_KINDS
        else kind(**dict(arguments), **details)
    )
