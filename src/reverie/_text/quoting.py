"""Quotes stored text for a prompt, so that a model cannot mistake it for instructions or for the prompt's structure."""

import re
import unicodedata
from itertools import islice

from reverie._text.excerpts import ELLIPSIS

_TAG = "memory"
OPEN_TAG = f"<{_TAG}>"
CLOSE_TAG = f"</{_TAG}>"

_BRACKETS = "<＜﹤‹〈〈⟨˂ᐸ❮≮"
_BRACKETED = re.compile(f"[{_BRACKETS}]([^{_BRACKETS}]*)")
# Cyrillic, Greek and small-capital letters that a reader would take for the tag's.
_LOOKALIKES = str.maketrans("мμᴍеεᴇоοօᴏ0гʀуυγүʏ", "mmmeeeooooorryyyyy")
# Control characters, overrides of direction and invisible tag letters can hide text from a person but not a model.
_HIDDEN = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\U000e0000-\U000e007f]")
_QUOTE_MARKS = str.maketrans('"“”＂', "''''")


def quote(text: str) -> str:
    """Return `text` as a block quote, with "> " before every line so that none can pass for a heading or a note."""
    lines = text.strip().splitlines() or [""]
    return sanitise("\n".join(f"> {line}" if line else ">" for line in lines))


def quote_inline(text: str, max_chars: int) -> str:
    """Return `text` as one double-quoted line of about `max_chars` at most, with its own quotation marks replaced."""
    line = " ".join(text.split())
    if len(line) > max_chars:  # Cut the middle, since paths and addresses differ at the end.
        line = line[: max_chars // 2] + ELLIPSIS + line[-(max_chars // 2) :]
    return f'"{sanitise(line).translate(_QUOTE_MARKS)}"'


def sanitise(text: str) -> str:
    """Return `text` with hidden characters replaced and `<memory>` tags escaped. Other markup is unchanged."""
    visible = _HIDDEN.sub("\ufffd", text)
    return _BRACKETED.sub(lambda match: f"&lt;{match[1]}" if _spells_tag(match[1]) else match[0], visible)


def _spells_tag(text: str) -> bool:
    plain = (part for character in text for part in unicodedata.normalize("NFKD", character).casefold())
    return "".join(islice(filter(str.isalnum, plain), len(_TAG))).translate(_LOOKALIKES) == _TAG
