"""Checks that the facts and summaries that a model wrote are supported by their source text.

The check compares words, so it also drops a true fact that was reworded. The source text itself is still stored.
"""

import re
from collections.abc import Iterator, Sequence
from datetime import date

from reverie._text.dates import anchor_dates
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
_MOST_NAME_WORDS = 3
#: This share of a summary's words may be absent from its notes, as long as none is a name or a number.
_NEW_WORD_SHARE = 0.25


def supported_facts(facts: Sequence[str], text: str, *, said: date, speaker: str | None) -> list[str]:
    """Return the distinct `facts` that a single clause of `text` states, with dates resolved and secrets redacted."""
    statements = list(_statements(redact(without_context(text))[0], said, speaker))
    kept: dict[frozenset[int], str] = {}
    for fact in (anchor_dates(redact(fact)[0], said) for fact in facts if len(fact) <= _LONGEST_FACT):
        if any(_supports(statement, antecedents, fact) for statement, antecedents in statements):
            kept.setdefault(frozenset(_distinct_terms(fact)), fact)
    return list(kept.values())


def without_known(facts: Sequence[str], known: Sequence[str]) -> list[str]:
    """Return the `facts` whose set of search terms differs from that of every `known` fact."""
    held = {frozenset(_distinct_terms(fact)) for fact in known}
    return [fact for fact in facts if frozenset(_distinct_terms(fact)) not in held]


def supports_summary(notes: Sequence[str], summary: str) -> bool:
    """Return whether `notes` contain every name and number in `summary`, and most of its other words."""
    known = {word for note in notes for word in _distinct_terms(note)}
    words = _distinct_terms(summary)
    inner = (token for sentence in sentences(summary) for token in tokens(sentence)[1:] if token[0].isupper())
    exact = _distinct_terms(" ".join([*inner, *(token for token in tokens(summary) if any(map(str.isdigit, token)))]))
    return bool(words) and known.issuperset(exact) and len(set(words) - known) <= _NEW_WORD_SHARE * len(words)


def _distinct_terms(text: str) -> list[int]:
    return list(dict.fromkeys(term for token in tokens(text) for term in token_terms(token)))


def _negations_and_qualifiers(text: str) -> tuple[int, set[str]]:
    return len(_NEGATION.findall(text)), {stem(word) for word in _QUALIFIER.findall(text)}


def _statements(text: str, said: date, speaker: str | None) -> Iterator[tuple[str, list[int]]]:
    """Yield each clause of `text`, with the earlier terms that a pronoun in the clause could refer to."""
    yield from ((fact, []) for fact in extract(text, said=said, speaker=speaker))
    earlier = _distinct_terms(speaker or "")
    for sentence in (sentence for line in text.splitlines() for sentence in sentences(line)):
        for clause in clauses(sentence):
            if not sentence.rstrip().endswith(("?", "？")):
                yield anchor_dates(clause, said), earlier if _PRONOUN.search(clause) else []
            earlier = earlier + _distinct_terms(clause)


def _supports(statement: str, antecedents: list[int], fact: str) -> bool:
    """Return whether `fact` uses the words of `statement` in order, with the same negations and qualifiers."""
    own, wanted = _distinct_terms(statement), _distinct_terms(fact)
    shared = [word for word in wanted if word in own]
    borrowed = set(wanted) - set(shared)
    if len(shared) < 2 or len(borrowed) > _MOST_NAME_WORDS or not borrowed.issubset(antecedents):
        return False
    # Only a name can replace a pronoun, so a borrowed word must be capitalised or come before the shared words.
    names = {term for token in tokens(fact) if token[0].isupper() for term in token_terms(token)}
    if not (borrowed - names).issubset(wanted[: wanted.index(shared[0])]):
        return False
    is_in_order = shared == sorted(shared, key=own.index)  # "Ana manages Ben" has the words of "Ben manages Ana".
    return is_in_order and _negations_and_qualifiers(statement) == _negations_and_qualifiers(fact)
