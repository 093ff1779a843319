"""A policy's thresholds under the flat names that vfr:ConfigurationParameters uses."""

from decimal import Decimal

from vfr.policy import Policy


def flatten_parameters(policy: Policy) -> dict[str, set[Decimal | str]]:
    """Return the literals of the gates by term: `confidence < 0.8` maps to vfr:confidenceThreshold.

    A string literal is a trigger: `vendor_risk == high` maps to vfr:vendorRiskTrigger.
    """
    parameters: dict[str, set[Decimal | str]] = {}
    for gate in policy.gates:
        for comparison in gate.condition.iter_comparisons():
            first_word, *other_words = comparison.variable.split("_")
            camel_case_name = first_word + "".join(word[:1].upper() + word[1:] for word in other_words)
            for value in comparison.literals:
                if not isinstance(value, bool):
                    suffix = "Trigger" if isinstance(value, str) else "Threshold"
                    parameters.setdefault(f"vfr:{camel_case_name}{suffix}", set()).add(value)
    return parameters
