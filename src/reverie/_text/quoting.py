"""Showing stored text in a prompt so that it cannot pass for the prompt's own."""

import re
import unicodedata
from itertools import islice

from reverie._text.excerpts import CUT

_TAG = "memory"
OPEN = f"<{_TAG}>"
CLOSE = f"</{_TAG}>"

_BRACKETS = "<＜﹤‹〈〈⟨˂ᐸ❮≮"
_BRACKETED = re.compile(f"[{_BRACKETS}]([^{_BRACKETS}]*)")
# Cyrillic, Greek and small-capital letters that a reader would take for the tag's.
_LOOKALIKES = str.maketrans("мμᴍеεᴇоοօᴏ0гʀуυγүʏ", "mmmeeeooooorryyyyy")
# Control characters, overrides of direction and invisible tag letters can hide text from a person but not a model.
_HIDDEN = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\U000e0000-\U000e007f]")
_QUOTE_MARKS = str.maketrans('"“”＂', "''''")


def quote(text: str) -> str:
    """Every line behind a mark, so that none can pass for a record's heading or a note."""
    return _defuse("\n".join(f"> {_visible(line)}" if line else ">" for line in text.strip().splitlines() or [""]))


def label(text: str, max_chars: int) -> str:
    """A short value on one line, in quotation marks that it cannot close."""
    line = " ".join(text.split())
    if len(line) > max_chars:  # From the middle, since a path or an address is told apart by its end.
        line = line[: max_chars // 2] + CUT + line[-(max_chars // 2) :]
    return f'"{_defuse(_visible(line)).translate(_QUOTE_MARKS)}"'


def inert(text: str) -> str:
    """A text for a JSON string, which quotes it: nothing in it is hidden or can close a wrapper."""
    return _defuse(_visible(text))


def _visible(line: str) -> str:
    return _HIDDEN.sub("\ufffd", line)


def _defuse(text: str) -> str:
    """Escape only the brackets that begin something like the wrapper's tags, and leave code and markup alone."""
    return _BRACKETED.sub(lambda match: f"&lt;{match[1]}" if _spells_tag(match[1]) else match[0], text)


def _spells_tag(text: str) -> bool:
    plain = (part for character in text for part in unicodedata.normalize("NFKD", character).casefold())
    return "".join(islice(filter(str.isalnum, plain), len(_TAG))).translate(_LOOKALIKES) == _TAG
