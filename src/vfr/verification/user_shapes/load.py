"""Load shapes files, and merge each with the files that it imports."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pyoxigraph import BlankNode, NamedNode

from vfr.core.errors import InputError
from vfr.files.text import StrPath, read_text
from vfr.track.graph import Statements, expand_iri
from vfr.track.turtle import PREFIXES
lazy from vfr.track.interop import to_rdflib
lazy from vfr.verification.user_shapes.offline import require_offline_shapes
lazy from vfr.verification.user_shapes.structure import require_effective
lazy from vfr.verification.user_shapes.terms import require_known_terms

_OWL, _SH = "http://www.w3.org/2002/07/owl#", "http://www.w3.org/ns/shacl#"
_ONTOLOGY_TYPE = (expand_iri("rdf:type"), NamedNode(f"{_OWL}Ontology"))
# These vocabularies contain no shapes, so their imports need not be resolved.
_VOCABULARIES = {iri.rstrip("#/") for iri in (*PREFIXES.values(), _OWL, _SH)}


class _ShapesFile:
    def __init__(self, path: StrPath) -> None:
        self.name, uri = str(path), Path(path).absolute().as_uri()
        with _attribute_errors(self.name):
            # On the first line, so that errors keep their line numbers.
            triples = list(Statements(f"@base <{uri}> . {read_text(path)}".encode()).iter_triples())
        self.triples = _rename_blank_nodes(triples)
        self.imports = [term.value.rstrip("#/") for _, name, term in triples if name == f"{_OWL}imports"]
        self.iris = {Path(path).resolve().as_uri(), uri}
        for subject, predicate, term in triples:
            if predicate == f"{_OWL}versionIRI":
                self.iris.add(term.value.rstrip("#/"))
            elif predicate == f"{_SH}declare" or (predicate, term) == _ONTOLOGY_TYPE:
                self.iris.add(subject.value.rstrip("#/"))


def load_shapes(paths: Iterable[StrPath]) -> tuple[str, ...]:
    """Return one Turtle document for each file in `paths`, merged with its transitive imports.

    Raises InputError for shapes that cannot fail, would run only in part, or could access the network.
    """
    files = [_ShapesFile(path) for path in paths]
    groups = [_resolve_imports(file, files) for file in files]
    maximal_groups = [
        group for group in groups if not any(set(group) < set(other_group) for other_group in groups)
    ]
    return tuple(map(_validate_group, maximal_groups))


def _resolve_imports(root_file: _ShapesFile, files: list[_ShapesFile]) -> list[_ShapesFile]:
    group = [root_file]
    for file in group:
        for iri in file.imports:
            imported_files = [other_file for other_file in files if iri in other_file.iris]
            if not imported_files and iri not in _VOCABULARIES:
                reason = f"the import <{iri}> is never fetched: pass that file as shapes too"
                raise InputError(reason, file.name, "owl:imports")
            group += (other_file for other_file in imported_files if other_file not in group)
    return group


def _validate_group(group: list[_ShapesFile]) -> str:
    text = _serialize_files(group)
    with _attribute_errors(" with ".join(file.name for file in group)):
        require_offline_shapes([triple for file in group for triple in file.triples])
        graph = to_rdflib(text.encode())
        require_known_terms(graph)
        require_effective(graph, to_rdflib(_serialize_files(group[:1]).encode()))
    return text


def _serialize_files(files: list[_ShapesFile]) -> str:
    triples = (triple for file in files for triple in file.triples)
    return "".join(f"{subject} <{predicate}> {term} .\n" for subject, predicate, term in triples)


def _rename_blank_nodes(triples: list[tuple[Any, str, Any]]) -> list[tuple[Any, str, Any]]:
    """Rename blank nodes, since two files may use one label for different nodes."""
    replacements = {term: BlankNode() for triple in triples for term in triple if isinstance(term, BlankNode)}
    return [
        (replacements.get(subject, subject), predicate, replacements.get(term, term))
        for subject, predicate, term in triples
    ]


@contextmanager
def _attribute_errors(file_name: str) -> Iterator[None]:
    try:
        yield
    except SyntaxError as error:
        raise InputError(f"is not valid Turtle: {error.msg}", file_name) from None
    except InputError as error:
        raise InputError(error.reason, file_name, error.location) from None
