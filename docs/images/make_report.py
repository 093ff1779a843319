"""Screenshot the report of eight weeks of made-up runs. Needs chromium, pngquant and Inter."""

import random
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import chdir
from datetime import UTC, datetime, timedelta
from pathlib import Path

import vfr

IMAGE_DIRECTORY = Path(__file__).resolve().parent
POLICY = IMAGE_DIRECTORY.parents[1] / "examples" / "policy.yaml"
FACTS = [
    "the total matches the lines",
    "the vendor is registered",
    "the goods arrived",
    "the order was approved",
    "the tax is right",
    "the bank account is on file",
]


def generate_runs(run_count: int) -> Iterator[dict]:
    """One checker abstains more often in the sixth week, and the last few reviews are outstanding."""
    rng, policy = random.Random(7), vfr.load_policy(POLICY)

    def generate_answer(dissent_rate, abstention_rate):
        return rng.choices(
            [False, None, True], [dissent_rate, abstention_rate, 1 - dissent_rate - abstention_rate]
        )[0]

    for index, day in enumerate(sorted(rng.uniform(0, 56) for _ in range(run_count)), 1):
        started = datetime(2026, 11, 2, tzinfo=UTC) + timedelta(minutes=int(day * 1440))
        checker_rates = [(0.06, 0.02), (0.16, 0.03), (0.08, 0.5 if 35 <= day < 44 else 0.1)]
        answers = [[generate_answer(*rates) for rates in checker_rates] for _ in FACTS]
        run = {
            "id": f"made-up-{index:04}",
            "started": started,
            "guards": {"schema-guard": rng.random() > 0.02, "tone-guard": True},
            "readings": {
                "confidence": round(rng.betavariate(16, 2), 2),
                "disagreement": {
                    "checkers": ["model-a", "model-b", "model-c"],
                    "facts": FACTS,
                    "answers": answers,
                },
                "personal_data": rng.random() < 0.03,
                "vendor_risk": "high" if rng.random() < 0.1 else "low",
            },
            "output": {"label": f"Summary of batch {index}"},
        }
        review_gate_ids = [
            obligation.gate.id for obligation in vfr.decide(policy, vfr.Run.parse(run)).obligations
        ]
        if not (review_gate_ids and day > 55):
            review = {
                "gates": review_gate_ids,
                "by": "reviewer-7",
                "rationale": "Compared with the delivery notes.",
            }
            review |= {"approved": rng.random() < 0.85, "at": started + timedelta(minutes=95)}
            run["reviews"] = [review] if review_gate_ids else []
            clearance = vfr.decide(policy, vfr.Run.parse(run)).clearance
            run |= {"outcome": "executed" if clearance else "noOp", "ended": started + timedelta(hours=2)}
        yield run


def write_tracks(directory: Path, run_count: int) -> None:
    """Write the Tracks. Two fail verification: one was executed with no review, and one is tampered with."""
    runs, policy = list(generate_runs(run_count)), vfr.load_policy(POLICY)
    unreviewed_run = [run for run in runs if run.get("reviews") and run["outcome"] == "executed"][-1]
    unreviewed_run["reviews"] = []
    for run in runs:
        vfr.record(run, policy=policy, to=f"{directory}/")
    stopped_run = next(run for run in runs if run.get("outcome") == "noOp")
    tampered_path = directory / f"{stopped_run['id']}.ttl"
    tampered_path.write_bytes(
        tampered_path.read_bytes().replace(b'vfr:clearance "stop"', b'vfr:clearance "proceed"')
    )


if __name__ == "__main__":
    from playwright.sync_api import sync_playwright

    with tempfile.TemporaryDirectory() as scratch_directory, chdir(scratch_directory):
        write_tracks(Path("tracks"), 1200)
        html = vfr.report("tracks", policy=POLICY).html
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1100, "height": 800})
        page.set_content(html)
        page.wait_for_selector("#list[aria-busy=false]")
        chart_box = page.locator(".pair").bounding_box()
        clip = {"x": 0, "y": 0, "width": 1100, "height": chart_box["y"] + chart_box["height"] + 12}
        page.screenshot(path=IMAGE_DIRECTORY / "report.png", full_page=True, clip=clip)
    subprocess.run(
        ["pngquant", "--force", "--ext", ".png", "--nofs", "128", IMAGE_DIRECTORY / "report.png"], check=True
    )
