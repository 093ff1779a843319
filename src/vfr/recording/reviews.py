"""Prepare a review or a spot check for a run's latest revision: set its candidate, time and signature."""

import base64
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple, Self

from vfr.core.errors import InputError, InvalidFieldError, RunChangedError, RunClosedError
from vfr.core.formatting import format_truncated
from vfr.decision import check_output_schema, evaluate_edit, find_stopping_gate
from vfr.files.documents import RosterLike, load_roster
from vfr.files.text import StrPath
from vfr.ledger.note import PrivateKey
from vfr.policy.roster import Roster
from vfr.recording.admission import mask_rationale, require_past
from vfr.recording.event_builders import get_event_time
from vfr.recording.outputs import Content, as_artifact, describe_output, normalize_output, parse_json_output
from vfr.run import Artifact, Review, Signature, SpotCheck
from vfr.track import Track
from vfr.track.roster import find_roster_error
from vfr.track.signatures import build_statement, get_rationale_commitment


class ReviewDraft(NamedTuple):
    """A validated review that is not yet bound to a run's revision."""

    review: Review
    reviewed_output: Artifact | None
    """The output that the reviewer read, or None if the caller did not specify it."""

    @classmethod
    def from_fields(cls, gates: str | Iterable[str], output: Content | None = None, **fields: Any) -> Self:
        """Validate a review whose `fields` are the keys of a run file. Raises InputError."""
        if isinstance(fields.get("edit"), Mapping | list):
            fields["edit"] = as_artifact(fields["edit"])
        review = Review.parse({"gates": [gates] if isinstance(gates, str) else list(gates), **fields})
        if review.signature:
            raise InvalidFieldError(
                "is accepted only by `Ledger.review`, after the run is stored", ("signature",)
            )
        return cls(mask_rationale(review), None if output is None else describe_output(output))

    def build_review(self, track: Track) -> Review:
        """Bind the review to the candidate of `track`, and set its default time. Raises InputError."""
        review = self.review
        _require_not_erased(track)
        if review.has_time:
            require_past(review.at)
        if review.after_edits is None:
            review = review.model_copy(update={"after_edits": self._count_preceding_edits(track) or None})
        if review.edit and track.candidate and track.candidate.media_type != review.edit.media_type:
            review = review.model_copy(update={"edit": _parse_edit(review.edit)})
        is_current = (review.after_edits or 0) == len(track.decision.edits)
        if review.edit and is_current and review.edit.sha256 == track.candidate_digest:
            review = review.model_copy(update={"edit": None})  # identical text, so approvals stay valid
        if review.edit and is_current and not (track.release or track.run.outcome):
            require_acceptable_edit(track, review.edit)
        return review.with_default_time(get_event_time(track))

    def _count_preceding_edits(self, track: Track) -> int:
        run, edits = track.run, track.decision.edits
        if self.reviewed_output is None:
            if edits and self.review.approved:
                reason = "a reviewer has edited the output, so an approval must specify the reviewed text"
                raise InputError(reason, hint="give the text that you read as {output}")
            return len(edits)
        reviewed_digest = normalize_output(track, self.reviewed_output).sha256
        candidates = [run.output, *(run.reviews[index].edit for index in edits)]
        for edit_count, candidate in reversed(list(enumerate(candidates))):
            if candidate and candidate.sha256 and candidate.sha256 == reviewed_digest:
                return edit_count
        if not self.review.approved:
            return len(edits)  # a rejection applies regardless of the reviewed output
        raise InputError("the reviewed output matches neither the run's candidate nor an earlier candidate")


def require_acceptable_edit(track: Track, edit: Artifact) -> None:
    """Raise InputError if `edit` violates the policy's schema, or a gate would stop it."""
    policy = track.policy
    if not any(obligation.rule.may_edit for obligation in track.decision.obligations):
        return  # the review is recorded as not counted, since no edit is allowed
    if violation := check_output_schema(policy, edit):
        raise InputError(f"the edit is refused, since it violates `output_schema`: {violation}")
    decision = evaluate_edit(policy, track.decision, edit)
    if gate := find_stopping_gate(policy, decision):
        reasons = [
            f"; {name} is unknown, as {decision.readings[name].unknown}"
            for name in gate.variables
            if name in decision.readings and decision.readings[name].unknown
        ]
        raise InputError(
            f"the edit is refused, since {gate.id} (`{gate.when}`) would stop it{''.join(reasons)}"
        )


def _parse_edit(edit: Artifact) -> Artifact:
    """Convert `edit`, whose media type is not the candidate's, to JSON. Raises InputError."""
    if edit.media_type:
        raise InputError("the output is not JSON, so its edit must be a string, not a JSON document")
    try:
        return parse_json_output(edit.text or "").model_copy(update={"label": edit.label})
    except InputError as error:
        raise InputError(f"the output is JSON, so its edit must be too: {error}") from None


def build_spot_check(track: Track, is_drawn: bool, **fields: Any) -> SpotCheck:
    """Build a spot check. Raises InputError if the run is erased or not drawn, or `by` is its author."""
    spot_check = mask_rationale(SpotCheck.parse({"at": get_event_time(track), **fields}))
    _require_not_erased(track)
    if not is_drawn:
        raise InputError(f"the run {format_truncated(track.run.id)} was not drawn for a spot check")
    if track.run.is_author(spot_check.by):
        raise InputError("the run's author cannot spot check it")
    return spot_check


def _require_not_erased(track: Track) -> None:
    if track.erasure:
        raise RunClosedError(
            f"the run {format_truncated(track.run.id)} was erased, so there is nothing to review"
        )


class SigningOptions(NamedTuple):
    """The key or signature of a review or spot check, and the roster and revision to validate it against."""

    key: PrivateKey | None
    signature: Signature | None
    roster: Roster | None
    revision: int | None

    @classmethod
    def from_arguments(
        cls, key: StrPath | None, signature: Signature | None, roster: RosterLike | None, revision: int | None
    ) -> Self:
        """Load the `key` and `roster` files, and validate `signature`. Raises InputError."""
        if key is not None and signature is not None:
            raise InputError("a review has one signature", hint="give {key} or {signature}")
        private_key, parsed_signature = (
            None if key is None else PrivateKey.read(key),
            signature and Signature.parse(signature),
        )
        return cls(private_key, parsed_signature, load_roster(roster), revision)

    def require_unchanged(self, track: Track) -> None:
        """Raise RunChangedError if the run is not at the revision that the reviewer read."""
        if self.revision not in (None, track.revision):
            raise RunChangedError(
                f"the run {format_truncated(track.run.id)} has changed since revision {self.revision}"
            )

    def apply_signature[J: (Review, SpotCheck)](self, track: Track, judgement: J) -> J:
        """Return `judgement`, signed. Raises InputError if it would permanently fail verification."""
        if self.key or self.signature:
            statement = build_statement(track, judgement, len(track.run.reviews))
            signature = self.signature
            if self.key:
                value = base64.b64encode(self.key.sign_bytes(statement)).decode()
                signature = Signature(key=str(self.key.public), value=value)
            assert signature
            if error_message := signature.find_error(statement):
                raise InputError(f"the signature {error_message}")
            signature = signature.model_copy(update={"rationale": get_rationale_commitment(track, judgement)})
            judgement = judgement.model_copy(update={"signature": signature})
        if self.roster and (error_message := find_roster_error(self.roster, judgement, datetime.now(UTC))):
            raise InputError(error_message)
        return judgement
