"""The heading comments of a Track. They are not part of the format, and may be reworded.

The reader's fast path relies on them. Its result is accepted only if it serializes to the same bytes.
"""

POLICY = "# The policy in force\n\n"
READINGS = "# Readings\n\n"
DERIVED = "# Derived from this reading's input\n\n"
END_OF_DERIVED = "# End of what is derived\n\n"
GUARDS = "# Guards\n\n"
GATES = "# Gates\n\n"


def format_revision_heading(number: int) -> str:
    """Return the heading comment of revision `number`."""
    return f"# Revision {number}\n\n"


def mark_derived(turtle: str) -> str:
    """Wrap derived statements in marker comments, so that the reader can skip them."""
    return turtle and f"\n{DERIVED}{turtle}{END_OF_DERIVED}"


def split_marked(data: bytes, start_marker: str, end_marker: str) -> tuple[bytes, bytes]:
    """Split `data` into the bytes outside and inside the spans from `start_marker` to `end_marker`."""
    head, *chunks = data.split(f"\n{start_marker[:-1]}".encode())
    parts = [chunk.partition(f"\n{end_marker}".encode()) for chunk in chunks]
    return b"\n".join([head, *(remainder for _, _, remainder in parts)]), b"".join(
        marked_text for marked_text, _, _ in parts
    )
