"""When two writes are one record, and the slots that enforce it.

A slot is a hash that only one current record can hold, under a unique index. A keyed record's is its key. A fact's is
its text and then its details, so the copies of one text that differ in their details are neighbours in the index.
"""

import hashlib
import json
import re
import unicodedata

from reverie._text.judge.statements import parse
from reverie._text.similarity import days_meant
from reverie._types.records import CONSOLIDATED, Record

#: The bytes of a slot that come from the place and the key or text.
TEXT_BYTES = 16
_OCCASION = re.compile(
    r"\b(?:just|again|(?:the|this) weekend|(?:at|around) (?:\d\d?(?::\d\d| ?[ap]\.?m)|noon|midnight|lunch|dinner))\b",
    re.IGNORECASE,
)
_YEAR = re.compile(r"\b(?:19|20)\d\d\b")


def _canonical(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())


def same_text(one: str, other: str) -> bool:
    return _canonical(one) == _canonical(other)


def _days(record: Record) -> list[int]:
    """Return the days that a record speaks of. "It crashed at 3pm" speaks of the day on which it is said."""
    text, said = record.text, record.at.date()
    if (days := days_meant(text, said)) or not _OCCASION.search(text) or _YEAR.search(text):
        return days
    statement = parse(text)
    return [said.toordinal()] if statement and statement.past else []


def _details(record: Record) -> str:
    """Return what a record carries that a merge with another would lose, starting with its author."""
    categories = [] if "categories" in record.inferred else sorted(record.categories)
    carried = [record.author, record.speaker, record.kind, record.thread, record.title, categories, record.metadata]
    return json.dumps([*carried, _days(record)], sort_keys=True)


def same_details(one: Record, other: Record) -> bool:
    """Return whether two records that say the same thing can be merged with nothing lost."""
    return _details(one) == _details(other)


def is_repeat(one: Record, other: Record) -> bool:
    """Return whether two records in one place are the same write, word for word."""
    return same_text(one.text, other.text) and same_details(one, other)


def slot_of(record: Record, private_to: str | None) -> bytes | None:
    """Return the slot of a keyed record or a fact. Other records have none."""
    if record.key is None and record.kind not in CONSOLIDATED:
        return None
    what = [record.home, private_to, record.key, None if record.key else _canonical(record.text)]
    slot = hashlib.blake2b(json.dumps(what).encode(), digest_size=TEXT_BYTES).digest()
    return slot if record.key else slot + hashlib.blake2b(_details(record).encode(), digest_size=8).digest()
