"""Counting tokens with no tokenizer, erring on the high side.

The rates were set against the cl100k and o200k tokenizers; docs/models.md has the comparison.
"""

import math
import re
from functools import lru_cache

from reverie.text.terms import STOP_WORDS

# A single space joins the word or mark after it for nothing, but not a digit or a character that falls back to bytes.
_PIECE = re.compile(r"[A-Za-z0-9]{1,64}|[^\x00-\x7f]{1,64}| {2,8}| (?![!-/:-~\u0400-\u045f])|[^ ]")
_CASED_PART = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_UNPRONOUNCEABLE = re.compile(r"[^aeiouy]{5}|^[^aeiouy]+$|q[^u]|[jvz][^aeiouyz]", re.IGNORECASE)
_ONE_TOKEN = re.compile("[\u0400-\u045f‘’“”–—…]")
# Arabic, Hebrew and Greek letters cost their two bytes; these three-byte scripts are known well enough to cost less.
_TWO_TOKENS = re.compile("[\u0900-\u097f\u0e00-\u0e7f\u3000-\u30ff\u4e00-\u9fff\uac00-\ud7af\uff01-\uff1f]")

# Most English words are one token, but names, jargon and other languages break up about this finely.
_LETTERS_PER_TOKEN = 3
_CAPITALS_PER_TOKEN = 1.5
# Longer than nearly any word, so probably a key or a sequence.
_LONGEST_WORD = 20


def estimate_tokens(text: str) -> int:
    """A count that is meant to be no lower than a current model's, for prose, code, identifiers and any script."""
    return sum(map(_piece_tokens, _PIECE.findall(text)))


@lru_cache(maxsize=50_000)
def _piece_tokens(piece: str) -> int:
    if not piece.isascii():
        return sum(map(_character_tokens, piece))
    if not piece.isalnum():
        return 1
    if not piece.isalpha():  # Some tokenizers take digits one by one, and letters among digits are seldom words.
        return len(piece)
    return sum(map(_word_tokens, _CASED_PART.findall(piece)))


def _word_tokens(word: str) -> int:
    if word.isupper():
        return math.ceil(len(word) / _CAPITALS_PER_TOKEN)
    if word.lower() in STOP_WORDS:
        return 1
    is_random = len(word) > _LONGEST_WORD or _UNPRONOUNCEABLE.search(word)
    return math.ceil(len(word) / (_CAPITALS_PER_TOKEN if is_random else _LETTERS_PER_TOKEN))


def _character_tokens(character: str) -> int:
    if _ONE_TOKEN.match(character):
        return 1
    return 2 if _TWO_TOKENS.match(character) else len(character.encode("utf-8", "surrogatepass"))
