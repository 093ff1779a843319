"""Format and normalize text for messages and terminal output."""

from collections.abc import Iterable, Sequence
lazy import unicodedata


def escape_unprintable(text: object) -> str:
    """Return `text` as one line, with unprintable characters escaped."""
    line = str(text)
    return (
        line
        if line.isprintable()
        else "".join(character if character.isprintable() else repr(character)[1:-1] for character in line)
    )


def normalize_name(name: str) -> str:
    """Fold the case and width of `name`. Remove whitespace, unprintables and trailing punctuation."""
    normalized = unicodedata.normalize("NFKC", name).casefold()
    return "".join(filter(str.isprintable, "".join(normalized.split()))).rstrip(".,;")


def describe_near_match(first: str, second: str) -> str | None:
    """Describe the difference between two values that print almost identically, or return None."""
    if first == second:
        return "its quotes"
    if unicodedata.normalize("NFC", first) == unicodedata.normalize("NFC", second):
        return "how its accents are encoded (Unicode NFC or NFD)"
    return "letter case, spaces or the like" if normalize_name(first) == normalize_name(second) else None


def format_count(count: int, noun: str) -> str:
    """Format `count` with `noun`, as in "1 run" and "1,200 runs"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_omitted_count(count: int) -> str:
    """Format the suffix of a list from which `count` items are omitted."""
    return f"and {count:,} more"


def join_truncated(names: Sequence[str], max_count: int, hint: str = "") -> str:
    """Join the first `max_count` of `names`. If any are omitted, append their count and `hint`."""
    joined = ", ".join(names[:max_count])
    return (
        f"{joined} {format_omitted_count(len(names) - max_count)}{hint}" if len(names) > max_count else joined
    )


def format_columns(rows: Iterable[Sequence[object]], max_width: int = 60) -> list[str]:
    """Format `rows` as lines with aligned columns. A cell over `max_width` misaligns only its own row."""
    cells = [[escape_unprintable(cell) for cell in row] for row in rows]
    widths = [min(max_width, max(map(len, column))) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in cells]
