"""The warnings of `vfr policy check` on `from`, `survives_edit`, and gates that stop every edit."""

from collections.abc import Iterator

from vfr.analysis.metrics.gates import PolicyWarning, is_always_fired
from vfr.analysis.schema_members import SchemaMembers, get_json_type
from vfr.policy import Policy
from vfr.policy.model import to_guard_identifier
from vfr.policy.variables import SuppliedVariable


def find_output_warnings(policy: Policy) -> list[PolicyWarning]:
    """Return the warnings on how `policy` reads an output and its edits."""
    members = SchemaMembers(policy.output_schema or "{}")
    warnings = list(_iter_pointer_warnings(policy, members))
    consequences = (policy.consequences[gate.then] for gate in policy.gates)
    if any(consequence.may_edit and not consequence.stops for consequence in consequences):
        warnings += [*_iter_stopping_gate_warnings(policy), *_iter_survives_edit_warnings(policy, members)]
    return warnings


def _iter_pointer_warnings(policy: Policy, members: SchemaMembers) -> Iterator[PolicyWarning]:
    for name, variable in policy.output_variables.items():
        domain, member_types = variable.domain, members.infer_types(variable.pointer or "")
        expected_types = set(map(get_json_type, domain.choices)) or {domain.kind}
        prefix = f"{name} is always unknown, since `output_schema`"
        if not member_types:
            message = f"{prefix} allows no member at {variable.pointer}: correct `from`, or add the member"
            yield PolicyWarning(None, "missing-member", message, name)
        elif member_types.isdisjoint(expected_types):
            actual, expected = (" or ".join(sorted(types)) for types in (member_types, expected_types))
            message = f"{prefix} gives {variable.pointer} the type {actual}, and not {expected}"
            yield PolicyWarning(None, "member-type", message, name)


def _iter_stopping_gate_warnings(policy: Policy) -> Iterator[PolicyWarning]:
    known_names = {name for name, variable in policy.variables.items() if variable.survives_edit}
    known_names |= {*policy.output_variables, *map(to_guard_identifier, policy.guards_surviving_edit)}
    for gate in policy.gates:
        unknown_names = tuple(name for name in gate.variables if name not in known_names)
        if (
            unknown_names
            and policy.consequences[gate.then].stops
            and is_always_fired(policy, gate, unknown_names)
        ):
            message = (
                f"{gate.id} (`{gate.when}`) stops every edit, since an edit has no value for"
                f" {', '.join(unknown_names)}."
            )
            message += "".join(f" {_suggest_remedy(policy, name)}" for name in unknown_names)
            yield PolicyWarning(gate.id, "stops-every-edit", message, unknown_names=unknown_names)


def _suggest_remedy(policy: Policy, name: str) -> str:
    if name not in policy.variables:
        guard = next(guard for guard in policy.guard_phases if to_guard_identifier(guard) == name)
        return f"If no edit can change that guard's result, add `survives_edit: [{guard}]` to the policy."
    if isinstance(policy.variables[name], SuppliedVariable):
        return (
            f"Read {name} from a JSON output with `from`, or give it `survives_edit: true`"
            " if no edit can change it."
        )
    return f"If no edit can change {name}, give it `survives_edit: true`."


def _iter_survives_edit_warnings(policy: Policy, members: SchemaMembers) -> Iterator[PolicyWarning]:
    for name, variable in policy.variables.items():
        if variable.survives_edit and (pointer := members.find_pointer(name)):
            is_supplied = isinstance(variable, SuppliedVariable)
            message = (
                f"{name} has `survives_edit`, but an edit can change the output's {pointer}, and gates would"
                f" keep the old value: {f'use `from: {pointer}` instead' if is_supplied else 'remove it'}"
            )
            yield PolicyWarning(None, "editable-member", message, name)
