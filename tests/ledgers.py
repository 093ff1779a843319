"""Shared helpers for ledger tests. `forge_ledger` follows docs/ledger-format.md, and uses no vfr code."""

import hashlib
import json
import os
import re
import shutil
import zlib
from pathlib import Path
from typing import NamedTuple

from support import POLICY, make_open_run, parse_matrix, run_cli, write_file
lazy from postgres_server import run_sql

import vfr

PASSING_READINGS = {"disagreement": {"answers": parse_matrix("TTT")}}
INDEX = Path("ledger", "ledger-index.txt")


class LedgerLocation:
    """The ledger under test: the directory `ledger` or, in a `postgres` test, a database."""

    url = None

    def __fspath__(self):
        return self.url or "ledger"

    __str__ = __fspath__


LEDGER = LedgerLocation()


def execute_sql(statement, *values):
    return run_sql(LEDGER.url, statement, *values)


class Row(NamedTuple):
    """An entry or text row with the interface of a file. Changing an entry also changes later revisions."""

    table: str
    number: int

    def exists(self):
        return self._fetch_bytes() is not None

    def read_bytes(self):
        return self._fetch_bytes()

    def read_text(self):
        return self._fetch_bytes().decode()

    def write_bytes(self, data):
        if self.table == "texts":
            self.unlink()
            execute_sql("INSERT INTO vfr.texts VALUES (%s, 0, %s)", self.number, data)
        else:
            execute_sql(
                "UPDATE vfr.entries SET extends = false, section = %s WHERE number = %s", data, self.number
            )

    def unlink(self):
        if self.table == "texts":
            execute_sql("DELETE FROM vfr.texts WHERE number = %s", self.number)
        else:
            self.write_bytes(None)

    def _fetch_bytes(self):
        store = vfr.Ledger(LEDGER).store
        return (store.read_text(self.number) or None) if self.table == "texts" else store.read(self.number)


def get_entry_file(number, location=LEDGER):
    if location is LEDGER and LEDGER.url:
        return Row("entries", number)
    return Path(location, "ledger-entries", f"{number // 1000:06}", f"{number:09}.ttl")


def get_text_file(number, location=LEDGER):
    if location is LEDGER and LEDGER.url:
        return Row("texts", number)
    return get_entry_file(number, location).with_suffix(".text.ttl")


def read_stored_entry(number):
    """Return entry `number` and its text, in the form that `forge_ledger` accepts."""
    text_file = get_text_file(number)
    return get_entry_file(number).read_text(), text_file.read_text() if text_file.exists() else ""


def compute_sha256(data):
    return hashlib.sha256(data).hexdigest()


def add_runs(*ids, readings=(), ledger=LEDGER, **overrides):
    """Record a run for each id. It waits for a review of GATE-02, unless `readings` overrides that."""
    policy = vfr.load_policy(POLICY)
    return [
        vfr.record(make_open_run(readings, id=id, **overrides), policy=policy, ledger=ledger) for id in ids
    ]


def write_batch(runs, name="runs.jsonl"):
    lines = (run if isinstance(run, str) else json.dumps(run, default=float) for run in runs)
    return write_file(Path(name), "\n".join(lines))


def review_run(id, verdict="--approve", *extra_arguments, by="reviewer-7"):
    rationale = () if "--rationale" in extra_arguments else ("--rationale", "Seen.")
    return run_cli(
        "review", LEDGER, id, "--gate", "GATE-02", "--by", by, verdict, *rationale, *extra_arguments
    )


def verify_ledger(*extra_arguments):
    return run_cli("verify", LEDGER, "--format", "json", *extra_arguments)


def sign_checkpoint(name="checkpoint.txt"):
    """Write a checkpoint of the ledger to `name`, and return the options that verify against it."""
    if not Path("audit.key").exists():
        vfr.keygen("audit")
    write_file(Path(name), run_cli("checkpoint", LEDGER, "--key", "audit.key").stdout)
    return "--checkpoint", name, "--key", "audit.pub"


def read_index_lines(location=LEDGER):
    if "://" in os.fspath(location):
        return list(vfr.Ledger(location).store.iter_index_lines())
    return Path(location, INDEX.name).read_bytes().splitlines(keepends=True)


def get_entry_label(number):
    """Return the display name of entry `number`."""
    return (
        f"postgresql://{LEDGER.url.partition('@')[2]}/entries/{number:09}"
        if LEDGER.url
        else str(get_entry_file(number))
    )


def dump_ledger():
    """Return the ledger's entire contents as bytes."""
    if not LEDGER.url:
        return b"".join(path.read_bytes() for path in sorted(Path(LEDGER).rglob("*")) if path.is_file())
    tables = execute_sql("SELECT tablename FROM pg_tables WHERE schemaname = 'vfr' ORDER BY 1")
    rows = (row for (table,) in tables for row in execute_sql(f"SELECT * FROM vfr.{table} ORDER BY 1"))
    return b"".join(cell if isinstance(cell, bytes) else str(cell).encode() for row in rows for cell in row)


def remove_ledger():
    if LEDGER.url:
        execute_sql("DROP SCHEMA IF EXISTS vfr CASCADE")
    shutil.rmtree("ledger", ignore_errors=True)


def restore_ledger(directory):
    """Replace the ledger with the files in `directory`, without verifying them."""
    if not LEDGER.url:
        remove_ledger()
        shutil.copytree(directory, "ledger")
        return
    execute_sql("DROP SCHEMA IF EXISTS vfr CASCADE")
    vfr.Ledger(LEDGER).create()
    for number, line in enumerate(read_index_lines(directory), 1):
        version, _, digest, key, revision, state, *_ = line.decode().split()
        data, digest, text_file = (
            get_entry_file(number, directory).read_bytes(),
            bytes.fromhex(digest),
            get_text_file(number, directory),
        )
        row = number, int(revision), state, int(version[1]), key, digest, data
        execute_sql("INSERT INTO vfr.entries VALUES (%s, %s, %s, %s, false, %s, NULL, %s, %s)", *row)
        execute_sql(
            """INSERT INTO vfr.runs VALUES (%s, %s, %s, %s, %s, 0, 0, %s) ON CONFLICT (key) DO UPDATE SET
            latest = excluded.latest, state = excluded.state, length = excluded.length,
            digest = excluded.digest
            """,
            *(key, number, number, state, len(data), digest),
        )
        if text_file.exists():
            get_text_file(number).write_bytes(text_file.read_bytes())


def with_checksum(fields):
    text = " ".join(fields).encode() + b" "
    return b"%s%08x\n" % (text, zlib.crc32(text))


def forge_ledger(*entries):
    """Replace the ledger. Each entry is (Turtle or (entry, text), run id, revision, state)."""
    shutil.rmtree("ledger", ignore_errors=True)
    get_entry_file(1, "ledger").parent.mkdir(parents=True)
    keys, index = [], b""
    for number, (text, id, revision, state) in enumerate(entries, 1):
        key = compute_sha256(id.encode())[:32]
        links = [
            max(
                (
                    earlier_number
                    for earlier_number, earlier_key in enumerate(keys, 1)
                    if earlier_key[:depth] == key[:depth]
                ),
                default=0,
            )
            for depth in (1, 2, 3, 4, 5, 32)
        ]
        text, separate_text = (text, "") if isinstance(text, str) else text
        write_file(get_entry_file(number, "ledger"), text)
        if separate_text:
            write_file(get_text_file(number, "ledger"), separate_text)
        fields = [
            f"v{match[1]}" if (match := re.search(r"vfr:formatVersion (\d)", text)) else "v1",
            f"{number:09}",
            compute_sha256(text.encode()),
            key,
            f"{revision:06}",
            state,
        ]
        index += with_checksum([*fields, *(f"{link:09}" for link in links)])
        keys.append(key)
    INDEX.write_bytes(index)
    if LEDGER.url:
        restore_ledger("ledger")
        shutil.rmtree("ledger")
