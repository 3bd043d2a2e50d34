"""Cutting a long text into overlapping windows that each fit a model."""

import re
from collections.abc import Callable

# English averages four or five characters a token, so a first try of eight nearly always overshoots and is cut back.
_FIRST_TRY_CHARACTERS = 8
# A window gives up at most this share of its length to end on a sentence or a word.
_SLACK = 0.35
# The next window repeats at most this share, so that a phrase on a boundary is whole in one of the two.
_OVERLAP = 0.15

_SENTENCE_END = re.compile(r"""[.!?…]["'”’)\]]{0,3}\s|[。！？]|\n""")
_WORD_END = re.compile(r"\s")


def assumed_tokens(text: str) -> int:
    """A cautious count for an unknown tokenizer: one token for three ASCII characters or for one CJK character."""
    return (len(text.encode("utf-8", "surrogatepass")) + 2) // 3


def split_windows(text: str, limit: int, count: Callable[[str], int] = assumed_tokens) -> list[str]:
    """At least one window, each of at most `limit` tokens by `count`, together covering all but blank stretches.

    `count` only ever sees a slice of bounded length, which keeps the time linear in the text.
    """
    windows: list[str] = []
    start = 0
    while True:
        end = _window_end(text, start, limit, count)
        if not (window := text[start:end]).isspace():
            windows.append(window)
        if end == len(text):
            return windows or [""]
        start = _next_start(text, start, end)


def _window_end(text: str, start: int, limit: int, count: Callable[[str], int]) -> int:
    end = start + limit * _FIRST_TRY_CHARACTERS
    end = len(text) if end >= len(text) else _last_break(text, start, end)
    while end - start > 1 and (tokens := count(text[start:end])) > limit:
        end = _last_break(text, start, start + max(1, (end - start) * limit // tokens))
    return end


def _last_break(text: str, start: int, end: int) -> int:
    earliest = end - int((end - start) * _SLACK)
    for pattern in (_SENTENCE_END, _WORD_END):
        if breaks := [match.end() for match in pattern.finditer(text, earliest, end)]:
            return breaks[-1]
    return end


def _next_start(text: str, start: int, end: int) -> int:
    earliest = end - int((end - start) * _OVERLAP)
    for pattern in (_SENTENCE_END, _WORD_END):
        match = pattern.search(text, earliest, end)
        if match and text[match.end() : end].strip():
            return match.end()
    return earliest
