"""Per-run data for the page. Each story is rendered in the process that checks its run."""

from typing import Any, NamedTuple

from markupsafe import Markup

from vfr.core.interning import intern_value
from vfr.core.tables import TableCell
from vfr.ledger.stored_run import LoadedRun
from vfr.reporting.page.compressed import CompressedText
from vfr.reporting.page.rendering import get_story_macros
from vfr.reporting.run_summary import MetricSummary, RunSummary, summarize_run
from vfr.reporting.story.body import build_story_body
from vfr.reporting.story.record_check import RecordCheck, build_record_check
from vfr.reporting.verdicts import NOT_PASSED, RunVerdict
from vfr.track import Track
from vfr.track.file import TrackFile
from vfr.verification.check import AuditOptions, check_binding
from vfr.verification.result import Verification
from vfr.verification.stored_runs import check_run
from vfr.verification.value_pairs import ValuePair


class RenderedRun(NamedTuple):
    """The data that a report retains from one Track."""

    summary: RunSummary
    cause: str
    outcome: TableCell
    differences: tuple[ValuePair, ...]
    checkers: tuple[str, ...]
    """Its checkers, readers and seats."""
    reviewers: tuple[str, ...]
    tags: tuple[str, ...]
    compressed: CompressedText
    """The story body as HTML, compressed so that many fit in memory."""

    @property
    def html(self) -> Markup:
        """The story body as HTML."""
        return Markup(str(self.compressed))

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore_run, tuple(self)


def _restore_run(*fields: Any) -> RenderedRun:
    """Intern the values that many runs share, since each batch from a worker contains its own copies."""
    run = RenderedRun(*fields)
    metrics = tuple([metric and MetricSummary(*map(intern_value, metric)) for metric in run.summary.metrics])
    return run._replace(
        summary=run.summary._replace(policy=intern_value(run.summary.policy), metrics=metrics),
        cause=intern_value(run.cause),
        outcome=intern_value(run.outcome),
        checkers=intern_value(run.checkers),
    )


def render_run(track: Track, file: TrackFile) -> RenderedRun:
    """Summarize `track`, and render its story body."""
    body = build_story_body(track, file)
    checkers = {
        voter
        for name, reading in track.decision.readings.items()
        if reading.result
        for voter, _ in reading.result.votes(track.run.readings[name])
    }
    return RenderedRun(
        summarize_run(track),
        body.sentences[0],
        intern_value(body.outcome),
        body.differences,
        intern_value(tuple(sorted(checkers))),
        intern_value(tuple(sorted({review.by for review in track.run.reviews}))),
        tuple(track.run.tags.values()),
        CompressedText.from_text(get_story_macros().account(body), track.policy.digest),
    )


class ListedRun(NamedTuple):
    """One run with its audit result."""

    name: str
    """The run's id, or the file name if the id is unreadable."""
    check: RecordCheck
    rendered: RenderedRun | None
    """None if its latest revision could not be read."""

    @property
    def summary(self) -> RunSummary | None:
        """The summary of the latest revision, or None if that is unreadable."""
        return self.rendered.summary if self.rendered else None

    @property
    def verdict(self) -> RunVerdict:
        """The verdict on the run's record."""
        return self.check.verdict

    @property
    def passed(self) -> bool:
        """Whether every revision passed, with no known findings."""
        return self.verdict not in NOT_PASSED


def check_single_run(run: LoadedRun, options: AuditOptions) -> ListedRun:
    """Check and render one `run` of a ledger, in time independent of the ledger's size."""
    history = check_run(run, options, render_run)
    verification = Verification([history], tuple(check_binding(options.engine)), bool(options.pins), ())
    rendered_run = history[-1].extracted
    check = build_record_check(history, verification, [], rendered_run.differences if rendered_run else ())
    return ListedRun(history[-1].run_id or history[-1].file, check, rendered_run)
