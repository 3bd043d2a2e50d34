"""The limits within which a model may call one statement a repeat of another."""

from itertools import pairwise

from reverie._text.judge import vocabulary
from reverie._text.judge.repeats import SECONDS, could_mean_the_same
from reverie._text.judge.spelling import key, keyed
from reverie._text.judge.statements import Statement, parse
from reverie._text.judge.verdicts import judge
from reverie._text.judge.words import Kind, Word, Words
from reverie._text.similarity import differ_in_spelling

#: They deny as "not" does, so that "is forbidden" may repeat "is not allowed".
_DENYING = keyed("forbid forbidden prohibit ban closed shut lack dislike free only")
_DENYING_PREFIXES = ("non", "un")
_MONTHS = {key("month"): 1, key("quarter"): 3, key("year"): 12}
_SPANS = {unit: (length, scale) for scale, units in (("s", SECONDS), ("mo", _MONTHS)) for unit, length in units.items()}
#: Each must share this much of its content with the other.
_LEAST_SHARED = 1 / 3


def could_repeat(older: str, newer: str) -> bool:
    """Whether the rules leave it open that `newer` rewords `older`. If not, no model is asked."""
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
        and not _brings_news(before, after)
        and _amounts(before) == _amounts(after)
        and could_mean_the_same(before, after)
        and not differ_in_spelling(older, newer)
        and "replaces" not in (judge(older, newer), judge(newer, older))
    )


def _overlap(older: Statement, newer: Statement) -> bool:
    longest = max(len(one.keys - vocabulary.LIGHT) for one in (older, newer))
    return len(older.keys & newer.keys) >= max(2, _LEAST_SHARED * longest)


def _brings_news(older: Statement, newer: Statement) -> bool:
    return older.changed != newer.changed or newer.corrects or newer.adds


def _may_differ_in_subject(older: Statement, newer: Statement) -> bool:
    """A first word may be a name whatever its capital says, and two texts' "she" may be two people."""
    first, second = older.words[0], newer.words[0]
    if {first.text, second.text} & {"he", "she", "they"}:
        return True
    own = (older.keys ^ newer.keys) - vocabulary.LIGHT
    return first.key in own and second.key in own


def _amounts(statement: Statement) -> list[str]:
    """Its numbers in order, with spans of time on one scale: "quarterly" is "every three months"."""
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
    """Spans of time are left to the comparison of figures, which knows that 14 days are two weeks."""

    def units(statement: Statement) -> set[str]:
        return {after.key for word, after in pairwise(statement.words) if word.kind is Kind.NUMBER} & vocabulary.UNITS

    before, after = units(older) - _SPANS.keys(), units(newer) - _SPANS.keys()
    return bool(before - after and after - before)


def _names_are_in(one: Statement, other: Statement) -> bool:
    """Letter for letter, since stemming makes one word of "Robert" and "Roberts"."""
    written = {word.text for word in other.words}
    return all(
        word.text in written or (word.key in vocabulary.UNITS and word.key in other.keys)
        for word in one.words
        if word.kind in (Kind.NAME, Kind.CODE)
    )


def _share_a_frame(older: Statement, newer: Statement) -> bool:
    """One sentence with other words in its slots gives another value far more often than a synonym."""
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
    """They start and end alike, with nothing but content words between: "plays ice hockey", "plays field hockey"."""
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
