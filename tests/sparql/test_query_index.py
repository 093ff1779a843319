"""The index never changes a query's result."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import POLICY, make_example_run, make_open_run, run_cli, write_file

import vfr
from vfr.sparql import index

IDS_QUERY = "SELECT ?id { [] dcterms:identifier ?id } ORDER BY ?id"


def write_track(id, name=None, directory="tracks"):
    Path(directory).mkdir(exist_ok=True)
    return write_file(
        Path(directory, f"{name or id}.ttl"), vfr.record(make_example_run(id=id), policy=POLICY).turtle
    )


def query_ids(sources="tracks"):
    """Return the concatenated run ids in `sources`, and the number of files that the query loaded."""
    progress_events = []
    with vfr.observe_progress(lambda *_: progress_events.append(1)):
        rows = vfr.query(sources, IDS_QUERY, index=True)
    return "".join(row["id"] for row in rows), len(progress_events)


def get_index_cache_directory():
    return Path(os.environ["XDG_CACHE_HOME"], "vfr", "index")


@pytest.fixture(autouse=True)
def two_tracks(isolated_directories):
    write_track("a"), write_track("b")


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("resolution_ns", [0, 10**12], ids=["by stamp", "by content"])
def test_index_tracks_added_changed_and_removed_files(monkeypatch, resolution_ns):
    monkeypatch.setattr(index, "_MAX_TIMESTAMP_RESOLUTION_NS", resolution_ns)
    assert [query_ids(), query_ids()] == [("ab", 2), ("ab", 0)]
    write_track("c")
    Path("tracks/a.ttl").touch()
    assert query_ids() == ("abc", 1)
    assert not list(get_index_cache_directory().glob("*/store/LOG.old*"))
    original_stat = Path("tracks/b.ttl").stat()
    os.utime(write_track("x", "b"), ns=(original_stat.st_atime_ns, original_stat.st_mtime_ns))
    assert Path("tracks/b.ttl").stat().st_size == original_stat.st_size
    assert query_ids()[0] == "acx"
    os.utime(write_track("y", directory="."), ns=(original_stat.st_atime_ns, original_stat.st_mtime_ns))
    Path("y.ttl").replace("tracks/b.ttl")
    assert query_ids()[0] == "acy"
    Path("tracks/a.ttl").unlink()
    assert query_ids()[0] == "cy"
    assert query_ids("tracks/c.ttl")[0] == "c"


def test_partial_file_is_indexed_once_complete():
    write_file(Path("tracks/c.ttl"), "@prefix")
    assert list(vfr.query("tracks", IDS_QUERY, index=True, skip_broken=True).skipped) == ["tracks/c.ttl"]
    write_track("c")
    assert query_ids() == ("abc", 1)


def test_new_ledger_revision_is_indexed():
    ledger = vfr.Ledger("ledger")
    ledger.append(vfr.record(make_open_run(id="a"), policy=POLICY))
    assert vfr.query("ledger", name="undischarged", index=True)
    ledger.review("a", "GATE-02", by="reviewer-7", approved=True, rationale="Seen.")
    assert query_ids("ledger") == ("a", 1 + 1)  # progress counts one run hashed, then one revision loaded
    assert not vfr.query("ledger", name="undischarged", index=True)


def test_index_is_used_only_above_size_threshold():
    vfr.query("tracks", IDS_QUERY)
    assert not get_index_cache_directory().exists()
    write_file(Path("tracks/a.ttl"), write_track("a").read_text() + "#" * 2**20)
    vfr.query("tracks", IDS_QUERY)
    assert list(get_index_cache_directory().glob("*/manifest"))
    assert get_index_cache_directory().stat().st_mode & 0o777 == 0o700
    assert sorted(os.listdir("tracks")) == ["a.ttl", "b.ttl"]  # noqa: PTH208


@pytest.mark.parametrize("pattern", ["manifest", "store/*.sst", "store/MANIFEST-*"])
def test_corrupt_index_is_rebuilt(pattern):
    query_ids()
    for file in get_index_cache_directory().glob(f"*/{pattern}"):
        file.write_bytes(file.read_bytes()[:-20])
    assert query_ids() == ("ab", 2)


def test_index_is_rebuilt_when_corruption_is_detected_on_read(monkeypatch):
    monkeypatch.setattr(index, "_compute_checksum", lambda *_: b"constant checksum")
    query_ids()
    for file in get_index_cache_directory().glob("*/store/*.sst"):
        file.write_bytes(bytes(20) + file.read_bytes()[20:])
    assert query_ids() == ("ab", 2)


def test_copied_store_is_rebuilt():
    query_ids()
    (store_directory,) = get_index_cache_directory().glob("*/store")
    query_ids(write_track("z", directory="other"))
    shutil.rmtree(store_directory)
    shutil.copytree(next(get_index_cache_directory().glob("*/store")), store_directory)
    assert query_ids() == ("ab", 2)


def test_index_is_rebuilt_after_killed_build():
    query_ids()
    write_track("c")
    crash_script = (
        "import os, vfr\n"
        "with vfr.observe_progress(lambda *_: os._exit(9)): vfr.query('tracks', 'ASK {}', index=True)"
    )
    assert subprocess.run([sys.executable, "-c", crash_script]).returncode == 9
    assert query_ids() == ("abc", 3)


@pytest.mark.filterwarnings("error::UserWarning")
def test_concurrent_queries_and_writes():
    def write_and_query(id):
        write_track(id, directory=".").replace(f"tracks/{id}.ttl")
        return query_ids()[0]

    with ThreadPoolExecutor(4) as pool:
        for id, ids in zip("cdefgh", pool.map(write_and_query, "cdefgh"), strict=True):
            assert {"a", "b", id} <= set(ids)
    assert query_ids()[0] == "abcdefgh"


@pytest.mark.parametrize(
    "make_unusable", [lambda path: path.touch(), lambda path: (path.mkdir(), path.chmod(0o777))]
)
def test_query_skips_unwritable_or_shared_cache_with_warning(make_unusable):
    get_index_cache_directory().parent.mkdir()
    make_unusable(get_index_cache_directory())
    exit_code, stdout, stderr = run_cli("query", "tracks", "-q", IDS_QUERY, "--index")
    assert (exit_code, stdout.split()) == (0, ["id", "a", "b"])
    assert "warning: the index cannot be used" in stderr


def test_old_indexes_are_evicted(monkeypatch):
    monkeypatch.setattr(index, "MAX_INDEX_COUNT", 2)
    monkeypatch.setattr(index, "_compute_index_key", lambda paths: Path(next(iter(paths))).parent.name)
    for directory in ("p1", "p2", "p3"):
        query_ids(write_track("a", directory=directory))
    assert sorted(path.parent.name for path in get_index_cache_directory().glob("*/store")) == ["p2", "p3"]
