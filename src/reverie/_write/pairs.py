"""Chooses the two texts that the judge reads for a pair of records."""

import re
from itertools import product

from reverie._models.judge import Pair, Verdict
from reverie._text.facts import parse_json_record
from reverie._text.sentences import sentences
from reverie._text.similarity import shared_words
from reverie._types.records import Record
from reverie._write import subjects

#: An extracted fact is checked within this many sentences before it and after it.
_SENTENCES_BEFORE, _SENTENCES_AFTER = 3, 1
#: A field of a JSON record, as extraction writes it: "City of Ana: Oslo", or "City: Oslo" if its object has no name.
_FIELD = re.compile(r"(?P<label>[^:]+?(?P<owner> of [^:]+)?): .+")


def pair_of(older: Record, newer: Record) -> Pair:
    """Return the texts to judge. Of two passages, those are the most alike of the sentences that differ.

    If a speaker is "I" in one fact and named in the other, they become "I" in both.
    """
    if older.kind == "passage":
        ours, theirs = _sentences(older.text), _sentences(newer.text)
        differing = product((one for one in ours if one not in theirs), (one for one in theirs if one not in ours))
        return Pair(*max(differing, key=lambda pair: shared_words(*pair), default=(newer.text, newer.text)))
    is_mixed = subjects.says_i_or_we(older.text) or subjects.says_i_or_we(newer.text) or newer.derived
    if is_mixed and subjects.have_one_speaker(older, newer):
        return Pair(subjects.in_first_person(older), subjects.in_first_person(newer))
    return Pair(older.text, newer.text)


def verdict_on_fields(one: Record, other: Record) -> Verdict | None:
    """Return the verdict on two extracted fields if their labels settle it, or None if the judge must read them."""
    ours, theirs = (_FIELD.fullmatch(record.text) if record.derived else None for record in (one, other))
    if not (ours and theirs) or one.text == other.text:
        return None
    if ours["owner"] and theirs["owner"]:
        return "unsure" if ours["label"] == theirs["label"] else "coexists"
    return "coexists" if set(one.sources).isdisjoint(other.sources) and ours["label"] == theirs["label"] else None


def needs_context(fact: Record) -> bool:
    """Return whether `fact` is an extracted "I" or "we", which its text may give to someone else."""
    return fact.derived and subjects.says_i_or_we(subjects.in_first_person(fact))


def in_context(fact: Record, source: Record) -> str:
    """Return the sentence of `source` that `fact` was extracted from, with the sentences around it."""
    own = subjects.in_first_person(fact)
    if parse_json_record(source.text) is not None:
        return own
    parts = _sentences(source.text)
    at = max(range(len(parts)), key=lambda index: shared_words(parts[index], own))
    return " ".join(parts[max(0, at - _SENTENCES_BEFORE) : at + 1 + _SENTENCES_AFTER])


def _sentences(text: str) -> list[str]:
    return [sentence for line in text.splitlines() for sentence in sentences(line)] or [text]
