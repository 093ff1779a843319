"""The description of every rule, by its stable id, and the `Finding` type."""

from dataclasses import dataclass
from typing import Literal

_DESCRIPTIONS = {
    "FILE-01": "The file is readable RDF, within the size limit.",
    "RUN-01": "The file holds exactly one run.",
    "RUN-02": "The run has its Op and start, and its id, version, policy and revisions.",
    "TRACK-01": "The run's inputs are complete and well formed.",
    "TRACK-02": "Every statement follows from the run's inputs, and none is missing.",
    "EARL-01": "An assertion has a test, a subject, and one outcome and mode from EARL's closed sets.",
    "EARL-02": "An assertion names who made it.",
    "READ-01": "A reading has one variable and at most one well-formed value, and its call is cited.",
    "READ-02": "A reading agrees with the response of the service that gave it.",
    "READ-03": "A value that the caller computed agrees with the derived one.",
    "EVIDENCE-01": "The input that a decision depends on is the one extracted from its evidence.",
    "TEXT-01": "A stored run's text is present and unchanged, or absent if an erasure is recorded.",
    "TYPE-01": "A metric's value is a number from 0 to 1.",
    "VALUE-01": "Each recorded value, count and intermediate value is the one derived again.",
    "ANSWER-01": "The answer assertions agree with the answer matrix.",
    "BIND-01": "A Track's metric is one that is bound here.",
    "BIND-02": "Each metric definition has exactly one implementation.",
    "BIND-03": "Each implementation has exactly one definition.",
    "BIND-04": "Each metric's id follows from the name of its definition.",
    "BIND-05": "Each metric definition has a branch, its five attributes, its semantics and its incentive.",
    "POLICY-01": "The run used the pinned policy that was in force when it started.",
    "POLICY-02": "The recorded policy agrees with its digest and its parameters.",
    "POLICY-03": "There is a policy to check the gates against.",
    "POLICY-04": "No run is released or executed against a pinned policy that took effect after its start.",
    "FIRE-01": "A gate fires exactly when its condition holds or cannot be evaluated.",
    "FIRE-02": "A gate decision names its gate, condition and consequence.",
    "OBL-01": "A closed run has every obligation discharged, or is a noOp with a reason.",
    "OBL-02": "Software does not do a person's review.",
    "OBL-03": "Fired gates raise the obligations that the policy names, and no others.",
    "OBL-04": "An obligation is met by as many different people as it asks for, and never by the author.",
    "OBL-05": "An approval that counts has the role and the signature that its obligation asks for.",
    "EDIT-01": "An output is edited only where the policy allows it, and is then approved as edited.",
    "EDIT-02": "An edit goes out only once the schema and the gates have been applied to it.",
    "REVIEW-01": "A review has a verdict, a rationale and an accountable agent.",
    "SIGN-01": "A signature is its key's, on this run, reviewer, verdict, candidate and rationale.",
    "ROSTER-01": "The pinned roster had each reviewer, role, key and origin when the review was stored.",
    "SPOT-01": "A spot check is of a run that was drawn, and is not by its author.",
    "CLEAR-01": "Each revision's clearance and outstanding obligations are the ones derived again.",
    "RELEASE-01": "A run is released only while it may go out.",
    "OUT-01": "Output goes out only with clearance to proceed.",
    "OUT-02": "The output that went out is the candidate.",
    "OUT-03": "Outcome, end time and final output go together.",
    "OUT-04": "The released readings are those of the candidate that went out.",
    "TIME-01": "Start, calls, reviews and end come in that order.",
    "TIME-02": "No ledger entry's stored time precedes an earlier entry's by more than the clock skew.",
    "REV-01": "A revision only adds to the one before it.",
    "LEDGER-01": "A ledger has its index, and each line of it is complete and in sequence.",
    "LEDGER-02": "Each entry's file exists, and has the digest that the index lists.",
    "LEDGER-03": "A ledger holds no Track file that its index does not list.",
    "LEDGER-04": "Each entry is a Track from vfr, matches its index line, and is its run's next revision.",
    "LEDGER-05": "A superseded run records its supersession, and was neither released nor executed.",
    "CHECKPOINT-01": "The checkpoint is signed by the auditor's key, and its origin is that key's name.",
    "CHECKPOINT-02": "The ledger starts with the entries that the checkpoint covers.",
    "PROOF-01": "A proof's entries are one run's from its start, and each is in its checkpoint's tree.",
    "SOURCE-01": "A source or an output that is available has its recorded digest.",
    "SHAPE-01": "The Track conforms to the user's own shapes.",
}
RULES = frozendict(_DESCRIPTIONS)


@dataclass(frozen=True, slots=True)
class Finding:
    """A rule that was violated, or that could not be checked.

    Attributes:
        rule: The rule's id, such as `OUT-02`.
        message: The description of the violation.
        recorded: The value in the Track, or None.
        derived: The recomputed or pinned value, or None.
        outcome: `failed`, or `cantTell` if the rule could not be checked.
        node: The subject, as an IRI or as a name within the run such as `review-1`, or None.
        property: The RDF property, or None.
        file: The file or ledger entry, or None.
        line: The line number in `file`, or None.
    """

    rule: str
    message: str
    recorded: str | None = None
    derived: str | None = None
    outcome: Literal["failed", "cantTell"] = "failed"
    node: str | None = None
    property: str | None = None
    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        location = ":".join(str(part) for part in (self.file, self.line) if part)
        suffix = " (cannot tell)" if self.outcome == "cantTell" else ""
        derived_label = "pinned" if self.rule == "POLICY-01" else "derived"
        labeled_values = (("recorded", self.recorded), (derived_label, self.derived))
        values = ", ".join(f"{label} {value}" for label, value in labeled_values if value is not None)
        return f"{location}{location and ': '}{self.rule}{suffix} {self.message}{values and f' ({values})'}"
