"""The verdict on a pair of facts, and the limits that hold whichever rule gave it."""

from typing import Literal

from reverie._text.judge import vocabulary
from reverie._text.judge.changes import changed
from reverie._text.judge.evidence import is_evident
from reverie._text.judge.frames import exchanged
from reverie._text.judge.repeats import repeats
from reverie._text.judge.signs import hints_at_change, is_another_attribute, is_parted, is_tentative, may_update
from reverie._text.judge.statements import Statement, parse
from reverie._text.judge.subjects import Match, match, unknown
from reverie._text.judge.words import Kind, content
from reverie._text.similarity import differ_in_spelling

Verdict = Literal["same", "replaces", "conflicts", "apart"]


def judge(older: str, newer: str, closeness: float | None = None) -> Verdict:
    """How `newer` bears on `older`.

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


def _verdict(before: Statement, after: Statement, closeness: float | None) -> Verdict:
    if repeats(before, after):
        return "same"
    if not after.verb or before.unsure or after.unsure or _is_unresolved(before) or _is_unresolved(after):
        return "apart"
    if before.is_dated_event and not after.corrects and before.verb not in vocabulary.ORIGINS | vocabulary.ALTERING:
        return "apart"
    verdict = exchanged(before, after) or _reworded(before, after, closeness)
    is_doubtful = before.serial != after.serial or (after.is_dated_event and not after.changed) or before.is_dated_event
    return "conflicts" if verdict == "replaces" and is_doubtful else verdict


def _reworded(before: Statement, after: Statement, closeness: float | None) -> Verdict:
    if is_evident(before, after):
        return "replaces"
    verdict = changed(before, after, closeness)
    is_elsewhere = verdict == "conflicts" and (is_parted(before, after) or is_another_attribute(before, after))
    return "apart" if is_elsewhere else verdict


def _is_suspect(before: Statement, after: Statement, closeness: float | None) -> bool:
    """One sentence with one part exchanged is well understood, and so is not judged again by looser signs."""
    if _is_unresolved(before) or _is_unresolved(after) or not may_update(before, after, closeness):
        return False
    clash = exchanged(before, after) if before.verb and after.verb else None
    return clash is None or (clash != "apart" and (before.unsure or after.unsure))


def announces_change(text: str) -> bool:
    """Whether a text says that something has changed, so that what it replaces may share no word with it."""
    statement = parse(text)
    return statement is not None and hints_at_change(statement) and not is_tentative(statement)


def could_replace(older: str, newer: str) -> bool:
    """Whether to believe a model that says `newer` replaces `older`: not if it is unsure or about something else."""
    before, after = parse(older), parse(newer)
    if before is None or after is None or after.unsure or _differ_in_a_name(before, after):
        return False
    verdict = judge(older, newer)
    if verdict != "apart":
        return verdict != "same"
    if after.adds or (before.is_dated_event and not after.corrects) or match(before, after) is Match.OTHER:
        return False
    is_narrower = unknown(after.subject, before) and content(before.subject) & content(after.subject)
    return not is_narrower and not _differ_in_a_qualifier(before, after)


def _is_one_field(older: str, newer: str) -> bool:
    """Both give the same field of the same thing, as a JSON record's facts do, and their values differ."""
    (field, colon, old), (same, _, new) = older.partition(": "), newer.partition(": ")
    return bool(colon) and field == same and " of " in field and old.casefold() != new.casefold()


def _is_unresolved(statement: Statement) -> bool:
    """Two texts that start with "she" may be about two people."""
    return len(statement.subject) == 1 and statement.subject[0].text in vocabulary.UNRESOLVED and not statement.corrects


def _differ_in_a_name(before: Statement, after: Statement) -> bool:
    """Stemming makes one word of "Robert" and "Roberts"."""
    old, new = ({(word.key, word.text) for word in one.words if word.capital} for one in (before, after))
    return bool({key for key, _ in old - new} & {key for key, _ in new - old} - vocabulary.UNITS)


def _differ_in_a_qualifier(before: Statement, after: Statement) -> bool:
    """Each ends in a phrase such as "for guests", after its value, and the two have nothing in common."""

    def qualifiers(statement: Statement) -> dict[str, frozenset[str]]:
        rest = statement.rest
        return {
            word.text: content(rest[index:])
            for index, word in enumerate(rest)
            if word.kind is Kind.PREPOSITION and word.text in ("for", "in", "on", "during") and content(rest[:index])
        }

    old, new = qualifiers(before), qualifiers(after)
    return any(old[word].isdisjoint(new[word]) for word in old.keys() & new.keys())
