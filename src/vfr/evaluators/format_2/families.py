"""Resolve each seat's model family. A server may ignore the requested model name, and run a single model."""

from collections import defaultdict
from collections.abc import Sequence

from vfr.evaluators.calls.model import OracleCall
from vfr.evaluators.calls.response import parse_body
from vfr.evaluators.panel import fold_name


def resolve_families(calls: Sequence[OracleCall]) -> list[str]:
    """Return the family of each call. Families that share a model are merged, as in "alder+birch"."""
    families_by_model: dict[object, set[str]] = defaultdict(set)
    for call in calls:
        families_by_model[_get_model_key(call)].add(fold_name(call.family))
    groups_by_family: dict[str, frozenset[str]] = {}
    for families in families_by_model.values():
        group = frozenset(families).union(
            *{groups_by_family[family] for family in families if family in groups_by_family}
        )
        groups_by_family |= dict.fromkeys(group, group)
    group_names = {
        group: "+".join(sorted(group)) for group in set(groups_by_family.values()) if len(group) > 1
    }
    return [group_names.get(groups_by_family[fold_name(call.family)], call.family) for call in calls]


def _get_model_key(call: OracleCall) -> object:
    """Return the model name in the response or, if it has none, the endpoint URL and the requested name."""
    reported_model = parse_body(call.response).get("model")
    return (
        fold_name(reported_model)
        if isinstance(reported_model, str) and reported_model.strip()
        else (call.service.url, call.model)
    )
