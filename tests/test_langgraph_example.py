"""The LangGraph example, with a new process for each step."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT

import vfr

pytestmark = pytest.mark.slow
EXAMPLE = ROOT / "examples" / "langgraph"
RUN = "ticket-1.call-1"
KILLED_AT_CLOSING = """import os, signal, sys, vfr
sys.path.insert(0, sys.argv.pop(1))
import agent
vfr.Ledger.close = lambda *args, **kwargs: os.kill(os.getpid(), signal.SIGKILL)
agent.main(*sys.argv[1:])
"""


def run_agent(*amount, program=(EXAMPLE / "agent.py",)):
    environment = os.environ | {"LANGSMITH_TRACING": "false"}
    return subprocess.run([sys.executable, *program, "ticket-1", *amount], env=environment).returncode


def read_refunds():
    return Path("refunds.txt").read_text().split() if Path("refunds.txt").exists() else []


def list_unfinished_runs():
    ledger = vfr.Ledger("ledger")
    return [[row.run for row in rows] for rows in (ledger.pending(), ledger.cleared(), ledger.released())]


@pytest.mark.parametrize("approved", [True, False])
def test_pending_call_follows_its_review_and_closes_the_run(approved):
    assert (run_agent("250"), run_agent()) == (0, 0)
    assert (read_refunds(), list_unfinished_runs()) == ([], [[RUN], [], []])
    vfr.Ledger("ledger").review(RUN, "GATE-01", by="reviewer-7", approved=approved, rationale="Checked.")
    assert (run_agent(), run_agent()) == (0, 0)
    assert (read_refunds(), list_unfinished_runs()) == (["250"] * approved, [[], [], []])
    result = vfr.verify("ledger", policy=EXAMPLE / "policy.yaml")
    assert (result.verdict, len(result.histories)) == ("verified", 1)


def test_call_is_not_repeated_after_a_crash():
    assert run_agent("20", program=("-c", KILLED_AT_CLOSING, EXAMPLE)) == -signal.SIGKILL
    assert run_agent() == 0
    assert (read_refunds(), list_unfinished_runs()) == (["20"], [[], [], [RUN]])
