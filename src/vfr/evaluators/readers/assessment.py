"""Parts of a result: each reply's weight, and groups of replies or documents."""

from decimal import Decimal
from fractions import Fraction
from typing import Annotated

from vfr.core.model import Model, Term, Unmapped
from vfr.evaluators.panel import Assessment


class WeighedReply(Assessment):
    """A reply's validity and its weight."""

    base_weight: Annotated[Fraction | None, Term("baseWeight")] = None
    corrected_confidence: Annotated[Fraction | None, Term("correctedConfidence")] = None
    weight: Annotated[Fraction, Term("weight")] = Fraction(0)


class WeighedStance(WeighedReply):
    """A stance's weight, and the similarity of its reason to the statement."""

    rdf_class = "WeighedStance"

    subject_score: Annotated[Decimal | None, Term("subjectScore")] = None
    subject_factor: Annotated[Fraction | None, Term("subjectFactor")] = None
    cited_documents: Annotated[frozenset[str], Term("citedDocument", since=2)] = frozenset()
    off_subject: Annotated[bool, Unmapped()] = False


class WeighedAction(WeighedReply):
    """The weight of a reply on the action."""

    rdf_class = "WeighedAction"


class Group(Model):
    """The replies of one family, or the documents of one origin."""

    rdf_class = "Group"

    size: Annotated[int, Term("groupSize")]
    worth: Annotated[Fraction, Term("worth")]


class Grouping(Model):
    """Families or origins, and their worth: the effective number of independent opinions."""

    rdf_class = "Grouping"

    groups: Annotated[dict[str, Group], Term("group", key="groups")]
    worth: Annotated[Fraction, Term("totalWorth")]

    @property
    def size(self) -> int:
        """The total number of members in all groups."""
        return sum(group.size for group in self.groups.values())
