"""The JSON Schema of each task's reply, in the subset that OpenAI's strict mode supports."""

from typing import Any, get_args

from vfr.evaluators.calls import Task
from vfr.evaluators.calls.advice import DefectKind, Severity
from vfr.evaluators.metric.replies import FACT_REPLY
from vfr.evaluators.readers.input import ANSWERS, STANCES

_STRING_SCHEMA = {"type": "string"}
_CONFIDENCE_SCHEMA = {"type": "number", "minimum": 0, "maximum": 1}


def _build_enum_schema(*values: str) -> dict[str, Any]:
    return {"type": "string", "enum": list(values)}


def _build_array_schema(item_schema: dict[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": item_schema}


def _build_object_schema(**properties: dict[str, Any]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


_DEFECT_SCHEMA = _build_object_schema(
    kind=_build_enum_schema(*get_args(DefectKind)),
    severity=_build_enum_schema(*get_args(Severity)),
    words=_STRING_SCHEMA,
    problem=_STRING_SCHEMA,
    fix=_STRING_SCHEMA,
)
# Servers preserve property order, so a model generates its reason before its answer.
_SCHEMAS = frozendict[Task, dict[str, Any]](
    {
        "fact": _build_object_schema(
            reason=_STRING_SCHEMA, answer=_build_enum_schema(*FACT_REPLY.labels["answer"])
        ),
        "stance": _build_object_schema(
            reason=_STRING_SCHEMA,
            stance=_build_enum_schema(*STANCES),
            confidence=_CONFIDENCE_SCHEMA,
            cites=_build_array_schema(_STRING_SCHEMA),
        ),
        "action": _build_object_schema(
            reason=_STRING_SCHEMA, answer=_build_enum_schema(*ANSWERS), confidence=_CONFIDENCE_SCHEMA
        ),
        "advice": _build_object_schema(defects=_build_array_schema(_DEFECT_SCHEMA)),
    }
)


def build_response_format(task: Task) -> dict[str, Any] | None:
    """Return the `response_format` parameter for `task`, or None for a finding, which is not JSON."""
    if task not in _SCHEMAS:
        return None
    return {"type": "json_schema", "json_schema": {"name": task, "strict": True, "schema": _SCHEMAS[task]}}
