"""Any policy-compliant run records, verifies and round-trips, with arbitrary text in every field."""

from datetime import UTC, datetime, timedelta

import pyshacl
import rdflib
from hypothesis import given, settings
from hypothesis import strategies as st
from support import read_back, with_closing

import vfr
from vfr.run import Release

SPECIAL_STRINGS = [
    '"',
    '"""',
    "\\",
    "\\u0041",
    "\r\n",
    "\0",
    "\x1b[2J",
    "\u2028",
    "\ufeff",
    "> .",
    "\n# End of what is derived\n\n",
    "😀",
]
TEXT = st.lists(st.sampled_from(SPECIAL_STRINGS) | st.text(max_size=4), max_size=3).map("".join)
NAME = TEXT.filter(lambda string: any(character.isalnum() or "!" <= character <= "~" for character in string))
NUMBER = (
    st.decimals(allow_nan=False, allow_infinity=False).filter(lambda value: abs(value.adjusted()) < 300)
    | st.floats()
)
TIME = st.datetimes(datetime(2, 1, 1), datetime(2026, 1, 1), timezones=st.just(UTC))
ARTIFACT = st.builds(vfr.Artifact.of, st.binary(), st.none() | TEXT) | st.dictionaries(
    st.sampled_from(["uri", "text"]), TEXT, min_size=1
)
PAYLOAD = st.none() | TEXT | st.dictionaries(st.sampled_from(["x", '"']), NUMBER | TEXT)
CALL = st.fixed_dictionaries(
    {"service": NAME},
    optional={"request": PAYLOAD, "response": PAYLOAD, "status": st.sampled_from([200, 429]), "error": NAME},
)


def generate_supplied_readings(values):
    return values | st.fixed_dictionaries({"value": values, "call": CALL})


def generate_matrices(cell, row_count, column_count):
    return st.lists(
        st.lists(cell, min_size=column_count, max_size=column_count), min_size=row_count, max_size=row_count
    )


@st.composite
def generate_answers(draw):
    row_count, column_count = draw(st.integers(0, 3)), draw(st.integers(1, 4))
    optional = {
        "checkers": st.lists(NAME, min_size=column_count, max_size=column_count, unique=True),
        "facts": st.lists(NAME, min_size=row_count, max_size=row_count, unique=True),
        "reasons": generate_matrices(st.none() | TEXT, row_count, column_count),
        "call": CALL,
    }
    cells = st.sampled_from([True, True, True, False, None, "absent"])
    return draw(
        st.fixed_dictionaries(
            {"answers": generate_matrices(cells, row_count, column_count)}, optional=optional
        )
    )


@st.composite
def generate_policies(draw):
    gate_ids = draw(st.lists(NAME, min_size=4, max_size=4, unique=True))
    custom_obligation = draw(NAME.map("own {}".format))
    consequence = st.sampled_from(
        ["human_review_required", "expert_review_required", custom_obligation, "stop_and_escalate", "stop"]
    )
    conditions = [
        f"n > {draw(NUMBER.filter(lambda value: value - value == 0))}",
        "d >= 0.3",
        "kind == a or flag",
        "not a_guard",
    ]
    metric = st.sampled_from(["dissent-fraction", "strict-quorum-undecodable", "erasure-aware-undecodable"])
    return vfr.load_policy(
        {
            "name": draw(NAME),
            "cogs": draw(st.lists(NAME, max_size=2)),
            "guards": {draw(NAME): ["a-guard"]},
            "obligations": {custom_obligation: {"by": draw(st.sampled_from(["person", "anyone"]))}},
            "variables": {
                "n": {"type": "number", "min": draw(st.none() | st.just(-1e-30))},
                "d": {"metric": draw(metric), "allow_empty": draw(st.booleans())},
                "kind": {"values": ["a", "b", draw(TEXT), 1.5]},
                "flag": {"type": "boolean"},
            },
            "gates": [
                {"id": gate_id, "if": condition, "then": draw(consequence)}
                for gate_id, condition in zip(gate_ids, conditions, strict=True)
            ],
            "track": {"retain_for": draw(NAME)},
        }
    )


@st.composite
def generate_compliant_tracks(draw):
    policy, started = draw(generate_policies()), draw(TIME)
    readings = {
        "n": generate_supplied_readings(NUMBER | TEXT),
        "d": generate_answers(),
        "kind": generate_supplied_readings(st.sampled_from(["a", "b", 1.5]) | TEXT),
        "flag": generate_supplied_readings(st.booleans()),
    }
    guard = st.fixed_dictionaries({"passed": st.none() | st.booleans(), "info": st.none() | TEXT})
    run = {
        "id": draw(NAME),
        "started": started,
        "author": draw(st.none() | NAME),
        "tags": draw(st.dictionaries(NAME, TEXT, max_size=2)),
        "sources": draw(st.lists(ARTIFACT, max_size=2)),
        "guards": draw(st.fixed_dictionaries({}, optional={"a-guard": guard})),
        "readings": draw(st.fixed_dictionaries({}, optional=readings)),
        "output": draw(st.none() | ARTIFACT),
    }
    track = vfr.record(run, policy=policy)
    for obligation in track.decision.obligations[: draw(st.integers(0, 4))]:
        review = vfr.Review(
            gates=[obligation.gate.id],
            by=draw(NAME),
            role=draw(st.none() | NAME),
            approved=draw(st.sampled_from([True, True, False])),
            rationale=draw(NAME),
            at=started + timedelta(seconds=draw(st.floats(0, 100))),
            software=obligation.needs == "anyone" and draw(st.booleans()),
            on_behalf_of=draw(NAME),
        )
        track = track.with_new_revision(review) if draw(st.booleans()) else track.with_events(review)
    if track and draw(st.booleans()):
        track = track.with_new_revision(Release(at=track.latest_time))
    if draw(st.booleans()):
        track = with_closing(track, "executed" if track.clearance else "noOp", draw(NAME))
    return track


@given(generate_compliant_tracks())
def test_compliant_track_verifies_and_round_trips(track):
    assert vfr.verify(track, policy=track.policy).findings == []
    parsed_track = read_back(track)
    assert (parsed_track.policy, parsed_track.run, parsed_track.revisions) == (
        track.policy,
        track.run,
        track.revisions,
    )
    assert vfr.verify(track.graph, policy=track.policy).findings == []


SHAPES = rdflib.Graph().parse(data=vfr.shapes())


@settings(max_examples=25)
@given(generate_compliant_tracks())
def test_rdflib_and_pyshacl_accept_compliant_track(track):
    graph = rdflib.Graph().parse(data=track.turtle)
    assert track.run.id in {str(id) for id in graph.objects(None, rdflib.DCTERMS.identifier)}
    conforms, _, report = pyshacl.validate(graph, shacl_graph=SHAPES)
    assert conforms, report
