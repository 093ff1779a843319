"""Query output, limits and endpoints. Every address belongs to a server that the test starts."""

import csv
import io
import json
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import rdflib
from hypothesis import given
from hypothesis import strategies as st
from pyoxigraph import Literal, RdfFormat, Store, parse
from support import POLICY, make_example_run, run_cli, write_file

import vfr
from vfr.core.offline import require_offline
from vfr.sparql.stock import bind_parameters

TRACK = vfr.record(make_example_run(), policy=POLICY)
IDS_QUERY = "SELECT ?id { [] dcterms:identifier ?id } ORDER BY ?id"
SLOW_QUERY = "SELECT (COUNT(*) AS ?n) { ?a ?b ?c . ?d ?e ?f . ?g ?h ?i . ?j ?k ?l . ?m ?o ?p }"


@pytest.fixture(autouse=True)
def track_file(isolated_directories, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    write_file(tmp_path / "t.ttl", TRACK.turtle)


@pytest.fixture
def server():
    """An HTTP server that records each request's headers, and returns its `response` attribute."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.request_headers.append(self.headers)
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, headers, body = server.response
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.request_headers, server.response = [], (404, {}, b"")
        server.url = f"http://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_each_query_form_and_output_format(tmp_path):
    query_file = write_file(tmp_path / "q.rq", "\ufeff" + IDS_QUERY.replace(" {", "\r\n{"))
    assert run_cli("query", "t.ttl", "--file", query_file, "--format", "json").json == {
        "head": {"vars": ["id"]},
        "results": {"bindings": [{"id": {"type": "literal", "value": "batch-17"}}]},
    }
    assert run_cli("query", "t.ttl", "-q", "ASK { [] vfr:gate 'GATE-01' }").stdout == "false\n"
    construct = "CONSTRUCT WHERE { ?decision vfr:gate ?gate }"
    for output_format, syntax in (("turtle", "turtle"), ("json", "json-ld")):
        stdout = run_cli("query", "t.ttl", "-q", construct, "--format", output_format).stdout
        assert [*rdflib.Graph().parse(data=stdout, format=syntax).objects()] == [rdflib.Literal("GATE-02")]
    assert vfr.query(TRACK.graph, IDS_QUERY).rows == [{"id": "batch-17"}]
    assert not vfr.query(TRACK, "CONSTRUCT WHERE { ?s vfr:nothing ?o }")


def test_output_escapes_formulas_and_control_characters(tmp_path):
    texts = ["=1+1", " @SUM(A1)", "-2+3", "\x1b[2J\x9b\u202e", 'a,"b"\nc']
    values = f"VALUES ?x {{ {' '.join(str(Literal(text)) for text in texts)} -5 '=1'^^xsd:integer }}"
    select, construct = f"SELECT ?x {{ {values} }}", f"CONSTRUCT {{ vfr:a vfr:b ?x }} {{ {values} }}"
    outputs = {
        output_format: run_cli("query", "t.ttl", "-q", select, "--format", output_format).stdout
        for output_format in ("text", "csv", "json")
    }
    outputs["turtle"] = run_cli("query", "t.ttl", "-q", construct).stdout
    assert all(line.isprintable() for stdout in outputs.values() for line in stdout.split("\n"))
    cells = [row[0] for row in csv.reader(io.StringIO(outputs["csv"]))]
    assert cells == ["x", "'=1+1", "' @SUM(A1)", "'-2+3", r"\x1b[2J\x9b\u202e", texts[4], "-5", "'=1"]
    assert [row["x"]["value"] for row in json.loads(outputs["json"])["results"]["bindings"]][:5] == texts
    assert {quad.object.value for quad in parse(outputs["turtle"], RdfFormat.TURTLE)} > set(texts)


@given(
    st.lists(st.sampled_from([*"\\\"'\n\r{}#<>", "u0022", "\\g<1>", " FROM ", "service", "é"])).map("".join)
)
def test_any_parameter_is_bound_as_single_term(text):
    query = bind_parameters("SELECT * {\nVALUES ?given_run { UNDEF }\n}", {"run": Literal(text)})
    require_offline(query, Store().query)
    assert [row[0].value for row in Store().query(query)] == [text]


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["t.ttl"], "exactly one query"),
        (["t.ttl", "-q", IDS_QUERY, "--name", "runs"], "exactly one query"),
        (["--name", "runs"], "no Tracks"),
        (["gone", "--name", "runs"], "gone: No such file"),
        (["t.ttl", "--name", "../runs"], "choose from"),
        (["t.ttl", "-q", "SELECT ?from {\n?x vfr:service"], "not valid SPARQL: error at 2:"),
        (["t.ttl", "-q", "ASK { ?x ex:a ?y }"], "no PREFIX line for ex"),
        (["t.ttl", "-q", "DELETE WHERE { ?s ?p ?o }"], "DELETE is refused"),
        (["t.ttl", "-q", "ASK { FILTER (vfr:mine(1)) }"], "could not be run"),
        (["t.ttl", "-q", "ASK " + "{" * 50_000], "crashed the engine"),
        (["t.ttl", "-q", IDS_QUERY, "--run", "x"], "takes no parameter run"),
        (["t.ttl", "-q", IDS_QUERY, "--format", "turtle"], "turtle for CONSTRUCT"),
        (["t.ttl", "--name", "runs", "--since", "01/02/2026"], "is not a date"),
        (["t.ttl", "--name", "runs", "--timeout", "nan"], "invalid timeout nan"),
        (["--name", "runs", "--endpoint", "t.ttl"], "starts with http"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, expected_message):
    exit_code, stdout, stderr = run_cli("query", *arguments)
    assert (exit_code, stdout) == (2, "")
    assert expected_message in stderr


@pytest.mark.parametrize("index", ["--index", "--no-index"])
def test_invalid_file_is_reported_and_adds_no_triples(tmp_path, index):
    write_file(tmp_path / "cut.ttl", TRACK.turtle.replace("batch-17", "other")[:2000] + '"')
    write_file(tmp_path / "empty.ttl", "")
    for _ in range(2):
        exit_code, stdout, stderr = run_cli("query", ".", "-q", IDS_QUERY, index)
        assert (exit_code, stdout.split()) == (1, ["id", "batch-17"])
        assert "cut.ttl: is not valid Turtle" in stderr
        assert "empty.ttl: holds no run" in stderr
    with pytest.raises(vfr.InputError, match=r"cut\.ttl"):
        vfr.query(".", IDS_QUERY, index=index == "--index")


def test_blank_nodes_and_relative_iris_are_scoped_to_file(tmp_path):
    text = "<#g> { <#run> a <https://example.org/vfr#OpExecution> ; <urn:x:p> _:b . _:b <urn:x:n> %d }"
    files = [
        write_file(tmp_path / f"{name}.trig", text % number)
        for name, number in (("a", 1), ("b", 2), ("copy", 2))
    ]
    rows = vfr.query(files, "SELECT * { ?run <urn:x:p> ?b . ?b <urn:x:n> ?n }").rows
    assert [len(rows), *(len({row[name] for row in rows}) for name in ("run", "b", "n"))] == [2, 2, 2, 2]


def test_timeout_stops_query_in_script_without_main_guard(tmp_path):
    script = write_file(
        tmp_path / "s.py", f"import vfr\nprint('once')\nvfr.query('t.ttl', {SLOW_QUERY!r}, timeout=0.2)"
    )
    process = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=60)
    assert process.stdout == "once\n"
    assert "was stopped at the time limit of 0.2 s" in process.stderr


REMOTE_QUERIES = [
    "ASK { SERVICE <URL> { ?s ?p ?o } }",
    "ASK { sErViCe#\nSILENT<URL>{ ?s ?p ?o } }",
    "PREFIX : <URL> ASK { ?s ?p ?o.SERVICE:x{ ?s ?p ?o } }",
    "ASK { BIND (<URL> AS ?u) FILTER (1<2)SERVICE?u{ ?s ?p ?o }FILTER(2>1) }",
    "ASK { FILTER EXISTS { \\u0053ERVIC\\U00000045 <URL> { ?s ?p ?o } } }",
    "ASK { # \\u000\\u0061 FILTER('''\nSERVICE <URL> { ?s ?p ?o } # ''')\n}",
    "ASK { \u017fERVICE <URL> { ?s ?p ?o } }",
    "SELECT * FROM <URL> { ?s ?p ?o }",
    "SELECT * FRO\\u004d NAMED <URL> { ?s ?p ?o }",
    "LOAD <URL>",
]
LOCAL_QUERY = """PREFIX service: <https://example.org/vfr#>
    SELECT $this ?from ?load { # SERVICE <urn:x> {}
    $this service:service ?from . BIND ("FROM <urn:x> \\\\from"@from AS ?load) }"""


def write_shapes(query, extra_turtle="", path="<urn:x:p>"):
    text = f"""@prefix sh: <http://www.w3.org/ns/shacl#> .
    <urn:x:s> a sh:PropertyShape ; sh:targetClass <https://example.org/vfr#OracleCall> ; sh:path {path} ;
        sh:sparql [ sh:select {Literal(query)} ; sh:prefixes <urn:x:prefixes> ] . {extra_turtle}"""
    return write_file(Path("shapes.ttl"), text)


@pytest.mark.parametrize("query", REMOTE_QUERIES)
def test_remote_query_is_rejected_without_network_access(server, query):
    query = query.replace("URL", server.url)
    with pytest.raises(vfr.InputError, match=r"is refused|not valid SPARQL"):
        vfr.query(TRACK, query)
    exit_code, _, stderr = run_cli(
        "verify", "t.ttl", "--shapes", write_shapes(query.replace("ASK", "SELECT $this"))
    )
    assert exit_code == 2
    assert "shapes.ttl: sh:select: " in stderr
    assert server.request_headers == []


def test_query_that_only_oxigraph_parses_as_service_is_rejected(server):
    query = f"PREFIX : <{server.url}> PREFIX trueSERVICQ: <urn:x> SELECT $this {{ ?s ?p trueSERVICE:x {{}} }}"
    with pytest.raises(vfr.InputError, match="no PREFIX line"):
        vfr.query(TRACK, query)
    assert run_cli("verify", "t.ttl", "--shapes", write_shapes(query)).exit_code == 3
    assert server.request_headers == []


def test_remote_keywords_are_allowed_in_names_and_literals():
    assert [row["load"] for row in vfr.query(TRACK, LOCAL_QUERY)] == ["FROM <urn:x> \\from"]
    assert run_cli("verify", "t.ttl", "--shapes", write_shapes(LOCAL_QUERY), "--format", "json").rules == {
        "SHAPE-01"
    }
    path_shapes = write_shapes("SELECT $this { $this $PATH ?from }", path="<https://example.org/vfr#service>")
    assert run_cli("verify", "t.ttl", "--shapes", path_shapes, "--format", "json").rules == {"SHAPE-01"}


def test_shapes_cannot_inject_service_through_prefix_or_path(server):
    service = f"SERVICE <{server.url}> {{ ?s ?p ?o }}"
    declaration = "<urn:x:prefixes> sh:declare [ sh:prefix 'x' ; sh:namespace %s ] ."
    for query, extra_turtle, path in (
        ("SELECT $this {}", declaration % Literal(f"urn:x> SELECT $this {{ {service} }} #"), "<urn:x:p>"),
        (f"SELECT $this {{ FILTER (' $PATH) {service} #')\n}}", "", "<urn:x:')#>"),
        (f"SELECT $this {{ ?s ?p $PATH{service} }}", "", "<urn:x:p>"),
    ):
        assert run_cli("verify", "t.ttl", "--shapes", write_shapes(query, extra_turtle, path)).exit_code == 2
    assert server.request_headers == []


@pytest.mark.parametrize(("name", "syntax"), [("a.nq", "nquads"), ("a.NT", "nt"), ("a.jsonld", "json-ld")])
def test_export_contains_every_triple(tmp_path, name, syntax):
    other_track = vfr.record(make_example_run(id='a .\n"\x9b'), policy=POLICY)
    write_file(tmp_path / "u.ttl", other_track.turtle)
    assert run_cli("export", "t.ttl", "u.ttl", "-o", name).exit_code == 0
    assert set(rdflib.Graph().parse(name, format=syntax)) == set(rdflib.Graph().parse("t.ttl").parse("u.ttl"))
    assert "\x9b" not in Path(name).read_text()
    assert run_cli("export", "t.ttl", "-o", name).exit_code == 2


@pytest.mark.parametrize(
    ("output_format", "syntax"), [("nquads", RdfFormat.N_QUADS), ("json", RdfFormat.JSON_LD)]
)
def test_export_writes_named_graph_per_run(output_format, syntax):
    stdout = run_cli("export", "t.ttl", "--named-graphs", "--format", output_format).stdout
    assert {quad.graph_name.value for quad in parse(stdout, syntax)} == {f"{TRACK.namespace}execution"}


def test_export_reports_invalid_file(tmp_path):
    write_file(tmp_path / "z.ttl", "not Turtle")
    exit_code, stdout, stderr = run_cli("export", ".")
    assert (exit_code, "batch-17" in stdout, "z.ttl" in stderr) == (1, True, True)
    with pytest.raises(vfr.InputError, match=r"z\.ttl"):
        vfr.export(".", "archive.nq")
    assert not Path("archive.nq").exists()


@pytest.fixture
def start_oxigraph(tmp_path):
    """A function that starts an Oxigraph server with the data in `file`, and returns its query URL."""
    oxigraph, processes = Path(sys.executable).with_name("oxigraph"), []

    def start_server(file):
        with socket.create_server(("127.0.0.1", 0)) as probe_socket:
            port = probe_socket.getsockname()[1]
        location_option = ["--location", tmp_path / f"store-{port}"]
        subprocess.run([oxigraph, "load", *location_option, "--file", file], check=True, capture_output=True)
        command = [oxigraph, "serve-read-only", *location_option, "--bind", f"127.0.0.1:{port}"]
        processes.append(subprocess.Popen(command, stderr=subprocess.PIPE))
        assert b"Listening" in processes[-1].stderr.readline()
        for _ in range(100):
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.05)
        return f"http://127.0.0.1:{port}/query"

    yield start_server
    for process in processes:
        process.kill()
        process.communicate()


def test_endpoint_and_files_return_same_results(start_oxigraph):
    vfr.export("t.ttl", "archive.nq")
    url = start_oxigraph("archive.nq")
    for query in (
        ["--name", "checker-dissent", "--run", "batch-17", "--since", "2026-11-02"],
        ["-q", "ASK { [] vfr:service [] }"],
        ["-q", "CONSTRUCT WHERE { ?decision vfr:gate ?gate }"],
    ):
        remote_result = run_cli("query", "--endpoint", url, *query, "--format", "json")
        assert remote_result == run_cli("query", "t.ttl", *query, "--format", "json")
        assert remote_result.exit_code == 0


def test_stock_query_fails_on_endpoint_without_runs(start_oxigraph):
    vfr.export("t.ttl", "archive.nq", named_graphs=True)
    with pytest.raises(vfr.VfrError, match="no run in its default graph"):
        vfr.query(name="uncleared-output", endpoint=start_oxigraph("archive.nq"))


def test_endpoint_errors_are_reported_without_password(server):
    json_headers = {"Content-Type": "application/sparql-results+json"}
    for response, expected_message in (
        ((500, {}, b"out of order"), "returned HTTP 500"),
        ((302, {"Location": f"{server.url}elsewhere"}, b""), "returned HTTP 302"),
        ((200, {"Content-Type": "text/html"}, b"<p>"), "not SPARQL results"),
        ((200, json_headers, b'{"head": {"vars": ["id"]}, "results": {"bindings": [{}, '), server.url),
    ):
        server.response = response
        exit_code, _, stderr = run_cli(
            "query", "--endpoint", server.url.replace("//", "//me:s3cret@"), "-q", IDS_QUERY
        )
        assert (exit_code, expected_message in stderr, "s3cret" in stderr) == (2, True, False)
    assert [headers["Authorization"] for headers in server.request_headers] == ["Basic bWU6czNjcmV0"] * 4


def test_update_and_service_are_not_sent_to_endpoint(server):
    for query in ("DROP ALL", f"ASK {{ SERVICE <{server.url}> {{}} }}"):
        assert "is refused" in run_cli("query", "--endpoint", server.url, "-q", query).stderr
    assert server.request_headers == []


def test_unresponsive_endpoint_times_out():
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        pytest.raises(vfr.InputError, match="time limit"),
    ):
        vfr.query(sparql=IDS_QUERY, endpoint=f"http://127.0.0.1:{listener.getsockname()[1]}/", timeout=0.3)
