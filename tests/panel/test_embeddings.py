import sys

import pytest
from support import ROOT, make_example_run

import vfr
from vfr.files.documents import Document

EXAMPLES = ROOT / "examples" / "readers"
MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def load_example(name):
    return Document((EXAMPLES / name).read_text(), name).load()


def test_embed_extra_is_required_only_for_reading_without_embeddings(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    for run in (load_example("allow.yaml"), make_example_run()):
        assert vfr.embed(run) == vfr.Run.parse(run)
    with pytest.raises(vfr.VfrError, match="optional extra `embed`"):
        vfr.embed(load_example("texts.yaml"), "any-model")


def embed_and_record(run):
    track = vfr.record(vfr.embed(run, MODEL), policy=EXAMPLES / "policy.yaml")
    assert vfr.verify(track, policy=EXAMPLES / "policy.yaml")
    return track, track.decision.readings["verdict"].result


@pytest.mark.live
def test_real_model_allows_on_topic_reasons():
    track, result = embed_and_record(load_example("texts.yaml"))
    basis = track.run.readings["verdict"].embeddings.basis
    assert (basis.model, basis.dimensions, basis.preprocessing) == (MODEL, 384, "first 256 tokens")
    assert (result.value, result.unmet) == ("Allow", [])


@pytest.mark.live
@pytest.mark.parametrize(
    ("reason", "unmet"), [("Penguins huddle in winter.", "support_worth"), (" ", "reason_score")]
)
def test_real_model_requires_review_for_off_topic_or_blank_reasons(reason, unmet):
    run = load_example("texts.yaml")
    for stance in run["readings"]["verdict"]["stances"]:
        stance["reason"] = reason
    _, result = embed_and_record(run)
    assert (result.value, unmet in result.unmet) == ("Review", True)


@pytest.mark.live
def test_model_directory_must_contain_sentence_model(tmp_path):
    from sentence_transformers import SentenceTransformer

    with pytest.raises(vfr.InputError, match="cannot be loaded as a sentence model"):
        vfr.embed(load_example("texts.yaml"), tmp_path)
    SentenceTransformer(MODEL).save(str(tmp_path / "model"))
    assert (
        len(vfr.embed(load_example("texts.yaml"), tmp_path / "model").readings["verdict"].embeddings.action)
        == 384
    )
