"""Notices, sent to a mock on loopback."""

import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from ledgers import LEDGER
from services import (
    REFUNDS,
    Site,
    create_token,
    make_bearer_header,
    make_refund,
    start_service,
    start_webhook_receiver,
    wait_until,
)
from support import write_file

import vfr
from vfr.service.notices import Notifier

pytestmark = pytest.mark.both_stores
DAY_SECONDS = 86400


def parse_counts(notices):
    """Return the (new, overdue) run counts of each of `notices`."""
    return [
        tuple(
            int(re.search(rf"{word}[^:]*: (\d+)|$", notice["message"])[1] or 0) for word in ("New", "overdue")
        )
        for notice in notices
    ]


def test_each_url_is_notified_once_and_retried_after_failure(caplog):
    with start_webhook_receiver() as healthy_webhook, start_webhook_receiver() as failing_webhook:
        sites, start_time = (
            [Site(notify=(healthy_webhook.url, failing_webhook.url)) for _ in range(2)],
            time.time(),
        )
        notifiers = [
            notifier
            for site in sites
            for notifier in Notifier.create_all(site.service.database, site.settings)
        ]

        def notify_at(elapsed_seconds, *runs):
            for run in runs:
                vfr.record(run, policy=REFUNDS, ledger=LEDGER)
            sites[0].service.queue.follower.sync_batch()
            with ThreadPoolExecutor(4) as pool:
                list(pool.map(lambda notifier: notifier.send_notice(start_time + elapsed_seconds), notifiers))
            return parse_counts(healthy_webhook.notices), parse_counts(failing_webhook.notices)

        assert notify_at(0, make_refund("case cleared")) == ([], [])
        failing_webhook.status = 500
        overdue_run = make_refund("case late", 900, True, started=datetime.now(UTC) - timedelta(3))
        assert notify_at(1, overdue_run, make_refund("case a", 900)) == ([(2, 1)], [])
        failing_webhook.status = 200
        assert notify_at(2, make_refund("case b", unsure=True)) == ([(2, 1)], [])
        assert notify_at(30) == ([(2, 1)], [(3, 1)])
        assert notify_at(62) == notify_at(DAY_SECONDS) == ([(2, 1), (1, 0)], [(3, 1)])
        assert (
            notify_at(3 * DAY_SECONDS)
            == notify_at(4 * DAY_SECONDS)
            == ([(2, 1), (1, 0), (0, 1)], [(3, 1), (0, 1)])
        )
    assert all(notice["message"].endswith("http://localhost:8000/") for notice in healthy_webhook.notices)
    assert not re.search("case|refund", json.dumps(healthy_webhook.notices))
    assert "URL 2" in caplog.text
    assert "made-up-secret" not in caplog.text


@pytest.mark.slow
def test_multiple_workers_send_one_notice_to_url_from_environment():
    options = "--policy", write_file(Path("policy.json"), REFUNDS), "--workers", 2
    with (
        start_webhook_receiver() as webhook,
        start_service(*options, env={"VFR_NOTIFY": webhook.url}) as server,
    ):
        assert (
            server.make_client(make_bearer_header(create_token()))
            .post("/api/runs", json=make_refund("r", 900))
            .is_success
        )
        wait_until(lambda: webhook.notices)
        time.sleep(7)  # long enough for each worker to poll twice more
        assert parse_counts(webhook.notices) == [(1, 0)]
        assert "made-up-secret" not in server.log.read_text()
