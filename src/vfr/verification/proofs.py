"""Proof-level checks: inclusion paths, signatures, and that the entries are one run from revision 1."""

from collections.abc import Iterator, Sequence

from vfr.ledger.note import PublicKey
from vfr.ledger.proof import Proof
from vfr.ledger.stored_run import StoredRun
from vfr.verification.check import CheckedFile
from vfr.verification.ledgers import add_time_findings, with_sources


class ProofAudit:
    """Proof-level checks. The caller checks `runs` in full, and passes the results to `finalize_results`."""

    def __init__(self, proof: Proof, key: PublicKey | None) -> None:
        self._proof, self._key = proof, key
        self.findings = list(proof.iter_findings(key))
        self.runs = [StoredRun(proof, proof.entries)] if proof.entries else []

    def finalize_results[T](self, results: Sequence[list[CheckedFile[T]]]) -> Iterator[CheckedFile[T]]:
        """Yield each entry's result, with its source."""
        add_time_findings(self.runs, results, {})
        for run, files in zip(self.runs, results, strict=True):
            yield from with_sources(run, files)

    @property
    def not_checked(self) -> Iterator[str]:
        """Describe what the proof does not establish."""
        name = self._proof.name
        if self._key is None:
            yield f"who signed the proof {name}: no public key was given, so anyone could have made it"
        # Even a closed run accepts late reviews, a spot check and an erasure.
        yield f"later revisions of the run in {name}, such as a rejection: a proof cannot show them"
