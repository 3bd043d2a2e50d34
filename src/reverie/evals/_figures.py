"""A figure that is a count out of a total.

How well a confidence tells what happened. Each outcome is a confidence and whether it was a hit.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True, slots=True)
class Share:
    """`share` is None if there was nothing to take it over."""

    count: int
    total: int
    share: float | None

    @classmethod
    def of(cls, outcomes: Iterable[bool]) -> Self:
        counted = list(outcomes)
        return cls(sum(counted), len(counted), sum(counted) / len(counted) if counted else None)

    def __str__(self) -> str:
        return "-" if self.share is None else f"{self.share:.0%} ({self.count:,}/{self.total:,})"


Outcomes = Sequence[tuple[float, bool]]

_BINS = 10


def calibration_error(outcomes: Outcomes) -> float:
    """The expected gap between confidence and hit rate, over ten bins of equal width."""
    gaps: dict[int, float] = defaultdict(float)
    for confidence, hit in outcomes:
        gaps[min(int(confidence * _BINS), _BINS - 1)] += confidence - hit
    return sum(map(abs, gaps.values())) / len(outcomes)


def auroc(outcomes: Outcomes) -> float | None:
    """The chance that a hit has more confidence than a miss, or None without one of each."""
    hits = [confidence for confidence, hit in outcomes if hit]
    misses = sorted(confidence for confidence, hit in outcomes if not hit)
    if not hits or not misses:
        return None
    return sum(bisect_left(misses, hit) + bisect_right(misses, hit) for hit in hits) / (2 * len(hits) * len(misses))
