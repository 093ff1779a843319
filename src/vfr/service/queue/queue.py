"""Queries on the queue: each person's review tasks, leases, and run search."""

import json
import re
import time
from collections.abc import Collection
from datetime import datetime
from typing import Literal, NamedTuple

from vfr.core.errors import InputError
from vfr.ledger.entry import compute_run_key
from vfr.ledger.store import Store
from vfr.service import limits
from vfr.service.queue.follower import Follower
from vfr.service.queue.rows import hash_name
from vfr.service.state.database import Row, StateDatabase
from vfr.service.state.people import Person
from vfr.service.state.values import from_unix_time

_CURSOR_PATTERN = re.compile(r"(-?[0-9]{1,12}(?:\.[0-9]{1,20})?(?:e-[0-9]{1,2})?)_([0-9]{1,9})")
# One index scan per role, so that the cost is independent of other roles' tasks.
_ROLE_TASKS_SQL = """SELECT * FROM (
    SELECT t.run, t.kind, t.due, t.first_entry FROM tasks t
    WHERE t.role = ${role} AND {condition} AND t.barred NOT LIKE $2 {free} ORDER BY {order} LIMIT $3
) AS role_{role}"""
_UNLEASED_SQL = (
    "AND (SELECT 1 FROM leases l WHERE l.run = t.run AND l.expires > $1 AND l.person <> $4) IS NULL"
)
_INBOX_SQL = """SELECT t.run, t.kind, t.due, t.first_entry,
        (SELECT id FROM runs WHERE key = t.run), (SELECT op FROM runs WHERE key = t.run),
        (SELECT started FROM runs WHERE key = t.run),
        (SELECT 1 FROM leases l WHERE l.run = t.run AND l.expires > $1 AND l.person <> $4)
    FROM ({tasks}) AS t ORDER BY {order}, t.kind"""
_CONDITIONS_AND_ORDERS = (("t.due <= $1", "t.due"), ("(t.due IS NULL OR t.due > $1)", "t.first_entry"))


class ReviewTask(NamedTuple):
    """A run that a person may review or spot-check."""

    key: str
    """Identifies the run in URLs, which must not contain its id: that may be sensitive text."""
    id: str
    op: str
    kind: Literal["review", "spot_check"]
    started: datetime
    due: datetime | None
    is_overdue: bool
    is_leased: bool
    """Whether another person holds its lease."""


class RunRow(NamedTuple):
    """A run's stage under its own policy. A `damaged` run has no id, and a fully erased run has no Op."""

    key: str
    id: str | None
    op: str | None
    stage: str
    started: datetime


class RunPage(NamedTuple):
    """One page of runs."""

    runs: list[RunRow]
    next_cursor: str | None


class Queue:
    """Review tasks, leases and run search. Each listing first syncs one batch of new ledger entries."""

    def __init__(self, store: Store, database: StateDatabase) -> None:
        self._database = database
        self.follower = Follower(store, database)
        self.is_behind = False
        """Whether the last listing may be incomplete, as during the initial sync of a large ledger."""

    def list_inbox(self, person: Person, limit: int = 50) -> list[ReviewTask]:
        """List up to `limit` tasks for `person`: overdue tasks first, then the rest in ledger order."""
        self.is_behind = self.follower.sync_batch()
        return self._list_tasks(person, limit, only_unleased=False)

    def lease_next(self, person: Person, skip: Collection[str] = ()) -> ReviewTask | None:
        """Lease the first available task whose key is not in `skip` to `person`, or return None."""
        self.is_behind = self.follower.sync_batch()
        while unleased_tasks := [
            task
            for task in self._list_tasks(person, len(skip) + 8, only_unleased=True)
            if task.key not in skip
        ]:
            for task in unleased_tasks:
                if self.acquire_lease(person, task.key):
                    return task
        self.release_lease(person)
        return None

    def acquire_lease(self, person: Person, key: str) -> bool:
        """Acquire or renew `key` as the only lease of `person`. Return False if someone else holds it."""
        now = time.time()
        upsert_sql = """INSERT INTO leases VALUES ($1, $2, $3)
            ON CONFLICT (run) DO UPDATE SET person = $2, expires = $3
            WHERE leases.person = $2 OR leases.expires <= $4 RETURNING 1"""
        with self._database.transaction() as sql:
            if is_acquired := bool(
                sql.query(upsert_sql, key, person.digest, now + limits.LEASE_TTL_SECONDS, now)
            ):
                sql.query("DELETE FROM leases WHERE person = $1 AND run <> $2", person.digest, key)
        return is_acquired

    def release_lease(self, person: Person) -> None:
        """Release the lease of `person`. Storing a review also releases it."""
        self._database.query("DELETE FROM leases WHERE person = $1", person.digest)

    def find_runs(
        self,
        *,
        id: str | None = None,
        op: str | None = None,
        stage: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        cursor: str | None = None,
        limit: int = 50,
    ) -> RunPage:
        """List the matching runs, most recently started first. Raises InputError if `cursor` is invalid."""
        self.is_behind = self.follower.sync_batch()
        conditions, values = ["1 = 1"], list[object]()
        for comparison, value in (
            ("key =", id and compute_run_key(id)),
            ("op_digest =", op and hash_name(op)),
            ("stage =", stage and re.sub("[^a-z]", "?", stage)),
            ("started >=", since and since.timestamp()),
            ("started <", until and until.timestamp()),
        ):
            if value not in (None, ""):
                values.append(value)
                conditions.append(f"{comparison} ${len(values)}")
        if cursor:
            if not (cursor_match := _CURSOR_PATTERN.fullmatch(cursor)):
                raise InputError("the cursor is invalid: start again from the first page")
            values += float(cursor_match[1]), int(cursor_match[2])
            conditions.append(f"(started, first_entry) < (${len(values) - 1}, ${len(values)})")
        limit = max(1, min(limit, limits.PAGE_SIZE))
        rows = self._database.query(
            f"""SELECT key, id, op, stage, started, first_entry FROM runs WHERE {" AND ".join(conditions)}
            ORDER BY started DESC, first_entry DESC LIMIT {limit + 1}""",
            *values,
        )
        runs = [
            RunRow(key, json.loads(id), json.loads(op), stage, from_unix_time(start_time))
            for key, id, op, stage, start_time, _ in rows
        ]
        return RunPage(runs[:limit], "{!r}_{}".format(*rows[limit - 1][4:]) if len(rows) > limit else None)

    def _list_tasks(self, person: Person, limit: int, *, only_unleased: bool) -> list[ReviewTask]:
        if person.kind != "reviewer":
            return []
        now, role_digests = time.time(), [hash_name(role) for role in (None, *person.roles)]
        tasks_by_key: dict[str, ReviewTask] = {}
        for condition, order in _CONDITIONS_AND_ORDERS:
            scans = (
                _ROLE_TASKS_SQL.format(
                    role=5 + index, condition=condition, order=order, free=_UNLEASED_SQL * only_unleased
                )
                for index in range(len(role_digests))
            )
            statement = _INBOX_SQL.format(tasks=" UNION ALL ".join(scans), order=order)
            # Twice the limit, since a run may have both a review task and a spot-check task.
            values = now, f"%{person.digest}%", 2 * limit, person.digest, *role_digests
            for row in self._database.query(statement, *values):
                if len(tasks_by_key) < limit and row[0] not in tasks_by_key:
                    tasks_by_key[row[0]] = _parse_task_row(row, now)
            if len(tasks_by_key) == limit:
                break
        return list(tasks_by_key.values())


def _parse_task_row(row: Row, now: float) -> ReviewTask:
    key, kind, due, _, id, op, started, is_leased = row
    deadline, is_overdue = (None, False) if due is None else (from_unix_time(due), due <= now)
    return ReviewTask(
        key,
        json.loads(id),
        json.loads(op),
        kind,
        from_unix_time(started),
        deadline,
        is_overdue,
        bool(is_leased),
    )
