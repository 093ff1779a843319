"""The overhead of `ask` over the bare `openai` client, against a mock server with no latency."""

import json
import sys
from pathlib import Path

from harness import Row, measure_best

MOCK_SERVER = Path(__file__).parents[2] / "examples" / "panel" / "stand_in.py"
PEER_SCRIPT = """
import asyncio, json, os, sys, openai

async def main(facts):
    client, slots = openai.AsyncOpenAI(base_url=os.environ["PANEL_URL"], api_key="none"), asyncio.Semaphore(8)
    async def ask(fact):
        async with slots:
            message = {"role": "user", "content": f"<case>{json.dumps({'fact': fact})}</case>"}
            await client.chat.completions.create(model="m", messages=[message])
    await asyncio.gather(*map(ask, facts * 3))

asyncio.run(main(json.load(open(sys.argv[1]))["readings"]["disagreement"]["facts"]))
"""


def measure_rows(scratch_directory):
    for fact_count in (1, 1000):
        case = scratch_directory / f"{fact_count}.json"
        facts = [f"Item {number} is in stock." for number in range(fact_count)]
        case.write_text(json.dumps({"readings": {"disagreement": {"facts": facts}}}))
        file_arguments = [
            argument
            for name in ("policy", "panel")
            for argument in (f"--{name}", MOCK_SERVER.with_name(f"{name}.yaml"))
        ]
        command_prefix = "python", MOCK_SERVER, sys.executable
        vfr_seconds = measure_best(
            2, *command_prefix, "-m", "vfr", "ask", case, *file_arguments, "--exit-zero"
        )
        peer_seconds = measure_best(2, *command_prefix, "-c", PEER_SCRIPT, case)
        yield Row(
            f"`ask`, {fact_count * 3:,} calls",
            "the openai client alone",
            vfr_seconds,
            peer_seconds,
            is_upper_limit=True,
        )
