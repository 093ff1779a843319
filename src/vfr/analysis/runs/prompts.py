"""The rates of valid findings and of agreeing panels, by prompt version. Needs no truth labels."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from vfr.analysis.binomial import Rate
from vfr.decision import Decision
from vfr.evaluators.base import PanelOutcome

type PromptVersions = tuple[str | None, ...]


class PromptStats(NamedTuple):
    """The statistics of one prompt version."""

    versions: PromptVersions
    """One version, or several for panels that mixed versions. None means a finding with no version."""
    valid_findings: Rate
    """Each finding counts under its own version, so this is empty for mixed versions."""
    agreeing_panels: Rate
    """The share of panels whose findings are all valid, with one verdict and one signature."""


def collect_panel_outcomes(decision: Decision) -> tuple[PanelOutcome, ...]:
    """Collect the outcome of each panel in a decision."""
    outcomes = (reading.result.panel_outcome() for reading in decision.readings.values() if reading.result)
    return tuple(filter(None, outcomes))


def score_prompts(panel_outcomes: Iterable[PanelOutcome]) -> list[PromptStats]:
    """Count valid findings and agreeing panels for each prompt version."""
    validity_counts, agreement_counts = (
        Counter[tuple[PromptVersions, bool]](),
        Counter[tuple[PromptVersions, bool]](),
    )
    for panel, count in Counter(panel_outcomes).items():
        for version, is_valid in panel.replies:
            validity_counts[(version,), is_valid] += count
        agreement_counts[
            tuple(sorted({version for version, _ in panel.replies}, key=repr)), panel.agrees
        ] += count

    def compute_rate(tally: Counter[tuple[PromptVersions, bool]], versions: PromptVersions) -> Rate:
        return Rate(tally[versions, True], tally[versions, True] + tally[versions, False])

    all_versions = sorted(
        {versions for versions, _ in validity_counts + agreement_counts},
        key=lambda versions: (len(versions), repr(versions)),
    )
    return [
        PromptStats(
            versions, compute_rate(validity_counts, versions), compute_rate(agreement_counts, versions)
        )
        for versions in all_versions
    ]
