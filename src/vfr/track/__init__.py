"""Run + Decision <-> RDF."""

from vfr.track.track import Track

__all__ = ["Track"]
