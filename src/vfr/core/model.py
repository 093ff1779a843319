"""The frozen base model, and the field types of policies, runs and evaluators."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, PlainValidator, ValidationError, WithJsonSchema
from pydantic.alias_generators import to_snake
from pydantic_core import core_schema

from vfr.core.arithmetic import as_decimal
from vfr.core.errors import InvalidFieldError
from vfr.core.formatting import format_truncated


class Model(BaseModel):
    """A frozen model that rejects unknown keys. A stored model marks each field as Term or Unmapped."""

    rdf_class: ClassVar[str]
    """The class of its node in a Track, in the `vfr:` namespace."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, validate_by_name=True)

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: Any, handler: Any) -> Any:
        """Drop the docstring's `Attributes:` from the description, since they are the Python API's."""
        json_schema = handler(schema)
        definition = handler.resolve_ref_schema(json_schema)
        if "description" in definition:
            definition["description"] = definition["description"].partition("\n\nAttributes:")[0]
        return json_schema

    @classmethod
    def parse(cls, data: object) -> Self:
        """Validate `data`. Raises InvalidFieldError for the first error."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            raise _convert_validation_error(error) from None

    def replace(self, **changes: object) -> Self:
        """Return a validated copy with `changes` applied."""
        copy = self.parse({name: getattr(self, name) for name in type(self).model_fields} | changes)
        copy.model_fields_set.intersection_update(self.model_fields_set | changes.keys())
        return copy

    def with_default(self, name: str, value: object) -> Self:
        """Return a copy with the field `name` set to `value`, but excluded from `model_fields_set`."""
        copy = self.model_copy(update={name: value})
        copy.model_fields_set.discard(name)
        return copy


@dataclass(frozen=True)
class Term:
    """Maps a field to a Track's property, so that stored data never depends on the field's Python name."""

    name: str
    """The property, in the `vfr:` namespace unless it has a prefix."""
    key: str | None = None
    """The field's name in IRIs and in a policy's digest. Defaults to the property's name in snake case."""
    json: bool = False
    """Whether to store the value as one JSON literal, as for a matrix or a vector."""
    evidence: bool | Callable[[Any], bool] = False
    """Whether the value is text that no decision may depend on, and that can be erased."""
    since: int = 1
    """The first Track format that has the property."""


@dataclass(frozen=True)
class Unmapped:
    """Marks a field that the Track's writer and reader handle explicitly, or that is not stored."""

    key: str | None = None
    """The field's name in a policy's digest."""


class ErasedText(str):
    """The placeholder for erased evidence."""


ERASED = ErasedText("[erased]")


@dataclass(frozen=True)
class OneOf:
    """Marks a field whose class depends on its value. Unlike a union, it builds only the classes in use."""

    validate: Callable[[Any], Model]
    get_model_classes: Callable[[], Iterable[type[Model]]]
    shorthand: tuple[str, ...] = ()
    """The JSON types that are accepted as shorthand for a model."""

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        return core_schema.no_info_plain_validator_function(self.validate)

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> Any:
        models = []
        for model_class in self.get_model_classes():
            model_class.model_rebuild()  # its schema is deferred until first use
            models.append(handler(model_class.__pydantic_core_schema__))
        return {"anyOf": [*({"type": name} for name in self.shorthand), *models]}


type MaskFunction = Callable[[str], str]


def mask_fields[M: Model](model: M, mask: MaskFunction, *fields: str) -> M:
    """Apply `mask` to `fields` of `model`. Return the same object if nothing changes."""
    texts = {name: text for name in fields if (text := getattr(model, name))}
    changes = {name: masked_text for name, text in texts.items() if (masked_text := mask(text)) != text}
    return model.model_copy(update=changes) if changes else model


@cache
def get_stored_keys(model_class: type[Model]) -> dict[str, str]:
    """Map each field's name to its stored key. Raises TypeError for a field without a marker."""
    keys = {}
    for name, field_info in model_class.model_fields.items():
        marker = next((marker for marker in field_info.metadata if isinstance(marker, Term | Unmapped)), None)
        if marker is None:
            raise TypeError(f"{model_class.__name__}.{name} is not mapped to a Track property: add a Term")
        if key := marker.key or (isinstance(marker, Term) and to_snake(marker.name.rpartition(":")[2])):
            keys[name] = key
    return keys


def as_text(value: object) -> str:
    """Convert `value` to a plain string. Raises ValueError unless it is a string or an integer."""
    if isinstance(value, ErasedText):
        return value
    if type(value) is int:
        return str(value)
    if not isinstance(value, str):
        hint = ": put it in quotes" if isinstance(value, bool | Decimal | float) else ""
        raise ValueError(f"must be text, not {format_truncated(value)}{hint}")
    if not value.isascii():
        try:
            value.encode()
        except UnicodeEncodeError:
            raise ValueError("contains half of a surrogate pair, which is not a character") from None
    return str.__str__(value)  # the plain string inside an enum member or a NumPy string


def _as_name(value: object) -> str:
    text = as_text(value)
    if not text.strip():
        raise ValueError("must not be empty")
    return text


def as_time(value: object) -> datetime:
    """Convert `value` to UTC. Raises ValueError unless it is a datetime or ISO 8601 string with a zone."""
    try:
        time = value if isinstance(value, datetime) else datetime.fromisoformat(str(value).strip().upper())
        utc_time = time.tzinfo and time.astimezone(UTC)
    except ValueError, OverflowError:
        raise ValueError(
            f"{format_truncated(value)} is not an ISO 8601 time, such as 2027-01-04T09:00:00Z"
        ) from None
    if not utc_time:
        raise ValueError(
            f"{format_truncated(value)} has no time zone, so it is ambiguous: add Z or an offset"
        )
    return utc_time


def _as_scalar(value: Any) -> bool | Decimal | str:
    if isinstance(value, str):
        return as_text(value)
    if isinstance(value, bool) or getattr(value, "dtype", None) == "bool":
        return bool(value)
    if isinstance(value, list | tuple | dict):
        raise ValueError("must be a number, true, false or text; a matrix goes under `answers`")
    if str(value).lower().lstrip("-") in ("nan", "inf", "infinity"):
        return str(Decimal(str(value)))  # stored as evidence; no gate can evaluate it
    return as_decimal(value)


def require_distinct(names: Iterable[str]) -> Any:
    """Return `names` unchanged. Raises ValueError if it has a duplicate."""
    name_list = list(names)
    if len(set(name_list)) < len(name_list):
        raise ValueError(f"{format_truncated(Counter(name_list).most_common(1)[0][0])} appears twice")
    return names


Text = Annotated[str, PlainValidator(as_text), WithJsonSchema({"type": ["string", "integer"]})]
Name = Annotated[str, PlainValidator(_as_name), WithJsonSchema({"type": ["string", "integer"]})]
"""Text that is not blank."""
Names = Annotated[tuple[Name, ...], AfterValidator(require_distinct)]
Number = Annotated[Decimal, PlainValidator(as_decimal), WithJsonSchema({"type": "number"})]
Time = Annotated[datetime, PlainValidator(as_time), WithJsonSchema({"type": "string", "format": "date-time"})]
Scalar = Annotated[
    bool | Decimal | str,
    PlainValidator(_as_scalar),
    WithJsonSchema({"type": ["boolean", "number", "string"]}),
]

_REASONS_BY_ERROR_TYPE = frozendict(
    {
        "extra_forbidden": "is not a known key",
        "missing": "is required",
        "bool_parsing": "must be true or false",
        "bool_type": "must be true or false",
        "dict_type": "must be a mapping of keys to values",
        "model_type": "must be a mapping of keys to values",
        "tuple_type": "must be a list",
        "frozen_set_type": "must be a list",
        "too_short": "must not be empty",
    }
)


def _convert_validation_error(error: ValidationError) -> InvalidFieldError:
    # A misspelled key also causes a missing-key error, and the unknown key is the more useful to report.
    details = min(error.errors(include_url=False), key=lambda details: details["type"] != "extra_forbidden")
    # Path segments in brackets are internal to pydantic.
    path = tuple(segment for segment in details["loc"] if not str(segment).startswith("["))
    inner_error = details.get("ctx", {}).get("error")
    if isinstance(inner_error, InvalidFieldError):
        return InvalidFieldError(inner_error.reason, path + inner_error.path, inner_error.hint)
    message = details["msg"].replace("Input should", "must")
    return InvalidFieldError(
        str(inner_error) if inner_error else _REASONS_BY_ERROR_TYPE.get(details["type"], message), path
    )
