"""A verification's findings and summary, as text."""

from collections.abc import Callable, Iterator
from typing import Any

from vfr.cli.output import print_line
from vfr.core.text import format_count, join_truncated
from vfr.verification.result import LedgerSummary, Verification

_MAX_PRINTED_FILES = 10


def print_summary(result: Verification[Any], write: Callable[[object], None] = print_line) -> None:
    """Print a verification's verdict, and what was not checked."""
    for finding in result.known:
        write(f"Known: {finding}")
    summary = result.summary()
    tracks = format_count(summary["tracks"], "Track")
    if summary["runs"] != summary["tracks"]:
        tracks += f" of {format_count(summary['runs'], 'run')}"
    policy_note = "Policy pinned." if result.pinned else "Policy not pinned."
    roster_note = " Roster pinned." * result.roster_pinned
    if any(ledger.digests_only for ledger in result.ledgers):
        tracks, policy_note = (
            f"{tracks} past --since",
            "Policy pinned, for those only." if result.pinned else policy_note,
        )
    if result:
        known_note = (
            f", apart from {format_count(len(result.known), 'known finding')}" if result.known else ""
        )
        write(f"{tracks} checked: {result.verdict}{known_note}. {policy_note}{roster_note}")
    else:
        unchecked_note = (
            f", {summary['cant_tell']:,} could not be checked in full" if summary["cant_tell"] else ""
        )
        global_note = (
            f", and {format_count(len(result.global_findings), 'finding')} on the whole"
            if result.global_findings
            else ""
        )
        write(
            f"{tracks} checked: {summary['failed']:,} failed{unchecked_note}{global_note}."
            f" {policy_note}{roster_note}"
        )
    if foreign_files := summary["other_writers"]:
        write(
            f"From other writers, and so with fewer checks: "
            f"{join_truncated(foreign_files, _MAX_PRINTED_FILES)}"
        )
    for ledger in result.ledgers:
        write(" ".join(_describe_ledger(ledger)))
    if result.sources_matched is not None:
        write(f"Sources and outputs at hand with their recorded digests: {result.sources_matched:,}")
    if erased_count := summary["erased"]:
        tombstone_note = f", of which {summary['erased_whole']:,} whole, with their decisions" * bool(
            summary["erased_whole"]
        )
        write(
            f"Runs that were erased, so that their evidence can no longer be checked: "
            f"{erased_count:,}{tombstone_note}"
        )
    if uncompared_count := summary["outputs_not_compared"]:
        write(f"Outputs that went out without being compared with their candidate: {uncompared_count:,}")
    for assumption in result.taken_on_trust:
        write(f"Taken on trust: {assumption}")
    for omitted_check in result.not_checked:
        write(f"Not checked: {omitted_check}")


def _describe_ledger(ledger: LedgerSummary) -> Iterator[str]:
    yield f"Ledger {ledger.location}: {ledger.entries:,} {'entry' if ledger.entries == 1 else 'entries'}."
    if ledger.signed is not None:
        yield f"The checkpoint covers {ledger.signed:,}, and {ledger.later:,} came later."
    if ledger.unfinished:
        yield f"A write is under way or was interrupted: {format_count(ledger.unfinished, 'file')} left out."
