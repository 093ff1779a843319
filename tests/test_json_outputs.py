"""The keys of every JSON output, and their order, are released. All runs are made up.

Each scenario yields pairs of a name and a JSON document, whose key structure must equal its file in
`snapshots/`. After an intended change, run this module with UPDATE_SNAPSHOTS=1, and review the diff.
"""

import json
import os
import re
import shutil
from datetime import timedelta
from pathlib import Path
from random import Random

import click
import jsonschema
import pytest
import refunds
from judges import START, Judges
from ledgers import LEDGER, get_entry_file
from reviewers import Visitor, create_invitation, get_review_path
from scripted import build_ask_arguments, make_case, make_completion, start_server
from services import TEXT, Site, create_reviewer, create_token, make_refund, sign_off
from support import POLICY, ROOT, RUN, make_metric_policy, parse_matrix, run_cli, write_file

import vfr
from vfr.cli import main

SNAPSHOT_DIRECTORY = ROOT / "tests" / "snapshots"
SAMPLE_DIRECTORY = ROOT / "tests" / "formats"
PINNED = "--policy policy.yaml --reviewers roster.yaml"


def run_json(command_line, *arguments):
    """Run a command with `--format json`. Return `command_line`, as the output's name, and the output."""
    result = run_cli(*command_line.split(), *arguments, "--format", "json")
    assert result.stdout, result.stderr
    return command_line, result.json


def iterate_object_keys(value, path="$"):
    """Yield a line for each object in `value`, with its path and its keys in order."""
    if isinstance(value, dict):
        yield " ".join([f"  {path}:", *value])
        for key, member in value.items():
            yield from iterate_object_keys(member, f"{path}.{key}")
    elif isinstance(value, list):
        for element in value:
            yield from iterate_object_keys(element, f"{path}[]")


def get_property_names(definitions):
    """Reduce JSON Schema definitions to the names of their properties."""
    return {name: dict.fromkeys(schema.get("properties", ())) for name, schema in sorted(definitions.items())}


def generate_runs_outputs():
    yield run_json("record", RUN, "--policy", POLICY)
    yield run_json("record -o track.ttl", RUN, "--policy", POLICY)
    refunds.set_up("a", "b")
    write_file(Path("run.json"), refunds.make_run("c"))
    yield run_json("record run.json --policy policy.yaml --ledger ledger")
    yield run_json("pending ledger --limit 1")
    yield run_json("review ledger a --gate GATE-01 --by reviewer-3 --approve --rationale Unsigned.")
    for reviewer in ("reviewer-1", "reviewer-2"):
        refunds.approve_run(reviewer, "b")
    yield run_json(f"status ledger b {PINNED}")
    yield run_json(f"pending ledger --cleared {PINNED}")
    yield run_json(f"release ledger b --output edit.txt {PINNED}")
    yield run_json(f"release ledger b --output draft.txt {PINNED}")
    yield run_json("pending ledger --released")
    yield run_json("close ledger b --executed --output draft.txt")
    yield run_json("pending ledger --spot-checks")
    yield run_json("review ledger b --spot-check --by reviewer-3 --approve --rationale Read.")
    yield run_json("close ledger c --executed")
    yield run_json("erase ledger c --by privacy-desk --reason Request")
    get_entry_file(1).chmod(0o644)
    get_entry_file(1).write_text("corrupt")
    yield run_json("status ledger a")
    shutil.copytree(SAMPLE_DIRECTORY / "1" / "ledger", "format-1")
    _, erasure = run_json("erase format-1 --older-than 1d --by privacy-desk --reason Retention")
    yield run_json("status format-1", erasure["erased"][0]["run"])


def generate_audit_outputs():
    Path("tracks").mkdir()
    for name in ("first", "second"):
        vfr.record(
            refunds.make_run("shared-id", started=START + timedelta(len(name))),
            policy=refunds.make_policy(),
            to=f"tracks/{name}.ttl",
        )
    vfr.record(RUN, policy=POLICY, to="track.ttl")
    write_file(Path("tracks/invalid.ttl"), "not Turtle")
    write_file(Path("tracks/archive.ttl.gz"), "")
    yield run_json("verify tracks")
    yield "verify --format sarif", run_cli("verify", "tracks", "--format", "sarif").json
    yield run_json("report tracks -o report.html")
    yield run_json("recompute track.ttl")
    yield run_json("show track.ttl")
    yield run_json("show tracks/invalid.ttl")
    yield run_json("query --list")
    yield run_json("query track.ttl --query", "SELECT (1 AS ?number) {}")
    name, dataset = run_json("export track.ttl")
    # The keys that are no JSON-LD keywords are terms of the Track format.
    yield name, {key: None for key in dataset[0] if key.startswith("@")}


def generate_ledger_outputs():
    refunds.set_up("a")
    yield run_json("keygen audit")
    name, checkpoint = run_json("checkpoint ledger --key audit.key")
    yield name, checkpoint
    write_file(Path("checkpoint.txt"), checkpoint["checkpoint"])
    yield run_json("proof ledger a --checkpoint checkpoint.txt -o proof")
    yield run_json("verify ledger --checkpoint checkpoint.txt --key audit.pub")
    yield run_json("copy ledger backup")
    create_reviewer("reviewer-7", "finance")
    create_token("billing", "--op", "refunds")
    yield run_json("people list ledger")
    yield run_json("tokens list ledger")


def generate_metrics_outputs():
    write_file(Path("policy.json"), make_metric_policy(threshold=1, checkers=["a", "b"]))
    yield run_json("policy check policy.json")
    yield run_json("metrics")
    yield run_json("metrics --matrix TF_")
    yield run_json("metrics prove --metric dissent-fraction")
    yield run_json("metrics reach")
    yield run_json("sweep")


def generate_analysis_outputs():
    promise = {"max_wrongful": 0.05, "confidence": 0.9, "fitted_until": START.isoformat()}
    policy = make_metric_policy() | {"spot_checks": {"rate": 1}, "promise": promise}
    policy_path = write_file(Path("policy.json"), policy)
    runs, truth = Judges([0.05, 0.1], abstention_rate=0.1).generate_runs(Random(1), good=8, bad=16)
    runs[0]["readings"]["disagreement"]["answers"] = parse_matrix("??")
    for index, run in enumerate(runs):
        run["started"] = START + timedelta(days=1 + index // 2)
    vfr.record_many(runs, policy=policy_path, ledger=LEDGER)
    for run in runs[1:3]:
        vfr.Ledger(LEDGER).spot_check(run["id"], approved=True, by="reviewer-7", rationale="Read.")
    rows = "".join(f"{run_id},{should_proceed}\n" for run_id, should_proceed in truth.items())
    write_file(Path("truth.csv"), f"run,should_proceed\n{rows}")
    yield run_json("replay ledger --threshold 1")
    yield run_json("replay ledger --budget 50%")
    yield run_json("calibrate ledger --truth truth.csv")
    yield run_json("calibrate ledger --truth reviews")
    yield run_json("trend ledger --variable disagreement")
    bound = "--policy policy.json --max-wrongful 40% --confidence 80%"
    yield run_json(f"fit ledger --truth truth.csv {bound} -o fitted.json")
    yield "fitted.json", json.loads(Path("fitted.json").read_text())
    yield run_json(f"fit ledger --truth reviews {bound} -o refused.json")


def generate_panel_outputs():
    yield run_json("cases --count 1")
    defect = {"kind": "other", "severity": "low", "words": "promptly", "problem": "Vague.", "fix": "Define."}
    with start_server() as server:
        yield run_json(
            "ask -o track.ttl", *build_ask_arguments(server, "findings", make_case("findings"))[1:]
        )
        server.script = lambda request: make_completion(json.dumps({"defects": [defect]}))
        yield run_json("advise case.json --panel panel.json --seat s1 -o advice.json")
        yield "the case in the advice request", server.requests[-1].case
    yield "advice.json", json.loads(Path("advice.json").read_text())
    write_file(Path("truth.csv"), "run,should_proceed\nrun-1,true\n")
    yield run_json("calibrate track.ttl --truth truth.csv")


def generate_schemas_outputs():
    schemas = run_cli("schema").json
    yield "schema policy", get_property_names(schemas["policy"]["$defs"])
    yield "schema run", get_property_names({"Run": schemas["run"], **schemas["run"]["$defs"]})


def generate_service_outputs():
    site = Site()
    api = site.make_pipeline_client()
    document = api.get("/api/openapi.json").json()
    operations = {
        (method, path): operation
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
    }
    yield "operation ids", {operation["operationId"]: None for operation in operations.values()}
    yield "components", get_property_names(document["components"]["schemas"])
    uncalled = set(operations)

    def call_api(method, path, expected_status, body=None, run_id="held", client=api):
        response = client.request(method, path.format(id=run_id), json=body)
        assert response.status_code == expected_status
        responses = operations[method, path]["responses"]
        schema = responses.get(str(expected_status), responses["4XX"])["content"]["application/json"][
            "schema"
        ]
        jsonschema.validate(response.json(), schema | {"components": document["components"]})
        uncalled.discard((method, path))
        return f"{method.upper()} {path} {expected_status}", response.json()

    output = {"output": {"text": TEXT}}
    yield call_api("post", "/api/runs", 201, make_refund("held", 900))
    yield call_api("post", "/api/runs", 200, make_refund("held", 900))
    yield call_api("post", "/api/runs", 422, {})
    yield call_api("get", "/api/runs/{id}", 401, client=site.make_client())
    yield call_api("get", "/api/runs/{id}", 404, run_id="missing")
    create_reviewer("reviewer-1", "finance")
    sign_off("held", "reviewer-1", role=None)
    yield call_api("get", "/api/runs/{id}", 200)
    yield call_api("get", "/api/runs/{id}/output", 200)
    yield call_api("post", "/api/runs/{id}/release", 409, output)
    yield call_api("post", "/api/runs/{id}/close", 200, {"outcome": "executed"})
    call_api("post", "/api/runs", 201, make_refund("cleared"))
    yield call_api("post", "/api/runs/{id}/release", 200, output, run_id="cleared")
    assert not uncalled
    yield "GET /health", api.get("/health").json()
    call_api("post", "/api/runs", 201, make_refund("reviewed", 900))
    yield from generate_page_outputs(site, "reviewed")


def generate_page_outputs(site, run_id):
    visitor, secret = Visitor(site), create_invitation("reviewer-2", "--role", "finance")

    def post_json(path, **body):
        response = visitor.post(path.replace("/review/{key}", get_review_path(run_id)), **body)
        assert response.is_success, response.text
        # The members of `options` are defined by WebAuthn.
        return f"POST {path}", dict.fromkeys(response.json())

    yield post_json("/join/options", secret=secret)
    options = visitor.post("/join/options", secret=secret).json()["options"]
    yield post_json("/join", secret=secret, credential=visitor.passkey.create_credential(options))
    yield post_json("/sign-in/options")
    yield post_json("/sign-in", credential=visitor.build_sign_in_assertion())
    verdict = visitor.fill_review_form(run_id)
    yield post_json("/review/{key}/hold", version=verdict["version"])
    yield post_json("/review/{key}/preview", version=verdict["version"], edit="Edited.")
    yield post_json("/review/{key}/options", verdict=verdict)
    yield post_json("/review/{key}", verdict=verdict, credential=visitor.sign_review(run_id, verdict))
    yield post_json("/sign-out")


SCENARIOS = {
    "runs": generate_runs_outputs,
    "audit": generate_audit_outputs,
    "ledger": generate_ledger_outputs,
    "metrics": generate_metrics_outputs,
    "analysis": generate_analysis_outputs,
    "panel": generate_panel_outputs,
    "schemas": generate_schemas_outputs,
    "service": generate_service_outputs,
}


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_json_keys_match_snapshot(scenario):
    lines = []
    for name, document in SCENARIOS[scenario]():
        lines += [name, *sorted(set(iterate_object_keys(document)))]
    snapshot_path = SNAPSHOT_DIRECTORY / f"{scenario}.txt"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        snapshot_path.write_text("\n".join(lines) + "\n")
    assert lines == snapshot_path.read_text().splitlines()


def iterate_json_commands(group, prefix=""):
    context = click.Context(group)
    for name in group.list_commands(context):
        subcommand = group.get_command(context, name)
        if any("json" in getattr(parameter.type, "choices", ()) for parameter in subcommand.params):
            yield prefix + name
        if isinstance(subcommand, click.Group):
            yield from iterate_json_commands(subcommand, f"{prefix}{name} ")


def test_every_json_command_has_snapshot():
    snapshots = "".join(f"\n{path.read_text()}" for path in SNAPSHOT_DIRECTORY.iterdir())
    names = list(iterate_json_commands(main))
    assert "metrics prove" in names
    assert [name for name in names if not re.search(rf"^{name}\b", snapshots, re.MULTILINE)] == []
