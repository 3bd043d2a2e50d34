"""What kind of task a goal is, told by its words once the things that it is about are taken out."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from reverie._learning.episodes import Episode
from reverie._learning.key_steps import masked
from reverie._text.terms import STOP_WORDS, fold, stem, token_terms, tokens

#: A goal's words, in order of the alphabet.
Cue = list[str]
_Vector = dict[int, float]

#: No more of a goal than this many characters is read.
GOAL_LENGTH = 600
#: What a word counts for when it is only a guess at what another meant.
_GUESS = 0.7
#: They say nothing of a task, but among a few goals they would look as rare as any word.
_COURTESIES = frozenset({"please", "kindly", "thanks", "thank", "hi", "hello", "hey", "help"})
_SLOT = re.compile(r"\{[^{}]*\}")


def template(episode: Episode) -> str:
    """Such as "refund order {order_id}"."""
    return masked(episode.goal[:GOAL_LENGTH], episode.steps)


def cue(text: str) -> Cue:
    words = {fold(word).partition("'")[0] for word in tokens(_SLOT.sub(" ", text)) if word.lower() not in STOP_WORDS}
    return sorted(word for word in words - STOP_WORDS - _COURTESIES if not word.isdigit())


def told_apart(few: Sequence[Cue], many: Sequence[Cue]) -> bool:
    """Whether two sets of goals ask for different things: one keeps saying what the other hardly does."""
    ours, theirs = ([set(map(stem, words)) for words in cues] for cues in (few, many))
    said = Counter(word for words in theirs for word in words)
    novel = sum(any(said[word] <= 0.1 * len(theirs) for word in words) for words in ours)
    usual = {word for word, count in said.items() if count >= 0.8 * len(theirs)}
    return novel > len(ours) / 2 or bool(usual.difference(*ours))


class Matcher:
    """Scores a goal against each procedure's goals. A word counts for less the more procedures share it."""

    def __init__(self, procedures: Sequence[Sequence[Cue]]) -> None:
        self._cues = procedures
        self.words = sorted({word for cues in procedures for words in cues for word in words})
        shared = Counter(term for cues in procedures for term in _terms(word for words in cues for word in words))
        self._weights = {term: math.log(1 + len(procedures) / count) for term, count in shared.items()}
        self._goals = [[self._vector(words) for words in cues] for cues in procedures]
        self._centres = [_unit(_sum(vectors)) for vectors in self._goals]

    def knows(self, word: str) -> bool:
        return any(term in self._weights for term in token_terms(word))

    def _vector(self, words: Iterable[str], guessed: Iterable[str] = ()) -> _Vector:
        """Unknown words are left out: they are mostly the things that a goal is about."""
        trust = dict.fromkeys(_terms(guessed), _GUESS) | dict.fromkeys(_terms(words), 1.0)
        return _unit({term: share * self._weights[term] for term, share in trust.items() if term in self._weights})

    def fits(self, words: Iterable[str], guessed: Iterable[str] = ()) -> list[float]:
        """From 0 to 1. The nearest goal honours a rare wording, and the centre keeps one odd goal from deciding."""
        asked = self._vector(words, guessed)
        return [
            (max((_dot(asked, goal) for goal in goals), default=0) + _dot(asked, centre)) / 2
            for goals, centre in zip(self._goals, self._centres, strict=True)
        ]

    def nearest(self, procedure: int, words: Iterable[str], count: int) -> list[Cue]:
        """Those of a procedure's goals that are most like these words."""
        asked = self._vector(words)
        own = zip(self._cues[procedure], self._goals[procedure], strict=True)
        return [cue for cue, _ in sorted(own, key=lambda pair: -_dot(asked, pair[1]))[:count]]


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
