"""Verification of Tracks: SHACL validation and recomputation, reported as findings."""
