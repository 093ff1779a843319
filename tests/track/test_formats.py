"""Tracks that a release wrote must verify in every later one, and use only defined terms."""

import pickle
import re

import pytest
import rdflib
from rdflib import RDF, RDFS
from support import ROOT

import vfr
from vfr.decision import CURRENT_RULES
from vfr.track.formats import CURRENT_FORMAT, FORMATS

VFR = rdflib.Namespace("https://example.org/vfr#")
SAMPLE_PATHS = sorted(
    path for path in ROOT.glob("tests/formats/[0-9]/*") if path.is_dir() or path.suffix == ".ttl"
)
VOCABULARY = rdflib.Graph()
for path in (ROOT / "vocab").glob("*.ttl"):
    VOCABULARY.parse(path)


@pytest.mark.parametrize("path", SAMPLE_PATHS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_stored_sample_has_expected_findings(path):
    assert {finding.rule for finding in vfr.verify(path).findings} == set(
        re.findall(r"^[A-Z]+-\d+", path.name)
    )


def test_each_format_has_stored_samples():
    assert {int(path.parent.name) for path in SAMPLE_PATHS} == set(FORMATS)


def test_decide_uses_the_rules_of_the_current_format():
    assert CURRENT_FORMAT.decision_rules is CURRENT_RULES


@pytest.mark.parametrize("track_format", FORMATS.values(), ids=repr)
def test_pickling_preserves_format_identity(track_format):
    assert pickle.loads(pickle.dumps(track_format)) is track_format


def get_vfr_terms(graph):
    return {term for triple in graph for term in triple if isinstance(term, rdflib.URIRef) and term in VFR}


def test_vocabulary_defines_terms_of_tracks_and_shapes():
    graph = rdflib.Graph().parse(data=vfr.shapes())
    for path in (ROOT / "tests" / "formats").rglob("*.ttl"):
        graph.parse(path)
    assert VFR.Answer in get_vfr_terms(graph)
    assert get_vfr_terms(graph) - set(VOCABULARY.subjects()) == set()


def test_terms_have_label_and_comment_and_properties_have_domain_and_range():
    for term in get_vfr_terms(VOCABULARY):
        is_property = (term, RDF.type, RDF.Property) in VOCABULARY
        for predicate in (RDFS.label, RDFS.comment, *([RDFS.domain, RDFS.range] if is_property else [])):
            assert len(list(VOCABULARY.objects(term, predicate))) == 1, (term, predicate)
