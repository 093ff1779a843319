"""The inclusion proof of one run: its entries and their text, each with a c2sp.org/tlog-proof file."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import repeat
from pathlib import Path
from typing import NamedTuple, Self

from vfr.core import limits
from vfr.core.encoding import decode_base64, encode_base64
from vfr.core.errors import InputError, LedgerError, StorageError
from vfr.core.rules import Finding
from vfr.files.create import convert_os_errors, create_file
from vfr.files.text import StrPath, read_bytes
from vfr.files.walk import walk_files
from vfr.ledger.checkpoint import Checkpoint
from vfr.ledger.entry import Entry, check_revision_order
from vfr.ledger.integrity import list_intact_revisions
from vfr.ledger.note import PublicKey, read_note_file
from vfr.ledger.store import Store
from vfr.ledger.stored_run import StoredRevision, StoredRun
from vfr.ledger.tree import compute_inclusion_paths, compute_root_from_path
from vfr.track.syntax import detect_syntax

SUFFIX, _FORMAT_LINE = ".tlog-proof", "c2sp.org/tlog-proof@v1"
_HEADER_PATTERN = re.compile(
    rf"{re.escape(_FORMAT_LINE)}\nextra ([A-Za-z0-9+/]{{255}}=)\nindex (0|[1-9][0-9]{{0,19}})"
    r"((?:\n[A-Za-z0-9+/]{43}=){0,64})"
)


class WrittenProof(NamedTuple):
    """The result of `write_proof`."""

    directory: Path
    revisions: int
    later_count: int
    """The number of revisions that were stored after the checkpoint, and so are not in the proof."""


def write_proof(run: StoredRun, store: Store, checkpoint: Checkpoint, output_directory: Path) -> WrittenProof:
    """Write the revisions of `run` that `checkpoint` covers into the new or empty `output_directory`.

    Raises InputError if `checkpoint` covers none, and LedgerError if it does not match the ledger.
    """
    lines = list(store.iter_index_lines())
    if finding := checkpoint.find_error(lines, None):
        raise LedgerError(finding)
    loaded_run = run.load_revisions().require_intact()
    covered_entries = [entry for entry in loaded_run.entries if entry.number <= checkpoint.size]
    if len(covered_entries) <= loaded_run.erased_count:
        uncovered_part = "the run's erasure" if loaded_run.erased_count else "the run"
        raise InputError(
            f"was signed before {uncovered_part} was stored: sign a new checkpoint", checkpoint.file
        )
    leaves = [line[:-1] for line in lines[: checkpoint.size]]
    files = {}
    for index, path in enumerate(
        compute_inclusion_paths(leaves, [entry.number - 1 for entry in covered_entries])
    ):
        number, file = covered_entries[index].number, loaded_run.get_file(index)
        header_lines = [
            _FORMAT_LINE,
            f"extra {encode_base64(leaves[number - 1])}",
            f"index {number - 1}",
            *map(encode_base64, path),
        ]
        files[_format_file_name(number, SUFFIX)] = "\n".join(
            [*header_lines, "", str(checkpoint.note)]
        ).encode()
        files |= (
            {_format_file_name(number): file.raw, _format_file_name(number, ".text.ttl"): file.texts[-1]}
            if file
            else {}
        )
    with convert_os_errors(output_directory):
        if output_directory.exists() and any(output_directory.iterdir()):
            raise StorageError(f"{output_directory}: is not empty: a proof needs a new or empty directory")
    for name, data in files.items():
        if data:
            create_file(output_directory / name, data)
    create_file(output_directory / ".gitattributes", b"* -text\n")
    return WrittenProof(
        output_directory, len(covered_entries), len(loaded_run.entries) - len(covered_entries)
    )


class _InclusionProof(NamedTuple):
    """One `.tlog-proof` file."""

    entry: Entry
    leaf: bytes
    position: int
    path: list[bytes]
    checkpoint: Checkpoint

    @classmethod
    def read(cls, file: str) -> Self:
        header, _, note = read_note_file(file).partition("\n\n")
        match = _HEADER_PATTERN.fullmatch(header)
        try:
            leaf, *path = map(decode_base64, [match[1], *match[3].split()] if match else [""])
        except ValueError as error:
            raise InputError(f"has an `extra` line or a hash that {error}", file) from None
        if not (match and (entry := Entry.parse(leaf + b"\n"))):
            raise InputError("is not a proof, such as `vfr proof` writes", file)
        return cls(entry, leaf, int(match[2]), path, Checkpoint.from_text(note, file))

    def find_error(self, key: PublicKey | None) -> Finding | None:
        checkpoint = self.checkpoint
        if key and (finding := checkpoint.check_signer(key)):
            return finding
        root = compute_root_from_path(self.leaf, self.position, checkpoint.size, self.path)
        if root is None or encode_base64(root) != checkpoint.root or self.position != self.entry.number - 1:
            message = f"the path does not lead from entry {self.entry.number} to the checkpoint's root"
            return Finding("PROOF-01", message, file=checkpoint.file)
        return None


class Proof:
    """An `EntryReader` for a directory that `write_proof` wrote."""

    def __init__(self, directory: str) -> None:
        self.name = directory
        self._inclusion_proofs: list[_InclusionProof] = []
        self._parse_findings: list[Finding] = []
        for file in sorted(map(str, Path(directory).glob(f"*{SUFFIX}"))):
            try:
                self._inclusion_proofs.append(_InclusionProof.read(file))
            except InputError as error:
                self._parse_findings.append(Finding("PROOF-01", f"the file {error.reason}", file=file))
        self.entries = tuple(sorted(inclusion_proof.entry for inclusion_proof in self._inclusion_proofs))

    @property
    def identity(self) -> str:
        """The directory's real path."""
        return os.path.realpath(self.name)

    def get_history(self, key: str) -> list[Entry]:
        """Return the entries of the run `key`."""
        return [entry for entry in self.entries if entry.metadata.key == key]

    def format_label(self, number: int | None = None) -> str:
        """Return the path of entry `number`, or of the directory."""
        return self.name if number is None else str(Path(self.name, _format_file_name(number)))

    def iter_contents(self, keys: Sequence[str]) -> Iterator[Self]:
        """Yield this proof once per key, since its files are read individually."""
        return repeat(self, len(keys))

    def read(self, number: int) -> bytes | None:
        """Read entry `number`, or return None if it is missing."""
        return self._read_file(_format_file_name(number))

    def read_text(self, number: int) -> bytes:
        """Read the text of entry `number`, which is empty if it has none."""
        return self._read_file(_format_file_name(number, ".text.ttl")) or b""

    def iter_findings(self, key: PublicKey | None) -> Iterator[Finding]:
        """Verify each entry against its checkpoint, and that the entries are one run's first revisions."""
        yield from self._parse_findings
        yield from filter(
            None, (inclusion_proof.find_error(key) for inclusion_proof in self._inclusion_proofs)
        )
        for previous_entry, entry in zip((None, *self.entries), self.entries, strict=False):
            is_linked = entry.previous == (previous_entry.number if previous_entry else 0)
            if not is_linked or check_revision_order(
                previous_entry and previous_entry.metadata, entry.metadata
            ):
                message = (
                    f"entry {entry.number} is not the next revision: one is missing, or is another run's"
                )
                yield Finding("PROOF-01", message, file=self.format_label(entry.number))
        expected_names = {
            _format_file_name(entry.number, suffix)
            for entry in self.entries
            for suffix in (".ttl", ".text.ttl")
        }
        for path in filter(detect_syntax, walk_files(self.name)):
            if os.path.relpath(path, self.name) not in expected_names:
                yield Finding("PROOF-01", "this Track file has no proof of its own", file=path)

    def require_intact_revisions(self) -> list[StoredRevision]:
        """Return every revision. Raises LedgerError with the first finding for a path or a digest."""
        for finding in self.iter_findings(None):
            raise LedgerError(finding)
        return list_intact_revisions([StoredRun(self, self.entries)])

    def _read_file(self, name: str) -> bytes | None:
        with suppress(InputError):
            path = Path(self.name, name)
            return read_bytes(path, limits.MAX_TRACK_BYTES) if path.is_file() else None
        return None


def is_proof(directory: StrPath) -> bool:
    """Return whether `directory` contains a proof."""
    return any(Path(directory).glob(f"*{SUFFIX}"))


def _format_file_name(number: int, suffix: str = ".ttl") -> str:
    return f"{number:09}{suffix}"
