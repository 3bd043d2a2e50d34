"""Finding the part of a long text that a question is about.

A summary with no model: the few sentences that together cover most of what some texts keep coming back to.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain, pairwise

from reverie._text.terms import terms, token_terms, tokens

CUT = "…"

# Runs in these scripts seldom recur, so searching for the question's characters is far quicker than analysing them.
_UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003134f]+"
)
_SENTENCE_END = re.compile(r"""[.!?。！？\n](?:(?<=[.!?])["'”’)\]]{0,3} |(?<=[。！？])[」』”]?|(?<=\n)\n*)""")
# A sentence that cannot fit is cut into pieces of a quarter of the room, so that a run can centre on its match.
_PIECES_IN_ROOM = 4
_SHORTEST_PIECE = 24
# A run earns each term once, and this share of its last sentence again: terms count for more when they stand together.
_TOGETHER = 0.5

Term = int | str


def excerpt(text: str, question: str, max_chars: int) -> str:
    """The text if it fits, or else its run of sentences or lines that best matches the question, with … where cut.

    With nothing to match, that is its beginning. The result is never longer than `max_chars`.
    """
    if len(text) <= max_chars:
        return text
    room = max_chars - 2 * len(CUT)
    if room < 1:
        return CUT[: max(max_chars, 0)]
    wanted = _Wanted(question)
    edges = [0, *_piece_ends(text, room)]
    found = {index: terms for index, (a, b) in enumerate(pairwise(edges)) if (terms := wanted.within(text[a:b]))}
    first, last = _widen(edges, *_best_run(edges, found, room), room)
    start, end = edges[first], edges[last]
    if end - start > room:  # Not even one piece fits.
        words = re.finditer(r"\S+", text[start:end])
        start += next((word.start() for word in words if wanted.within(word[0])), 0)
        end = start + room
    if not (shown := text[start:end].strip()):
        return excerpt(" ".join(text.split()), question, max_chars)
    return (CUT if text[:start].strip() else "") + shown + (CUT if text[end:].strip() else "")


class _Wanted:
    """The terms of a question."""

    def __init__(self, question: str) -> None:
        self._terms = frozenset(chain.from_iterable(map(_word_terms, _UNSPACED.sub(" ", question).split())))
        runs = _UNSPACED.findall(question)
        self._letters = frozenset("".join(runs))
        self._pairs = frozenset(a + b for run in runs for a, b in pairwise(run))

    def within(self, piece: str) -> set[Term]:
        found: set[Term] = set()
        if not piece.isascii():
            if letters := self._letters.intersection(piece):
                found.update(letters, (pair for pair in self._pairs if pair in piece))
            piece = _UNSPACED.sub(" ", piece)
        found.update(self._terms.intersection(chain.from_iterable(map(_word_terms, piece.split()))))
        return found


@lru_cache(maxsize=50_000)
def _word_terms(word: str) -> tuple[int, ...]:
    return tuple(chain.from_iterable(map(token_terms, tokens(word))))


def _piece_ends(text: str, room: int) -> Iterator[int]:
    size = max(room // _PIECES_IN_ROOM, _SHORTEST_PIECE)
    start = 0
    for end in chain((match.end() for match in _SENTENCE_END.finditer(text)), [len(text)]):
        if end - start > room:
            while end - start > size:
                start = text.rfind(" ", start + 1, start + size) + 1 or start + size
                yield start
        if end > start:
            yield end
        start = end


def _best_run(edges: list[int], found: dict[int, set[Term]], room: int) -> tuple[int, int]:
    """The first and last edge of the earliest run that fits and holds the most, by the rarity of its terms."""
    spread = Counter(chain.from_iterable(found.values()))
    # Whole numbers, so that the running total is exact and equal runs tie.
    weights = {term: round(1000 * math.log(1 + len(edges) / pieces)) for term, pieces in spread.items()}
    hits = list(found)
    held = dict.fromkeys(weights, 0)
    best, best_score = (0, 1), 0.0
    oldest = total = 0
    for piece in hits:
        own = 0
        for term in found[piece]:
            own += weights[term]
            total += 0 if held[term] else weights[term]
            held[term] += 1
        while hits[oldest] < piece and (
            edges[piece + 1] - edges[hits[oldest]] > room or all(held[term] > 1 for term in found[hits[oldest]])
        ):
            for term in found[hits[oldest]]:
                held[term] -= 1
                total -= 0 if held[term] else weights[term]
            oldest += 1
        if (score := total + _TOGETHER * own) > best_score:
            best, best_score = (hits[oldest], piece + 1), score
    return best


def _widen(edges: list[int], first: int, last: int, room: int) -> tuple[int, int]:
    """Spend the remaining room on both sides in turn, first on what follows, where an answer tends to be."""
    while True:
        before = first, last
        if last + 1 < len(edges) and edges[last + 1] - edges[first] <= room:
            last += 1
        if first > 0 and edges[last] - edges[first - 1] <= room:
            first -= 1
        if (first, last) == before:
            return before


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
