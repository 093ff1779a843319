"""The schema of `Verification.summary()`, which JSON outputs and SARIF logs embed."""

from typing import TypedDict


class _UnreadPath(TypedDict):
    path: str
    cause: str


class _SharedId(TypedDict):
    op: str
    id: str
    files: tuple[str, ...]


class _Ledger(TypedDict):
    folder: str
    entries: int
    signed: int | None
    later: int | None
    digests_only: int
    unfinished: int


class VerificationSummary(TypedDict):
    """The verdict and the counts of a verification."""

    verdict: str
    tracks: int
    runs: int
    passed: int
    failed: int
    cant_tell: int
    policy_pinned: bool
    roster_pinned: bool
    not_checked: list[str]
    taken_on_trust: list[str]
    unread: list[_UnreadPath]
    shared_ids: list[_SharedId]
    other_writers: list[str]
    ledgers: list[_Ledger]
    outputs_not_compared: int
    erased: int
    erased_whole: int
    sources_matched: int | None
