"""Policy + Run -> Decision. Pure functions, and the only package that evaluates a run's gates."""

from vfr.decision.breaches import find_breaches, matches_reading
from vfr.decision.decide import (
    Extractions,
    decide,
    evaluate_edit,
    evaluate_gates,
    extract_inputs,
    find_stopping_gate,
    list_approvable_gates,
    resolve_obligations,
)
from vfr.decision.defaults import apply_policy_defaults, require_known_gates
from vfr.decision.model import Clearance, Decision, GateResult, ReadingResult
from vfr.decision.readings import check_output_schema, evaluate_variable
from vfr.decision.reviews import Obligation
from vfr.decision.rules import CURRENT_RULES, DecisionRules

__all__ = [
    "CURRENT_RULES",
    "Clearance",
    "Decision",
    "DecisionRules",
    "Extractions",
    "GateResult",
    "Obligation",
    "ReadingResult",
    "apply_policy_defaults",
    "check_output_schema",
    "decide",
    "evaluate_edit",
    "evaluate_gates",
    "evaluate_variable",
    "extract_inputs",
    "find_breaches",
    "find_stopping_gate",
    "list_approvable_gates",
    "matches_reading",
    "require_known_gates",
    "resolve_obligations",
]
