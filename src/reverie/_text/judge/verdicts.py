"""Gives the verdict on a pair of facts: tests whether one repeats the other, and then applies the rules of change.

It also limits which verdicts of a model are accepted.
"""

from itertools import pairwise
from typing import Literal

from reverie._text.judge import vocabulary
from reverie._text.judge.changes import judge_change
from reverie._text.judge.evidence import is_evident
from reverie._text.judge.frames import judge_exchange
from reverie._text.judge.signs import is_about_another_thing, is_another_attribute, may_update
from reverie._text.judge.statements import FIGURES, Kind, Statement, Words, content, parse
from reverie._text.judge.subjects import Match, match, new_words
from reverie._text.judge.vocabulary import key, keyed
from reverie._text.similarity import differ_in_spelling

Verdict = Literal["same", "replaces", "conflicts", "apart"]

#: Pairs of prepositions that give the same noun different roles.
_OPPOSED = ({"to", "from"}, {"to", "by"}, {"for", "by"}, {"for", "from"}, {"at", "by"}, {"on", "by"}, {"for", "with"})
_MUTUAL = keyed("marry engage")
#: Light verbs that are not interchangeable: "comes on Monday" is not "goes on Monday".
_LIGHT_VERBS = keyed("get take come go make carry call set")
_WORK = key("work")
_SECONDS = {key("second"): 1, key("minute"): 60, key("hour"): 3600, key("day"): 86_400, key("week"): 604_800}
#: A prefilter: a repeat and its original differ in at most this many content words.
_MOST_REWORDED = 6
_OPERATORS = frozenset({"can", key("must"), "or"})

#: These words negate as "not" does, so that "is forbidden" may repeat "is not allowed".
_DENYING = keyed("forbid forbidden prohibit ban closed shut lack dislike free only")
_DENYING_PREFIXES = ("non", "un")
_MONTHS = {key("month"): 1, key("quarter"): 3, key("year"): 12}
_SPANS = {
    unit: (length, scale) for scale, units in (("s", _SECONDS), ("mo", _MONTHS)) for unit, length in units.items()
}
#: A paraphrase must share at least this fraction of the longer statement's content words.
_LEAST_SHARED = 1 / 3


def judge(older: str, newer: str, closeness: float | None = None) -> Verdict:
    """Return whether `newer` is the "same" as `older`, "replaces" it, "conflicts" with it or is unrelated ("apart").

    `closeness` is the similarity of their embeddings, where 0 is unrelated and 1 is a question and its answer. It can
    only turn "apart" into "conflicts".
    """
    before, after = parse(older), parse(newer)
    if before is None or after is None:
        return "apart"
    verdict = _verdict(before, after, closeness) if before.verb else "apart"
    if verdict == "same" and differ_in_spelling(older, newer):
        return "conflicts"
    if verdict == "apart" and _is_one_field(older, newer):
        return "conflicts"
    if verdict == "apart" and _has_signs_of_update(before, after, closeness):
        verdict = "conflicts"
    return "apart" if verdict == "apart" or _differ_in_a_name(before, after) else verdict


def could_replace(older: str, newer: str) -> bool:
    """Return whether to accept a model's claim that `newer` replaces `older`.

    The claim is rejected if `newer` is uncertain, repeats `older` or is about something else.
    """
    before, after = parse(older), parse(newer)
    if before is None or after is None or after.unsure or _differ_in_a_name(before, after):
        return False
    verdict = judge(older, newer)
    if verdict != "apart":
        return verdict != "same"
    if after.adds or (before.is_dated_event and not after.corrects) or match(before, after) is Match.OTHER:
        return False
    is_narrower = new_words(after.subject, before) and content(before.subject) & content(after.subject)
    return not is_narrower and not _differ_in_a_qualifier(before, after)


def could_repeat(older: str, newer: str) -> bool:
    """Return whether `newer` might be a paraphrase of `older`. A model is asked only about pairs that pass."""
    before, after = parse(older), parse(newer)
    if before is None or after is None or not _share_enough_words(before, after):
        return False
    return (
        _names_are_in(before, after)
        and _names_are_in(after, before)
        and not _share_a_frame(before, after)
        and not _may_differ_in_subject(before, after)
        and not _differ_in_a_unit(before, after)
        and _polarity_agrees(before, after)
        and before.changed == after.changed
        and not (after.corrects or after.adds)
        and _amounts(before) == _amounts(after)
        and _could_mean_the_same(before, after)
        and not differ_in_spelling(older, newer)
        and "replaces" not in (judge(older, newer), judge(newer, older))
    )


def _verdict(before: Statement, after: Statement, closeness: float | None) -> Verdict:
    if _repeats(before, after):
        return "same"
    if not after.verb or before.unsure or after.unsure or _is_unresolved(before) or _is_unresolved(after):
        return "apart"
    if before.is_dated_event and not after.corrects and before.verb not in vocabulary.ORIGINS | vocabulary.ALTERING:
        return "apart"
    verdict = judge_exchange(before, after) or _judge_reworded(before, after, closeness)
    is_doubtful = before.serial != after.serial or (after.is_dated_event and not after.changed) or before.is_dated_event
    return "conflicts" if verdict == "replaces" and is_doubtful else verdict


def _judge_reworded(before: Statement, after: Statement, closeness: float | None) -> Verdict:
    if is_evident(before, after):
        return "replaces"
    verdict = judge_change(before, after, closeness)
    if verdict == "conflicts" and (is_about_another_thing(before, after) or is_another_attribute(before, after)):
        return "apart"
    return verdict


def _has_signs_of_update(before: Statement, after: Statement, closeness: float | None) -> bool:
    """Return whether weak signs suggest that `after` updates `before`.

    Weak signs do not overrule a verdict on two sentences that differ in just one part, as that verdict is reliable.
    """
    if _is_unresolved(before) or _is_unresolved(after) or not may_update(before, after, closeness):
        return False
    outcome = judge_exchange(before, after) if before.verb and after.verb else None
    return outcome is None or (outcome != "apart" and (before.unsure or after.unsure))


def _is_one_field(older: str, newer: str) -> bool:
    """Return whether both texts have the form "field of thing: value", and differ only in the value."""
    (field, colon, old), (same, _, new) = older.partition(": "), newer.partition(": ")
    return bool(colon) and field == same and " of " in field and old.casefold() != new.casefold()


def _is_unresolved(statement: Statement) -> bool:
    """Return whether the subject is just a pronoun such as "she", which may mean different people in two texts."""
    return len(statement.subject) == 1 and statement.subject[0].text in vocabulary.UNRESOLVED and not statement.corrects


def _differ_in_a_name(before: Statement, after: Statement) -> bool:
    """Return whether the statements have different names with the same stem, such as "Robert" and "Roberts"."""
    old, new = ({(word.key, word.text) for word in one.words if word.capital} for one in (before, after))
    return bool({key for key, _ in old - new} & {key for key, _ in new - old} - vocabulary.UNITS)


def _differ_in_a_qualifier(before: Statement, after: Statement) -> bool:
    """Return whether the statements end in qualifiers with no word in common, such as "for guests" and "for staff"."""

    def qualifiers(statement: Statement) -> dict[str, frozenset[str]]:
        rest = statement.rest
        return {
            word.text: content(rest[index:])
            for index, word in enumerate(rest)
            if word.kind is Kind.PREPOSITION and word.text in ("for", "in", "on", "during") and content(rest[:index])
        }

    old, new = qualifiers(before), qualifiers(after)
    return any(old[word].isdisjoint(new[word]) for word in old.keys() & new.keys())


def _share_enough_words(older: Statement, newer: Statement) -> bool:
    longest = max(len(one.keys - vocabulary.LIGHT) for one in (older, newer))
    return len(older.keys & newer.keys) >= max(2, _LEAST_SHARED * longest)


def _may_differ_in_subject(older: Statement, newer: Statement) -> bool:
    """Return whether the statements start with different words, or either starts with "he", "she" or "they"."""
    first, second = older.words[0], newer.words[0]
    if {first.text, second.text} & {"he", "she", "they"}:
        return True
    own = (older.keys ^ newer.keys) - vocabulary.LIGHT
    return first.key in own and second.key in own


def _amounts(statement: Statement) -> list[str]:
    """Return the numbers in `statement` in order, with durations normalised: "quarterly" equals "every 3 months"."""
    found = []
    for word, after in pairwise((*statement.words, statement.words[-1])):
        count = "1" if word.text in ("every", "each", "per") and after.key in _SPANS else word.key
        if count.isdecimal() and after.key in _SPANS:
            length, scale = _SPANS[after.key]
            found.append(f"{int(count) * length} {scale}")
        elif word.kind is Kind.NUMBER:
            found.append(word.key + (after.key if after.key in _SPANS else ""))
    return found


def _differ_in_a_unit(older: Statement, newer: Statement) -> bool:
    """Return whether each statement has a unit that the other lacks. Units of time are left to `_amounts`."""

    def units(statement: Statement) -> set[str]:
        return {after.key for word, after in pairwise(statement.words) if word.kind is Kind.NUMBER} & vocabulary.UNITS

    before, after = units(older) - _SPANS.keys(), units(newer) - _SPANS.keys()
    return bool(before - after and after - before)


def _names_are_in(one: Statement, other: Statement) -> bool:
    """Return whether `other` has every name in `one`, spelled exactly: stems would equate "Robert" and "Roberts"."""
    written = {word.text for word in other.words}
    return all(
        word.text in written or (word.key in vocabulary.UNITS and word.key in other.keys)
        for word in one.words
        if word.kind in (Kind.NAME, Kind.CODE)
    )


def _share_a_frame(older: Statement, newer: Statement) -> bool:
    """Return whether the statements have the same structure with different content words.

    Such words are different values far more often than they are synonyms.
    """
    if _differ_in_one_phrase(older.words, newer.words):
        return True
    shared = older.keys & newer.keys

    def frame(statement: Statement) -> list[str]:
        keys = [
            word.key if word.key in shared or not word.is_content else "_"
            for word in statement.words
            if word.kind is not Kind.ARTICLE
        ]
        return [key for key, last in zip(keys, ["", *keys], strict=False) if key != last]

    return frame(older) == frame(newer)


def _differ_in_one_phrase(older: Words, newer: Words) -> bool:
    """Return whether two sentences differ only in one run of content words: "ice hockey" and "field hockey"."""
    before, after = list(older), list(newer)
    for end in (-1, 0):
        while before and after and before[end].key == after[end].key:
            del before[end], after[end]
    return all(word.is_content for word in (*before, *after))


def _polarity_agrees(older: Statement, newer: Statement) -> bool:
    """Return whether two statements have the same number of negations, counting words such as "forbidden"."""

    def denials(statement: Statement) -> int:
        return sum(word.kind is Kind.NEGATION for word in statement.words)

    fewer, more = sorted((older, newer), key=denials)
    own = (word for word in fewer.words if word.kind is Kind.WORD and word.key not in more.keys)
    implied = sum(word.key in _DENYING or word.text.startswith(_DENYING_PREFIXES) for word in own)
    return denials(more) - denials(fewer) <= implied


def _repeats(older: Statement, newer: Statement) -> bool:
    """Return whether two statements have the same content words in the same roles, negation, tense and certainty."""
    if len(older.keys ^ newer.keys) > _MOST_REWORDED or older.keys.isdisjoint(newer.keys) or len(older.keys) < 2:
        return False
    if (older.keys - newer.keys) & _LIGHT_VERBS and (newer.keys - older.keys) & _LIGHT_VERBS:
        return False
    return (
        _claims(older) == _claims(newer)
        and _moods_agree(older, newer)
        and all(_figures(older.words, kind) == _figures(newer.words, kind) for kind in FIGURES)
        and _persons_agree(older, newer)
        and _prepositions_agree(older.words, newer.words)
        and _roles_agree(older, newer)
        and not _differ_in_one_word(older, newer)
    )


def _could_mean_the_same(older: Statement, newer: Statement) -> bool:
    """Return whether two statements agree in dates, times, persons, roles and certainty, whatever their wording."""
    return (
        _moods_agree(older, newer)
        and all(_figures(older.words, kind) == _figures(newer.words, kind) for kind in FIGURES - {Kind.NUMBER})
        and _persons_agree(older, newer)
        and _prepositions_agree(older.words, newer.words)
        and (_roles_agree(older, newer) or _is_a_figure(older.subject) != _is_a_figure(newer.subject))
    )


def _differ_in_one_word(older: Statement, newer: Statement) -> bool:
    """Return whether two statements differ only in a plural ending, or in "on" versus "in"."""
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
    """Return the content words of `statement` without numbers and dates, and a list of its negations and modals."""
    words = {word.key for word in statement.words if word.is_content and word.kind not in FIGURES}
    words -= vocabulary.LIGHT | _OPERATORS
    for word, after in pairwise(statement.words):
        if word.key in vocabulary.UNITS and after.text in ("old", "long"):
            words.discard(after.key)
        elif (word.key, after.text) == (_WORK, "as") or (word.key == statement.verb == "last"):
            words.discard(word.key)
        if word.kind is Kind.NUMBER and after.key in _SECONDS:
            words.discard(after.key)  # It is compared with its figure.
    operators = _operators(statement)
    if operators in (["can", "not", "over"], [key("must"), "not", "over"]):
        return words | {"maximum"}, []
    return words, operators


def _moods_agree(older: Statement, newer: Statement) -> bool:
    """Return whether the statements agree in tense and certainty, and are about the same occasion."""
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
        is_strong_preposition = word.kind is Kind.PREPOSITION and word.text not in vocabulary.PLAIN_PREPOSITIONS
        if word.kind is Kind.NEGATION:
            operators.append("not")
        elif word.key in _OPERATORS or is_strong_preposition:
            operators.append(word.key)
    return sorted(operators)


def _figures(words: Words, kind: Kind) -> list[str]:
    """Return the figures of this `kind` in `words`, in order, with durations converted to seconds."""
    found = []
    for word, after in zip(words, (*words[1:], words[-1]), strict=True):
        if word.kind is kind:
            unit = after.key if after.key in _SECONDS else ""
            found.append(f"{int(word.key) * _SECONDS[unit]} s" if unit and word.key.isdecimal() else word.key + unit)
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
    """Return whether two sentences have the same words in swapped positions. "A and B" to "B and A" is no swap."""
    before, after = ([word.key for word in words if word.kind is not Kind.ARTICLE] for words in (older, newer))
    if len(before) != len(after) or sorted(before) != sorted(after):
        return False
    moved = [index for index, pair in enumerate(zip(before, after, strict=True)) if pair[0] != pair[1]]
    if len(moved) == 2 and before[moved[0] + 1 : moved[1]] == ["and"]:
        return False
    grammar = {word.key for word in older if not word.is_content}
    in_place = not any(before[index] in grammar for index in moved)
    return len(moved) == 2 or (in_place and any(second - first > 1 for first, second in pairwise(moved)))
