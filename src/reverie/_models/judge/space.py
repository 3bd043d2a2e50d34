"""The space in which statements about the same matter are near each other, whatever value they give it.

An embedder puts "I moved to New York" nearer to "I love New York" than to "I live in Chicago". For the default
embedder, a linear map that `training/train.py` fits to the updates in its data corrects that. Others are used as is.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from reverie._models.embedder.protocol import Embedder
from reverie._models.embedder.providers import DEFAULT_EMBEDDER

Vector = NDArray[np.float32]

PROJECTION = Path(__file__).with_name("projection.npz")
#: The projected cosines that count as 0 and 1. They were chosen so that a threshold on `meaning` passes as many
#: unrelated facts here as it does with the embedder's own range.
_PROJECTED_RANGE = 0.05, 0.36


@dataclass(frozen=True)
class Space:
    """An embedder's vectors, less `centre` and times `matrix` if that is set. `cosines` scale a cosine to 0 and 1."""

    cosines: tuple[float, float]
    centre: Vector | float = 0.0
    matrix: Vector | None = None

    def point(self, vector: Vector) -> Vector:
        """Return the unit vector in this space for the embedder's `vector`."""
        return vector if self.matrix is None else _unit((vector - self.centre) @ self.matrix)

    def query(self, point: Vector) -> Vector:
        """Return a query for the vector index that ranks the stored vectors about as `point` would here."""
        return point if self.matrix is None else _unit(self.matrix @ point)

    def meaning(self, cosines: Vector) -> Vector:
        """Rescale the `cosines` of points, so that 0 is unrelated and 1 is as near as a question and its answer."""
        unrelated, matching = self.cosines
        return (cosines - unrelated) / (matching - unrelated)


def space_of(embedder: Embedder, cosines: tuple[float, float]) -> Space:
    """Return the space for the vectors of `embedder`. `cosines` is its `cosine_range`."""
    return _projected() if embedder.name == DEFAULT_EMBEDDER else Space(cosines)


@cache
def _projected() -> Space:
    with np.load(PROJECTION) as saved:
        return Space(_PROJECTED_RANGE, saved["centre"].astype(np.float32), saved["matrix"].astype(np.float32))


def _unit(vector: Vector) -> Vector:
    return np.asarray(vector / (np.linalg.norm(vector) or 1), np.float32)
