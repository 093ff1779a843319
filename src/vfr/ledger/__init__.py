"""Append-only storage: the backend protocol, the digest index, and signed checkpoints of the index."""
