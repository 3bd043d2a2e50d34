"""Whether a text states a given fact, as against one that is merely like it."""

import re
from collections.abc import Callable, Iterator
from enum import IntEnum
from itertools import groupby, pairwise

from reverie._text.dates import MONTHS, WEEKDAYS
from reverie._text.terms import STOP_WORDS, fold, stem, term_id, terms, token_terms, tokens

#: How close some texts are to a passage, from 0 for unrelated to about 1 for an answer to a question.
Closeness = Callable[[list[str], str], list[float]]

#: Set between the rewordings and the near misses in tests/recall/test_diagnose.py.
_SAME_MEANING, _SYNONYM_COST = 1.3, 0.065
#: The last word is usually the value, so it may differ only if the two are nearly one text to the embedder.
_SAME_VALUE = 1.8
_LONGEST_REWORDING = 60
#: Shorter roots begin too many unrelated words.
_LEAST_ROOT = 6
_SENTENCE_BREAK = re.compile(r"(?<=[.!?])\s+|[。\n]+")
_NEGATION = re.compile(r"\b(?:no|not|never|cannot|without|nobody|none)\b|n['’]t\b", re.IGNORECASE)
_NUMBER_WORDS = "zero one two three four five six seven eight nine ten eleven twelve"
_NUMBERS = {word: str(number) for number, word in enumerate(_NUMBER_WORDS.split())}
#: Alternatives that an embedder puts as close together as synonyms.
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
    NONE = 0
    REWORDED = 1
    SAME_WORDS = 2
    VERBATIM = 3


def _key(token: str) -> str:
    word = fold(token).removesuffix("'s")
    return _NUMBERS.get(word) or (stem(word) if word.isalpha() else word)


def _words(text: str) -> list[str]:
    return tokens(re.sub(r"(?<=\d),(?=\d{3}\b)", "", text))


def _keys(text: str) -> list[str]:
    return [_key(word) for word in _words(text)]


def _values(text: str) -> set[str]:
    """The numbers, names and the like, for which nearly the same is something else."""
    return {
        _key(word)
        for sentence in _SENTENCE_BREAK.split(text)
        for place, word in enumerate(_words(sentence))
        if any(map(str.isdigit, _key(word)))
        or _VALUES & {fold(word), fold(word).removesuffix("s")}
        or re.search(r"[_/@.]", word)
        or (any(map(str.isupper, word[0 if place else 1 :])) and token_terms(word))
    }


def contains(text: str, fragment: str) -> bool:
    """Word for word, whatever the case, punctuation and endings."""
    wanted = " ".join(_keys(fragment))
    return f" {wanted} " in f" {' '.join(_keys(text))} " if wanted else fragment.strip() in text


def passage(text: str, fact: str) -> str:
    """The sentence, or two in a row, with the most of the fact's terms."""
    sentences = [sentence for sentence in _SENTENCE_BREAK.split(text) if sentence.strip()] or [text]
    wanted = terms(fact).keys()
    return max([*sentences, *map(" ".join, pairwise(sentences))], key=lambda part: len(wanted & terms(part).keys()))


def likeness(fact: str, text: str, heading: str = "", closeness: Closeness | None = None) -> Likeness:
    """`heading` is the text's title or speaker. Without `closeness`, only the words are compared."""
    if contains(text, fact):
        return Likeness.VERBATIM
    said = f"{heading} {passage(text, fact)}".strip()
    wanted, had = _keys(fact), _keys(said)
    words, known = _words(fact), terms(said).keys()
    absent = [value for value in _values(fact) - set(had) if not (value.isalpha() and term_id(value) in known)]
    if not wanted or absent or _contradicts(fact, said):
        return Likeness.NONE
    missing = [
        not (known >= set(token_terms(word)) or _key(word) in had or (word.islower() and _has_form(had, _key(word))))
        for word in words
    ]
    if not any(missing):
        return Likeness.SAME_WORDS if known & terms(fact).keys() else Likeness.NONE
    if closeness is None or len(words) > _LONGEST_REWORDING:
        return Likeness.NONE
    if missing[0] and _values(f"a {words[0]}") and wanted[1:] == had[1 : len(wanted)]:
        return Likeness.NONE  # The same sentence about someone else.
    # Leaving out a synonym takes the fact further from the passage. Leaving out another value brings it closer.
    whole, *partial = closeness([" ".join(words), *_without_each_run(words, missing)], " ".join(_words(said)))
    needed = max(_SAME_VALUE if missing[-1] else _SAME_MEANING, max(partial) - _SYNONYM_COST)
    return Likeness.REWORDED if whole >= needed else Likeness.NONE


def _has_form(keys: list[str], key: str) -> bool:
    """The stemmer keeps "allergy" and "allergic" apart."""
    forms = (other.removesuffix("i") for other in keys if key.isalpha() and min(len(key), len(other)) >= _LEAST_ROOT)
    return key in keys or any(key.startswith(other) or other.startswith(key.removesuffix("i")) for other in forms)


def _contradicts(fact: str, said: str) -> bool:
    ours, theirs = _keys(fact), _keys(said)
    if bool(_NEGATION.search(fact)) != bool(_NEGATION.search(said)) and not _negation_is_aside(fact, said):
        return True
    only_ours, only_theirs = set(ours) - set(theirs), set(theirs) - set(ours)
    pairs = ({*map(stem, pair.split("/"))} for pair in _OPPOSITES.split())
    if any(pair & only_ours and pair & only_theirs for pair in pairs):
        return True
    # Two words that changed places, as in "Ana reports to Ben".
    return sorted(ours) == sorted(theirs) and sum(a != b for a, b in zip(ours, theirs, strict=True)) == 2


def _negation_is_aside(fact: str, said: str) -> bool:
    """As in "on Tuesdays, and never before a holiday", where the negated clause is no part of the fact."""
    negated = [clause for clause in re.split(r"[,;:.]| but ", said) if _NEGATION.search(clause)]
    return bool(negated) and not any(terms(clause).keys() & terms(fact).keys() for clause in negated)


def _without_each_run(words: list[str], missing: list[bool]) -> Iterator[str]:
    for is_missing, run in groupby(range(len(words)), missing.__getitem__):
        if is_missing:
            places = set(run)
            yield " ".join(word for place, word in enumerate(words) if place not in places) or "it"


def uses(response: str, fact: str, question: str) -> bool:
    """Whether a response has what the fact adds to the question: one of its values, or else many of its words."""
    asked, answered = set(_keys(question)), set(_keys(response))
    if values := _values(fact) - asked:
        if values & answered:
            return True
        if _values(response) - asked:
            return False
    added = {_key(word) for word in _words(fact) if fold(word) not in STOP_WORDS} - asked
    said = sum(_has_form(list(answered), key) for key in added)
    return contains(response, fact) or (said > 0 and said >= len(added) / (2 if values else 3))
