"""Each stock query on a made-up ledger of mixed policies and revisions, with known results."""

import re
from datetime import UTC, datetime
from decimal import Decimal

import pytest
import rdflib
from gallery import write_refund_ledger
from pyoxigraph import Literal, NamedNode, RdfFormat, Store
from support import (
    POLICY,
    ROOT,
    get_public_file,
    make_example_run,
    make_metric_policy,
    make_open_run,
    parse_matrix,
    run_cli,
)

import vfr
from vfr.files.documents import Document
from vfr.sparql.stock import bind_parameters

STOCK_QUERIES = vfr.stock_queries()
FINDINGS_DIRECTORY = ROOT / "examples" / "findings"
SPECIAL_CHARACTER_ID = 'q" } \\u0022 . ?x'


def make_review(by, at, approved=True, **extra_fields):
    return dict(gates=["GATE-02"], by=by, approved=approved, rationale="Seen.", at=at, **extra_fields)


def make_metric_track(
    id, started, answers, version, metric="dissent-fraction", retention_period="30_days", **run
):
    policy = make_metric_policy(metric) | {"version": version, "track": {"retain_for": retention_period}}
    reading = {"answers": parse_matrix(answers), "checkers": ["model-a", "model-b", "model-c"]}
    return vfr.record(
        {"id": id, "started": started, "readings": {"disagreement": reading}, **run}, policy=policy
    )


def make_findings_track(name, version, first_reply=None):
    run = Document((FINDINGS_DIRECTORY / f"{name}.yaml").read_text(), name).load()
    run |= {"id": f"{name}-{version}", "started": "2026-12-01T00:00:00Z"}
    findings = run["readings"]["ruling"]["findings"]
    for finding in findings:
        finding["prompt_version"] = version
    findings[0]["text"] = first_reply or findings[0]["text"]
    return vfr.record(run, policy=FINDINGS_DIRECTORY / "policy.yaml")


def generate_tracks():
    def make_invoice_track(id, day, readings=(), **changes):
        readings = {"confidence": 0.9, **dict(readings)}
        return vfr.record(
            make_open_run(readings, id=id, started=f"2026-{day}T09:00:00Z", **changes), policy=POLICY
        )

    yield vfr.record(make_example_run(), policy=POLICY)
    yield from (make_invoice_track("late", "02-28"), make_invoice_track("refused", "03-02"))
    failed_reading = {"call": {"service": "extractor", "status": 503, "response": "busy"}}
    software_review = make_review("bot", "2026-03-03T09:01:00Z", software=True, on_behalf_of="office")
    yield make_invoice_track(
        "down",
        "03-03",
        {"confidence": failed_reading},
        guards={"schema-guard": True},
        reviews=[software_review],
    )
    closing_fields = {"outcome": "executed", "ended": "2026-01-31T12:00:00Z"}
    yield make_metric_track("hasty", "2026-01-01T00:00:00Z", "FF_", "1", **closing_fields)
    withdrawal_fields = closing_fields | {"outcome": "noOp", "reason": "Withdrawn."}
    yield make_metric_track("empty", "2026-01-02T00:00:00Z", "", "1", **withdrawal_fields)
    yield make_metric_track(
        "calm", "2026-01-03T00:00:00Z", "TTF", "2", "erasure-aware-undecodable", "forever", **closing_fields
    )
    yield make_metric_track(SPECIAL_CHARACTER_ID, "2026-01-04T00:00:00Z", "TT?", "1")
    yield from (
        make_findings_track("approve", "1"),
        make_findings_track("escalate", "1"),
        make_findings_track("approve", "2", "No labels."),
    )


@pytest.fixture(scope="module")
def ledger(tmp_path_factory):
    directory = tmp_path_factory.mktemp("ledger")
    ledger = vfr.Ledger(directory)
    for track in generate_tracks():
        ledger.append(track)
    ledger.review("late", **make_review("reviewer-7", "2026-03-01T11:00:00+02:00"))
    ledger.close("late", "executed", at="2026-03-01T10:00:00Z")
    ledger.review("refused", **make_review("reviewer-8", "2026-03-02T09:30Z", approved=False))
    ledger.close("refused", "executed", at="2026-03-02T10:00:00Z")
    return directory


@pytest.fixture
def query_columns(ledger):
    def run_query(name, columns, sources=ledger, **parameters):
        rows = vfr.query(sources, name=name, **parameters)
        return [tuple(row[column] for column in columns.split()) for row in rows]

    return run_query


def test_runs_count_once_at_their_latest_revision(query_columns):
    assert query_columns("runs", "run revision clearance outcome", op="invoice-screening") == [
        ("late", 3, "proceed", "executed"),
        ("refused", 3, "stop", "executed"),
        ("down", 1, "wait", "open"),
        ("batch-17", 1, "proceed", "executed"),
    ]


def test_why_fired(query_columns):
    rows = query_columns("why-fired", "run gate because reviewer verdict evidence", op="invoice-screening")
    expected_evidence = {"Invoice batch 17", "Summary of batch 17"}
    assert [(*row[:-1], set(row[-1].split("; "))) for row in rows] == [
        ("late", "GATE-02", "disagreement is 1/3", "reviewer-7", "approved", expected_evidence),
        ("refused", "GATE-02", "disagreement is 1/3", "reviewer-8", "rejected", expected_evidence),
        ("down", "GATE-01", "confidence is unknown", None, None, {""}),
        ("down", "GATE-02", "disagreement is 1/3", None, None, {""}),
        ("batch-17", "GATE-02", "disagreement is 1/3", "reviewer-7", "approved", expected_evidence),
    ]


def test_undischarged(query_columns):
    assert query_columns("undischarged", "run gate outcome reason") == [
        ("hasty", "GATE-01", "executed", None),
        ("empty", "GATE-01", "noOp", "Withdrawn."),
        (SPECIAL_CHARACTER_ID, "GATE-01", "open", None),
        ("down", "GATE-01", "open", None),
        ("down", "GATE-02", "open", None),
        ("approve-2", "GATE-01", "open", None),
        ("escalate-1", "GATE-01", "open", None),
    ]


def test_uncleared_output(query_columns):
    assert query_columns("uncleared-output", "run clearance") == [("hasty", "wait"), ("refused", "stop")]


def test_failed_checks(query_columns):
    assert query_columns("failed-checks", "check outcome variable service status response", run="down") == [
        ("GATE-01", "cantTell", "confidence", "extractor", "503", "busy"),
        ("GATE-02", "failed", "disagreement", None, None, None),
        ("tone-guard (post_run)", "untested", None, None, None, None),
    ]
    assert query_columns("failed-checks", "check", run="escalate-1") == [
        ("GATE-01",),
        ("ruling: same_signature",),
    ]


def test_reading_sources(query_columns):
    assert query_columns("reading-sources", "variable value source metric service", run="batch-17") == [
        ("confidence", Decimal("0.91"), "service", None, "extractor"),
        ("disagreement", Decimal("0.333333333333333333"), "evaluator", "dissent-fraction", None),
        ("personal_data", False, "caller", None, None),
        ("vendor_risk", "low", "caller", None, None),
    ]


def test_automatic_vs_human(query_columns):
    columns = "mode kind checks passed failed cant_tell untested"
    assert query_columns("automatic-vs-human", columns, op="invoice-screening") == [
        ("automatic", "gate", 20, 15, 4, 1, 0),
        ("automatic", "guard", 8, 4, 0, 3, 1),
        ("automatic", "review", 1, 1, 0, 0, 0),
        ("human", "review", 3, 2, 1, 0, 0),
    ]


def test_checker_dissent(query_columns):
    columns = "checker answers agreed dissented abstained absent dissent_rate abstention_rate"
    assert query_columns("checker-dissent", columns) == [
        ("model-a", 15, 14, 1, 0, 0, Decimal("0.067"), 0),
        ("model-b", 15, 6, 5, 4, 0, Decimal("0.333"), Decimal("0.267")),
        ("model-c", 15, 8, 1, 5, 1, Decimal("0.067"), Decimal("0.333")),
    ]


def test_runs_per_policy(query_columns):
    assert query_columns("runs-per-policy", "op version metric runs") == [
        ("invoice-screening", None, "dissent-fraction", 4),
        ("panel", "1", "dissent-fraction", 3),
        ("panel", "2", "erasure-aware-undecodable", 1),
        ("supplier-payment", None, None, 3),
    ]


def test_no_facts(query_columns):
    assert query_columns("no-facts", "run variable trusted outcome") == [
        ("empty", "disagreement", False, "noOp")
    ]


def test_reviewers(query_columns):
    assert query_columns("reviewers", "reviewer mode reviews approval_rate mean_minutes longest_minutes") == [
        ("bot", "automatic", 1, 1, 1, 1),
        ("reviewer-7", "human", 2, 1, Decimal("757.5"), 1440),
        ("reviewer-8", "human", 1, 0, 30, 30),
    ]


def test_past_retention(query_columns):
    unparsable_row = ("calm", "cannot tell", None)
    assert query_columns("past-retention", "run status days_over", as_of="2026-02-03") == [unparsable_row]
    expected_rows = [
        (SPECIAL_CHARACTER_ID, "still open", 28),
        unparsable_row,
        ("empty", "past", 1),
        ("hasty", "past", 1),
    ]
    assert query_columns("past-retention", "run status days_over", as_of="2026-03-03") == expected_rows
    assert query_columns("past-retention", "run days_over", as_of="2033-03-02", op="invoice-screening") == [
        ("late", 1)
    ]


def test_past_retention_parses_each_period_format(query_columns):
    closing_fields = {"outcome": "noOp", "ended": "1899-11-15T00:00:00Z"}
    expiry_dates = {
        "1_year": (1900, 11, 15),
        "P4M": (1900, 3, 15),
        "2 Weeks": (1899, 11, 29),
        "90d": (1900, 2, 13),
    }
    runs = [
        make_metric_track(
            retention_period,
            "1899-01-01T00:00:00Z",
            "TTT",
            "1",
            retention_period=retention_period,
            **closing_fields,
        )
        for retention_period in expiry_dates
    ]
    today = datetime(1901, 1, 1, tzinfo=UTC)
    expected = {
        retention_period: (today - datetime(*day, tzinfo=UTC)).days
        for retention_period, day in expiry_dates.items()
    }
    assert dict(query_columns("past-retention", "run days_over", runs, as_of=today)) == expected


def test_prompt_versions(query_columns):
    assert query_columns("prompt-versions", "prompt_version findings valid_share panels agreeing_share") == [
        ("1", 6, 1, 2, Decimal("0.5")),
        ("2", 3, Decimal("0.667"), 1, 0),
    ]


def test_parameters_are_escaped_and_dates_include_whole_day(query_columns):
    assert query_columns("runs", "run", run=SPECIAL_CHARACTER_ID) == [(SPECIAL_CHARACTER_ID,)]
    assert query_columns("runs", "run", since="2026-02-28", until="2026-03-02") == [("late",), ("refused",)]
    assert query_columns("runs", "run", since="2026-02-28T10:00:01+01:00", until="2026-03-02T09:00") == [
        ("refused",)
    ]


@pytest.mark.parametrize(
    "name", ["runs", "why-fired", "undischarged", "uncleared-output", "failed-checks", "released"]
)
def test_runs_with_same_id_have_separate_rows(name):
    closing_fields = {"outcome": "executed", "ended": "2026-02-01T00:00:00Z"}
    tracks = [
        make_metric_track("twin", f"2026-01-0{day}T00:00:00Z", "FFF", "1", **closing_fields) for day in (1, 2)
    ]
    assert len(vfr.query(tracks, name=name)) == 2


def test_query_warns_when_no_run_matches(ledger):
    exit_code, _, stderr = run_cli("query", ledger, "--name", "uncleared-output", "--run", "mistyped")
    assert exit_code == 0
    assert "no run matches the specified run" in stderr


def test_stock_queries_support_third_party_tracks(query_columns, tmp_path):
    directory = get_public_file("data/reference-tracks")
    expected_rows = [("GATE-01", "approved"), ("GATE-04", "approved"), ("GATE-03", "approved")]
    assert query_columns("why-fired", "gate verdict", directory) == expected_rows
    assert query_columns("reviewers", "mode reviews mean_minutes", directory) == [
        ("human", 1, None),
        ("automatic", 1, None),
    ]
    assert ("failed", '{"confidence":0.71}') in query_columns("failed-checks", "outcome response", directory)
    assert query_columns("uncleared-output", "clearance", directory) == []
    assert query_columns("released", "outcome variable", directory) == [("executed", None)]
    first_text, second_text = (path.read_text() for path in sorted(directory.iterdir()))
    (tmp_path / "1.trig").write_text(first_text.replace(", run:obligation-human-approval ;", " ;"))
    (tmp_path / "2.trig").write_text(second_text.replace('"noOp"', '"executed"'))
    assert query_columns("uncleared-output", "clearance", tmp_path) == [("wait",), ("stop",)]
    assert query_columns("undischarged", "gate", tmp_path) == [("GATE-04",)]


@pytest.fixture(scope="module")
def engines(ledger, tmp_path_factory):
    write_refund_ledger(refunds := tmp_path_factory.mktemp("refunds"))
    graph, store = rdflib.Graph(), Store()
    samples = ROOT / "tests" / "formats" / "2"
    for path in (
        *ledger.rglob("*.ttl"),
        *refunds.rglob("*.ttl"),
        *samples.glob("*-ledger/**/*.ttl"),
        samples / "uncounted-reviews.ttl",
    ):
        graph.parse(path)
        store.load(path=path, format=RdfFormat.TURTLE)
    graph.parse(data=make_weighted_track().turtle)
    store.load(make_weighted_track().turtle, format=RdfFormat.TURTLE)
    return graph, store


def make_weighted_track():
    policy = make_metric_policy("weighted-dissent", weights={"model-a": {"disagree": 3, "cannot_tell": 0.5}})
    reading = {"answers": parse_matrix("TF"), "checkers": ["model-a", "model-b"]}
    run = {"id": "weighed", "started": "2026-01-05T00:00:00Z", "readings": {"disagreement": reading}}
    return vfr.record(run, policy=policy)


def test_checker_weights(query_columns, tmp_path):
    (tmp_path / "weighed.ttl").write_text(make_weighted_track().turtle)
    rows = query_columns("checker-weights", "variable checker disagree cannot_tell runs", tmp_path)
    assert rows == [("disagreement", "model-a", 3, Decimal("0.5"), 1)]


def normalize_term(term):
    """Normalize `term`: GROUP_CONCAT is unordered, and engines serialize numbers and times differently."""
    if isinstance(term, Literal):
        term = rdflib.Literal(term.value, datatype=term.datatype.value)
    value = term.value if isinstance(term, NamedNode) else term if term is None else term.toPython()
    return sorted(value.split("; ")) if isinstance(value, str) else value


@pytest.mark.parametrize("name", STOCK_QUERIES)
def test_unmodified_query_returns_same_rows_on_rdflib_and_oxigraph(engines, name):
    rdflib_rows, oxigraph_rows = (
        [[*map(normalize_term, row)] for row in engine.query(STOCK_QUERIES[name].sparql)]
        for engine in engines
    )
    assert rdflib_rows
    assert rdflib_rows == oxigraph_rows


@pytest.mark.parametrize("name", STOCK_QUERIES)
def test_each_parameter_filters_each_query(engines, name):
    datetime_type = NamedNode("http://www.w3.org/2001/XMLSchema#dateTime")
    future, past = (Literal(f"{year}-01-01T00:00:00Z", datatype=datetime_type) for year in (2099, 1999))
    for terms in ({"run": Literal("none")}, {"op": Literal("none")}, {"since": future}, {"until": past}):
        assert list(engines[1].query(bind_parameters(STOCK_QUERIES[name].sparql, terms))) == []


def test_stock_queries_are_listed_printed_and_documented():
    assert [entry["name"] for entry in run_cli("query", "--list", "--format", "json").json] == list(
        STOCK_QUERIES
    )
    assert "Dissent and abstention" in run_cli("query", "--list").stdout
    assert run_cli("query", "--print", "runs").stdout == STOCK_QUERIES["runs"].sparql
    page = (ROOT / "docs" / "auditing.md").read_text()
    assert set(STOCK_QUERIES) <= set(re.findall(r"^\| `([\w-]+)`", page, re.MULTILINE))
