"""A made-up metric plugin, and a fixture that changes which metrics are loaded."""

from dataclasses import replace
from fractions import Fraction
from types import SimpleNamespace

import pytest
from support import replace_once

import vfr
from vfr.evaluators.metric import registry
from vfr.verification import shapes as model

WORST_FACT_METRIC = vfr.Metric(
    id="worst-fact",
    whole=lambda rows: max(Fraction(len(row) - row.count(True), len(row)) for row in rows),
    definition="""
        @prefix vfr: <https://example.org/vfr#> .
        <urn:own:WorstFactMetric> a vfr:MetricDefinition ;
            <http://www.w3.org/2000/01/rdf-schema#subClassOf> vfr:DisagreementMetric ;
            vfr:metricId "worst-fact" ; vfr:metricDenominator "factsTimesCheckers" ;
            vfr:nullPolicy "punitive" ; vfr:ensembleSizeInvariant true ;
            vfr:semantics "The worst fact." ; vfr:incentive "Agree." .""",
)


@pytest.fixture
def patch_metrics(monkeypatch):
    """Patch the metrics: add a `plugin`, replace a built-in metric's `code`, or `edit` the vocabulary."""

    def clear_caches():
        for cached_function in (
            registry.get_installed_metrics,
            model.load_metric_model,
            model.get_track_shapes,
        ):
            cached_function.cache_clear()

    def apply_patches(plugin=None, code=None, edit=None):
        entry_points = [SimpleNamespace(value="own:METRIC", load=lambda: plugin)] if plugin else []
        monkeypatch.setattr(registry, "find_plugins", lambda: entry_points)
        built_in_metrics = [
            replace(metric, per_fact=(code or {}).get(metric.id, metric.per_fact))
            for metric in registry._BUILT_IN_METRICS
        ]
        monkeypatch.setattr(registry, "_BUILT_IN_METRICS", built_in_metrics)
        if edit:
            read_resources = model.read_resources
            monkeypatch.setattr(
                model,
                "read_resources",
                lambda path: (
                    replace_once(read_resources(path), *edit) if "vocab" in path else read_resources(path)
                ),
            )
        clear_caches()

    yield apply_patches
    clear_caches()
