"""The SHACL shapes and the metric model, bound to the installed metrics."""

from functools import cache
from urllib.parse import quote

from vfr.core.errors import MetricError
from vfr.core.resources import read_resources
from vfr.evaluators.metric import get_installed_metrics
from vfr.track.graph import Statements
from vfr.track.turtle import PREAMBLE, format_block, format_literal


def shapes() -> str:
    """Return all built-in SHACL shapes, including those for the installed metrics.

    Returns:
        One Turtle document that any SHACL engine can run.

    Raises:
        MetricError: A metric plugin's definition is not valid Turtle.
    """
    return f"{get_track_shapes()}\n{get_binding_shapes()}"


@cache
def get_track_shapes() -> str:
    """Return the shapes for Tracks, which allow the metrics that are both defined and installed."""
    defined_ids = {
        str(id)
        for node in load_metric_model().find_subjects("vfr:metricId")
        for id in node.get_values("vfr:metricId")
    }
    bound_ids = " ".join(
        str(format_literal(id)) for id in sorted(defined_ids & get_installed_metrics().keys())
    )
    return f"{read_resources('shapes/track/*.ttl')}\nshape:BoundMetric sh:in ( {bound_ids} ) .\n"


def get_binding_shapes() -> str:
    """Return the shapes that bind each metric's definition to its implementation."""
    return read_resources("shapes/binding.ttl")


@cache
def load_metric_model() -> Statements:
    """Parse every metric's definition, including those of plugins, with a node for each implementation."""
    return Statements(serialize_metric_model().encode())


def serialize_metric_model() -> str:
    """Serialize the metric model as Turtle. Raises MetricError if a plugin's definition is invalid."""
    parts = [PREAMBLE, read_resources("vocab/metrics.ttl")]
    for id, metric in get_installed_metrics().items():
        type_statement, id_statement = (
            ("a", "vfr:MetricImplementation"),
            ("vfr:implements", format_literal(id)),
        )
        parts.append(
            PREAMBLE
            + format_block(f"<urn:vfr:implementation:{quote(id, safe='')}>", type_statement, id_statement)
        )
        try:
            Statements(metric.definition.encode())
        except SyntaxError as error:
            raise MetricError(f"the definition of the metric {id} is not valid Turtle: {error.msg}") from None
        parts.append(metric.definition)
    return "\n".join(parts)
