"""Parsing helpers shared by the eval log importers."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import count
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, PlainValidator

from vfr.core.errors import InputError
from vfr.core.formatting import format_truncated
from vfr.core.model import Model, as_time
from vfr.evaluators.metric import ABSENT, Cell, parse_cell
from vfr.files.documents import Document
from vfr.files.table import normalize_heading
from vfr.importers.raw import RawAnswer, RawAnswers, RawFact, as_score

# Inspect AI starts a second Zstandard frame at this size, and zipfile reads only the first.
MAX_JSON_BYTES = 200 * 2**20
# An error message is repeated for every checker that it made absent.
_MAX_ERROR_LENGTH = 500
_ANSWER_BY_LABEL: Mapping[str, Cell] = frozendict(
    {
        **dict.fromkeys(("correct", "relevant"), True),
        **dict.fromkeys(("incorrect", "irrelevant", "not_relevant"), False),
        **dict.fromkeys(("unknown", "error", "nan", ""), ABSENT),
    }
)


def _replace_lone_surrogates(value: object) -> object:
    """Replace lone surrogates, which truncation can leave in `value` and a Track cannot store."""
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


def _parse_aware_time(value: object) -> datetime | None:
    """Parse a timezone-aware time. Return None otherwise, as for the naive times of older releases."""
    with suppress(ValueError):
        return as_time(value)
    return None


LogText = Annotated[str, BeforeValidator(_replace_lone_surrogates)]
LogTime = Annotated[datetime | None, PlainValidator(_parse_aware_time)]


class LogPart(Model):
    """Base model for an object in a log. Unknown keys are ignored."""

    model_config = ConfigDict(extra="ignore")


class LogDocuments:
    """A log's JSON document, or its JSON Lines documents. Raises InputError for invalid JSON."""

    def __init__(self, documents: Sequence[Document]) -> None:
        self._documents = documents
        self.first: Any = documents[0].parse_json()

    def get_single(self) -> Any:
        """Return the only document. Raises InputError if there are several."""
        if len(self._documents) > 1:
            raise InputError(f"contains {len(self._documents):,} JSON documents: expected one eval per file")
        return self.first

    def parse_each[T](self, parse: Callable[[Any], T]) -> Iterator[T]:
        """Yield the result of `parse` for each document. Raises InputError with the line number."""
        for index, document in enumerate(self._documents):
            data = document.parse_json() if index else self.first
            try:
                yield parse(data)
            except InputError as error:
                raise error.with_parent_location(document.location) from None


class UniqueNames:
    """Generates unique names by numbering duplicates: `a`, `a#2`, `a#3`."""

    def __init__(self, separator: str = "#", first_number: int = 2, used_names: Iterable[str] = ()) -> None:
        self._separator, self._used_names = separator, set(used_names)
        self._counters: dict[str, Iterator[int]] = defaultdict(lambda: count(first_number))

    def __call__(self, base_name: str) -> str:
        """Reserve and return `base_name`, with a numeric suffix if it is already used."""
        name = base_name
        while name in self._used_names:
            name = f"{base_name}{self._separator}{next(self._counters[base_name])}"
        self._used_names.add(name)
        return name


def parse_unix_microseconds(microseconds: int) -> datetime:
    """Convert a Unix timestamp to a UTC datetime. Raises InputError if it is out of range."""
    try:
        return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=microseconds)
    except OverflowError:
        raise InputError("contains a timestamp that is out of range") from None


def make_absent_answer(reason: str, error: str | None = None) -> RawAnswer:
    """Build an absent answer from `reason` and the truncated `error` message."""
    return RawAnswer(ABSENT, f"{reason}: {error[:_MAX_ERROR_LENGTH]}" if error else f"{reason}.")


def parse_judge_value(value: object, reason: str | None) -> RawAnswer:
    """Parse a judge's `value`: a boolean or a label is a verdict, and a number needs a cut-off."""
    if isinstance(value, bool):
        return RawAnswer(value, reason)
    if value is None or (isinstance(value, Decimal) and value.is_nan()):
        return RawAnswer(ABSENT, reason or "There is no score.")
    # Even 1 is ambiguous: it is the best score from 0 to 1, and the worst from 1 to 5.
    if (score := as_score(value)) is not None:
        return RawAnswer(ABSENT, reason, score, f"has the numeric score {format_truncated(score)}")
    if isinstance(value, str):
        if (label := normalize_heading(value)) in _ANSWER_BY_LABEL:
            return RawAnswer(_ANSWER_BY_LABEL[label], reason)
        with suppress(ValueError):
            if len(label) > 1:  # a single letter may be a grade or a multiple-choice option
                return RawAnswer(parse_cell(value), reason)
    description = (
        "a list"
        if isinstance(value, list)
        else "a mapping"
        if isinstance(value, dict)
        else format_truncated(value)
    )
    return RawAnswer(
        parse_error=f"has {description} as its score, which is not a verdict",
        hint="exclude it with {checkers}",
    )


def split_by_key(checker: str, value: object) -> list[tuple[str, object]]:
    """Return (checker name, value) pairs, one per key if `value` is a mapping, as in `rubric.polite`."""
    if isinstance(value, dict):
        return [(f"{checker}.{key}", item) for key, item in value.items()]
    return [(checker, value)]


def find_shared_names(facts: Iterable[Iterable[tuple[str, str | None]]]) -> set[str]:
    """Return the names that several judges use on one fact. Each of `facts` has (name, judge) pairs."""
    judge_counts = (Counter(name for name, _ in set(pairs)) for pairs in facts)
    return {name for counts in judge_counts for name, judge_count in counts.items() if judge_count > 1}


def merge_answers(results: Sequence[RawAnswer]) -> RawAnswer:
    """Merge one checker's `results` for one fact, so that a retry cannot override a dissent."""
    candidates = [result for result in results if not result.is_absent] or results[-1:]
    if invalid_results := [result for result in candidates if result.parse_error and result.score is None]:
        return invalid_results[0]
    if len({result.answer for result in candidates}) > 1:
        return make_absent_answer("The checker gave differing verdicts")
    return min(candidates, key=lambda result: (result.score is None, result.score or 0))


def build_raw_answers(facts: Mapping[str, RawFact], checkers: Collection[str] | None = None) -> RawAnswers:
    """Build the result. `checkers` defaults to all in `facts`. Raises InputError if there are none."""
    checkers = checkers or dict.fromkeys(checker for fact in facts.values() for checker in fact.answers)
    if not checkers:
        raise InputError("contains no verdicts or scores")
    return RawAnswers(facts, checkers)
