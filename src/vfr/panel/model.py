"""The panel file: seats and their endpoints. It names environment variables, and never contains keys."""

import json
import os
import re
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from vfr.core import exact_json
from vfr.core.errors import InputError, InvalidFieldError
from vfr.core.formatting import format_truncated
from vfr.core.model import Model, Name, Number, Text
from vfr.core.text import normalize_name
from vfr.evaluators.calls import Task
from vfr.evaluators.panel import MAX_REPLIES, find_duplicate_names, fold_name
from vfr.files.documents import Document
from vfr.files.text import StrPath, read_text
from vfr.panel.prompts import BUILT_IN_PROMPT_PREFIX, SystemPrompt, get_built_in_prompt

_AZURE_HOSTS = (".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com")
_AZURE_QUERY = "(api-version=([0-9]{4}-[0-9]{2}-[0-9]{2}(-preview)?|preview|latest|v1))?"


# The next three functions never quote a rejected value, which may be a misplaced secret.
def _parse_base_url(text: str) -> str:
    url, _, query = text.strip().partition("?")
    url = url.rstrip("/").removesuffix("/chat/completions")  # providers' consoles show the full URL
    if re.search("[@#]", url) or not re.fullmatch(_AZURE_QUERY, query):
        raise ValueError(
            "must contain no credentials and no query but api-version, as it is recorded: use api_key_env"
        )
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not (is_valid and re.fullmatch("[!-~]+", url)):
        raise ValueError("must be an http or https URL, such as http://127.0.0.1:8000/v1")
    if (parts.hostname or "").endswith(_AZURE_HOSTS) and not (
        parts.path.endswith("/v1") or (query and parts.path not in ("", "/openai"))
    ):
        raise ValueError("must end in /openai/v1, or in /openai/deployments/NAME?api-version=DATE, for Azure")
    return f"{url}?{query}" if query else url


def _validate_variable_name(text: str) -> str:
    if not re.fullmatch("[A-Z_][A-Z0-9_]*", text):
        raise ValueError("must be the upper-case name of an environment variable, not its value")
    return text


def _read_environment_variable(variable: str) -> str:
    value = os.environ.get(variable, "").strip()
    if not re.fullmatch("[!-~]*[A-Za-z0-9][!-~]*", value):
        reason = (
            "must be printable ASCII with no spaces, and contain a letter or digit" if value else "is not set"
        )
        raise InputError(f"the environment variable {variable} {reason}")
    return value


def _normalize_parameters(parameters: dict[str, Any]) -> dict[str, Any]:
    if reserved_keys := [key for key in ("model", "messages", "n", "stream") if key in parameters]:
        raise InvalidFieldError("is set by vfr", (reserved_keys[0],))
    # Sorted, so that their order in the file does not change the request.
    return dict(sorted(json.loads(exact_json.dump_json(parameters)).items()))


def _validate_seconds(number: Decimal) -> Decimal:
    if not 0 < number <= 86_400:
        raise ValueError("must be a number of seconds, above 0 and at most 86,400")
    return number


EnvironmentVariable = Annotated[Text, AfterValidator(_validate_variable_name)]
Seconds = Annotated[Number, AfterValidator(_validate_seconds)]


class Endpoint(NamedTuple):
    """A server's base URL, and the environment variable that holds its key."""

    url: str
    key_variable: str | None

    @property
    def key(self) -> str | None:
        """The API key, or None without `key_variable`. Raises InputError if the variable is not set."""
        return self.key_variable and _read_environment_variable(self.key_variable)


class _EndpointSettings(Model):
    """Settings that a panel defines for all seats, and that a seat can override."""

    base_url: Annotated[Text, AfterValidator(_parse_base_url)] | None = None
    base_url_env: EnvironmentVariable | None = None
    api_key_env: EnvironmentVariable | None = None
    parameters: Annotated[dict[Name, Any], AfterValidator(_normalize_parameters)] = Field(
        default_factory=dict
    )
    """Extra request parameters, such as temperature. A seat's null removes the panel's value."""

    @property
    def has_endpoint(self) -> bool:
        """Whether `base_url` or `base_url_env` is set."""
        return bool(self.base_url or self.base_url_env)

    @model_validator(mode="after")
    def _check_single_url(self) -> Self:
        if self.base_url and self.base_url_env:
            raise InvalidFieldError("cannot be combined with base_url", ("base_url_env",))
        return self


class Seat(_EndpointSettings):
    """One model on a panel."""

    name: Name
    model: Name
    family: Name


class Panel(_EndpointSettings):
    """The models to ask, behind OpenAI-compatible endpoints.

    Attributes:
        seats: The seats. Each has a `name`, a `model` and a `family`, and can override the next four
            attributes.
        base_url: The base URL of the endpoint, such as `http://127.0.0.1:8000/v1`.
        base_url_env: The environment variable that holds the base URL, instead of `base_url`.
        api_key_env: The environment variable that holds the API key.
        parameters: Extra request parameters, such as `temperature`.
        prompts: Replacement system prompts by task, each with an `id`, a `version` and a `text`.
        timeout: The timeout of one attempt in seconds, from connecting to the last byte.
        retries: The maximum number of retries after a transient error.
        max_wait: The maximum delay before a retry, in seconds. If a server requests more, the call fails.
        concurrency: The maximum number of concurrent calls.
    """

    seats: Annotated[tuple[Seat, ...], Field(min_length=1, max_length=MAX_REPLIES)]
    prompts: dict[Task, SystemPrompt] = Field(default_factory=dict)
    timeout: Seconds = Decimal(120)
    retries: Annotated[int, Field(ge=0, le=20)] = 3
    max_wait: Seconds = Decimal(60)
    concurrency: Annotated[int, Field(ge=1, le=256)] = 8

    @classmethod
    def load(cls, panel: PanelLike) -> Panel:
        """Load and validate a panel.

        Args:
            panel: The path of a panel file, its parsed content, or a `Panel`, which is returned unchanged.

        Returns:
            The panel. A prompt's `file` is read relative to the panel file, or else to the working directory.

        Raises:
            InputError: A file cannot be read, or the panel is invalid.
        """
        if isinstance(panel, Panel):
            return panel
        if isinstance(panel, Mapping):
            return cls.parse(_load_prompt_files(dict(panel), Path()))
        document = Document.read(panel)
        with document.locate_errors():
            return cls.parse(_load_prompt_files(document.load(), Path(panel).parent))

    def get_prompt(self, task: Task) -> SystemPrompt:
        """Return the panel's prompt for `task`, or else the built-in one."""
        return self.prompts.get(task) or get_built_in_prompt(task)

    def get_endpoint(self, seat: Seat) -> Endpoint:
        """Return `seat`'s endpoint. The panel's key is only sent to the panel's URL. Raises InputError."""
        owner = seat if seat.has_endpoint else self
        try:
            url = owner.base_url or _parse_base_url(_read_environment_variable(owner.base_url_env or ""))
        except InputError:
            raise
        except ValueError as error:
            raise InputError(f"the environment variable {owner.base_url_env} {error}") from None
        return Endpoint(url, seat.api_key_env or owner.api_key_env)

    @model_validator(mode="after")
    def _check_seats_and_prompts(self) -> Self:
        if duplicate_names := find_duplicate_names(seat.name for seat in self.seats):
            raise InvalidFieldError(
                f"the name {format_truncated(duplicate_names[0])} appears twice", ("seats",)
            )
        spellings: dict[str, str] = {}
        for index, seat in enumerate(self.seats):
            first_spelling = spellings.setdefault(normalize_name(seat.family), seat.family)
            if fold_name(first_spelling) != fold_name(seat.family):
                reason = f"is a near-duplicate of {format_truncated(first_spelling)}: use one spelling"
                raise InvalidFieldError(reason, ("seats", index, "family"))
            if not (seat.has_endpoint or self.has_endpoint):
                raise InvalidFieldError("needs a base_url, as there is no default endpoint", ("seats", index))
        for task, prompt in self.prompts.items():
            if prompt.id.startswith(BUILT_IN_PROMPT_PREFIX):
                raise InvalidFieldError(
                    "must not start with vfr/, which is reserved for built-in prompts",
                    ("prompts", task, "id"),
                )
        return self


type PanelLike = Panel | Mapping[str, Any] | StrPath
"""A panel, its parsed content, or the path of its file."""


def _load_prompt_files(data: Any, directory: Path) -> Any:
    if not (isinstance(data, dict) and isinstance(data.get("prompts"), dict)):
        return data

    def load_prompt_file(prompt: Any) -> Any:
        match prompt:
            case {"file": str(file), **other_fields} if "text" not in other_fields:
                return other_fields | {"text": re.sub("\r\n?", "\n", read_text(directory / file))}
        return prompt

    return data | {"prompts": {task: load_prompt_file(prompt) for task, prompt in data["prompts"].items()}}
