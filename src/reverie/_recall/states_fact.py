"""Deciding whether a text states a given fact, or only resembles it. `diagnose` uses this."""

import re
from collections.abc import Callable, Iterator
from enum import IntEnum
from itertools import groupby, pairwise

from reverie._text.dates import MONTHS, WEEKDAYS
from reverie._text.terms import STOP_WORDS, fold, stem, term_id, terms, token_terms, tokens

#: Returns how close each of some texts is to a passage: 0 if unrelated, about 1 for a question and its answer.
Closeness = Callable[[list[str], str], list[float]]

#: These thresholds separate the rewordings from the near misses in tests/recall/test_diagnose.py.
_SAME_MEANING, _SYNONYM_COST = 1.3, 0.065
#: The last word is usually the value, so it may differ only if the two vectors are nearly identical.
_SAME_VALUE = 1.8
_MAX_REWORDED_WORDS = 60
#: A shorter stem is the prefix of too many unrelated words.
_MIN_PREFIX = 6
_SENTENCE_BREAK = re.compile(r"(?<=[.!?])\s+|[。\n]+")
_NEGATION = re.compile(r"\b(?:no|not|never|cannot|without|nobody|none)\b|n['’]t\b", re.IGNORECASE)
_NUMBER_WORDS = "zero one two three four five six seven eight nine ten eleven twelve"
_NUMBERS = {word: str(number) for number, word in enumerate(_NUMBER_WORDS.split())}
#: These must match exactly, because an embedder puts "red" and "blue" as close together as synonyms.
_VALUES = frozenset(
    """
    first second third fourth fifth sixth twenty thirty forty fifty sixty hundred thousand million half
    red orange yellow green blue purple pink brown black white north south east west left right
    morning afternoon evening night hourly daily weekly monthly yearly
    """.split()  # noqa: SIM905
).union(MONTHS, WEEKDAYS) - {"may"}
_OPPOSITES = """
    approved/rejected accepted/rejected allowed/forbidden enabled/disabled open/closed passed/failed succeeded/failed
    increased/decreased rose/fell likes/dislikes likes/hates loves/hates above/below over/under before/after on/off
    won/lost bought/sold started/stopped public/private higher/lower more/less minimum/maximum
"""


class Likeness(IntEnum):
    """How exactly a text states a fact."""

    NONE = 0
    REWORDED = 1
    SAME_WORDS = 2
    VERBATIM = 3


def _stem(token: str) -> str:
    word = fold(token).removesuffix("'s")
    return _NUMBERS.get(word) or (stem(word) if word.isalpha() else word)


def _words(text: str) -> list[str]:
    return tokens(re.sub(r"(?<=\d),(?=\d{3}\b)", "", text))


def _stems(text: str) -> list[str]:
    return [_stem(word) for word in _words(text)]


def _values(text: str) -> set[str]:
    """Return the words of `text` that must match exactly, such as numbers, names and colours."""
    return {
        _stem(word)
        for sentence in _SENTENCE_BREAK.split(text)
        for place, word in enumerate(_words(sentence))
        if any(map(str.isdigit, _stem(word)))
        or _VALUES & {fold(word), fold(word).removesuffix("s")}
        or re.search(r"[_/@.]", word)
        or (any(map(str.isupper, word[0 if place else 1 :])) and token_terms(word))
    }


def contains(text: str, fragment: str) -> bool:
    """Return whether `text` has `fragment` word for word, ignoring case, punctuation and word endings."""
    wanted = " ".join(_stems(fragment))
    return f" {wanted} " in f" {' '.join(_stems(text))} " if wanted else fragment.strip() in text


def best_passage(text: str, fact: str) -> str:
    """Return the sentence, or pair of adjacent sentences, in `text` that shares the most words with `fact`."""
    sentences = [sentence for sentence in _SENTENCE_BREAK.split(text) if sentence.strip()] or [text]
    wanted = terms(fact).keys()
    return max([*sentences, *map(" ".join, pairwise(sentences))], key=lambda part: len(wanted & terms(part).keys()))


def likeness(fact: str, text: str, heading: str = "", closeness: Closeness | None = None) -> Likeness:
    """Return how exactly `text` states `fact`.

    `heading` is the text's title or speaker. Without `closeness` only words are compared, so rewordings are missed.
    """
    if contains(text, fact):
        return Likeness.VERBATIM
    said = f"{heading} {best_passage(text, fact)}".strip()
    wanted, had = _stems(fact), _stems(said)
    words, known = _words(fact), terms(said).keys()
    absent = [value for value in _values(fact) - set(had) if not (value.isalpha() and term_id(value) in known)]
    if not wanted or absent or _contradicts(fact, said):
        return Likeness.NONE
    missing = [
        not (known >= set(token_terms(word)) or _stem(word) in had or (word.islower() and _has_form(had, _stem(word))))
        for word in words
    ]
    if not any(missing):
        return Likeness.SAME_WORDS if known & terms(fact).keys() else Likeness.NONE
    if closeness is None or len(words) > _MAX_REWORDED_WORDS:
        return Likeness.NONE
    starts_with_name = _values(f"a {words[0]}")  # A capital marks a name only after the first word of a sentence.
    if missing[0] and starts_with_name and wanted[1:] == had[1 : len(wanted)]:
        return Likeness.NONE  # The same sentence about someone else.
    # Leaving out a synonym takes the fact further from the passage. Leaving out another value brings it closer.
    whole, *partial = closeness([" ".join(words), *_without_each_run(words, missing)], " ".join(_words(said)))
    needed = max(_SAME_VALUE if missing[-1] else _SAME_MEANING, max(partial) - _SYNONYM_COST)
    return Likeness.REWORDED if whole >= needed else Likeness.NONE


def _has_form(stems: list[str], key: str) -> bool:
    """Return whether `stems` contains the stem `key` or a variant of it, such as "allergic" for "allergy"."""
    forms = (other.removesuffix("i") for other in stems if key.isalpha() and min(len(key), len(other)) >= _MIN_PREFIX)
    return key in stems or any(key.startswith(other) or other.startswith(key.removesuffix("i")) for other in forms)


def _contradicts(fact: str, said: str) -> bool:
    """Return whether `said` reverses `fact` by a negation, an antonym or two swapped words."""
    ours, theirs = _stems(fact), _stems(said)
    if bool(_NEGATION.search(fact)) != bool(_NEGATION.search(said)) and not _negation_is_unrelated(fact, said):
        return True
    only_ours, only_theirs = set(ours) - set(theirs), set(theirs) - set(ours)
    pairs = ({*map(stem, pair.split("/"))} for pair in _OPPOSITES.split())
    if any(pair & only_ours and pair & only_theirs for pair in pairs):
        return True
    # Two words that changed places, as in "Ana reports to Ben".
    return sorted(ours) == sorted(theirs) and sum(a != b for a, b in zip(ours, theirs, strict=True)) == 2


def _negation_is_unrelated(fact: str, said: str) -> bool:
    """Return whether `said` has negations, but only in clauses that share no word with `fact`."""
    negated = [clause for clause in re.split(r"[,;:.]| but ", said) if _NEGATION.search(clause)]
    return bool(negated) and not any(terms(clause).keys() & terms(fact).keys() for clause in negated)


def _without_each_run(words: list[str], missing: list[bool]) -> Iterator[str]:
    """Yield variants of the sentence `words`, each leaving out one stretch of the words flagged in `missing`."""
    for is_missing, run in groupby(range(len(words)), missing.__getitem__):
        if is_missing:
            places = set(run)
            yield " ".join(word for place, word in enumerate(words) if place not in places) or "it"


def response_uses(response: str, fact: str, question: str) -> bool:
    """Return whether `response` repeats a name, a number or many words of `fact` that were not in `question`."""
    asked, answered = set(_stems(question)), set(_stems(response))
    if values := _values(fact) - asked:
        if values & answered:
            return True
        if _values(response) - asked:
            return False
    added = {_stem(word) for word in _words(fact) if fold(word) not in STOP_WORDS} - asked
    said = sum(_has_form(list(answered), key) for key in added)
    return contains(response, fact) or (said > 0 and said >= len(added) / (2 if values else 3))
