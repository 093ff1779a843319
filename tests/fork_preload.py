"""Imported once by the fork server of `processes.py`, so that its children start in milliseconds."""

import gc
import tempfile
from importlib import import_module

from support import make_metric_policy
from warm_start import preload_modules

import vfr

preload_modules()
for module_name in ("crashes", "pytest", "psycopg", "vfr.ledger.postgres.store"):
    import_module(module_name)
# One complete run resolves the lazy imports and fills the caches.
with tempfile.TemporaryDirectory() as directory:
    run = {"id": "warm-up", "readings": {"disagreement": {"answers": [[True]]}}}
    vfr.record(run, policy=make_metric_policy(), ledger=directory)
    vfr.Ledger(directory).release("warm-up")
    vfr.Ledger(directory).close("warm-up", "executed")
gc.freeze()
