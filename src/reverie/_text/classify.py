"""What a text is about, how much it matters, and where it belongs in a tree of scopes."""

import re
from functools import cache, lru_cache
from typing import NamedTuple

from reverie._text.terms import stem
from reverie._text.topics import TOPICS

#: A long text says what it is about early, and the rest would only cost time.
_READ_CHARACTERS = 2000
#: Any long text has a "never" or a "must" somewhere, so only its opening is weighed.
_WEIGHED_CHARACTERS = 200
_MOST_CATEGORIES = 3
#: The evidence that names a topic: one plain word, or two words that have other meanings too.
_CLEAR = 2
_WORD = re.compile(r"[^\W_]+(?:-[^\W_]+)*")
_ORDINARY, _LEAST, _MOST = 0.5, 0.2, 0.9
_KIND_IMPORTANCE = {"decision": 0.75, "lesson": 0.75, "procedure": 0.6}
#: Cues are words of the statement's frame and never a number, name or unit, so an update weighs what its forerunner
#: did. For the same reason words of change, such as "moved" and "no longer", count for nothing.
_WEIGHTS = {
    "decided decision decisions chose agreed approved recommends recommended": 0.25,
    "lesson learned learnt pitfall workaround": 0.25,
    "must never always required requires mandatory forbidden prohibited policy rule": 0.2,
    "deadline due expires overdue": 0.15,
    "allergic allergy allergies hazard dangerous danger emergency toxic safety vulnerability breach": 0.3,
    "cost costs budget price salary revenue invoice refund fee owes payment": 0.1,
    "important critical urgent crucial": 0.2,
    "btw fyi lol haha trivia anyway incidentally apparently": -0.2,
    "maybe perhaps weather joked chatted": -0.1,
}
_CUES = {word: weight for words, weight in _WEIGHTS.items() for word in words.split()}
_PHRASES = {"root cause": 0.25, "by the way": -0.2, "fun fact": -0.2, "in passing": -0.2, "just saying": -0.2}
#: What each further sort of cue adds to the strongest.
_FURTHER_CUE = 0.05
#: Stemming would join these to "like", "love" and so on, which say far less.
_UNSTEMMED = frozenset({"likes", "loves", "hates", "enjoys", "billing", "marketing", "hosting", "accountant", "intern"})


class Encoding(NamedTuple):
    scope: str
    categories: tuple[str, ...]
    importance: float


def encode(text: str, *, kind: str, home: str) -> Encoding:
    """Infer a record's filing. The scope is `home`, or one below it that is named for the topic."""
    lowered = text[:_READ_CHARACTERS].lower()
    words = _words(lowered)
    stems = dict.fromkeys(map(_stem, words))
    topics = _topics(list(stems))
    categories = tuple(topic.rpartition("/")[2] for topic in topics[:_MOST_CATEGORIES])
    opening = lowered[:_WEIGHED_CHARACTERS]
    importance = _importance(opening, words if opening == lowered else _words(opening), kind)
    return Encoding(_scope(topics, home), categories, importance)


def _words(lowered: str) -> list[str]:
    words: list[str] = _WORD.findall(lowered)
    return words + [part for word in words if "-" in word for part in word.split("-")] if "-" in lowered else words


@lru_cache(maxsize=50_000)
def _stem(word: str) -> str:
    return f"{word}!" if word in _UNSTEMMED else stem(word)


@cache
def _lexicon() -> dict[str, dict[str, int]]:
    """For each stem, its evidence for each topic."""
    lexicon: dict[str, dict[str, int]] = {}
    for topic, words in TOPICS.items():
        plain, _, ambiguous = words.partition("|")
        for group, weight in ((ambiguous, 1), (plain, _CLEAR)):
            for word in group.split():
                lexicon.setdefault(_stem(word), {})[topic] = weight
    return lexicon


def _topics(stems: list[str]) -> list[str]:
    """The best supported first, and among equals the one that the text raises first."""
    lexicon = _lexicon()
    scores: dict[str, int] = {}
    for word in filter(lexicon.__contains__, stems):
        for topic, weight in lexicon[word].items():
            scores[topic] = scores.get(topic, 0) + weight
    return sorted((topic for topic in scores if scores[topic] >= _CLEAR), key=lambda topic: -scores[topic])


def _importance(lowered: str, words: list[str], kind: str) -> float:
    weights = {_CUES[word] for word in words if word in _CUES}
    weights.update(weight for phrase, weight in _PHRASES.items() if phrase in lowered)
    if kind in _KIND_IMPORTANCE:
        weights.add(_KIND_IMPORTANCE[kind] - _ORDINARY)
    raising = [weight for weight in weights if weight > 0]
    # "By the way, I am allergic to nuts" is no passing remark.
    shift = max(raising) + _FURTHER_CUE * (len(raising) - 1) if raising else sum(weights)
    return round(min(_MOST, max(_LEAST, _ORDINARY + shift)), 2)


def _segment_topic(segment: str) -> str | None:
    """The topic that a segment is a name for. /postgres is about databases, but is no place for a note on MySQL."""
    aliases = {"db": "database", "infra": "infrastructure", "code": "software", "prefs": "preferences"}
    name = _stem(aliases.get(segment.lower(), segment.lower()))
    return _topic_names().get(name)


@cache
def _topic_names() -> dict[str, str]:
    return {_stem(topic.rpartition("/")[2]): topic for topic in TOPICS}


def _scope(topics: list[str], home: str) -> str:
    base = home.rstrip("/")
    own = _segment_topic(base.rpartition("/")[2])
    if not topics or own == topics[0]:
        return home
    parent, _, last = topics[0].rpartition("/")
    return f"{base}/{last if parent and own == parent else topics[0]}"
