"""Run one query in a subprocess, since a running Oxigraph query cannot be cancelled otherwise.

The subprocess is a new interpreter with few imports. Unlike fork or multiprocessing, that is thread-safe,
and places no requirements on the caller's main module.
"""

import faulthandler
import io
import logging
import os
import pickle
import re
import sys
from contextlib import suppress
from typing import Any, NamedTuple
lazy import resource
lazy import subprocess

from pyoxigraph import QueryResultsFormat, QueryTriples, RdfFormat, Store, serialize

from vfr.core.errors import InputError, StorageError, VfrError
from vfr.core.offline import make_syntax_error, require_offline
lazy from vfr.sparql.endpoint import query_endpoint

MAX_RESULT_BYTES = 256 * 2**20
_WORKER_SCRIPT = "import sys; sys.path[:] = sys.argv[1:]; from vfr.sparql.worker import main; main()"
_TIMEOUT_EXIT_STATUS = 1  # set by faulthandler

logger = logging.getLogger(__name__)


class QueryJob(NamedTuple):
    """A query, and at most one of `triples`, `store` and `endpoint`. With none, it is only validated."""

    sparql: str
    prefixes: dict[str, str]
    timeout_seconds: float
    triples: bytes | None = None
    store: str | None = None
    endpoint: str | None = None


class QueryResponse(NamedTuple):
    """The serialized result of a query."""

    is_graph: bool
    data: bytes
    """Turtle for a graph, and otherwise SPARQL results JSON."""


def run_query_job(job: QueryJob) -> QueryResponse:
    """Run a query in a new process. Raises InputError for a bad query, and StorageError for a bad index."""
    command = [sys.executable, "-c", _WORKER_SCRIPT, *map(str, sys.path)]
    process = subprocess.run(command, input=pickle.dumps(job), capture_output=True, check=False)
    logger.debug("the query process exited with status %d", process.returncode)
    if process.returncode == _TIMEOUT_EXIT_STATUS and b"Timeout (" in process.stderr:
        raise InputError(
            f"was stopped at the time limit of {job.timeout_seconds:g} s",
            hint="narrow the query, or increase {timeout}",
        )
    if process.returncode:
        stderr = process.stderr.decode(errors="replace").strip().splitlines() or [
            f"status {process.returncode}"
        ]
        raise InputError(f"crashed the engine, possibly by deep nesting or memory use: {stderr[-1]}")
    response: QueryResponse | VfrError = pickle.loads(process.stdout)
    if isinstance(response, VfrError):
        raise response
    return response


def main() -> None:
    """Read a job from stdin, execute it, and write the response to stdout. This is the subprocess."""
    job: QueryJob = pickle.load(sys.stdin.buffer)
    _set_memory_limit()
    response: QueryResponse | VfrError
    try:
        response = _execute_job(job)
    except VfrError as error:
        response = error
    faulthandler.cancel_dump_traceback_later()
    pickle.dump(response, sys.stdout.buffer)
    sys.stdout.flush()
    os._exit(0)  # skip the slow deallocation of the store


def _set_memory_limit() -> None:
    """Limit memory to half of RAM: sorting a cross product could exhaust it before the timeout."""
    if sys.platform == "linux":
        max_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
        with suppress(ValueError):  # a lower limit is already set
            resource.setrlimit(resource.RLIMIT_DATA, (max_bytes, max_bytes))


def _execute_job(job: QueryJob) -> QueryResponse:
    store = Store()
    if job.triples:
        store.load(job.triples, RdfFormat.N_TRIPLES, lenient=True)
    # This watchdog needs neither the GIL nor a live parent process.
    faulthandler.dump_traceback_later(job.timeout_seconds, exit=True)
    require_offline(job.sparql, lambda sparql: _check_syntax(sparql, job.prefixes))
    try:
        if job.endpoint is not None:
            return _serialize_results(
                query_endpoint(job.endpoint, _add_prefix_declarations(job)), job.prefixes
            )
        store = Store.read_only(job.store) if job.store else store
        if job.store or job.triples is not None:
            return _serialize_results(store.query(job.sparql, prefixes=job.prefixes), job.prefixes)
    except SyntaxError as error:
        raise make_syntax_error(error) from None
    except (OSError, RuntimeError) as error:
        if job.store and (isinstance(error, OSError) or "corrupt" in str(error).lower()):
            raise StorageError(f"the index cannot be read: {error}") from None
        raise InputError(f"could not be run: {error}") from None
    return QueryResponse(False, b"")


def _check_syntax(sparql: str, prefixes: dict[str, str]) -> None:
    with suppress(RuntimeError):  # the syntax is valid, but a function may exist only at an endpoint
        try:
            Store().query(sparql, prefixes=prefixes)
        except SyntaxError:
            # For an undeclared prefix, Oxigraph may report only "expected OPTIONAL".
            used_prefixes = set(re.findall(r"[\s{(^/|]([A-Za-z]\w*):\w", sparql))
            unknown_prefixes = used_prefixes - {*prefixes, *_find_declared_prefixes(sparql)}
            Store().query(sparql, prefixes=dict.fromkeys(unknown_prefixes, "urn:x:") | prefixes)
            raise InputError(f"has no PREFIX line for {', '.join(sorted(unknown_prefixes))}") from None


def _find_declared_prefixes(sparql: str) -> list[str]:
    return re.findall(r"PREFIX\s*(\w+):", sparql, re.IGNORECASE)


def _add_prefix_declarations(job: QueryJob) -> str:
    declared_prefixes = _find_declared_prefixes(job.sparql)  # some stores reject a duplicate declaration
    return (
        "".join(
            f"PREFIX {prefix}: <{iri}> "
            for prefix, iri in job.prefixes.items()
            if prefix not in declared_prefixes
        )
        + job.sparql
    )


class _BoundedBuffer(io.BytesIO):
    def write(self, data: Any) -> int:
        if self.tell() > MAX_RESULT_BYTES:
            raise InputError(f"has a result over the limit of {MAX_RESULT_BYTES // 2**20} MiB: add a LIMIT")
        return super().write(data)


def _serialize_results(results: Any, prefixes: dict[str, str]) -> QueryResponse:
    output, is_graph = _BoundedBuffer(), isinstance(results, QueryTriples | list)
    if is_graph:
        serialize(results, output, RdfFormat.TURTLE, prefixes=prefixes)
    else:
        results.serialize(output, QueryResultsFormat.JSON)
    return QueryResponse(is_graph, output.getvalue())
