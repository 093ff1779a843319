"""Load many Track files into one graph."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from pyoxigraph import BlankNode, NamedNode, RdfFormat, Triple, parse, serialize

from vfr.core.errors import InputError
from vfr.core.parallel import parallel_map
from vfr.core.progress import iter_with_progress
from vfr.track.file import TrackFile
from vfr.track.graph import expand_iri
from vfr.track.syntax import BASE_IRI, parse_quads
from vfr.verification.sources import TrackSource, get_source_name, load_source

RUN_TYPE_PATTERN = re.compile(
    f" <{expand_iri('rdf:type')}> <{expand_iri('vfr:')}(?:OpExecution|ErasedRun)> [.]\n".encode()
)


class LoadedGraph(NamedTuple):
    """One file's triples, or its error message."""

    name: str
    digest: str = ""
    triples: bytes = b""
    """N-Triples, with named graphs merged. Empty for a duplicate of an earlier file."""
    error_message: str | None = None


def read_source(source: TrackSource) -> tuple[TrackFile, str]:
    """Return the file, and a digest of its content and syntax, which determine its triples."""
    file = load_source(source)
    return file, f"{hashlib.sha256(file.data).hexdigest()}.{file.syntax.file_extension}"


def load_graphs(
    sources: Sequence[TrackSource], known_digests: frozenset[str] = frozenset()
) -> Iterator[LoadedGraph]:
    """Yield each source's graph: all of its triples or none. Files in `known_digests` are not parsed."""
    seen_digests = set(known_digests)
    for graph in iter_with_progress(parallel_map(partial(_load_graph, known_digests), sources), len(sources)):
        yield graph._replace(triples=b"") if graph.digest in seen_digests else graph
        seen_digests.add(graph.digest)


def _load_graph(known_digests: frozenset[str], source: TrackSource) -> LoadedGraph:
    try:
        file, digest = read_source(source)
    except InputError as error:
        return LoadedGraph(get_source_name(source), error_message=f"cannot be read: {error.reason}")
    if digest in known_digests:
        return LoadedGraph(file.name, digest)
    try:
        triples = _serialize_ntriples(quad.triple for quad in parse_quads(file.data, file.syntax))
    except SyntaxError as error:
        return LoadedGraph(file.name, digest, error_message=f"is not valid {file.syntax.name}: {error.msg}")
    if not RUN_TYPE_PATTERN.search(triples):
        return LoadedGraph(file.name, digest, error_message="holds no run")
    if b"_:" in triples or BASE_IRI.encode() in triples:
        quads = parse(triples, RdfFormat.N_TRIPLES)
        triples = _serialize_ntriples(
            Triple(*(_add_file_scope(term, digest[:32]) for term in quad.triple)) for quad in quads
        )
    return LoadedGraph(file.name, digest, triples)


def _serialize_ntriples(triples: Iterable[Triple]) -> bytes:
    return serialize(triples, format=RdfFormat.N_TRIPLES) or b""


def _add_file_scope(term: Any, file_id: str) -> Any:
    """Add `file_id` to a blank node or a relative IRI, since both are local to their file."""
    if isinstance(term, BlankNode):
        return BlankNode(f"f{file_id}{term.value}")
    if isinstance(term, NamedNode) and term.value.startswith(BASE_IRI):
        return NamedNode(f"urn:vfr:file:{file_id}/{term.value.removeprefix(BASE_IRI)}")
    return term
