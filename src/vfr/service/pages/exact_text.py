"""Display and edit an output losslessly: mark invisible characters, and preserve line endings."""

import re
import unicodedata
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator

from markupsafe import Markup, escape

from vfr.core.diff import align_sequences

_INVISIBLE_PRINTABLE = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)
"""Characters for which `str.isprintable` is true, but which fonts render as blank."""
_BENIGN_PATTERN = (
    r"\r\n"
    # One joiner or variation selector legitimately follows an emoji, or an Arabic or Indic letter.
    r"|(?<=[\u0620-\u0dff\u2190-\u27ff\u2b00-\u2bff\U0001f000-\U0001faff])"
    r"(?:\ufe0f\u200d?|[\u200c\u200d\ufe0e])"
)
_LINE_END = re.compile(r"(\r\n|\r|\n)")
_SENTENCE = re.compile(r".*?(?:\n|[.!?] |\Z)")
_WORD = re.compile(r"\r\n|\s|\S+")
_MAX_BLOCK_LENGTH = 10_000
_BLOCK = re.compile(
    "|".join(rf".{{1,{_MAX_BLOCK_LENGTH}}}{end}" for end in (r"\Z", r"\n", " ", "")), re.DOTALL
)
_MAX_MARKS = 2_000


def find_hidden_characters(text: str) -> list[str]:
    """List the characters in `text` that are invisible or change the text direction."""
    if not any(map(_is_hidden, set(text))):
        return []
    return sorted(filter(_is_hidden, set(re.sub(_BENIGN_PATTERN, "", text))))


def create_mark_budget() -> Iterator[int]:
    """Return a `mark_budget`, which several texts on one page can share."""
    return iter(range(_MAX_MARKS))


def render_marked_text(text: str, mark_budget: Iterator[int] | None = None) -> Markup:
    """Render `text` as HTML, replacing each hidden character with a <mark> element.

    Each element consumes an item of `mark_budget`. Once that is exhausted, plain brackets are used.
    """
    remaining_marks = mark_budget or create_mark_budget()

    def render_mark(character: str) -> str:
        code_point = f"U+{ord(character):04X}"
        if next(remaining_marks, None) is None:  # a browser stalls on millions of elements
            return f"[{code_point}]"
        name = unicodedata.name(character, "no name").lower()
        return f'<mark title="Hidden character: {name}">{code_point}</mark>'

    return Markup(_replace_hidden(str(escape(text)), render_mark))


def render_text_blocks(text: str, mark_budget: Iterator[int] | None = None) -> Markup:
    """Render marked `text` in blocks, which a browser lays out only when they scroll into view.

    One block of a few megabytes would take minutes. Blocks are split at line endings where possible.
    """
    if len(text) <= _MAX_BLOCK_LENGTH:
        return render_marked_text(text, mark_budget)
    mark_budget = mark_budget or create_mark_budget()
    return Markup("").join(
        [
            Markup("<div>{}</div>").format(render_marked_text(block, mark_budget))
            for block in _BLOCK.findall(text)
        ]
    )


def remove_hidden_characters(text: str) -> str:
    """Remove from `text` the characters that `render_marked_text` would mark."""
    return _replace_hidden(text, lambda _: "")


def restore_line_endings(original: str, edited_text: str) -> str:
    """Restore the line endings of `original` in `edited_text`, which a <textarea> normalized to LF.

    An unchanged line keeps its ending. Any other line gets the most common ending in `original`.
    """
    if "\r" not in original:
        return edited_text
    parts = _LINE_END.split(original)
    default_ending = "\r\n" if Counter(parts[1::2])["\r\n"] > Counter(parts[1::2])["\n"] else "\n"
    endings_by_line: defaultdict[str, deque[str]] = defaultdict(deque)
    for line, ending in zip(parts[::2], parts[1::2], strict=False):
        endings_by_line[line].append(ending)
    *lines, last_line = _LINE_END.split(edited_text)[::2]
    return (
        "".join(
            [
                line + (endings_by_line[line].popleft() if endings_by_line[line] else default_ending)
                for line in lines
            ]
        )
        + last_line
    )


def render_diff(before: str, after: str, mark_budget: Iterator[int] | None = None) -> Markup:
    """Render a word-level diff of `before` and `after` as HTML."""
    html: list[Markup] = []
    for old_text, new_text in _align_tokens(_SENTENCE.findall(before), _SENTENCE.findall(after)):
        for deleted_text, inserted_text in (
            [(old_text, new_text)]
            if old_text == new_text
            else _align_tokens(_WORD.findall(old_text), _WORD.findall(new_text))
        ):
            changes = (
                _render_change(tag, text, mark_budget)
                for tag, text in (("del", deleted_text), ("ins", inserted_text))
                if text
            )
            html += (
                [render_text_blocks(inserted_text, mark_budget)] if deleted_text == inserted_text else changes
            )
    return Markup("").join(html)


def _align_tokens(old_tokens: list[str], new_tokens: list[str]) -> list[tuple[str, str]]:
    return [("".join(old), "".join(new)) for old, new in align_sequences(old_tokens, new_tokens)]


def _render_change(tag: str, text: str, mark_budget: Iterator[int] | None) -> Markup:
    """Wrap `text` in `tag`. A whitespace-only change gets a label, since it would be invisible."""
    blank_attribute = (
        Markup(' data-blank="{}"').format("line break" if "\n" in text else "space") if text.isspace() else ""
    )
    return Markup("<{0}{1}>{2}</{0}>").format(tag, blank_attribute, render_marked_text(text, mark_budget))


def _is_hidden(character: str) -> bool:
    if character.isprintable():
        return bool(_INVISIBLE_PRINTABLE.match(character))
    return character not in "\n\t" and unicodedata.category(character) != "Zs"


def _replace_hidden(text: str, replace: Callable[[str], str]) -> str:
    if not (hidden_characters := set(find_hidden_characters(text))):
        return text
    # Above U+FFFF, `re` tests the members of a character class linearly, so use one range.
    character_class = re.escape(
        "".join([character for character in hidden_characters if character <= "\uffff"])
    )
    pattern = f"{_BENIGN_PATTERN}|([{character_class}\U00010000-\U0010ffff])"
    return re.sub(
        pattern, lambda match: replace(match[1]) if match[1] in hidden_characters else match[0], text
    )
