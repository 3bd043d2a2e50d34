"""Candidates' scores, kept apart by the signal that gave them."""

from collections.abc import Sequence, Set
from typing import NamedTuple, Self

import numpy as np

from reverie._recall.pool import Floats


class Parts(NamedTuple):
    """`table` has a row for each signal and a column for each candidate."""

    signals: tuple[str, ...]
    table: Floats

    def total(self) -> Floats:
        return np.asarray(self.table.sum(axis=0))

    def most_of(self, signals: Set[str]) -> Floats:
        """The most that any one of these signals adds."""
        return np.asarray(self.table[[signal in signals for signal in self.signals]].max(axis=0, initial=0))

    def times(self, factor: float) -> Self:
        return self._replace(table=self.table * factor)

    def plus(self, **more: Floats) -> Self:
        return self._replace(signals=(*self.signals, *more), table=np.concatenate([self.table, [*more.values()]]))

    def reasons(self, candidates: Sequence[int]) -> list[dict[str, float]]:
        """For each of these, the signals that added anything."""
        columns = self.table[:, candidates].T.tolist()
        return [{name: part for name, part in zip(self.signals, own, strict=True) if part} for own in columns]
