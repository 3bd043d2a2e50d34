"""Decides whether a newer statement is about the same subject as an older one."""

from enum import IntEnum
from itertools import pairwise

from reverie._text.judge import vocabulary
from reverie._text.judge.statements import FIGURES, LABELS, Kind, Statement, Word, Words, content
from reverie._text.judge.vocabulary import keyed

_SPEAKERS = frozenset({"i", "we"})
_NEUTRAL = vocabulary.LIGHT | keyed("new current whole entire")


class Match(IntEnum):
    """How much of an older statement's subject a newer statement refers to."""

    OTHER = 0
    #: Something of the subject is named, and nothing rules it out.
    PARTLY = 1
    WHOLLY = 2


def head(phrase: Words) -> Word | None:
    """Return the head noun of `phrase`: the last content word before any preposition, comma or clause."""
    found = None
    for word in phrase:
        if word.is_content:
            found = word
        elif found and word.kind not in (Kind.ARTICLE, Kind.POSSESSIVE):
            break
    return found


def match(older: Statement, newer: Statement) -> Match:
    """Return how much of the subject of `older` is mentioned by `newer`: all of it, part of it or none."""
    subject = content(older.subject) - _NEUTRAL - _SPEAKERS
    if not subject:
        return _match_speaker(older, newer)
    if subject.isdisjoint(newer.keys) or _has_other_qualifier(older, newer):
        return Match.OTHER
    missing = [word for word in older.subject if word.key in subject and word.key not in newer.keys]
    if any(word.kind in LABELS for word in missing):
        return Match.OTHER
    names = content(word for word in older.subject if word.kind is Kind.NAME)
    has_identifier = any(word.kind is Kind.CODE for word in older.subject)
    if names and names.isdisjoint(newer.keys) and not has_identifier:
        return Match.OTHER
    if any(word.kind is Kind.NAME for word in missing) and _names_another(older, newer):
        return Match.OTHER
    owned = any(word.kind is Kind.POSSESSIVE for word in older.subject) and head(older.subject) in missing
    if owned and content(newer.subject) <= subject and newer.verb in vocabulary.MOVING and newer.rest[:1] != ():
        return Match.PARTLY if newer.rest[0].kind is not Kind.PREPOSITION else Match.OTHER  # The owner moved.
    return Match.WHOLLY if _can_be_omitted(missing, older, newer) else Match.PARTLY


def is_speaker(subject: Words) -> bool:
    return len(subject) == 1 and subject[0].text in _SPEAKERS


def _match_speaker(older: Statement, newer: Statement) -> Match:
    if not is_speaker(older.subject):
        return Match.OTHER
    if not newer.subject or is_speaker(newer.subject):
        return Match.WHOLLY
    return Match.OTHER if _names_another(older, newer) or len(older.keys & newer.keys) < 2 else Match.PARTLY


def new_words(phrase: Words, older: Statement) -> frozenset[str]:
    """Return the normalised content words of `phrase` that the statement `older` does not contain."""
    return content(phrase) - older.keys - _NEUTRAL - _SPEAKERS


def _can_be_omitted(missing: list[Word], older: Statement, newer: Statement) -> bool:
    """Return whether `newer` still names the subject of `older` without the `missing` words.

    It may omit a title, a surname, any word next to an identifier, or one of several modifiers.
    """
    noun = head(older.subject)
    if not missing or noun is None or noun.kind is Kind.CODE:
        return True
    if noun.kind is Kind.NAME and all(word.is_content for word in older.subject[1:]):
        return any(word.capital and word.key in newer.keys for word in older.subject)
    return len(missing) == 1 and not missing[0].capital and missing[0] != noun and len(content(older.subject)) > 3


def _names_another(older: Statement, newer: Statement) -> bool:
    return any(word.capital and word.key not in older.keys for word in newer.subject)


def _has_other_qualifier(older: Statement, newer: Statement) -> bool:
    """Return whether `newer` has the subject's noun with another qualifier: "back door" for "front door"."""
    qualifiers, labels = {}, {}
    for first, second in pairwise(word for word in older.subject if word.kind is not Kind.POSSESSIVE):
        if first.is_content and second.is_content:
            if first.key not in newer.keys and first.key not in _NEUTRAL:
                qualifiers[second.key] = first
            if second.key not in newer.keys and (second.kind in LABELS or second.kind is first.kind is Kind.NAME):
                labels[first.key] = second
    if not qualifiers and not labels:
        return False
    for first, second in pairwise(word for word in newer.words if word.kind is not Kind.POSSESSIVE):
        if second.key in qualifiers and _qualifies(first, older, newer):
            return True
        if first.key in labels and second.kind is labels[first.key].kind and second.key not in older.keys:
            return True
    return False


def _qualifies(word: Word, older: Statement, newer: Statement) -> bool:
    """Return whether `word`, from `newer`, could be a qualifier that `older` does not have."""
    is_new = word.is_content and word.key not in older.keys and word.key not in _NEUTRAL
    return is_new and word.key != newer.verb and (word.kind not in FIGURES or word in newer.subject)
