"""Parts of a result: each parsed finding, and the clauses on which the seats diverge."""

from typing import Annotated

from vfr.core.model import Model, Term, Unmapped
from vfr.evaluators.findings.signature import ClauseEvaluation, DerivationSignature
from vfr.evaluators.panel import Assessment


class ParsedFinding(Assessment):
    """`by` is the seat. An invalid finding has no verdict and no signature."""

    rdf_class = "ParsedFinding"

    prompt_version: Annotated[str | None, Unmapped()]
    verdict: Annotated[str | None, Term("verdict")]
    signature: Annotated[str | None, Term("signature")]
    """For display, and for SPARQL. The evaluator compares `evaluations`."""
    evaluations: Annotated[DerivationSignature, Term("clauseEvaluation", key="evaluations")]
    is_supported: Annotated[bool | None, Term("borneOut")]
    """Whether the evaluations support an AFFIRM. None for any other verdict."""


class SeatGroup(Model):
    """The seats that have the same evaluation of a clause."""

    rdf_class = "Camp"

    seats: Annotated[frozenset[str], Term("heldBy")]
    evaluation: Annotated[ClauseEvaluation, Term("holds", key="evaluation")]


class Divergence(Model):
    """A clause that the seats evaluate differently."""

    rdf_class = "Divergence"

    clause: Annotated[str, Term("divergentClause")]
    seat_groups: Annotated[tuple[SeatGroup, ...], Term("camp", key="camps")]
