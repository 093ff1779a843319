"""Inspect AI logs: samples are facts, and scorers are checkers."""

from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from typing import Any

from pydantic import Field

from vfr.core import limits
from vfr.core.errors import InputError
from vfr.core.formatting import format_truncated
from vfr.core.model import Text
from vfr.evaluators.metric import ABSENT
from vfr.importers.archive import Archive
from vfr.importers.logs import (
    LogDocuments,
    LogPart,
    LogText,
    LogTime,
    UniqueNames,
    build_raw_answers,
    make_absent_answer,
    parse_judge_value,
    split_by_key,
)
from vfr.importers.raw import RawAnswer, RawAnswers, RawFact, check_matrix_size

_HEADER_NAMES = ("header.json", "_journal/start.json")  # a killed eval has only the second
_UNSCORED_REASONS = ("grader_failed", "scoring_failed", "excluded")
# Older releases write the value I, with no reason, if the grader's reply cannot be parsed.
_NO_GRADE_PREFIX = "Grade not found in model output"
type _SampleKey = tuple[str, int]
"""A sample's id and epoch."""


class _SampleScore(LogPart):
    value: Any = None
    explanation: LogText | None = None
    reason: LogText | None = None


class _SampleError(LogPart):
    message: LogText


class _EvalSample(LogPart):
    id: Text
    epoch: int
    started_at: LogTime = None
    scores: dict[Text, _SampleScore] | None = None
    error: _SampleError | None = None
    invalidation: Any = None


class _EvalScorer(LogPart):
    name: Text
    score_name: Text | None = None


class _EvalDataset(LogPart):
    sample_ids: list[Text] | None = None


class _EvalConfig(LogPart):
    epochs: int | None = Field(None, ge=1)


class _EvalSpec(LogPart):
    created: LogTime = None
    solver: LogText | None = None
    dataset: _EvalDataset
    config: _EvalConfig
    scorers: list[_EvalScorer] | None = None


class _EvalResults(LogPart):
    total_samples: int = 0


class _EvalLog(LogPart):
    status: LogText = "started"
    eval: _EvalSpec
    results: _EvalResults | None = None
    total_samples: int | None = None
    samples: list[_EvalSample] | None = None


def is_supported_document(document: object) -> bool:
    """Return whether `document` is an Inspect AI log."""
    return isinstance(document, dict) and isinstance(document.get("eval"), dict)


def read_log(documents: LogDocuments) -> RawAnswers:
    """Read a JSON log. Raises InputError."""
    log = _EvalLog.parse(documents.get_single())
    return _parse_samples(log, log.samples or [])


def open_archive(data: bytes) -> Archive | None:
    """Open `data` as an `.eval` log, or return None if it is not one. Raises InputError if it is corrupt."""
    archive = Archive(data) if data.startswith(b"PK\x03\x04") else None
    return archive if archive and any(name in archive.members for name in _HEADER_NAMES) else None


def read_archive(archive: Archive) -> RawAnswers:
    """Read an `.eval` log's sample files, since its summaries truncate explanations. Raises InputError."""
    header = next(name for name in _HEADER_NAMES if name in archive.members)
    names = [name for name in archive.members if name.startswith("samples/") and name.endswith(".json")]
    check_matrix_size(len(names))
    return _parse_samples(
        archive.parse_member(header, _EvalLog), (archive.parse_member(name, _EvalSample) for name in names)
    )


def _parse_samples(log: _EvalLog, samples: Iterable[_EvalSample]) -> RawAnswers:
    if (log.eval.solver or "").rpartition("/")[2] == "empty_attempt":
        raise InputError("is the log of the empty_attempt solver, whose scores apply to no output")
    epoch_count = log.eval.config.epochs or 1
    check_matrix_size(len(log.eval.dataset.sample_ids or []), epoch_count)
    checkers_by_scorer: dict[str, dict[str, None]] = {
        name: {} for name in _build_scorer_names(log.eval.scorers or [])
    }
    logged_facts: dict[_SampleKey, RawFact] = {}
    answer_count = text_length = 0
    for sample in samples:
        if (sample.id, sample.epoch) in logged_facts:
            raise InputError(
                f"contains epoch {sample.epoch} of the sample {format_truncated(sample.id)} twice"
            )
        fact = _parse_sample(sample, checkers_by_scorer)._replace(time=sample.started_at or log.eval.created)
        logged_facts[sample.id, sample.epoch] = fact
        # Only the parsed facts stay in memory, so apply the Track size limits to them.
        answer_count += len(fact.answers)
        check_matrix_size(answer_count)
        text_length += len(sample.id) + sum(
            len(checker) + len(answer.reason or "") for checker, answer in fact.answers.items()
        )
        if text_length > limits.MAX_TRACK_BYTES:
            raise InputError(f"has over {limits.MAX_TRACK_BYTES // 2**20} MiB of explanations")
    facts = _add_missing_samples(log, logged_facts, epoch_count)
    checkers = [
        checker
        for scorer, scorer_checkers in checkers_by_scorer.items()
        for checker in scorer_checkers or [scorer]
    ]
    if len(set(checkers)) < len(checkers):
        raise InputError("has a scorer with the same name as a key of another scorer's value: rename one")
    fact_names = UniqueNames()
    facts_by_name = {
        fact_names(id if epoch_count == 1 else f"{id}/epoch-{epoch}"): fact
        for (id, epoch), fact in facts.items()
    }
    return build_raw_answers(facts_by_name, dict.fromkeys(checkers))


def _add_missing_samples(
    log: _EvalLog, logged_facts: Mapping[_SampleKey, RawFact], epoch_count: int
) -> dict[_SampleKey, RawFact]:
    """Add an absent fact for each planned sample missing from `log`. Raises InputError if ids are unknown."""
    if not logged_facts:
        raise InputError("contains no samples: the eval ran none, or ran with --no-log-samples")
    sample_ids = log.eval.dataset.sample_ids or []
    planned_keys = [(id, epoch) for id in sample_ids for epoch in range(1, epoch_count + 1)]
    sample_count = max(
        len(planned_keys), log.total_samples or 0, log.results.total_samples if log.results else 0
    )
    # Other tools that write this format list positions in `sample_ids`, but give the samples other ids.
    if len(logged_facts) == sample_count or not any(key in logged_facts for key in planned_keys):
        planned_keys = [key for key in planned_keys if key in logged_facts]
    missing_fact = RawFact({}, make_absent_answer("The sample is not in the log"), time=log.eval.created)
    facts = dict.fromkeys(planned_keys, missing_fact) | dict(logged_facts)
    if sample_count > len(facts):
        raise InputError(f"counts {sample_count:,} samples, but has ids for only {len(facts):,}")
    if log.status != "success" and (not sample_ids or all(fact.answers for fact in facts.values())):
        raise InputError(
            f"has the status {format_truncated(log.status)}, so samples may be missing: finish the eval"
        )
    return facts


def _build_scorer_names(scorers: list[_EvalScorer]) -> list[str]:
    """Return the scorer names as Inspect deduplicates them: a second `match` is `match1`."""
    unique_names = UniqueNames(
        "", first_number=1, used_names=[scorer.score_name for scorer in scorers if scorer.score_name]
    )
    return [scorer.score_name or unique_names(scorer.name) for scorer in scorers]


def _parse_sample(sample: _EvalSample, checkers_by_scorer: dict[str, dict[str, None]]) -> RawFact:
    """Parse `sample`, and add each scorer's checker names to `checkers_by_scorer`."""
    answers = {}
    for scorer, score in (sample.scores or {}).items():
        checkers = checkers_by_scorer.setdefault(scorer, {})
        for checker, answer in _iter_score_answers(scorer, score):
            answers[checker] = answer
            check_matrix_size(len(answers))
            # An unscored sample has a scalar NaN even if the scorer's values are dictionaries.
            if checker != scorer or not answer.is_absent:
                checkers[checker] = None
    if sample.error:
        return RawFact({}, make_absent_answer("The sample failed", sample.error.message))
    if sample.invalidation is not None:
        return RawFact({}, make_absent_answer("The sample was invalidated"))
    # A zeroed sample has the scores of an empty attempt, not of its own output.
    if any(score.reason == "zeroed" for score in (sample.scores or {}).values()):
        return RawFact({}, make_absent_answer("The sample was zeroed"))
    return RawFact(answers, make_absent_answer("The scorer gave no score"))


def _iter_score_answers(scorer: str, score: _SampleScore) -> Iterator[tuple[str, RawAnswer]]:
    has_failed = score.reason in _UNSCORED_REASONS or (score.explanation or "").startswith(_NO_GRADE_PREFIX)
    for checker, value in split_by_key(scorer, score.value):
        yield checker, _parse_score_value(None if has_failed else value, score.explanation or score.reason)


def _parse_score_value(value: object, reason: str | None) -> RawAnswer:
    if value == "C":
        return RawAnswer(True, reason, Decimal(1))
    if value == "I":  # no score, so that no cut-off can turn it into agreement
        return RawAnswer(False, reason)
    if value == "N":
        return RawAnswer(ABSENT, reason or "The model gave no answer to score.")
    if value == "P":
        return RawAnswer(ABSENT, reason, Decimal("0.5"), "has partial credit, which counts as 0.5")
    return parse_judge_value(value, reason)
