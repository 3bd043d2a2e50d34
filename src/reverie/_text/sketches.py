"""Comparing two documents' words by hashes: whether they are the same, and about how much they share."""

import hashlib
import heapq
import re
import zlib
from collections.abc import Collection, Iterable
from itertools import pairwise

#: A document is sketched by this many of its first passages.
PASSAGES = 100
#: Hashes in a sketch. The estimate's standard error is then about 0.04.
_SIZE = 128
#: Chinese and Japanese have no spaces, so each of their characters is a word.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")


def digest(texts: Iterable[str]) -> str:
    """Return a hash of all the distinct texts, whatever their order and spacing, or "" if there are none."""
    hashes = {hashlib.sha256(ascii(text.split()).encode()).digest() for text in texts}
    return hashlib.sha256(b"".join(sorted(hashes))).hexdigest() if hashes else ""


def sketch(texts: Iterable[str]) -> list[int]:
    """Return the smallest hashes of the texts' words and pairs of words."""
    features: set[str] = set()
    for text in texts:
        words = _WORD.findall(text.lower())
        features.update(words, map(" ".join, pairwise(words)))
    return heapq.nsmallest(_SIZE, {zlib.crc32(feature.encode(errors="replace")) for feature in features})


def similarity(first: Collection[int], second: Collection[int]) -> float:
    """Return the share of each text that the other has too (Dice's coefficient), from 0 to 1."""
    sample = set(sorted({*first, *second})[:_SIZE])
    shared = len(sample.intersection(first, second))
    return 2 * shared / (len(sample) + shared) if shared else 0.0
