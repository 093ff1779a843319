"""Locate the line of a statement in a Track file."""

import io
from collections.abc import Iterable
from dataclasses import replace

from pyoxigraph import parse

from vfr.core.rules import Finding
from vfr.track.file import TrackFile
from vfr.track.graph import expand_iri
from vfr.track.syntax import BASE_IRI


class _LineCountingReader(io.BytesIO):
    """Returns at most one line per read, so that `line_number` is that of the triple just parsed."""

    line_number = 0
    _is_at_line_start = True

    def read(self, size: int | None = -1) -> bytes:
        chunk = self.readline(size)
        self.line_number += bool(chunk) and self._is_at_line_start
        self._is_at_line_start = chunk.endswith(b"\n")
        return chunk


def with_lines(findings: Iterable[Finding], file: TrackFile) -> list[Finding]:
    """Return `findings` with the line of each one's statement or, if that is missing, of its node."""
    finding_list = list(findings)
    nodes = {finding.node for finding in finding_list}
    line_numbers: dict[tuple[str | None, str | None], int] = {}
    source = _LineCountingReader(file._replace(texts=()).data)
    for quad in parse(source, file.syntax, base_iri=BASE_IRI):
        if (subject := getattr(quad.subject, "value", None)) in nodes:
            line_numbers.setdefault((subject, None), source.line_number)
            line_numbers.setdefault((subject, quad.predicate.value), source.line_number)

    def get_line_number(finding: Finding) -> int:
        predicate = finding.property and expand_iri(finding.property)
        return line_numbers.get((finding.node, predicate)) or line_numbers.get((finding.node, None)) or 1

    return [replace(finding, line=get_line_number(finding)) for finding in finding_list]
