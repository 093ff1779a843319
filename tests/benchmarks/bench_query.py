"""Each stock query, repeated on a ledger of 10,000 runs, against loading the same files into rdflib.

rdflib's time to answer is not counted, so every ratio is a lower bound.
"""

import os
import time

import rdflib
from corpus import make_track
from harness import Row, measure_best, measure_seconds, run_command

import vfr

RUN_COUNT = 10_000


def measure_rows(scratch_directory):
    os.environ["XDG_CACHE_HOME"] = str(scratch_directory / "cache")
    ledger_directory = scratch_directory / "ledger"
    for number in range(RUN_COUNT):
        vfr.Ledger(ledger_directory).append(make_track(number))
    time.sleep(2)  # each query rehashes files that were modified more recently than this
    query_command = ("vfr", "query", ledger_directory, "--name")
    first_query_seconds = run_command(*query_command, "why-fired").seconds
    repeat_times = {name: measure_best(2, *query_command, name) for name in vfr.stock_queries()}
    vfr.Ledger(ledger_directory).append(make_track(RUN_COUNT))
    incremental_seconds = run_command(*query_command, "why-fired").seconds
    export_seconds = run_command(
        "vfr", "export", ledger_directory, "-o", scratch_directory / "all.nq"
    ).seconds

    graph, peer_name = rdflib.Graph(), "rdflib merely loading them"
    load_seconds = measure_seconds(lambda: [graph.parse(path) for path in ledger_directory.rglob("*.ttl")])
    yield Row(
        f"First `query` of {RUN_COUNT:,} Tracks, building the index",
        peer_name,
        first_query_seconds,
        load_seconds,
    )
    yield Row("`query` after one more Track", peer_name, incremental_seconds, load_seconds)
    sorted_names = sorted(repeat_times, key=repeat_times.get)
    for rank, name in (
        ("fastest", sorted_names[0]),
        ("median", sorted_names[len(sorted_names) // 2]),
        ("slowest", sorted_names[-1]),
    ):
        yield Row(
            f"Repeated stock query, the {rank} (`{name}`)", peer_name, repeat_times[name], load_seconds, 50
        )
    yield Row(f"`export`, {RUN_COUNT:,} Tracks", peer_name, export_seconds, load_seconds)
