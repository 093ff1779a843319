"""The consequences of gates, their review requirements, and spot check sampling."""

from datetime import timedelta
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, model_validator

from vfr.core import limits
from vfr.core.errors import InvalidFieldError
from vfr.core.model import Model, Name, Number, Term
lazy from vfr.core.durations import format_duration, parse_duration


class Consequence(NamedTuple):
    """The effect of a fired gate."""

    stops: bool
    needs: Literal["person", "anyone"] | None
    """Who can discharge the obligation, or None if there is none."""
    count: int = 1  # type: ignore[assignment]
    role: str | None = None
    signed: bool = False
    within: timedelta | None = None
    may_edit: bool = False

    @property
    def is_strict(self) -> bool:
        """Whether it requires several approvals, a role or a signature."""
        return self.count > 1 or self.role is not None or self.signed


BUILT_IN_CONSEQUENCES = frozendict(
    human_review_required=Consequence(stops=False, needs="person"),
    expert_review_required=Consequence(stops=False, needs="person"),
    human_approval_required=Consequence(stops=False, needs="person"),
    stop_and_escalate=Consequence(stops=True, needs="anyone"),
    stop=Consequence(stops=True, needs=None),
)


def _reject_boolean_count(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError(f"must be an integer number of people, not {str(value).lower()}")
    return value


def _normalize_time_limit(value: object) -> str:
    duration = parse_duration(value)
    if not timedelta(minutes=1) <= duration <= timedelta(limits.MAX_WITHIN_DAYS):
        raise ValueError(f"must be from 1 minute to {limits.MAX_WITHIN_DAYS:,} days")
    return format_duration(duration)


_Count = Annotated[int, Field(ge=1, le=limits.MAX_APPROVALS), BeforeValidator(_reject_boolean_count)]
_TimeLimit = Annotated[str, BeforeValidator(_normalize_time_limit)]


class CustomObligation(Model):
    """A custom obligation, or additional requirements for a built-in one."""

    rdf_class = "CustomObligation"

    by: Annotated[Literal["person", "anyone"] | None, Term("dischargeableBy", key="by")] = None
    count: Annotated[_Count | None, Term("reviewerCount", key="count")] = None
    role: Annotated[Name | None, Term("reviewerRole", key="role")] = None
    signed: Annotated[bool | None, Term("reviewsSigned", key="signed")] = None
    within: Annotated[_TimeLimit | None, Term("reviewWithin", key="within")] = None
    may_edit: Annotated[bool | None, Term("reviewersMayEdit", key="may_edit")] = None

    def to_consequence(self, name: str) -> Consequence:
        """Build the consequence `name`. Raises InvalidFieldError if that would redefine a built-in one."""
        stops, needs, *_ = BUILT_IN_CONSEQUENCES.get(name) or (False, self.by)
        if name not in BUILT_IN_CONSEQUENCES and self.by is None:
            raise InvalidFieldError("is required: expected person or anyone", ("obligations", name, "by"))
        if needs is None:
            raise InvalidFieldError(
                "is built in, and cannot be redefined: it takes no review", ("obligations", name)
            )
        if self.by not in (None, needs):
            raise InvalidFieldError(
                f"is built in, and cannot be redefined: `by` must be {needs}", ("obligations", name)
            )
        within = parse_duration(self.within) if self.within else None
        return Consequence(
            stops, needs, self.count or 1, self.role, bool(self.signed), within, bool(self.may_edit)
        )

    @model_validator(mode="after")
    def _normalize_defaults(self) -> Self:
        """Reset explicit defaults to None, so that they do not change the policy's digest."""
        count = None if self.count == 1 else self.count
        self.__dict__.update(count=count, signed=self.signed or None, may_edit=self.may_edit or None)
        return self


def _parse_percentage(value: object) -> object:
    try:
        return (
            Decimal(value.strip()[:-1]) / 100
            if isinstance(value, str) and value.strip()[-1:] == "%"
            else value
        )
    except InvalidOperation:
        return value


class SpotChecks(Model):
    """The fraction of a ledger's runs that is sampled for a spot check, regardless of gate results."""

    rdf_class = "SpotChecks"

    rate: Annotated[
        Number,
        BeforeValidator(_parse_percentage, json_schema_input_type=float | str),
        Term("spotCheckRate", key="rate"),
    ]

    def is_drawn(self, digest: str) -> bool:
        """Return whether a run is sampled. `digest` is the hexadecimal SHA-256 of its first entry."""
        return int(digest, 16) < Fraction(self.rate) * 2**256

    @model_validator(mode="after")
    def _validate_rate(self) -> Self:
        if not 0 <= self.rate <= 1:
            raise InvalidFieldError("must be a fraction from 0 to 1, such as 0.02 or 2%", ("rate",))
        return self
