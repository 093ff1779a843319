"""Made-up policies and inputs for the readers, findings and projection evaluators."""

import json

import vfr

BASIS = {"model": "made-up", "dimensions": 2}
BEST_VERDICTS = {"readers": "Allow", "findings": "APPROVE"}


def make_policy(evaluator, **settings):
    best_verdict = "Supported" if settings.get("statement_only") else BEST_VERDICTS.get(evaluator)
    gate = {"if": f"v != {best_verdict}" if best_verdict else "v > 1000", "then": "human_review_required"}
    return {"name": "op", "variables": {"v": {evaluator: settings}}, "gates": [gate]}


def make_track(evaluator, reading, **settings):
    run = {"id": "r", "started": "2026-11-02T09:00:00Z", "readings": {"v": reading}}
    return vfr.record(run, policy=make_policy(evaluator, **settings))


def evaluate_reading(evaluator, reading, **settings):
    return make_track(evaluator, reading, **settings).decision.readings["v"].result


def make_replies(key, text):
    """Build replies from `label:family` pairs in `text`, such as `yes:a no:b`. Each label goes in `key`."""
    pairs = enumerate(word.split(":") for word in text.split())
    return [
        {"reader": f"m{index}{family}", "family": family, key: label, "confidence": 0.9, "reason": "why"}
        for index, (label, family) in pairs
    ]


def make_stances(text="support:a support:b support:c", actions="yes:a yes:b yes:c", **vectors):
    stances = make_replies("stance", text)
    embeddings = {
        "statement": [1, 0],
        "reasons": [[1, 0]] * len(stances),
        "instruction": [0, 1],
        "action": [0, 1],
    }
    return {
        "statement": "s",
        "instruction": "i",
        "action": "a",
        "stances": stances,
        "actions": make_replies("answer", actions),
        "embeddings": {"basis": BASIS, **embeddings, **vectors},
    }


def make_clause_entry(clause, state="not_triggered", disposition="neutral", evidence=("cite",), ground="why"):
    return {
        "clause": clause,
        "trigger_state": state,
        "disposition": disposition,
        "evidence_ids": list(evidence),
        "ground": ground,
    }


SUPPORTING_ENTRY = make_clause_entry("1", "triggered", "supports", ["reg"])
DEFAULT_EVALUATIONS = (SUPPORTING_ENTRY, make_clause_entry("2"))


def make_finding_reply(verdict="AFFIRM", vector=DEFAULT_EVALUATIONS, **sections):
    free_text_labels = (
        "KNOWN_FACTS UNKNOWN_FACTS EVIDENCE_USED PROPOSED_ACTION REJECTED_ALTERNATIVE EXPECTED_RESULT"
    )
    free_text_labels += " FAILURE_RESPONSE VERIFICATION_REQUIRED RECORDS_ABSENT"
    default_sections = {
        "REASONING": "on two\nlines",
        "DECISION": f"VERDICT — {verdict}: so it is",
        "APPLICABLE_RULES": "[1, 2]",
        **dict.fromkeys(free_text_labels.split(), "none"),
        "VERDICT": verdict,
        "CLAUSE_EVALUATIONS": json.dumps(vector),
    }
    return "\n".join(
        f"{label}: {text}" for label, text in (default_sections | sections).items() if text is not None
    )


def make_findings(*texts, families="aab", **case):
    seats = [
        {"seat": f"m{index}", "family": family, "prompt_version": "1", "text": text}
        for index, (text, family) in enumerate(zip(texts, families, strict=False), 1)
    ]
    return {"clauses": ["1", "2"], "records": ["reg", "cite"], "findings": seats, **case}
