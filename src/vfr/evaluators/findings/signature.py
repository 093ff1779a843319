"""A derivation signature: the clause evaluations, independent of wording and order."""

import json
import re
from typing import Annotated

from vfr.core.model import Model, Term

TRIGGER_STATES = ("triggered", "not_triggered", "conflict", "unknown")
DISPOSITIONS = ("supports", "defeats", "blocks", "neutral")
_UNQUOTED_ID = re.compile(r"[\w.-]+", re.ASCII)


class ClauseEvaluation(Model):
    """One finding's evaluation of one clause."""

    rdf_class = "ClauseEvaluation"

    clause: Annotated[str, Term("clauseId")]
    trigger_state: Annotated[str, Term("triggerState")]
    disposition: Annotated[str, Term("disposition")]
    evidence: Annotated[frozenset[str], Term("evidenceId")]

    def __str__(self) -> str:
        evidence = "+".join(map(_quote_id, sorted(self.evidence)))
        return f"{_quote_id(self.clause)}:{self.trigger_state}:{self.disposition}:{evidence}"


DerivationSignature = tuple[ClauseEvaluation, ...]
"""One evaluation per clause, sorted by clause id."""


def format_signature(signature: DerivationSignature) -> str:
    """Format `signature` as one line."""
    return " | ".join(map(str, signature))


def is_affirm_supported(signature: DerivationSignature) -> bool:
    """Return whether a triggered clause supports the case, and no clause defeats it or is unresolved."""
    triggered_dispositions = {entry.disposition for entry in signature if entry.trigger_state == "triggered"}
    has_unresolved_clause = any(
        entry.disposition == "blocks" or entry.trigger_state in ("unknown", "conflict") for entry in signature
    )
    return (
        "supports" in triggered_dispositions
        and "defeats" not in triggered_dispositions
        and not has_unresolved_clause
    )


def _quote_id(id: str) -> str:
    """Quote an `id` that could contain a separator, so that equal strings imply equal signatures."""
    return id if _UNQUOTED_ID.fullmatch(id) else json.dumps(id, ensure_ascii=False)
