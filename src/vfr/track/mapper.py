"""Map any model to RDF and back, based on its field types. Used for policies and all evaluators.

| Field type              | RDF representation                                             |
|-------------------------|----------------------------------------------------------------|
| a scalar                | a literal                                                      |
| a frozenset of scalars  | a literal for each                                             |
| marked Term(json=True)  | one literal of JSON                                            |
| a model                 | a node of the class vfr:<ClassName>, and an Assertion as EARL  |
| a tuple of models       | such a node for each, with vfr:position                        |
| a tuple of text         | a node for each, with vfr:position and rdfs:label              |
| a dict of models        | a node for each, with vfr:name                                 |
| a tuple of causes       | a vfr:Cause node for each                                      |
"""

from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

from vfr.core import exact_json
from vfr.core.causes import Cause, build_recorded_cause
from vfr.core.errors import InvalidFieldError
from vfr.core.model import ErasedText, Model, OneOf, Term, get_stored_keys
from vfr.evaluators.base import Assertion
from vfr.track.formats import TrackFormat
from vfr.track.graph import Node, expand_iri
from vfr.track.section import SectionWriter
from vfr.track.turtle import Property, format_assertion, format_block, format_literal, format_literals


class _Field(NamedTuple):
    name: str
    key: str
    predicate: str
    shape: Literal["scalar", "set", "json", "model", "tuple", "dict", "causes"]
    item_type: Any
    """The type of the value, or of each of its items."""
    is_optional: bool
    default: Any
    evidence: bool | Callable[[Any], bool]
    since: int


def serialize_model(
    model: Model, node: str, writer: SectionWriter, test: str = ""
) -> tuple[list[Property], str]:
    """Return the properties of `model`, which the caller writes on `node`, and its child nodes' Turtle.

    `test` is the earl:test of any assertion among the children.
    """
    properties: list[Property] = []
    child_turtle: list[str] = []
    values = model.__dict__
    for field in _select_written_fields(type(model), writer.format):
        name, key, predicate, shape, _, is_optional, default, evidence, _ = field
        value = values[name]
        if value is None:
            if default is not None:
                properties.append(("vfr:switchedOff", format_literal(key)))
        elif shape not in ("scalar", "json", "model") and not value:
            if is_optional:
                properties.append(("vfr:empty", format_literal(key)))
        elif shape in ("scalar", "json", "set"):
            objects = (
                format_literals(value)
                if shape == "set"
                else format_literal(exact_json.dump_validated_json(value) if shape == "json" else value)
            )
            is_text = evidence is True or (evidence and evidence(value))
            properties.append(
                writer.write_evidence(node, predicate, objects) if is_text else (predicate, objects)
            )
        elif shape == "causes":
            link, cause_turtle = writer.format.write_causes(node, predicate, value)
            properties.append(link)
            child_turtle.append(cause_turtle)
        else:
            children = list(_iter_children(field, value, f"{node}-{key}"))
            properties.append((predicate, ",\n        ".join([child for child, _, _ in children])))
            if field.item_type is str:
                child_turtle += _serialize_labels(field, children, writer)
                properties += [("vfr:textApart", predicate)] if evidence and writer.separates_text else []
            else:
                child_turtle += [
                    _serialize_child(item, child, key_property, node, writer, test)
                    for child, key_property, item in children
                ]
    return properties, "".join(child_turtle)


def _iter_children(field: _Field, value: Any, node_prefix: str) -> Iterator[tuple[str, Property, Any]]:
    if field.shape == "model":
        yield node_prefix, ("", None), value
    elif field.shape == "tuple":
        for number, item in enumerate(value, 1):
            yield f"{node_prefix}-{number}", ("vfr:position", str(number)), item
    else:
        for number, key in enumerate(sorted(value), 1):
            suffix = key if key.isascii() and key.isidentifier() else number
            yield f"{node_prefix}-{suffix}", ("vfr:name", format_literal(key)), value[key]


def _serialize_labels(
    field: _Field, children: list[tuple[str, Property, str]], writer: SectionWriter
) -> list[str]:
    rdf_class = f"vfr:{field.predicate[4].upper()}{field.predicate[5:]}"
    if field.evidence and writer.separates_text:
        writer.text += [f"{node} rdfs:label {format_literal(text)} .\n" for node, _, text in children]
        return [f"{node} a {rdf_class} ; vfr:position {number} .\n" for node, (_, number), _ in children]
    return [
        f"{node} a {rdf_class} ; vfr:position {number} ; rdfs:label {format_literal(text)} .\n"
        for node, (_, number), text in children
    ]


def _serialize_child(
    item: Model, node: str, key_property: Property, parent: str, writer: SectionWriter, test: str
) -> str:
    rdf_class = f"vfr:{item.rdf_class}"
    properties, child_turtle = serialize_model(item, node, writer, test)
    if not isinstance(item, Assertion):
        return format_block(node, ("a", rdf_class), key_property, *properties) + child_turtle
    if item.source:
        properties.append(("prov:wasDerivedFrom", f"{parent}-{item.source[0]}-{item.source[1]}"))
    if item.by is None:
        properties.append(writer.write_assertor())
    else:
        properties.append(("earl:assertedBy", f"{node}-by"))
        child_turtle += format_block(
            f"{node}-by", ("a", "prov:SoftwareAgent"), ("rdfs:label", format_literal(item.by))
        )
    info = item.info and ("earl:info", format_literal(writer.format.format_assertion_info(item, item.info)))
    return (
        format_assertion(node, rdf_class, test, parent, item.outcome, info or None, key_property, *properties)
        + child_turtle
    )


def read_model[M: Model](model_class: type[M], node: Node, **unmapped_fields: Any) -> M:
    """Read the model that `serialize_model` wrote on `node`. The caller supplies its Unmapped fields."""
    data = unmapped_fields
    for field in _list_mapped_fields(model_class):
        value = _read_field(field, node)
        if value is not None or field.is_optional:
            data[field.name] = value
    return validate_model(model_class, node, data)


def validate_model[M: Model](model_class: type[M], node: Node, data: dict[str, Any]) -> M:
    """Parse `data` as `model_class`. A validation error becomes a MalformedTrackError for `node`."""
    try:
        return model_class.parse(data)
    except InvalidFieldError as error:
        raise node.make_error(None, str(error)) from None


def _read_field(field: _Field, node: Node) -> Any:
    predicate = field.predicate
    if field.shape == "scalar":
        return node.get_value(predicate)
    if field.shape == "json":
        text = node.get_optional(predicate, str)
        if isinstance(text, ErasedText):
            return [[text]]
        try:
            return None if text is None else exact_json.parse_json(text)
        except ValueError as error:
            raise node.make_error(predicate, f"is not valid JSON: {error}") from None
    if field.shape == "model":
        child = node.get_optional_link(predicate)
        return child and _read_child(field, child)
    if field.shape == "causes":
        return read_causes(node, predicate)
    if field.is_optional and not node.get_terms(predicate) and field.key not in node.get_values("vfr:empty"):
        return None
    if field.shape == "set":
        return node.get_values(predicate)
    if field.item_type is str:
        return _read_labels(node, predicate)
    if field.shape == "tuple":
        return [_read_child(field, child) for child in node.get_ordered_links(predicate)]
    return {child.get("vfr:name", str): _read_child(field, child) for child in node.get_links(predicate)}


def read_causes(node: Node, predicate: str) -> list[Cause]:
    """Read the vfr:Cause objects of `predicate`. Raises MalformedTrackError."""
    causes = []
    for cause_node in node.get_links(predicate):
        term = cause_node.get_link("vfr:causeTerm").iri.removeprefix(expand_iri("vfr:"))
        try:
            causes.append(
                build_recorded_cause(
                    term, exact_json.parse_json(cause_node.get_optional("vfr:causeArguments", str) or "{}")
                )
            )
        except ValueError as error:
            raise cause_node.make_error("vfr:causeTerm", str(error)) from None
    return causes


def _read_labels(node: Node, predicate: str) -> list[str]:
    children = node.get_ordered_links(predicate)
    if node.is_stored_separately(predicate) and not any(child.get_terms("rdfs:label") for child in children):
        return [ErasedText(f"[erased {number}]") for number in range(1, len(children) + 1)]
    return [child.get("rdfs:label", str) for child in children]


def _read_child(field: _Field, child: Node) -> Any:
    if not isinstance(field.item_type, OneOf):
        return read_model(field.item_type, child)
    for model_class in field.item_type.get_model_classes():
        if child.is_a(f"vfr:{model_class.rdf_class}"):
            return read_model(model_class, child)
    raise child.make_error("rdf:type", "is not a class that this release supports")


@cache
def _select_written_fields(model_class: type[Model], track_format: TrackFormat) -> tuple[_Field, ...]:
    return tuple(
        [field for field in _list_mapped_fields(model_class) if track_format.includes_version(field.since)]
    )


@cache
def _list_mapped_fields(model_class: type[Model]) -> tuple[_Field, ...]:
    fields, keys = [], get_stored_keys(model_class)
    for name, field_info in model_class.model_fields.items():
        term = next((marker for marker in field_info.metadata if isinstance(marker, Term)), None)
        if term is None:
            continue
        members = _flatten_union(field_info.annotation)
        is_optional, members = NoneType in members, [member for member in members if member is not NoneType]
        container, arguments = get_origin(members[0]), get_args(members[0])
        shape: Any = "scalar"
        if term.json:
            shape = "json"
        elif container in (frozenset, tuple, dict):
            shape = "set" if container is frozenset else container.__name__
            members = _flatten_union(arguments[container is dict])
            shape = "causes" if members[0] is Cause else shape
        elif isinstance(members[0], type) and issubclass(members[0], Model):
            shape = "model"
        if shape == "tuple" and Decimal in members:
            raise TypeError(
                f"{model_class.__name__}.{name} holds numbers in order, so it needs Term(json=True)"
            )
        predicate = term.name if ":" in term.name else f"vfr:{term.name}"
        default = None if field_info.is_required() else field_info.default
        fields.append(
            _Field(
                name,
                keys[name],
                predicate,
                shape,
                members[0],
                is_optional,
                default,
                term.evidence,
                term.since,
            )
        )
    return tuple(fields)


def _flatten_union(annotation: Any) -> list[Any]:
    if get_origin(annotation) is Annotated:
        inner_type, *markers = get_args(annotation)
        return [marker for marker in markers if isinstance(marker, OneOf)] or _flatten_union(inner_type)
    if get_origin(annotation) in (Union, UnionType):
        return [member for part in get_args(annotation) for member in _flatten_union(part)]
    return [annotation]
