"""Made-up runs that together cover every cause and every term of a Track.

`python tests/formats/samples.py DIRECTORY` writes them in the current format.
Samples of a released format are never regenerated: later releases must verify them unchanged.
"""

import json
import sys
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).parents[1]))

import json_refunds
import refunds
from evaluator_inputs import (
    BASIS,
    SUPPORTING_ENTRY,
    make_clause_entry,
    make_finding_reply,
    make_findings,
    make_policy,
    make_stances,
)

import vfr

STARTED, EVENT_TIME = "2026-11-02T09:00:00Z", "2026-11-02T10:00:00Z"
RULESET = "1. The vendor is registered.\n2. No sanction applies."


def make_completion(content, finish="stop", **message):
    content = content if isinstance(content, str | None) else json.dumps(content)
    return json.dumps({"choices": [{"message": {"content": content, **message}, "finish_reason": finish}]})


def add_json_fields(response, **fields):
    return json.dumps(json.loads(response) | fields)


def make_call(seat, task, case, response, **extra_fields):
    prompt = f"<case>\n{json.dumps(case)}\n</case>"
    messages = [{"role": "system", "content": "Judge."}, {"role": "user", "content": prompt}]
    choices = json.loads(response).get("choices") if (response or "").startswith("{") else None
    return {
        "seat": seat,
        "family": "a",
        "model": "made-up",
        "task": task,
        "prompt": f"vfr/{task}",
        "prompt_version": "1",
        "service": {"url": "http://models.example/v1"},
        "request": json.dumps({"model": "made-up", "messages": messages}),
        "status": "200",
        "response": response,
        "finish_reason": choices[0]["finish_reason"] if choices else None,
        "started": STARTED,
        "ended": STARTED,
    } | extra_fields


def make_single_gate_policy(variables, condition, then="human_review_required", **extra_fields):
    return {"name": "op", "variables": variables, "gates": [{"if": condition, "then": then}], **extra_fields}


def make_unknown_readings():
    number, metric = {"type": "number", "min": 0, "max": 1}, {"metric": "dissent-fraction"}
    projection = {"projection": {"basis": BASIS | {"revision": "r1"}, "weights": [1, 0]}}
    basis = projection["projection"]["basis"]
    failed_call = {"service": "scorer", "request": "{}", "status": 503, "error": "unavailable"}
    cases = {
        "missing": (number, None),
        "not_a_number": (number, "high"),
        "out_of_range": (number, 2),
        "not_boolean": ({"type": "boolean"}, "yes"),
        "not_in_set": ({"values": ["low", "high"]}, "medium"),
        "failed_call": (number, {"call": failed_call}),
        "no_facts": (metric, {"answers": []}),
        "allowed_empty": (metric | {"allow_empty": True}, {"answers": []}),
        "consensus_disagreement": (
            metric | {"checkers": ["a", "b"]},
            {"answers": [[True]], "checkers": ["a"]},
        ),
        "inadmissible": ({"metric": "strict-quorum-undecodable"}, {"answers": [[True, True]]}),
        "claimed": (metric, {"answers": [[True, False]], "reasons": [[None, "It is wrong."]], "value": 0.5}),
        "long": ({"type": "number"}, 1e-30),
        "other_basis": (projection, {"basis": BASIS | {"model": "other"}, "vector": [1, 0]}),
        "bad_vector": (projection, {"basis": basis, "vector": [1, "x"]}),
    }
    variables = {name: variable for name, (variable, _) in cases.items()}
    extra_fields = {
        "version": "2",
        "effective_from": "2026-01-01",
        "frames": ["invoice-rules"],
        "guards": {"pre_run": ["input-guard"]},
        "advisory_guards": ["input-guard"],
        "track": {"retain_for": "7_years", "include": ["readings"]},
    }
    run = {
        "readings": {name: reading for name, (_, reading) in cases.items()},
        "sources": [{"uri": "https://records.example/17"}],
        "error": "TimeoutError",
    }
    return make_single_gate_policy(
        variables, "missing < 0.8 or consensus_disagreement > 0.25", **extra_fields
    ), run


def make_unusable_replies():
    valid_reply = {"reason": "So it says.", "answer": "agree"}
    replies = [
        (None, {"status": None, "error": "timed out", "attempts": 3}),
        (None, {"status": "503"}),
        ("Too  many\nrequests", {"status": "429"}),
        ("<html>", {}),
        (make_completion(None, refusal="No."), {}),
        (make_completion(valid_reply, "length"), {}),
        (make_completion(valid_reply, "tool_calls"), {}),
        (make_completion(" "), {}),
        (make_completion("I agree."), {}),
        (make_completion({"answer": "agree"}), {}),
        (make_completion(valid_reply | {"answer": "maybe"}), {}),
        (make_completion(json.dumps(valid_reply) * 2), {}),
        (make_completion(f"<think>{json.dumps(valid_reply)}"), {}),
        (make_completion(f"I disagree. {json.dumps(valid_reply)}"), {}),
        ('{"error": {"code": 502}}', {}),
    ]
    return make_fact_sample([(make_completion(valid_reply), {})], replies)


def make_loose_replies():
    reply_content = '{"Reason": "So it says.", "answer": "Agree", "extra": 1}'
    replies = [
        make_completion(f"<think>Hm.</think>{reply_content}"),
        make_completion(f"Hm.</think>Here:\n```JSON\n{reply_content}\n```"),
        make_completion(None, "tool_calls", tool_calls=[{"function": {"arguments": reply_content}}]),
        make_completion(None).replace(
            "null", json.dumps([{"type": "thinking"}, {"type": "text", "text": reply_content}])
        ),
    ]
    return make_fact_sample([(reply, {}) for reply in replies], [])


def make_truncated_prompts():
    valid_reply = {"reason": "So it says.", "answer": "agree"}
    complete_reply, *truncated_replies = (
        (add_json_fields(make_completion(valid_reply), usage=usage), {})
        for usage in (
            {"prompt_tokens": 300, "prompt_tokens_details": {"cached_tokens": 800}},
            {"prompt_tokens": 300},
            {"prompt_tokens": 1024},
        )
    )
    return make_fact_sample([complete_reply], truncated_replies, context="kettle " * 700)


def make_fact_sample(agreeing_replies, unusable_replies, **case):
    """Return a policy and a run with one checker, and one fact for each (response, call fields) pair."""
    replies = agreeing_replies + unusable_replies
    facts = [f"fact {number}" for number in range(len(replies))]
    reading = {
        "checkers": ["m1"],
        "facts": facts,
        "answers": [[True]] * len(agreeing_replies) + [["absent"]] * len(unusable_replies),
        "reasons": [["So it says."]] * len(agreeing_replies) + [[None]] * len(unusable_replies),
        "calls": [
            make_call("m1", "fact", case | {"fact": fact}, response, fact=fact, **extra_fields)
            for fact, (response, extra_fields) in zip(facts, replies, strict=True)
        ],
    }
    return make_single_gate_policy({"v": {"metric": "dissent-fraction"}}, "v > 0.25"), {
        "readings": {"v": reading}
    }


def make_invalid_findings():
    second_clause = make_clause_entry("2")
    texts = [
        make_finding_reply(),
        make_finding_reply("DENY", (SUPPORTING_ENTRY, make_clause_entry("2", "triggered", "defeats"))),
        make_finding_reply("AFFIRM", (make_clause_entry("1"), second_clause)),
        make_finding_reply(REASONING=None, KNOWN_FACTS="", UNKNOWN_FACTS="a\nUNKNOWN_FACTS: b")
        + "\nREASONING: late",
        make_finding_reply(DECISION="AFFIRM", VERDICT="MAYBE, " + "or not " * 9, APPLICABLE_RULES="1 and 2"),
        make_finding_reply(VERDICT="DENY", APPLICABLE_RULES="[true, 9] and more"),
        make_finding_reply(vector=[1, SUPPORTING_ENTRY, SUPPORTING_ENTRY, {"clause": None, "mood": "é"}]),
        make_finding_reply(
            vector=[
                make_clause_entry("1", "on", "helps", ["other"], 1),
                second_clause | {"evidence_ids": "reg"},
                make_clause_entry("3"),
            ]
        ),
        make_finding_reply(
            vector=[make_clause_entry("1", evidence=[f"r{n}" for n in range(25)]), second_clause],
            CLAUSE_EVALUATIONS="{",
        ),
        make_finding_reply(
            vector=[make_clause_entry("1", evidence=[f"r{n}" for n in range(25)]), second_clause]
        ),
        None,
    ]
    reading = make_findings(*texts, families="aabbccddeef", question="May we pay?", artifact="Invoice 17")
    reading["findings"][1]["seat"] = "m1"
    return make_policy("findings"), {"readings": {"v": reading}}


def make_advised_findings():
    case = {"question": None, "ruleset": RULESET, "artifact": None}
    case |= {"clauses": ["1", "2"], "records": ["reg", "cite"]}
    defect = {"kind": "undefined_term", "severity": "high", "words": "registered"}
    defect |= {"problem": "It does not say where.", "fix": "Name the register."}
    reading = make_findings(make_finding_reply(), None, families="aa", ruleset=RULESET)
    for seat in reading["findings"]:
        seat["prompt_version"] = "vfr/finding@1"
    reading["calls"] = [
        make_call("m1", "finding", case, make_completion(make_finding_reply())),
        make_call("m2", "finding", case, make_completion("REASONING:", "length")),
    ]
    reading["advice"] = [
        make_call(seat, "advice", {"ruleset": RULESET}, make_completion({"defects": [reported_defect]}))
        for seat, reported_defect in (("m1", defect), ("m2", {"kind": "other"}))
    ]
    return make_policy("findings"), {"readings": {"v": reading}}


def make_single_model_findings():
    case = dict.fromkeys(("question", "ruleset", "artifact")) | {
        "clauses": ["1", "2"],
        "records": ["reg", "cite"],
    }
    reading = make_findings(make_finding_reply(), make_finding_reply(), make_finding_reply(), families="abc")
    response = add_json_fields(make_completion(make_finding_reply()), model="only")
    reading["calls"] = [
        make_call(finding["seat"], "finding", case, response, family=finding["family"])
        for finding in reading["findings"]
    ]
    for seat in reading["findings"]:
        seat |= {"prompt_version": "vfr/finding@1", "family": "a+b+c"}
    return make_policy("findings"), {"readings": {"v": reading}}


def make_invalid_stances():
    reading = make_stances("support:a maybe:b support:c refute:c support:d", "yes:a sure:b", action=None)
    reading["documents"] = [{"id": "d1", "origin": "wire-a"}]
    reading["stances"][0]["cites"] = ["d1", "d9"]
    reading["stances"][2] |= {"confidence": "high", "cites": "d1"}
    reading["embeddings"]["reasons"] = [[1, 0], [1, 0], [1, 0], None, [0, 1]]
    corrections = {"m0a": [[0, 0], [1, 0.8]]}
    return make_policy("readers", min_reason_score=None, corrections=corrections), {
        "readings": {"v": reading}
    }


def make_reader_calls():
    reply_content = {"reason": "So it says.", "stance": "support", "confidence": 0.9, "cites": []}
    case = {"statement": "s", "documents": []}
    reading = {
        "statement": "s",
        "documents": [],
        "stances": [{"reader": "m1", "family": "a", **reply_content}, {"reader": "m2", "family": "a"}],
        "calls": [
            make_call("m1", "stance", case, make_completion(reply_content)),
            make_call("m2", "stance", case, make_completion(reply_content | {"reason": 1})),
        ],
    }
    return make_policy("readers", statement_only=True, min_subject_score=None), {"readings": {"v": reading}}


def make_contradicted_answers():
    fact_call = make_call(
        "m1", "fact", {"fact": "f"}, make_completion({"reason": "No.", "answer": "disagree"}), fact="f"
    )
    reading = {"checkers": ["m1"], "facts": ["f"], "answers": [[True]], "calls": [fact_call]}
    return make_single_gate_policy({"v": {"metric": "dissent-fraction"}}, "v > 0.25"), {
        "readings": {"v": reading}
    }


def make_contradicted_value():
    reading = {"value": 1, "call": {"service": "scorer", "response": {"v": 0}}}
    return make_single_gate_policy({"v": {"type": "number"}}, "v < 0.8"), {"readings": {"v": reading}}


def make_call_without_response():
    fact_call = make_call("m1", "fact", {"fact": "f"}, None, fact="f", status=None)
    reading = {"checkers": ["m1"], "facts": ["f"], "answers": [["absent"]], "calls": [fact_call]}
    return make_single_gate_policy({"v": {"metric": "dissent-fraction"}}, "v > 0.25"), {
        "readings": {"v": reading}
    }


def make_software_review():
    review = {
        "gates": ["GATE-01"],
        "by": "triage-bot",
        "approved": True,
        "rationale": "Fine.",
        "at": EVENT_TIME,
    }
    review |= {"software": True, "on_behalf_of": "legal"}
    extra_fields = {"obligations": {"legal_sign_off": {"by": "person"}}}
    run = {"readings": {"v": 0.5}, "reviews": [review]}
    return make_single_gate_policy(
        {"v": {"type": "number"}}, "v < 0.8", "legal_sign_off", **extra_fields
    ), run


def make_scored_answers():
    variables = {name: {"metric": "dissent-fraction", "cutoffs": {"a": 0.5}} for name in ("v", "w")}
    scored_reading = {
        "answers": [[None, None]],
        "checkers": ["a", "b"],
        "scores": [[0.7, 2]],
        "cutoffs": {"b": 4},
    }
    readings = {"v": scored_reading, "w": {"answers": [[True]], "checkers": ["a"]}}
    return make_single_gate_policy(variables, "v > 0.25 or w > 0.25"), {"readings": readings}


def make_weighted_answers():
    weights = {"model a": {"disagree": 3, "cannot_tell": 1}, "b": {"disagree": 1, "cannot_tell": 0.5}}
    variables = {name: {"metric": "weighted-dissent", "weights": weights} for name in ("v", "w")}
    promise = {"max_wrongful": 0.1, "confidence": 0.9, "fitted_until": STARTED, "evidence": "Made up."}
    readings = {
        "v": {"answers": [[False, "absent", None], [True, False, True]], "checkers": ["model a", "c", "b"]},
        "w": {"answers": [[True]], "checkers": ["b"]},
    }
    return make_single_gate_policy(variables, "v > 0.25 or w > 0.25", promise=promise), {"readings": readings}


def make_uncounted_reviews():
    policy = refunds.make_policy(signed=None)
    policy["obligations"]["human_review_required"] = {"signed": True}
    review_fields = {
        "gates": ["GATE-01"],
        "approved": True,
        "rationale": "Seen.",
        "role": "finance",
        "at": EVENT_TIME,
    }
    reviews = [
        {"by": "agent-1"},
        {"by": "reviewer-1", "role": None},
        {"by": "reviewer-1", "gates": ["GATE-02"], "edit": "Nothing is owed."},
        {"by": "reviewer-1", "gates": ["GATE-01", "GATE-02"], "edit": refunds.EDIT},
        {"by": "reviewer-1", "after_edits": 1},
        {"by": "reviewer-2"},
    ]
    return policy, refunds.make_run(
        "uncounted-reviews", True, reviews=[review_fields | review for review in reviews]
    )


def make_refused_edits():
    output = json_refunds.make_refund(150)
    return json_refunds.POLICY, json_refunds.make_run(output, *json_refunds.make_refused_edits())


def make_schema_violation():
    return json_refunds.POLICY, json_refunds.make_run({"order": 17, "amount": 50})


def make_contradicted_output():
    output = json_refunds.make_refund(50000)
    return json_refunds.POLICY, json_refunds.make_run(output, amount=5)


SAMPLES = {
    "refused-edits": make_refused_edits,
    "schema-violation": make_schema_violation,
    "scored-answers": make_scored_answers,
    "weighted-answers": make_weighted_answers,
    "uncounted-reviews": make_uncounted_reviews,
    "unknown-readings": make_unknown_readings,
    "unusable-replies": make_unusable_replies,
    "loose-replies": make_loose_replies,
    "cut-prompts": make_truncated_prompts,
    "one-model": make_single_model_findings,
    "invalid-findings": make_invalid_findings,
    "advised-findings": make_advised_findings,
    "invalid-stances": make_invalid_stances,
    "asked-readers": make_reader_calls,
    # These record a breach, so each name starts with the id of the violated rule.
    "READ-02-contradicted-answers": make_contradicted_answers,
    "READ-02-contradicted-value": make_contradicted_value,
    "READ-03-contradicted-output": make_contradicted_output,
    "READ-01-call-without-response": make_call_without_response,
    "OBL-02-software-review": make_software_review,
}
LEDGER_POLICY = make_single_gate_policy({"confidence": {"type": "number"}}, "confidence < 0.8")


def make_sample(name):
    """Return the policy and the run of the sample `name`."""
    policy, run = SAMPLES[name]()
    return policy, {"started": STARTED, **run, "id": name}


def fill_ledger(directory):
    """Record runs that are waiting, cleared, reviewed, rejected, executed and withheld."""
    ledger = vfr.Ledger(directory)
    for id in ("waiting", "cleared", "reviewed", "rejected", "executed", "withheld"):
        run = {"id": id, "started": STARTED, "readings": {"confidence": 0.9 if id == "cleared" else 0.5}}
        vfr.record(run | {"output": vfr.Artifact.of(id, "summary")}, policy=LEDGER_POLICY, ledger=directory)
    for id in ("reviewed", "rejected", "executed"):
        ledger.review(
            id, "GATE-01", by="reviewer-7", approved=id != "rejected", rationale="Seen.", at=EVENT_TIME
        )
    ledger.close("executed", "executed", output="executed", at=EVENT_TIME)
    ledger.close("withheld", "noOp", reason="Withdrawn.", at=EVENT_TIME)
    add_later_events(ledger, directory)
    return ledger


def add_later_events(ledger, directory):
    """Add the events that format 2 introduced."""
    ledger.release("reviewed", output="reviewed")
    ledger.review("reviewed", "GATE-01", by="reviewer-8", approved=False, rationale="Too late.")
    extra_fields = {"author": "drafter-2", "supersedes": "rejected", "tags": {"ticket": "T-17"}}
    with (
        suppress(TimeoutError),
        vfr.OpenRun(LEDGER_POLICY, id="second-try", ledger=directory, **extra_fields) as run,
    ):
        run.reading("confidence", 0.9, call={"service": "https://scorer.example/?key=made-up"})
        run.output("The summary.", keep=True)
        assert run.may_go_out
        raise TimeoutError
    ledger.erase("withheld", by="privacy-desk", reason="Request 14")


def fill_reviewed_ledger(directory):
    """Record two runs with a signed edit, uncounted reviews, a passkey and a spot check. Erase one."""
    ledger, passkey = vfr.Ledger(directory), refunds.Passkey()
    review_fields = {"approved": True, "rationale": "Seen.", "role": "finance"}
    with TemporaryDirectory() as key_directory:
        key, _ = vfr.keygen(Path(key_directory, "reviewer-1"))
        for id in ("kept", "erased"):
            vfr.record(refunds.make_run(id), policy=refunds.make_policy(), ledger=directory)
            ledger.review(id, "GATE-01", by="agent-1", **review_fields)
            ledger.review(id, "GATE-01", by="reviewer-1", key=key, edit=refunds.EDIT, **review_fields)
            second_review = {"by": "reviewer-2", "output": refunds.EDIT, **review_fields}
            ledger.review(
                id,
                "GATE-01",
                signature=passkey.sign_statement(ledger.statement(id, "GATE-01", **second_review)),
                **second_review,
            )
            ledger.close(id, "executed", output=refunds.EDIT)
            ledger.spot_check(id, by="reviewer-1", key=key, **review_fields)
    ledger.erase("erased", by="privacy-desk", reason="Request 15")
    Path(directory, ".lock").unlink()


def fill_json_ledger(directory):
    """Record two copies of each run with a JSON output, and erase one copy."""
    outputs = {
        "cleared": json_refunds.make_refund(Decimal("0.1234567890123456789012345")),
        "invalid": {"order": 17, "amount": "fifty"},
    }
    for suffix in ("kept", "erased"):
        ledger = json_refunds.record_edit_chain(directory, f"chain-{suffix}")
        for name, output in outputs.items():
            run = json_refunds.make_run(output, id=f"{name}-{suffix}", amount=output["amount"])
            vfr.record(run, policy=json_refunds.POLICY, ledger=directory)
        ledger.release(f"cleared-{suffix}", output=outputs["cleared"])
    ledger.erase([f"{name}-erased" for name in ("chain", *outputs)], by="privacy-desk", reason="Request 16")
    Path(directory, ".lock").unlink()


def write_samples(directory):
    fill_json_ledger(directory / "json-ledger")
    fill_reviewed_ledger(directory / "reviewed-ledger")
    for name in SAMPLES:
        policy, run = make_sample(name)
        vfr.record(run, policy=policy, to=directory / f"{name}.ttl")
    private_key_path, _ = vfr.keygen(directory / "signed-ledger")
    (directory / "signed-ledger.checkpoint").write_text(
        fill_ledger(directory / "signed-ledger").checkpoint(private_key_path)
    )
    private_key_path.unlink()
    (directory / "signed-ledger" / ".lock").unlink()


if __name__ == "__main__":
    write_samples(Path(sys.argv[1]))
