"""Detects duplicate and similar texts with no model: short ones by their wording, and documents by hashes."""

import hashlib
import heapq
import re
import unicodedata
import zlib
from collections.abc import Collection, Iterable, Set
from difflib import get_close_matches
from itertools import pairwise, takewhile
from operator import eq, ne

from reverie._text.terms import fold, terms, tokens

# Similar is not enough: one word can turn "approved" into "rejected". Only these words, which never do, may differ.
_FILLERS = frozenset({"a", "an", "the", "our", "is", "are", "also", "just", "really", "actually", "please"})
# Words, numbers with their sign and separators, and symbols. Punctuation that only ends a clause is skipped.
_PART = re.compile(r"""-?[.,]?\d+(?:[.,:]\d+)*|\w+|!(?=[=\w])|[^\w\s.,;:!"'“”‘’…。，、！–—-]""")
_SENTENCE_END = (".", "!", "?")
# Beyond this length texts must be identical, which bounds the cost of a very long one.
_COMPARED_CHARACTERS = 4000
_WORD = re.compile(r"[^\W\d]\w*")
_NUMBER = re.compile(r"(?:(?<!\w)-)?\d+(?:[-./:]\d+)*")

#: How many of a document's first passages go into its sketch.
SKETCHED_PASSAGES = 100
#: With this many hashes in a sketch, the estimate's standard error is about 0.04.
_SKETCH_SIZE = 128
#: Chinese and Japanese have no spaces, so each of their characters is a word.
_HASHED_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")


def wording_key(text: str) -> tuple[str, ...]:
    """Return a key that is equal for texts that differ only in spacing, punctuation, filler words or ordinary case."""
    head = text[:_COMPARED_CHARACTERS]
    shouts = head.isupper()
    parts = [
        part[0] if not shouts and _is_case_sensitive(head, *part.span()) else part[0].casefold()
        for part in _PART.finditer(head)
        if part[0].casefold() not in _FILLERS or _may_be_a_name(part[0], head[: part.start()])
    ]
    return (*parts, text[_COMPARED_CHARACTERS:]) if parts else (text,)


def differ_in_spelling(one: str, other: str) -> bool:
    """Return whether two texts write a word with different accents, or in a different case where case matters.

    "5 mW" is not "5 MW", nor is the branch "Main" the branch "main". If either text is all in lower case, the capitals
    of names are ignored. If either is all in upper case, all capitals are.
    """
    one, other = (unicodedata.normalize("NFC", text[:_COMPARED_CHARACTERS]) for text in (one, other))
    if any(text.isupper() and not re.search(r"[\d/\\_]", text) for text in (one, other)):
        one, other = one.lower(), other.lower()
    is_careless = one.islower() or other.islower()
    ours, theirs = _spellings(one), _spellings(other)
    return any(
        first.lower() != second.lower() or is_sensitive or also_sensitive or not (is_careless or opens or also_opens)
        for word in ours.keys() & theirs.keys()
        for (first, is_sensitive, opens), (second, also_sensitive, also_opens) in zip(
            ours[word], theirs[word], strict=False
        )
        if first != second
    )


def may_merge(one: str, other: str) -> bool:
    """Return whether to believe a model that two texts say the same. It can overlook one digit, letter or word.

    They must share a word, and not differ in just one word, in a number, in a name's spelling or in a capital.
    """
    first, second = (_PART.findall(text.casefold()) for text in (one, other))
    is_one_word = len(first) == len(second) and sum(map(ne, first, second)) == 1
    ours, theirs = (set(_NUMBER.findall(text.replace(",", "").replace(":00", ""))) for text in (one, other))
    names = [word.casefold() for text in (one, other) for word in _WORD.findall(text) if word.istitle()]
    own, rest = set(first) - set(second), set(second) - set(first)
    is_near_name = any(
        get_close_matches(name, rest.intersection(names), cutoff=0.8) for name in own.intersection(names)
    )
    differ = is_one_word or is_near_name or bool(ours and theirs and ours != theirs) or differ_in_spelling(one, other)
    return shared_words(one, other) > 0 and not differ


def shared_words(one: str, other: str) -> float:
    """Return the share of their words that two texts have in common, from 0 to 1. Stop words do not count."""
    return _dice(terms(one).keys(), terms(other).keys())


def look_alike(one: str, other: str) -> bool:
    """Return whether two different texts share most of their words, and so may disagree. It needs no model."""
    with_stop_words = _dice(*({fold(word) for word in tokens(text)} for text in (one, other)))
    return max(shared_words(one, other), with_stop_words) > 0.5 and wording_key(one) != wording_key(other)


def open_alike(one: str, other: str) -> bool:
    """Return whether two texts start with the same three words or more, and those are half of the shorter text."""
    ours, theirs = one.casefold().split(), other.casefold().split()
    return sum(takewhile(bool, map(eq, ours, theirs))) >= max(3, min(len(ours), len(theirs)) / 2)


def _dice(one: Set[object], other: Set[object]) -> float:
    return 2 * len(one & other) / (len(one) + len(other) or 1)


def digest(texts: Iterable[str]) -> str:
    """Return a hash of the distinct `texts` that ignores their order and spacing, or "" if there are none."""
    hashes = {hashlib.sha256(ascii(text.split()).encode()).digest() for text in texts}
    return hashlib.sha256(b"".join(sorted(hashes))).hexdigest() if hashes else ""


def sketch(texts: Iterable[str]) -> list[int]:
    """Return a MinHash sketch for `similarity`: the smallest hashes of the words and word pairs in `texts`."""
    features: set[str] = set()
    for text in texts:
        words = _HASHED_WORD.findall(text.lower())
        features.update(words, map(" ".join, pairwise(words)))
    return heapq.nsmallest(_SKETCH_SIZE, {zlib.crc32(feature.encode(errors="replace")) for feature in features})


def similarity(first: Collection[int], second: Collection[int]) -> float:
    """Estimate from two sketches how much their documents overlap, from 0 to 1 (Dice's coefficient)."""
    sample = set(sorted({*first, *second})[:_SKETCH_SIZE])
    shared = len(sample.intersection(first, second))
    return 2 * shared / (len(sample) + shared) if shared else 0.0


def _may_be_a_name(word: str, before: str) -> bool:
    """Return whether a filler word is capitalised in mid-sentence, as in "Gate A" or "Dr An"."""
    return not word.islower() and bool(before.strip()) and not before.rstrip().endswith(_SENTENCE_END)


def _is_case_sensitive(text: str, start: int, end: int) -> bool:
    """Return whether `text[start:end]` is a unit, an identifier or part of a path, where letter case matters."""
    word, before, after = text[start:end], text[max(0, start - 2) : start], text[end : end + 2]
    is_joined = re.search(r"(?:\d ?|[/\\_@=$`~]|\w\.|(?<!\w)-)$", before) or re.match(r"[/\\_@=(`]|\.\w", after)
    return bool(is_joined) or word[1:] != word[1:].lower() or not word.isalpha()


def _spellings(text: str) -> dict[str, list[tuple[str, bool, bool]]]:
    """Map each lower-cased, unaccented word to its occurrences: (spelling, case matters, starts a sentence)."""
    found: dict[str, list[tuple[str, bool, bool]]] = {}
    for match in _WORD.finditer(text):
        word, before = match[0], text[: match.start()].rstrip()
        opens = not before or before.endswith(_SENTENCE_END) or word in ("I", "i")
        found.setdefault(fold(word), []).append((word, _is_case_sensitive(text, *match.span()), opens))
    return found
