"""The policy model and its validation."""

import hashlib
import re
from datetime import date, datetime
from functools import cached_property, lru_cache
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from vfr.core import exact_json, limits
from vfr.core.errors import InvalidFieldError
from vfr.core.formatting import format_truncated, format_value
from vfr.core.model import Model, Name, Term, Text, Time, get_stored_keys, require_distinct
from vfr.evaluators.base import Domain
from vfr.policy.condition import Condition
from vfr.policy.obligations import BUILT_IN_CONSEQUENCES, Consequence, CustomObligation, SpotChecks
from vfr.policy.output_schema import OutputSchema
from vfr.policy.parser import KEYWORDS, parse_condition
from vfr.policy.promise import Promise
from vfr.policy.variables import AnyVariable, SuppliedVariable


def to_guard_identifier(guard: str) -> str:
    """Return the identifier by which a condition refers to `guard`."""
    return guard.replace("-", "_")


def _validate_condition(text: str) -> str:
    parse_condition(text)
    return text


@lru_cache(maxsize=1024)
def _list_condition_variables(condition: str) -> tuple[str, ...]:
    return tuple(
        dict.fromkeys(comparison.variable for comparison in parse_condition(condition).iter_comparisons())
    )


def convert_date_to_midnight(value: object) -> object:
    """Convert a date to its midnight in UTC. Return any other `value` unchanged."""
    is_date = type(value) is date or re.fullmatch(r"\d{4}-\d\d-\d\d", str(value))
    return f"{value}T00:00:00Z" if is_date else value


class Gate(Model):
    """A condition, and the consequence that follows if it holds or cannot be evaluated."""

    rdf_class = "Gate"

    id: Annotated[Name, Term("gateId", key="id"), Field(default_factory=str)]
    """Defaults to `GATE-<position>`. `model_fields_set` shows whether it was explicit."""
    when: Annotated[Text, AfterValidator(_validate_condition), Field(alias="if"), Term("when")]
    then: Annotated[Name, Term("then")]

    @property
    def condition(self) -> Condition:
        """The parsed condition."""
        return parse_condition(self.when)

    @property
    def variables(self) -> tuple[str, ...]:
        """The variables and guards that the condition reads."""
        return _list_condition_variables(self.when)


class Phase(Model):
    """The guards that run in one phase of an Op."""

    rdf_class = "Phase"

    guards: Annotated[frozenset[Name], Term("declaresGuard", key="guards")]


class Retention(Model):
    """How long a Track is kept, and what it must include."""

    rdf_class = "Retention"

    retain_for: Annotated[Name | None, Term("retainFor")] = None
    include: Annotated[frozenset[Name], Term("include")] = frozenset()


def _normalize_phases(guards: Any) -> Any:
    if isinstance(guards, list | tuple):
        guards = {"any": guards}
    if not isinstance(guards, dict):
        return guards
    return {
        phase: names if isinstance(names, Phase) else {"guards": names} for phase, names in guards.items()
    }


Phases = Annotated[
    dict[Name, Phase],
    BeforeValidator(_normalize_phases, json_schema_input_type=dict[str, list[str]] | list[str]),
]


class Policy(Model):
    """An Op's variables and gates. Create one with `load_policy`.

    Two policies are equal if their parsed content is equal.

    Attributes:
        name: The name of the Op.
        version: The version label, or None.
        effective_from: The time at which the policy takes effect, or None if it has always applied.
        output_schema: The JSON Schema that the output must satisfy, as canonical JSON text, or None.
        variables: The variable declarations, by name.
        gates: The gates, in order, each with its `id`, its condition `when` and its consequence `then`.
        guards: The guards of each phase, by phase name.
        advisory_guards: The names of the guards that no gate has to read.
        guards_surviving_edit: The names of the guards whose results also apply to a reviewer's edit.
        obligations: The custom obligations, by name.
        spot_checks: The spot check settings, or None.
        promise: The bound that the policy was fitted to, or None.
        digest: The SHA-256 digest of the parsed content, as `sha256:<hex>`.
    """

    name: Annotated[Name, Term("rdfs:label", key="name")]
    version: Annotated[Name | None, Term("policyVersion", key="version")] = None
    effective_from: Annotated[
        Time | None, BeforeValidator(convert_date_to_midnight), Term("effectiveFrom")
    ] = None
    frames: Annotated[frozenset[Name], Term("declaresFrame", key="frames")] = frozenset()
    cogs: Annotated[frozenset[Name], Term("declaresCog", key="cogs")] = frozenset()
    guards: Annotated[Phases, Term("phase", key="guards")] = Field(default_factory=dict)
    advisory_guards: Annotated[frozenset[Name], Term("advisoryGuard", key="advisory_guards")] = frozenset()
    guards_surviving_edit: Annotated[
        frozenset[Name],
        Field(alias="survives_edit"),
        Term("guardSurvivingEdit", key="survives_edit", since=3),
    ] = frozenset()
    output_schema: Annotated[OutputSchema | None, Term("outputSchema", since=3)] = None
    variables: Annotated[dict[Name, AnyVariable], Term("declaresVariable", key="variables")]
    obligations: Annotated[dict[Name, CustomObligation], Term("declaresObligation", key="obligations")] = (
        Field(default_factory=dict)
    )
    gates: Annotated[tuple[Gate, ...], Term("declaresGate", key="gates")]
    spot_checks: Annotated[SpotChecks | None, Term("spotChecks")] = None
    track: Annotated[Retention | None, Term("retention", key="track")] = None
    promise: Annotated[Promise | None, Term("promise", since=2)] = None

    @cached_property
    def output_variables(self) -> dict[str, SuppliedVariable]:
        """The variables that are read from the output, by name."""
        return {
            name: variable
            for name, variable in self.variables.items()
            if isinstance(variable, SuppliedVariable) and variable.pointer
        }

    @cached_property
    def guard_phases(self) -> dict[str, str]:
        """The phase of each guard, sorted by guard name."""
        return dict(
            sorted((name, phase) for phase, phase_model in self.guards.items() for name in phase_model.guards)
        )

    @cached_property
    def gate_ids(self) -> dict[str, int]:
        """The 1-based number of each gate, by gate id."""
        return {gate.id: number for number, gate in enumerate(self.gates, 1)}

    @cached_property
    def consequences(self) -> frozendict[str, Consequence]:
        """The built-in and custom consequences, by name."""
        return BUILT_IN_CONSEQUENCES | {
            name: obligation.to_consequence(name) for name, obligation in self.obligations.items()
        }

    @cached_property
    def content(self) -> dict[str, Any]:
        """The parsed content as canonical JSON data, independent of key order and formatting."""
        gates = [{"id": gate.id, "if": str(gate.condition), "then": gate.then} for gate in self.gates]
        return {**_to_canonical_data(self), "gates": gates}

    @cached_property
    def digest(self) -> str:
        """The SHA-256 digest of `content`."""
        return "sha256:" + hashlib.sha256(exact_json.dump_json(self.content).encode()).hexdigest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Policy) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __copy__(self) -> Self:
        # `model_copy` may update the copy, so it must not inherit the cached digest.
        return self.replace()

    @model_validator(mode="before")
    @classmethod
    def _unwrap_op_key(cls, data: Any) -> Any:
        return data["op"] if isinstance(data, dict) and list(data) == ["op"] else data

    @model_validator(mode="after")
    def _validate_policy(self) -> Self:
        self.__dict__["gates"] = tuple(
            gate if gate.id else gate.with_default("id", f"GATE-{number:02}")
            for number, gate in enumerate(self.gates, 1)
        )
        try:
            require_distinct([gate.id for gate in self.gates])
        except ValueError as error:
            raise InvalidFieldError(f"the id {error}", ("gates",)) from None
        for name, obligation in self.obligations.items():
            obligation.to_consequence(name)
        domains = self._build_domains()
        for index, gate in enumerate(self.gates):
            self._check_gate(gate, domains, index)
        self._check_gate_coverage()
        return self

    def _build_domains(self) -> dict[str, Domain]:
        domains: dict[str, Domain] = {}
        declarations = [
            (name, variable.domain, ("variables", name)) for name, variable in self.variables.items()
        ]
        for phase, phase_model in self.guards.items():
            declarations += [
                (to_guard_identifier(name), Domain("boolean"), ("guards", phase))
                for name in phase_model.guards
            ]
        for name, domain, path in declarations:
            if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) or name.lower() in KEYWORDS:
                raise InvalidFieldError(
                    f"{format_truncated(name)} cannot be a name: use letters a to z, digits and _", path
                )
            if len(name) > limits.MAX_NAME_LENGTH:
                raise InvalidFieldError(
                    f"{format_truncated(name)} is over {limits.MAX_NAME_LENGTH} characters long", path[:1]
                )
            if name in domains:
                raise InvalidFieldError(f"the name {name} is declared twice", path)
            domains[name] = domain
        return domains

    def _check_gate(self, gate: Gate, domains: dict[str, Domain], index: int) -> None:
        if gate.then not in self.consequences:
            consequence_names = ", ".join(self.consequences)
            raise InvalidFieldError(
                f"{format_truncated(gate.then)} is not a consequence: use {consequence_names}",
                ("gates", index, "then"),
            )
        for comparison in gate.condition.iter_comparisons():
            try:
                if comparison.variable not in domains:
                    raise ValueError(
                        f"{comparison.variable} is not declared: use {', '.join(sorted(domains))}"
                    )
                comparison.check_types(domains[comparison.variable])
            except ValueError as error:
                raise InvalidFieldError(str(error), ("gates", index, "if")) from None

    def _check_gate_coverage(self) -> None:
        if unknown_guards := sorted(self.guards_surviving_edit - self.guard_phases.keys()):
            raise InvalidFieldError(
                f"{format_truncated(unknown_guards[0])} is not among `guards`."
                " For a variable, put `survives_edit: true` in its declaration",
                ("survives_edit",),
            )
        if unknown_guards := sorted(self.advisory_guards - self.guard_phases.keys()):
            raise InvalidFieldError(
                f"{format_truncated(unknown_guards[0])} is not among `guards`", ("advisory_guards",)
            )
        used_names = {name for gate in self.gates for name in gate.variables}
        for guard, phase in self.guard_phases.items():
            if to_guard_identifier(guard) not in used_names and guard not in self.advisory_guards:
                identifier = to_guard_identifier(guard)
                remedy = f"add a gate such as `if: not {identifier}`, or list it in `advisory_guards`"
                raise InvalidFieldError(f"no gate reads {guard}: {remedy}", ("guards", phase))
        for name, variable in self.variables.items():
            for value in sorted(variable.domain.must_fire, key=format_value):
                if not any(gate.condition.evaluate({name: value}) for gate in self.gates):
                    message = f"the result {value} would let a run proceed: add a gate"
                    message += f" `if: {name} == {value}`"
                    raise InvalidFieldError(message, ("variables", name))


def _to_canonical_data(value: Any) -> Any:
    if isinstance(value, Model):
        # Omit unset fields, so that adding a field in a later release changes no digest.
        fields = {
            key: _to_canonical_data(getattr(value, name))
            for name, key in get_stored_keys(type(value)).items()
        }
        return {key: fields[key] for key in sorted(fields) if fields[key] not in (None, [], {})}
    if isinstance(value, dict):
        return {key: _to_canonical_data(value[key]) for key in sorted(value)}
    if isinstance(value, frozenset):
        return sorted(value, key=exact_json.dump_json)
    if isinstance(value, tuple):
        return [_to_canonical_data(item) for item in value]
    return value.isoformat() if isinstance(value, datetime) else value
