"""Ask a panel, wait for a review, send the reply, and close the run. All of it is made up.

python examples/panel/stand_in.py python examples/panel/pipeline.py refunds
"""

import subprocess
import sys
import time
from pathlib import Path

import yaml

import vfr

HERE = Path(__file__).parent
ledger_directory = sys.argv[1] if len(sys.argv) > 1 else "refunds"
draft = "We have your kettle back in its original box, and will refund 40 euros."
case = yaml.safe_load((HERE / "case.yaml").read_text()) | {"output": vfr.Artifact.of(draft, "reply")}

track = vfr.ask(case, policy=HERE / "policy.yaml", panel=HERE / "panel.yaml", ledger=ledger_directory)
run, ledger = track.run.id, vfr.Ledger(ledger_directory)
if track.run.outcome:
    sys.exit(f"{run} is closed already: name another ledger")
print(f"{run}: {track.clearance}")

# In production, a person runs this command later, on another machine.
reviewers = [
    subprocess.Popen(
        [
            *(
                sys.executable,
                "-m",
                "vfr",
                "review",
                ledger_directory,
                run,
                "--gate",
                owed.gate.id,
                "--approve",
            ),
            *("--by", "reviewer-7", "--rationale", "The photograph of the return shows the box."),
        ]
    )
    for owed in track.decision.outstanding
]

deadline = time.monotonic() + 60
while (status := ledger.release(run, output=draft)).stage == "waiting" and time.monotonic() < deadline:
    time.sleep(0.2)

if status:
    print(f"Sent: {draft}")
    ledger.close(run, "executed", output=draft)
elif not status.track.release:  # or another worker has it, and will close it
    ledger.close(run, "noOp", reason=f"The clearance was {status.track.clearance}.")
for reviewer in reviewers:
    reviewer.wait()

result = vfr.verify(ledger_directory, policy=HERE / "policy.yaml")
print(f"{run}: {ledger.status(run).track.run.outcome}, {result.verdict}")
sys.exit(result.exit_code())
