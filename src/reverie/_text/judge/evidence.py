"""Evidence in freely worded text that is strong enough to end an older fact.

Each test finds the older statement's own value, or one of its sort, under a word that ends or alters it.
"""

from collections.abc import Iterator
from dataclasses import replace

from reverie._text.judge import vocabulary
from reverie._text.judge.changes import core, is_qualified, theme_of, until
from reverie._text.judge.frames import exchanged
from reverie._text.judge.signs import is_parted
from reverie._text.judge.statements import Statement, figures, sorts
from reverie._text.judge.subjects import Match, head, is_speaker, match, unknown
from reverie._text.judge.vocabulary import key, keyed
from reverie._text.judge.words import FIGURES, Kind, Words, content

_BREAKS = (",", ";", ".", ":", "and", "but", "so", "because", "—")
_TIMES = frozenset({"time", "weekday", "date"})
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
    """Whether the newer plainly ends the older, though the two share no frame."""
    if newer.adds or older.negated or older.tail or is_parted(older, newer):
        return False
    if older.past and not (newer.corrects and older.verb != newer.verb):
        return False
    if _names_a_successor(older, newer):
        return True
    about = match(older, newer)
    if about is Match.OTHER or unknown(older.lead, newer) or "only" in newer.said:
        return False
    if _moves_what_is_kept(older, newer):
        return True
    if about is Match.PARTLY and not _names_the_gist(older, newer):
        return False
    if _concludes(older, newer) or _alters_a_figure(older, newer) or _names_the_old_figure(older, newer):
        return True
    if older.is_compound or is_qualified(newer, older):
        return False
    tests = (_puts_in_the_past, _gives_a_new_value, _is_the_new_one, _is_the_frame_with_a_reason)
    return any(test(older, newer) for test in tests)


def _names_the_gist(older: Statement, newer: Statement) -> bool:
    """It repeats a name from the subject, and either the subject's noun or, as what has changed, the older's verb."""
    noun = head(older.subject)
    names = content(tuple(word for word in older.subject[1:] if word.kind is Kind.NAME))
    if not names or noun is None or not names <= newer.keys:
        return False
    return (noun.key in newer.keys and noun.kind is Kind.WORD) or older.verb in content(theme_of(newer))


def _claim(older: Statement) -> frozenset[str]:
    return content(older.rest) - vocabulary.LIGHT


def _ended_phrases(older: Statement, newer: Statement) -> Iterator[Words]:
    """What follows "used to", "no longer", "stopped", "traded in" and the like, said of the newer's own subject."""
    words = newer.words
    if newer.past and newer.verb in vocabulary.DISCARDING and not newer.negated and newer.verb != older.verb:
        thing = newer.rest[1:] if newer.rest and newer.rest[0].text == "in" else newer.rest
        is_definite = bool(thing) and thing[0].text in ("the", *vocabulary.OWNERS)
        is_owned = is_definite and older.verb in _HAVING
        if thing and thing[0].kind is not Kind.PREPOSITION and (is_owned or newer.verb not in _TRADING):
            yield until(core(thing), *_BREAKS, "for", "with", "to")
    for index, word in enumerate(words):
        if word.text in ("used-to", "no-longer") or (word.text == "not" and "anymore" in newer.said):
            before = [other for other in words[:index] if other.kind is not Kind.AUXILIARY]
            if index <= newer.verb_at + 1 or before[-1].text in ("and", "but"):
                yield until(core(words[index + 1 :]), *_BREAKS)


def _puts_in_the_past(older: Statement, newer: Statement) -> bool:
    """The older's value is named as given up, and nothing else is named with it."""
    if unknown(newer.subject, older) or older.verb in vocabulary.FEELING or not older.rest:
        return False
    value = content((older.rest[0], *until(older.rest[1:], *vocabulary.PREPOSITIONS))) - vocabulary.LIGHT
    names = content(tuple(word for word in older.rest if word.kind is Kind.NAME))
    for phrase in _ended_phrases(older, newer):
        named, foreign = content(phrase), unknown(phrase, older) - vocabulary.ARRANGEMENTS - _NEEDING
        is_that_one = bool(phrase) and phrase[0].text == "the" and (noun := head(older.rest)) and noun.key in named
        if not foreign and is_that_one and older.verb in _HAVING:
            return True
        if not foreign and any(part and part <= named for part in (value, names)):
            return True
    return False


def _names_the_old_figure(older: Statement, newer: Statement) -> bool:
    """As in "raised it from 27 to 29", where the older says 27."""
    if newer.verb not in vocabulary.ALTERING or len(unknown(theme_of(newer), older) - vocabulary.MEASURES) > 1:
        return False
    start = newer.rest[len(until(newer.rest, "from")) :]
    old = {word.key for word in until(start, "to") if word.kind in FIGURES}
    is_alike = sorts(start) - {"number"} <= sorts(older.rest)
    return (
        is_alike
        and bool(old)
        and "to" in newer.said
        and old == {word.key for word in older.rest if word.kind in FIGURES}
    )


def _is_the_new_one(older: Statement, newer: Statement) -> bool:
    """As in "Ana's new dentist is", of something that one has one of."""
    noun = head(older.subject)
    if older.verb != "be" or noun is None or noun.key in vocabulary.PLURAL_ROLES or newer.negated:
        return False
    is_owned = any(word.kind is Kind.POSSESSIVE or word.text in vocabulary.OWNERS for word in older.subject)
    is_named = bool(older.rest) and older.rest[0].kind in (Kind.NAME, Kind.CODE, Kind.NUMBER)
    is_subject = newer.verb == "be" and any(word.text == "new" for word in newer.subject)
    return (
        is_owned and is_named and is_subject and not unknown(newer.subject, older) and bool(unknown(newer.rest, older))
    )


def _is_the_frame_with_a_reason(older: Statement, newer: Statement) -> bool:
    """Without the when and why around it, the newer is the older with another value."""
    if not newer.changed or older.verb != newer.verb or not newer.subject:
        return False
    rest = until(core(newer.rest), "following", "due", "thanks")
    words = (*newer.words[len(newer.lead) : newer.verb_at + 1], *rest)
    bare = replace(
        newer, words=words, keys=content(words), lead=(), verb_at=newer.verb_at - len(newer.lead), rest=rest, tail=()
    )
    return bool(rest) and exchanged(older, bare) == "replaces"


def _names_a_successor(older: Statement, newer: Statement) -> bool:
    """As in "B took over the store from A" and "B replaced A as curator"."""
    if newer.verb not in _SUCCEEDING or not newer.past or newer.negated:
        return False
    outgoing = newer.subject if newer.passive else until(newer.rest, "with", "as")
    if not newer.passive and "from" in newer.said:
        outgoing = newer.rest[len(until(newer.rest, "from")) :]
    names = content(tuple(word for word in older.words if word.capital))
    is_named = not names.isdisjoint(content(outgoing))
    return is_named and older.keys - {older.verb} - vocabulary.LIGHT <= newer.keys and _has_a_newcomer(older, newer)


def _has_a_newcomer(older: Statement, newer: Statement) -> bool:
    return bool(unknown(newer.rest if newer.passive or "with" in newer.said else newer.subject, older))


def _concludes(older: Statement, newer: Statement) -> bool:
    """Something with an identifier was pending, and it is the very thing that was delivered, granted or closed."""
    identifiers = content(tuple(word for word in older.subject if word.kind in (Kind.CODE, Kind.NUMBER)))
    if (
        not identifiers
        or older.keys.isdisjoint(_AWAITING)
        or not newer.past
        or newer.negated
        or newer.verb not in _CONCLUDING
    ):
        return False
    thing = until(core(newer.rest), *_BREAKS, *vocabulary.PREPOSITIONS)
    thing = thing if content(thing) and not newer.passive else newer.subject
    return identifiers <= content(thing) and not unknown(thing, older)


def _alters_a_figure(older: Statement, newer: Statement) -> bool:
    """The older gives one figure of some sort, and a change to the same thing gives another."""
    is_altered = newer.past and newer.verb in vocabulary.ALTERING
    if newer.negated or older.is_compound or not (is_altered or newer.corrects) or is_qualified(newer, older):
        return False
    goal = core(newer.rest[len(until(newer.rest, "to", "until")) :]) if is_altered else (*newer.rest, *newer.tail)
    before, after = figures(older.rest), figures(until(goal, *_BREAKS) if is_altered else goal)
    shared = before.keys() & after.keys()
    if not shared or any(len(before[sort]) > 1 for sort in shared) or all(before[s] <= after[s] for s in shared):
        return False
    if not is_altered:
        return not unknown(tuple(word for word in newer.words if word.kind not in FIGURES), older) - _CORRECTING
    theme = theme_of(newer)
    measures = unknown(theme, older)
    is_own_measure = measures <= vocabulary.MEASURES and not (measures and content(older.subject) & vocabulary.MEASURES)
    if shared <= _TIMES and not measures <= _WHEN:
        return False
    is_linked = not measures or bool(content(theme) & (older.keys - content(older.subject))) or not _claim_nouns(older)
    return is_own_measure and is_linked and (not is_speaker(older.subject) or bool(content(theme) & _claim(older)))


def _claim_nouns(older: Statement) -> frozenset[str]:
    return content(tuple(word for word in older.rest if word.kind not in FIGURES)) - vocabulary.LIGHT - vocabulary.UNITS


def _moves_what_is_kept(older: Statement, newer: Statement) -> bool:
    """As in "The farm keeps its seed in the loft" and "The farm's seed was moved to the cellar"."""
    if older.verb not in vocabulary.LOCATING or newer.verb not in vocabulary.MOVING or not newer.past or newer.negated:
        return False
    thing = content(until(older.rest, *vocabulary.PLACE_PREPOSITIONS))
    theme, goal = theme_of(newer), core(newer.rest)[len(until(newer.rest, "to", "into", "onto")) :]
    is_the_thing = bool(thing) and thing <= content(theme) and not unknown(theme, older)
    return is_the_thing and not older.is_compound and bool(unknown(goal, older)) and not figures(goal).keys() & _TIMES


def _gives_a_new_value(older: Statement, newer: Statement) -> bool:
    """Somebody moved or switched the older's subject to another place or provider."""
    if not newer.past or newer.negated or not older.rest or older.rest[0].kind is not Kind.PREPOSITION:
        return False
    theme, goal = theme_of(newer), core(newer.rest)[len(until(newer.rest, "to", "into", "onto")) :]
    if theme == newer.subject and not newer.passive and older.verb not in vocabulary.LOCATING:
        return False
    if unknown(theme, older) or content(theme).isdisjoint(content(older.subject)) or not unknown(goal, older):
        return False
    if figures(goal).keys() & _TIMES or figures(older.rest).keys() & _TIMES or content(goal) & vocabulary.GROUPS:
        return False
    if newer.verb in vocabulary.MOVING:
        return older.rest[0].text in vocabulary.PLACE_PREPOSITIONS and not content(older.rest) & vocabulary.GROUPS
    are_named = all(any(word.kind is Kind.NAME for word in value[:3]) for value in (older.rest, goal))
    return newer.verb in (key("migrate"), key("switch")) and older.verb in vocabulary.USING and are_named
