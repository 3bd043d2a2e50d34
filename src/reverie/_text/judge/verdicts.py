"""Combines the rules into a verdict on a pair of facts, and limits which verdicts of a model are accepted."""

from itertools import pairwise
from typing import Literal

from reverie._text.judge import vocabulary
from reverie._text.judge.changes import judge_change
from reverie._text.judge.evidence import is_evident
from reverie._text.judge.frames import judge_exchange
from reverie._text.judge.repeats import SECONDS, could_mean_the_same, repeats
from reverie._text.judge.signs import is_about_another_thing, is_another_attribute, may_update
from reverie._text.judge.statements import Kind, Statement, Word, Words, content, parse
from reverie._text.judge.subjects import Match, match, new_words
from reverie._text.judge.vocabulary import key, keyed
from reverie._text.similarity import differ_in_spelling

Verdict = Literal["same", "replaces", "conflicts", "apart"]

#: These words negate as "not" does, so that "is forbidden" may repeat "is not allowed".
_DENYING = keyed("forbid forbidden prohibit ban closed shut lack dislike free only")
_DENYING_PREFIXES = ("non", "un")
_MONTHS = {key("month"): 1, key("quarter"): 3, key("year"): 12}
_SPANS = {unit: (length, scale) for scale, units in (("s", SECONDS), ("mo", _MONTHS)) for unit, length in units.items()}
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
    if verdict == "apart" and _is_suspect(before, after, closeness):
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
    if before is None or after is None or not _overlap(before, after):
        return False
    return (
        _names_are_in(before, after)
        and _names_are_in(after, before)
        and not _share_a_frame(before, after)
        and not _may_differ_in_subject(before, after)
        and not _differ_in_a_unit(before, after)
        and _polarity_agrees(before, after)
        and not _adds_information(before, after)
        and _amounts(before) == _amounts(after)
        and could_mean_the_same(before, after)
        and not differ_in_spelling(older, newer)
        and "replaces" not in (judge(older, newer), judge(newer, older))
    )


def _verdict(before: Statement, after: Statement, closeness: float | None) -> Verdict:
    if repeats(before, after):
        return "same"
    if not after.verb or before.unsure or after.unsure or _is_unresolved(before) or _is_unresolved(after):
        return "apart"
    if before.is_dated_event and not after.corrects and before.verb not in vocabulary.ORIGINS | vocabulary.ALTERING:
        return "apart"
    verdict = judge_exchange(before, after) or _reworded(before, after, closeness)
    is_doubtful = before.serial != after.serial or (after.is_dated_event and not after.changed) or before.is_dated_event
    return "conflicts" if verdict == "replaces" and is_doubtful else verdict


def _reworded(before: Statement, after: Statement, closeness: float | None) -> Verdict:
    if is_evident(before, after):
        return "replaces"
    verdict = judge_change(before, after, closeness)
    is_elsewhere = verdict == "conflicts" and (
        is_about_another_thing(before, after) or is_another_attribute(before, after)
    )
    return "apart" if is_elsewhere else verdict


def _is_suspect(before: Statement, after: Statement, closeness: float | None) -> bool:
    """Return whether weak signs suggest that `after` updates `before`.

    Weak signs do not overrule a verdict on two sentences that differ in just one part, as that verdict is reliable.
    """
    if _is_unresolved(before) or _is_unresolved(after) or not may_update(before, after, closeness):
        return False
    clash = judge_exchange(before, after) if before.verb and after.verb else None
    return clash is None or (clash != "apart" and (before.unsure or after.unsure))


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


def _overlap(older: Statement, newer: Statement) -> bool:
    longest = max(len(one.keys - vocabulary.LIGHT) for one in (older, newer))
    return len(older.keys & newer.keys) >= max(2, _LEAST_SHARED * longest)


def _adds_information(older: Statement, newer: Statement) -> bool:
    return older.changed != newer.changed or newer.corrects or newer.adds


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
    def denials(statement: Statement) -> int:
        return sum(word.kind is Kind.NEGATION for word in statement.words)

    fewer, more = sorted((older, newer), key=denials)
    implied = sum(_denies(word) for word in fewer.words if word.key not in more.keys)
    return denials(more) - denials(fewer) <= implied


def _denies(word: Word) -> bool:
    return word.kind is Kind.WORD and (word.key in _DENYING or word.text.startswith(_DENYING_PREFIXES))
