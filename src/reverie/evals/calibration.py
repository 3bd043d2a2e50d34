"""How well a confidence tells what happened. Each outcome is a confidence and whether it was a hit."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence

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
