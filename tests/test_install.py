"""The demo, from an installation outside the checkout."""

import os
import shutil
import subprocess
import sys

import pytest
from support import ROOT


def run_command(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has more than one C library")
def test_rust_engine_is_optional_without_a_compatible_wheel(tmp_path):
    def is_engine_required():
        stdout = run_command(
            sys.executable, "-m", "hatchling", "metadata", "dependencies", cwd=ROOT, env=environment
        )
        return "shacl==" in stdout

    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    assert is_engine_required()
    # PEP 600 lets a system declare that it supports no manylinux wheels, as on musl.
    (tmp_path / "_manylinux.py").write_text("def manylinux_compatible(*tag): return False")
    assert not is_engine_required()


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git", "git without the Rust engine"])
def test_demo_runs_after_install(tmp_path, source):
    clone, bin_directory = tmp_path / "clone", tmp_path / "venv" / "bin"
    run_command("git", "clone", ROOT, clone)
    run_command(sys.executable, "-m", "venv", bin_directory.parent)
    if source == "wheel":
        run_command(bin_directory / "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, clone)
        run_command(bin_directory / "pip", "install", *tmp_path.glob("*.whl"))
    else:
        run_command(bin_directory / "pip", "install", f"git+{clone.as_uri()}")
    if "without" in source:
        run_command(bin_directory / "pip", "uninstall", "--yes", "shacl")
    shutil.move(clone / "examples", tmp_path)
    shutil.rmtree(clone)
    environment = os.environ | {"PATH": f"{bin_directory}{os.pathsep}{os.defpath}"}
    stdout = run_command("sh", "examples/demo.sh", env=environment)
    assert "1 Track checked: verified" in stdout
    assert "VALUE-01" in stdout
    run_command(
        "sh",
        "-ec",
        "vfr init; vfr record refund-run.json --policy refund-policy.yaml -o t.ttl;"
        " vfr report t.ttl -o t.html",
        env=environment,
    )
