"""Track -> Run -> decide again -> compare."""

from vfr.track.recomputation.derive import Recomputation, recompute_file

__all__ = ["Recomputation", "recompute_file"]
