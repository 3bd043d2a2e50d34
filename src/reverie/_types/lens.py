"""How one reader weighs what is relevant, what is recent and what is important."""

import math
from dataclasses import dataclass
from datetime import timedelta

from reverie.errors import InvalidInput


@dataclass(frozen=True, slots=True)
class Lens:
    """Only the ratios of the three weights matter. `half_life` is a duration, or a number of days.

    Recency and importance reorder records that bear on the question. They never lift one that does not.
    """

    relevance: float = 1.0
    recency: float = 0.02
    importance: float = 0.8
    half_life: timedelta | float = timedelta(days=30)

    def __post_init__(self) -> None:
        for name in ("relevance", "recency", "importance"):
            if not _is_amount(weight := getattr(self, name)):
                raise InvalidInput(f"a lens's {name} must be a finite number, zero or more, not {weight!r}")
        if not (self.relevance or self.recency or self.importance):
            raise InvalidInput("a lens needs at least one weight above zero")
        if not (isinstance(self.half_life, timedelta) or _is_amount(self.half_life)) or self.half_life_days <= 0:
            raise InvalidInput(f"half_life must be a positive duration or number of days, not {self.half_life!r}")

    @property
    def half_life_days(self) -> float:
        return self.half_life / timedelta(days=1) if isinstance(self.half_life, timedelta) else self.half_life

    @staticmethod
    def named(name: str) -> "Lens":
        """One of the presets: "default", "relevance", "planner" or "executor"."""
        if name not in PRESETS:
            raise InvalidInput(f"{name!r} is not one of the presets {', '.join(PRESETS)}")
        return PRESETS[name]


def _is_amount(value: object) -> bool:
    return (
        isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < 1e300 and math.isfinite(value)
    )


PRESETS = {
    "default": Lens(),
    "relevance": Lens(1, 0, 0),
    "planner": Lens(1, 0, 1.5, timedelta(days=180)),
    "executor": Lens(1, 1, 0.1, timedelta(days=7)),
}
