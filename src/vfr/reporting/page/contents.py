"""The data that the report page displays."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime

from vfr.reporting.page import overview
from vfr.reporting.page.runs import ListedRun, RenderedRun
from vfr.reporting.run_summary import RunState
from vfr.reporting.story.record_check import build_record_check
from vfr.reporting.verdicts import NOT_PASSED, RunVerdict, get_run_verdict, group_known_by_file
from vfr.verification.result import Verification

MAX_LISTED_RUNS = 25_000
"""The maximum number of runs listed on a page. The verdict, the counts and the charts cover all runs."""
_MAX_OPS = 50


@dataclass(frozen=True)
class PageContents:
    """The runs, counts and figures of a report. States and figures cover only the runs that passed."""

    runs: list[ListedRun]
    """All runs, in display order."""
    listed_runs: list[ListedRun]
    """The first MAX_LISTED_RUNS of `runs`."""
    verdicts: Counter[RunVerdict]
    passing_verdict: RunVerdict
    """The verdict on a run with no findings."""
    states: Counter[RunState]
    period: tuple[datetime, datetime] | None
    findings_by_rule: Counter[str]
    runs_by_rule: dict[str, list[ListedRun]]
    pending: list[ListedRun]
    """The listed runs with an outstanding review, longest wait first."""
    pending_states: Counter[RunState]
    """The states of all runs with an outstanding review."""
    ops: list[overview.OpFigures]
    omitted_op_count: int
    foreign_count: int
    """The number of runs that other tools recorded."""
    erased: int


def build_page_contents(verification: Verification[RenderedRun]) -> PageContents:
    """Aggregate `verification` into the data for the page."""
    known_by_file, runs = group_known_by_file(verification), []
    latest_files = [history[-1] for history in verification.histories]
    for history, latest_file in zip(verification.histories, latest_files, strict=True):
        known_findings = [finding for file in history for finding in known_by_file.get(file.file, ())]
        check = build_record_check(
            history,
            verification,
            known_findings,
            latest_file.extracted.differences if latest_file.extracted else (),
        )
        runs.append(ListedRun(latest_file.run_id or latest_file.file, check, latest_file.extracted))
    runs.sort(key=_get_sort_key)
    summaries = [run.summary for run in runs if run.passed and run.summary]
    start_times = [run.started for run in summaries]
    ops, listed_runs = overview.group_by_op(summaries), runs[:MAX_LISTED_RUNS]
    runs_by_rule = defaultdict(list)
    for run in runs:
        for rule in {finding.rule for finding in run.check.findings}:
            runs_by_rule[rule].append(run)
    return PageContents(
        runs=runs,
        listed_runs=listed_runs,
        verdicts=Counter(run.verdict for run in runs),
        passing_verdict=get_run_verdict((), verification),
        states=Counter(run.state for run in summaries),
        period=(min(start_times), max(start_times)) if start_times else None,
        findings_by_rule=Counter(finding.rule for finding in verification.findings),
        runs_by_rule=dict(runs_by_rule),
        pending=[run for run in listed_runs if run.passed and run.summary and run.summary.owed],
        pending_states=Counter(run.state for run in summaries if run.owed),
        ops=[overview.summarize_op(group) for group in ops[:_MAX_OPS]],
        omitted_op_count=len(ops[_MAX_OPS:]),
        foreign_count=sum(file.is_foreign for file in latest_files),
        erased=sum(file.flags.erased_count > 0 for file in latest_files),
    )


def _get_sort_key(run: ListedRun) -> tuple[int, float]:
    """Order by failures (most severe first), then pending reviews (oldest first), then newest first."""
    start_time = run.summary.started.timestamp() if run.summary else 0
    if not run.passed:
        return NOT_PASSED.index(run.verdict), -start_time
    return (3, start_time) if run.summary and run.summary.owed else (4, -start_time)
