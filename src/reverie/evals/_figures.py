"""The statistics that reports are made of: rates, means, and measures of how reliable a confidence is."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Self

#: For each recall, its confidence and whether it was a hit.
Outcomes = Sequence[tuple[float, bool]]

_BINS = 10


@dataclass(frozen=True, slots=True)
class Share:
    """A rate: `count` out of `total`. `share` is their quotient, or None if `total` is 0."""

    count: int
    total: int
    share: float | None

    @classmethod
    def of(cls, outcomes: Iterable[bool]) -> Self:
        """Return the rate of true values among `outcomes`."""
        counted = list(outcomes)
        return cls(sum(counted), len(counted), sum(counted) / len(counted) if counted else None)

    def __str__(self) -> str:
        return "-" if self.share is None else f"{self.share:.0%} ({self.count:,}/{self.total:,})"


def mean(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None


def calibration_error(outcomes: Outcomes) -> float:
    """Return the expected gap between confidence and hit rate, over ten bins of equal width."""
    gaps: dict[int, float] = defaultdict(float)
    for confidence, hit in outcomes:
        gaps[min(int(confidence * _BINS), _BINS - 1)] += confidence - hit
    return sum(map(abs, gaps.values())) / len(outcomes)


def auroc(outcomes: Outcomes) -> float | None:
    """Return the probability that a hit has a higher confidence than a miss, or None unless there are both."""
    hits = [confidence for confidence, hit in outcomes if hit]
    misses = sorted(confidence for confidence, hit in outcomes if not hit)
    if not hits or not misses:
        return None
    return sum(bisect_left(misses, hit) + bisect_right(misses, hit) for hit in hits) / (2 * len(hits) * len(misses))
