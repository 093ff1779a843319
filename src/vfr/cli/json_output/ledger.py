"""JSON output of `keygen`, `checkpoint`, `proof`, `copy`, `erase`, `people list` and `tokens list`."""

from collections.abc import Iterable
from pathlib import Path
from typing import TypedDict

from vfr.cli.json_output.values import format_timestamp
from vfr.core.finding_json import FindingJson, serialize_finding
lazy from vfr.ledger.copy import CopyResult
lazy from vfr.ledger.proof import WrittenProof
lazy from vfr.recording.erasure import ErasureResult
lazy from vfr.service.state.people import Person
lazy from vfr.service.state.tokens import Token


class _KeyPair(TypedDict):
    private: str
    public: str


def serialize_key_pair(private_path: Path, public_path: Path) -> _KeyPair:
    """Serialize the paths of a new key pair."""
    return {"private": str(private_path), "public": str(public_path)}


class _Checkpoint(TypedDict):
    origin: str
    size: int
    root: str
    checkpoint: str


def serialize_checkpoint(note: str) -> _Checkpoint:
    """Serialize a signed checkpoint `note` and the fields of its first three lines."""
    origin, size, root, *_ = note.split("\n")
    return {"origin": origin, "size": int(size), "root": root, "checkpoint": note}


class _Proof(TypedDict):
    folder: str
    revisions: int
    later: int


def serialize_proof(proof: WrittenProof) -> _Proof:
    """Serialize the directory and the revision counts of a proof."""
    return {"folder": str(proof.directory), "revisions": proof.revisions, "later": proof.later_count}


class _Copy(TypedDict):
    source: str
    target: str
    entries: int
    added: int
    moved: bool


def serialize_copy(result: CopyResult) -> _Copy:
    """Serialize the result of copying a ledger."""
    return {
        "source": result.source,
        "target": result.target,
        "entries": result.entries,
        "added": result.added,
        "moved": result.moved,
    }


class _ErasedRun(TypedDict):
    run: str
    whole: bool
    again: bool
    findings: list[FindingJson]
    stays: dict[str, list[str]]


class _RetainedRun(TypedDict):
    run: str
    stage: str
    since: str
    reason: str


class _Erasure(TypedDict):
    erased: list[_ErasedRun]
    retained: list[_RetainedRun]
    dry_run: bool


def serialize_erasure(runs: ErasureResult, *, dry_run: bool) -> _Erasure:
    """Serialize the runs that were erased or, if `dry_run` is true, would be, and the old ones that stay."""
    return {
        "erased": [
            {
                "run": run.run,
                "whole": run.is_tombstone,
                "again": run.was_already_erased,
                "findings": [serialize_finding(finding) for finding in run.findings],
                "stays": run.retained_values,
            }
            for run in runs
        ],
        "retained": [
            {"run": run.run, "stage": run.stage, "since": format_timestamp(run.since), "reason": run.reason}
            for run in runs.retained
        ],
        "dry_run": dry_run,
    }


class _Person(TypedDict):
    id: str
    kind: str
    roles: list[str]
    keys: list[str]
    passkeys: int


class _People(TypedDict):
    people: list[_Person]


def serialize_people(people: Iterable[tuple[Person, int]]) -> _People:
    """Serialize pairs of a person and their passkey count."""
    return {
        "people": [
            {
                "id": person.id,
                "kind": person.kind,
                "roles": list(person.roles),
                "keys": list(person.keys),
                "passkeys": passkey_count,
            }
            for person, passkey_count in people
        ]
    }


class _Token(TypedDict):
    name: str
    ops: list[str]
    created: str


class _Tokens(TypedDict):
    tokens: list[_Token]


def serialize_tokens(tokens: Iterable[Token]) -> _Tokens:
    """Serialize the metadata of API tokens."""
    return {
        "tokens": [
            {"name": token.name, "ops": list(token.ops), "created": format_timestamp(token.created)}
            for token in tokens
        ]
    }
