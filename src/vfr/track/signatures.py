"""The statement that a reviewer signs. It has commitments instead of text, so it survives an erasure."""

import hashlib
import json
from collections.abc import Iterator

from vfr.core.formatting import format_truncated
from vfr.core.model import ErasedText
from vfr.core.rules import Finding
from vfr.run import Artifact, Review
from vfr.run.events import Judgement
from vfr.track.section import compute_commitment
from vfr.track.serialized_run import SerializedRun


def build_statement(track: SerializedRun, judgement: Judgement, index: int) -> bytes:
    """Return the bytes to sign. `index` is the review's actual or prospective index in `run.reviews`."""
    statement: dict[str, object] = {
        "signs": "vfr-review-1" if isinstance(judgement, Review) else "vfr-spot-check-1",
        "first_section": track.first_section_digest,
        "by": judgement.by,
        "role": judgement.role,
        "approved": judgement.approved,
        "rationale": get_rationale_commitment(track, judgement),
        "candidate": _get_artifact_commitment(track, track.run.output),
    }
    if isinstance(judgement, Review):
        edit_index = track.find_reviewed_edit(judgement, index)
        statement |= {
            "gates": judgement.gates,
            "software": judgement.software,
            "on_behalf_of": judgement.on_behalf_of,
            "after_edits": judgement.after_edits or 0,
            "edit": _get_artifact_commitment(track, judgement.edit),
        }
        if edit_index is not None:
            statement["candidate"] = _get_artifact_commitment(track, track.run.reviews[edit_index].edit)
    return json.dumps(statement, sort_keys=True, separators=(",", ":")).encode()


def get_rationale_commitment(track: SerializedRun, judgement: Judgement) -> str | None:
    """Compute the commitment to the rationale or, if that is erased, return the recorded commitment."""
    if isinstance(judgement.rationale, ErasedText):
        return judgement.signature.rationale if judgement.signature else None
    return compute_commitment(
        track.revisions[0].salt, hashlib.sha256(judgement.rationale.encode()).hexdigest()
    )


def iter_judgements(track: SerializedRun) -> Iterator[tuple[Judgement, int, str]]:
    """Yield each review and spot check with the number of preceding reviews and its node name."""
    review_count = 0
    for event in track.events:
        if isinstance(event, Review):
            yield event, review_count, f"review-{review_count + 1}"
            review_count += 1
        elif isinstance(event, Judgement):
            yield event, review_count, "spotcheck"


def find_invalid_signatures(track: SerializedRun) -> Iterator[Finding]:
    """Yield a SIGN-01 finding for each signature that does not verify against its statement."""
    for judgement, index, node in iter_judgements(track):
        if signature := judgement.signature:
            error_message = signature.find_error(build_statement(track, judgement, index))
            if not error_message and signature.rationale != get_rationale_commitment(track, judgement):
                error_message = "lacks the commitment to its rationale"
            if error_message:
                message = f"the signature of {format_truncated(judgement.by)} {error_message}"
                yield Finding("SIGN-01", f"{message}: treat the review as forged", node=node)


def _get_artifact_commitment(track: SerializedRun, artifact: Artifact | None) -> str | None:
    first_revision, digest = track.revisions[0], artifact.sha256 if artifact else None
    return digest if first_revision.erased or not digest else compute_commitment(first_revision.salt, digest)
