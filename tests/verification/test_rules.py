"""Every rule can fail: each has a Track, a ledger or a metric that violates it."""

import shutil
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pytest
from clocks import forge_unrelated_runs
from json_refunds import load_sample
from ledgers import (
    INDEX,
    PASSING_READINGS,
    add_runs,
    forge_ledger,
    get_entry_file,
    get_text_file,
    read_stored_entry,
    review_run,
    sign_checkpoint,
)
from plugins import WORST_FACT_METRIC
from refunds import load_signed_sample
from support import (
    POLICY,
    ROOT,
    RUN,
    make_example_run,
    make_metric_policy,
    make_open_run,
    replace_once,
    with_review,
    write_file,
)

import vfr
from vfr.core.rules import RULES
from vfr.run import Release
from vfr.track.formats.format_1 import FORMAT_1

FORMATS = ROOT / "tests" / "formats"
DISSENT_VALUE = "0.333333333333333333"
EDITS = {
    "FILE-01": ("@prefix", "prefix@"),
    "RUN-01": ("# Readings", "run:other a vfr:OpExecution ."),
    "RUN-02": ('vfr:op "invoice-screening" ;', ""),
    "TRACK-01": ("[true,null,null]", "[true,null]"),
    "TRACK-02": ("# Readings", 'run:output rdfs:comment "signed off" .'),
    "EARL-01": ("earl:outcome earl:passed", "earl:outcome earl:fine"),
    "EARL-02": (" ;\n    earl:assertedBy vfr:recorder", ""),
    "READ-01": ("vfr:value false", "vfr:value false, true"),
    "EVIDENCE-01": ("vfr:value 0.91 ;", "vfr:value 0.91 ; vfr:contradicted true ;"),
    "TYPE-01": (DISSENT_VALUE, "1.4"),
    "VALUE-01": (DISSENT_VALUE, "0.2"),
    "ANSWER-01": ("[true,null,null]", "[true,false,null]"),
    "BIND-01": ('vfr:metric "dissent-fraction"', 'vfr:metric "majority"'),
    "POLICY-02": ("vfr:threshold 0.25", "vfr:threshold 0.5"),
    "FIRE-01": ('vfr:condition "disagreement > 0.25"', 'vfr:condition "true"'),
    "FIRE-02": ('vfr:consequent "expert_review_required" ;', ""),
    "OBL-03": ('vfr:needs "person"', 'vfr:needs "anyone"'),
    "REVIEW-01": ('"The delivery note confirms that the goods arrived."', '" "'),
    "CLEAR-01": ('vfr:clearance "proceed"', 'vfr:clearance "stop"'),
    "OUT-03": ('vfr:aggregateOutcome "executed"', 'vfr:aggregateOutcome "noOp"'),
}
SIGNED_EDITS = {
    "OBL-04": ('rdfs:label "reviewer-2"', 'rdfs:label "reviewer-1"'),
    "OBL-05": (
        'a prov:Role ;\n    rdfs:label "finance" .\n\nrun:review-2-edit',
        "a prov:Role .\n\nrun:review-2-edit",
    ),
    "EDIT-01": ("vfr:editedOutput run:review-2-edit", "vfr:editedOutput run:output"),
    "SIGN-01": ("vfr:foundFit true", "vfr:foundFit false"),
    "SPOT-01": ('vfr:checkedBy "reviewer-1"', 'vfr:checkedBy "agent-1"'),
}
JSON_EDITS = {
    "EDIT-02": ("vfr:evaluatedEdit run:review-3-edit ;", ""),
    "OUT-04": ("vfr:releasedReading run:reading-amount-review-4", "vfr:releasedReading run:reading-amount"),
}
SOFTWARE_REVIEW = {"gates": ["GATE-02"], "by": "bot", "approved": True, "rationale": ".", "software": True}
RUNS = {
    "READ-02": make_open_run(
        {"confidence": {"value": 1, "call": {"service": "s", "response": {"confidence": 0}}}}
    ),
    "READ-03": make_open_run({"disagreement": {"answers": [[False]], "value": 0}}),
    "OBL-01": make_open_run(outcome="noOp"),
    "OBL-02": make_open_run(reviews=[SOFTWARE_REVIEW | {"on_behalf_of": "office"}]),
    "OUT-01": make_open_run(outcome="executed"),
    "OUT-02": make_example_run(closing_output={"text": "Something else."}),
    "TIME-01": make_example_run(ended="2026-11-02T08:00:00Z"),
}
PLUGINS = {
    "BIND-02": replace(WORST_FACT_METRIC, id="worst"),
    "BIND-03": replace(WORST_FACT_METRIC, definition=""),
    "BIND-04": replace(
        WORST_FACT_METRIC,
        definition=replace_once(WORST_FACT_METRIC.definition, "WorstFactMetric", "BadFactMetric"),
    ),
    "BIND-05": replace(
        WORST_FACT_METRIC,
        definition=replace_once(WORST_FACT_METRIC.definition, 'vfr:nullPolicy "punitive" ;', ""),
    ),
}
LEDGER_CORRUPTIONS = {
    "TEXT-01": lambda: get_text_file(1).unlink(),
    "TIME-02": lambda: forge_unrelated_runs(timedelta(0), timedelta(days=-60)),
    "LEDGER-01": lambda: INDEX.unlink(),
    "LEDGER-02": lambda: get_entry_file(1).unlink(),
    "LEDGER-03": lambda: shutil.copy(get_entry_file(1), get_entry_file(9)),
    "LEDGER-04": lambda: forge_ledger((read_stored_entry(1), "a", 1, "open")),
    "LEDGER-05": lambda: (
        add_runs("b", supersedes="a") and forge_ledger((read_stored_entry(3), "b", 1, "owes"))
    ),
}


def record_example():
    return vfr.record(RUN, policy=POLICY)


def verify_with_different_policy():
    return vfr.verify(record_example(), policy=make_metric_policy())


def verify_foreign_track():
    turtle = """@prefix vfr: <https://example.org/vfr#> . [] a vfr:OpExecution ; vfr:op "op" ;
        <http://www.w3.org/ns/prov#startedAtTime>
        "2026-01-01T00:00:00Z"^^<http://www.w3.org/2001/XMLSchema#dateTime> ."""
    return vfr.verify(write_file(Path("t.ttl"), turtle))


def verify_release_after_policy_change():
    old_policy, new_policy = (
        make_metric_policy(threshold=0.5),
        make_metric_policy() | {"effective_from": "2026-12-01"},
    )
    run = {
        "id": "a",
        "started": "2026-11-02T09:00Z",
        "readings": {"disagreement": {"answers": [[True, False]]}},
    }
    vfr.record(run, policy=old_policy, ledger="ledger")
    vfr.Ledger("ledger").release("a")
    return vfr.verify("ledger", policy=[old_policy, new_policy])


def verify_premature_release():
    track = vfr.record(make_open_run(), policy=POLICY)
    return vfr.verify(track.with_new_revision(Release(at=track.latest_time)))


def verify_forked_history():
    track, review = (
        vfr.record(make_open_run(), policy=POLICY),
        vfr.Review.parse(make_example_run()["reviews"][0]),
    )
    return vfr.verify([with_review(track, review), with_review(track, review.replace(approved=False))])


def verify_with_wrong_key():
    add_runs("a")
    return vfr.verify("ledger", checkpoint=sign_checkpoint()[1], key=vfr.keygen("other")[1])


def verify_rebuilt_ledger():
    add_runs("a")
    checkpoint = sign_checkpoint()[1]
    shutil.rmtree("ledger")
    add_runs("a", readings=PASSING_READINGS)
    return vfr.verify("ledger", checkpoint=checkpoint, key="audit.pub")


def verify_incomplete_proof():
    add_runs("a")
    review_run("a")
    vfr.Ledger("ledger").proof("a", checkpoint=sign_checkpoint()[1], to="proof")
    Path("proof/000000001.tlog-proof").unlink()
    return vfr.verify("proof", key="audit.pub")


def verify_modified_source():
    Path("papers").mkdir()
    Path("papers/Invoice batch 17").write_text("Something else.")
    return vfr.verify(record_example(), sources="papers")


def verify_with_user_shape():
    shape = """@prefix sh: <http://www.w3.org/ns/shacl#> . @prefix vfr: <https://example.org/vfr#> .
        [] a sh:PropertyShape ; sh:targetClass vfr:OpExecution ; sh:path vfr:author ; sh:minCount 1 ."""
    return vfr.verify(record_example(), shapes=write_file(Path("own.ttl"), shape))


AUDITS = {
    "POLICY-01": verify_with_different_policy,
    "POLICY-03": verify_foreign_track,
    "POLICY-04": verify_release_after_policy_change,
    "RELEASE-01": verify_premature_release,
    "ROSTER-01": lambda: vfr.verify(load_signed_sample(), reviewers={"reviewers": []}),
    "REV-01": verify_forked_history,
    "CHECKPOINT-01": verify_with_wrong_key,
    "CHECKPOINT-02": verify_rebuilt_ledger,
    "PROOF-01": verify_incomplete_proof,
    "SOURCE-01": verify_modified_source,
    "SHAPE-01": verify_with_user_shape,
}


@pytest.mark.parametrize("rule", RULES)
def test_each_rule_has_failing_case(rule, patch_metrics):
    if rule in EDITS:
        result = vfr.verify(write_file(Path("t.ttl"), replace_once(record_example().turtle, *EDITS[rule])))
    elif rule in SIGNED_EDITS:
        result = vfr.verify(
            write_file(Path("t.ttl"), replace_once(load_signed_sample().turtle, *SIGNED_EDITS[rule]))
        )
    elif rule in JSON_EDITS:
        turtle = replace_once(load_sample("chain-kept").turtle, *JSON_EDITS[rule])
        result = vfr.verify(write_file(Path("t.ttl"), turtle))
    elif rule in RUNS:
        result = vfr.verify(vfr.record(RUNS[rule], policy=POLICY))
    elif rule in PLUGINS:
        patch_metrics(PLUGINS[rule])
        result = vfr.verify(record_example())
    elif rule in LEDGER_CORRUPTIONS:
        add_runs("a")
        LEDGER_CORRUPTIONS[rule]()
        result = vfr.verify("ledger")
    else:
        result = AUDITS[rule]()
    assert rule in {finding.rule for finding in result.findings} and result.exit_code()


def test_format_1_is_exempt_from_later_rules():
    text = (FORMATS / "1" / "findings-escalate.ttl").read_text()
    assert "vfr:recorder" not in text
    modified_result = vfr.verify(
        write_file(Path("t.ttl"), replace_once(text, "VERDICT: AFFIRM", "VERDICT: DENY"))
    )
    assert {finding.rule for finding in modified_result.findings}.isdisjoint(
        FORMAT_1.exempt_rules
    ) and not modified_result
    interrupted_result = vfr.verify(FORMATS / "1" / "unknown-readings.ttl")
    assert (
        interrupted_result and 'vfr:clearance "wait"' in (FORMATS / "1" / "unknown-readings.ttl").read_text()
    )
