"""Export many Tracks to one file for a triple store, streaming one Track at a time."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from pyoxigraph import RdfFormat, parse, serialize

from vfr.core.errors import InputError
from vfr.files.create import convert_os_errors, open_new_file
from vfr.files.text import StrPath
from vfr.recording.destination import require_outside_ledgers
from vfr.sparql.graphs import RUN_TYPE_PATTERN, load_graphs
from vfr.sparql.result import escape_controls
from vfr.verification.inputs import Sources, find_tracks

EXPORT_FORMATS = frozendict({".nq": "nquads", ".nt": "ntriples", ".jsonld": "jsonld", ".json": "jsonld"})

logger = logging.getLogger(__name__)


def export(
    sources: Sources,
    to: StrPath | BinaryIO,
    *,
    format: str | None = None,
    named_graphs: bool = False,
    skip_broken: bool = False,
) -> dict[str, str]:
    """Export Tracks as one RDF document for a triple store. The Tracks are not verified.

    Args:
        sources: The Tracks to export: files, directories or ledgers.
        to: The path of a new file, or a binary stream.
        format: `nquads`, `ntriples` or `jsonld`. By default, it is inferred from the suffix of `to`, and is
            `nquads` for a stream.
        named_graphs: Write each run to a graph named by the run's IRI, instead of the default graph.
        skip_broken: Skip files that are not Tracks, instead of raising InputError.

    Returns:
        The error message for each skipped file, by file name.

    Raises:
        InputError: The format is unknown, `named_graphs` is used with `ntriples`, `to` is inside a ledger,
            or a source is not a Track.
        StorageError: The file `to` already exists, or cannot be written.
    """
    suffix = Path(to).suffix.lower() if isinstance(to, str | os.PathLike) else ".nq"
    format = format or EXPORT_FORMATS.get(suffix)
    if format not in EXPORT_FORMATS.values():
        raise InputError(
            f"unknown export format {format or suffix!r}: expected nquads, ntriples or jsonld, "
            f"or a file name that ends in one of {', '.join(EXPORT_FORMATS)}"
        )
    if named_graphs and format == "ntriples":
        raise InputError("N-Triples has no named graphs: use nquads or jsonld")
    if isinstance(to, str | os.PathLike):
        require_outside_ledgers(to)
    files, skipped_files, is_json, separator = find_tracks(sources), {}, format == "jsonld", b""
    with _open_output(to) as output:
        output.write(b"[" if is_json else b"")
        for file in load_graphs(files):
            if file.error_message and not skip_broken:
                raise InputError(file.error_message, file.name)
            if file.error_message:
                skipped_files[file.name] = file.error_message
            elif file.triples:
                lines = _to_named_graph(file.triples) if named_graphs else file.triples
                output.write(
                    separator + escape_controls(_serialize_json_nodes(lines) if is_json else lines).encode()
                )
                separator = b",\n" if is_json else b""
        output.write(b"]\n" if is_json else b"")
    logger.info("exported %d files and skipped %d", len(files) - len(skipped_files), len(skipped_files))
    return skipped_files


def _to_named_graph(triples: bytes) -> bytes:
    run_iri = RUN_TYPE_PATTERN.split(triples, 1)[0].rpartition(b"\n")[2]
    return triples.replace(b" .\n", b" " + run_iri + b" .\n")


def _serialize_json_nodes(quads: bytes) -> bytes:
    """Serialize `quads` as expanded JSON-LD, without the brackets of the top-level array."""
    return (serialize(parse(quads, RdfFormat.N_QUADS), format=RdfFormat.JSON_LD) or b"")[1:-1]


@contextmanager
def _open_output(destination: StrPath | BinaryIO) -> Iterator[BinaryIO]:
    if isinstance(destination, str | os.PathLike):
        with convert_os_errors(destination), open_new_file(Path(destination)) as file:
            yield file
    else:
        yield destination
