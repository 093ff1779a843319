"""The result of an audit: its findings, its verdict and the checks that were skipped."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from vfr.core.rules import Finding
from vfr.verification.check import CheckedFile
from vfr.verification.history import SharedId
from vfr.verification.track_files import UnreadFile
lazy from vfr.verification.summary_json import VerificationSummary


class LedgerSummary(NamedTuple):
    """Entry counts of one audited ledger."""

    location: str
    entries: int
    signed: int | None
    """The number of entries that a signed checkpoint covers, or None without one."""
    later: int | None
    """The number of entries after that checkpoint."""
    digests_only: int
    """The number of entries that had only their digests checked, because of `since`."""
    unfinished: int
    """The number of files from an in-progress or interrupted write. They are not entries."""


@dataclass(frozen=True)
class Verification[T]:
    """The result of `verify` and `recompute`. It is truthy only if there are no findings.

    `summary()` returns the verdict and the counts as JSON data, and `exit_code(strict=False)` the exit
    code of `vfr verify`.

    Attributes:
        verdict: "verified" (no findings, policy pinned), "consistent" (no findings, no policy pinned),
            "unchanged" (`since` covers every entry), "cantTell" or "failed".
        findings: Every `Finding`, with `global_findings` first.
        global_findings: The findings that concern no single Track, such as those on a checkpoint.
        known: The findings that the `known` file lists. They are not in `findings`.
        files: The result for each checked file, with `file`, `digest`, `run_id`, `revision`, `findings`,
            `passed` and `extracted`.
        histories: The same results grouped by run, oldest revision first.
        sound_runs: The latest revision of each run whose files all passed, excluding tombstones.
        not_checked: A description of each check that was skipped.
        taken_on_trust: A description of each assumption that `since` introduced.
        pinned: Whether a policy was pinned.
        roster_pinned: Whether a roster was pinned.
        ledgers: The counts for each ledger: `location`, `entries`, `signed`, `later`, `digests_only` and
            `unfinished`.
        sources_matched: The number of sources and outputs with matching digests, or None without `sources`.
        unread: The `path` and `cause` of each file that may contain a Track but was not read.
        shared_ids: The `op`, `id` and `files` of each id that different runs share.
    """

    histories: list[list[CheckedFile[T]]]
    global_findings: tuple[Finding, ...]
    pinned: bool
    not_checked: tuple[str, ...]
    ledgers: tuple[LedgerSummary, ...] = ()
    known: tuple[Finding, ...] = ()
    sources_matched: int | None = None
    unread: tuple[UnreadFile, ...] = ()
    shared_ids: tuple[SharedId, ...] = ()
    roster_pinned: bool = False

    @cached_property
    def files(self) -> list[CheckedFile[T]]:
        """The result for each checked file."""
        return [file for history in self.histories for file in history]

    @cached_property
    def findings(self) -> list[Finding]:
        """Every finding, with `global_findings` first."""
        return [*self.global_findings, *(finding for file in self.files for finding in file.findings)]

    @property
    def sound_runs(self) -> list[CheckedFile[T]]:
        """The latest revision of each run whose files all passed, excluding tombstones."""
        latest_files = (history[-1] for history in self.histories if all(file.passed for file in history))
        return [latest for latest in latest_files if not latest.flags.is_tombstone]

    @property
    def verdict(self) -> Literal["verified", "consistent", "unchanged", "cantTell", "failed"]:
        """The overall verdict. Without a pinned policy, a Track can only be shown to be self-consistent."""
        if self.findings:
            return "failed" if any(finding.outcome == "failed" for finding in self.findings) else "cantTell"
        if not self.files:  # the `since` checkpoint covers every entry
            return "unchanged"
        return "verified" if self.pinned else "consistent"

    @property
    def taken_on_trust(self) -> list[str]:
        """A description of each assumption that `since` introduced."""
        return [
            f"that {ledger.digests_only:,} of the {ledger.entries:,} entries of {ledger.location} passed when"
            " the earlier checkpoint was verified: only their digests were checked now"
            for ledger in self.ledgers
            if ledger.digests_only
        ]

    def exit_code(self, *, strict: bool = False) -> int:
        """Return 1 for a failure, 3 for "cantTell" or, if `strict`, for a skipped check, and otherwise 0."""
        return {"failed": 1, "cantTell": 3}.get(self.verdict, 3 if strict and self.not_checked else 0)

    def __bool__(self) -> bool:
        return not self.findings

    def summary(self) -> VerificationSummary:
        """Return the verdict and the counts as JSON data."""
        failed_count = sum(
            any(finding.outcome == "failed" for finding in file.findings) for file in self.files
        )
        passed_count = sum(file.passed for file in self.files)
        return {
            "verdict": self.verdict,
            "tracks": len(self.files),
            "runs": len(self.histories),
            "passed": passed_count,
            "failed": failed_count,
            "cant_tell": len(self.files) - passed_count - failed_count,
            "policy_pinned": self.pinned,
            "roster_pinned": self.roster_pinned,
            "not_checked": list(self.not_checked),
            "taken_on_trust": self.taken_on_trust,
            "unread": [{"path": unread_file.path, "cause": unread_file.cause} for unread_file in self.unread],
            "shared_ids": [
                {"op": shared_id.op, "id": shared_id.id, "files": shared_id.files}
                for shared_id in self.shared_ids
            ],
            "other_writers": [file.file for file in self.files if file.is_foreign],
            "ledgers": [
                {
                    "folder": ledger.location,
                    "entries": ledger.entries,
                    "signed": ledger.signed,
                    "later": ledger.later,
                    "digests_only": ledger.digests_only,
                    "unfinished": ledger.unfinished,
                }
                for ledger in self.ledgers
            ],
            "outputs_not_compared": sum(history[-1].flags.is_output_uncompared for history in self.histories),
            "erased": sum(history[-1].flags.erased_count > 0 for history in self.histories),
            "erased_whole": sum(history[-1].flags.is_tombstone for history in self.histories),
            "sources_matched": self.sources_matched,
        }
