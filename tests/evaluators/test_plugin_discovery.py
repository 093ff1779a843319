"""The fast path for installations without plugins misses none that `importlib.metadata` finds."""

import shutil
import sys
from importlib.metadata import Distribution
from pathlib import Path
from types import SimpleNamespace

import pytest

from vfr.evaluators.metric.plugins import find_plugins


def create_distribution(metadata_path):
    directory = Path(metadata_path).absolute()
    directory.mkdir(parents=True)
    (directory / "METADATA").write_text("Name: sample\nVersion: 1\n")
    (directory / "entry_points.txt").write_text("[vfr.metrics]\nsample = sample:metric\n")
    return directory


def list_plugin_values():
    return [entry_point.value for entry_point in find_plugins()]


@pytest.mark.parametrize(
    "metadata_path", ["site/sample-1.dist-info", "site/sample.egg-info", "sample-1.egg/EGG-INFO"]
)
def test_plugin_in_directory_is_found(metadata_path, monkeypatch):
    assert list_plugin_values() == []
    monkeypatch.syspath_prepend(create_distribution(metadata_path).parent)
    assert list_plugin_values() == ["sample:metric"]


def test_plugin_in_zip_archive_is_found(monkeypatch):
    create_distribution("site/sample-1.dist-info")
    monkeypatch.syspath_prepend(shutil.make_archive("plugins", "zip", "site"))
    assert list_plugin_values() == ["sample:metric"]


def test_plugin_from_custom_finder_is_found(monkeypatch):
    distribution = Distribution.at(create_distribution("site/sample-1.dist-info"))
    finder = SimpleNamespace(find_spec=lambda *_: None, find_distributions=lambda _: [distribution])
    monkeypatch.setattr(sys, "meta_path", [*sys.meta_path, finder])
    assert list_plugin_values() == ["sample:metric"]
