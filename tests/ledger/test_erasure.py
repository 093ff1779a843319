"""Erasure removes all of a run's text, hides no breach, and keeps the ledger verifiable."""

import hashlib
import json
import os
import re
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path

import pyshacl
import pytest
import rdflib
from evaluator_inputs import (
    BASIS,
    SUPPORTING_ENTRY,
    make_clause_entry,
    make_finding_reply,
    make_findings,
    make_stances,
)
from formats.samples import SAMPLES, STARTED, make_call, make_completion, make_sample
from hypothesis import given, settings
from hypothesis import strategies as st
from ledgers import (
    LEDGER,
    add_runs,
    dump_ledger,
    forge_ledger,
    get_text_file,
    read_stored_entry,
    remove_ledger,
    restore_ledger,
    sign_checkpoint,
    verify_ledger,
)
from ledgers import get_entry_file as entry_file
from mutants import generate_mutants, parametrize_stride
from processes import run_process
from support import POLICY, ROOT, RUN, make_example_run, make_open_run, replace_once, run_cli, write_file

import vfr
from vfr.files.cache import get_cache_directory
from vfr.panel.journal import Journal

pytestmark = pytest.mark.both_stores
ERASURE_OPTIONS = {"by": "privacy-desk", "reason": "Request 14"}
FORMAT_1_LEDGER = ROOT / "tests" / "formats" / "1" / "signed-ledger"
SHAPES = rdflib.Graph().parse(data=vfr.shapes())


def run_erase(*arguments):
    return run_cli(
        "erase",
        LEDGER,
        "--by",
        ERASURE_OPTIONS["by"],
        "--reason",
        ERASURE_OPTIONS["reason"],
        "--format",
        "json",
        *arguments,
    )


def read_all_files(*directories):
    return b"\n".join(
        path.read_bytes()
        for directory in directories
        for path in Path(directory).rglob("*")
        if path.is_file()
    )


def get_failed_rules(**options):
    return {finding.rule for finding in vfr.verify(LEDGER, **options).findings}


ALL_VARIABLE_TYPES_POLICY = {
    "name": "op",
    "guards": ["a-guard"],
    "variables": {
        "number": {"type": "number"},
        "choice": {"values": ["low"]},
        "answers": {"metric": "dissent-fraction"},
        "readers": {"readers": {}},
        "findings": {"findings": {}},
        "signal": {"projection": {"basis": BASIS, "weights": [1, 0]}},
    },
    "gates": [
        {"if": "answers > 0.1 or number > 1 or choice != low or signal > 1", "then": "human_review_required"},
        {"if": "readers != Allow or findings != APPROVE or not a_guard", "then": "human_review_required"},
    ],
}


def make_run_with_markers(make_marker):
    """Return a run with a unique marker from `make_marker` in every erasable text field."""

    def make_artifact():
        return {"label": make_marker(), "uri": make_marker(), "text": make_marker()}

    def make_cited_call(seat, task, case, reply, **extra_fields):
        return make_call(
            seat,
            task,
            case | {"context": context},
            make_completion(reply),
            service={"url": make_marker()},
            **extra_fields,
        )

    context, fact, reason, statement, ruleset = (make_marker() for _ in range(5))
    reply = {
        "reason": make_marker(),
        "stance": make_marker(),
        "confidence": make_marker(),
        "cites": ["d1", make_marker()],
    }
    readers_reading = make_stances("support:a", "yes:a") | {
        "statement": statement,
        "instruction": make_marker(),
        "action": make_marker(),
    }
    readers_reading["stances"] = [
        {"reader": "m1", "family": "a", **reply},
        {"reader": "m2", "family": "a", "cites": make_marker()},
    ]
    readers_reading["actions"][0] |= {"answer": make_marker(), "reason": make_marker()}
    readers_reading["embeddings"] |= {"statement": [make_marker(), 1], "reasons": [[make_marker(), 1], None]}
    readers_reading |= {
        "documents": [{"id": "d1", "origin": "wire"}],
        "calls": [make_cited_call("m1", "stance", {}, reply)],
    }
    malformed_clause = make_clause_entry(
        make_marker(), make_marker(), make_marker(), [make_marker()], make_marker()
    ) | {make_marker(): 1}
    findings_reading = make_findings(
        make_finding_reply(REASONING=make_marker()),
        make_finding_reply(vector=[SUPPORTING_ENTRY, malformed_clause], VERDICT=make_marker()),
        question=make_marker(),
    )
    defect = {
        "kind": "other",
        "severity": "low",
        "words": make_marker(),
        "problem": make_marker(),
        "fix": make_marker(),
    }
    findings_reading |= {"ruleset": ruleset, "artifact": make_marker()}
    findings_reading["advice"] = [
        make_cited_call("m1", "advice", {"ruleset": ruleset}, {"defects": [defect]})
    ]
    answer_call = make_cited_call(
        "m1", "fact", {"fact": fact}, {"reason": reason, "answer": "agree"}, fact=fact
    )
    failed_call = answer_call | {
        "seat": "m2",
        "status": "500",
        "response": make_marker(),
        "finish_reason": make_marker(),
    }
    service_call = {
        "service": make_marker(),
        "request": make_marker(),
        "response": make_marker(),
        "error": make_marker(),
    }
    answers = {"checkers": ["m1", "m2", "m3"], "facts": [fact], "answers": [[True, "absent", "absent"]]}
    answers |= {
        "reasons": [[reason, None, None]],
        "calls": [answer_call, failed_call, failed_call | {"seat": "m3", "error": make_marker()}],
    }
    return {
        "id": "a",
        "started": STARTED,
        "tags": {make_marker(): make_marker()},
        "error": make_marker(),
        "sources": [make_artifact()],
        "output": make_artifact(),
        "guards": {"a-guard": {"passed": False, "info": make_marker()}},
        "readings": {
            "number": {"value": make_marker(), "call": service_call},
            "choice": make_marker(),
            "answers": answers | {"value": make_marker()},
            "readers": readers_reading,
            "findings": findings_reading,
            "signal": {"basis": BASIS, "vector": [make_marker(), 1]},
        },
    }


@settings(max_examples=4)
@given(st.randoms(use_true_random=False), st.text('aé"\\\n <', max_size=3))
def test_erasure_removes_text_and_unsalted_digests_from_ledger_and_cache(rng, padding):
    remove_ledger()
    markers, numbers = [], count(rng.randrange(10**6))

    def make_marker():
        markers.append(f"MARK{next(numbers)}K{padding}")
        return markers[-1]

    track = vfr.record(make_run_with_markers(make_marker), policy=ALL_VARIABLE_TYPES_POLICY, ledger=LEDGER)
    ledger = vfr.Ledger(LEDGER)
    ledger.review("a", "GATE-01", by="reviewer-7", approved=False, rationale=make_marker())
    ledger.close(
        "a", "noOp", output=vfr.Artifact.of(make_marker(), make_marker(), keep=True), reason=make_marker()
    )
    Journal("a", "elsewhere").append_call("key", track.run.readings["answers"].calls[0])
    texts = vfr.query(LEDGER, "SELECT ?text { ?s ?p ?text }", index=True).json
    marker_prefixes = [re.match(r"MARK\d+K", marker)[0] for marker in markers]
    assert [prefix for prefix in marker_prefixes if prefix not in json.dumps(texts)] == []
    assert marker_prefixes[1].encode() in read_all_files(get_cache_directory("calls"))
    expected_rules, expected_values = get_failed_rules(), track.decision.known

    assert [run.run for run in ledger.erase("a", **ERASURE_OPTIONS)] == ["a"]
    remaining_bytes = dump_ledger() + read_all_files(get_cache_directory(""))
    assert [prefix for prefix in marker_prefixes if prefix.encode() in remaining_bytes] == []
    assert [
        marker
        for marker in markers
        if hashlib.sha256(marker.encode()).hexdigest().encode() in remaining_bytes
    ] == []
    assert not list(get_cache_directory("index").glob("*/store"))
    assert (get_failed_rules(), ledger.status("a").track.decision.known) == (expected_rules, expected_values)


@pytest.mark.parametrize("name", SAMPLES)
def test_decision_is_recomputed_without_erased_text(name):
    policy, run = make_sample(name)
    recorded_track = vfr.record(run, policy=policy, ledger=LEDGER)
    is_conformant = pyshacl.validate(recorded_track.graph, shacl_graph=SHAPES)[0]
    assert (
        pyshacl.validate(
            rdflib.Graph().parse(data=entry_file(1).read_bytes(), format="turtle"), shacl_graph=SHAPES
        )[0]
        == is_conformant
    )
    expected_rules, checkpoint_options = get_failed_rules(policy=policy), sign_checkpoint()
    assert run_erase(name).exit_code == int(bool(expected_rules))
    assert (
        get_failed_rules(policy=policy)
        == verify_ledger(*checkpoint_options).rules
        == verify_ledger("--since", checkpoint_options[1]).rules
        == expected_rules
    )
    erased_track = vfr.Ledger(LEDGER).status(name).track
    assert (erased_track.decision.known, erased_track.decision.gates) == (
        recorded_track.decision.known,
        recorded_track.decision.gates,
    )
    assert vfr.show(LEDGER, name).tables and vfr.report(LEDGER).contents.erased == 1


def test_erasure_does_not_change_replay_or_calibrate_output():
    for number, row in enumerate(("TTT", "TTF", "TFF", "T__")):
        answers = [[{"T": True, "F": False, "_": None}[cell] for cell in row]]
        add_runs(
            f"run-{number}", readings={"disagreement": {"answers": answers, "facts": [f"fact {number}"]}}
        )
    truth_file = write_file(
        Path("truth.csv"), "run,should_proceed\nrun-0,yes\nrun-1,yes\nrun-2,no\nrun-3,no\n"
    )

    def collect_outputs():
        what_if_options = ("--metric", "erasure-aware-undecodable", "--format", "json")
        results = (
            run_cli("replay", LEDGER, *what_if_options),
            run_cli("calibrate", LEDGER, "--truth", truth_file, *what_if_options),
        )
        return [
            re.sub(r'\d{9}(\.ttl|")|"(tracks|passed|entries|erased)": \d+', "", result.stdout)
            for result in results
        ]

    expected_outputs = collect_outputs()
    assert run_erase(*(f"run-{number}" for number in range(4))).exit_code == 0
    assert collect_outputs() == expected_outputs and '"run-2"' in expected_outputs[0]


def test_erased_run_rejects_release_review_and_record_but_allows_close():
    run = make_open_run({"disagreement": {"answers": [[True]], "facts": ["a secret fact"]}}, id="a")
    vfr.record(run, policy=POLICY, ledger=LEDGER)
    add_runs("b")
    assert run_erase("a", "b").exit_code == 0
    assert [run_cli(command, LEDGER, "a").exit_code for command in ("status", "release")] == [5, 5]
    assert (
        run_cli("record", write_file(Path("run.json"), run), "--policy", POLICY, "--ledger", LEDGER).exit_code
        == 2
    )
    ledger = vfr.Ledger(LEDGER)
    assert (ledger.pending(), ledger.cleared(), b"secret" in dump_ledger()) == ([], [], False)
    with pytest.raises(vfr.RunClosedError):
        ledger.review("b", "GATE-02", by="r", approved=True, rationale=".")
    ledger.close("a", "noOp", output="x", reason="A secret reason.")
    assert (get_failed_rules(), run_erase("a").json["erased"][0]["again"], b"secret" in dump_ledger()) == (
        set(),
        False,
        False,
    )
    assert (
        run_erase("a").json["erased"][0]["again"],
        len(vfr.query(LEDGER, name="erasures").json["results"]["bindings"]),
    ) == (True, 3)
    assert verify_ledger("--policy", POLICY).json["erased"] == 2


def test_breach_in_erased_text_still_fails_unless_known():
    reading = {"answers": [[True]], "call": {"service": "panel", "response": {"disagreement": 0.9}}}
    add_runs("a", readings={"disagreement": reading})
    known_file = write_file(Path("known.txt"), f"{vfr.verify(LEDGER).files[0].digest} READ-02")
    assert (get_failed_rules(), get_failed_rules(known=known_file), run_erase("a").exit_code) == (
        {"READ-02"},
        set(),
        1,
    )
    assert (get_failed_rules(), get_failed_rules(known=known_file)) == ({"READ-02"}, set())


def test_manually_deleted_text_fails_verification_and_is_erasable():
    vfr.record(RUN, policy=POLICY, ledger=LEDGER)
    get_text_file(1).unlink()
    assert get_failed_rules() == {"TEXT-01"}
    assert LEDGER.url or {finding.rule for finding in vfr.verify(entry_file(1)).findings} == {"TEXT-01"}
    assert (run_erase("batch-17").exit_code, get_failed_rules()) == (1, {"TEXT-01"})
    assert run_cli("checkpoint", LEDGER, "--key", vfr.keygen("audit")[0]).exit_code == 0


def test_restored_text_fails_verification_until_erasure_is_repeated():
    add_runs("a")
    text = get_text_file(1).read_bytes()
    run_erase("a")
    get_text_file(1).write_bytes(text)
    assert (get_failed_rules(), vfr.query(LEDGER, "ASK { [] vfr:salt [] }").boolean) == ({"TEXT-01"}, False)
    assert (run_erase("a").exit_code, get_failed_rules(), get_text_file(1).exists()) == (0, set(), False)


def test_older_than_erases_only_old_closed_runs_and_dry_run_changes_nothing():
    def record_closed_run(id, age_days):
        ended_at = datetime.now(UTC) - timedelta(age_days)
        closing_fields = {"started": ended_at, "ended": ended_at, "outcome": "noOp", "reason": "."}
        vfr.record({"id": id, "readings": {}, **closing_fields}, policy=POLICY, ledger=LEDGER)

    record_closed_run("old", 91), record_closed_run("recent", 89), add_runs("open")
    expected_dump = dump_ledger()
    assert [run["run"] for run in run_erase("--older-than", "90d", "--dry-run").json["erased"]] == ["old"]
    assert [
        run_erase(*arguments).exit_code for arguments in ((), ("old", "no-such-run"), ("--older-than", "3m"))
    ] == [
        2,
        2,
        2,
    ]
    assert dump_ledger() == expected_dump
    assert [len(run_erase("--older-than", "90 days").json["erased"]) for _ in range(2)] == [1, 0]


def test_erase_lists_retained_values():
    vfr.record(make_example_run(author="drafter-2"), policy=POLICY, ledger=LEDGER)
    retained_values = run_erase("batch-17").json["erased"][0]["stays"]
    assert retained_values["people and roles"] == ["drafter-2", "reviewer-7", "procurement"]
    assert (retained_values["id"], retained_values["in disagreement"]) == (
        ["batch-17"],
        ["model-a", "model-b", "model-c"],
    )


@pytest.mark.directory_only
@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks")
def test_next_write_completes_erasure_killed_at_any_sync(tmp_path, monkeypatch):
    def erase_and_exit_at_sync(step):
        sync_counter = count()
        os.fsync = lambda descriptor: next(sync_counter) == step and os._exit(9)
        vfr.Ledger("ledger").erase("a", **ERASURE_OPTIONS)

    states = set()
    for step in count():
        (tmp_path / str(step)).mkdir()
        monkeypatch.chdir(tmp_path / str(step))
        add_runs("a")
        exit_code = run_process(erase_and_exit_at_sync, step)
        is_recorded = vfr.Ledger("ledger").status("a").stage == "erased"
        states.add((is_recorded, get_text_file(1).exists()))
        add_runs("b")
        assert (get_failed_rules(), get_text_file(1).exists()) == (set(), not is_recorded)
        if exit_code == 0:
            break
    assert states == {(False, True), (True, True), (True, False)}


def test_format_1_run_is_replaced_by_tombstone():
    restore_ledger(FORMAT_1_LEDGER)
    original_options = (
        "--checkpoint",
        FORMAT_1_LEDGER.with_suffix(".checkpoint"),
        "--key",
        FORMAT_1_LEDGER.with_suffix(".pub"),
    )
    vfr.Ledger(LEDGER).close("waiting", "executed")
    known_file = write_file(
        Path("known.txt"),
        "".join(f"{vfr.verify(LEDGER).histories[0][-1].digest} {rule}\n" for rule in get_failed_rules()),
    )
    assert [run_erase(id).exit_code for id in ("executed", "withheld", "waiting", "executed")] == [0, 0, 1, 0]
    assert (b"Withdrawn" in dump_ledger(), get_failed_rules()) == (False, {"OBL-01", "OUT-01"})
    for checkpoint_options in (original_options, sign_checkpoint()):
        result = verify_ledger(*checkpoint_options, "--known", known_file)
        assert (result.exit_code, result.json["erased_whole"]) == (0, 3)
    assert [run_cli(command, LEDGER, "executed").exit_code for command in ("status", "release")] == [5, 5]
    assert [row["whole"] for row in vfr.query(LEDGER, name="erasures")] == [True] * 3
    assert pyshacl.validate(
        rdflib.Graph().parse(data=entry_file(13).read_bytes(), format="turtle"), shacl_graph=SHAPES
    )[0]
    assert (vfr.report(LEDGER).contents.erased, vfr.show(LEDGER, "executed").verdict) == (3, "consistent")
    assert vfr.replay(LEDGER, threshold=0.3).runs == 3


def test_tombstone_for_format_2_run_fails_verification():
    restore_ledger(FORMAT_1_LEDGER)
    run_erase("waiting")
    tombstone = entry_file(12).read_text()
    remove_ledger()
    add_runs("waiting")
    forge_ledger((read_stored_entry(1), "waiting", 1, "owes"), (tombstone, "waiting", 2, "gone"))
    entry_file(1).unlink(), get_text_file(1).unlink()
    assert "LEDGER-04" in get_failed_rules()


# Terms that nothing else in an erased Track repeats or depends on. Only the ledger's digests protect them.
UNCONSTRAINED_TERMS = {
    *("checkers-1", "checkers-2", "checkers-3", "review-1-by", "review-1-role", "erasure-2"),
    *("endedAtTime", "storedAt", "textDigest", "commitment", "responseCode", "textApart"),
}


@pytest.mark.directory_only
@parametrize_stride
def test_decision_relevant_mutations_of_erased_run_fail_verification(tmp_path, every):
    vfr.record(RUN, policy=POLICY, ledger=LEDGER)
    run_erase("batch-17")
    policy, erased_track = vfr.load_policy(POLICY), vfr.Ledger(LEDGER).status("batch-17").track
    assert vfr.verify(erased_track, policy=policy)
    mutants = list(generate_mutants(erased_track.turtle, tmp_path, every))
    undetected_mutations = {mutation for mutation, path in mutants if vfr.verify(path, policy=policy)}
    unexpected_terms = {
        (subject, predicate)
        for subject, predicate, _ in undetected_mutations
        if not (predicate in UNCONSTRAINED_TERMS or subject.endswith(tuple(UNCONSTRAINED_TERMS)))
    }
    advisory_terms = {("guard-tone_guard-result", "outcome")}  # which no gate reads
    assert unexpected_terms == advisory_terms & {
        (subject, predicate) for (subject, predicate, _), _ in mutants
    }
    assert {subject for subject, predicate, _ in undetected_mutations if predicate == "textApart"} <= {
        *("source-1", "output", "call-confidence", "guard-tone_guard-result")
    }


@pytest.mark.directory_only
def test_erasure_forged_inside_literal_fails_verification():
    add_runs("a")
    name = "r\nrun:erasure-3 a vfr:Erasure ;\n"
    vfr.Ledger(LEDGER).review("a", "GATE-02", by=name, approved=True, rationale=".")
    forged_entry = replace_once(entry_file(2).read_text(), json.dumps(name), f'"""{name}"""')
    forge_ledger((read_stored_entry(1)[0], "a", 1, "owes"), (forged_entry, "a", 2, "open"))
    assert (get_failed_rules(), run_cli("status", LEDGER, "a").exit_code) == ({"TEXT-01"}, 1)
