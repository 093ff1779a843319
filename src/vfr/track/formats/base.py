"""The interface of a Track format: everything that differs from one format to another."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

from vfr.core.causes import Cause
from vfr.decision import DecisionRules
from vfr.evaluators.base import Assertion
from vfr.track.graph import Node
from vfr.track.turtle import Property


class TrackFormat(ABC):
    """One version of the Track format. Its only instance is `FORMAT_<version>`, in its class's module."""

    version: int
    """The number that Tracks and a ledger's index store."""
    decision_rules: DecisionRules
    exempt_rules: frozenset[str]
    """The ids of the verification rules that do not apply to it."""
    omitted_terms: frozenset[str]
    """The predicates that `filter_property` drops. A model's field declares `Term(since=...)` instead."""
    stores_text_separately: bool
    """Whether a ledger stores erasable text separately from the entry. If not, it erases the entire run."""
    records_storage_time: bool
    """Whether a ledger adds vfr:storedAt, a salt and a text digest to each revision."""
    has_exact_storage_time: bool
    """Whether vfr:storedAt is always taken at the append. If not, a batch may have an earlier one."""
    lists_events: bool
    """Whether every event has a node. If not, only reviews do."""
    has_spot_checks: bool
    """Whether a run can be drawn for a spot check."""
    assumes_candidate_was_sent: bool
    """Whether the candidate is the final output of an executed run, even if no digest was compared."""

    def __reduce__(self) -> str:
        # Pickled by name, so that identity holds in worker processes.
        return f"FORMAT_{self.version}"

    def __repr__(self) -> str:
        return f"<Track format {self.version}>"

    def includes_version(self, version: int) -> bool:
        """Return whether this format is `version` or later."""
        return version <= self.version

    def filter_property(self, predicate: str, objects: str | None) -> Property:
        """Return the property, with no objects if this format does not write `predicate`."""
        return predicate, None if predicate in self.omitted_terms else objects

    @abstractmethod
    def get_namespace_suffix(self) -> tuple[int, ...]:
        """Return the values that are hashed into a run's namespace after its id, start and policy digest."""

    @abstractmethod
    def write_causes(self, subject: str, predicate: str, causes: Iterable[Cause]) -> tuple[Property, str]:
        """Return a property of `subject` with an object for each cause, and the Turtle of those objects."""

    @abstractmethod
    def format_assertion_info(self, assertion: Assertion, info: Cause) -> str:
        """Return the earl:info text of an evaluator's `assertion`."""

    @abstractmethod
    def format_fired_gate_label(self, gate_id: str) -> str:
        """Return the rdfs:label of a fired gate's vfr:GateDecision."""

    @abstractmethod
    def format_review_label(self, gate_ids: Iterable[str]) -> str:
        """Return the rdfs:label of a review of `gate_ids`."""

    @abstractmethod
    def find_unlisted_reviews(self, execution: Node) -> list[Node]:
        """Return, in order, the reviews that precede the vfr:event list. Raises MalformedTrackError."""

    @abstractmethod
    def may_have_unlisted_closing(self, execution: Node) -> bool:
        """Return whether the run states an outcome that needs no vfr:Closing event."""
