"""The inbox on PostgreSQL at 100,000 runs against 1,000. In each ledger, one run in five waits."""

import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median

from harness import Row, measure_seconds

import vfr

sys.path.append(str(Path(__file__).parents[1]))
from postgres_server import start_server
from services import REFUNDS, Site, make_refund

SMALL_RUN_COUNT, LARGE_RUN_COUNT, RARE_RUN_COUNT, REPEAT_COUNT = 1_000, 100_000, 10, 60
POLICY = REFUNDS | {
    "obligations": REFUNDS["obligations"] | {"human_review_required": {"role": "legal"}},
}


def make_run(number, run_count, now):
    """Start times span four days, so half the waiting runs are overdue. Ten, evenly spaced, need `legal`."""
    is_rare = number % (run_count // RARE_RUN_COUNT) == 0
    amount = 900 if number % 5 == 0 and not is_rare else 10
    return make_refund(
        f"run-{number}", amount, is_rare, started=now - timedelta(4) * (1 - number / run_count)
    )


def make_populated_site(url, run_count):
    """Record runs outside the service, and rebuild the queue's tables from the ledger."""
    now = datetime.now(UTC)
    results = vfr.record_many(
        [make_run(n, run_count, now) for n in range(run_count)], policy=POLICY, ledger=url
    )
    assert sum(result.stage == "waiting" for result in results) == run_count // 5
    site = Site(POLICY, ledger=url)
    site.service.queue.follower.rebuild_tables()
    assert site.service.database.query("SELECT count(*) FROM tasks") == [(run_count // 5,)]
    return site


def build_calls(site, role, expected_count):
    queue, person = site.service.queue, site.create_person(f"reviewer-{role}", role)
    browser = site.make_browser_client(person)

    def get_inbox_page():
        assert "run-" in browser.get("/").raise_for_status().text

    def list_inbox():
        assert len(queue.list_inbox(person)) == expected_count

    def lease_next_run():
        assert queue.lease_next(person)

    return {
        "The inbox page": get_inbox_page,
        "Its query alone": list_inbox,
        "Handing out the next run": lease_next_run,
    }


def measure_rows(scratch_directory):
    with start_server() as server:
        sites = [
            make_populated_site(server.create_database(), run_count)
            for run_count in (LARGE_RUN_COUNT, SMALL_RUN_COUNT)
        ]
        for role, expected_count, share_text in (
            ("finance", 50, "nearly all"),
            ("legal", RARE_RUN_COUNT, f"{RARE_RUN_COUNT}"),
        ):
            large_calls, small_calls = (build_calls(site, role, expected_count) for site in sites)
            for name in large_calls:
                times = [
                    (measure_seconds(large_calls[name]) * 1000, measure_seconds(small_calls[name]) * 1000)
                    for _ in range(REPEAT_COUNT)
                ]
                role_text = f"a role that {share_text} of the waiting runs need"
                yield Row(
                    f"{name} at {LARGE_RUN_COUNT:,} runs, for {role_text}",
                    f"the same at {SMALL_RUN_COUNT:,}",
                    *map(median, zip(*times, strict=True)),
                    2,
                    True,
                    "ms",
                )
