"""Derive a variable's value from the run's reading, or from its output."""

from decimal import Decimal
from typing import Any

from vfr.core.arithmetic import is_strictly_equal
from vfr.core.canonical_json import resolve_pointer
from vfr.core.model import ErasedText
from vfr.decision.model import ReadingResult
from vfr.evaluators import causes
from vfr.evaluators.base import Evaluator, Extraction, Reading, Variable
from vfr.policy import Policy
from vfr.policy.output_schema import SchemaViolation, find_schema_violation
from vfr.policy.variables import SuppliedVariable
from vfr.run.artifact import Artifact, ErasedOutput


def evaluate_variable(variable: Variable, reading: Reading, extraction: Extraction) -> ReadingResult:
    """Derive the value of `variable` from `reading`, or the reason why it is unknown."""
    value, unknown_cause, result = reading.value, None, None
    if isinstance(variable, Evaluator) and isinstance(reading, variable.input):
        result = variable.evaluate(reading, extraction)
        value = result.value
        unknown_cause = causes.INPUT_DIFFERS_FROM_REPLIES() if extraction.contradicted else result.unknown
    elif not isinstance(variable, SuppliedVariable) or type(reading) is not Reading or value is None:
        value, unknown_cause = None, causes.READING_IS_MISSING()
    elif extraction.contradicted:
        unknown_cause = causes.VALUE_DIFFERS_FROM_RESPONSE()
    elif isinstance(value, ErasedText):
        unknown_cause = extraction.unknown_cause or causes.READING_IS_MISSING()
    else:
        unknown_cause = variable.find_error(value)
    has_call_failed = reading.call and reading.call.failed
    return ReadingResult(value, causes.SERVICE_CALL_FAILED() if has_call_failed else unknown_cause, result)


def read_output_variable(
    name: str, variable: SuppliedVariable, output: Artifact | None, reading: Reading | None = None
) -> ReadingResult:
    """Read the variable `name` from `output`. It is unknown if `reading` supplies another value."""
    if output and isinstance(output.text, ErasedOutput):
        is_recorded = output.text.pointers.get(name) == variable.pointer and name in output.text.readings
        value, cause = output.text.readings[name] if is_recorded else (None, None)
        if cause is None:
            cause = causes.READING_IS_MISSING() if value is None else variable.find_error(value)
        is_contradicted = cause is None and _supplies_other_value(reading, value)
        return ReadingResult(value, causes.VALUE_DIFFERS_FROM_OUTPUT() if is_contradicted else cause)
    try:
        member = resolve_pointer(output and output.document, variable.pointer or "")
    except LookupError:
        member, cause = None, causes.OUTPUT_LACKS_MEMBER()
    else:
        member = Decimal(member) if type(member) is int else member
        is_scalar = isinstance(member, bool | Decimal | str)
        cause = variable.find_error(member) if is_scalar else causes.OUTPUT_MEMBER_IS_NOT_SCALAR()
    # An invalid member is free text, so it stays in the output, which can be erased.
    value = None if cause else member
    if _supplies_other_value(reading, member):
        cause = causes.VALUE_DIFFERS_FROM_OUTPUT()
    return ReadingResult(value, cause)


def _supplies_other_value(reading: Reading | None, member: Any) -> bool:
    return reading is not None and reading.value is not None and not is_strictly_equal(reading.value, member)


def check_output_schema(policy: Policy, output: Artifact | None) -> SchemaViolation | None:
    """Return the first violation of `policy.output_schema` by `output`, or None."""
    if policy.output_schema is None:
        return None
    if output and isinstance(output.text, ErasedOutput):
        is_valid = output.text.satisfies_schema and output.text.schema == policy.output_schema
        return None if is_valid else SchemaViolation((), "the details were erased with the output")
    if not (output and output.has_document):
        return SchemaViolation((), "the output is not given as JSON")
    return find_schema_violation(policy.output_schema, output.document)
