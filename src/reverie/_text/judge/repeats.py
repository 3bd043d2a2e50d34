"""Decides whether a statement only repeats another in other words."""

from itertools import pairwise

from reverie._text.judge import vocabulary
from reverie._text.judge.statements import FIGURES, Kind, Statement, Words, content
from reverie._text.judge.vocabulary import key, keyed

_OPPOSED = ({"to", "from"}, {"to", "by"}, {"for", "by"}, {"for", "from"}, {"at", "by"}, {"on", "by"}, {"for", "with"})
_MUTUAL = keyed("marry engage")
#: Light verbs that are not interchangeable: "comes on Monday" is not "goes on Monday".
_LIGHT_VERBS = keyed("get take come go make carry call set")
_WORK = key("work")
SECONDS = {key("second"): 1, key("minute"): 60, key("hour"): 3600, key("day"): 86_400, key("week"): 604_800}
#: A prefilter: a repeat and its original differ in at most this many content words.
_MOST_REWORDED = 6
_OPERATORS = frozenset({"can", key("must"), "or"})


def repeats(older: Statement, newer: Statement) -> bool:
    """Return whether two statements have the same content words in the same roles, negation, tense and certainty."""
    if len(older.keys ^ newer.keys) > _MOST_REWORDED or older.keys.isdisjoint(newer.keys) or len(older.keys) < 2:
        return False
    if (older.keys - newer.keys) & _LIGHT_VERBS and (newer.keys - older.keys) & _LIGHT_VERBS:
        return False
    return (
        _claims(older) == _claims(newer)
        and _moods_agree(older, newer)
        and _figures_agree(older.words, newer.words)
        and _persons_agree(older, newer)
        and _prepositions_agree(older.words, newer.words)
        and _roles_agree(older, newer)
        and not _differ_in_one_word(older, newer)
    )


def could_mean_the_same(older: Statement, newer: Statement) -> bool:
    """Return whether two statements agree in dates, times, persons, roles and certainty, whatever their wording."""
    return (
        _moods_agree(older, newer)
        and all(_figures(older.words, kind) == _figures(newer.words, kind) for kind in FIGURES - {Kind.NUMBER})
        and _persons_agree(older, newer)
        and _prepositions_agree(older.words, newer.words)
        and (_roles_agree(older, newer) or _is_a_figure(older.subject) != _is_a_figure(newer.subject))
    )


def _differ_in_one_word(older: Statement, newer: Statement) -> bool:
    """Return whether the only difference is a plural ending, or "on" for "in", which suggests a correction."""
    before, after = (
        [word for word in one.words if word.kind not in (Kind.ARTICLE, Kind.AUXILIARY) and word.key != one.verb]
        for one in (older, newer)
    )
    pairs = [(old, new) for old, new in zip(before, after, strict=False) if old.text != new.text]
    if len(before) != len(after) or len(pairs) != 1:
        return False
    shorter, longer = sorted((word.text for word in pairs[0]), key=len)
    return longer in (f"{shorter}s", f"{shorter}es", f"{shorter[:-1]}ies") or {shorter, longer} == {"in", "on"}


def _is_a_figure(subject: Words) -> bool:
    """Return whether `subject` is only a number, a time or a date, as in "3 May is the deadline"."""
    return bool(subject) and all(word.kind in FIGURES for word in subject)


def _claims(statement: Statement) -> tuple[set[str], list[str]]:
    """Return what `statement` claims apart from figures: its content words, and its negations, modals and the like."""
    words = {word.key for word in statement.words if word.is_content and word.kind not in FIGURES}
    words -= vocabulary.LIGHT | _OPERATORS
    for word, after in pairwise(statement.words):
        if word.key in vocabulary.UNITS and after.text in ("old", "long"):
            words.discard(after.key)
        elif (word.key, after.text) == (_WORK, "as") or (word.key == statement.verb == "last"):
            words.discard(word.key)
        if word.kind is Kind.NUMBER and after.key in SECONDS:
            words.discard(after.key)  # It is compared with its figure.
    operators = _operators(statement)
    if operators in (["can", "not", "over"], [key("must"), "not", "over"]):
        return words | {"maximum"}, []
    return words, operators


def _moods_agree(older: Statement, newer: Statement) -> bool:
    if older.serial != newer.serial or older.unsure != newer.unsure or {"?", "will"} & (older.said ^ newer.said):
        return False
    if "again" in newer.said or older.said & vocabulary.RELATIVE_TIMES:
        return False  # Another occasion.
    if ("no-longer" in newer.said) > ("no-longer" in older.said):
        return False
    return not newer.verb or older.past == newer.past or _one_is_a_noun(older, newer)


def _one_is_a_noun(older: Statement, newer: Statement) -> bool:
    """Return whether a past verb in one statement is a noun in the other, as in "founded it" and "is its founder"."""
    present, past = (newer, older) if older.past else (older, newer)
    return present.verb == "be" and past.verb in vocabulary.ORIGINS


def _operators(statement: Statement) -> list[str]:
    """Return the function words that affect the claim: negations, modals and prepositions such as "before"."""
    operators = []
    for word in statement.words:
        if word.kind is Kind.NEGATION:
            operators.append("not")
        elif word.key in _OPERATORS or (
            word.kind is Kind.PREPOSITION and word.text not in vocabulary.PLAIN_PREPOSITIONS
        ):
            operators.append(word.key)
    return sorted(operators)


def _figures_agree(older: Words, newer: Words) -> bool:
    return all(_figures(older, kind) == _figures(newer, kind) for kind in FIGURES)


def _figures(words: Words, kind: Kind) -> list[str]:
    """Return the figures of this `kind` in `words`, in order, with durations converted to seconds."""
    found = []
    for word, after in zip(words, (*words[1:], words[-1]), strict=True):
        if word.kind is kind:
            unit = after.key if after.key in SECONDS else ""
            found.append(f"{int(word.key) * SECONDS[unit]} s" if unit and word.key.isdecimal() else word.key + unit)
    return found


def _persons_agree(older: Statement, newer: Statement) -> bool:
    """Return whether the statements' pronouns are compatible, as "his key" and "her key" are not."""
    persons = vocabulary.OWNERS | {"he", "she", "they", "we"}
    before, after = older.said & persons, newer.said & persons
    return ("my" in before) == ("my" in after) and (before <= after or after <= before)


def _governors(words: Words) -> dict[str, str]:
    """Map each content word to the preposition or negation that starts its phrase, or to ""."""
    found, governor = {}, ""
    for word in words:
        if word.is_content:
            found[word.key] = governor
        elif word.kind not in (Kind.ARTICLE, Kind.POSSESSIVE):
            governor = word.text if word.kind is Kind.PREPOSITION or word.text in ("no", "without") else ""
    return found


def _prepositions_agree(older: Words, newer: Words) -> bool:
    before, after = _governors(older), _governors(newer)
    return not any({governor, after.get(word)} in _OPPOSED for word, governor in before.items())


def _roles_agree(older: Statement, newer: Statement) -> bool:
    """Return whether the statements agree on who does what, as "Ben pays Ana" and "Ana pays Ben" do not."""
    if _is_shuffled(older.words, newer.words) and not _is_symmetric_swap(older, newer):
        return False
    before, after = content(older.subject) - vocabulary.LIGHT, content(newer.subject) - vocabulary.LIGHT
    traded = before & content(newer.rest) - after and after & content(older.rest) - before
    if older.verb == newer.verb and older.passive != newer.passive:
        agent = newer if newer.passive else older
        return "by" not in agent.said or not before & after
    if not traded or _is_symmetric_swap(older, newer):
        return True
    # With another verb the grammar cannot say who does what, which matters only if both sides could do it.
    return older.verb != newer.verb and not (_is_name(older.subject) and _is_name(newer.subject))


def _is_name(subject: Words) -> bool:
    return bool(subject) and all(word.capital or word.kind is Kind.ARTICLE for word in subject)


def _is_symmetric_swap(older: Statement, newer: Statement) -> bool:
    """Return whether the statements only swap the two sides of a symmetric verb such as "is" or "married"."""
    if older.verb != newer.verb or not (older.verb == "be" or older.verb in _MUTUAL):
        return False
    if older.verb == "be" and any(one.rest and one.rest[0].kind is Kind.PREPOSITION for one in (older, newer)):
        return False
    return content(older.subject) == content(newer.rest) and content(older.rest) == content(newer.subject)


def _is_shuffled(older: Words, newer: Words) -> bool:
    """Return whether two sentences have the same words with some swapped, other than the two sides of an "and"."""
    before, after = ([word.key for word in words if word.kind is not Kind.ARTICLE] for words in (older, newer))
    if len(before) != len(after) or sorted(before) != sorted(after):
        return False
    moved = [index for index, pair in enumerate(zip(before, after, strict=True)) if pair[0] != pair[1]]
    if len(moved) == 2 and before[moved[0] + 1 : moved[1]] == ["and"]:
        return False
    grammar = {word.key for word in older if not word.is_content}
    in_place = not any(before[index] in grammar for index in moved)
    return len(moved) == 2 or (in_place and any(second - first > 1 for first, second in pairwise(moved)))
