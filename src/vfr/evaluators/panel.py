"""Code shared by `readers` and `findings`: replies grouped by family, and a panel's requirements."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal

from pydantic import Field

from vfr.core.causes import Cause
from vfr.core.model import Term
from vfr.evaluators.base import Assertion, Outcome, Result

MAX_REPLIES = 1_000
Count = Annotated[int, Field(ge=1, le=MAX_REPLIES)]
Fallback = Literal["Block", "Review", "ESCALATE"]
_OUTCOMES: frozendict[bool | None, Outcome] = frozendict({True: "passed", False: "failed", None: "cantTell"})


def fold_name(name: str) -> str:
    """Normalize a family, origin or seat name, so that variants in case or padding count as one."""
    return name.strip().casefold()


def count_names(names: Iterable[str]) -> Counter[str]:
    """Count `names` case-insensitively."""
    return Counter(map(fold_name, names))


def find_duplicate_names(names: Iterable[str]) -> list[str]:
    """Return the names that occur more than once, compared case-insensitively."""
    return sorted(name for name, count in count_names(names).items() if count > 1)


class Assessment(Assertion):
    """The assessment of one reply. An invalid reply is earl:untested."""

    valid: Annotated[bool, Term("valid")]
    causes: Annotated[tuple[Cause, ...], Term("invalidBecause")] = ()


class Requirement(Assertion):
    """One condition of the best verdict. Its `info` holds the measured values."""

    rdf_class = "Requirement"

    id: Annotated[str, Term("requirementId")]
    otherwise: Annotated[Fallback, Term("otherwise")]

    @classmethod
    def from_check(
        cls,
        id: str,
        otherwise: Fallback,
        is_met: bool | None,
        message: str,
        is_applicable: bool = True,
        **arguments: Any,
    ) -> Requirement:
        """Build a requirement. `arguments` are stored in the Track, and `message` is only displayed."""
        if not is_applicable:
            return cls(id=id, otherwise=otherwise, outcome="inapplicable")
        return cls(id=id, otherwise=otherwise, outcome=_OUTCOMES[is_met], info=Cause(message, id, arguments))

    @property
    def is_met(self) -> bool:
        """Whether the requirement passed, or does not apply."""
        return self.outcome in ("passed", "inapplicable")


class PanelResult(Result):
    """A result that depends on requirements."""

    requirements: Annotated[tuple[Requirement, ...], Term("requirement", key="requirements")]

    @property
    def unmet(self) -> list[str]:
        """The id of each requirement that failed, or could not be evaluated."""
        return [requirement.id for requirement in self.requirements if not requirement.is_met]

    def explain(self) -> Iterator[str]:
        """Yield the id and message of each unmet requirement."""
        return (
            f"{requirement.id}: {requirement.info}"
            for requirement in self.requirements
            if not requirement.is_met
        )


def explain_invalid(assessments: Iterable[Assessment]) -> Iterator[str]:
    """Yield a line for each cause of each invalid reply."""
    return (
        f"{assessment.by} is invalid: {cause}"
        for assessment in assessments
        for cause in sorted(assessment.causes)
    )
