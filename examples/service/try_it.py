"""Start `vfr serve` on made-up refunds in a temporary directory, and print invitation links."""

import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import yaml

import vfr

HERE = Path(__file__).resolve().parent
POLICY, SMALL_POLICY = HERE / "policy.yaml", HERE / "small-refunds.yaml"
VFR = [sys.executable, "-m", "vfr"]


def build_run(refund: dict) -> dict:
    answer_rows = refund["facts"].values()
    return {
        "id": f"made-up/refund-{refund['order']}",
        "started": datetime.now(UTC) - timedelta(hours=refund["hours_ago"]),
        "author": "refund-bot",
        "sources": [
            {"label": "The customer's message", "text": refund["request"]},
            {"label": "Our records", "text": refund["record"]},
        ],
        "readings": {
            "disagreement": {
                "checkers": ["model-a", "model-b", "model-c"],
                "facts": list(refund["facts"]),
                "answers": [
                    [False if isinstance(cell, str) else cell for cell in row] for row in answer_rows
                ],
                "reasons": [[cell if isinstance(cell, str) else None for cell in row] for row in answer_rows],
            },
        },
        "output": {
            "label": f"Refund for the {refund['item']}, order {refund['order']}",
            "json": {
                "order": refund["order"],
                "amount": refund["amount"],
                "reason": refund["reason"],
                "reply": refund["reply"].strip(),
            },
        },
    }


@contextmanager
def start_service(directory: Path) -> Iterator[subprocess.Popen]:
    """Record the refunds in `directory`/ledger, and serve it on a free port."""
    for refund in yaml.safe_load((HERE / "refunds.yaml").read_text("utf-8")):
        policy = POLICY if refund["amount"] > 10 else SMALL_POLICY
        vfr.record(build_run(refund), policy=policy, ledger=directory / "ledger")
    command = [
        *VFR,
        "serve",
        directory / "ledger",
        "--policy",
        POLICY,
        "--policy",
        SMALL_POLICY,
        "--port",
        "0",
    ]
    log = directory / "service.log"
    with log.open("w") as log_file, subprocess.Popen(command, stderr=log_file) as service:
        try:
            while not re.search(r"port \d+", log.read_text()):
                if service.poll() is not None:
                    sys.exit(log.read_text())
                time.sleep(0.1)
            yield service
        finally:
            service.terminate()


def create_invitation(directory: Path, *arguments: str) -> str:
    command = [*VFR, "people", "invite", directory / "ledger", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt),
        tempfile.TemporaryDirectory() as temporary_directory,
        start_service(Path(temporary_directory)) as service,
    ):
        for purpose, *invite_arguments in (
            ("Open this link to review some made-up refunds", "reviewer-1", "--role", "finance"),
            ("The sofa needs a second reviewer. Sign out, and join again", "reviewer-2", "--role", "finance"),
            ("To see what was recorded, join as an auditor", "auditor-1", "--auditor"),
        ):
            print(
                f"\n{purpose}:\n  {create_invitation(Path(temporary_directory), *invite_arguments)}",
                flush=True,
            )
        print(
            f"\nThe ledger is {temporary_directory}/ledger. Ctrl-C stops the service, and deletes it.",
            flush=True,
        )
        sys.exit(service.wait())
