"""The result of a metric variable, and its explanation in a story."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Annotated

from vfr.core.formatting import format_value
from vfr.core.model import Term, Unmapped
from vfr.core.tables import StoryTable, TableCell, build_table
from vfr.core.text import format_count
from vfr.evaluators.base import Assertion, Outcome
from vfr.evaluators.calls import PanelReadingResult
from vfr.evaluators.metric.matrix import ABSENT, Cell
from vfr.evaluators.metric.reading import Answers
from vfr.evaluators.metric.weights import CheckerWeight
lazy from vfr.core.display import format_exact, join_names, normalize_prose

_OUTCOMES: frozendict[Cell, Outcome] = frozendict(
    {True: "passed", False: "failed", None: "cantTell", ABSENT: "untested"}
)
_DISSENT_VERBS = ((False, "disagreed"), (None, "could not tell"), (ABSENT, "never came"))
_METRIC_DESCRIPTIONS = frozendict(
    {
        "dissent-fraction": "It is the share of answers that do not agree.",
        "strict-quorum-undecodable": "It is the share of facts without two equal firm answers.",
        "erasure-aware-undecodable": "It is the share of facts on which the firm answers have no majority.",
        "weighted-dissent": "It is the weight of the answers, over what they would weigh if all disagreed.",
    }
)
_ANSWER_CELLS = frozendict(
    {
        True: TableCell("agree", "good"),
        False: TableCell("disagree", "bad"),
        None: TableCell("cannot tell", "doubt"),
        ABSENT: TableCell("absent", "quiet"),
    }
)


class NoFacts(Assertion):
    """Marks a result whose matrix has no facts."""

    rdf_class = "NoFacts"


class MetricResult(PanelReadingResult):
    """A metric's value, and the size of the matrix that it scored."""

    metric: Annotated[str, Term("metric")]
    fact_count: Annotated[int, Term("factCount")]
    checker_count: Annotated[int, Term("checkerCount")]
    no_facts: Annotated[NoFacts | None, Term("noFacts")] = None
    weights: Annotated[dict[str, CheckerWeight] | None, Unmapped()] = None
    """The policy's weights, which the story displays."""

    def cause(self, reading: Answers) -> str:
        """Describe the answers that did not agree."""
        return describe_dissent(reading, self.weights)

    def tables(self, reading: Answers, name: str) -> Iterator[StoryTable]:
        """Yield the tables of answers, weights and reasons."""
        return build_answer_tables(self, reading, name)

    def votes(self, reading: Answers) -> Iterator[tuple[str, Outcome]]:
        """Yield each checker's answer on each fact."""
        for row in reading.answers:
            yield from zip(reading.checkers, map(_OUTCOMES.__getitem__, row), strict=False)


def describe_dissent(reading: Answers, weights: Mapping[str, CheckerWeight] | None) -> str:
    """Describe the answers that did not agree, by checker. With `weights`, skip unweighted checkers."""
    cells = (pair for row in reading.answers for pair in zip(row, reading.checkers, strict=True))
    answer_counts = Counter(
        (answer, checker) for answer, checker in cells if not weights or checker in weights
    )
    qualifier = " that counts" if answer_counts.total() < len(reading.answers) * len(reading.checkers) else ""
    parts = []
    for dissent_answer, verb in _DISSENT_VERBS:
        if counts_by_checker := {
            checker: count
            for (answer, checker), count in answer_counts.most_common()
            if answer == dissent_answer
        }:
            if sum(counts_by_checker.values()) == answer_counts.total() and dissent_answer is not ABSENT:
                return f"every checker{qualifier} {verb}"
            parts.append(
                f"{sum(counts_by_checker.values()):,} {verb} ({join_names(list(counts_by_checker), 3)})"
            )
    if not parts:
        return f"every checker{qualifier} agreed with every fact" if answer_counts else ""
    summary = " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
    return f"of {format_count(answer_counts.total(), 'answer')}{qualifier and ' with a weight'}, {summary}"


def build_answer_tables(result: MetricResult, reading: Answers, name: str) -> Iterator[StoryTable]:
    """Yield tables of the matrix with any scores, of any weights, and of the checkers' reasons."""
    cells = [[_ANSWER_CELLS[answer] for answer in row] for row in reading.answers]
    for row, scores in zip(cells, reading.scores or (), strict=False):
        for column, score in enumerate(scores):
            if score is not None:
                row[column] = row[column]._replace(note=f"score {format_value(score)}")
    size_text = f"{format_count(len(cells), 'fact')} and {format_count(result.checker_count, 'checker')}"
    yield build_table(
        f"Answers behind {name}",
        ["fact", *reading.checkers],
        ([normalize_prose(fact), *row] for fact, row in zip(reading.facts, cells, strict=True)),
        "A checker is a model that was asked whether it agrees with each fact.",
        f"Over {size_text}, {result.metric} gives {format_exact(result.value)}.",
        _METRIC_DESCRIPTIONS.get(result.metric, ""),
        layout="heat map",
    )
    if result.weights:
        yield _build_weight_table(result.weights, reading, name)
    reasons = [
        (normalize_prose(fact), checker, cell, normalize_prose(reason))
        for fact, row, row_reasons in zip(reading.facts, cells, reading.reasons or (), strict=False)
        for checker, cell, reason in zip(reading.checkers, row, row_reasons, strict=True)
        if reason
    ]
    reasons.sort(key=lambda row: row[2].tone == "good")
    yield build_table(
        "The checkers' reasons", ("fact", "checker", "answer", "reason"), reasons, layout="wide"
    )


def _build_weight_table(weights: Mapping[str, CheckerWeight], reading: Answers, name: str) -> StoryTable:
    unweighted_cells = (TableCell("not counted"),) * 2
    rows = (
        (checker, format_value(weight.disagree), format_value(weight.cannot_tell))
        if (weight := weights.get(checker))
        else (checker, *unweighted_cells)
        for checker in reading.checkers
    )
    return build_table(
        f"Weights behind {name}", ("checker", "disagree", "cannot tell"), rows, "Agreeing weighs 0."
    )
