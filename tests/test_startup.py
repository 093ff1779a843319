"""A cold `verify` of one Track does not import the modules that only other inputs and commands need."""

import subprocess
import sys

from support import POLICY, RUN

import vfr

SCRIPT = """
import atexit, sys
atexit.register(lambda: print(*sys.modules, file=sys.stderr))
from vfr.__main__ import run
run()
"""
UNUSED_MODULES = {
    "asyncio",
    "cryptography",
    "fastapi",
    "importlib.metadata",
    "jinja2",
    "jsonschema_rs",
    "multiprocessing",
    "numpy",
    "psycopg",
    "pyshacl",
    "rdflib",
    "sqlite3",
    "vfr.evaluators.findings",
    "vfr.evaluators.readers",
    "vfr.ledger.checkpoint",
    "vfr.ledger.directory.store",
    "vfr.policy.roster",
    "vfr.recording",
    "vfr.reporting",
    "vfr.track.foreign.read",
    "vfr.verification.stored_runs",
    "zipfile",
}


def test_verify_of_one_track_skips_unused_modules():
    vfr.record(RUN, policy=POLICY, to="run.ttl")
    command = [sys.executable, "-c", SCRIPT, "verify", "run.ttl", "--policy", POLICY]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported_modules = set(result.stderr.split())
    assert "verified" in result.stdout
    assert {"shacl", "vfr.track.recomputation.derive"} <= imported_modules
    assert imported_modules & UNUSED_MODULES == set()
