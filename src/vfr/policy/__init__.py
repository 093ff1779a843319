"""An Op's variables and gates. Thresholds are defined only here."""

from vfr.policy.model import Gate, Policy
from vfr.policy.obligations import Consequence

__all__ = ["Consequence", "Gate", "Policy"]
