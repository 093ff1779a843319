"""Regular expressions that find a credential by its name, its position or its format.

Each pattern starts at a delimiter or a literal, and checks the name with lookbehinds. None scans past the
start of its next possible match and then fails, so a search takes linear time.
"""

import re
from itertools import groupby


def _match_suffix(words: str, boundary: str = "") -> str:
    """Build a zero-width pattern that matches after `boundary` and one of the space-separated `words`."""
    groups = groupby(sorted(words.split(), key=len), len)
    alternatives = ("|".join(map(re.escape, group)) for _, group in groups)
    return "(?:" + "|".join(f"(?<={boundary}(?:{alternative}))" for alternative in alternatives) + ")"


def _match_compound(qualifiers: str, noun: str) -> str:
    """Build a zero-width pattern that matches after a qualifier, an optional separator and `noun`."""
    return rf"(?<={noun})(?:(?<={qualifiers}{noun})|(?<={qualifiers}[-_. ]{noun}))"


def _make_case_insensitive(*patterns: str) -> list[str]:
    return [f"(?i){pattern}" for pattern in patterns]


# Names. Each pattern has zero width, and matches at the end of the name.
_KEY_TYPES = _match_suffix(
    "api secret private access account subscription functions auth signing encryption master"
    " license client app"
)
_TOKEN_TYPES = _match_suffix("access refresh auth session security bearer api private vault bot")
_API_KEY = "|".join(
    [
        _match_compound(_KEY_TYPES, "key"),
        _match_compound(rf"(?:{_TOKEN_TYPES}|(?<=(?<![a-z])(?:id|hf)))", "token"),
        "(?<=-auth)",
    ]
)
_PASSWORD = _match_suffix("password passwd passphrase pwd secret api_keys secret_key_base")
_AUTHORIZATION = r"(?<=authorization)(?:(?<!\w.{13})|(?<=http_.{13})|(?<=proxy_.{13}))"
_COOKIE = r"(?<=cookie)(?:(?<![\w-].{6})|(?<=set-.{6})|(?<=http_.{6}))"
_HEADER = rf"{_AUTHORIZATION}(?<! .{{13}})|{_COOKIE}(?<! .{{6}})"
_SECRET_NAME = rf"(?<=[dehnsty])(?:{_PASSWORD}|{_API_KEY})"
_MEMBER_NAME = rf"(?<=[dehnsty])(?:{_PASSWORD}|{_API_KEY}|{_HEADER})"
# These are secret only with an opaque value: replies with log probabilities are full of tokens.
_AMBIGUOUS_NAME = (
    rf"(?<=[hlnsty])(?:{_match_suffix('token auth jwt credential credentials _pass')}|(?-i:(?<=_KEY)))"
    r"(?<!page_token)(?<!pagetoken)(?<!idempotency_key)"
)
_PARAMETER_NAME = (
    r"(?:(?<=[?&#;](?:key|sig|jwt))|(?<=[?&#;](?:auth|hmac))|(?<=[?&#;]token)"
    r"|(?<=[?&#;_-]signature)|(?<=accesssignature)|(?<=[?&#;-]credential))"
)
NAME_SUFFIXES = (
    *("authorization", "cookie", "password", "passwd", "passphrase", "pass", "pwd", "secret", "key", "keys"),
    *("key_base", "token", "sig", "signature", "hmac", "auth", "jwt", "credential", "credentials"),
)
"""Every name above ends in one of these."""
# A quick test that rejects most delimiters before the full list of names is tried.
_NAME_END = "(?<=[a-z])" + _match_suffix(" ".join(sorted({suffix[-3:] for suffix in NAME_SUFFIXES})))

# Values. None runs past the end of the JSON string that it starts in. \0 is such an end in an outer layer.
AT_STRING_END = r"(?=\s*+(?:[,:\]}\0]|\Z))"
_INNER_QUOTE = f'"(?!{AT_STRING_END})'
_IN_DOUBLE = rf'(?:[^"\\\0\n]++|\\\\{_INNER_QUOTE}|\\[^\0])*+'
_IN_SINGLE = rf"""(?:[^'"\\\0\n]++|(?:\\\\)++(?!\\?")|\\[^"\\\0]|{_INNER_QUOTE})*+"""
_STRING = rf"""(?:b?"{_IN_DOUBLE}"?|b?'{_IN_SINGLE}(?:'|\Z))"""
_INNER_STRING = rf"(?=b?'|b?{_INNER_QUOTE}){_STRING}"
_GAP = r"(?:\s|\\[nrt])*+"
_CHAR = r"""[^\s"'\\\0]"""
_WORD = r"""[^\s"'\\\0&#;<>`]*[^\s"'\\\0&#;<>`.,:)\]}]"""
_PLAIN_WORD = r"""(?:(?-i:[A-Z]?[a-z]++)|\d{1,3}+)[.,:;!?)]*+(?![^\s"'\\\0])"""
_OPAQUE = rf"(?:bearer |basic )?+(?!{_PLAIN_WORD})(?=[\w+/=.~:|-]{{8}})(?=[\d_+/=.~-]{{0,40}}+[a-z]){_WORD}"
_EXPRESSION = r"(?:[a-z_.]{1,40}+(?:\[\\*+['\"]|\(|(?:(?<=password)|(?<=key)|(?<=token)|(?<=none))[,)]))"
_ASSIGNED = rf"""[\w.$%-]++=(?:{_INNER_QUOTE}[^"\\\0\n]*+"|[^\s"'\\\0;,]*+)"""
_COOKIES = rf"{_ASSIGNED}(?:; ?{_ASSIGNED})*+"
_SCHEME = r"basic|digest|token|negotiate|ntlm|oauth|(?:api-?)?key|bot"
_AUTHORIZATION_VALUE = (
    rf"[\w-]++ {_ASSIGNED}(?:(?:, ?|;){_ASSIGNED}|;[\w-]++)++"
    rf"|(?:bearer|(?:{_SCHEME})(?! (?-i:[A-Z]?[a-z]++)[,.]? [a-z])) ++{_WORD}"
    rf"|(?:[\w-]++ )?(?=[\w+/=.~:-]{{12}})(?=[a-z_-]*+[\d+/=]){_WORD}"
)


def _match_header_value(separator: str) -> str:
    """Build the pattern of a header's value. `separator` starts one character after the name."""
    values = {_AUTHORIZATION: _AUTHORIZATION_VALUE, _COOKIE: _COOKIES}
    return "|".join(
        rf"(?<=(?:{name}).){separator}(?P<header_{index}>{value})"
        for index, (name, value) in enumerate(values.items())
    )


def _match_member(quote: str, string: str) -> str:
    """Build the pattern of a member whose name ends in `quote`, or of a {"name": ..., "value": ...} entry."""
    separator = rf"(?:,\s*+{quote}value{quote})?{_GAP}(?::|=>){_GAP}"
    strings = rf"{string}|\[\s*+{string}(?:\s*+,\s*+{string})*+"
    return (
        rf"(?P<quote>{quote})(?<={_NAME_END}.)(?={separator})"
        rf"(?:(?<={_MEMBER_NAME}.){separator}(?:(?P<number>-?\d[\d.e+-]*+)|(?P<strings>{strings}))"
        rf"|(?<={_AMBIGUOUS_NAME}.){separator}(?=b?{quote}{_OPAQUE}{quote})(?P<strings_opaque>{string}))"
    )


_PAIR_SEPARATOR = r""",\s*+b?["']"""
NAME_PATTERNS = _make_case_insensitive(
    _match_member('"', _STRING),
    _match_member("'", _INNER_STRING),
    # A keyword argument, an environment variable, or a parameter of a query or a connection string.
    rf"=(?<=[a-z ]=)(?:(?<={_NAME_END}=)|(?<={_NAME_END} =))(?!=)"
    rf"(?:(?<={_SECRET_NAME}=)(?:(?P<strings>{_INNER_STRING})|(?P<braced>\{{[\w;!@#$%^&*+-]++\}})"
    rf"""|(?!b["'\\\0]|{_EXPRESSION})(?P<word>{_WORD}))"""
    rf"|(?<={_PARAMETER_NAME}=)(?P<parameter>{_WORD})"
    rf"|(?<={_SECRET_NAME} =) *+(?P<strings_spaced>{_INNER_STRING})"
    rf"|(?:(?<={_AMBIGUOUS_NAME}=)|(?<=(?:{_SECRET_NAME}|{_AMBIGUOUS_NAME}) =) *+)"
    rf"""(?:'|{_INNER_QUOTE})?(?!{_EXPRESSION})(?P<opaque>{_OPAQUE}))""",
    rf"%3d(?<={_SECRET_NAME}...)(?P<secret>(?:[\w.~+-]++|%(?!26)[0-9a-f]{{2}})++)",
    # A header line, or a line of YAML.
    rf":(?<={_NAME_END}:)(?:{_match_header_value(r'[ \t]*+')}"
    rf"|(?:(?<=-key:)|(?<=-token:)|(?<=-auth:)|(?<=apikey:))(?<={_SECRET_NAME}:)"
    rf"[ \t]*+(?P<key>(?:bearer |basic )?{_WORD})"
    rf"|(?<={_SECRET_NAME}:)(?:[ \t]*+(?P<strings>{_INNER_STRING})"
    rf"""|[ \t]++(?:(?!{_PLAIN_WORD})|(?<!secret: )(?=\w++(?:[\r\n\0]|\Z)))(?![{{\[])"""
    rf"(?P<word>(?:bearer |basic )?{_WORD}))"
    rf"""|(?<={_AMBIGUOUS_NAME}:)[ \t]++(?:'|{_INNER_QUOTE})?(?P<opaque>{_OPAQUE}))""",
    # A header as a pair.
    rf"""[(\[]\s*+b?["'][\w-]++["'](?:{_match_header_value(_PAIR_SEPARATOR)}"""
    rf"|(?<=(?:{_API_KEY}).)(?:(?<=-key.)|(?<=-token.)|(?<=-auth.)|(?<=apikey.))"
    rf"{_PAIR_SEPARATOR}(?P<key>(?:bearer |basic )?{_WORD}))",
    # An XML element.
    rf""">(?<={_SECRET_NAME}>)(?P<secret>[^\s<>"\\\0]++)</""",
)
"""These need one of NAME_SUFFIXES in the text."""

_TOKEN_PREFIX = _match_suffix(
    "sk- sk_ rk_ whsec_ ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- glrt- gldt- hf_ gsk_ xai- pplx- r8_ "
    "nvapi- csk- fw_ tvly- pcsk_ lsv2_ npm_ pypi- xoxa- xoxb- xoxe- xoxp- xoxr- xoxs- xapp- shpat_ shpss_ "
    "dop_v1_ dckr_pat_ glsa_ sbp_ lin_api_ ntn_ GOCSPX- sq0atp- sq0csp- ya29. hvs. SG.",
    boundary="(?<![a-zA-Z0-9])",
)
_URL_END = r"[\w/-]{16,}+"
# The prefix stays, to show which provider's key to revoke.
PREFIXED_TOKEN = (
    rf"[-_.](?=[\w-]{{16}})(?<=[a-zGX1289].){_TOKEN_PREFIX}"
    r"(?=(?<!_)[a-z_-]{0,40}+[A-Z0-9]|(?:[a-zA-Z0-9]{0,15}+[_-]){0,4}+[a-zA-Z0-9]{16})"
    r"(?P<secret>[\w-]++(?:\.[\w-]{16,}+)*+)"
)
FORMAT_PATTERNS = {
    "akia": r"AKIA(?P<secret>[A-Z0-9]{16})\b",
    "asia": r"ASIA(?<!\w....)(?P<secret>[A-Z0-9]{16})\b",
    "aiza": r"AIza(?<![\w+/]....)(?P<secret>[\w-]{30,}+)",
    "dapi": r"dapi(?P<secret>[0-9a-f]{32})",
    ":aa": r":AA(?<=\d{8}...)(?P<secret>[\w-]{30,}+)",
    "eyj": r"(?P<secret>eyJ(?<![\w-]...)[\w-]{8,}+\.[\w-]*+(?:\.[\w-]++){1,3}+)",
    "private key": r"PRIVATE KEY(?<!END PRIVATE KEY)(?: BLOCK)?-----(?:\s|\\++[nr])*+"
    r"(?=[\w+/=]{16}|[\w-]++:|[\w+/=-]{1,64}?\s*+-----END)"
    r"(?P<secret>(?:(?:\s|\\++[nr])*+(?:[\w+/=:,.]++|\\++/|-(?!----))++)++)",
    "earer ": rf"earer (?<=\b[Bb]earer ) *+(?i:(?!{_PLAIN_WORD})(?=[\w+/=.~-]{{6}})(?P<secret>{_WORD}))",
    "basic ": r"Basic (?P<base64>[A-Za-z0-9+/]{8,}+={0,2})",
    "hooks.slack": rf"hooks\.slack\.com/services/(?P<secret>{_URL_END})",
    "webhooks": rf"/api/webhooks/\d++/(?P<secret>{_URL_END})",
    # A colon and digits alone are a port.
    "@": r"""://(?:[^\s"\\\0/?#:\[]*+:(?!\d*+[/?#])"""
    r"""(?P<password>(?:(?!://)[^\s"\\\0@])*+(?:@[^\s"'\\\0/?#@,]*+(?=@))*+)@(?<!:@)"""
    r"|(?P<token>[\w-]{20,}+):?@)",
    "@tcp(": r""":(?<=\w:)(?P<secret>[^\s"\\\0:]+)@tcp\(""",
    "--": rf"(?i)--(?<![\w-]--)[\w-]++(?:{_SECRET_NAME}|(?<=token)) "
    rf"(?:'|{_INNER_QUOTE})?(?!-|{_PLAIN_WORD} [a-z])(?P<secret>{_WORD})",
    "curl": rf"""-(?<=\s-)(?:(?:u|-user|-proxy-user)[ =]?["']?[\w.@-]*+:(?P<password>{_CHAR}++)"""
    rf"|(?:b|-cookie)[ =](?:'|{_INNER_QUOTE})?(?P<cookies>{_COOKIES}))",
}
"""Each pattern, under a literal that the lower-cased text must contain for it to apply."""
STRING_CONTENT = rf""""({_IN_DOUBLE})"?|'({_IN_SINGLE})'?"""
SECRET_FIELD = rf"(?i)\0(?:(?<={_MEMBER_NAME}.)|(?<={_AMBIGUOUS_NAME}.){_OPAQUE}\Z)"
"""Matches at the NUL between a field's name and its value, if the whole value is a credential."""
