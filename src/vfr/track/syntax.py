"""Parse untrusted RDF within resource limits."""

import re
from collections.abc import Iterator
from itertools import islice

from pyoxigraph import Literal, Quad, RdfFormat, parse

from vfr.core import limits

RDF_FORMATS = frozendict(
    {".ttl": RdfFormat.TURTLE, ".trig": RdfFormat.TRIG, ".nt": RdfFormat.N_TRIPLES, ".nq": RdfFormat.N_QUADS}
)
BASE_IRI = "urn:vfr:relative/"
_LONG_IRI_PATTERN = re.compile(rb'<[^<>"\s]{200}')


def detect_syntax(name: str) -> RdfFormat | None:
    """Return the RDF syntax for the extension of the file `name`, or None."""
    return RDF_FORMATS.get("." + name.rpartition(".")[2].lower())


def parse_quads(data: bytes, syntax: RdfFormat) -> Iterator[Quad]:
    """Yield the quads of `data`. Unlike a Store, it preserves lexical forms. Raises SyntaxError."""
    try:
        # A long prefix or a chain of base IRIs can expand a small file into a huge graph.
        if b"<<(" in data or _LONG_IRI_PATTERN.search(data) or data.lower().count(b"base") > 8:
            _reject_unsafe_input(data, syntax)
        parser = parse(data, syntax, base_iri=BASE_IRI)
        yield from islice(parser, limits.MAX_STATEMENTS)
        if next(parser, None):
            raise SyntaxError(f"it has over {limits.MAX_STATEMENTS:,} statements")
    except MemoryError:
        raise SyntaxError(f"it has a text of over {limits.MAX_TEXT_BYTES // 2**20} MiB") from None


def _reject_unsafe_input(data: bytes, syntax: RdfFormat) -> None:
    # Deeply nested triple terms overflow the parser's stack. Replacing `<<(` makes them a syntax error,
    # and leaves literals valid.
    try:
        for quad in islice(
            parse(data.replace(b"<<(", b"< ("), syntax, base_iri=BASE_IRI), limits.MAX_STATEMENTS
        ):
            object_term = quad.object.datatype if isinstance(quad.object, Literal) else quad.object
            if (
                max(len(str(term)) for term in (quad.subject, quad.predicate, object_term, quad.graph_name))
                > limits.MAX_IRI_LENGTH
            ):
                raise SyntaxError(f"it has an IRI of over {limits.MAX_IRI_LENGTH:,} characters")
    except SyntaxError as error:
        if error.lineno and b"<<(" in b"".join(data.splitlines()[error.lineno - 1 : error.lineno]):
            error.msg += "; triple terms are not supported"
        raise
