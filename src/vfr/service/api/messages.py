"""The bodies of the API's requests and responses.

A response is a TypedDict, which mypy checks and the OpenAPI document shows, so sending one needs no
validation. The class names are the document's component names: they are released, like the keys.
"""

from typing import Annotated, Any, Literal, TypedDict

from pydantic import Field, WithJsonSchema, with_config

from vfr.core.exact_json import dump_json
from vfr.core.finding_json import FindingJson
from vfr.core.model import Model
from vfr.recording.backend.protocol import Candidate
from vfr.recording.recorded import Recorded
from vfr.recording.run_json import ApprovalsJson, ReadingJson, UncountedReviewJson
from vfr.recording.status import Status
from vfr.run import Artifact
from vfr.run.events import NonBlankText, RunOutcome
from vfr.service.errors import Problem
from vfr.track.stage import Stage


class ReleaseRequest(Model):
    """The output to release, as its `json`, its `text` or its `sha256`."""

    output: Artifact | None = None


class CloseRequest(Model):
    """The run's actual outcome. A `noOp` requires a `reason` while a review is outstanding."""

    outcome: RunOutcome
    output: Artifact | None = None
    reason: NonBlankText | None = None


class Output(TypedDict):
    """The candidate: the run's original output, or a reviewer's edit of it."""

    text: Annotated[
        str | None, Field(description="The canonical form, for JSON. Null if only the digest was recorded.")
    ]
    sha256: str | None
    edited: bool
    json: Annotated[Any, Field(description="The document, with every digit of its numbers. Null for text.")]


class Verdict(TypedDict):
    """One review."""

    by: str
    gates: list[str]
    approved: bool
    rationale: str


@with_config(extra="forbid")
class Standing(TypedDict):
    """A run's status. Send its output only after a release request returns 200."""

    id: str
    op: str
    revision: int
    stage: Annotated[str, WithJsonSchema({"type": "string", "enum": list(map(str, Stage))})]
    may_go_out: Annotated[bool, Field(description="True only in the response to the successful release.")]
    releasable: Annotated[bool, Field(description="Whether a release of the candidate would succeed now.")]
    edited: Annotated[bool, Field(description="Whether the candidate is a reviewer's edit.")]
    clearance: Literal["proceed", "wait", "stop"]
    outcome: RunOutcome | None
    error: Annotated[str | None, Field(description="The error that interrupted the pipeline, if any.")]
    overtaken: Annotated[str | None, Field(description="Why a newer policy blocks the release, if it does.")]
    readings: Annotated[
        dict[str, ReadingJson], Field(description="Each value as text, or why it is unknown.")
    ]
    candidate_readings: Annotated[
        dict[str, ReadingJson], Field(description="The same for the candidate, which may be an edit.")
    ]
    schema_violation: Annotated[
        str | None, Field(description="Where and how the output violates `output_schema`, if it does.")
    ]
    fired: Annotated[list[str], Field(description="The gates that the output or the candidate fired.")]
    outstanding: list[str]
    approvals: Annotated[
        dict[str, ApprovalsJson], Field(description="Approvals given and needed, by outstanding gate.")
    ]
    reviews: list[Verdict]
    not_counted: list[UncountedReviewJson]
    findings: Annotated[list[FindingJson], Field(description="The rules that the run or the output breaks.")]


class Refusal(Problem):
    """The error body of a failed release, with the run's status."""

    run: Standing


def format_output(candidate: Candidate) -> str:
    """Format `candidate` as an `Output`. Its JSON is inserted verbatim, so that no number is rounded."""
    output = candidate.output
    text, digest = (output.text, output.sha256) if output else (None, None)
    members = dump_json({"text": text, "sha256": digest, "edited": candidate.is_edited}).removesuffix("}")
    return f'{members},"json":{text if output and output.has_document else "null"}}}'


def serialize_status(status: Status, *, won_release: bool = False) -> Standing:
    """Serialize `status`, omitting ledger entries, which would reveal the spot-check draw."""
    track = status.track
    decision = Recorded.from_status(status).serialize_decision()
    for finding in decision["findings"]:
        finding["file"] = None
    return {
        **decision,
        "op": track.policy.name,
        "may_go_out": won_release,
        "releasable": status.may_go_out and not won_release,
        "overtaken": status.overtaken,
        "reviews": [
            {
                "gates": list(review.gates),
                "by": review.by,
                "approved": review.approved,
                "rationale": review.rationale,
            }
            for review in track.run.reviews
        ],
    }


def serialize_failed_release(status: Status) -> Refusal:
    """Serialize the error for a release that failed with `status`."""
    run = serialize_status(status)
    message = status.findings[0].message if status.findings else status.overtaken
    if not message and run["schema_violation"]:
        message = f"the output violates `output_schema`: {run['schema_violation']}"
    message = message or f"the run is {status.stage}, and only one that is cleared can be released"
    return {"error": message, "place": None, "run": run}
