"""Verifying 5,000 varied Tracks, and each command that is built on verification.

The peers run in this process, with their imports and shapes already loaded. rdflib parses every file.
pySHACL checks one in 21, and its time is scaled up.
"""

import pyshacl
import rdflib
from corpus import METRICS, POLICY, write_pins, write_tracks, write_truth
from harness import Row, measure_best, measure_seconds

import vfr

TRACK_COUNT = 5_000


def measure_rows(scratch_directory):
    tracks = scratch_directory / "tracks"
    files, pin_arguments = write_tracks(tracks, TRACK_COUNT), write_pins(scratch_directory)
    verify_seconds = measure_best(3, "vfr", "verify", tracks, *pin_arguments, exit_codes=(1,))
    parse_seconds = measure_seconds(lambda: all(rdflib.Graph().parse(path) for path in files))
    yield Row(
        f"`verify`, {TRACK_COUNT:,} Tracks", "rdflib merely parsing them", verify_seconds, parse_seconds, 6
    )

    shapes, sample = rdflib.Graph().parse(data=vfr.shapes()), files[::21]
    pyshacl_seconds = measure_seconds(
        lambda: [pyshacl.validate(str(path), shacl_graph=shapes)[0] for path in sample]
    )
    yield Row(
        "The same", "pySHACL with our shapes", verify_seconds, pyshacl_seconds * len(files) / len(sample), 15
    )

    (scratch_directory / "shapes.ttl").write_text(vfr.shapes())
    single_track_seconds = measure_best(9, "vfr", "verify", files[1], "--policy", POLICY)
    peer_seconds = measure_best(9, "pyshacl", "-s", scratch_directory / "shapes.ttl", files[1])
    yield Row("`verify`, one Track, cold", "the `pyshacl` command", single_track_seconds, peer_seconds, 2)

    truth = write_truth(scratch_directory / "truth.csv", TRACK_COUNT)
    for name, *arguments in (
        ("replay", "--metric", METRICS[2]),
        ("calibrate", "--truth", truth),
        ("trend", "--variable", "disagreement"),
        ("recompute",),
    ):
        vfr_seconds = measure_best(2, "vfr", name, tracks, *pin_arguments, *arguments, exit_codes=(1,))
        yield Row(
            f"`{name}`, {TRACK_COUNT:,} Tracks",
            "`verify`",
            vfr_seconds,
            verify_seconds,
            1.5,
            is_upper_limit=True,
        )
