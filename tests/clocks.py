"""Writers with a skewed clock, and the ledgers that they wrote before such writes were rejected."""

import sys
import tempfile
from contextlib import contextmanager
from datetime import datetime

import pytest
from ledgers import forge_ledger, get_entry_file, get_text_file, read_index_lines
from support import POLICY

import vfr
import vfr.recording.batch
import vfr.recording.ledger


@contextmanager
def shift_clock(offset):
    """Add the timedelta `offset` to the clock of vfr's writers in this process."""

    class ShiftedClock:
        @staticmethod
        def now(timezone):
            return datetime.now(timezone) + offset

        def __getattr__(self, name):
            return getattr(datetime, name)

        def __or__(self, other):
            return datetime | other

    with pytest.MonkeyPatch.context() as patch:
        for name, module in list(sys.modules.items()):
            is_writer = name.startswith(("vfr.recording.", "vfr.ledger.", "vfr.run.model"))
            if is_writer and vars(module).get("datetime") is datetime:
                patch.setattr(module, "datetime", ShiftedClock())
        yield


def make_run(run_id):
    """Return a run that waits for a review of GATE-02, and has no timestamps."""
    readings = {"confidence": 0.95, "personal_data": False, "vendor_risk": "low"}
    readings["disagreement"] = {"answers": [[True, False, False]]}
    return {"id": run_id, "readings": readings, "guards": {"schema-guard": True}}


def read_entries(directory, run_id):
    """Return the entries of the one-run ledger in `directory`, in the form that `forge_ledger` accepts."""
    entries = []
    for number, line in enumerate(read_index_lines(directory), 1):
        text_path = get_text_file(number, directory)
        text = text_path.read_text() if text_path.exists() else ""
        entries.append(
            ((get_entry_file(number, directory).read_text(), text), run_id, number, line.split()[5].decode())
        )
    return entries


def build_entries(run_id, offset, review_offset=None):
    """Return the entries of a run that is recorded at `offset` from now, and approved at `review_offset`."""
    directory = tempfile.mkdtemp(dir=".")
    with shift_clock(offset):
        vfr.record(make_run(run_id), policy=POLICY, ledger=directory)
    if review_offset is not None:
        with shift_clock(review_offset):
            vfr.Ledger(directory).review(run_id, "GATE-02", by="reviewer-7", approved=True, rationale="Seen.")
    return read_entries(directory, run_id)


def forge_unrelated_runs(*offsets):
    """Replace the ledger with one new run for each offset from now."""
    forge_ledger(*(build_entries(f"run-{index}", offset)[0] for index, offset in enumerate(offsets)))
