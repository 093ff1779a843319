"""Serialize a verification in the formats that CI systems read."""

from typing import Any

from vfr.core.errors import InputError
from vfr.reporting.ci.earl import format_earl
from vfr.reporting.ci.junit import format_junit
from vfr.reporting.ci.sarif import format_sarif
from vfr.verification.result import Verification


def format_verification(verification: Verification[Any], output_format: str, *, strict: bool = False) -> str:
    """Serialize `verification` as sarif, junit or earl. Raises InputError for any other `output_format`."""
    if output_format == "junit":
        return format_junit(verification, strict=strict)
    if output_format not in ("sarif", "earl"):
        raise InputError(f"unsupported format {output_format!r}: expected sarif, junit or earl")
    return format_sarif(verification) if output_format == "sarif" else format_earl(verification)
