"""Record the runs that pipelines send. Concurrent requests share one commit."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from fastapi.concurrency import run_in_threadpool

from vfr.core.errors import InputError, NoSuchRunError, VfrError
from vfr.ledger.entry import compute_run_key
from vfr.ledger.store import MAX_WRITES_PER_APPEND, Store
from vfr.policy import Policy
from vfr.recording.admission import prepare_track
from vfr.recording.backend.local import InsertedRun, LocalBackend
from vfr.recording.ledger_writes import make_duplicate_id_error
from vfr.recording.status import Status
from vfr.run import Run
from vfr.service.api.admission import parse_run, select_policy, validate_supersession
from vfr.service.api.messages import Standing, serialize_status
from vfr.service.api.worker_pool import WorkerPool
from vfr.service.batcher import Batcher
from vfr.service.queue.rows import RunRows
from vfr.service.service import Service
from vfr.track import Track

logger = logging.getLogger(__name__)
type RecordRequest = tuple[bytes, str]
"""A request's body, and its Op."""
_MIN_WORKER_BATCH_SIZE = 4
"""A smaller batch is not worth sending to a worker process."""
_MAX_WORKER_BATCH_SIZE = 16
"""Keeps the load spread across the worker processes."""
_MAX_BATCHED_BODY_BYTES = 64 * 2**10
"""A run of this size is decided in a few milliseconds, so it does not delay its batch."""


class RecordResult(NamedTuple):
    """A run's current status, and whether this request stored the run."""

    response_body: Standing
    is_new: bool


class Recorder:
    """Decides and stores runs in batches. One instance per process."""

    def __init__(self, service: Service) -> None:
        self._service, self._policies, self._store = service, service.settings.policies, service.ledger.store
        worker_count = service.settings.decision_worker_count
        self.pool = WorkerPool(worker_count, preload=__name__)
        self._batcher = Batcher(
            self._record_batch,
            _MAX_WORKER_BATCH_SIZE if worker_count else MAX_WRITES_PER_APPEND,
            worker_count + 1,
        )

    async def record_run(self, body: bytes, op: str) -> RecordResult:
        """Store the run in `body` durably, under the policy for `op`. Raises InputError and StorageError."""
        result = await self._batcher.submit_item((body, op)) if len(body) <= _MAX_BATCHED_BODY_BYTES else None
        if isinstance(result, InputError):
            raise result
        return result or await run_in_threadpool(self._record_individually, body, op)

    def _record_batch(self, requests: list[RecordRequest]) -> list[RecordResult | InputError | None]:
        """Return a result for each of `requests`, or None if it must be recorded individually."""
        insert_batch = partial(_insert_requests, self._store, self._policies, requests)
        try:
            results, queue_rows = (
                self.pool.run(insert_batch) if len(requests) >= _MIN_WORKER_BATCH_SIZE else insert_batch()
            )
        except VfrError:  # from the ledger, so it applies to every request
            raise
        except Exception as error:  # a bug, which individual recording raises for the request that caused it
            logger.error("a batch raised %s: recording its runs individually", type(error).__name__)
            return [None] * len(requests)
        for rows in queue_rows:
            self._service.queue.follower.cache_rows(rows)
        return results

    def _record_individually(self, body: bytes, op: str) -> RecordResult:
        run = parse_run(body)
        if (existing_track := self._find_track(run.id)) is None:
            track = _decide_run(self._policies, op, run)
            if run.supersedes is not None:
                if (superseded_track := self._find_track(run.supersedes)) is None:
                    raise NoSuchRunError("there is no such run", location="supersedes")
                validate_supersession(superseded_track, track)
        elif existing_track.policy.name == op:
            track = prepare_track(Track(existing_track.policy, run))
        else:
            raise make_duplicate_id_error(run.id, ", under another Op: give this one another id")
        track, is_new = LocalBackend(self._store).record_run(track)
        return RecordResult(
            serialize_status(Status.from_track(track, "", self._policies, self._service.people.get_roster())),
            is_new,
        )

    def _find_track(self, run_id: str) -> Track | None:
        with suppress(NoSuchRunError):
            return self._service.load_latest(compute_run_key(run_id)).track
        return None


def _insert_requests(
    store: Store, policies: Sequence[Policy], requests: Sequence[RecordRequest]
) -> tuple[list[RecordResult | InputError | None], list[RunRows]]:
    """Store the new runs in one commit. Return a result for each request, and the stored runs' queue rows."""
    results: list[RecordResult | InputError | None] = [None] * len(requests)
    tracks, queue_rows = {}, []
    for index, (body, op) in enumerate(requests):
        try:
            tracks[index] = _decide_run(policies, op, parse_run(body))
        except VfrError:  # it may exist under an earlier policy: if not, individual recording raises this
            continue
    for index, result in zip(tracks, LocalBackend(store).insert_runs(list(tracks.values())), strict=True):
        if isinstance(result, InsertedRun):
            track, entry, entry_number = result
            results[index] = RecordResult(serialize_status(Status.from_track(track, "")), True)
            queue_rows.append(
                RunRows.from_track(track, entry.metadata.key, entry_number, entry.digest, entry_number)
            )
        else:
            results[index] = result
    return results, queue_rows


def _decide_run(policies: Sequence[Policy], op: str, run: Run) -> Track:
    return prepare_track(Track(select_policy(policies, op, run), run))
