import gc
import os
import signal

import pytest
from hypothesis import HealthCheck, settings
from plugins import patch_metrics  # noqa: F401 (a fixture)
lazy from ledgers import INDEX, LEDGER
lazy from postgres_server import run_sql, start_server

# As `filterwarnings` does for this process: forking with threads is an error in every Python subprocess.
os.environ["PYTHONWARNINGS"] = "error:This process (pid=:DeprecationWarning"
# The test processes already occupy every core, so the threads of OpenBLAS would only spin.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
# A shell's background job inherits SIG_IGN for SIGINT. A handler resets it to SIG_DFL in subprocesses.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_collection_finish():
    # The tests and their libraries live until exit, so scanning them for garbage only costs time.
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def isolated_directories(tmp_path, monkeypatch):
    """Give each test its own working directory and cache directory."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "100")
    (cache := tmp_path.parent / "caches" / tmp_path.name).mkdir(parents=True)
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache))


def pytest_generate_tests(metafunc):
    marks = {mark.name for mark in metafunc.definition.iter_markers()}
    if "both_stores" in marks and marks.isdisjoint({"directory_only", "postgres"}):
        stores = ["directory", pytest.param("postgres", marks=pytest.mark.postgres)]
        metafunc.parametrize("ledger_location", stores, indirect=True)


@pytest.fixture(scope="session")
def database_server():
    with start_server() as server:
        yield server


@pytest.fixture(autouse=True)
def ledger_location(request, monkeypatch):
    """In a `postgres` test, `ledgers.LEDGER` is a new database."""
    if not request.node.get_closest_marker("postgres"):
        yield
        return
    server = request.getfixturevalue("database_server")
    monkeypatch.setattr(LEDGER, "url", server.create_database())
    yield
    for (name,) in run_sql(server.get_url(), "SELECT datname FROM pg_database WHERE datname LIKE 'ledger%'"):
        run_sql(server.get_url(), f"DROP DATABASE {name} WITH (FORCE)")
    assert not INDEX.exists(), "the test used the directory `ledger`: use LEDGER, or mark it directory_only"
