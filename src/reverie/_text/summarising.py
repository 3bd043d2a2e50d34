"""A summary with no model: the few sentences that together cover most of what some texts keep coming back to."""

import math
from collections import Counter
from collections.abc import Sequence

from reverie._text.terms import terms

_LINES = 8


def choose(texts: Sequence[str], importance: Sequence[float]) -> list[int]:
    """The positions of the texts to quote, in order."""
    words = [set(terms(text)) for text in texts]
    worth = {word: math.log(1 + count) for word, count in Counter(word for own in words for word in own).items()}

    def gain(index: int) -> float:
        return importance[index] * sum(worth.get(word, 0) for word in words[index]) / math.sqrt(len(words[index]) + 8)

    left = set(range(len(texts)))
    chosen: list[int] = []
    while left and len(chosen) < _LINES:
        chosen.append(best := max(left, key=lambda index: (gain(index), index)))
        left.remove(best)
        for word in words[best]:
            worth.pop(word, None)
    return sorted(chosen)
