"""Track format 3."""

from vfr.decision.rules import FORMAT_3_RULES
from vfr.track.formats.format_2 import Format2


class Format3(Format2):
    """Outputs may be JSON that variables are read from, and the gates are evaluated on each edit."""

    version = 3
    decision_rules = FORMAT_3_RULES
    omitted_terms = frozenset()
    has_exact_storage_time = True


FORMAT_3 = Format3()
