"""Validate the runs that tokens record. A token can neither review a run nor choose its policy."""

from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import chain

from fastapi import HTTPException

from vfr.core.errors import InputError, InvalidFieldError, RunClosedError
from vfr.core.formatting import format_truncated
from vfr.files.documents import Document
from vfr.files.text import decode_text
from vfr.policy import Policy
from vfr.policy.selection import select_effective_policies
from vfr.run import Run
from vfr.service.state.tokens import Token
from vfr.track import Track


def parse_json(body: bytes) -> object:
    """Parse `body` like a .json file, keeping numbers exact. Raises InputError."""
    return Document(decode_text(body, None).strip() or "{}", "body.json").load()


def parse_run(body: bytes) -> Run:
    """Parse a run from `body`. Raises InputError if it is invalid, has no id or has reviews."""
    run = Run.parse(parse_json(body))
    if "id" not in run.model_fields_set:
        raise InvalidFieldError("is required, so that a retry records the run only once", ("id",))
    if run.reviews:
        raise InvalidFieldError("a token cannot review: record the run without them", ("reviews",))
    return run


def choose_op(policies: Sequence[Policy], token: Token, requested_op: str | None) -> str:
    """Return the Op for a run. `requested_op` may be None if `token` can access only one Op."""
    ops = sorted({policy.name for policy in policies if token.can_access(policy.name)})
    if requested_op in ops or (requested_op is None and len(ops) == 1):
        return requested_op or ops[0]
    if not ops or (requested_op is not None and not token.can_access(requested_op)):
        raise HTTPException(403, "this token is restricted to other Ops")
    raise InputError(
        f"must name one of this service's Ops: {', '.join(map(format_truncated, ops))}", location="query.op"
    )


def select_policy(policies: Sequence[Policy], op: str, run: Run) -> Policy:
    """Return the current policy for `op`. Raises InputError if `run.started` would select another."""
    if not (current_policies := select_effective_policies(policies, op, datetime.now(UTC))):
        raise InputError(
            f"no policy for the Op {format_truncated(op)} has taken effect yet", location="query.op"
        )
    if select_effective_policies(policies, op, run.started) != current_policies:
        message = "is outside the effective period of the current policy: expected the current time"
        raise InvalidFieldError(message, ("started",))
    return current_policies[0]


def validate_supersession(old_track: Track, new_track: Track) -> None:
    """Raise InputError if superseding `old_track` with `new_track` would bypass a review of its output."""
    if old_track.policy.name != new_track.policy.name:
        raise InvalidFieldError("is a run of another Op", ("supersedes",))
    new_digest, decision = new_track.candidate_digest, old_track.decision
    candidates = old_track.run.output, *(old_track.run.reviews[index].edit for index in decision.edits)
    old_digests = [candidate and candidate.sha256 for candidate in candidates]
    # The obligations of each candidate that the new output equals or, for lack of a digest, may equal.
    matching_rounds = [
        obligations
        for digest, obligations in zip(old_digests, (*decision.replaced, decision.obligations), strict=True)
        if digest == new_digest or None in (digest, new_digest)
    ]
    if not matching_rounds:
        return
    hint = "superseding it requires a run with a different output, and the digests of both outputs"
    if not all(review.approved for review in old_track.run.reviews):
        raise RunClosedError(f"a person rejected this output: {hint}", location="supersedes")
    # Only the current candidate's approvals still count.
    required_obligations = decision.outstanding if new_digest == old_digests[-1] else chain(*matching_rounds)
    skipped_obligations = {obligation.gate.then for obligation in required_obligations}
    skipped_obligations -= {obligation.gate.then for obligation in new_track.decision.obligations}
    if skipped_obligations and old_track.policy == new_track.policy and not old_track.error:
        raise RunClosedError(
            f"the new run would skip {min(skipped_obligations)} for this output: {hint}",
            location="supersedes",
        )
