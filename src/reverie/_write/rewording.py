"""Repeats that only a model can confirm, without a model call ever holding up a transaction.

A write notes the pairs that it would like to have judged. Nearly always there are none, and it commits. Otherwise it
is rolled back, the model reads them, and it runs once more with the answers.
"""

from reverie._models.entailment import Pair
from reverie._text.judge.paraphrases import could_repeat

#: A write has no more pairs than this judged, which bounds what the model adds to a bulk load.
MOST_PAIRS = 1_000


class Unjudged(Exception):
    """Rolls back a write that has pairs for the model."""


class Rewordings:
    """What one write wants to know of pairs of an older and a newer text, and then what it was told."""

    def __init__(self, *, asking: bool) -> None:
        self._asking = asking
        self._wanted: dict[Pair, None] = {}
        self._confirmed: set[Pair] = set()

    @property
    def wanted(self) -> list[Pair]:
        return list(self._wanted)

    def repeats(self, older: str, newer: str) -> bool:
        if self._asking and len(self._wanted) < MOST_PAIRS and could_repeat(older, newer):
            self._wanted[older, newer] = None
        return (older, newer) in self._confirmed

    def require_answers(self) -> None:
        if self._wanted:
            raise Unjudged

    def answer(self, confirmed: set[Pair]) -> None:
        """Nothing more is asked after this, so a pair that another writer brings about meanwhile stays apart."""
        self._asking, self._wanted, self._confirmed = False, {}, confirmed
