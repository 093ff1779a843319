"""Delete and alter each triple of a Track in turn. Only mutations of unconstrained inputs may pass."""

import json_refunds
import pytest
from mutants import generate_mutants, parametrize_stride
from refunds import load_signed_sample
from support import POLICY, RUN, get_public_file

import vfr

# Caller inputs that nothing else repeats or depends on. Mutating one gives another valid Track, which only
# a ledger can distinguish from the original. Each is (subject local name, predicate local name, mutation).
UNCONSTRAINED_MUTATIONS = {
    *(("source-1", term, mutation) for term in ("label", "payloadHash") for mutation in ("delete", "alter")),
    *(("output", term, mutation) for term in ("label", "payloadHash") for mutation in ("delete", "alter")),
    *(("call-confidence", "requestPayload", mutation) for mutation in ("delete", "alter")),
    *(("call-confidence", "responsePayload", mutation) for mutation in ("delete", "alter")),
    *(("call-confidence", "endedAtTime", mutation) for mutation in ("delete", "alter")),
    *(("call-confidence", "responseCode", mutation) for mutation in ("delete", "alter")),
    *(("guard-tone_guard-result", "info", mutation) for mutation in ("delete", "alter")),
    ("guard-tone_guard-result", "outcome", "alter"),
    ("service-confidence", "label", "alter"),
    *(
        (f"evaluation-disagreement-{collection}-{number}", "label", "alter")
        for collection in ("facts", "checkers")
        for number in (1, 2, 3)
    ),
    ("review-1", "rationale", "alter"),
    ("review-1", "endedAtTime", "alter"),
    ("review-1-by", "label", "alter"),
    ("review-1-role", "label", "alter"),
}
# Before erasure, vfr:textDigest covers every text. After it, nothing repeats the commitment of an output that
# did not go out.
UNCONSTRAINED_JSON_MUTATIONS = {
    "chain-kept": {("reading-amount", "claimedValue", "delete")},
    "chain-erased": {
        ("reading-amount", "claimedValue", "delete"),
        *(
            (subject, "commitment", "alter")
            for subject in ("output", "review-1-edit", "review-2-edit", "review-3-edit")
        ),
    },
}
UNSIGNED_TERMS = {"endedAtTime", "storedAt", "salt", "textDigest"}
# In a foreign Track, the decision depends on these, and not on labels, provenance or advisory guards.
DECISION_PREDICATES = {
    *("op", "aggregateOutcome", "parameters", "confidenceThreshold", "consensusDisagreementThreshold"),
    *(
        "vendorRiskTrigger",
        "variable",
        "metric",
        "answerMatrix",
        "factCount",
        "gate",
        "condition",
        "consequent",
    ),
    *("raisedBy", "discharges", "wasAssociatedWith"),
}


@parametrize_stride
def test_only_unconstrained_mutations_of_native_track_pass(tmp_path, every):
    mutants = list(generate_mutants(vfr.record(RUN, policy=POLICY).turtle, tmp_path, every))
    policy = vfr.load_policy(POLICY)
    assert len(mutants) > 700 / every
    expected = (
        UNCONSTRAINED_MUTATIONS
        if every == 1
        else UNCONSTRAINED_MUTATIONS & {mutation for mutation, _ in mutants}
    )
    assert {mutation for mutation, path in mutants if vfr.verify(path, policy=policy)} == expected


@pytest.mark.slow
def test_mutations_of_signed_fields_fail(tmp_path):
    track = load_signed_sample()
    surviving_mutations = {
        mutation for mutation, path in generate_mutants(track.turtle, tmp_path) if vfr.verify(path)
    }
    # A signature covers no timestamp, and no later revision's salt. The first review is unsigned.
    assert {(subject, term) for subject, term, _ in surviving_mutations if term not in UNSIGNED_TERMS} == {
        ("review-1", "rationale"),
        ("review-1-role", "label"),
    }


@parametrize_stride
@pytest.mark.parametrize("name", ["run-001", "run-002"])
def test_mutations_of_foreign_decision_fail(tmp_path, name, every):
    policy = vfr.load_policy(get_public_file("examples/vendor-fraud-review.yaml"))
    mutants = generate_mutants(
        get_public_file(f"data/reference-tracks/{name}.trig").read_bytes(), tmp_path, every
    )
    surviving_mutations = {mutation for mutation, path in mutants if vfr.verify(path, policy=policy)}
    assert {
        (subject, predicate)
        for subject, predicate, _ in surviving_mutations
        if predicate in DECISION_PREDICATES or (predicate == "value" and subject.startswith("reading"))
    } == set()
    assert any(predicate == "label" for _, predicate, _ in surviving_mutations)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ours", "signed", "run-001", "run-002"])
def test_both_engines_report_same_rules_for_each_mutant(tmp_path, name):
    if name == "ours":
        data, policy = vfr.record(RUN, policy=POLICY).turtle, POLICY
    elif name == "signed":
        data, policy = load_signed_sample().turtle, load_signed_sample().policy
    else:
        data = get_public_file(f"data/reference-tracks/{name}.trig").read_bytes()
        policy = get_public_file("examples/vendor-fraud-review.yaml")
    paths = [path for _, path in generate_mutants(data, tmp_path)]
    assert_engines_agree(paths, policy)


@pytest.mark.slow
@pytest.mark.parametrize("run_id", ["chain-kept", "chain-erased"])
def test_mutations_of_json_outputs_and_edits_fail(tmp_path, run_id):
    pattern = (
        r"execution|output|policy |policy-variables|reading|decision|obligation"
        r"|review-\d-edit|gate-\d-review-3"
    )
    mutants = list(generate_mutants(json_refunds.load_sample(run_id).turtle, tmp_path, pattern=pattern))
    policy = vfr.load_policy(json_refunds.POLICY)
    assert len(mutants) > 400
    surviving_mutations = {mutation for mutation, path in mutants if vfr.verify(path, policy=policy)}
    assert surviving_mutations == UNCONSTRAINED_JSON_MUTATIONS[run_id]


@pytest.mark.slow
@pytest.mark.parametrize("run_id", ["chain-kept", "chain-erased"])
def test_both_engines_report_same_rules_for_mutants_of_edits(tmp_path, run_id):
    pattern = (
        r"(execution|review-4-edit) satisfiesSchema|gate-2-review-3 evaluatedEdit"
        r"|obligation-2-edit-1 (forEdit|allowsEdit)"
    )
    mutants = generate_mutants(json_refunds.load_sample(run_id).turtle, tmp_path, pattern=pattern)
    assert_engines_agree([path for _, path in mutants], json_refunds.POLICY)


def assert_engines_agree(paths, policy):
    rust_findings, pyshacl_findings = (
        {
            (finding.file, finding.rule, finding.outcome)
            for finding in vfr.verify(paths, policy=policy, engine=engine).findings
        }
        for engine in ("shacl", "pyshacl")
    )
    assert rust_findings == pyshacl_findings != set()
