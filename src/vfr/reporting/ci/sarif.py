"""A verification as SARIF 2.1.0, with the fields that GitHub code scanning requires."""

import hashlib
import json
import os
import re
from collections import Counter
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote

from vfr.core.display import truncate_text
from vfr.core.rules import RULES, Finding
from vfr.core.text import escape_unprintable, format_count
from vfr.ledger.location import is_database
from vfr.reporting.verdicts import format_finding
from vfr.verification.result import Verification

_MAX_RESULTS = 25_000  # GitHub rejects a run with more
_HELP = "Record the run again from its true inputs, and never edit a Track. `vfr show FILE` tells its story."


def format_sarif(verification: Verification[Any]) -> str:
    """Serialize the log, with paths relative to the working directory, ideally the repository root."""
    findings = sorted(verification.findings, key=lambda finding: finding.outcome != "failed")
    notes = [f"Not checked: {item}" for item in verification.not_checked]
    notes += (f"Taken on trust: {assumption}" for assumption in verification.taken_on_trust)
    if len(findings) > _MAX_RESULTS:
        notes.append(f"{format_count(len(findings) - _MAX_RESULTS, 'more finding')} left out")
    # GitHub hides a result without a location, so a finding without a file points to the first file.
    default_file = next((file.file for file in verification.files), os.curdir)
    to_uri = cache(_to_artifact_uri)
    fingerprint_counts: Counter[str] = Counter()
    results = [
        _build_result(finding, to_uri(finding.file or default_file), fingerprint_counts)
        for finding in findings[:_MAX_RESULTS]
    ]
    notifications = [{"level": "warning", "message": _build_message(note)} for note in notes]
    # GitHub ignores `suppressions`, so a known finding reported as a result would stay an open alert.
    notifications += (
        {"level": "note", "message": _build_message(f"Known: {escape_unprintable(finding)}")}
        for finding in verification.known
    )
    run = {
        "tool": {
            "driver": {"name": "vfr", "version": version("vfr"), "rules": list(map(_build_rule, RULES))}
        },
        "invocations": [
            {
                "executionSuccessful": True,
                "toolExecutionNotifications": notifications,
            }
        ],
        "results": results,
        "properties": verification.summary(),
    }
    log = {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}
    return json.dumps(log, indent=2) + "\n"


def _build_rule(rule_id: str) -> dict[str, Any]:
    return {
        "id": rule_id,
        "shortDescription": {"text": f"{rule_id}: {RULES[rule_id]}"},
        "fullDescription": {"text": f"This must hold: {RULES[rule_id]}"},
        "help": {"text": f"This must hold: {RULES[rule_id]} {_HELP}"},
        "defaultConfiguration": {"level": "error"},
    }


def _build_result(finding: Finding, uri: str, fingerprint_counts: Counter[str]) -> dict[str, Any]:
    # Excludes the line number, so that an alert keeps its identity when its statement moves.
    fingerprint = hashlib.sha256(
        json.dumps([uri, finding.rule, finding.node, finding.property]).encode()
    ).hexdigest()
    fingerprint_counts[fingerprint] += 1
    line = finding.line or 1
    region = {"startLine": line, "startColumn": 1, "endLine": line, "endColumn": 2}
    return {
        "ruleId": finding.rule,
        "level": "error" if finding.outcome == "failed" else "warning",
        "message": _build_message(format_finding(finding)),
        "locations": [{"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}],
        "partialFingerprints": {
            "primaryLocationLineHash": f"{fingerprint[:16]}:{fingerprint_counts[fingerprint]}"
        },
        "properties": {"outcome": finding.outcome},
    }


def _build_message(text: str) -> dict[str, str]:
    """Build a SARIF message from `text`, escaping placeholders ({0}) and links ([text](target))."""
    escaped_text = truncate_text(text, 2_000).replace("{", "{{").replace("}", "}}")
    return {"text": re.sub(r"[][\\]", r"\\\g<0>", escaped_text) if "](" in escaped_text else escaped_text}


def _to_artifact_uri(file: str) -> str:
    if is_database(file):
        return file
    try:
        os.fsencode(file)
    except UnicodeEncodeError:  # a lone surrogate, which no path on this file system can contain
        return quote(escape_unprintable(file))
    path, root = Path(file).resolve(), Path.cwd().resolve()  # GitHub does not follow symlinks
    if not path.is_relative_to(root):
        return path.as_uri()
    return quote(os.fsencode(path.relative_to(root).as_posix()))
