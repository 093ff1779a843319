"""Track format 2. It is closed: stored Tracks depend on every byte that it writes."""

from collections.abc import Iterable
from typing import override

from vfr.core import exact_json
from vfr.core.causes import Cause
from vfr.decision.rules import FORMAT_2_RULES
from vfr.evaluators.base import Assertion
from vfr.track.formats.base import TrackFormat
from vfr.track.graph import Node
from vfr.track.turtle import Property, format_literal


class Format2(TrackFormat):
    """Causes are vocabulary terms, a ledger stores erasable text apart, and every event is listed."""

    version = 2
    decision_rules = FORMAT_2_RULES
    exempt_rules = frozenset()
    omitted_terms = frozenset({"vfr:releasedReading"})
    stores_text_separately = True
    records_storage_time = True
    has_exact_storage_time = False
    lists_events = True
    has_spot_checks = True
    assumes_candidate_was_sent = False

    @override
    def get_namespace_suffix(self) -> tuple[int, ...]:
        return (self.version,)

    @override
    def write_causes(self, subject: str, predicate: str, causes: Iterable[Cause]) -> tuple[Property, str]:
        nodes: dict[str, str] = {}
        for term, arguments in sorted(
            {(cause.term, exact_json.dump_json(cause.arguments)) for cause in causes}
        ):
            node = f"{subject}-cause-{len(nodes) + 1}-{term}"
            arguments_turtle = (
                "" if arguments == "{}" else f" ; vfr:causeArguments {format_literal(arguments)}"
            )
            nodes[node] = f"{node} a vfr:Cause ; vfr:causeTerm vfr:{term}{arguments_turtle} .\n"
        return (predicate, ", ".join(nodes)), "".join(nodes.values()) + "\n" * bool(nodes)

    @override
    def format_assertion_info(self, assertion: Assertion, info: Cause) -> str:
        return "; ".join(
            [f"{name} = {exact_json.dump_json(value)}" for name, value in info.arguments.items()]
        )

    @override
    def format_fired_gate_label(self, gate_id: str) -> str:
        return gate_id

    @override
    def format_review_label(self, gate_ids: Iterable[str]) -> str:
        return ", ".join(gate_ids)

    @override
    def find_unlisted_reviews(self, execution: Node) -> list[Node]:
        return []

    @override
    def may_have_unlisted_closing(self, execution: Node) -> bool:
        return False


FORMAT_2 = Format2()
