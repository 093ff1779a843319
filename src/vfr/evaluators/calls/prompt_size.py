"""Detect a truncated prompt. Some servers silently truncate it to fit the context window."""

import re
from collections.abc import Iterator
from typing import Any

from vfr.evaluators.calls.causes import PROMPT_FILLED_THE_WINDOW, PROMPT_WAS_CUT, UnusableReplyError
from vfr.evaluators.calls.response import parse_body

_CJK_RANGE = "\u3040-\u9fff"  # Chinese and Japanese, which have no spaces
# Tokenizers split at least this finely: at each word and number, and every few CJK characters.
# Compiled on first use, since these ranges would add milliseconds to the start of every command.
_TOKEN_PATTERN = f"[A-Za-z\u00c0-\u1fff\uac00-\ud7af]{{1,16}}|[0-9]{{1,16}}|[{_CJK_RANGE}]{{1,3}}"
# No context window is smaller, so a lower token count is a placeholder or excludes cached tokens.
_MIN_CONTEXT_WINDOW = 256
# Such a count is ignored if the prompt fits the smallest default context window of any server.
_MIN_DEFAULT_CONTEXT_WINDOW = 2048
_CONTEXT_WINDOW_SIZES = frozenset(2**exponent - offset for exponent in range(10, 21) for offset in (0, 1))
_TYPICAL_TOKEN_LENGTH = 4


def require_untruncated_prompt(request: str, usage: Any) -> None:
    """Raise UnusableReplyError if the response's `usage` shows that the server truncated `request`."""
    if not (token_count := _get_prompt_token_count(usage)):
        return
    prompt = "\n".join(_iter_message_contents(parse_body(request).get("messages")))
    min_token_count = _estimate_min_token_count(prompt)
    if token_count < min_token_count and (
        token_count >= _MIN_CONTEXT_WINDOW or min_token_count > _MIN_DEFAULT_CONTEXT_WINDOW
    ):
        raise UnusableReplyError(PROMPT_WAS_CUT(tokens=token_count, at_least=min_token_count))
    # A smaller truncation is detectable only this way. A complete prompt very rarely has exactly this size.
    if token_count in _CONTEXT_WINDOW_SIZES and len(prompt) > token_count * _TYPICAL_TOKEN_LENGTH:
        raise UnusableReplyError(PROMPT_FILLED_THE_WINDOW(tokens=token_count))


def _iter_message_contents(messages: Any) -> Iterator[str]:
    for message in messages if isinstance(messages, list) else ():
        if isinstance(message, dict) and isinstance(message.get("content"), str):
            yield message["content"]


def _estimate_min_token_count(text: str) -> int:
    """Return a lower bound on the token count of `text`, less 10% for tokens that span words."""
    return re.subn(_TOKEN_PATTERN, "", text)[1] * 9 // 10


def _get_prompt_token_count(usage: Any) -> int:
    """Return the prompt token count in a response's `usage`, including cached tokens, or 0 if it has none."""
    reported_count = _get_usage_count(usage, "prompt_tokens") or _get_usage_count(usage, "input_tokens")
    if not reported_count:
        return 0
    cached_count = max(
        _get_usage_count(usage.get("prompt_tokens_details"), "cached_tokens"),
        _get_usage_count(usage, "cached_tokens"),
        _get_usage_count(usage, "prompt_cache_hit_tokens"),
    )
    # OpenAI's count includes cached tokens, unless they exceed it. Anthropic's count never includes them.
    separate_cache_count = _get_usage_count(usage, "cache_read_input_tokens") + _get_usage_count(
        usage, "cache_creation_input_tokens"
    )
    return reported_count + max(separate_cache_count, cached_count if cached_count > reported_count else 0)


def _get_usage_count(usage: Any, key: str) -> int:
    match = re.fullmatch(r"([0-9]{1,12})(\.0+)?", str(usage.get(key))) if isinstance(usage, dict) else None
    return int(match[1]) if match else 0
