"""An output is released once, unchanged, and only after its record is stored."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from ledgers import LEDGER, execute_sql, forge_ledger, get_entry_file, read_index_lines, read_stored_entry
from processes import run_process
from support import run_cli, write_file

import vfr
from vfr.core import limits
from vfr.run import Release

pytestmark = pytest.mark.both_stores
STARTED = "2026-11-02T09:00:00Z"


def make_policy(threshold=0.8, then="human_review_required", **extra_fields):
    gates = [{"if": f"confidence < {threshold}", "then": then}]
    return {"name": "op", "variables": {"confidence": {"type": "number"}}, "gates": gates, **extra_fields}


def make_run(id="a", confidence=0.9, **extra_fields):
    run = {"id": id, "started": STARTED, "readings": {"confidence": confidence}, "output": {"text": "Hello."}}
    return {key: value for key, value in (run | extra_fields).items() if value is not None}


def add_run(*arguments, policy=None, **extra_fields):
    return vfr.record(make_run(*arguments, **extra_fields), policy=policy or make_policy(), ledger=LEDGER)


def record_via_cli(run, *destination_arguments):
    run_file, policy_file = write_file(Path("run.json"), run), write_file(Path("policy.json"), make_policy())
    return run_cli(
        "record", run_file, "--policy", policy_file, *(destination_arguments or ("--ledger", LEDGER))
    )


def release_via_cli(id="a", output="Hello.", *arguments):
    output_arguments = () if output is None else ("--output", write_file(Path("output.txt"), output))
    return run_cli("release", LEDGER, id, *output_arguments, *arguments)


def add_review(id="a", approved=True):
    return vfr.Ledger(LEDGER).review(id, "GATE-01", by="reviewer-7", approved=approved, rationale="Seen.")


def list_pending(*flags):
    return [row["run"] for row in run_cli("pending", LEDGER, "--format", "json", *flags).json["pending"]]


def get_violated_rules(*arguments, **options):
    return {finding.rule for finding in vfr.verify(*arguments, **options).findings}


def test_run_is_released_once_and_listed_until_closed():
    add_run()
    assert (
        run_cli("status", LEDGER, "a").exit_code,
        list_pending("--cleared"),
        list_pending("--released"),
    ) == (
        0,
        ["a"],
        [],
    )
    assert [
        release_via_cli().exit_code,
        release_via_cli().exit_code,
        run_cli("status", LEDGER, "a").exit_code,
    ] == [0, 5, 5]
    assert (record_via_cli(make_run()).exit_code, len(read_index_lines())) == (5, 2)
    assert (list_pending("--cleared"), list_pending("--released")) == ([], ["a"])
    assert run_cli("close", LEDGER, "a", "--executed").exit_code == 0
    assert (list_pending("--released"), record_via_cli(make_run(outcome="executed")).exit_code) == ([], 5)
    summary = vfr.verify(LEDGER, policy=make_policy()).summary()
    assert (summary["verdict"], summary["outputs_not_compared"]) == ("verified", 0)


@pytest.mark.parametrize(
    ("run", "output", "exit_code"),
    [
        (make_run(), "Hello!", 1),
        (
            make_run(
                readings={"confidence": {"value": 1, "call": {"service": "s", "at": "2020-01-01T00:00Z"}}}
            ),
            "Hello.",
            1,
        ),
        (make_run(), None, 2),
        (make_run() | {"output": {"label": "summary"}}, "Hello.", 3),
        (make_run(output=None), "Hello.", 3),
        (make_run(confidence=0.5), "Hello.", 4),
        (make_run(error="TimeoutError"), "Hello.", 5),
        (make_run(outcome="noOp"), "Hello.", 5),
        (make_run(outcome="executed"), "Hello.", 5),
    ],
)
def test_denied_release_writes_nothing(run, output, exit_code):
    vfr.record(run, policy=make_policy(), ledger=LEDGER)
    result = release_via_cli("a", output, "--format", "json")
    assert (result.exit_code, len(read_index_lines())) == (exit_code, 1)
    assert exit_code == 2 or result.json["may_go_out"] is False


def test_exactly_one_concurrent_release_succeeds():
    add_run()
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda _: vfr.Ledger(LEDGER).release("a", output="Hello."), range(16)))
    assert (
        sum(map(bool, results)),
        sum(result.may_go_out for result in results),
        len(read_index_lines()),
    ) == (
        1,
        1,
        2,
    )


def test_rejection_after_release_is_recorded_without_breach():
    add_run(confidence=0.5)
    add_review()
    assert release_via_cli().exit_code == 0
    assert add_review(approved=False).clearance == "proceed"
    assert not vfr.Ledger(LEDGER).close("a", "executed").breaches
    assert add_review(approved=False).run.outcome == "executed"
    assert (
        get_violated_rules(LEDGER, policy=make_policy())
        == get_violated_rules(LEDGER, engine="pyshacl")
        == set()
    )
    assert vfr.query(LEDGER, "ASK { [] vfr:late true ; earl:result/earl:outcome earl:failed }").boolean
    assert not vfr.query(LEDGER, name="uncleared-output")
    assert [row["reviews"] for row in vfr.query(LEDGER, name="reviewers")] == [3]


@pytest.mark.directory_only
@pytest.mark.parametrize("engine", ["shacl", "pyshacl"])
def test_release_without_clearance_fails_verification(engine):
    waiting_track = vfr.record(make_run(confidence=0.5), policy=make_policy())
    assert get_violated_rules(
        waiting_track.with_new_revision(Release(at=waiting_track.latest_time)), engine=engine
    ) == {"RELEASE-01"}


@pytest.mark.parametrize(
    ("candidate", "sent_output", "is_compared"),
    [("Hello.", "Hello.", True), ("Hello.", None, False), (None, "Any.", False)],
)
def test_track_records_whether_output_was_compared(candidate, sent_output, is_compared):
    add_run(output=candidate and {"text": candidate})
    vfr.Ledger(LEDGER).close("a", "executed", output=sent_output)
    digests_match_query = (
        "ASK { ?run vfr:finalOutput/vfr:payloadHash ?digest ; vfr:candidateOutput/vfr:payloadHash ?digest }"
    )
    assert vfr.query(LEDGER, digests_match_query).boolean is is_compared
    rows = vfr.query(LEDGER, "SELECT ?compared { [] vfr:outputCompared ?compared }")
    assert [row["compared"] for row in rows] == [is_compared]
    result = vfr.verify(LEDGER, policy=make_policy())
    assert (result.verdict, result.summary()["outputs_not_compared"]) == ("verified", int(not is_compared))


LATER_EFFECTIVE_FROM = {"effective_from": "2026-12-01"}
OTHER_GATE_FIRST = [{"if": "confidence > 2", "then": "stop"}, *make_policy(0.95)["gates"]]


@pytest.mark.parametrize(
    ("confidence", "newer_policy", "exit_code"),
    [
        (0.9, make_policy(0.95, **LATER_EFFECTIVE_FROM), 5),
        (0.9, make_policy(0.85, **LATER_EFFECTIVE_FROM), 0),
        (0.9, make_policy(0.95, effective_from="2999-01-01"), 0),
        (0.5, make_policy(0.95, **LATER_EFFECTIVE_FROM), 0),
        (0.5, make_policy(**LATER_EFFECTIVE_FROM) | {"gates": OTHER_GATE_FIRST}, 0),
        (0.5, make_policy(then="expert_review_required", **LATER_EFFECTIVE_FROM), 5),
        (0.5, make_policy(then="stop", **LATER_EFFECTIVE_FROM), 5),
    ],
)
def test_newer_policy_applies_to_unreleased_run(confidence, newer_policy, exit_code):
    add_run(confidence=confidence)
    pins = [
        "--policy",
        write_file(Path("old.json"), make_policy()),
        "--policy",
        write_file(Path("new.json"), newer_policy),
    ]
    if confidence < 0.8:
        assert run_cli("status", LEDGER, "a", *pins).exit_code == (exit_code or 4)
        add_review()
    assert (
        run_cli("status", LEDGER, "a", *pins).exit_code
        == release_via_cli("a", "Hello.", *pins).exit_code
        == exit_code
    )
    release_via_cli()  # without pinned policies
    assert get_violated_rules(LEDGER, policy=[make_policy(), newer_policy]) == (
        {"POLICY-04"} if exit_code else set()
    )


def test_superseding_closes_the_other_run_in_the_same_write():
    add_run(confidence=0.5)
    assert (
        record_via_cli(make_run("b", supersedes="a")).exit_code
        == record_via_cli(make_run("b", supersedes="a")).exit_code
        == 0
    )
    superseded_status = vfr.Ledger(LEDGER).status("a")
    assert (
        superseded_status.stage,
        superseded_status.track.superseded_by,
        list_pending(),
        len(read_index_lines()),
    ) == (
        "withheld",
        "b",
        [],
        3,
    )
    assert get_violated_rules(LEDGER) == get_violated_rules(LEDGER, engine="pyshacl") == set()


@pytest.mark.parametrize(
    "prior_state", ["released", "executed", "superseded", "withheld and superseded", "unknown"]
)
def test_superseding_is_rejected_if_both_runs_could_be_sent(prior_state):
    add_run("x" if prior_state == "unknown" else "a")
    if prior_state == "released":
        release_via_cli()
    if prior_state in ("executed", "withheld and superseded"):
        vfr.Ledger(LEDGER).close("a", "executed" if prior_state == "executed" else "noOp")
    if "superseded" in prior_state:
        add_run("b", supersedes="a")
    entry_count = len(read_index_lines())
    with pytest.raises(vfr.NoSuchRunError if prior_state == "unknown" else vfr.RunClosedError):
        add_run("c", supersedes="a")
    assert (record_via_cli(make_run("c", supersedes="a")).exit_code, len(read_index_lines())) == (
        2,
        entry_count,
    )


def test_a_batch_supersedes_in_the_order_of_its_lines():
    runs = [
        make_run("a"),
        make_run("b", supersedes="a"),
        make_run("c", supersedes="b"),
        make_run("d", supersedes="a"),
    ]
    results = vfr.record_many(runs, policy=make_policy(), ledger=LEDGER)
    assert [isinstance(result, vfr.RunClosedError) for result in results] == [False, False, False, True]
    assert (list_pending("--cleared"), get_violated_rules(LEDGER)) == (["c"], set())


def test_verification_fails_when_superseded_run_is_open():
    add_run()
    add_run("b", supersedes="a")
    forge_ledger((read_stored_entry(1), "a", 1, "open"), (read_stored_entry(3), "b", 1, "open"))
    assert get_violated_rules(LEDGER) == {"LEDGER-05"}


@pytest.mark.directory_only
def test_result_is_truthy_only_if_run_may_go_out():
    runs = [
        make_run("a"),
        make_run("b", 0.5),
        make_run("c", error="E"),
        make_run("d", outcome="noOp"),
        {"readings": 1},
    ]
    assert list(map(bool, vfr.record_many(runs, policy=make_policy()))) == [True, False, False, False, False]
    assert [bool(vfr.record(run, policy=make_policy())) for run in runs[:4]] == [True, False, False, False]
    with ThreadPoolExecutor(1) as pool, pytest.raises(vfr.InputError):
        pool.submit(vfr.record, runs[4], policy=make_policy()).result()


def test_future_time_is_rejected_on_write_and_accepted_on_read():
    within_skew, beyond_skew = (datetime.now(UTC) + timedelta(minutes=minutes) for minutes in (4, 6))
    review = {"gates": ["GATE-01"], "by": "r", "approved": True, "rationale": ".", "at": beyond_skew}
    add_run("soon", started=within_skew)
    assert release_via_cli("soon").exit_code == run_cli("close", LEDGER, "soon", "--executed").exit_code == 0
    add_run(confidence=0.5)
    for attempt in (
        lambda: add_run("b", started=beyond_skew),
        lambda: add_run("b", reviews=[review]),
        lambda: add_run("b", outcome="noOp", ended=beyond_skew),
        lambda: add_run(
            "b", readings={"confidence": {"value": 1, "call": {"service": "s", "at": beyond_skew}}}
        ),
        lambda: vfr.OpenRun(make_policy(), started=beyond_skew),
        lambda: vfr.Ledger(LEDGER).review("a", **review),
        lambda: vfr.Ledger(LEDGER).close("a", "noOp", reason=".", at=beyond_skew),
    ):
        with pytest.raises(vfr.InputError, match="future"):
            attempt()
    existing_track = vfr.Track(
        vfr.load_policy(make_policy()), vfr.Run.parse(make_run(started="2099-01-01T00:00Z"))
    )
    assert get_violated_rules([LEDGER, existing_track]) == set()


def test_rejection_is_accepted_at_review_limit():
    add_run(
        confidence=0.5, reviews=[{"gates": ["GATE-01"], "by": "r", "approved": True, "rationale": "."}] * 1000
    )
    with pytest.raises(vfr.InputError, match="1,000 reviews"):
        add_review()
    assert (
        add_review(approved=False).clearance,
        release_via_cli().exit_code,
        get_violated_rules(LEDGER),
    ) == ("stop", 5, set())


def test_approvals_cannot_use_bytes_reserved_for_rejection(monkeypatch):
    add_run(confidence=0.5)
    monkeypatch.setattr(
        limits, "RESERVED_BYTES", limits.MAX_TRACK_BYTES - len(get_entry_file(1).read_bytes())
    )
    with pytest.raises(vfr.InputError, match="would be over"):
        add_review()
    assert add_review(approved=False).clearance == "stop"


def test_an_empty_ledger_lists_nothing():
    expected_files = [] if LEDGER.url else ["ledger"]
    assert run_cli("init", "--ledger", LEDGER).exit_code == run_cli("init", "--ledger", LEDGER).exit_code == 0
    assert list_pending() == list_pending("--cleared") == list_pending("--released") == []
    assert [path.name for path in Path().iterdir()] == expected_files
    with pytest.raises(vfr.NoSuchRunError):
        vfr.Ledger("other").create().status("a")


@pytest.mark.directory_only
@pytest.mark.parametrize("url", ["s3://bucket/x", "mysql://user:made-up-secret@db.example/runs"])
def test_unsupported_url_is_not_treated_as_directory(url):
    for result in (
        record_via_cli(make_run(), "--ledger", url),
        record_via_cli(make_run(), "-o", url),
        run_cli("verify", url),
        run_cli("pending", url),
    ):
        assert (result.exit_code, "made-up-secret" in result.stderr) == (2, False)
    assert sorted(path.name for path in Path().iterdir()) == ["policy.json", "run.json"]


@pytest.fixture(params=["ledger", "file", pytest.param("database", marks=pytest.mark.postgres)])
def destination(request):
    return {"to": "ledger/"} if request.param == "file" else {"ledger": LEDGER}


@pytest.mark.directory_only
class TestOpenRun:
    def make_open_run(self, destination, confidence=0.9):
        run = vfr.OpenRun(make_policy(), id="a", started=STARTED, **destination)
        run.reading("confidence", confidence)
        run.output("Hello.")
        return run

    def get_event_types(self):
        result = vfr.verify(LEDGER, policy=make_policy())
        assert result.findings == []
        events = vfr.query(LEDGER, "SELECT ?kind { ?e vfr:eventNumber ?n ; a ?kind } ORDER BY ?n")
        return [row["kind"].partition("#")[2] for row in events]

    def test_release_is_stored_first_and_freezes_the_run(self, destination):
        run = self.make_open_run(destination)
        assert run.track.may_go_out and not Path("ledger").exists()
        assert (run.may_go_out, run.may_go_out, run.clearance) == (True, True, "proceed")
        assert self.get_event_types() == ["Release"]
        for change in (lambda: run.output("Other."), lambda: run.source("More.")):
            with pytest.raises(vfr.RunClosedError):
                change()
        run.executed("Hello.")
        assert (run.may_go_out, self.get_event_types()) == (False, ["Release", "Closing"])

    def test_only_one_of_two_runs_with_same_id_is_released(self, destination):
        first, second = self.make_open_run(destination), self.make_open_run(destination)
        assert first.may_go_out
        with pytest.raises(vfr.RunIdTakenError), second:
            second.clearance  # noqa: B018
        with pytest.raises(vfr.VfrError):
            second.executed()
        assert self.get_event_types() == ["Release"]

    def test_release_survives_sigterm(self, destination):
        def release_and_terminate():
            with self.make_open_run(destination) as run:
                if run.may_go_out:
                    os.kill(os.getpid(), signal.SIGTERM)

        assert (run_process(release_and_terminate), self.get_event_types()) == (-signal.SIGTERM, ["Release"])
        assert not vfr.record(self.make_open_run(destination).track.run, policy=make_policy(), **destination)

    def test_an_exception_stops_a_run_only_before_its_release(self, destination):
        with pytest.raises(KeyError), self.make_open_run(destination) as run:
            raise KeyError
        assert (run.may_go_out, run.clearance, self.get_event_types()) == (False, "stop", [])

    def test_exception_after_close_is_not_a_breach(self, destination):
        with pytest.raises(KeyError), self.make_open_run(destination) as run:
            assert run.may_go_out
            run.executed()
            raise KeyError
        assert (run.track.error, self.get_event_types()) == (
            "KeyError",
            ["Release", "Closing", "Interruption"],
        )

    def test_may_go_out_releases_run_after_block_exits(self, destination):
        with self.make_open_run(destination) as run:
            pass
        assert (run.may_go_out, self.get_event_types()) == (True, ["Release"])

    def test_run_that_cannot_be_stored_is_not_released(self, destination):
        oversized_run = self.make_open_run(destination)
        oversized_run.source("x", "x" * (limits.MAX_TEXT_BYTES + 1))
        with pytest.raises(vfr.InputError):
            oversized_run.may_go_out  # noqa: B018
        if LEDGER.url:
            execute_sql("CREATE SCHEMA vfr CREATE TABLE entries ()")
        else:
            Path("ledger").write_text("a file")
        with pytest.raises(vfr.StorageError):
            self.make_open_run(destination).may_go_out  # noqa: B018


@pytest.mark.directory_only
def test_run_without_durable_destination_is_not_released():
    for destination in ({}, {"to": os.devnull}):
        run = vfr.OpenRun(make_policy(), **destination)
        run.reading("confidence", 0.9)
        with pytest.raises(vfr.VfrError):
            run.may_go_out  # noqa: B018
