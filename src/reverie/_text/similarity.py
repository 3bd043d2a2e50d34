"""Telling when two texts say the same thing in nearly the same words, and when they only seem to.

Comparing two documents' words by hashes: whether they are the same, and about how much they share.
"""

import hashlib
import heapq
import re
import unicodedata
import zlib
from collections.abc import Collection, Iterable
from itertools import pairwise

from reverie._text.terms import fold

# Likeness is no test: one word can turn "approved" into "rejected". Only these, which never do, may differ.
_FILLERS = frozenset({"a", "an", "the", "our", "is", "are", "also", "just", "really", "actually", "please"})
# Words, numbers with their sign and separators, and symbols. Punctuation that only ends a clause is skipped.
_PART = re.compile(r"""-?[.,]?\d+(?:[.,:]\d+)*|\w+|!(?=[=\w])|[^\w\s.,;:!"'“”‘’…。，、！–—-]""")
_SENTENCE_END = (".", "!", "?")
# Past this, texts must be identical, which keeps the cost for a very long one small.
_COMPARED_CHARACTERS = 4000
_WORD = re.compile(r"[^\W\d]\w*")


def gist(text: str) -> tuple[str, ...]:
    """Return a key that ignores spacing, punctuation, filler words and the case of plain words."""
    head = text[:_COMPARED_CHARACTERS]
    shouts = head.isupper()
    parts = [
        part[0] if not shouts and _has_telling_case(head, *part.span()) else part[0].casefold()
        for part in _PART.finditer(head)
        if part[0].casefold() not in _FILLERS or _may_be_a_name(part[0], head[: part.start()])
    ]
    return (*parts, text[_COMPARED_CHARACTERS:]) if parts else (text,)


def _may_be_a_name(word: str, before: str) -> bool:
    """As in "Gate A" or "Dr An"."""
    return not word.islower() and bool(before.strip()) and not before.rstrip().endswith(_SENTENCE_END)


def _has_telling_case(text: str, start: int, end: int) -> bool:
    """Return whether a word is a unit, an identifier or part of a path, whose letter case is part of its meaning."""
    word, before, after = text[start:end], text[max(0, start - 2) : start], text[end : end + 2]
    is_joined = re.search(r"(?:\d ?|[/\\_@=$`~]|\w\.|(?<!\w)-)$", before) or re.match(r"[/\\_@=(`]|\.\w", after)
    return bool(is_joined) or word[1:] != word[1:].lower() or not word.isalpha()


def _spellings(text: str) -> dict[str, list[tuple[str, bool, bool]]]:
    """Return each word's uses: its spelling, whether its case is telling, and whether it opens a sentence."""
    found: dict[str, list[tuple[str, bool, bool]]] = {}
    for match in _WORD.finditer(text):
        word, before = match[0], text[: match.start()].rstrip()
        opens = not before or before.endswith(_SENTENCE_END) or word in ("I", "i")
        found.setdefault(fold(word), []).append((word, _has_telling_case(text, *match.span()), opens))
    return found


def differ_in_spelling(one: str, other: str) -> bool:
    """Return whether two texts spell a word with other accents, or in another letter case where that can matter.

    "5 mW" is not "5 MW", nor the branch "Main" the branch "main". A text that was typed all in lower case says nothing
    about its names' capitals, and one in upper case nothing about any.
    """
    one, other = (unicodedata.normalize("NFC", text[:_COMPARED_CHARACTERS]) for text in (one, other))
    if any(text.isupper() and not re.search(r"[\d/\\_]", text) for text in (one, other)):
        one, other = one.lower(), other.lower()
    is_careless = one.islower() or other.islower()
    ours, theirs = _spellings(one), _spellings(other)
    return any(
        first.lower() != second.lower() or tells or also_tells or not (is_careless or opens or also_opens)
        for word in ours.keys() & theirs.keys()
        for (first, tells, opens), (second, also_tells, also_opens) in zip(ours[word], theirs[word], strict=False)
        if first != second
    )


#: A document is sketched by this many of its first passages.
PASSAGES = 100
#: Hashes in a sketch. The estimate's standard error is then about 0.04.
_SIZE = 128
#: Chinese and Japanese have no spaces, so each of their characters is a word.
_HASHED_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")


def digest(texts: Iterable[str]) -> str:
    """Return a hash of all the distinct texts, whatever their order and spacing, or "" if there are none."""
    hashes = {hashlib.sha256(ascii(text.split()).encode()).digest() for text in texts}
    return hashlib.sha256(b"".join(sorted(hashes))).hexdigest() if hashes else ""


def sketch(texts: Iterable[str]) -> list[int]:
    """Return the smallest hashes of the texts' words and pairs of words."""
    features: set[str] = set()
    for text in texts:
        words = _HASHED_WORD.findall(text.lower())
        features.update(words, map(" ".join, pairwise(words)))
    return heapq.nsmallest(_SIZE, {zlib.crc32(feature.encode(errors="replace")) for feature in features})


def similarity(first: Collection[int], second: Collection[int]) -> float:
    """Return the share of each text that the other has too (Dice's coefficient), from 0 to 1."""
    sample = set(sorted({*first, *second})[:_SIZE])
    shared = len(sample.intersection(first, second))
    return 2 * shared / (len(sample) + shared) if shared else 0.0
