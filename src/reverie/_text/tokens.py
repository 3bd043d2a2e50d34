"""Estimates token counts without a tokenizer, erring on the high side.

The rates were set against the cl100k and o200k tokenizers; docs/benchmarks.md has the comparison.
"""

import math
import re
from functools import lru_cache

from reverie._text.terms import STOP_WORDS

# A single space merges into the next word or mark for free, but not into a digit or a letter that is encoded as bytes.
_PIECE = re.compile(
    r"[A-Za-z0-9]{1,64}|[^\x00-\x7f]{1,64}|'(?:s|t|m|d|re|ve|ll)\b| {2,8}| (?![!-/:-~\u0400-\u045f])|[^ ]"
)
_CASED_PART = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_UNPRONOUNCEABLE = re.compile(r"[^aeiouy]{5}|^[^aeiouy]+$|q[^u]|[jvz][^aeiouyz]", re.IGNORECASE)
_ONE_TOKEN = re.compile("[\u0400-\u045f‘’“”–—…]")
# At worst a character costs a token for each byte. Devanagari, Thai, kana and CJK punctuation cost less.
_TWO_TOKENS = re.compile("[\u0900-\u097f\u0e00-\u0e7f\u3000-\u30ff\uff01-\uff1f]")

# A line is English prose if this share of its pieces are stop words that other languages do not use.
_ENGLISH_WORDS = frozenset(word for word in STOP_WORDS if len(word) > 2) - {"was", "had", "for", "her", "has", "all"}
_ENGLISH_WORDS |= {"I", "The", "of", "it"}
_ENGLISH_SHARE = 0.08
# In English prose, a word's first token covers this many letters. Names, jargon and other languages split more finely.
_ENGLISH_STEM = 6
_LETTERS_PER_TOKEN = 2.5
_CAPITALS_PER_TOKEN = 1.5
# A margin for rare short words. Without it, the worst English text measured came out 7% too low.
_ENGLISH_MARGIN = 1.1
# Longer than nearly any word, so probably a key or a sequence.
_LONGEST_WORD = 20


def estimate_tokens(text: str) -> int:
    """Estimate the tokens in `text`, aiming never to count fewer than a current model does, in any script or code."""
    return sum(map(_line_tokens, text.splitlines(keepends=True)))


def _line_tokens(line: str) -> int:
    pieces = _PIECE.findall(line)
    if sum(map(_ENGLISH_WORDS.__contains__, pieces)) >= _ENGLISH_SHARE * len(pieces):
        return round(_ENGLISH_MARGIN * sum(map(_english_piece_tokens, pieces)))
    return sum(map(_piece_tokens, pieces))


@lru_cache(maxsize=50_000)
def _english_piece_tokens(piece: str) -> int:
    if piece.isascii() and piece.isalpha() and piece.islower() and not _is_random(piece):
        return 1 + math.ceil(max(len(piece) - _ENGLISH_STEM, 0) / _LETTERS_PER_TOKEN)
    return _piece_tokens(piece)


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
    return math.ceil(len(word) / (_CAPITALS_PER_TOKEN if _is_random(word) else _LETTERS_PER_TOKEN))


def _is_random(word: str) -> bool:
    return len(word) > _LONGEST_WORD or bool(_UNPRONOUNCEABLE.search(word))


def _character_tokens(character: str) -> int:
    if _ONE_TOKEN.match(character):
        return 1
    if _TWO_TOKENS.match(character) or _is_common_cjk(character):
        return 2
    return len(character.encode("utf-8", "surrogatepass"))


def _is_common_cjk(character: str) -> bool:
    """Return whether `character` is a common Han character (GB 2312, level 1) or Hangul syllable (EUC-KR)."""
    if "\u4e00" <= character <= "\u9fff":
        return b"\xb0" <= character.encode("gb2312", "ignore") < b"\xd8"
    return "\uac00" <= character <= "\ud7af" and len(character.encode("euc_kr", "ignore")) == 2
