"""Write these dumps, of made-up data. Run it with `tests` and the `src` of 93db4f8 on PYTHONPATH."""

import re
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

from postgres_server import program, running_server
from services import REFUNDS, Site, refund

import vfr

OUTPUT_DIRECTORY = Path(__file__).parent


def populate_ledger(location):
    vfr.record(refund("cleared", text="Made-up text of the cleared run."), policy=REFUNDS, ledger=location)
    vfr.record(refund("waiting", 900, text="Made-up text of the other run."), policy=REFUNDS, ledger=location)
    service = Site(ledger=location).service
    service.people.invite("reviewer-7", roles=["finance"])
    service.tokens.create("billing", ["refunds"])
    service.queue.follower.step()


with running_server() as server:
    populate_ledger(url := server.new_database())
    dump = subprocess.check_output([program("pg_dump"), "--no-owner", "--inserts", url], text=True)
    # Without pg_dump's comments and psql's meta-commands, any client can load it.
    dump = re.sub(r"(?m)^(--.*|\\(un)?restrict .*|)\n", "", dump)
    (OUTPUT_DIRECTORY / "postgres.sql").write_text(dump)

with tempfile.TemporaryDirectory() as directory:
    populate_ledger(directory)
    with closing(sqlite3.connect(Path(directory, ".service", "state.sqlite"))) as connection:
        (OUTPUT_DIRECTORY / "sqlite.sql").write_text("\n".join([*connection.iterdump(), ""]))
