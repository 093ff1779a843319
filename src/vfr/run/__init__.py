"""The models of a run and its events."""

from vfr.core.person_ids import normalize_person_id
from vfr.run.artifact import Artifact
from vfr.run.events import Closing, Erasure, Event, Interruption, Release, Review, SpotCheck, Supersession
from vfr.run.model import Run
from vfr.run.signature import Signature

__all__ = [
    "Artifact",
    "Closing",
    "Erasure",
    "Event",
    "Interruption",
    "Release",
    "Review",
    "Run",
    "Signature",
    "SpotCheck",
    "Supersession",
    "normalize_person_id",
]
