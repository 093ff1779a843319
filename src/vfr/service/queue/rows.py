"""The queue's rows for one run. They contain only data that survives erasure."""

import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

from vfr.decision import list_approvable_gates
from vfr.ledger.entry import Entry
from vfr.service.state.database import Row, hash_text
from vfr.service.state.people import hash_person_id
from vfr.track import Track


def hash_name(name: str | None) -> str:
    """Return the digest stored for a role or an Op, or "" if `name` is None."""
    return "" if name is None else hash_text(name)[:32]


def needs_review(track: Track) -> bool:
    """Return whether `track` has an outstanding review that could still affect its release."""
    is_final = track.run.outcome or track.release or track.erasure
    is_rejected = not all(review.approved for review in track.run.reviews)
    return bool(track.decision.outstanding) and not (is_final or is_rejected)


def needs_spot_check(track: Track, first_digest: str) -> bool:
    """Return whether `first_digest` was drawn for a spot check that `track` can still accept."""
    spot_checks = track.policy.spot_checks
    return bool(spot_checks and spot_checks.is_drawn(first_digest)) and not (
        track.spot_check or track.erasure
    )


class RunRows(NamedTuple):
    """A run's row in `runs`, and its rows in `tasks`."""

    key: str
    last_entry: int
    run: Row
    tasks: tuple[Row, ...] = ()

    @classmethod
    def from_track(cls, track: Track, key: str, first_entry: int, first_digest: str, last_entry: int) -> Self:
        """Build the rows for `track`, a run's latest revision."""
        id, op, started = track.run.id, track.policy.name, track.run.started.timestamp()
        run_row = key, first_entry, last_entry, json.dumps(id), json.dumps(op), hash_name(op)
        tasks = [
            (key, "review", role, excluded_digests, first_entry, last_entry, due_time)
            for role, excluded_digests, due_time in _iter_review_obligations(track)
        ]
        if needs_spot_check(track, first_digest):
            author_digest = hash_person_id(track.run.author) if track.run.author else ""
            tasks.append((key, "spot_check", "", author_digest, first_entry, first_entry, None))
        return cls(key, last_entry, (*run_row, track.stage.value, started), tuple(dict.fromkeys(tasks)))

    @classmethod
    def from_unreadable(cls, entries: Sequence[Entry], stage: str, id: str | None = None) -> Self:
        """Build the row for a run with no readable Track: it is fully erased, or damaged."""
        key, first_entry, last_entry = entries[0].metadata.key, entries[0].number, entries[-1].number
        return cls(key, last_entry, (key, first_entry, last_entry, json.dumps(id), "null", "", stage, 0.0))


def _iter_review_obligations(track: Track) -> Iterator[tuple[str, str, float | None]]:
    """Yield the role digest, excluded people's digests and due time of each reviewable obligation."""
    policy, run, decision = track.policy, track.run, track.decision
    if not needs_review(track):
        return
    participant_ids = {run.author, *(id for review in run.reviews for id in (review.by, review.on_behalf_of))}
    for obligation in decision.outstanding:
        role, due_time = obligation.rule.role, obligation.get_due_time(run)
        excluded_digests = [
            hash_person_id(id)
            for id in participant_ids
            if id and obligation.gate.id not in list_approvable_gates(policy, run, decision, by=id, role=role)
        ]
        yield hash_name(role), " ".join(sorted(excluded_digests)), due_time.timestamp() if due_time else None
