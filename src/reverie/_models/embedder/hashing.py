"""An embedder with no model, for tests and for stores that need only words to match."""

import hashlib
import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from reverie.errors import InvalidInput

HASH_SPEC = "hash"

_DEFAULT_DIMENSIONS = 384
# Chinese and Japanese put no spaces between words, so each of their characters counts as one.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]+")


class HashEmbedder:
    """Sums a fixed pseudo-random direction for each distinct word.

    Texts that share words are near and others are nearly orthogonal, in every process and on every machine.
    """

    def __init__(self, dimensions: int = _DEFAULT_DIMENSIONS, name: str | None = None) -> None:
        if isinstance(dimensions, bool) or not isinstance(dimensions, int) or dimensions < 1:
            raise InvalidInput(f"dimensions must be a positive whole number, not {dimensions!r}.")
        self.dimensions = dimensions
        self.name = name or (HASH_SPEC if dimensions == _DEFAULT_DIMENSIONS else f"{HASH_SPEC}-{dimensions}")

    @property
    def spec(self) -> str | None:
        return HASH_SPEC if (self.name, self.dimensions) == (HASH_SPEC, _DEFAULT_DIMENSIONS) else None

    def embed(self, texts: Sequence[str], *, query: bool = False) -> NDArray[np.float32]:
        vectors = np.zeros((len(texts), self.dimensions), dtype=np.float32)
        for row, text in enumerate(texts):
            words = set(_WORD.findall(text.casefold())) or set(text.split())
            directions = np.frombuffer(b"".join(_direction(word, self.dimensions) for word in words), dtype=np.int8)
            # A sum of integers is exact, so the order of the set does not matter. The half centres a byte on zero.
            total = directions.reshape(-1, self.dimensions).sum(axis=0) + len(words) / 2
            vectors[row] = total / (np.linalg.norm(total) or 1)
        return vectors

    def __repr__(self) -> str:
        return f"HashEmbedder(dimensions={self.dimensions}, name={self.name!r})"


@lru_cache(maxsize=16_384)
def _direction(word: str, dimensions: int) -> bytes:
    return hashlib.shake_128(word.encode("utf-8", "surrogatepass")).digest(dimensions)
