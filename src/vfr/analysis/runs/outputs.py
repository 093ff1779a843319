"""Errors in an output that stop a run, which analyses must not count as cleared."""

from vfr.decision import Decision


def describe_output_error(decision: Decision) -> str | None:
    """Return the reason why the output stops the run regardless of any gate, or None."""
    if decision.violates_schema:
        return "the output violates `output_schema`"
    for name, reading in decision.readings.items():
        if reading.contradicts_output:
            return f"the output does not have the supplied value of {name}"
    return None
