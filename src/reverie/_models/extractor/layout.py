"""What the extractor reads and what its outputs mean. Training and inference share this."""

import re
from typing import NamedTuple

from reverie._types.claims import TOPICS

#: The columns of each token's output. A pair of claims is judged from the first token, with the judge's classes.
PAIR = slice(0, 4)
TAGS = slice(PAIR.stop, PAIR.stop + 3)
#: The last topic is that of a correction, which fixes the previous message.
TOPIC = slice(TAGS.stop, TAGS.stop + len(TOPICS) + 1)
SUBJECT = TOPIC.stop
OUTPUTS = SUBJECT + 1
#: The tags: a token is outside every claim, begins one, or continues one.
OUTSIDE, BEGINS, CONTINUES = range(3)

#: Stands for a line break, which shows where a paste begins but which the tokenizer would drop.
LINE_BREAK = "¶"

#: Characters in a window, about 100 tokens, and in the opening that is put before each later window.
_WINDOW, _OPENING = 440, 100
#: A longer message is nearly always a paste, with its sender's own words before or after it.
_FIRST_WINDOWS, _LAST_WINDOWS = 6, 2
_BREAKS = [re.compile(pattern) for pattern in (r"\n+|[.!?]\s+", r"[,;:]\s+", r"\s+")]


class Window(NamedTuple):
    """The model's input for `message[start:stop]`. A position in `text`, plus `shift`, is one in the message."""

    text: str
    start: int
    stop: int
    shift: int


def windows(message: str) -> list[Window]:
    """Cut `message` into windows. Each repeats the opening, which tells whether the rest is pasted or made up."""
    bounds, start = [], 0
    while start < len(message):
        bounds.append((start, start := _window_end(message, start)))
    if len(bounds) > _FIRST_WINDOWS + _LAST_WINDOWS:
        del bounds[_FIRST_WINDOWS:-_LAST_WINDOWS]
    found = []
    for start, stop in bounds:
        opening = f"{message[:_OPENING]} ... " if start else ""
        found.append(
            Window((opening + message[start:stop]).replace("\n", LINE_BREAK), start, stop, start - len(opening))
        )
    return found


def _window_end(message: str, start: int) -> int:
    limit = start + _WINDOW
    if limit >= len(message):
        return len(message)
    for pattern in _BREAKS:
        if ends := [found.end() for found in pattern.finditer(message, start + _WINDOW // 2, limit)]:
            return ends[-1]
    return limit
