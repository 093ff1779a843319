"""The queue, compared with the ledger. All runs here are made up."""

import random
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from ledgers import LEDGER, execute_sql, get_entry_file
from services import REFUNDS, Site, create_reviewer, make_refund, sign_off
from support import ROOT, run_cli

import vfr
from vfr.decision import list_approvable_gates
from vfr.service import limits
from vfr.service.queue import follower

pytestmark = pytest.mark.both_stores
POLICY = vfr.load_policy(REFUNDS)


def record_refund(id, amount=10, policy=POLICY, days_ago=0, **extra_fields):
    started = datetime.now(UTC) - timedelta(days_ago)
    return vfr.record(make_refund(id, amount, started=started, **extra_fields), policy=policy, ledger=LEDGER)


def list_inbox_ids(site, person, **options):
    return [task.id for task in site.service.queue.list_inbox(person, **options)]


def test_inbox_lists_eligible_tasks_overdue_first():
    site = Site()
    create_reviewer("reviewer-1", "finance")
    finance_reviewer, roleless_reviewer = (
        site.service.people.get_person("reviewer-1"),
        site.create_person("reviewer-2"),
    )
    record_refund("unsure", unsure=True)
    record_refund("large", 900)
    record_refund("late", 900, days_ago=3)
    record_refund("later", 900, days_ago=4)
    record_refund("own", 900, unsure=True, author="Reviewer 1")
    record_refund("drawn", policy=REFUNDS | {"spot_checks": {"rate": 1}}, outcome="executed")
    record_refund("cleared")
    site.make_pipeline_client().post("/api/runs", json=make_refund("sent in", unsure=True))
    assert list_inbox_ids(site, finance_reviewer) == ["later", "late", "unsure", "large", "drawn", "sent in"]
    assert list_inbox_ids(site, finance_reviewer, limit=3) == ["later", "late", "unsure"]
    assert [task.is_overdue for task in site.service.queue.list_inbox(finance_reviewer)] == [True] * 2 + [
        False
    ] * 4
    assert list_inbox_ids(site, roleless_reviewer) == ["unsure", "own", "drawn", "sent in"]
    assert list_inbox_ids(site, site.create_person("auditor-1", kind="auditor")) == []
    sign_off("large", "reviewer-1")
    vfr.Ledger(LEDGER).spot_check("drawn", by="reviewer-2", approved=True, rationale="Fine.")
    assert list_inbox_ids(site, finance_reviewer) == ["later", "late", "unsure", "sent in"]


def test_queue_matches_ledger_after_random_operations(monkeypatch):
    monkeypatch.setattr(follower, "ENTRY_BATCH_SIZE", 7)
    policy = vfr.load_policy(REFUNDS | {"spot_checks": {"rate": 0.3}})
    rng, sites, ledger = random.Random(1), [Site(policy), Site(policy)], vfr.Ledger(LEDGER)
    people = {"a": ["finance"], "b": ["finance", "legal"], "c": ["finance"], "d": []}
    for id, roles in people.items():
        create_reviewer(id, *roles)
    api, ids = sites[0].make_pipeline_client(), [f"r{number}" for number in range(16)]
    for id in ids:
        run = make_refund(id, rng.choice([10, 900, 900]), rng.random() < 0.5, author=rng.choice("ABz"))
        api.post("/api/runs", json=run) if rng.random() < 0.5 else vfr.record(
            run, policy=policy, ledger=LEDGER
        )
    for step in range(30):
        track, by = ledger.status(rng.choice(ids)).track, rng.choice("abcd")
        if track.run.outcome or track.erasure:
            continue
        if step % 14 == 0:
            ledger.close(track.run.id, "noOp", reason="Withdrawn.")
        elif step == 15:
            ledger.erase(track.run.id, by="officer-1", reason="Asked.")
        else:
            edit = {"edit": f"Edit {step}"} if step % 5 == 0 else {"approved": step != 22}
            gate = rng.choice(["LARGE", "LARGE", "UNSURE"])
            sign_off(
                track.run.id, by, gate, role=next(iter(people[by]), None), output=track.candidate, **edit
            )
        rng.choice(sites).service.queue.follower.sync_batch()

    def iter_expected_tasks(by):
        drawn_ids, pending_ids = (
            {row.run for row in ledger.spot_checks()},
            {row.run for row in ledger.pending()},
        )
        for id in ids:
            track = ledger.status(id).track
            approvable_gates = (
                list_approvable_gates(policy, track.run, track.decision, by=by, role=role)
                for role in [None, *people[by]]
            )
            if id in pending_ids and track.clearance == "wait" and any(approvable_gates):
                yield id, "review"
            elif id in drawn_ids and track.run.author != by.upper():
                yield id, "spot_check"

    queue, expected_tasks = sites[0].service.queue, {by: list(iter_expected_tasks(by)) for by in people}
    assert len(set(map(tuple, expected_tasks.values()))) > 2
    while queue.follower.sync_batch():
        pass
    for _ in range(2):
        for by in people:
            assert [
                (task.id, task.kind) for task in queue.list_inbox(sites[0].service.people.get_person(by))
            ] == expected_tasks[by]
        assert {row.id: row.stage for row in queue.find_runs().runs} == {
            id: ledger.status(id).stage for id in ids
        }
        queue.follower.rebuild_tables()


def test_leases_are_exclusive(monkeypatch):
    sites = [Site(), Site()]
    people, queue = (
        [sites[0].create_person(f"reviewer-{index}") for index in range(7)],
        sites[0].service.queue,
    )
    for number in range(6):
        record_refund(f"r{number}", unsure=True)
    with ThreadPoolExecutor(6) as pool:
        leased_tasks = list(
            pool.map(lambda index: sites[index % 2].service.queue.lease_next(people[index]), range(6))
        )
    assert sorted(task.id for task in leased_tasks) == [f"r{number}" for number in range(6)]
    assert queue.lease_next(people[0]) == leased_tasks[0]
    assert (queue.lease_next(people[6]), queue.acquire_lease(people[6], leased_tasks[0].key)) == (None, False)
    assert [task.id for task in queue.list_inbox(people[0]) if not task.is_leased] == [leased_tasks[0].id]
    assert queue.lease_next(people[0], skip=[leased_tasks[0].key]) is None
    monkeypatch.setattr(limits, "LEASE_TTL_SECONDS", -1)
    assert queue.lease_next(people[6]) == leased_tasks[0]
    assert queue.lease_next(people[0]) == leased_tasks[0]


def test_find_runs_filters_and_paginates():
    queue, start_time = Site().service.queue, datetime(2026, 1, 1, tzinfo=UTC)
    policies = [POLICY, vfr.load_policy(REFUNDS | {"name": "credits"})]
    for index in range(9):
        run = make_refund(
            f"r\0{index}", unsure=index % 3 == 0, started=start_time + timedelta(index // 2, microseconds=1)
        )
        vfr.record(run, policy=policies[index % 2], ledger=LEDGER)

    def find_run_numbers(cursor=None, **filters):
        page = queue.find_runs(limit=2, cursor=cursor, **filters)
        return [int(run.id[2:]) for run in page.runs] + (
            find_run_numbers(page.next_cursor, **filters) if page.next_cursor else []
        )

    assert find_run_numbers() == [8, 7, 6, 5, 4, 3, 2, 1, 0]
    assert (find_run_numbers(id="r\x004"), find_run_numbers(id="none"), find_run_numbers(stage="\0")) == (
        [4],
        [],
        [],
    )
    assert (find_run_numbers(op="credits"), find_run_numbers(stage="waiting", op="refunds")) == (
        [7, 5, 3, 1],
        [6, 0],
    )
    assert find_run_numbers(since=start_time + timedelta(1), until=start_time + timedelta(3)) == [5, 4, 3, 2]
    with pytest.raises(vfr.InputError):
        queue.find_runs(cursor="nan_1")


def test_damaged_run_is_marked_and_does_not_block_queue():
    site = Site()
    record_refund("damaged", unsure=True)
    record_refund("sound", unsure=True)
    get_entry_file(1).write_bytes(b"# edited\n")
    assert list_inbox_ids(site, site.create_person("reviewer-1")) == ["sound"]
    assert [row.stage for row in site.service.queue.find_runs().runs] == ["waiting", "damaged"]


def test_queue_is_rebuilt_after_ledger_is_restored_from_older_copy():
    site = Site()
    person = site.create_person("reviewer-1")
    record_refund("lost", unsure=True)
    assert list_inbox_ids(site, person) == ["lost"]
    if LEDGER.url:
        execute_sql("TRUNCATE vfr.entries, vfr.texts, vfr.runs")
    else:
        for path in get_entry_file(1).parent.iterdir():
            path.unlink()
        Path(LEDGER, "ledger-index.txt").write_bytes(b"")
    record_refund("new", unsure=True)
    assert (list_inbox_ids(site, person), site.service.queue.is_behind) == ([], True)
    assert list_inbox_ids(site, person) == ["new"]


def test_fully_erased_run_is_searchable():
    assert (
        run_cli("copy", next((ROOT / "tests/formats/1").rglob("ledger-index.txt")).parent, LEDGER).exit_code
        == 0
    )
    queue, store = Site().service.queue, vfr.Ledger(LEDGER).store
    assert store.swap_mark(store.get_read_only_mark(), None)
    id = queue.find_runs().runs[0].id
    vfr.Ledger(LEDGER).erase(id, by="officer-1", reason="Asked.")
    assert [(run.id, run.stage) for run in queue.find_runs(id=id).runs] == [(id, "erased")]


def dump_state():
    """Return the contents of all the service's tables, as text."""
    if LEDGER.url:
        tables = execute_sql("SELECT tablename FROM pg_tables WHERE schemaname = 'vfr_service'")
        return str([execute_sql(f"SELECT * FROM vfr_service.{table}") for (table,) in tables])
    with closing(sqlite3.connect(Path(LEDGER, ".service", "state.sqlite"))) as connection:
        return "".join(connection.iterdump())


def test_state_and_logs_contain_no_secret_or_erasable_text(caplog):
    caplog.set_level("DEBUG", "vfr")
    site = Site()
    create_reviewer("reviewer-1", "finance")
    people, api = site.service.people, site.make_pipeline_client()
    run = make_refund("kept-id", 900, text="erasable text", tags={"erasable tag": "erasable value"})
    digests = [api.post("/api/runs", json=run) and api.get("/api/runs/kept-id/output").json()["sha256"]]
    digests.append(
        sign_off("kept-id", "reviewer-1", edit="erasable edit", rationale="erasable why").candidate_digest
    )
    assert site.service.queue.lease_next(site.create_person("reviewer-2", "finance")).id == "kept-id"
    secrets = (
        people.invite_person("reviewer-3"),
        people.create_session(people.get_person("reviewer-1")),
        api.headers["authorization"][7:],
    )
    assert "kept-id" in dump_state()
    assert "/api/runs/{id}/output" in caplog.text
    assert "kept-id" not in caplog.text
    assert [text for text in ("erasable", *digests, *secrets) if text in dump_state() + caplog.text] == []
