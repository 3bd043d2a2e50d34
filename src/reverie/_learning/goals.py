"""Matching of goals to procedures by their keywords, after the names and values in them have been masked."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from reverie._text.terms import STOP_WORDS, fold, stem, token_terms, tokens

#: A goal's keywords, in alphabetical order.
Cue = list[str]
_Vector = dict[int, float]

#: Only this many characters of a goal are read.
GOAL_LENGTH = 600
#: The weight of a synonym that stands in for one of the goal's own words.
_SYNONYM_WEIGHT = 0.7
#: These say nothing about a task, but among a few goals they would look as rare, and weigh as much, as any word.
_POLITE_WORDS = frozenset({"please", "kindly", "thanks", "thank", "hi", "hello", "hey", "help"})
_SLOT = re.compile(r"\{[^{}]*\}")


def keywords(text: str) -> Cue:
    """Return the sorted keywords of a goal, leaving out `{placeholders}`, numbers, stop words and pleasantries."""
    words = {fold(word).partition("'")[0] for word in tokens(_SLOT.sub(" ", text)) if word.lower() not in STOP_WORDS}
    return sorted(word for word in words - STOP_WORDS - _POLITE_WORDS if not word.isdigit())


def are_distinct(variant: Sequence[Cue], task: Sequence[Cue]) -> bool:
    """Return whether two groups of goals describe different tasks, judging by words that only one group often uses."""
    variant_goals, task_goals = ([set(map(stem, words)) for words in cues] for cues in (variant, task))
    counts = Counter(word for words in task_goals for word in words)
    novel = sum(any(counts[word] <= 0.1 * len(task_goals) for word in words) for words in variant_goals)
    usual = {word for word, count in counts.items() if count >= 0.8 * len(task_goals)}
    return novel > len(variant_goals) / 2 or bool(usual.difference(*variant_goals))


class Matcher:
    """Scores a goal against each procedure's goals by TF-IDF: a word that many procedures share weighs less."""

    def __init__(self, procedures: Sequence[Sequence[Cue]]) -> None:
        self._cues = procedures
        self.words = sorted({word for cues in procedures for words in cues for word in words})
        shared = Counter(term for cues in procedures for term in _terms(word for words in cues for word in words))
        self._weights = {term: math.log(1 + len(procedures) / count) for term, count in shared.items()}
        self._goals = [[self._vector(words) for words in cues] for cues in procedures]
        self._centroids = [_unit(_sum(vectors)) for vectors in self._goals]

    def knows(self, word: str) -> bool:
        return any(term in self._weights for term in token_terms(word))

    def _vector(self, words: Iterable[str], synonyms: Iterable[str] = ()) -> _Vector:
        """Return a unit vector of term weights. Unknown words are left out, since they are mostly names and values."""
        factors = dict.fromkeys(_terms(synonyms), _SYNONYM_WEIGHT) | dict.fromkeys(_terms(words), 1.0)
        return _unit({term: share * self._weights[term] for term, share in factors.items() if term in self._weights})

    def fits(self, words: Iterable[str], synonyms: Iterable[str] = ()) -> list[float]:
        """Return how well a goal's `words` match each procedure, from 0 to 1.

        The score averages the similarity to the procedure's nearest past goal, which lets a rare wording match, and to
        the centroid of its goals, which keeps one odd goal from deciding.
        """
        query = self._vector(words, synonyms)
        return [
            (max((_dot(query, goal) for goal in goals), default=0) + _dot(query, centroid)) / 2
            for goals, centroid in zip(self._goals, self._centroids, strict=True)
        ]

    def nearest(self, procedure: int, words: Iterable[str], count: int) -> list[Cue]:
        """Return the `count` goals of a procedure that are most similar to `words`."""
        query = self._vector(words)
        goals = zip(self._cues[procedure], self._goals[procedure], strict=True)
        return [cue for cue, _ in sorted(goals, key=lambda pair: -_dot(query, pair[1]))[:count]]


def _terms(words: Iterable[str]) -> set[int]:
    return {term for word in words for term in token_terms(word)}


def _sum(vectors: Iterable[_Vector]) -> _Vector:
    total: _Vector = {}
    for vector in vectors:
        total |= {term: total.get(term, 0) + weight for term, weight in vector.items()}
    return total


def _unit(vector: Mapping[int, float]) -> _Vector:
    length = math.hypot(*vector.values())
    return {term: weight / length for term, weight in vector.items()}


def _dot(one: _Vector, other: _Vector) -> float:
    return sum(weight * other.get(term, 0) for term, weight in one.items())
