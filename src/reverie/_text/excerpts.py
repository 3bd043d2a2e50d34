"""Picks out the most useful parts of text: an excerpt that matches a question, or the lines for a summary."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain, pairwise

from reverie._text.terms import UNSPACED, terms, token_terms, tokens

ELLIPSIS = "…"

# Runs in these scripts seldom recur, so searching for the question's characters is far quicker than analysing them.
_UNSPACED = re.compile(f"[{UNSPACED}]+")
_SENTENCE_END = re.compile(r"""[.!?。！？\n](?:(?<=[.!?])["'”’)\]]{0,3} |(?<=[。！？])[」』”]?|(?<=\n)\n*)""")
# A sentence that cannot fit is cut into pieces of a quarter of the excerpt, so that the excerpt can centre on a match.
_PIECES_IN_ROOM = 4
_SHORTEST_PIECE = 24
# A run scores each term once, plus this share of its last sentence's score, so terms count for more when together.
_SAME_SENTENCE_BONUS = 0.5

_Term = int | str

_SUMMARY_LINES = 8


def excerpt(text: str, question: str, max_chars: int) -> str:
    """Return at most `max_chars` of `text`: the consecutive sentences or lines that best match `question`.

    A text that fits is returned whole. If nothing matches, the excerpt is the start of the text. "…" marks each cut.
    """
    if len(text) <= max_chars:
        return text
    room = max_chars - 2 * len(ELLIPSIS)
    if room < 1:
        return ELLIPSIS[: max(max_chars, 0)]
    wanted = _QuestionTerms(question)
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
    return (ELLIPSIS if text[:start].strip() else "") + shown + (ELLIPSIS if text[end:].strip() else "")


def choose_for_summary(texts: Sequence[str], importance: Sequence[float]) -> list[int]:
    """Choose the few `texts` that best cover the words that recur across `texts`. Return their indexes, sorted."""
    words = [set(terms(text)) for text in texts]
    worth = {word: math.log(1 + count) for word, count in Counter(word for own in words for word in own).items()}

    def gain(index: int) -> float:
        return importance[index] * sum(worth.get(word, 0) for word in words[index]) / math.sqrt(len(words[index]) + 8)

    left = set(range(len(texts)))
    chosen: list[int] = []
    while left and len(chosen) < _SUMMARY_LINES:
        chosen.append(best := max(left, key=lambda index: (gain(index), index)))
        left.remove(best)
        for word in words[best]:
            worth.pop(word, None)
    return sorted(chosen)


class _QuestionTerms:
    """The search terms of a question, prepared for finding them in many pieces of text."""

    def __init__(self, question: str) -> None:
        self._terms = frozenset(chain.from_iterable(map(_word_terms, _UNSPACED.sub(" ", question).split())))
        runs = _UNSPACED.findall(question)
        self._letters = frozenset("".join(runs))
        self._pairs = frozenset(a + b for run in runs for a, b in pairwise(run))

    def within(self, piece: str) -> set[_Term]:
        found: set[_Term] = set()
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
    """Yield the end offset of each sentence or line, splitting those longer than `room` into smaller pieces."""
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


def _best_run(edges: list[int], found: dict[int, set[_Term]], room: int) -> tuple[int, int]:
    """Return the range of consecutive sentences that best matches the question and fits in `room` characters.

    `edges` has the sentences' offsets and `found` their question terms. Rare terms score more; ties go to the earliest.
    """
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
        if (score := total + _SAME_SENTENCE_BONUS * own) > best_score:
            best, best_score = (hits[oldest], piece + 1), score
    return best


def _widen(edges: list[int], first: int, last: int, room: int) -> tuple[int, int]:
    """Grow an excerpt by a sentence after it and one before it, in turn, until `room` characters are used."""
    while True:
        before = first, last
        if last + 1 < len(edges) and edges[last + 1] - edges[first] <= room:
            last += 1
        if first > 0 and edges[last] - edges[first - 1] <= room:
            first -= 1
        if (first, last) == before:
            return before
