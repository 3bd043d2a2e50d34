"""A figure that is a count out of a total."""

from collections.abc import Iterable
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
