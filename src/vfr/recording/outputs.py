"""Convert a caller's content to an Artifact, and put an output in the form of the run's candidate."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from vfr.core import limits
from vfr.core.errors import InputError, InvalidFieldError
from vfr.core.exact_json import parse_json
from vfr.files.digests import hash_file
from vfr.files.text import decode_text
from vfr.run import Artifact
from vfr.track import Track

type Content = Artifact | bytes | str | Mapping[str, Any] | list[Any]
"""An Artifact, a JSON document, or raw content, of which only the digest is recorded unless it is kept."""


class _PresentedOutput(Artifact):
    """Raw content that is yet to be compared with a candidate, which may be text or JSON."""

    canonical_sha256: str | None = None


def as_artifact(content: Content, label: str | None = None, *, keep: bool = False) -> Artifact:
    """Convert `content` to an Artifact, unless it is one already. Raises InputError."""
    if isinstance(content, Artifact):
        return content
    if not isinstance(content, bytes | str | Mapping | list):
        raise InvalidFieldError(
            f"content must be text, bytes, a dict, a list or an Artifact, not {type(content).__name__}"
        )
    return Artifact.of(content, label, keep=keep)


def describe_output(content: Content, label: str | None = None) -> Artifact:
    """Convert `content` to an Artifact for `normalize_output`. Raises InputError."""
    artifact = as_artifact(content, label)
    if isinstance(content, bytes | str):
        with suppress(InputError):
            canonical_sha256 = parse_json_output(content).sha256
            return _PresentedOutput(label=label, sha256=artifact.sha256, canonical_sha256=canonical_sha256)
    return artifact


def describe_output_file(path: Path) -> Artifact:
    """Do what `describe_output` does for a file. One that is too large to be JSON is only hashed."""
    label = path.name.encode(errors="replace").decode()
    if path.stat().st_size > limits.MAX_DOCUMENT_BYTES:
        return Artifact.parse({"label": label, "sha256": hash_file(path)})
    return describe_output(path.read_bytes(), label)


def normalize_output(track: Track, output: Artifact) -> Artifact:
    """Return `output` with the digest to compare: that of its canonical form, if the candidate is JSON."""
    digest, candidate = output.sha256, track.candidate
    if candidate and candidate.media_type:
        if isinstance(output, _PresentedOutput):
            digest = output.canonical_sha256
        elif output.text is not None and not output.media_type:
            with suppress(InputError):
                digest = parse_json_output(output.text).sha256
    elif not isinstance(output, _PresentedOutput):
        return output
    # The text is dropped where it repeats the candidate, or no longer has the digest.
    if type(output) is Artifact and digest == output.sha256 != track.candidate_digest:
        return output
    return Artifact(label=output.label, sha256=digest, uri=output.uri)


def parse_json_output(content: bytes | str) -> Artifact:
    """Parse `content` as a JSON document. Raises InputError."""
    text = decode_text(content, None) if isinstance(content, bytes) else content.removeprefix("\ufeff")
    try:
        document = parse_json(text)
    except ValueError as error:
        raise InvalidFieldError(f"is not valid JSON: {error}") from None
    return Artifact.parse({"json": document})
