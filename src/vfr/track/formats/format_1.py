"""Track format 1. It is closed: stored Tracks depend on every byte that it writes."""

from collections.abc import Iterable
from decimal import Decimal
from typing import override

from vfr.core.causes import Cause
from vfr.decision import DecisionRules
from vfr.evaluators.base import Assertion
from vfr.evaluators.format_1.replies import Format1ReplyParser
from vfr.track.formats.base import TrackFormat
from vfr.track.graph import Node
from vfr.track.turtle import Property, format_literals
lazy from vfr.evaluators.format_1.wording import format_cause, format_requirement


class Format1(TrackFormat):
    """Causes are English sentences, text is stored in the entry, and reviews are the only event nodes."""

    version = 1
    decision_rules = DecisionRules(Format1ReplyParser(), error_interrupts_run=False)
    exempt_rules = frozenset({"EARL-02", "EVIDENCE-01", "TEXT-01"})
    omitted_terms = frozenset(
        {
            "earl:assertedBy",
            "vfr:contradicted",
            "vfr:event",
            "vfr:eventNumber",
            "vfr:outputCompared",
            "vfr:releasedReading",
            "vfr:revisionFormat",
            "vfr:tag",
        }
    )
    stores_text_separately = False
    records_storage_time = False
    has_exact_storage_time = False
    lists_events = False
    has_spot_checks = False
    assumes_candidate_was_sent = True

    @override
    def get_namespace_suffix(self) -> tuple[int, ...]:
        return ()

    @override
    def write_causes(self, subject: str, predicate: str, causes: Iterable[Cause]) -> tuple[Property, str]:
        return (predicate, format_literals({format_cause(cause) for cause in causes})), ""

    @override
    def format_assertion_info(self, assertion: Assertion, info: Cause) -> str:
        return format_requirement(info, getattr(assertion, "otherwise", ""))

    @override
    def format_fired_gate_label(self, gate_id: str) -> str:
        return f"{gate_id} fired"

    @override
    def format_review_label(self, gate_ids: Iterable[str]) -> str:
        return f"review of {', '.join(gate_ids)}"

    @override
    def find_unlisted_reviews(self, execution: Node) -> list[Node]:
        reviews = [
            node
            for node in execution.graph.find_instances("vfr:Review")
            if not node.get_terms("vfr:eventNumber")
        ]
        return sorted(reviews, key=lambda node: node.get("vfr:position", Decimal))

    @override
    def may_have_unlisted_closing(self, execution: Node) -> bool:
        return bool(execution.get_terms("vfr:aggregateOutcome"))


FORMAT_1 = Format1()
