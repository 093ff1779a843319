"""The Track format does not depend on the program's messages, comments or identifiers."""

import ast
import io
import os
import re
import shutil
import subprocess
import sys
import tokenize
from pathlib import Path

import pytest
from support import POLICY, ROOT, RUN, run_cli

import vfr

FORMATS_DIRECTORY = ROOT / "tests" / "formats"
_PHRASE_PATTERN = re.compile(r"(?<![\w:<\\])[A-Za-z]?[a-z]{2,}(?: [a-z]+)* [a-z]{2,}(?![\w:])")
_NON_PROSE_PATTERN = re.compile(r"vfr:|earl:|prov:|\(\?|\\[dsw]")
# Fields of results and policies that do not appear in users' files.
_FIELD_RENAMES = {
    "total_weight": "all_weight",
    "weighed_stances": "stances_weighed",
    "supporting_families": "allies",
}
_CLASS_RENAMES = {"WeighedStance": "StanceWithWeight", "CustomObligation": "OwnObligation", "Gate": "Barrier"}


class Reworder(ast.NodeTransformer):
    def visit_Constant(self, node):
        if isinstance(node.value, str) and node.value.startswith("# "):
            node.value = node.value.replace("# ", "# Now: ")
        elif isinstance(node.value, str) and not _NON_PROSE_PATTERN.search(node.value):
            node.value = _PHRASE_PATTERN.sub(lambda phrase: phrase[0].upper(), node.value)
        return node


def rename_identifiers(source):
    tokens = tokenize.generate_tokens(io.StringIO(source).readline)
    renames = _FIELD_RENAMES | _CLASS_RENAMES
    return tokenize.untokenize((token.type, renames.get(token.string, token.string)) for token in tokens)


@pytest.fixture(scope="module")
def reworded_cli(tmp_path_factory):
    """A function that runs a copy of the program with every message and Turtle comment reworded."""
    root = tmp_path_factory.mktemp("reworded")
    for directory in ("src", "shapes", "vocab"):
        shutil.copytree(ROOT / directory, root / directory, ignore=shutil.ignore_patterns("__pycache__"))
    for path in root.glob("src/**/*.py"):
        if "format_1" not in (path.parent.name, path.stem):
            path.write_text(ast.unparse(Reworder().visit(ast.parse(rename_identifiers(path.read_text())))))

    def run_reworded_cli(*arguments):
        command = [sys.executable, "-m", "vfr", *map(str, arguments)]
        # Allow bytecode files, so that the copy is compiled only once.
        environment = {"PYTHONPATH": str(root / "src"), "PYTHONDONTWRITEBYTECODE": ""}
        return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)

    return run_reworded_cli


def test_reworded_copy_has_different_messages_and_comments(reworded_cli):
    result = reworded_cli("record", RUN, "--policy", POLICY)
    expected_turtle = vfr.record(RUN, policy=POLICY).turtle
    assert "# Now: Guards" in result.stdout and result.stdout.replace("# Now: ", "# ") == expected_turtle
    assert (
        "THE READING IS MISSING"
        in reworded_cli("show", FORMATS_DIRECTORY / "2" / "unknown-readings.ttl").stdout
    )


@pytest.mark.parametrize("version", ["1", "2"])
def test_rewording_preserves_findings_of_stored_tracks(reworded_cli, version):
    def parse_rule_ids(output):
        return sorted(re.findall(r'"rule": "(.*)"', output))

    arguments = ("recompute", FORMATS_DIRECTORY / version, "--format", "json")
    reworded_output = reworded_cli(*arguments).stdout
    assert (
        parse_rule_ids(reworded_output)
        == parse_rule_ids(run_cli(*arguments).stdout)
        == ["OBL-02", "READ-01", "READ-02", "READ-02"]
    )
    assert '"agrees": true' in reworded_output and '"agrees": false' not in reworded_output


@pytest.mark.parametrize("version", ["1", "2"])
def test_reworded_copy_reviews_releases_and_closes_stored_run(reworded_cli, version):
    ledger_path = FORMATS_DIRECTORY / version / "signed-ledger"
    shutil.copytree(ledger_path, "ledger")
    Path("output.txt").write_text("waiting")
    checkpoint_arguments = (
        "--checkpoint",
        ledger_path.with_suffix(".checkpoint"),
        "--key",
        ledger_path.with_suffix(".pub"),
    )
    for arguments in (
        ("pending", "ledger"),
        (
            "review",
            "ledger",
            "waiting",
            "--gate",
            "GATE-01",
            "--by",
            "r",
            "--approve",
            "--rationale",
            "Seen.",
        ),
        ("release", "ledger", "waiting", "--output", "output.txt"),
        ("close", "ledger", "waiting", "--executed"),
        ("verify", "ledger", *checkpoint_arguments),
    ):
        result = reworded_cli(*arguments)
        assert result.returncode == 0, result.stdout + result.stderr
    assert run_cli("verify", "ledger", *checkpoint_arguments).exit_code == 0
    assert vfr.Ledger("ledger").status("waiting").stage == "executed"
