"""Run a SPARQL query over Tracks, without verifying them."""

import json
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time
from pathlib import Path

from pyoxigraph import Literal, NamedNode

from vfr.core.errors import InputError, StorageError, VfrError
from vfr.files.text import StrPath, read_text
from vfr.ledger.stored_run import StoredRevision
from vfr.sparql import worker
from vfr.sparql.graphs import load_graphs
from vfr.sparql.index import open_index
from vfr.sparql.result import QueryResult, escape_controls
from vfr.sparql.stock import bind_parameters, get_stock_query
from vfr.track.file import TrackFile
from vfr.track.graph import expand_iri
from vfr.track.turtle import PREFIXES
from vfr.verification.inputs import Sources, find_tracks
from vfr.verification.sources import TrackSource

TimeLike = str | date
"""A date or a time, or either in ISO 8601. With no zone, it is UTC."""
DEFAULT_TIMEOUT_SECONDS = 60.0
_MAX_TIMEOUT_SECONDS = 10**6
_INDEX_THRESHOLD_BYTES = 2**20


def query(
    sources: Sources = (),
    sparql: str | None = None,
    *,
    name: str | None = None,
    file: StrPath | None = None,
    run: str | None = None,
    op: str | None = None,
    since: TimeLike | None = None,
    until: TimeLike | None = None,
    as_of: TimeLike | None = None,
    endpoint: str | None = None,
    timeout: float = DEFAULT_TIMEOUT_SECONDS,
    index: bool | None = None,
    skip_broken: bool = False,
) -> QueryResult:
    """Run a SPARQL query over Tracks or at an endpoint. The Tracks are not verified.

    Pass exactly one of `sparql`, `name` and `file`. `run`, `op`, `since`, `until` and `as_of` are query
    parameters. A time is a date, a datetime or an ISO 8601 string, and is UTC if it has no time zone.

    Args:
        sources: The Tracks to query: files, directories or ledgers.
        sparql: The text of the query.
        name: The name of a stock query. See `stock_queries`.
        file: The path of a file that contains the query.
        run: Match only the run with this id.
        op: Match only the runs of this Op.
        since: Match only the runs that started at or after this time.
        until: Match only the runs that started at or before this time. A date includes the whole day.
        as_of: The reference time for deadlines and retention periods. The default is the current time.
        endpoint: The URL of a SPARQL endpoint to query instead of `sources`.
        timeout: The time limit in seconds, excluding the time to load the Tracks.
        index: Whether to use the cached index. By default, it is used for over 1 MiB of Tracks.
        skip_broken: List files that are not Tracks in the result's `skipped`, instead of raising InputError.

    Returns:
        The rows of a SELECT, the Boolean of an ASK, or the graph of a CONSTRUCT or DESCRIBE.

    Raises:
        InputError: An argument or the query is invalid, the query exceeds `timeout` or the result size
            limit, or a source is not a Track.
        VfrError: The request to `endpoint` fails, or a stock query finds no runs in its default graph.
    """
    if not 0 < timeout <= _MAX_TIMEOUT_SECONDS:
        raise InputError(
            f"invalid timeout {timeout}: expected above 0 and at most {_MAX_TIMEOUT_SECONDS:,} seconds"
        )
    if endpoint is not None and sources:
        raise InputError("expected either Tracks or an endpoint, not both")
    label, text = _load_query_text(sparql, name, file)
    terms = _build_parameter_terms({"run": run, "op": op}, {"since": since, "until": until, "as_of": as_of})
    files = find_tracks(sources) if endpoint is None else []

    def run_query(text: str, terms: dict[str, Literal]) -> QueryResult:
        try:
            job = worker.QueryJob(bind_parameters(text, terms), PREFIXES, timeout, endpoint=endpoint)
            response, skipped_files = (
                _query_files(job, files, index) if files else (worker.run_query_job(job), {})
            )
        except InputError as error:
            raise InputError(error.reason, label, hint=error.hint) from None
        for file_name, error_message in () if skip_broken else skipped_files.items():
            raise InputError(error_message, file_name)
        if response.is_graph:
            return QueryResult(None, escape_controls(response.data), skipped_files)
        return QueryResult(json.loads(response.data), None, skipped_files)

    result = run_query(text, terms)
    # An empty result reads as "no problems", so check that the query had any runs to match.
    if name and not result:
        if endpoint and not run_query("ASK { [] a vfr:OpExecution }", {}):
            raise VfrError("the endpoint has no run in its default graph: load the Tracks there")
        filter_terms = {key: term for key, term in terms.items() if key != "as_of"}
        if filter_terms and not run_query(f"{get_stock_query('runs').sparql} LIMIT 1", filter_terms):
            warnings.warn(f"no run matches the specified {' and '.join(filter_terms)}", stacklevel=2)
    return result


def _load_query_text(sparql: str | None, name: str | None, file: StrPath | None) -> tuple[str, str]:
    """Return the query's label for error messages, and its text."""
    match sparql, name, file:
        case str(), None, None:
            return "the query", _require_utf8(sparql, "the query")
        case None, str(), None:
            return name, get_stock_query(name).sparql
        case None, None, str() | os.PathLike():
            return str(file), read_text(file)
    raise InputError("expected exactly one query: a stock query's name, a file or SPARQL text")


def _require_utf8(text: str, label: str) -> str:
    try:
        return text.encode().decode()
    except UnicodeError:
        raise InputError("is not UTF-8 text", label) from None


def _build_parameter_terms(
    texts: dict[str, str | None], times: dict[str, TimeLike | None]
) -> dict[str, Literal]:
    terms = {name: Literal(_require_utf8(text, name)) for name, text in texts.items() if text is not None}
    for name, value in times.items():
        if value is not None:
            terms[name] = Literal(
                _format_timestamp(name, value), datatype=NamedNode(expand_iri("xsd:dateTime"))
            )
    return terms


def _format_timestamp(name: str, value: TimeLike) -> str:
    text = str(value)
    with suppress(ValueError):  # a date as `until` includes the whole day
        text = str(datetime.combine(date.fromisoformat(text), time.max if name == "until" else time.min))
    try:
        timestamp = datetime.fromisoformat(text)
    except ValueError:
        raise InputError(f"{text!r} is not a date such as 2026-11-02, or 2026-11-02T09:00Z", name) from None
    return timestamp.replace(tzinfo=timestamp.tzinfo or UTC).isoformat()


def _query_files(
    job: worker.QueryJob, files: Sequence[TrackSource], index: bool | None
) -> tuple[worker.QueryResponse, dict[str, str]]:
    paths = [file for file in files if not isinstance(file, TrackFile)]
    if is_large := _is_over_index_threshold(paths):
        worker.run_query_job(job)  # reject an invalid query before the slow load
    # Windows has no ctime, and its mtime can be restored after an edit.
    if len(paths) == len(files) and sys.platform != "win32" and (is_large if index is None else index):
        try:
            return _query_index(job, paths)
        except StorageError as error:
            warnings.warn(f"{error}: reading every Track instead", stacklevel=4)
    graphs = list(load_graphs(files))
    response = worker.run_query_job(job._replace(triples=b"".join(file.triples for file in graphs)))
    return response, {file.name: file.error_message for file in graphs if file.error_message}


def _query_index(
    job: worker.QueryJob, paths: list[str | StoredRevision]
) -> tuple[worker.QueryResponse, dict[str, str]]:
    with suppress(StorageError), open_index(paths) as index:
        return worker.run_query_job(job._replace(store=index.store)), index.skipped
    with open_index(paths, rebuild=True) as index:
        return worker.run_query_job(job._replace(store=index.store)), index.skipped


def _is_over_index_threshold(paths: list[str | StoredRevision]) -> bool:
    size = 0
    for path in paths:
        with suppress(OSError, InputError):
            size += Path(path).stat().st_size if isinstance(path, str) else len(path.load_file().raw)
        if size > _INDEX_THRESHOLD_BYTES:
            return True
    return False
