"""Compare local copies of sources and outputs with their recorded digests."""

import os
import re
from collections import Counter
from dataclasses import replace
from urllib.parse import unquote

from vfr.core.errors import InputError
from vfr.core.formatting import format_truncated
from vfr.core.rules import Finding
from vfr.files.digests import hash_files
from vfr.files.text import StrPath
from vfr.files.walk import walk_files
from vfr.run import Artifact
from vfr.track import Track
from vfr.track.file import TrackFile
from vfr.verification.result import Verification

type Artifacts = tuple[Artifact, ...]


def list_artifacts(track: Track, file: TrackFile) -> Artifacts:
    """List a run's sources and outputs. An erased run has no digests left to check."""
    run = track.run
    if track.revisions[0].erased:
        return ()
    return tuple(dict.fromkeys(filter(None, (*run.sources, run.output, track.candidate, run.closing_output))))


class ArtifactDirectory:
    """The files under `directory`. Names from a Track are only compared with their names, never opened."""

    def __init__(self, directory: StrPath) -> None:
        self.directory = os.fspath(directory)
        paths = list(walk_files(self.directory))
        self._digests = hash_files(paths)
        if unreadable_path := next((path for path in paths if path not in self._digests), None):
            raise InputError("cannot be read", unreadable_path)
        self._digest_set = set(self._digests.values())
        self._paths_by_name: dict[str, dict[str, str]] = {}
        for path, digest in self._digests.items():
            self._paths_by_name.setdefault(_get_basename(path), {})[digest] = path

    def compare_digests(self, result: Verification[Artifacts]) -> Verification[None]:
        """Add SOURCE-01 to a run's latest revision for each file with a recorded name but another digest."""
        counts: Counter[str] = Counter()
        histories = []
        for history in result.histories:
            latest, findings = history[-1], list(history[-1].findings)
            for artifact in latest.extracted or ():
                outcome = self._check_artifact(artifact)
                counts["differs" if isinstance(outcome, Finding) else outcome] += 1
                findings += [replace(outcome, file=latest.file)] if isinstance(outcome, Finding) else []
            files = [*history[:-1], latest._replace(findings=tuple(findings))]
            histories.append([file._replace(extracted=None) for file in files])
        unchecked_items = (
            f"sources and outputs {description}: {counts[status]:,} of {counts.total():,}"
            for status, description in (
                ("absent", f"that are not in {self.directory}"),
                ("unhashed", "with no recorded digest"),
            )
            if counts[status]
        )
        not_checked = (*result.not_checked, *unchecked_items)
        return replace(
            result, histories=histories, not_checked=not_checked, sources_matched=counts["matched"]
        )  # type: ignore[return-value]

    def _check_artifact(self, artifact: Artifact) -> Finding | str:
        if artifact.sha256 is None:
            return "unhashed"
        names = filter(None, (artifact.label, artifact.uri and unquote(re.split("[?#]", artifact.uri)[0])))
        candidates = [
            self._paths_by_name[name] for name in map(_get_basename, names) if name in self._paths_by_name
        ]
        if not candidates:
            return "matched" if artifact.sha256 in self._digest_set else "absent"
        if any(artifact.sha256 in paths_by_digest for paths_by_digest in candidates):
            return "matched"
        digest, path = next(iter(candidates[0].items()))
        name = format_truncated(artifact.label or artifact.uri)
        message = f"the SHA-256 digest of {path} differs from the one that the run recorded for {name}"
        return Finding("SOURCE-01", message, artifact.sha256, digest)


def _get_basename(name: str) -> str:
    return name.replace("\\", "/").rpartition("/")[2]
