"""Evaluate a panel of readers: compute a verdict from their weighted stances."""

from typing import Annotated

from vfr.core.model import Term
from vfr.evaluators.base import Domain, Evaluator
from vfr.evaluators.readers import weights
from vfr.evaluators.readers.assessment import Grouping, WeighedAction, WeighedStance
from vfr.evaluators.readers.input import StancesExtraction
from vfr.evaluators.readers.reading import Stances
from vfr.evaluators.readers.requirements import check_requirements
from vfr.evaluators.readers.result import ReadersResult
from vfr.evaluators.readers.settings import ReadersSettings


class ReadersVariable(Evaluator[Stances]):
    """A variable whose value is the verdict of a weighted panel of readers."""

    rdf_class = "ReadersVariable"
    keyword = "readers"
    input = Stances

    readers: Annotated[ReadersSettings, Term("readersSettings", key="readers")]

    @property
    def best_verdict(self) -> str:
        """The verdict when every requirement is met."""
        return "Supported" if self.readers.statement_only else "Allow"

    @property
    def domain(self) -> Domain:
        """The possible verdicts. Review and Block must each fire a gate."""
        return Domain(
            "choice", frozenset({self.best_verdict, "Review", "Block"}), frozenset({"Review", "Block"})
        )

    def evaluate(self, reading: Stances, extracted: StancesExtraction) -> ReadersResult:
        """Weight the replies, check the requirements, and return the result with its verdict."""
        result = _compute_statistics(reading, extracted, self.readers)
        requirements = check_requirements(reading, result, self.readers)
        value = self.best_verdict if all(requirement.is_met for requirement in requirements) else "Review"
        if any(
            requirement.otherwise == "Block" and requirement.outcome == "failed"
            for requirement in requirements
        ):
            value = "Block"
        return result.model_copy(update={"value": value, "requirements": requirements})


def _compute_statistics(
    reading: Stances, extracted: StancesExtraction, settings: ReadersSettings
) -> ReadersResult:
    stances, stance_families = weights.compute_reply_weights(
        reading.stances, "stances", WeighedStance, settings
    )
    actions, action_families = weights.compute_reply_weights(
        reading.actions, "actions", WeighedAction, settings
    )
    stances = [
        weights.with_evidence(*pair, settings) for pair in zip(stances, extracted.stances, strict=True)
    ]
    supporters = [pair for pair in zip(reading.stances, stances, strict=True) if pair[1].outcome == "passed"]
    supporting_families = (
        reply.family
        for reply, weighed_stance in supporters
        if weighed_stance.weight and not weighed_stance.off_subject
    )
    cited_origins, unsupported_readers = _collect_citations(
        reading, [weighed_stance for _, weighed_stance in supporters], settings
    )
    shares = weights.compute_shares(stances)
    support, refute, unsure = shares or (None, None, None)
    yes, no, partly = weights.compute_shares(actions) or (None, None, None)
    return ReadersResult(
        requirements=(),
        unusable_replies=extracted.unusable_replies,
        weighed_stances=tuple(stances),
        weighed_actions=tuple(actions),
        stance_families=stance_families,
        action_families=action_families,
        supporting_families=weights.build_grouping(supporting_families, settings.family_dependence),
        cited_origins=cited_origins,
        unsupported_readers=unsupported_readers,
        total_weight=weights.sum_weights(stances),
        support_share=support,
        refute_share=refute,
        unsure_share=unsure,
        direction=shares[0] - shares[1] if shares else None,
        concentration=weights.compute_concentration(shares) if shares else None,
        yes_share=yes,
        no_share=no,
        partly_share=partly,
        reason_score=extracted.reason_score,
        action_score=extracted.action_score,
    )


def _collect_citations(
    reading: Stances, supporters: list[WeighedStance], settings: ReadersSettings
) -> tuple[Grouping | None, frozenset[str]]:
    """Return the origins of the documents that `supporters` cite, and those who cite no listed document."""
    if reading.documents is None and not settings.require_documents:
        return None, frozenset()
    origins = {document.id: document.origin for document in reading.documents or ()}
    cited_ids = {id for stance in supporters for id in stance.cited_documents if id in origins}
    unsupported_readers = frozenset(
        stance.by or "" for stance in supporters if cited_ids.isdisjoint(stance.cited_documents)
    )
    return weights.build_grouping(
        (origins[id] for id in cited_ids), settings.origin_dependence
    ), unsupported_readers
