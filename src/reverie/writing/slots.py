"""A slot is a place that only one current record can hold. A unique index on it makes repeats impossible."""

import hashlib
import json
import unicodedata

from reverie.records import CONSOLIDATED, Record


def _canonical(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())


def same_text(one: str, other: str) -> bool:
    return _canonical(one) == _canonical(other)


def slot_of(record: Record, private_to: str | None) -> bytes | None:
    """A keyed record's slot is its key, a fact's is its text, and other kinds have none."""
    if record.key is None and record.kind not in CONSOLIDATED:
        return None
    what = [record.home, private_to, record.key, None if record.key else _canonical(record.text)]
    return hashlib.blake2b(json.dumps(what).encode(), digest_size=16).digest()
