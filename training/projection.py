"""Fits the linear map by which the default embedder finds a fact's neighbours, and mines pairs with it."""

import random
import re
from collections.abc import Sequence

import numpy as np
from pairs import Pair

from reverie._text.terms import terms
from reverie.embedders import load_embedder

DIMENSIONS = 192
#: Added to each direction's variance, as a share of the mean, so that rounding noise is not magnified.
_SHRINKAGE = 0.3
#: A mined pair is a statement and its nearest neighbour in a random store of this many facts.
_STORE = 400
_ABOUT_SPEAKER = re.compile(r"\b(?:i|im|my|me|we|our|us|user)\b", re.IGNORECASE)


class Projection:
    """A centre and a matrix that shrink the directions in which the two sides of `updates` differ.

    This is linear discriminant analysis with each pair as a class. It keeps the directions that best tell pairs apart.
    """

    def __init__(self, updates: Sequence[Pair]) -> None:
        self._texts = sorted({text for pair in updates for text in (pair.older, pair.newer)})
        vectors = load_embedder("default").embed(self._texts).astype(np.float64)
        rows = {text: row for row, text in enumerate(self._texts)}
        older, newer = (vectors[[rows[pair[side]] for pair in updates]] for side in (0, 1))
        both = np.vstack([older, newer])
        total, within = np.cov(both.T), (older - newer).T @ (older - newer) / len(both)
        variances, directions = np.linalg.eigh(within + _SHRINKAGE * total.diagonal().mean() * np.eye(len(total)))
        whiten = directions / np.sqrt(variances)
        _, best_last = np.linalg.eigh(whiten.T @ (total - within) @ whiten)
        self.centre = both.mean(axis=0).astype(np.float32)
        self.matrix = (whiten @ best_last[:, -DIMENSIONS:]).astype(np.float16)

        points = (vectors - self.centre) @ self.matrix
        self._points = points / np.linalg.norm(points, axis=1, keepdims=True)
        self._common_words = {
            word for text in self._texts for word in re.findall(r"\b[a-z]+", text) if text[0].isupper()
        }

    def unrelated_pairs(self, count: int, rng: random.Random) -> list[Pair]:
        """Return pairs that a store would put before the judge, but that are about different named things."""
        pairs: list[Pair] = []
        while len(pairs) < count:
            newer, *store = rng.sample(range(len(self._texts)), _STORE)
            nearest = np.argsort(self._points[store] @ -self._points[newer])[:3]
            found = (Pair(self._texts[store[index]], self._texts[newer], "C") for index in nearest)
            pairs += [pair for pair in found if self._is_unrelated(pair)][:1]
        return pairs

    def _is_unrelated(self, pair: Pair) -> bool:
        """Return whether one side opens with a name, and the other is about another name or about its speaker."""
        texts = pair.older, pair.newer
        names, is_personal = [self._names(text) for text in texts], [_ABOUT_SPEAKER.search(text) for text in texts]
        if names[0] & names[1] or len(terms(pair.older).keys() & terms(pair.newer).keys()) > 1:
            return False
        return any(
            self._names(" ".join(texts[one].split()[:3]))
            and not is_personal[one]
            and (names[other] or is_personal[other])
            for one, other in ((0, 1), (1, 0))
        )

    def _names(self, text: str) -> set[str]:
        return {word.lower() for word in re.findall(r"\b[A-Z][a-z]+", text)} - self._common_words - {"user"}
