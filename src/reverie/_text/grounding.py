"""Whether a text supports what a model says that it says. A true fact in other words is lost; the text is not."""

import re
from collections.abc import Iterator, Sequence
from datetime import date

from reverie._text.dates import anchored
from reverie._text.facts import extract, without_context
from reverie._text.redaction.redact import redact
from reverie._text.sentences import clauses, sentences
from reverie._text.terms import stem, token_terms, tokens

_LONGEST_FACT = 500
_NEGATION = re.compile(r"\b(?:not|no|never|none|nor|neither|cannot|without|nobody|nothing)\b|n['’]t\b|[不没未]", re.I)
#: Words that a statement cannot lose or gain without claiming something else.
_QUALIFIER = re.compile(
    r"\b(?:if|unless|whether|may|might|could|would|should|will|maybe|perhaps|probably|possibly|consider\w*|plan\w*"
    r"|wants?|hopes?|thinks?|doubts?|claim\w*|den(?:y|ies|ied)|rumou?r\w*|used to|formerly|until|before|after|was|were"
    r"|only|except|almost|stopped|false)\b",
    re.I,
)
_PRONOUN = re.compile(r"\b(?:i|my|we|our|he|she|it|they|his|her|its|their|him|them|this|that|there)\b", re.I)
#: A name that stands in for a pronoun has at most this many words.
_MOST_BORROWED = 3
#: A summary may join its notes with this share of words of its own, though never with a name or a number.
_FREE_SHARE = 0.25


def _words(text: str) -> list[int]:
    return list(dict.fromkeys(term for token in tokens(text) for term in token_terms(token)))


def _stance(text: str) -> tuple[int, set[str]]:
    return len(_NEGATION.findall(text)), {stem(word) for word in _QUALIFIER.findall(text)}


def _statements(text: str, said: date, speaker: str | None) -> Iterator[tuple[str, list[int]]]:
    """Each clause, with the words that a pronoun in it could stand for."""
    yield from ((fact, []) for fact in extract(text, said=said, speaker=speaker))
    earlier = _words(speaker or "")
    for sentence in (sentence for line in text.splitlines() for sentence in sentences(line)):
        for clause in clauses(sentence):
            if not sentence.rstrip().endswith(("?", "？")):
                yield anchored(clause, said), earlier if _PRONOUN.search(clause) else []
            earlier = earlier + _words(clause)


def _states(statement: str, antecedents: list[int], fact: str) -> bool:
    own, wanted = _words(statement), _words(fact)
    shared = [word for word in wanted if word in own]
    borrowed = set(wanted) - set(shared)
    if len(shared) < 2 or len(borrowed) > _MOST_BORROWED or not borrowed.issubset(antecedents):
        return False
    # Only a name can be borrowed, so nothing new may follow the statement's own words unless it is capitalised.
    names = {term for token in tokens(fact) if token[0].isupper() for term in token_terms(token)}
    if not (borrowed - names).issubset(wanted[: wanted.index(shared[0])]):
        return False
    # "Ana manages Ben" has the same words as "Ben manages Ana".
    return shared == sorted(shared, key=own.index) and _stance(statement) == _stance(fact)


def supported_facts(facts: Sequence[str], text: str, *, said: date, speaker: str | None) -> list[str]:
    """Those that one clause of the text states, each once, with dates resolved and credentials redacted."""
    statements = list(_statements(redact(without_context(text))[0], said, speaker))
    kept: dict[frozenset[int], str] = {}
    for fact in (anchored(redact(fact)[0], said) for fact in facts if len(fact) <= _LONGEST_FACT):
        if any(_states(statement, antecedents, fact) for statement, antecedents in statements):
            kept.setdefault(frozenset(_words(fact)), fact)
    return list(kept.values())


def without_known(facts: Sequence[str], known: Sequence[str]) -> list[str]:
    """Those that do more than repeat a known fact's words."""
    held = {frozenset(_words(fact)) for fact in known}
    return [fact for fact in facts if frozenset(_words(fact)) not in held]


def supports_summary(notes: Sequence[str], summary: str) -> bool:
    """Whether its names, its numbers and most of its other words are in the notes."""
    known = {word for note in notes for word in _words(note)}
    words = _words(summary)
    inner = (token for sentence in sentences(summary) for token in tokens(sentence)[1:] if token[0].isupper())
    exact = _words(" ".join([*inner, *(token for token in tokens(summary) if any(map(str.isdigit, token)))]))
    return bool(words) and known.issuperset(exact) and len(set(words) - known) <= _FREE_SHARE * len(words)
