"""Prevent a SPARQL query from using the network.

Engines execute SERVICE and FROM with no option to disable them, and a separate lexer could tokenize a query
differently. So the engine's parser checks a copy in which the last letter of those words is replaced. That is
harmless in a name, a string or a comment, and a syntax error in a keyword.
"""

import re
from collections.abc import Callable

from vfr.core.errors import InputError

# Approximate, and used only to choose the error message.
_NON_KEYWORD_PATTERN = re.compile(r"""<[^<>\s]*>|"[^"\n]*"|'[^'\n]*'|#.*|[?$]\w+|\b\w+:[\w-]*|:[\w-]*""")
_FORBIDDEN_KEYWORD_PATTERN = re.compile(
    r"\b(?:(service|from|load)|insert|delete|clear|drop|create|copy|move|add)\b", re.I
)
# A parser that compares in upper case treats these characters as s and i.
_UPPERCASE_EQUIVALENTS = frozendict(s="\u017f", i="\u0131")


def require_offline(query: str, parse: Callable[[str], object]) -> None:
    """Raise InputError if `query` is an update, has a syntax error or uses the network.

    `parse` must raise SyntaxError for invalid input. It never receives SERVICE or FROM, so it may execute it.
    """
    try:
        parse(_replace_network_keywords(query))
    except SyntaxError as error:
        if keyword := _FORBIDDEN_KEYWORD_PATTERN.search(_NON_KEYWORD_PATTERN.sub(" ", query)):
            restriction = "never use the network" if keyword[1] else "only read"
            raise InputError(f"{keyword[0].upper()} is refused: queries {restriction}") from None
        raise make_syntax_error(error) from None


def make_syntax_error(error: SyntaxError) -> InputError:
    """Convert the parser's `error` to an InputError."""
    reason = " ".join(str(error.msg).split())
    return InputError(f"is not valid SPARQL: {reason if len(reason) < 160 else reason[:160] + '...'}")


def _build_letters_pattern(letters: str) -> str:
    """Build a pattern that matches `letters`, each as a literal or as a Unicode escape."""
    variants_by_letter = (
        (letter, letter.upper(), *_UPPERCASE_EQUIVALENTS.get(letter, "")) for letter in letters
    )
    return "".join(
        rf"(?:{variants[0]}|\\u0*(?:{'|'.join(f'{ord(variant):04x}' for variant in variants)}))"
        for variants in variants_by_letter
    )


def _replace_network_keywords(query: str) -> str:
    """Replace the last letter of SERVICE and FROM. Keep offsets, and escapes, which engines differ on."""
    service_prefix, from_prefix = _build_letters_pattern("servic"), _build_letters_pattern("fro")
    # If the substitute made two prefixes equal, the copy could parse differently from `query`.
    unused_letters = (
        character
        for character in "qzxjkw"
        if not re.search(
            f"(?:{service_prefix}|{from_prefix}){_build_letters_pattern(character)}", query, re.I
        )
    )
    if not (substitute := next(unused_letters, None)):
        raise InputError("has too many names like SERVICE and FROM to be checked: rename some")

    def replace_last_letter(match: re.Match[str]) -> str:
        last_letter = match[1] or match[2]
        is_escape = len(last_letter) > 1
        letter = (
            substitute.upper()
            if (chr(int(last_letter[2:], 16)) if is_escape else last_letter).isupper()
            else substitute
        )
        return match[0][:-2] + f"{ord(letter):02x}" if is_escape else match[0][:-1] + letter

    return re.sub(
        f"{service_prefix}({_build_letters_pattern('e')})|{from_prefix}({_build_letters_pattern('m')})",
        replace_last_letter,
        query,
        flags=re.I,
    )
