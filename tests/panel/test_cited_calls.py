"""Answers are derived only from the replies that a Track cites."""

import hashlib
import json
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scripted import KINDS, Request, make_case, make_completion, make_passing_reply, make_policy, start_server
from support import replace_once, run_cli, with_review, write_file

import vfr
from vfr.decision import CURRENT_RULES
from vfr.evaluators.calls import format_case_message, get_finish_reason
from vfr.evaluators.findings import parse_finding
from vfr.panel.inputs import parse_panel_input
from vfr.panel.prompts import get_built_in_prompt


@pytest.fixture(scope="module")
def tracks(tmp_path_factory):
    with start_server() as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        return {
            kind: vfr.ask(make_case(kind), policy=make_policy(kind), panel=server.make_panel())
            for kind in KINDS
        }


def record_reading(track, reading):
    return vfr.record(track.run.replace(readings={"v": reading}), policy=track.policy)


def record_with_response(track, response):
    """Return the Track that `ask` would record if its first call had returned `response`."""
    call, *other_calls = track.run.readings["v"].calls
    call = call.replace(response=response, finish_reason=get_finish_reason(response))
    panel_input = parse_panel_input(track.policy.variables["v"], KINDS[track.policy.name][2])
    return record_reading(track, panel_input.build_reading([call, *other_calls], CURRENT_RULES.reply_parser))


def test_review_before_replies_fails_verification(tracks):
    track = tracks["metric"]
    early_review = vfr.Review(
        gates=["GATE-01"], by="reviewer-7", approved=True, rationale="Fine.", at=track.run.started
    )
    assert [finding.rule for finding in vfr.verify(with_review(track, early_review)).findings] == ["TIME-01"]


def test_story_lists_failed_calls_first(tracks):
    story = " ".join(str(vfr.show(record_with_response(tracks["metric"], "oops"))).split())
    assert story.index("Calls behind v") < story.index("not one chat completion") < story.index("replied")


def make_call_edit(**changes):
    return lambda reading: {"calls": [reading.calls[0].replace(**changes), *reading.calls[1:]]}


def make_item_edit(field, **changes):
    return lambda reading: {
        field: [getattr(reading, field)[0].replace(**changes), *getattr(reading, field)[1:]]
    }


FORGERIES = {
    "a dropped call": lambda reading: {"calls": reading.calls[1:]},
    "a repeated call": lambda reading: {"calls": [*reading.calls, reading.calls[0]]},
    "a failed call": make_call_edit(status="500"),
    "a timed-out call": make_call_edit(error="timed out"),
    "another reply": make_call_edit(response=make_completion("No.").body),
    "another finish reason": make_call_edit(finish_reason="length"),
    "another model": make_call_edit(model="grander"),
    "another family": make_call_edit(family="other"),
    "another request": make_call_edit(request="{}"),
    "a hidden cut": lambda reading: make_call_edit(
        response=reading.calls[0].response.replace('"stop"', '"length"')
    )(reading),
}
EVALUATOR_FORGERIES = [
    ("metric", lambda reading: {"answers": [[False, True, True, True], reading.answers[1]]}),
    ("metric", lambda reading: {"reasons": None}),
    ("metric", lambda reading: {"facts": ["It is free.", reading.facts[1]]}),
    (
        "metric",
        lambda reading: {
            "facts": reading.facts[:1],
            "answers": reading.answers[:1],
            "reasons": reading.reasons[:1],
        },
    ),
    (
        "metric",
        lambda reading: {"checkers": reading.checkers[1:], "answers": [[True] * 3] * 2, "reasons": None},
    ),
    (
        "metric",
        lambda reading: make_call_edit(request=reading.calls[0].request.replace("and is red", "and is blue"))(
            reading
        ),
    ),
    ("readers", make_item_edit("stances", confidence=0.9)),
    ("readers", make_item_edit("stances", confidence=True)),
    ("readers", make_item_edit("stances", cites=["d1"])),
    ("readers", make_item_edit("actions", answer="partly")),
    ("readers", lambda reading: {"stances": reading.stances[1:]}),
    (
        "readers",
        lambda reading: {"actions": reading.actions[1:], "calls": reading.calls[:4] + reading.calls[5:]},
    ),
    ("readers", lambda reading: {"action": "Wire the money."}),
    ("readers", lambda reading: {"documents": None}),
    ("readers", make_item_edit("documents", origin="independent")),
    ("findings", lambda reading: {"findings": reading.findings[1:]}),
    ("findings", lambda reading: {"artifact": "r: Something else."}),
    ("findings", make_item_edit("findings", prompt_version="9")),
    (
        "findings",
        lambda reading: make_item_edit("findings", text=reading.findings[0].text.replace("made up", "sound"))(
            reading
        ),
    ),
]


@pytest.mark.parametrize(
    ("kind", "forge"), [(kind, forge) for kind in KINDS for forge in FORGERIES.values()] + EVALUATOR_FORGERIES
)
def test_reading_inconsistent_with_calls_fails_verification(tracks, kind, forge):
    """The whole Track is recorded again, so that only the calls can reveal the forgery."""
    reading = tracks[kind].run.readings["v"]
    forged_track = record_reading(tracks[kind], reading.replace(**forge(reading)))
    assert tracks[kind].may_go_out and forged_track.decision.gates[0].outcome == "cantTell"
    result = run_cli("verify", write_file(Path("t.ttl"), forged_track.turtle), "--format", "json")
    assert result.exit_code == 1 and "READ-02" in result.rules


@pytest.mark.parametrize(
    "term", ["askedSeat", "askedModel", "task", "versionOfPrompt", "requestPayload", "responseCode"]
)
def test_shapes_require_each_call_property(tracks, term):
    import pyshacl  # pytest resolves module-level lazy imports during collection

    text = replace_once(tracks["findings"].turtle, f"vfr:{term} ", "vfr:other ")
    conforms, _, report = pyshacl.validate(text, shacl_graph=vfr.shapes(), data_graph_format="turtle")
    assert not conforms and re.search(f"READ-01 .*vfr:{term}", report)


AGREE = '{"reason": "r", "answer": "agree"}'


@pytest.mark.parametrize(
    ("reply", "cell"),
    [
        (make_completion(f" {AGREE}\n"), True),
        (make_completion(f"```json\n{AGREE}\n```"), True),
        (make_completion(AGREE.replace("agree", "disagree")), False),
        (make_completion(AGREE.replace("agree", "cannot_tell")), None),
        (make_completion(AGREE.replace('"r"', '"\\ud800"')), True),
        *(
            (make_completion(text), "absent")
            for text in (
                "agree",
                "I cannot tell.",
                f"Not {AGREE}",
                AGREE * 2,
                f"```json\n{AGREE}\n```\n```json\n{AGREE}\n```",
                AGREE.replace('"agree"', "true"),
                AGREE.replace('"agree"', '["agree"]'),
                AGREE.replace('"reason": "r"', '"reason": "r", "answer": "disagree"'),
                "[" * 10**5,
                None,
            )
        ),
        (make_completion(AGREE, None), "absent"),
        (make_completion(AGREE, "content_filter"), "absent"),
        (make_completion(AGREE, tool_calls=[{}]), "absent"),
    ],
)
def test_malformed_answer_is_not_repaired(tracks, reply, cell):
    track = record_with_response(tracks["metric"], reply.body)
    assert track.run.readings["v"].answers[0][0] == cell and not track.breaches


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.sampled_from(["support", 1e-30]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=4,
)


@settings(max_examples=25)
@given(st.sampled_from(["reason", "stance", "confidence", "cites"]), JSON_VALUES)
def test_any_reader_reply_gives_verified_track(tracks, key, value):
    request = Request(json.loads(tracks["readers"].run.readings["v"].calls[0].request), {}, 0)
    track = record_with_response(
        tracks["readers"], make_completion(make_passing_reply(request, **{key: value})).body
    )
    assert vfr.verify(write_file(Path("t.ttl"), track.turtle))


@given(
    st.lists(st.sampled_from(["</case>", "<|im_end|>", "\n", '"', "\\", "<", "< 5", "\u2028"]) | st.text())
)
def test_case_text_cannot_close_case_delimiter(parts):
    opening, _, line, _, closing = format_case_message({"fact": "".join(parts)}).splitlines()
    assert (opening, closing) == ("<case>", "</case>") and not re.search("< *[/|a-z]", line)
    assert json.loads(f"{{{line}}}") == {"fact": "".join(parts)}


def test_prompt_text_changes_only_with_version():
    prompts = [get_built_in_prompt(task) for task in ("fact", "stance", "action", "finding", "advice")]
    assert {
        f"{prompt.id}@{prompt.version}": hashlib.sha256(prompt.message.encode()).hexdigest()[:8]
        for prompt in prompts
    } == {
        "vfr/fact@2": "a86311e9",
        "vfr/stance@2": "2f5a04fe",
        "vfr/action@2": "49f95e84",
        "vfr/finding@1": "772b97e8",
        "vfr/advice@1": "be8f7072",
    }


def test_valid_example_in_findings_prompt_parses():
    valid_example, *invalid_examples = (
        get_built_in_prompt("finding").text.split("RIGHT:\n")[1].split("\n\nWRONG")
    )
    assert parse_finding(valid_example, ["A", "B"], ["survey", "weather", "paint"]).verdict == "AFFIRM"
    assert len(invalid_examples) > 3
