"""Tracks that are forged to clear a blocked run. Both `verify` and `release` reject each one."""

import re
from datetime import UTC, datetime
from pathlib import Path

import pytest
from ledgers import forge_ledger
from mutants import get_shape_violations
from refunds import DRAFT, EDIT, approve_run, release_run, set_up, verify_ledger, write_roster
from support import write_file

import vfr
from vfr.decision import Clearance
from vfr.run import Closing, Release
from vfr.verification.engines import get_default_engine


def append_event(track, event):
    return track.with_new_revision(event).with_storage_metadata(datetime.now(UTC))


def store_unchecked(track, *sections):
    """Write `track`, or its forged `sections`, to the ledger, bypassing vfr's checks."""
    entries, entry_text = [], ""
    for number, (section, text) in enumerate(sections or track.sections, 1):
        entry_text += section
        state = "owes" if "vfr:outstanding" in section else "open"
        entries.append(((entry_text, text), track.run.id, number, state))
    forge_ledger(*entries)


def mark_review_as_counted(track):
    """Return the sections of `track`, modified to state that its last review counts and clears the run."""
    *earlier_sections, (section, text) = track.sections
    obligation = re.search(r"vfr:outstanding (\S+)", section)[1]
    section = re.sub(
        r"vfr:notCountedBecause \S+", f"vfr:countsToward {obligation} ; vfr:discharges {obligation}", section
    )
    section = re.sub(r".* a vfr:Cause .*\n", "", section)
    section = re.sub(r'"wait" ;\s+vfr:outstanding \S+', '"proceed"', section)
    return *earlier_sections, (section, text)


@pytest.mark.parametrize(
    ("first_review", "second_review", "expected_shape_rules"),
    [
        ({}, {"by": "reviewer-1"}, {"OBL-04"}),
        ({}, {"by": "reviewer-1", "key": "spare.key"}, {"OBL-04"}),
        ({}, {"by": "Reviewer-1", "key": "spare.key"}, set()),
        ({}, {"by": "reviewer-2", "key": "reviewer-1.key"}, set()),
        ({}, {"by": "agent-1"}, {"OBL-04"}),
        ({}, {"by": "reviewer-2", "role": "support"}, {"OBL-05"}),
        ({}, {"by": "reviewer-2", "role": None}, {"OBL-05"}),
        ({}, {"by": "reviewer-2", "key": None}, {"OBL-05"}),
        ({"edit": EDIT}, {"by": "reviewer-2", "output": DRAFT}, {"EDIT-01"}),
    ],
    ids=[
        "twice",
        "two keys",
        "two spellings",
        "two ids",
        "author",
        "role",
        "no role",
        "unsigned",
        "old text",
    ],
)
def test_review_forged_as_counted_is_detected(first_review, second_review, expected_shape_rules):
    set_up()
    approve_run("reviewer-1", **first_review)
    sections = mark_review_as_counted(track := approve_run(**second_review))
    turtle = "".join(part for section in sections for part in section)
    assert (
        "CLEAR-01" in verify_ledger(write_file(Path("forged.ttl"), turtle), "--policy", "policy.yaml").rules
    )
    for engine in {get_default_engine(), "pyshacl"}:
        assert get_shape_violations(turtle, engine) == expected_shape_rules
    store_unchecked(track, *sections)
    assert (
        release_run("edit.txt" if first_review else "draft.txt").exit_code == verify_ledger().exit_code == 1
    )


@pytest.mark.parametrize(
    "change",
    [
        {"approved": True},
        {"by": "reviewer-3"},
        {"role": "finance"},
        {"rationale": "Another reason."},
        {"gates": ("GATE-01",)},
        {"after_edits": 1},
        {"edit": vfr.Artifact.of("We will refund 9,000 EUR.", keep=True)},
    ],
    ids=lambda change: next(iter(change)),
)
def test_signature_copied_to_another_review_is_rejected(change):
    set_up(rule={"count": 1} if "edit" in change else {})
    previous_track = approve_run("reviewer-1", **{"edit": EDIT} if "after_edits" in change else {})
    signed_fields = {
        "approved": {"approved": False},
        "role": {"role": "support"},
        "gates": {"gates": "GATE-02"},
        "after_edits": {"output": DRAFT},
        "edit": {"edit": EDIT},
    }.get(next(iter(change)), {})
    forged_track = append_event(
        previous_track, approve_run("reviewer-2", **signed_fields).run.reviews[-1].model_copy(update=change)
    )
    assert forged_track.clearance is Clearance.PROCEED
    assert_signature_rejected(forged_track)


def test_signature_copied_to_another_run_is_rejected():
    set_up("refund-1", "refund-2")
    signed_review = approve_run("reviewer-2", "refund-2").run.reviews[-1]
    previous_track = approve_run("reviewer-1")
    assert_signature_rejected(
        append_event(previous_track, signed_review.model_copy(update={"at": previous_track.latest_time}))
    )


def test_signatures_on_modified_run_are_rejected():
    set_up()
    approve_run("reviewer-1")
    track = approve_run("reviewer-2")
    for change in ({"output": vfr.Artifact.of(EDIT, keep=True)}, {"tags": {"ticket": "another"}}):
        assert_signature_rejected(
            vfr.Track(track.policy, track.run.model_copy(update=change), strip_text_digests(track))
        )


def strip_text_digests(track):
    return [revision._replace(text_digest=None) for revision in track.revisions]


def assert_signature_rejected(forged_track):
    assert verify_ledger(
        write_file(Path("forged.ttl"), forged_track.turtle), "--policy", "policy.yaml"
    ).rules == {"SIGN-01"}
    store_unchecked(forged_track)
    write_file(Path("candidate.txt"), forged_track.candidate.text)
    assert (release_run("candidate.txt").exit_code, "SIGN-01" in release_run("candidate.txt").rules) == (
        1,
        True,
    )
    assert "SIGN-01" in verify_ledger().rules


def test_stored_time_backdated_by_removed_reviewer_is_detected():
    set_up(started="2020-01-01T00:00:00Z")
    previous_track = approve_run("reviewer-1", at="2020-01-02T00:00:00Z")
    signed_review = approve_run("reviewer-2", at="2020-01-02T00:00:00Z").run.reviews[-1]
    store_unchecked(previous_track.with_new_revision(signed_review).with_storage_metadata(signed_review.at))
    write_roster(reviewer_2={"until": "2020-06-30"})
    assert (release_run().rules, verify_ledger().rules) == ({"ROSTER-01"}, {"ROSTER-01", "TIME-02"})


@pytest.mark.parametrize("engine", sorted({get_default_engine(), "pyshacl"}))
def test_shapes_alone_validate_edits_and_sent_output(engine):
    set_up()
    edited_track = approve_run("reviewer-1", edit=EDIT)
    track = approve_run("reviewer-2", output=EDIT)

    def build_executed_turtle(track, text):
        at = track.latest_time
        output = vfr.Artifact.of(text)
        return append_event(
            append_event(track, Release(at=at)), Closing(at=at, outcome="executed", output=output)
        ).turtle

    valid_turtle = build_executed_turtle(track, EDIT)
    assert get_shape_violations(valid_turtle, engine) == set()
    assert get_shape_violations(build_executed_turtle(track, DRAFT), engine) == {"OUT-02"}
    assert get_shape_violations(build_executed_turtle(edited_track, EDIT), engine) == {
        "RELEASE-01",
        "OBL-01",
        "OUT-01",
    }
    assert get_shape_violations(
        valid_turtle.replace("vfr:allowsEdit true", "vfr:allowsEdit false"), engine
    ) == {"EDIT-01"}
    assert get_shape_violations(valid_turtle.replace("vfr:signatureValue", "vfr:other"), engine) == {
        "SIGN-01"
    }
    assert "EDIT-01" in get_shape_violations(
        re.sub(r"vfr:editedOutput \S+", "vfr:editedOutput run:output", valid_turtle), engine
    )
