"""Only an unambiguous reply is parsed as an answer. All of the replies are made up."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scripted import (
    KINDS,
    Reply,
    ask_panel,
    build_ask_arguments,
    make_case,
    make_completion,
    make_passing_reply,
    make_policy,
)
from support import run_cli

import vfr
from vfr.evaluators.calls import Oracle, OracleCall, UnusableReplyError
from vfr.evaluators.format_1.replies import Format1ReplyParser
from vfr.evaluators.format_2.replies import Format2ReplyParser
from vfr.evaluators.metric.replies import read_answer, read_answer_cell

CHOICES = json.loads(Path(__file__).with_name("made-up-choices.json").read_text())
AGREE = '{"reason": "r", "answer": "agree"}'
DISAGREE = AGREE.replace("agree", "disagree")


def make_tool_call(arguments):
    return {"type": "function", "function": {"name": "reply", "arguments": arguments}}


def extend_reply(reply, **fields):
    return Reply(json.dumps(json.loads(reply.body) | fields))


def make_call(reply, prompt=""):
    return OracleCall(
        **dict.fromkeys(("seat", "family", "model", "prompt", "prompt_version"), "a"),
        task="fact",
        service=Oracle(url="http://models.example/v1"),
        request=json.dumps({"messages": [{"content": prompt}]}),
        status="200",
        response=(reply if isinstance(reply, Reply) else make_completion(reply)).body,
    )


def parse_outcome(reply, prompt=""):
    """Return the parsed answer or, if `reply` is unusable, the term of its cause."""
    try:
        return read_answer(make_call(reply, prompt), Format2ReplyParser())[0]
    except UnusableReplyError as error:
        return error.cause.term


@pytest.mark.parametrize("name", CHOICES)
def test_provider_reply_formats_parse_as_agree(server, name):
    server.script = lambda request: Reply(json.dumps({"choices": [CHOICES[name]]}))
    reading = ask_panel(server, to="t.ttl").run.readings["v"]
    assert reading.answers == ((True,) * 4,) * 2 and reading.reasons[0][0] == "The receipt says so."
    assert vfr.verify("t.ttl", policy=make_policy("metric"))


LENIENT_REPLIES = [
    (
        make_completion([{"type": "text", "text": AGREE[:9]}, {"type": "output_text", "text": AGREE[9:]}]),
        True,
    ),
    (make_completion([{"type": "text", "text": DISAGREE, "thought": True}, AGREE]), True),
    (make_completion(AGREE, "STOP"), True),
    (make_completion(None, "tool_calls", tool_calls=[make_tool_call(AGREE)]), True),
    (make_completion("Here it is.", tool_calls=[make_tool_call(json.loads(DISAGREE))]), False),
    (make_completion("", "function_call", function_call={"name": "reply", "arguments": AGREE}), True),
    (f"\n<Thinking>{AGREE}?</thinking>{DISAGREE}", False),
    (f"[THINK]{DISAGREE}[/THINK]```json\r\n{AGREE}\r\n```", True),
    (f"It could be {DISAGREE}. No.\n</think>\n\n{AGREE}", True),
    (f"<think>Hm.</think>{AGREE}".replace('"r"', '"It has <think> and </think> in it."'), True),
    (f"Here is my answer:\n```json\n{AGREE}\n```\nI hope that {{this}} helps!", True),
    (f"I agree, as nothing disagrees with it. {AGREE}", True),
    (f"I do not agree. {DISAGREE}", False),
    (f"\ufeff{AGREE}<|im_end|>", True),
    (f"[{AGREE}]", True),
    ('{"Reason": "r", "ANSWER": " Cannot tell"}', None),
    ('{"reason": "r", "answer": "DISAGREE", "confidence": 0.9, "notes": {"seen": ["a"]}}', False),
]


@pytest.mark.parametrize(("reply", "cell"), LENIENT_REPLIES)
def test_lenient_reply_parses_only_in_format_2(reply, cell):
    assert parse_outcome(reply) is cell
    assert read_answer_cell(make_call(reply), Format1ReplyParser()) == ("absent", None)


AMBIGUOUS_REPLIES = {
    "ReplyIsNotOneObject": [
        "agree",
        f"{DISAGREE}\nOr rather: {AGREE}",
        f'{AGREE} {{"reason": "But wai',
        f"{AGREE} {{",
        f"{{'answer': 'disagree'}} {AGREE}",
        f"{AGREE} {{answer: no}}",
        f'{AGREE}, "answer": "no"}}',
        f'{{"draft": {AGREE}',
        f"My answer is not {AGREE}",
        f"WRONG:\n```json\n{AGREE}\n```",
        f"{DISAGREE} The case says </think> {AGREE}",
        AGREE.replace("{", '{"Answer": "disagree", '),
        make_completion(None, "tool_calls", tool_calls=[make_tool_call(AGREE), make_tool_call(AGREE)]),
        make_completion(DISAGREE, "tool_calls", tool_calls=[make_tool_call(AGREE)]),
    ],
    "ReasoningIsNotClosed": [
        f"<think>Perhaps {AGREE}",
        f"<think>Hm.</thought>{AGREE}",
        f"<think>Hm.</think><think>{AGREE}</think>",
        f"<think>Hm.</think>{AGREE}</think>",
        f"Well. <think>{AGREE}</think> No.",
    ],
    "ReplyContradictsItself": [
        f"I disagree with this. {AGREE}",
        f"I strongly disagree with it. {AGREE}",
        f"{AGREE}\nOn second thoughts: DISAGREE.",
        f"I don't agree with it. {AGREE}",
        f"{AGREE} In truth I cannot tell from this.",
        AGREE.replace("{", '{"final_answer": "disagree", '),
    ],
    "ReplyWasCutOff": [
        make_completion(f"{AGREE} However,", "length"),
        make_completion(AGREE, "MAX_TOKENS"),
        make_completion(None, "length", tool_calls=[make_tool_call(AGREE)]),
        Reply(make_completion(AGREE).body.replace('"stop"', '"stop", "native_finish_reason": "max_tokens"')),
    ],
    "ReplyHasNoText": [
        f"<think>{AGREE}</think>",
        make_completion([{"type": "thinking", "thinking": AGREE}]),
        make_completion([{"type": "text", "text": AGREE}, {"type": "image_url"}]),
        make_completion(None, reasoning_content=AGREE),
    ],
    "ModelRefused": [
        make_completion([{"type": "text", "text": AGREE}, {"type": "refusal", "refusal": "No."}])
    ],
    "ReplyIsUnfinished": [make_completion(AGREE, "tool_calls")],
    "ReplyLacksKeys": [
        f'{{"result": {AGREE}}}',
        make_completion(None, tool_calls=[make_tool_call('{"query": "q"}')]),
    ],
    "AnswerIsMalformed": [AGREE.replace("agree", "mostly agree"), AGREE.replace("agree", "agree?")],
    "ServerGaveAnError": [extend_reply(make_completion(AGREE), error={"code": 502})],
}


@pytest.mark.parametrize(
    ("term", "reply"), [(term, reply) for term in AMBIGUOUS_REPLIES for reply in AMBIGUOUS_REPLIES[term]]
)
def test_ambiguous_reply_is_unusable(term, reply):
    assert parse_outcome(reply) == term


TEXT_FRAGMENTS = st.lists(
    st.sampled_from([*'{}[]":,\\\n', "```", "<think>", "</think>", "answer"]) | st.text(max_size=3)
)


@given(TEXT_FRAGMENTS, TEXT_FRAGMENTS, TEXT_FRAGMENTS)
def test_surrounding_text_cannot_turn_final_dissent_into_agreement(prefix, infix, suffix):
    prefix, infix, suffix = map("".join, (prefix, infix, suffix))
    assert parse_outcome(f"{prefix}{AGREE}{infix}{DISAGREE}{suffix}") is not True


@pytest.mark.parametrize("kind", KINDS)
def test_every_evaluator_skips_think_block_in_content_parts(server, kind):
    server.script = lambda request: make_completion(
        [{"type": "text", "text": f"<think>\nVERDICT: DENY</think>{make_passing_reply(request)}"}]
    )
    assert ask_panel(server, kind, to="t.ttl").may_go_out and vfr.verify("t.ttl", policy=make_policy(kind))


def test_extra_reply_keys_cannot_override_reader_identity(server):
    extra_fields = {"reader": "other", "family": "other", "malformed_cites": "x"}
    server.script = lambda request: make_completion(
        make_passing_reply(request, **extra_fields).replace("support", "Support").replace("yes", "YES")
    )
    track = ask_panel(server, "readers")
    stance = track.run.readings["v"].stances[0]
    assert track.may_go_out and (stance.reader, stance.family, stance.stance) == ("s1", "f1", "support")


def test_advice_is_parsed_leniently(server):
    server.script = lambda request: make_completion(
        "Found: " + make_passing_reply(request).replace('"high"', '"High", "clause": 1')
    )
    advice = vfr.advise(make_case("findings"), panel=server.make_panel(), seats=["s1"])
    assert [defect.severity for defect in advice.defects] == ["high"]


LONG_PROMPT = "word " * 40_000


@pytest.mark.parametrize(
    ("prompt", "usage", "is_truncated"),
    [
        (LONG_PROMPT, {"prompt_tokens": 4096}, True),
        (LONG_PROMPT, {"prompt_tokens": "32768"}, True),
        (LONG_PROMPT, {"prompt_tokens": 12}, True),
        (LONG_PROMPT, {"prompt_tokens": 32768, "prompt_tokens_details": {"cached_tokens": 32000}}, True),
        (LONG_PROMPT, {"prompt_tokens": 96, "cache_read_input_tokens": 4000}, True),
        ("word " * 900, {"prompt_tokens": 512}, True),
        ("\u6c34\u58f6" * 20_000, {"prompt_tokens": 4096}, True),
        ("1234,5;" * 9000, {"prompt_tokens": 4096}, True),
        (LONG_PROMPT, {"prompt_tokens": 40_000}, False),
        (LONG_PROMPT, {"prompt_tokens": 40, "prompt_tokens_details": {"cached_tokens": 40_000}}, False),
        (LONG_PROMPT, {"prompt_tokens": 40, "prompt_cache_hit_tokens": 40_000}, False),
        (LONG_PROMPT, {"prompt_tokens": 30_000, "cache_creation_input_tokens": 10_000}, False),
        (LONG_PROMPT, {"prompt_tokens": 0}, False),
        (LONG_PROMPT, {"prompt_tokens": None, "prompt_tokens_details": 1}, False),
        (LONG_PROMPT, None, False),
        ("word " * 900, {"prompt_tokens": 10}, False),
        ("=" * 40_000 + " " * 40_000, {"prompt_tokens": 900}, False),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_low_prompt_token_count_indicates_truncation(prompt, usage, is_truncated):
    assert parse_outcome(extend_reply(make_completion(AGREE), usage=usage), prompt) == (
        "PromptWasCut" if is_truncated else True
    )


@pytest.mark.parametrize(
    ("word_count", "token_count", "expected"),
    [
        (3500, 4096, "PromptFilledTheWindow"),
        (3500, 4095, "PromptFilledTheWindow"),
        (3500, 4100, True),
        (2000, 4096, True),
    ],
)
def test_token_count_at_context_window_size_indicates_truncation(word_count, token_count, expected):
    assert (
        parse_outcome(
            extend_reply(make_completion(AGREE), usage={"prompt_tokens": token_count}), "kettle " * word_count
        )
        == expected
    )


@pytest.mark.parametrize(
    ("kind", "key"), [("metric", "context"), ("readers", "statement"), ("findings", "artifact")]
)
def test_silently_truncated_case_waits(server, kind, key):
    server.set_first_seat_reply(
        lambda request: extend_reply(
            make_completion(make_passing_reply(request)), usage={"prompt_tokens": 4096}
        )
    )
    track = ask_panel(server, kind, make_case(kind, **{key: LONG_PROMPT}), to="t.ttl")
    causes = {
        (cause.term, cause.arguments["tokens"])
        for cause in track.decision.readings["v"].result.unusable_replies
    }
    assert track.clearance == "wait" and causes == {("PromptWasCut", 4096)} and vfr.verify("t.ttl")


def make_model_name_script(*models):
    return lambda request: extend_reply(
        make_completion(make_passing_reply(request)), model=models[int(request.model[1:]) - 1]
    )


@pytest.mark.parametrize(("kind", "field"), [("readers", "stances"), ("findings", "findings")])
def test_seats_on_single_model_server_are_one_family(server, kind, field, caplog):
    server.script = make_model_name_script("only.gguf", "only.gguf", "ONLY.gguf", "only.gguf")
    assert (
        run_cli(*build_ask_arguments(server, kind), "-o", "t.ttl").exit_code == 4
        and "f1+f2+f3+f4" in caplog.text
    )
    assert run_cli("verify", "t.ttl", "--policy", "policy.json").exit_code == 0
    track = ask_panel(server, kind, to="t.ttl")
    reading = track.run.readings["v"]
    assert {reply.family for reply in getattr(reading, field)} == {"f1+f2+f3+f4"}
    split_replies = [
        reply.replace(family=f"f{number}") for number, reply in enumerate(getattr(reading, field), 1)
    ]
    actions = (
        {"actions": [action.replace(family=f"f{number}") for number, action in enumerate(reading.actions, 1)]}
        if kind == "readers"
        else {}
    )
    forged_run = track.run.replace(readings={"v": reading.replace(**{field: split_replies}, **actions)})
    forged_track = vfr.record(forged_run, policy=track.policy)
    assert forged_track.clearance != "proceed" and {breach.rule for breach in forged_track.breaches} == {
        "READ-02"
    }


@pytest.mark.parametrize(
    ("declared_families", "response_models", "expected_families"),
    [
        ("abcd", "wxyz", "a b c d"),
        ("aabb", "xxyy", "a a b b"),
        ("abcd", "xxyz", "a+b a+b c d"),
        ("abbc", "xxyy", "a+b+c a+b+c a+b+c a+b+c"),
        ("abcd", ["", "", None, None], "a b c d"),
    ],
)
def test_families_sharing_any_model_are_merged(server, declared_families, response_models, expected_families):
    server.script = make_model_name_script(*response_models)
    seats = [
        seat | {"family": family}
        for seat, family in zip(server.make_panel()["seats"], declared_families, strict=True)
    ]
    assert [
        finding.family for finding in ask_panel(server, "findings", seats=seats).run.readings["v"].findings
    ] == expected_families.split()


def test_request_model_identifies_family_when_response_has_no_model(server):
    seats = [seat | {"model": "same"} for seat in server.make_panel()["seats"]]
    assert ask_panel(server, "findings", seats=seats).decision.readings["v"].result.unmet == [
        "enough_families"
    ]
