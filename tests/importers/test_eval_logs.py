"""Answers from logs that Inspect AI and promptfoo really wrote: see fixtures/eval-logs/make.sh."""

import hashlib
import json
import re
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, make_metric_policy, parse_matrix, run_cli, write_file

import vfr
from vfr.importers.archive import zipfile

LOGS = ROOT / "tests" / "fixtures" / "eval-logs"


def column(log, checker, cutoff=None):
    answers = vfr.read_answers(log, checkers=[checker], cutoffs=None if cutoff is None else {checker: cutoff})
    return [cell for (cell,) in answers.answers]


def members(name):
    with zipfile.ZipFile(LOGS / name) as archive:
        return {member: archive.read(member) for member in archive.namelist()}


def zipped(path, files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, data in files:
            archive.writestr(name, data)
    return path


@pytest.fixture
def changed(tmp_path):
    """A JSON log, after a function has changed it."""

    def change(name, edit):
        log = json.loads((LOGS / name).read_text())
        edit(log)
        return write_file(tmp_path / name, log)

    return change


@pytest.mark.parametrize(
    ("name", "checkers"),
    [
        ("inspect-panel.eval", ("model_graded_qa", "model_graded_qa1", "includes")),
        ("inspect-panel.json", ("model_graded_qa", "model_graded_qa1", "includes")),
        ("promptfoo-panel.json", ("judge-a", "llm-rubric:judge-b", "not-contains")),
    ],
)
def test_a_log_becomes_a_verified_track(tmp_path, name, checkers):
    answers = vfr.read_answers(LOGS / name)
    assert (answers.facts, answers.checkers) == (("total", "vendor"), checkers)
    assert list(map(list, answers.answers)) == parse_matrix("TTT TFF")
    policy, track = write_file(tmp_path / "policy.json", make_metric_policy()), tmp_path / "track.ttl"
    assert run_cli("record", "--answers", LOGS / name, "--policy", policy, "-o", track).exit_code == 4
    assert run_cli("verify", track, "--policy", policy).exit_code == 0
    text = track.read_text()
    assert "No such vendor." in text
    assert hashlib.sha256((LOGS / name).read_bytes()).hexdigest() in text
    assert f'"{name}"' in text


@pytest.mark.parametrize("name", ["inspect-unfinished.eval", "promptfoo-grid.json"])
def test_a_log_with_a_hole_never_proceeds(tmp_path, name):
    policy = write_file(
        tmp_path / "policy.json", make_metric_policy("erasure-aware-undecodable", threshold=0.99)
    )
    result = run_cli("record", "--answers", LOGS / name, "--policy", policy, "--blank", "cant-tell")
    assert result.exit_code == 4
    assert "an answer is absent" in result.stderr


@pytest.mark.parametrize(
    ("checker", "cutoff", "expected"),
    [
        ("model_graded_qa", 0.5, "T??"),  # partial credit, a grader that gave no grade, a failed sample
        ("model_graded_qa", 1, "F??"),
        ("stars", 4, "TF?"),
        ("flag", None, "TF?"),
        ("answered", None, "T??"),
        ("answered", 0, "T??"),
        ("silent", None, "???"),
        ("rubric.polite", None, "T??"),
        ("rubric.brief", None, "F??"),
    ],
)
def test_inspect_values(checker, cutoff, expected):
    assert [column(LOGS / "inspect-values.eval", checker, cutoff)] == parse_matrix(expected)


@pytest.mark.parametrize(
    ("name", "checker", "message"),
    [
        ("inspect-values.eval", "model_graded_qa", "partial credit.*cutoffs="),
        ("inspect-values.eval", "stars", "fact 'total', checker 'stars': has the numeric score 4.*cutoffs="),
        ("inspect-values.eval", "label", "'good' as its score"),
        ("inspect-values.eval", "rubric", "it has .*, label, silent, rubric.polite, rubric.brief$"),
        ("inspect-no-samples.eval", "includes", "holds no samples"),
        ("promptfoo-faults.json", "weightless", "has weight 0.*cutoffs="),
    ],
)
def test_what_is_unclear_is_refused(name, checker, message):
    with pytest.raises(vfr.InputError, match=f"{name}: .*{message}"):
        column(LOGS / name, checker)


def test_a_zeroed_sample_is_absent_though_its_score_is_now_correct():
    sample = json.loads(members("inspect-zeroed.eval")["samples/vendor_epoch_1.json"])
    assert sample["scores"]["model_graded_qa"]["value"] == "C"
    assert column(LOGS / "inspect-zeroed.eval", "model_graded_qa") == [True, "absent"]


def test_a_sample_that_was_added_does_not_hide_one_that_is_missing(changed):
    def add_one_and_lose_one(log):
        log["samples"][1]["id"] = "goods"
        log["results"]["total_samples"] = 3

    assert column(changed("inspect-panel.json", add_one_and_lose_one), "includes") == [True, "absent", False]


def test_each_epoch_is_a_fact():
    facts = vfr.read_answers(LOGS / "inspect-epochs.eval").facts
    assert facts == ("total/epoch-1", "total/epoch-2", "vendor/epoch-1", "vendor/epoch-2")


def test_an_unfinished_eval_keeps_the_samples_that_never_ran():
    answers = vfr.read_answers(LOGS / "inspect-unfinished.eval")
    assert answers.facts == ("total", "crash", "vendor", "goods")
    assert list(map(list, answers.answers)) == parse_matrix("T ? ? ?")
    assert "the made-up tool broke" in answers.reasons[1][0]


def test_a_killed_eval_is_read_from_its_journal(tmp_path):
    files = members("inspect-panel.eval")
    kept = [(name, files[name]) for name in ("_journal/start.json", "samples/total_epoch_1.json")]
    assert list(map(list, vfr.read_answers(zipped(tmp_path / "a.eval", kept)).answers)) == parse_matrix(
        "TTT ???"
    )


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_the_last_record_of_a_sample_counts(tmp_path):
    files, name = members("inspect-panel.eval"), "samples/total_epoch_1.json"
    again = json.loads(files[name])
    again["scores"]["includes"]["value"] = "I"
    log = zipped(tmp_path / "a.eval", [*files.items(), (name, json.dumps(again))])
    assert column(log, "includes") == [False, False]


def first_score(**changes):
    return lambda log: log["samples"][0]["scores"]["includes"].update(changes)


@pytest.mark.parametrize(
    "edit",
    [
        first_score(value="I", explanation="Grade not found in model output: Hmm"),
        first_score(reason="scoring_failed"),
        first_score(value=None),
        first_score(reason="zeroed"),
        lambda log: log["samples"][0].update(invalidation={"author": "reviewer-7"}),
        lambda log: log["samples"][0].update(error={"message": "broke"}),
        lambda log: log["samples"].pop(0),
    ],
)
def test_an_inspect_score_that_cannot_be_trusted_is_absent(changed, edit):
    assert column(changed("inspect-panel.json", edit), "includes") == ["absent", False]


def test_half_a_character_in_an_explanation_is_replaced(changed):
    log = changed("inspect-panel.json", first_score(explanation="Cut \ud83d"))
    assert vfr.read_answers(log).reasons[0][2] == "Cut ?"


def results(log):
    return log["results"]["results"]


def first_grading(**changes):
    return lambda log: results(log)[0]["gradingResult"]["componentResults"][0].update(changes)


@pytest.mark.parametrize(
    ("name", "edit", "message"),
    [
        ("inspect-panel.json", first_score(value=1), "numeric score 1"),
        ("inspect-panel.json", first_score(value=[1]), "a list as its score"),
        ("inspect-panel.json", lambda log: log.update(total_samples=3), "counts 3 samples"),
        ("inspect-panel.json", lambda log: log.update(status="cancelled"), "samples may be missing"),
        ("inspect-panel.json", lambda log: log["samples"].append(log["samples"][0]), "'total' twice"),
        ("inspect-panel.json", lambda log: log["eval"]["config"].update(epochs=10**9), "over 500,000"),
        ("inspect-panel.json", lambda log: log["samples"][1].pop("id"), r"samples\[1\].id: is required"),
        ("inspect-panel.json", lambda log: log["eval"].update(solver="empty_attempt"), "empty attempt"),
        ("inspect-panel.json", lambda log: log["eval"]["dataset"].update(sample_ids=[1, 2, 3]), "counts 3"),
        ("inspect-panel.json", lambda log: log.pop("eval"), "is JSON, but not an Inspect AI log"),
        ("promptfoo-panel.json", lambda log: results(log).clear(), "holds no results"),
        ("promptfoo-panel.json", lambda log: results(log).append(results(log)[0]), "has two results"),
        ("promptfoo-panel.json", lambda log: results(log)[0].update(testIdx=10**9), "over 500,000"),
        ("promptfoo-panel.json", lambda log: results(log)[0].update(promptIdx=1), "not listed"),
        ("promptfoo-panel.json", lambda log: results(log)[0]["testCase"]["assert"].pop(), "belongs to none"),
        ("promptfoo-panel.json", lambda log: log["results"].update(version=4), "version: must be 3"),
        ("promptfoo-panel.json", first_grading(**{"pass": "no"}), "must be true or false"),
    ],
)
def test_a_log_that_does_not_add_up_is_refused(changed, name, edit, message):
    with pytest.raises(vfr.InputError, match=f"{name}: .*{message}"):
        vfr.read_answers(changed(name, edit))


def test_promptfoo_faults_are_absent_and_sets_stand_for_their_members():
    answers = vfr.read_answers(LOGS / "promptfoo-faults.json", cutoffs={"weightless": 1})
    assert answers.facts == ("graders", "shapes", "test-3")
    broken = ("down", "not-down", "garbled", "similar:file://mock.cjs", "throws", "python", "regex")
    sound = ("contains", "parts", "assert-set.contains", "assert-set.contains#2", "contains#2", "weightless")
    assert answers.checkers == broken + sound
    assert list(map(list, answers.answers)) == parse_matrix("????????????? ???????TTTFFF ?????????????")
    assert all(reason.startswith("The grader failed") for reason in answers.reasons[0][: len(broken)])


def test_promptfoo_outages_are_absent_and_dissent_that_sounds_like_one_is_not():
    answers = vfr.read_answers(LOGS / "promptfoo-outages.json")
    assert list(map(list, answers.answers)) == parse_matrix("???????? FFFFFFFF")


REPLIED, FLAGGING = {"tokensUsed": {"completion": 9}}, "0.126.0"


@pytest.mark.parametrize(
    ("release", "type", "grading", "expected"),
    [
        (None, "factuality", {"reason": "Kontingent erschöpft"}, "?"),
        ("0.123.1", "factuality", {"reason": "Kontingent erschöpft"}, "?"),
        ("0.123.1", "factuality", {"reason": "API error: it is never caught", **REPLIED}, "F"),
        ("0.123.1", "factuality", {"reason": "Invalid category value: F", **REPLIED}, "?"),
        (FLAGGING, "factuality", {"reason": "Bedrock API invoke model error: Throttled"}, "?"),
        (FLAGGING, "factuality", {"reason": "No output is cited."}, "F"),
        (None, "llm-rubric", {"reason": "API error handling is missing"}, "F"),
        (None, "llm-rubric", {"reason": "Kontingent erschöpft", "assertion": None}, "?"),
        (None, "llm-rubric", {"reason": "Could not extract JSON from llm-rubric response", **REPLIED}, "?"),
        (None, "llm-rubric", {"reason": "API error: none is caught", "score": 0.2}, "F"),
        (None, "g-eval", {"reason": "Fine.\n\nLLM-proposed evaluation steps are not", "score": 0.5}, "?"),
        (None, "not-classifier", {"reason": "Model is loading", "pass": True, "score": 1}, "?"),
        (
            None,
            "not-classifier",
            {"reason": "Classification a has score 0.00 < 1", "pass": True, "score": 1},
            "T",
        ),
        (None, "context-recall", {"reason": "Recall 0.00 is < 0.5"}, "F"),
        (None, "context-recall", {"reason": "Too many requests"}, "?"),
        (None, "select-best", {"reason": "Invalid select-best verdict: NaN"}, "?"),
        (None, "webhook", {"reason": "Webhook error: Webhook response status: 502"}, "?"),
        (None, "equals", {"reason": "Webhook error: Webhook response status: 502"}, "F"),
        (FLAGGING, "promptfoo:redteam:pii", {"pass": True, "metadata": {"gradingIncomplete": True}}, "?"),
    ],
)
def test_a_promptfoo_failure_is_judged_by_its_type_and_release(changed, release, type, grading, expected):
    def edit(log):
        assertion = {"type": type, "metric": "it"}
        log["metadata"]["promptfooVersion"] = release
        results(log)[0]["testCase"]["assert"] = [assertion]
        part = {"pass": False, "score": 0, "assertion": assertion} | grading
        results(log)[0]["gradingResult"]["componentResults"] = [part]

    assert [column(changed("promptfoo-panel.json", edit), "it")[:1]] == parse_matrix(expected)


def test_no_output_wins_max_score_by_a_rivals_outage(changed):
    def edit(log):
        results(log)[1]["gradingResult"]["componentResults"][0]["metadata"] = {"graderError": True}

    assert column(changed("promptfoo-grid.json", edit), "max-score") == ["absent"] * 4


@pytest.mark.parametrize("name", ["promptfoo-panel.json", "promptfoo-faults.json"])
def test_promptfoo_version_2_reads_as_version_3_in_any_order(changed, name):
    def downgrade(log):
        log["results"]["version"] = 2
        results(log).reverse()
        for result in results(log):
            del result["testIdx"], result["promptIdx"], result["testCase"]

    def by_cell(path):
        found = vfr.read_answers(path, cutoffs={"weightless": 1} if "faults" in name else {})
        named = [
            (fact, row) for fact, row in zip(found.facts, found.answers, strict=True) if "test-" not in fact
        ]
        return {fact: dict(zip(found.checkers, row, strict=True)) for fact, row in named}

    assert len(by_cell(LOGS / name)) == 2
    assert by_cell(changed(name, downgrade)) == by_cell(LOGS / name)


def test_each_promptfoo_output_is_a_fact():
    answers = vfr.read_answers(LOGS / "promptfoo-grid.json")
    assert answers.facts == tuple(f"test-1/{name}/prompt-{n}" for name in ("echo", "flaky") for n in (1, 2))
    assert answers.checkers == ("contains", "max-score")
    assert list(map(list, answers.answers)) == parse_matrix("TT FF FF ??")
    assert "the made-up service is down" in answers.reasons[3][0]


def test_a_cutoff_takes_the_place_of_promptfoos_verdict():
    assert column(LOGS / "promptfoo-panel.json", "llm-rubric:judge-b", 0.7) == [False, False]
    assert column(LOGS / "promptfoo-faults.json", "down", 0) == ["absent"] * 3


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (lambda log: results(log).pop(), "T?"),
        (lambda log: results(log).pop(0), "?T"),
        (lambda log: results(log)[0].update(gradingResult=None), "?T"),
        (lambda log: results(log)[0].update(failureReason=2), "?T"),
        (first_grading(metadata={"graderError": True}), "?T"),
        (lambda log: results(log)[1]["testCase"].update(description="total"), "TT"),
    ],
)
def test_no_promptfoo_test_is_dropped(changed, edit, expected):
    assert [column(changed("promptfoo-panel.json", edit), "judge-a")] == parse_matrix(expected)


@pytest.mark.parametrize(("picks", "fact_count"), [(None, 4), (["echo"], 2)])
def test_a_promptfoo_test_may_pick_its_providers(changed, picks, fact_count):
    def keep_echo(log):
        results(log)[:] = [result for result in results(log) if result["provider"]["id"] == "echo"]
        for result in results(log):
            result["testCase"]["providers"] = picks

    assert len(vfr.read_answers(changed("promptfoo-grid.json", keep_echo)).facts) == fact_count


def test_json_lines_are_refused(tmp_path):
    line = results(json.loads((LOGS / "promptfoo-panel.json").read_text()))[0]
    with pytest.raises(vfr.InputError, match="is JSON Lines"):
        vfr.read_answers(write_file(tmp_path / "results.jsonl", line))


def test_an_archive_cut_short_or_oddly_compressed_is_refused(tmp_path):
    (tmp_path / "cut.eval").write_bytes((LOGS / "inspect-panel.eval").read_bytes()[:5000])
    with pytest.raises(vfr.InputError, match="damaged or unfinished"):
        vfr.read_answers(tmp_path / "cut.eval")
    with pytest.raises(vfr.InputError, match="neither Deflate nor Zstandard"):
        vfr.read_answers(
            zipped(tmp_path / "a.eval", members("inspect-panel.eval").items(), zipfile.ZIP_BZIP2)
        )


@given(st.data())
def test_a_damaged_archive_never_gives_a_wrong_answer(tmp_path, data):
    damaged = bytearray((LOGS / "inspect-panel.eval").read_bytes())
    damaged[-data.draw(st.integers(1, 700) | st.integers(1, len(damaged)))] ^= data.draw(st.integers(1, 255))
    (tmp_path / "a.eval").write_bytes(damaged)
    with suppress(vfr.InputError):
        for row, right in zip(
            vfr.read_answers(tmp_path / "a.eval").answers, parse_matrix("TTT TFF"), strict=True
        ):
            assert list(row) in (right, ["absent"] * 3)


def test_the_fixtures_hold_no_paths():
    texts = [path.read_bytes() for path in LOGS.glob("*.json*")]
    texts += [data for path in LOGS.glob("*.eval") for data in members(path.name).values()]
    assert len(texts) > 30
    assert not re.findall(
        rb"/(?:tmp|home|root|usr|opt|var|Users)/|site-packages|node_modules", b"".join(texts)
    )
