"""Finds evidence, in freely worded text, that is strong enough to replace an older fact.

Each test looks for the older statement's value, or one of the same type, next to a word that ends or changes it.
"""

from collections.abc import Iterator
from dataclasses import replace

from reverie._text.judge import changes, vocabulary
from reverie._text.judge.changes import TIMES, changed_thing, destination, until, without_circumstances
from reverie._text.judge.frames import judge_exchange
from reverie._text.judge.signs import is_about_another_thing
from reverie._text.judge.statements import FIGURES, Kind, Statement, Words, content, figure_types, figures
from reverie._text.judge.subjects import Match, head, is_speaker, match, new_words
from reverie._text.judge.vocabulary import key, keyed

_BREAKS = (",", ";", ".", ":", "and", "but", "so", "because", "—")
_CORRECTING = keyed("wrong mistake mistaken correction sorry")
_NEEDING = keyed("need use")
_HAVING = keyed("have own keep drive ride use")
_TRADING = keyed("sell trade")
_AWAITING = keyed("pending open await wait review progress backorder transit")
_WHEN = keyed("day hour schedule slot")
_SUCCEEDING = keyed("succeed replace")
_CONCLUDING = keyed(
    "fix resolve close complete deliver merge approve reject settle grant refuse decline cancel withdraw"
)


def is_evident(older: Statement, newer: Statement) -> bool:
    """Return whether `newer` clearly ends `older`, although the two are worded differently."""
    if newer.adds or older.negated or older.tail or is_about_another_thing(older, newer):
        return False
    if older.past and not (newer.corrects and older.verb != newer.verb):
        return False
    if _names_a_successor(older, newer):
        return True
    about = match(older, newer)
    if about is Match.OTHER or new_words(older.lead, newer) or "only" in newer.said:
        return False
    if _moves_what_is_kept(older, newer):
        return True
    if about is Match.PARTLY and not _names_the_subject(older, newer):
        return False
    if _concludes(older, newer) or _alters_a_figure(older, newer) or _names_the_old_figure(older, newer):
        return True
    if older.is_compound or changes.is_qualified(newer, older):
        return False
    tests = (_gives_up_the_value, _gives_a_new_value, _names_the_new_value, _differs_only_in_value)
    return any(test(older, newer) for test in tests)


def _names_the_subject(older: Statement, newer: Statement) -> bool:
    """Return whether `newer` repeats the proper names in the subject of `older`, plus its main noun or its verb."""
    noun = head(older.subject)
    names = content(word for word in older.subject[1:] if word.kind is Kind.NAME)
    if not names or noun is None or not names <= newer.keys:
        return False
    return (noun.key in newer.keys and noun.kind is Kind.WORD) or older.verb in content(changed_thing(newer))


def _ended_phrases(older: Statement, newer: Statement) -> Iterator[Words]:
    """Yield the phrases that `newer` says are over: those after "used to", "no longer", "stopped" and the like."""
    words = newer.words
    if newer.past and newer.verb in vocabulary.DISCARDING and not newer.negated and newer.verb != older.verb:
        thing = newer.rest[1:] if newer.rest and newer.rest[0].text == "in" else newer.rest
        is_definite = bool(thing) and thing[0].text in ("the", *vocabulary.OWNERS)
        is_owned = is_definite and older.verb in _HAVING
        if thing and thing[0].kind is not Kind.PREPOSITION and (is_owned or newer.verb not in _TRADING):
            yield until(without_circumstances(thing), *_BREAKS, "for", "with", "to")
    for index, word in enumerate(words):
        if word.text in ("used-to", "no-longer") or (word.text == "not" and "anymore" in newer.said):
            before = [other for other in words[:index] if other.kind is not Kind.AUXILIARY]
            if index <= newer.verb_at + 1 or before[-1].text in ("and", "but"):
                yield until(without_circumstances(words[index + 1 :]), *_BREAKS)


def _gives_up_the_value(older: Statement, newer: Statement) -> bool:
    """Return whether `newer` says that the value in `older`, and nothing else, has been given up."""
    if new_words(newer.subject, older) or older.verb in vocabulary.FEELING or not older.rest:
        return False
    value = content((older.rest[0], *until(older.rest[1:], *vocabulary.PREPOSITIONS))) - vocabulary.LIGHT
    names = content(word for word in older.rest if word.kind is Kind.NAME)
    for phrase in _ended_phrases(older, newer):
        named, foreign = content(phrase), new_words(phrase, older) - vocabulary.ARRANGEMENTS - _NEEDING
        is_that_one = bool(phrase) and phrase[0].text == "the" and (noun := head(older.rest)) and noun.key in named
        if not foreign and is_that_one and older.verb in _HAVING:
            return True
        if not foreign and any(part and part <= named for part in (value, names)):
            return True
    return False


def _names_the_old_figure(older: Statement, newer: Statement) -> bool:
    """Return whether `newer` changes the figure that `older` gives, as "raised it from 27 to 29" does for 27."""
    if newer.verb not in vocabulary.ALTERING or len(new_words(changed_thing(newer), older) - vocabulary.MEASURES) > 1:
        return False
    start = newer.rest[len(until(newer.rest, "from")) :]
    old = {word.key for word in until(start, "to") if word.kind in FIGURES}
    is_alike = figure_types(start) - {"number"} <= figure_types(older.rest)
    is_same_figure = bool(old) and old == {word.key for word in older.rest if word.kind in FIGURES}
    return is_alike and is_same_figure and "to" in newer.said


def _names_the_new_value(older: Statement, newer: Statement) -> bool:
    """Return whether `newer` gives a new value for a single-valued attribute, as in "Ana's new dentist is"."""
    noun = head(older.subject)
    if older.verb != "be" or noun is None or noun.key in vocabulary.PLURAL_ROLES or newer.negated:
        return False
    is_owned = any(word.kind is Kind.POSSESSIVE or word.text in vocabulary.OWNERS for word in older.subject)
    is_named = bool(older.rest) and older.rest[0].kind in (Kind.NAME, Kind.CODE, Kind.NUMBER)
    is_subject = newer.verb == "be" and any(word.text == "new" for word in newer.subject)
    has_only_a_new_value = not new_words(newer.subject, older) and bool(new_words(newer.rest, older))
    return is_owned and is_named and is_subject and has_only_a_new_value


def _differs_only_in_value(older: Statement, newer: Statement) -> bool:
    """Return whether `newer`, without its phrases of time and reason, is `older` with another value."""
    if not newer.changed or older.verb != newer.verb or not newer.subject:
        return False
    rest = until(without_circumstances(newer.rest), "following", "due", "thanks")
    words = (*newer.words[len(newer.lead) : newer.verb_at + 1], *rest)
    verb_at = newer.verb_at - len(newer.lead)
    trimmed = replace(newer, words=words, keys=content(words), lead=(), verb_at=verb_at, rest=rest, tail=())
    return bool(rest) and judge_exchange(older, trimmed) == "replaces"


def _names_a_successor(older: Statement, newer: Statement) -> bool:
    """Return whether `newer` says that someone has replaced a person in `older`, as in "B replaced A as curator"."""
    if newer.verb not in _SUCCEEDING or not newer.past or newer.negated:
        return False
    outgoing = newer.subject if newer.passive else until(newer.rest, "with", "as")
    if not newer.passive and "from" in newer.said:
        outgoing = newer.rest[len(until(newer.rest, "from")) :]
    names = content(word for word in older.words if word.capital)
    is_named = not names.isdisjoint(content(outgoing))
    has_the_role = older.keys - {older.verb} - vocabulary.LIGHT <= newer.keys
    incoming = newer.rest if newer.passive or "with" in newer.said else newer.subject
    return is_named and has_the_role and bool(new_words(incoming, older))


def _concludes(older: Statement, newer: Statement) -> bool:
    """Return whether `older` says that an item is pending, and `newer` says that it was delivered or closed."""
    identifiers = content(word for word in older.subject if word.kind in (Kind.CODE, Kind.NUMBER))
    is_concluded = newer.past and not newer.negated and newer.verb in _CONCLUDING
    if not identifiers or older.keys.isdisjoint(_AWAITING) or not is_concluded:
        return False
    thing = until(without_circumstances(newer.rest), *_BREAKS, *vocabulary.PREPOSITIONS)
    thing = thing if content(thing) and not newer.passive else newer.subject
    return identifiers <= content(thing) and not new_words(thing, older)


def _alters_a_figure(older: Statement, newer: Statement) -> bool:
    """Return whether `older` gives one figure, and `newer` changes the same thing to another figure of that type."""
    is_altered = newer.past and newer.verb in vocabulary.ALTERING
    if newer.negated or older.is_compound or not (is_altered or newer.corrects) or changes.is_qualified(newer, older):
        return False
    if is_altered:
        goal = until(without_circumstances(newer.rest[len(until(newer.rest, "to", "until")) :]), *_BREAKS)
    else:
        goal = (*newer.rest, *newer.tail)
    before, after = figures(older.rest), figures(goal)
    shared = before.keys() & after.keys()
    if not shared or any(len(before[sort]) > 1 for sort in shared) or all(before[s] <= after[s] for s in shared):
        return False
    if not is_altered:
        return not new_words(tuple(word for word in newer.words if word.kind not in FIGURES), older) - _CORRECTING
    theme = changed_thing(newer)
    measures = new_words(theme, older)
    is_own_measure = measures <= vocabulary.MEASURES and not (measures and content(older.subject) & vocabulary.MEASURES)
    if shared <= TIMES and not measures <= _WHEN:
        return False
    nouns = content(word for word in older.rest if word.kind not in FIGURES) - vocabulary.LIGHT - vocabulary.UNITS
    is_linked = not measures or bool(content(theme) & (older.keys - content(older.subject))) or not nouns
    is_claimed = not is_speaker(older.subject) or bool(content(theme) & changes.claim_words(older))
    return is_own_measure and is_linked and is_claimed


def _moves_what_is_kept(older: Statement, newer: Statement) -> bool:
    """Return whether `older` says where a thing is kept, and `newer` says that the thing was moved elsewhere."""
    if older.verb not in vocabulary.LOCATING or newer.verb not in vocabulary.MOVING or not newer.past or newer.negated:
        return False
    thing = content(until(older.rest, *vocabulary.PLACE_PREPOSITIONS))
    theme, goal = changed_thing(newer), destination(newer, "to", "into", "onto")
    is_the_thing = bool(thing) and thing <= content(theme) and not new_words(theme, older)
    return is_the_thing and not older.is_compound and bool(new_words(goal, older)) and not figures(goal).keys() & TIMES


def _gives_a_new_value(older: Statement, newer: Statement) -> bool:
    """Return whether `newer` says that the subject of `older` was moved or switched to another place or provider."""
    if not newer.past or newer.negated or not older.rest or older.rest[0].kind is not Kind.PREPOSITION:
        return False
    theme, goal = changed_thing(newer), destination(newer, "to", "into", "onto")
    if theme == newer.subject and not newer.passive and older.verb not in vocabulary.LOCATING:
        return False
    if new_words(theme, older) or content(theme).isdisjoint(content(older.subject)) or not new_words(goal, older):
        return False
    if figures(goal).keys() & TIMES or figures(older.rest).keys() & TIMES or content(goal) & vocabulary.GROUPS:
        return False
    if newer.verb in vocabulary.MOVING:
        return older.rest[0].text in vocabulary.PLACE_PREPOSITIONS and not content(older.rest) & vocabulary.GROUPS
    are_named = all(any(word.kind is Kind.NAME for word in value[:3]) for value in (older.rest, goal))
    return newer.verb in (key("migrate"), key("switch")) and older.verb in vocabulary.USING and are_named
