"""Processes race to release the same runs, and are killed at random points."""

import random
import sys
from collections import Counter
from functools import partial
from pathlib import Path

import pytest
from crashes import run_and_kill
from ledgers import LEDGER
from processes import CONTEXT, start_process
from support import make_metric_policy, run_cli

import vfr

pytestmark = [
    pytest.mark.both_stores,
    pytest.mark.skipif(sys.platform != "linux", reason="forks"),
]
POLICY = make_metric_policy()
MAX_STEPS = 45  # slightly more than the total steps of a release, a send and a close


def append_to_journal(journal, run_id):
    with Path(journal).open("ab", buffering=0) as file:
        file.write(f"{run_id}\n".encode())


def read_journal(journal):
    return Counter(Path(journal).read_text().split())


def publish_run(run_id):
    ledger = vfr.Ledger(LEDGER)
    if ledger.release(run_id, output=f"answer {run_id}", policy=POLICY):
        append_to_journal("sent", run_id)
        ledger.close(run_id, "executed")
        append_to_journal("closed", run_id)


def run_worker(seed, run_ids, barrier):
    """For each run, make an attempt that may be killed, and then retry as a supervisor would."""
    rng = random.Random(seed)
    try:
        for run_id in run_ids:
            barrier.wait(300)
            if run_and_kill(partial(publish_run, run_id), rng.randrange(MAX_STEPS)):
                append_to_journal("killed", run_id)
                barrier.wait(300)
                publish_run(run_id)
            else:
                barrier.wait(300)
    except BaseException:
        barrier.abort()
        raise


@pytest.mark.parametrize(
    ("process_count", "run_count"), [(3, 30), pytest.param(16, 60, marks=pytest.mark.slow)]
)
def test_each_run_is_sent_at_most_once_and_unclosed_releases_are_listed(process_count, run_count):
    run_ids = [f"run-{number}" for number in range(run_count)]
    for run_id in run_ids:
        with vfr.OpenRun(POLICY, id=run_id, ledger=LEDGER) as run:
            run.answers("disagreement", [[True, True]])
            run.output(f"answer {run_id}")
    ledger = vfr.Ledger(LEDGER)
    assert len(ledger.cleared()) == run_count
    barrier = CONTEXT.Barrier(process_count)
    workers = [start_process(run_worker, seed, run_ids, barrier) for seed in range(process_count)]
    for worker in workers:
        worker.join()
    assert [worker.exitcode for worker in workers] == [0] * process_count

    send_counts, close_counts = read_journal("sent"), read_journal("closed")
    tracks = {run_id: ledger.status(run_id).track for run_id in run_ids}
    rows = run_cli("pending", LEDGER, "--released", "--format", "json").json["pending"]
    unclosed_ids = {row["run"] for row in rows}
    print(f"{read_journal('killed').total()} kills, {len(send_counts)} sent, {len(unclosed_ids)} in doubt")
    assert set(send_counts.values()) == {1}
    assert all(track.release for track in tracks.values())
    assert unclosed_ids == {run_id for run_id, track in tracks.items() if not track.run.outcome}
    assert set(run_ids) - set(send_counts) <= unclosed_ids <= set(read_journal("killed")) - set(close_counts)
    assert unclosed_ids
    assert ledger.cleared() == []
    assert vfr.verify(LEDGER, policy=POLICY).findings == []
