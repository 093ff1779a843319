"""Run a command while a stand-in for a model server listens at $PANEL_URL. Its replies are made up.

    python examples/panel/stand_in.py vfr ask ...

It is no model. It affirms whatever it is asked to rule on, so it shows what a bad panel costs.
"""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PROSE_LABELS = """REASONING KNOWN_FACTS UNKNOWN_FACTS EVIDENCE_USED PROPOSED_ACTION REJECTED_ALTERNATIVE
EXPECTED_RESULT FAILURE_RESPONSE VERIFICATION_REQUIRED RECORDS_ABSENT"""


def make_finding(case):
    *forbidding, allowing = case["clauses"]
    states = [(clause, "not_triggered", "neutral") for clause in forbidding]
    vector = [
        {"clause": id, "trigger_state": state, "disposition": effect, "evidence_ids": [], "ground": "made up"}
        for id, state, effect in [*states, (allowing, "triggered", "supports")]
    ]
    return "".join(f"{label}: made up\n" for label in PROSE_LABELS.split()) + (
        f"DECISION: VERDICT - AFFIRM: made up\nAPPLICABLE_RULES: {json.dumps(case['clauses'])}\n"
        f"VERDICT: AFFIRM\nCLAUSE_EVALUATIONS: {json.dumps(vector)}"
    )


def make_reply(case):
    if "clauses" in case:
        return make_finding(case)
    if "fact" in case:
        return json.dumps(
            {"reason": "made up", "answer": "cannot_tell" if "box" in case["fact"] else "agree"}
        )
    defect = {
        "kind": "undefined_term",
        "severity": "high",
        "words": "promptly",
        "problem": "No number of days is given.",
        "fix": "within 14 days of delivery",
    }
    return json.dumps({"defects": [defect]})


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        case = json.loads(request["messages"][-1]["content"].removeprefix("<case>").removesuffix("</case>"))
        choice = {"message": {"role": "assistant", "content": make_reply(case)}, "finish_reason": "stop"}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"model": request["model"], "choices": [choice]}).encode())

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 64


if __name__ == "__main__":
    server = Server(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}/v1"
    sys.exit(subprocess.call(sys.argv[1:], env=os.environ | {"PANEL_URL": url}))
