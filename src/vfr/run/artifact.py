"""A source or an output."""

import hashlib
import re
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, ConfigDict, model_validator
from pydantic.json_schema import SkipJsonSchema

from vfr.core.arithmetic import ReadingValue
from vfr.core.canonical_json import JSON_MEDIA_TYPE, to_canonical_json
from vfr.core.causes import Cause
from vfr.core.errors import InvalidFieldError
from vfr.core.exact_json import parse_json
from vfr.core.model import ErasedText, Model, Term, Text, Unmapped


def _normalize_digest(text: str) -> str:
    digest = text.lower().removeprefix("sha256:")
    if not re.fullmatch(r"[0-9a-f]{64}", digest):
        raise ValueError("must be 64 hexadecimal digits")
    return digest


class ErasedOutput(ErasedText):
    """The text of an erased output, with what its Track records that the run's policy read from it."""

    readings: Mapping[str, tuple[ReadingValue | None, Cause | None]]
    """The value and the unknown cause, by variable name."""
    satisfies_schema: bool
    pointers: Mapping[str, str | None] = {}
    """That policy's `from`, by variable name. No other pointer or schema can be applied."""
    schema: str | None = None


def _is_canonical_or_erased(text: object) -> bool:
    return isinstance(text, ErasedText) or (
        isinstance(text, str) and to_canonical_json(parse_json(text)) == text
    )


def _add_json_property(schema: dict[str, Any]) -> None:
    schema["properties"]["json"] = {"description": "A JSON document, instead of `text`. It is always kept."}


class Artifact(Model):
    """A source or an output, identified by a label, a digest or a URI.

    Attributes:
        label: A name for display, or None.
        sha256: The hexadecimal SHA-256 of the content, or None. In an erased run it is the salted
            commitment, which can be compared in the same way.
        uri: The location of the content, or None.
        text: The content, if it is recorded for reviewers to read. Otherwise None. For a JSON document it
            is the canonical form, of which `sha256` is the digest.
        json: The JSON document, with each non-integer as a `Decimal`. None if the content is not JSON or
            was erased.
    """

    model_config = ConfigDict(json_schema_extra=_add_json_property)

    label: Annotated[Text | None, Unmapped()] = None
    sha256: Annotated[Annotated[Text, AfterValidator(_normalize_digest)] | None, Unmapped()] = None
    uri: Annotated[Text | None, Term("location", evidence=True)] = None
    text: Annotated[Text | None, Term("keptText", evidence=True, since=2)] = None
    media_type: Annotated[SkipJsonSchema[Literal["application/json"] | None], Term("mediaType", since=3)] = (
        None
    )

    @property
    def json(self) -> Any:
        """A new copy of the JSON document, or None."""
        return parse_json(self.text) if self.has_document and self.text else None

    @property
    def has_document(self) -> bool:
        """Whether the content is a JSON document that has not been erased."""
        return self.media_type is not None and not isinstance(self.text, ErasedText)

    @cached_property
    def document(self) -> Any:
        """The JSON document, parsed once and shared. It must not be modified."""
        return self.json

    @classmethod
    def of(
        cls,
        content: bytes | str | Mapping[str, Any] | list[Any],
        label: str | None = None,
        *,
        keep: bool = False,
    ) -> Self:
        """Create an artifact with the SHA-256 digest of `content`.

        Args:
            content: The bytes to hash. A string is encoded as UTF-8. A mapping or a list is a JSON document,
                which is hashed in canonical form and always kept.
            label: A name for display.
            keep: Whether to record the content itself as `text`.

        Returns:
            The `Artifact`.

        Raises:
            InputError: `content` is a string that cannot be encoded, or `keep` is true and it is not UTF-8,
                or it is a document that JSON cannot represent.
        """
        if isinstance(content, Mapping | list):
            return cls.parse({"label": label, "json": content})
        try:
            data = content.encode() if isinstance(content, str) else content
            text = data.decode() if keep else None
        except UnicodeError:
            raise InvalidFieldError("the content is not UTF-8 text") from None
        return cls.parse({"label": label, "sha256": hashlib.sha256(data).hexdigest(), "text": text})

    @model_validator(mode="before")
    @classmethod
    def _serialize_document(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        if data.get("json") is None and (data.get("text") or data.get("sha256")):
            data = {key: value for key, value in data.items() if key != "json"}  # null means absent here
        if "json" in data:
            if data.get("text") is not None:
                raise InvalidFieldError("cannot be used with `text`", ("json",))
            try:
                text = to_canonical_json(data["json"])
            except InvalidFieldError as error:
                raise InvalidFieldError(error.reason, ("json", *error.path)) from None
            fields = {key: value for key, value in data.items() if key != "json"}
            return fields | {"text": text, "media_type": JSON_MEDIA_TYPE}
        if data.get("media_type") and not _is_canonical_or_erased(data.get("text")):
            raise InvalidFieldError("must be a JSON document in canonical form", ("text",))
        return data

    @model_validator(mode="after")
    def _validate_identity(self) -> Self:
        if self.text is not None and not isinstance(self.text, ErasedText):
            digest = hashlib.sha256(self.text.encode()).hexdigest()
            if self.sha256 not in (None, digest):
                raise InvalidFieldError("is not the digest of `text` in UTF-8", ("sha256",))
            self.__dict__["sha256"] = digest
        if self.label is None and self.sha256 is None and self.uri is None:
            raise ValueError("needs a label, a sha256, a uri or a text")
        return self
