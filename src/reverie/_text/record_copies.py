"""Finds the copies of records in a run's journal entries, and replaces them when a record is hidden or forgotten.

A copy is found by fragments of its record's text. A fragment has only lower-case letters and digits, so it still
matches after the text is quoted, wrapped or formatted.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

#: Maps a record's id to the fragments of it that an entry contains. The fragment "#id" means the record as a whole, and
#: "=text" means a value that is exactly that text.
Marks = dict[str, list[str]]

#: The field of a record's metadata that lists what a run copied into it.
COPY_OF = "copy_of"
#: A user's replies to runs are tracked like a record, under an id with this prefix.
_REPLIES = "replies:"

#: The markers for a copy that its reader may not see, and for a copy of an erased record.
HIDDEN, FORGOTTEN = "[HIDDEN]", "[FORGOTTEN]"

#: A shared record is recognised by its opening, which is long enough to tell apart texts from one template.
OPENING_LENGTH = 96
#: A private record is recognised by any block of this many characters (about five words) of its sentences.
_BLOCK = 24
#: In bytes. A fragment under about three words occurs by chance, so it counts only if it is a whole record.
_SHORTEST, _SHORTEST_PRIVATE = 16, 5
#: Texts of one or two words, such as "paid" and "not found", are common values.
_FEWEST_WORDS = 3
#: The index looks fragments up by this many of their first characters.
_PREFIX = 4
_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")
#: A copy may have been through `json.dumps` or `repr`.
_ESCAPE = re.compile(r"\\u([0-9a-f]{4})|\\[nrt]")
_SENTENCE_END = re.compile(r"[.!?]\s|[\n。！？]")
#: The heading that `context()` gives a record.
_CITED = re.compile(r"\[([\w-]{1,64})\] \d{4}-\d\d-\d\d, origin ")

#: The fields that Reverie itself reads to follow a run. All others hold the user's values.
_STRUCTURAL = frozenset(
    {"name", "token", "within", "record", "run", "procedure", "followed", "agent", "outcome", "status"}
    | {"evidence", "approvers", "versions", "voided", "classes", "copies", "withheld", "digest"}
    | {"objects", "mutated", "fields"}
)
#: The exceptions to `_STRUCTURAL`: in an entry of this kind, this field holds the user's text.
_USER_FIELD_BY_KIND = {"finish": "outcome", "handoff": "status"}
_NESTED = ("asked", "error")


class Index:
    """A search index from text fragments to the ids of their records. Searching a text takes linear time."""

    def __init__(self) -> None:
        self._records: dict[str, set[str]] = {}
        self._lengths: dict[str, Counter[int]] = {}

    def add(self, id: str, fragments: Collection[str]) -> None:
        for fragment in fragments:
            if fragment not in self._records:
                self._lengths.setdefault(fragment[:_PREFIX], Counter())[len(fragment)] += 1
            self._records.setdefault(fragment, set()).add(id)

    def remove(self, id: str, fragments: Collection[str]) -> None:
        for fragment in fragments:
            self._records[fragment].discard(id)
            if not self._records[fragment]:
                del self._records[fragment]
                self._lengths[fragment[:_PREFIX]] -= Counter([len(fragment)])
                if not self._lengths[fragment[:_PREFIX]]:
                    del self._lengths[fragment[:_PREFIX]]

    def in_text(self, text: str, *, is_key: bool = False) -> Iterator[tuple[str, str]]:
        """Yield (record id, fragment) for each indexed fragment in `text`. Pass `is_key` if the text is a dict key."""
        plain = _normalise(text) if self._records else ""
        if len(plain) < _SHORTEST and not is_key:
            yield from ((id, f"={plain}") for id in self._records.get(f"={plain}", ()))
        for at in range(len(plain) - _PREFIX + 1):
            for length in self._lengths.get(plain[at : at + _PREFIX], ()):
                fragment = plain[at : at + length]
                # A short record must not be mistaken for the name of a field.
                if fragment in self._records and not (is_key and len(fragment.encode()) < _SHORTEST):
                    yield from ((id, fragment) for id in self._records[fragment])


def fragments(text: str, *, private: bool) -> set[str]:
    """Return the substrings by which copies of `text` are recognised: its start or, if `private`, all its parts."""
    whole = _normalise(text)
    if not private:
        if len(whole.encode()) >= _SHORTEST:
            return {whole[:OPENING_LENGTH]}
        return {f"={whole}"} if whole and len(text.split()) >= _FEWEST_WORDS else set()
    sentences = map(_normalise, _SENTENCE_END.split(text))
    blocks = {sentence[at : at + _BLOCK] for sentence in sentences for at in range(0, len(sentence), _BLOCK)}
    found = {block for block in blocks if len(block.encode()) >= _SHORTEST}
    return found | {whole[:_BLOCK]} if len(whole) >= _PREFIX and len(whole.encode()) >= _SHORTEST_PRIVATE else found


def find(value: Any, indexes: Collection[Index]) -> Iterator[tuple[str, str]]:
    """Yield (record id, fragment) for each record that a JSON `value` cites, embeds as a dict or quotes.

    Quotations are found only for the records in `indexes`.
    """
    if isinstance(value, str):
        yield from ((id, f"#{id}") for id in _CITED.findall(value))
        for index in indexes:
            yield from index.in_text(value)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from find(item, indexes)
    elif isinstance(value, dict):
        if id := _record_id(value):
            yield id, f"#{id}"
        for key, item in value.items():
            for index in indexes:
                yield from index.in_text(str(key), is_key=True)
            yield from find(item, indexes)


def replace_copies(kind: str, body: dict[str, Any], ids: Collection[str], marker: str) -> dict[str, Any]:
    """Return a journal entry's `body` with each copy of the records `ids` replaced by `marker`."""
    marks = marks_of(body)
    replaced = replacer(marks, ids, marker)
    # Two records may share a sentence, and the other record's fragment would then preserve it.
    removed = {fragment for id in marks if id in ids for fragment in marks[id]}
    others = {id: own for id, own in marks.items() if id not in ids}
    kept = {id: [one for one in own if one not in removed and replaced(one) == one] for id, own in others.items()}
    return map_values(kind, body, replaced) | {"copies": kept}


def replacer(marks: Marks, ids: Collection[str], marker: str) -> Callable[[Any], Any]:
    """Return a function that replaces each copy of the records `ids` in a JSON value with `marker`."""
    removed = {fragment for id in marks if id in ids for fragment in marks[id]}
    index = Index()
    index.add("", removed)

    def has_copy(text: str, *, is_key: bool = False) -> bool:
        return any(f"#{id}" in removed for id in _CITED.findall(text)) or any(index.in_text(text, is_key=is_key))

    def replaced(value: Any) -> Any:
        if isinstance(value, str):
            return marker if has_copy(value) else value
        if isinstance(value, list):
            return [replaced(item) for item in value]
        if not isinstance(value, dict):
            return value
        if (id := _record_id(value)) and f"#{id}" in removed:
            return {"id": id, "text": marker}
        return {marker if has_copy(key, is_key=True) else key: replaced(item) for key, item in value.items()}

    return replaced


def marks_of(body: object) -> Marks:
    """Return {record id: text fragments} for the records that a journal entry copies, skipping malformed items."""
    marks = body.get("copies") if isinstance(body, dict) else None
    return {
        id: [one for one in fragments if isinstance(one, str)]
        for id, fragments in (marks.items() if isinstance(marks, dict) else ())
        if _is_id(id) and isinstance(fragments, list)
    }


def as_marks(found: Iterable[tuple[str, str]]) -> Marks:
    """Group (record id, fragment) pairs by id, sorted and without duplicates."""
    marks: Marks = {}
    for id, fragment in sorted(set(found)):
        marks.setdefault(id, []).append(fragment)
    return marks


def map_values(kind: str, body: dict[str, Any], change: Callable[[Any], Any]) -> dict[str, Any]:
    """Return the `body` of a journal entry of this `kind`, with `change` applied to each field that holds user data."""

    def mapped(name: str, value: Any) -> Any:
        if name in _NESTED and isinstance(value, dict):
            return map_values("", value, change)
        return value if name in _STRUCTURAL and name != _USER_FIELD_BY_KIND.get(kind) else change(value)

    return {name: mapped(name, value) for name, value in body.items()}


def inherited_fields(state: dict[str, Any], folded: Collection[dict[str, Any]]) -> dict[str, Any]:
    """Return the "copies" and "withheld" fields that a checkpoint inherits from the journal entries it replaces."""
    known = {(id, fragment) for body in folded for id, own in marks_of(body).items() for fragment in own}
    index = Index()
    index.add("", [fragment for _, fragment in known])
    present = {fragment for _, fragment in find(state, [index])}
    marks = as_marks((id, fragment) for id, fragment in known if fragment in present)
    withheld = next(({"withheld": body["withheld"]} for body in folded if "withheld" in body), {})
    return withheld | {"copies": marks} if marks else withheld


def _is_id(id: object) -> bool:
    return isinstance(id, str) and 0 < len(id) <= 200 and id.isprintable()


def _normalise(text: str) -> str:
    unescaped = _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else "", text)
    return _NOT_ALPHANUMERIC.sub("", unescaped.casefold())


def replies_id(user: str) -> str:
    """Return a pseudo record id that stands for all replies by `user` to runs, so that their copies can be tracked."""
    return _REPLIES + hashlib.blake2b(user.encode(), digest_size=14).hexdigest()


def is_replies_id(id: str) -> bool:
    return id.startswith(_REPLIES)


def reply_fragments(text: str) -> set[str]:
    """Return the fragments to search for in order to find copies of a reply. A short, common reply has none."""
    return fragments(text, private=True) if fragments(text, private=False) else set()


def is_accidental_match(fragment: str, text: str) -> bool:
    """Return whether a short `fragment` occurs in `text` only inside other words, as "paris" does in "comparison"."""
    is_short = fragment.isascii() and fragment.isalnum() and len(fragment) < _SHORTEST
    return is_short and not re.search(r"(?<![a-z])" + r"[\W_]*".join(fragment) + "(?![a-z])", text.casefold())


def _record_id(value: dict[str, Any]) -> str | None:
    """Return the record id if `value` is a `Record` or a `Match` converted to a dict, or else None."""
    return value["id"] if {"id", "text", "recorded_at"} <= value.keys() and _is_id(value["id"]) else None
