"""Weak signs that a newer statement updates an older one: a shared subject, a cue of change, and nothing against it.

They need no complete parse. They can flag a conflict or block a verdict, but never replace a fact, so a mistake here
loses nothing.
"""

from itertools import pairwise

from reverie._text.judge import statements, vocabulary
from reverie._text.judge.changes import TIMES, changed_thing, without_circumstances
from reverie._text.judge.statements import FIGURES, LABELS, Kind, Statement, Word, Words, content, figure_types
from reverie._text.judge.subjects import head, is_speaker, new_words
from reverie._text.judge.vocabulary import keyed, listed

#: Embedding similarity thresholds: for statements that share words beyond the subject, and for those that do not.
_CLOSE_IF_LINKED, _CLOSE = 0.7, 0.85
_VAGUE = vocabulary.LIGHT | vocabulary.UNITS | keyed("new last now i our only")
_SPEAKING = listed("i we me us my our mine ours")
_OF_A_MOVE = keyed("house home out away")
_NAMING = LABELS | {Kind.NAME}


def may_update(older: Statement, newer: Statement, closeness: float | None) -> bool:
    """Return whether `newer` seems to give a later state of what `older` describes."""
    stays_true = older.is_dated_event and not newer.corrects
    if statements.is_tentative(newer) or newer.adds or older.serial != newer.serial or stays_true:
        return False
    if newer.verb in vocabulary.MAKING and newer.passive and not newer.changed:
        return False  # A thing's origin says nothing about its current state.
    if is_about_another_thing(older, newer) or (older.past and older.verb == newer.verb and not newer.changed):
        return False
    if not _shares_a_subject(older, newer):
        return _fills_the_role(older, newer)
    links = _shared_words(older, newer)
    if not statements.hints_at_change(newer):
        is_later = newer.past and not older.past
        is_awaited = older.verb in ("be", *vocabulary.TEMPORARY) and not older.keys.isdisjoint(vocabulary.TEMPORARY)
        is_outcome = is_later and is_awaited and not new_words(newer.subject, older)
        is_reversal = bool(links) and (is_later or _denies(older) != _denies(newer))
        contrasts = is_outcome or is_reversal or _are_opposite(older, newer)
        return contrasts and older.verb != newer.verb and (closeness is None or closeness >= _CLOSE)
    if closeness is None or is_another_attribute(older, newer) or (is_speaker(older.subject) and not links):
        return False
    if links or _is_temporary(older) or figure_types(older.rest) & figure_types(newer.words):
        return closeness >= _CLOSE_IF_LINKED
    return closeness >= _CLOSE and older.verb not in vocabulary.FEELING


def is_about_another_thing(older: Statement, newer: Statement) -> bool:
    """Return whether the statements are about different things, such as "bay 4" and "bay 5", or Ana and her son."""
    return any(test(older, newer) for test in (_has_other_label, _has_other_modifier, _has_other_owner, _is_namesake))


def _are_opposite(older: Statement, newer: Statement) -> bool:
    before, after = older.keys - newer.keys, newer.keys - older.keys
    return not older.past and any(before & scale and after & scale for scale in vocabulary.SCALES)


def _denies(statement: Statement) -> bool:
    return any(word.kind is Kind.NEGATION for word in statement.words)


def _subject(statement: Statement) -> Words:
    return statement.subject if statement.verb else statement.words[:3]


def _names(words: Words) -> frozenset[str]:
    return content(word for word in words if word.kind in (Kind.NAME, Kind.CODE)) - vocabulary.UNITS


def _are_two_names(older: Statement, newer: Statement) -> bool:
    """Return whether each subject has a name that the other statement lacks, even if they share part of a name."""

    def has_its_own(one: Statement, other: Statement) -> bool:
        is_a_name = any(word.kind is Kind.NAME for word in one.subject)
        return is_a_name and any(word.capital and word.key not in other.keys for word in one.subject)

    return has_its_own(older, newer) and has_its_own(newer, older)


def _shares_a_subject(older: Statement, newer: Statement) -> bool:
    subject = _subject(older)
    if _are_two_names(older, newer):
        return False
    if names := _names(subject):
        return not names.isdisjoint(newer.keys)
    if (content(subject) - _VAGUE) & newer.keys:
        return True
    if _names(older.words) & newer.keys:
        both_named = all(one.subject and one.subject[0].capital for one in (older, newer))
        return not both_named or len(_shared_words(older, newer)) > 1
    is_own = not newer.subject or not newer.said.isdisjoint(_SPEAKING)
    return is_own and bool(subject) and subject[0].text in _SPEAKING and bool(_shared_words(older, newer))


def _fills_the_role(older: Statement, newer: Statement) -> bool:
    """Return whether `older` names the sole holder of a role, and `newer` reports a change that names that role."""
    role = content(older.rest) - _VAGUE
    is_sole = older.verb in vocabulary.RUNNING or (older.verb == "be" and any(w.text == "the" for w in older.rest[:1]))
    return is_sole and newer.changed and not older.past and len(role) > 1 and role <= newer.keys


def _shared_words(older: Statement, newer: Statement) -> frozenset[str]:
    """Return the content words that the statements share apart from the subject of `older`.

    The "rent" in "Ana's rent" counts as shared, unless it is in both subjects.
    """
    subject = _subject(older)
    owned = next((subject[index:] for index, word in enumerate(subject) if word.kind is Kind.POSSESSIVE), ())
    return (older.keys & newer.keys) - (content(subject) - (content(owned) - content(newer.subject))) - _VAGUE


def _is_temporary(older: Statement) -> bool:
    """Return whether `older` describes something temporary: a state that will end, a lack, or work under way."""
    if not older.keys.isdisjoint(vocabulary.TEMPORARY) or not older.said.isdisjoint(("still", "currently", "will")):
        return True
    return _denies(older) or any(one.key == "be" and two.text.endswith("ing") for one, two in pairwise(older.words))


def _has_other_label(older: Statement, newer: Statement) -> bool:
    """Return whether the statements put a different number or name after one word, as in "bay 4" and "bay 5"."""
    missing = {word.kind for word in _subject(older) if word.kind in LABELS and word.key not in newer.keys}
    if any(word.kind in missing and word.key not in older.keys for word in newer.words):
        return True
    after = {one.key: two for one, two in pairwise(_subject(older)) if one.is_content and two.kind in _NAMING}
    return any(
        (was := after.get(one.key)) and two.kind is was.kind and was.key not in newer.keys and two.key not in older.keys
        for one, two in pairwise(newer.words)
    )


def _modifiers(one: Statement, other: Statement) -> set[str]:
    """Return the shared nouns that `one` qualifies with a word that `other` lacks."""
    verb = one.words[one.verb_at] if one.verb else None

    def qualifies(word: Word) -> bool:
        is_own = word.is_content and word.key not in other.keys and word.key not in _VAGUE
        return is_own and word is not verb and not word.is_past and word.kind not in FIGURES

    words = [word for word in one.words if word.kind is not Kind.POSSESSIVE]
    return {two.key for first, two in pairwise(words) if qualifies(first) and two.is_content and two.key in other.keys}


def _has_other_modifier(older: Statement, newer: Statement) -> bool:
    """Return whether the statements qualify the subject differently, as in "the upper lock" and "the lower lock"."""
    return bool(_modifiers(older, newer) & _modifiers(newer, older) & content(_subject(older)))


def _has_other_owner(older: Statement, newer: Statement) -> bool:
    """Return whether one statement is about a person, and the other about a relative or associate of that person."""
    for one, other in ((older, newer), (newer, older)):
        noun = head(one.subject)
        is_owned = any(word.kind is Kind.POSSESSIVE or word.text in vocabulary.OWNERS for word in one.subject)
        is_person = noun is not None and noun.key in vocabulary.RELATIONS and noun.key not in other.keys
        if is_owned and is_person:
            return True
    return False


def _is_namesake(older: Statement, newer: Statement) -> bool:
    """Return whether the subjects share a name and nothing else, as "the Vorn bakery" and "the Vorn library" do."""
    names = _names(older.subject) | content(word for word in older.subject[:1] if word.capital)
    nouns = content(older.subject) - names - _VAGUE
    if not names or not nouns or not older.verb or not nouns.isdisjoint(newer.keys):
        return False
    others = content(newer.subject) - older.keys - _VAGUE
    return bool(others) and not names.isdisjoint(content(newer.subject))


def is_another_attribute(older: Statement, newer: Statement) -> bool:
    """Return whether `newer` changes an attribute, or gives a type of value, that `older` does not mention."""
    links = _shared_words(older, newer)
    if "only" in newer.said and "only" not in older.said:
        return True
    ends = newer.negated or newer.verb in vocabulary.ENDING or "used-to" in newer.said
    shares_only_the_verb = older.verb in newer.keys and links <= {older.verb} and older.verb != "be"
    if shares_only_the_verb and ((ends and not newer.tail) or older.verb in vocabulary.MANY_VALUED):
        return bool(new_words(without_circumstances(newer.rest), older))  # "keeps bees" and "no longer keeps hens"
    if links or newer.corrects:
        return False
    if newer.verb in vocabulary.MOVING and figure_types(older.rest) & TIMES and not figure_types(newer.rest) & TIMES:
        return not newer.tail
    noun = head(older.subject)
    if noun and noun.key not in newer.keys and any(word.kind is Kind.POSSESSIVE for word in older.subject):
        return True  # "Ana's passport" and "Ana"
    if newer.tail or is_speaker(older.subject):
        return False
    if older.verb in vocabulary.FEELING and newer.verb not in vocabulary.FEELING:
        return True
    return _changes_another_thing(older, newer) or (not _is_temporary(older) and _gives_another_type(older, newer))


def _changes_another_thing(older: Statement, newer: Statement) -> bool:
    """Return whether `newer` changes or ends something that `older` does not mention."""
    if newer.verb in vocabulary.MOVING | vocabulary.SWITCHING | vocabulary.RESIZING | vocabulary.RESCHEDULING:
        return bool(new_words(changed_thing(newer), older) - vocabulary.MEASURES - _OF_A_MOVE)
    ends = newer.verb in vocabulary.ENDING and not _is_temporary(older)
    return ends and bool(new_words(without_circumstances(newer.rest), older))


def _gives_another_type(older: Statement, newer: Statement) -> bool:
    """Return whether one statement gives a time, an amount or a place, and the other does not."""
    before = figure_types(older.rest)
    after = figure_types(without_circumstances(newer.rest) if newer.past else newer.rest)
    if before and after:
        return (before <= TIMES) != (after <= TIMES) and bool(before & TIMES) != bool(after & TIMES)
    if before:
        return newer.verb not in vocabulary.ENDING | vocabulary.SWITCHING and not newer.negated
    if after & TIMES or newer.verb in vocabulary.RESCHEDULING or (after and newer.verb in vocabulary.RESIZING):
        return True
    says_where = any(word.text in vocabulary.PLACE_PREPOSITIONS for word in older.rest)
    return newer.verb in vocabulary.MOVING and not says_where and older.verb not in vocabulary.USING
