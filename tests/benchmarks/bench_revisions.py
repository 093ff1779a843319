"""Verifying a realistic ledger, in which each run was recorded, reviewed and closed."""

import rdflib
from corpus import POLICY, make_run
from harness import Row, measure_best, measure_seconds

import vfr
from vfr.core.parallel import parallel_map
from vfr.ledger.loading import StoredTrack
from vfr.ledger.store import MAX_WRITES_PER_APPEND
from vfr.recording.ledger_writes import build_first_entry, build_next_entry
from vfr.run import Closing

RUN_COUNT = 5_000


def build_entries(number):
    """Return the entries of a run's three revisions, as `record`, `review` and `close` store them."""
    track, entry = build_first_entry(vfr.record(make_run(number), policy=LOADED_POLICY))
    gates, run_entries = (
        [obligation.gate.id for obligation in track.decision.outstanding] or ["GATE-01"],
        [entry],
    )
    review = {"by": f"reviewer-{number % 7}", "approved": number % 13 > 0, "rationale": "Checked."}
    for event in (vfr.Review(gates=gates, at=track.run.started, **review), None):
        event = event or Closing(outcome="executed" if track else "noOp", at=track.run.started)
        track, entry, _ = build_next_entry(StoredTrack(track, "", entry.data, entry.digest, 0), [event])
        run_entries.append(entry)
    return run_entries


LOADED_POLICY = vfr.load_policy(POLICY)


def write_ledger(directory, runs, revision_count):
    store = vfr.Ledger(directory).create().store
    entries = [entry for run_entries in runs for entry in run_entries[:revision_count]]
    # `append` would set new stored times, and so change the bytes that each later revision extends.
    store.swap_mark(None, "filling")
    for start in range(0, len(entries), MAX_WRITES_PER_APPEND):
        assert store.extend_copy(start, entries[start : start + MAX_WRITES_PER_APPEND])
    store.swap_mark("filling", None)
    return directory


def measure_rows(scratch_directory):
    runs = list(parallel_map(build_entries, range(RUN_COUNT)))
    one_revision_ledger, three_revision_ledger = (
        write_ledger(scratch_directory / "one", runs, 1),
        write_ledger(scratch_directory / "three", runs, 3),
    )
    del runs
    one_revision_seconds, three_revision_seconds = (
        measure_best(3, "vfr", "verify", ledger, "--policy", POLICY)
        for ledger in (one_revision_ledger, three_revision_ledger)
    )
    files = sorted(three_revision_ledger.rglob("*.ttl"))
    sample = files[::11]
    parse_seconds = (
        measure_seconds(lambda: all(rdflib.Graph().parse(path) for path in sample)) * len(files) / len(sample)
    )
    label = f"`verify`, a ledger of {RUN_COUNT:,} runs with three revisions each"
    yield Row(label, "rdflib merely parsing its files", three_revision_seconds, parse_seconds, 25)
    yield Row(
        "The same",
        "the same runs with one revision",
        three_revision_seconds,
        one_revision_seconds,
        1.5,
        is_upper_limit=True,
    )
