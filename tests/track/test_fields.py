"""Every field of every stored model round-trips, and every cause has a vocabulary term and a sample."""

import re
from typing import Annotated

import pytest
import rdflib
from formats.samples import SAMPLES, fill_ledger, make_sample
from refunds import load_signed_sample
from support import POLICY, ROOT, RUN, read_back

import vfr
from vfr.core import causes
from vfr.core.model import Model, OneOf, Term
from vfr.core.resources import read_resources
from vfr.evaluators import evaluators
from vfr.evaluators.base import Call
from vfr.files.documents import Document
from vfr.run.events import EVENT_TYPES, Erasure
from vfr.run.model import GuardResult
from vfr.track import mapper

VFR = rdflib.Namespace("https://example.org/vfr#")


def find_stored_models():
    """Return the policy, run and event models, and every model reachable through their fields."""
    model_classes, stack = set(), [vfr.Policy, vfr.Run, vfr.Artifact, GuardResult, Call, *EVENT_TYPES]
    stack += (evaluator.input for evaluator in evaluators())
    while stack:
        if (model_class := stack.pop()) not in model_classes:
            model_classes.add(model_class)
            for item_type in (field.item_type for field in mapper._list_mapped_fields(model_class)):
                item_types = item_type.get_model_classes() if isinstance(item_type, OneOf) else [item_type]
                stack += (
                    candidate_type
                    for candidate_type in item_types
                    if isinstance(candidate_type, type) and issubclass(candidate_type, Model)
                )
    return model_classes


def iter_non_default_fields(value):
    """Yield the class and name of each field, at any depth of `value`, that differs from its default."""
    if isinstance(value, Model):
        for name, field_info in type(value).model_fields.items():
            field_value = getattr(value, name)
            if field_value != field_info.default and field_value != {}:
                yield type(value), name
            yield from iter_non_default_fields(field_value)
    elif isinstance(value, tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from iter_non_default_fields(item)


def iter_non_default_tracks():
    """Yield Tracks whose policies override every evaluator setting."""
    fraction_names = (
        "family_dependence origin_dependence off_subject_factor min_subject_score min_reason_score"
    )
    fraction_names += " min_action_score min_direction min_concentration min_yes block_no block_concentration"
    readers_settings = dict.fromkeys(fraction_names.split(), 0.125) | {
        "block_direction": -0.125,
        "require_documents": True,
    }
    readers_settings |= dict.fromkeys(
        ("quorum", "min_families", "min_worth", "min_origins", "min_document_worth"), 5
    )
    for evaluator, name, settings in (
        ("readers", "allow", readers_settings),
        ("findings", "approve", {"min_findings": 5, "min_families": 5}),
    ):
        policy = Document.read(ROOT / "examples" / evaluator / "policy.yaml").load()
        policy = policy.get("op", policy)
        policy["variables"] = {
            variable: {evaluator: settings, "survives_edit": True} for variable in policy["variables"]
        }
        run = Document.read(ROOT / "examples" / evaluator / f"{name}.yaml").load()
        for reading in run["readings"].values():
            reading |= {"value": "Allow", "call": {"service": "panel"}}
        yield vfr.record(run, policy=policy)
    policy, run = make_sample("unknown-readings")
    run["readings"]["bad_vector"] |= {"value": 1, "call": {"service": "counter"}}
    run["readings"]["claimed"] |= {"call": {"service": "panel"}}
    yield vfr.record(run, policy=policy)
    for extra_fields in ({"survives_edit": True}, {"from": "/member"}):
        variables = {
            name: variable | extra_fields
            for name, variable in policy["variables"].items()
            if "survives_edit" in extra_fields or variable.keys() & {"type", "values"}
        }
        gates = [{"if": "missing < 0.8", "then": "stop"}]
        yield vfr.record({}, policy=policy | {"variables": variables, "gates": gates})


@pytest.fixture
def tracks():
    ledger = fill_ledger("ledger")
    artifact_with_credential = vfr.Artifact(uri="https://user:made-up@files.example/a")
    ledger.close("cleared", "noOp", output=artifact_with_credential, reason="Withdrawn.")
    ids = ("reviewed", "rejected", "executed", "second-try", "cleared")
    sample_tracks = [vfr.record(run, policy=policy) for policy, run in map(make_sample, SAMPLES)]
    sample_tracks.append(load_signed_sample())
    return [
        *sample_tracks,
        *iter_non_default_tracks(),
        vfr.record(RUN, policy=POLICY),
        *(ledger.status(id).track for id in ids),
    ]


def test_every_model_field_round_trips(tracks):
    erasure = Erasure(at=tracks[0].latest_time, by="x", reason="y", failed={"OUT-01"}, unchecked={"OUT-02"})
    erased_revisions = [revision._replace(erased=True) for revision in tracks[-1].revisions]
    assert (
        read_back(
            tracks[-1]
            .with_revisions(erased_revisions)
            .with_new_revision(erasure)
            .with_storage_metadata(erasure.at)
        ).erasure
        == erasure
    )
    used_fields = set(iter_non_default_fields(erasure))
    for track in tracks:
        parsed_track = read_back(track)
        assert (parsed_track.run, parsed_track.events) == (track.run, track.events)
        assert all(
            getattr(parsed_track.policy, key) == getattr(track.policy, key) for key in vfr.Policy.model_fields
        )
        used_fields.update(iter_non_default_fields((track.policy, track.run, track.events)))
    all_fields = {
        (model_class, name)
        for model_class in find_stored_models()
        for name in model_class.model_fields
        if name != "type"
    }
    assert sorted(f"{model_class.__name__}.{name}" for model_class, name in all_fields - used_fields) == []


def test_new_field_is_written_if_mapped_and_raises_otherwise():
    class ReviewWithUnmappedField(vfr.Review):
        mood: str

    class ReviewWithMappedField(vfr.Review):
        mood: Annotated[str, Term("mood")]

    track = vfr.record({"readings": {}}, policy=POLICY)
    review_fields = {
        "gates": ["GATE-01"],
        "by": "r",
        "approved": True,
        "rationale": ".",
        "at": track.latest_time,
    }
    assert (
        'vfr:mood "calm"'
        in track.with_new_revision(ReviewWithMappedField(**review_fields, mood="calm")).turtle
    )
    with pytest.raises(TypeError, match="mood"):
        track.with_new_revision(ReviewWithUnmappedField(**review_fields, mood="calm")).turtle  # noqa: B018


def test_every_cause_is_in_vocabulary_and_stored_samples():
    vfr.verify(ROOT / "tests" / "formats" / "2")  # imports every evaluator, which registers its causes
    vocabulary = rdflib.Graph().parse(data=read_resources("vocab/*.ttl"))
    defined_terms = {
        str(term).removeprefix(VFR) for term in vocabulary.subjects(rdflib.RDF.type, VFR.CauseTerm)
    }
    sample_turtle = "".join(path.read_text() for path in ROOT.glob("tests/formats/[23]/*.ttl"))
    # Only a what-if policy can expect other checkers than a recorded run has.
    assert (
        set(causes._KINDS) - {"ReplyHasOtherKeys"}  # which only format 1 has, as a sentence
        == defined_terms
        == {*re.findall(r"vfr:causeTerm vfr:(\w+)", sample_turtle), "CheckersDifferFromPolicy"}
    )
