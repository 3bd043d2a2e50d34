"""Stores and reads claims. A row holds offsets into its record's text and no words, so it has its record's privacy."""

import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import astuple, replace
from typing import Any, Literal, NamedTuple

from sqlalchemy import Integer, Select, and_, bindparam, func, or_, select, text, true, union_all

from reverie._store.backend import Clause, DatasetRow, Dialect, Prepared, Transaction, label_id, micros
from reverie._store.records import Stored
from reverie._store.schema import IN_DATASET, OWN_CONTENTS, UNREAD, claims, contents, datasets, records
from reverie._store.selection import Search, Selection, cached
from reverie._text.speakers import may_hold_claims, person_name
from reverie._types.claims import TOPICS, ClaimEdit, Span, Topic
from reverie._types.records import Kind, Origin

#: What the claim `next` does to a claim. With "repeats" the two are one entry, and a profile shows `next`.
Relation = Literal["replaces", "corrects", "unsure", "repeats"]
#: A claim's record and its offset there.
Key = tuple[int, int]

#: The value of `records.read_by` after an LLM's reading, which no version of the extractor redoes.
BY_LLM = 32_767
#: An entry names this many of its latest repeats.
_MAX_REPEATS = 9

_c = claims.c
_OWN = _c.dataset_id == bindparam("dataset")
_OWN_RECORD = and_(records.c.dataset_id == _c.dataset_id, records.c.seq == _c.seq)
_IS_UNREAD = text(f"records.read_by = {UNREAD}")  # SQLite uses a partial index only for a literal.
_AT_KEY = _OWN, _c.seq == bindparam("at_seq"), _c.start == bindparam("at_start")
_UNLINKED = dict.fromkeys(("relation", "next_seq", "next_start", "until", "point"))


class Claim(NamedTuple):
    """A row of `schema.claims` with its words, and with the columns of its record that decide what it may replace."""

    seq: int
    start: int
    stop: int
    person: int
    topic: Topic
    at: int
    until: int | None
    pinned: bool
    is_correction: bool
    relation: Relation | None
    next_seq: int | None
    next_start: int | None
    text: str
    subject: str | None
    id: str
    author: str
    kind: Kind
    origin: Origin
    expires: int | None
    thread_id: int | None
    turn: int | None
    private_to: str | None
    scope: str

    @property
    def key(self) -> Key:
        return self.seq, self.start

    @property
    def next(self) -> Key | None:
        return None if self.next_seq is None else (self.next_seq, self.next_start or 0)


def person_id(speaker: str | None, author: str) -> int:
    """Return the hash that identifies a person: by their name or, if `speaker` is only a role, by their user."""
    name = person_name(speaker, author)
    return label_id(f"user {author}" if name is None else f"name {name}")


def _select(*more: Any) -> Select[Any]:
    def words(start: Any, stop: Any) -> Any:
        return func.substr(contents.c.text, start + 1, stop - start)

    columns = {**dict(records.c), **dict(_c), "scope": func.coalesce(records.c.given_scope, records.c.scope)}
    columns |= {"text": words(_c.start, _c.stop), "subject": words(_c.subject_start, _c.subject_stop)}
    named = (columns[name].label(name) for name in Claim._fields)
    return select(*named, *more).join_from(claims, records, _OWN_RECORD).join(contents, OWN_CONTENTS).where(_OWN)


def _load(tx: Transaction, dataset: DatasetRow, query: Select[Any] | Prepared, **parameters: object) -> list[Claim]:
    return [Claim(*row) for row in tx.rows(query, dataset=dataset.id, **parameters)]


# Work that is waiting


def _waiting() -> Any:
    limit = bindparam("limit", type_=Integer)
    unread = select(records.c.seq).where(IN_DATASET, _IS_UNREAD).limit(limit).subquery()
    unlinked = select(_c.seq).where(_OWN, _c.point.is_(None)).limit(limit).subquery()
    return union_all(select(unread.c.seq), select(unlinked.c.seq))


_ALL_UNREAD = Prepared(select(records.c.seq).where(IN_DATASET, _IS_UNREAD))
_WAITING = Prepared(_waiting())


def waiting(tx: Transaction, dataset: DatasetRow, limit: int) -> set[int]:
    """Return records that are unread or have unlinked claims. If there are more than `limit`, some may be missing."""
    return set(tx.column(_WAITING, dataset=dataset.id, limit=4 * limit))


def datasets_waiting(tx: Transaction, among: Clause) -> list[int]:
    unread = select(records.c.dataset_id).where(_IS_UNREAD)
    unlinked = select(_c.dataset_id).where(_c.point.is_(None))
    busy = or_(datasets.c.id.in_(unread), datasets.c.id.in_(unlinked))
    return tx.column(select(datasets.c.id).where(busy, among).order_by(datasets.c.id))


def count_unread(search: Search) -> int:
    seqs = search.column(_ALL_UNREAD)  # Apart from the filter, with which SQLite would not use the index.
    return len(search.keep_selected(seqs)) if seqs else 0


def unread(tx: Transaction, dataset: DatasetRow, limit: int) -> list[int]:
    query = select(records.c.seq).where(IN_DATASET, _IS_UNREAD).order_by(records.c.seq).limit(limit)
    return tx.column(query, dataset=dataset.id)


def unlinked(tx: Transaction, dataset: DatasetRow, limit: int) -> list[Claim]:
    first = select(_c.seq).where(_OWN, _c.point.is_(None)).order_by(_c.seq).limit(limit)
    seqs = tx.column(first, dataset=dataset.id)
    query = _select().where(tx.dialect.one_of(_c.seq, "seqs"), _c.point.is_(None))
    found = _load(tx, dataset, query, seqs=seqs) if seqs else []
    return sorted(found, key=lambda claim: (claim.at, claim.is_correction, claim.key))


def mark_unread_before(tx: Transaction, dataset: DatasetRow, version: int) -> None:
    """Have the records read again that an extractor older than `version` read."""
    old = IN_DATASET, records.c.read_by.between(UNREAD + 1, version - 1)
    tx.run(records.update().where(*old).values(read_by=UNREAD), dataset=dataset.id)


# Writing


def put(tx: Transaction, dataset: DatasetRow, found: Sequence[tuple[Stored, list[Span]]], read_by: int) -> None:
    """Replace the claims of some records in a locked dataset. A user's edits override the spans that were `found`."""
    seqs, rows = [stored.seq for stored, _ in found], []
    remove(tx, dataset, seqs)
    for stored, spans in found:
        record, edits = stored.record, edits_of(stored)
        if record.until is not None and record.until <= record.at:  # It was corrected or merged, and never held.
            continue
        kept = [span for span in spans if not any(span.overlaps(edit.start, edit.stop) for edit in edits)]
        subjects = {span.start: span.subject for span in spans}
        rows += [_row(stored, span) for span in kept]
        for edit in (edit for edit in edits if edit.action != "ended" or edit.until is not None):
            rows.append(_row(stored, Span(edit.start, edit.stop, edit.topic, subjects.get(edit.start)), edit))
    tx.insert(claims, rows)
    _mark_read(tx, dataset, seqs, read_by)
    if unreadable := [stored.seq for stored, _ in found if not may_hold_claims(stored.record)]:
        _mark_read(tx, dataset, unreadable, None)  # A migration marks every message and fact as unread.


def _row(stored: Stored, span: Span, edit: ClaimEdit | None = None) -> list[object]:
    record = stored.record
    row = span._asdict() | dict(zip(("subject_start", "subject_stop"), span.subject or (), strict=False))
    row |= {"dataset_id": stored.dataset.id, "seq": stored.seq, "at": micros(record.at), "until": edit and edit.until}
    row |= {"person": person_id(record.speaker, record.author), "pinned": _is_pinned(stored, edit)}
    return [row.get(column.name) for column in _c]


def _is_pinned(stored: Stored, edit: ClaimEdit | None) -> bool:
    return stored.record.pinned if edit is None or edit.action == "stated" else edit.action == "pinned"


def _mark_read(tx: Transaction, dataset: DatasetRow, seqs: Collection[int], read_by: int | None) -> None:
    which = IN_DATASET, tx.dialect.one_of(records.c.seq, "seqs"), records.c.read_by.is_not(None)
    tx.run(records.update().where(*which).values(read_by=read_by), dataset=dataset.id, seqs=list(seqs))


@cached
def _removal(dialect: Dialect) -> tuple[Any, Any]:
    release = claims.update().where(_OWN, dialect.one_of(_c.next_seq, "seqs"))
    return claims.delete().where(_OWN, dialect.one_of(_c.seq, "seqs")), release.values(_UNLINKED)


def remove(tx: Transaction, dataset: DatasetRow, seqs: Collection[int]) -> None:
    """Delete the claims of the records `seqs`. Those that they replaced hold again, and are left to be linked anew."""
    deletion, release = _removal(tx.dialect)
    if tx.run(deletion, dataset=dataset.id, seqs=list(seqs)).rowcount:
        tx.run(release, dataset=dataset.id, seqs=list(seqs))


def release(tx: Transaction, ended: Stored) -> None:
    """Unlink the claims that the record `ended` stood for and, if it is a message, those that it changed."""
    if ended.read_by is not None:
        undone = true() if ended.record.kind == "message" else _c.relation == "repeats"
        _unlink(tx, ended.dataset, _c.next_seq == ended.seq, undone)


def _unlink(tx: Transaction, dataset: DatasetRow, *which: Clause) -> None:
    tx.run(claims.update().where(_OWN, *which).values(_UNLINKED), dataset=dataset.id)


def reset(tx: Transaction, changed: Sequence[Stored]) -> None:
    """Have the records `changed`, all of one dataset, read again, since their validity or their readers changed."""
    if seqs := [stored.seq for stored in changed if stored.read_by is not None]:
        remove(tx, changed[0].dataset, seqs)
        _mark_read(tx, changed[0].dataset, seqs, UNREAD)


def save_link(tx: Transaction, dataset: DatasetRow, claim: Claim, **more: object) -> None:
    """Store the `until`, `relation` and `next` of `claim`, and `more` columns."""
    values = {name: getattr(claim, name) for name in _UNLINKED if name != "point"} | more
    tx.run(claims.update().where(*_AT_KEY), dataset=dataset.id, at_seq=claim.seq, at_start=claim.start, **values)
    if claim.relation == "replaces":  # A repeat that came after the change says that it changed back.
        later = _c.next_seq == claim.seq, _c.next_start == claim.start, _c.relation == "repeats", _c.at > claim.until
        _unlink(tx, dataset, *later)


def clear_points(tx: Transaction) -> None:
    tx.run(claims.update().values(point=None))


# Users' edits


def edits_of(stored: Stored) -> list[ClaimEdit]:
    return [ClaimEdit(*fields) for fields in json.loads(stored.claim_edits)] if stored.claim_edits else []


def save_edits(tx: Transaction, dataset: DatasetRow, id: str, edits: Iterable[ClaimEdit]) -> None:
    encoded = [astuple(edit) for edit in edits]
    change = records.update().where(IN_DATASET, records.c.id == id)
    tx.run(change.values(claim_edits=json.dumps(encoded) if encoded else None), dataset=dataset.id)


def apply_edit(tx: Transaction, stored: Stored, edit: ClaimEdit) -> None:
    """Make the claim at the words of `edit` obey it now, as `put` would. The record's other claims stay as they are."""
    dataset, place = stored.dataset, {"at_seq": stored.seq, "at_start": edit.start}
    claim, pinned = of_records(tx, dataset, [stored.seq]).get((stored.seq, edit.start)), _is_pinned(stored, edit)
    if edit.action == "ended" and edit.until is None:
        tx.run(claims.delete().where(*_AT_KEY), dataset=dataset.id, **place)
        _unlink(tx, dataset, _c.next_seq == stored.seq, _c.next_start == edit.start)
    elif claim is None:
        tx.insert(claims, [_row(stored, Span(edit.start, edit.stop, edit.topic), edit)])
    elif edit.action == "ended":
        if claim.relation != "repeats":
            save_link(tx, dataset, claim._replace(until=edit.until, relation=None, next_seq=None, next_start=None))
    else:
        relinked = {} if claim.relation == "corrects" else _UNLINKED  # A pin changes what may replace it.
        tx.run(claims.update().where(*_AT_KEY).values(pinned=pinned, **relinked), dataset=dataset.id, **place)


def carry_edits(tx: Transaction, old: Stored, id: str, new_text: str) -> None:
    """Give the record `id`, a new version of `old`, its edits. If the text changed, only ended words are followed."""
    edits, moved = sorted(edits_of(old), key=lambda edit: edit.start), list[ClaimEdit]()
    for edit in (edit for edit in edits if edit.action == "ended"):
        words = old.record.text[edit.start : edit.stop]
        if (start := new_text.find(words, moved[-1].stop if moved else 0)) >= 0:
            moved.append(replace(edit, start=start, stop=start + len(words)))
    if edits:
        save_edits(tx, old.dataset, id, edits if new_text == old.record.text else moved)


# Reading


@cached
def _of_records(dialect: Dialect) -> Prepared:
    return Prepared(_select().where(dialect.one_of(_c.seq, "seqs")))


def of_records(tx: Transaction, dataset: DatasetRow, seqs: Collection[int]) -> dict[Key, Claim]:
    """Return the claims of the records `seqs`, whoever may read them."""
    found = _load(tx, dataset, _of_records(tx.dialect), seqs=list(seqs)) if seqs else []
    return {claim.key: claim for claim in sorted(found)}


@cached
def _chains(dialect: Dialect) -> Prepared:
    step = select(_c.seq, _c.start, _c.next_seq, _c.next_start).where(_OWN)
    chain = step.where(dialect.one_of(_c.seq, "seqs"), _c.relation.is_not(None)).cte("chain", recursive=True)
    chain = chain.union(step.where(_c.seq == chain.c.next_seq, _c.start == chain.c.next_start))
    return Prepared(select(chain.c.seq))


def with_successors(tx: Transaction, dataset: DatasetRow, seqs: Collection[int]) -> dict[Key, Claim]:
    """Return the linked claims of the records `seqs`, and every claim that their links lead to."""
    reached = tx.column(_chains(tx.dialect), dataset=dataset.id, seqs=list(seqs)) if seqs else []
    return of_records(tx, dataset, set(reached))


def with_repeats(tx: Transaction, dataset: DatasetRow, first: Iterable[Claim]) -> list[Claim]:
    """Return the claims `first`, and those that they stand for, directly or through another."""
    found = {claim.key: claim for claim in first}
    for claim in (waiting := list(found.values())):
        waiting += [one for one in pointing_at(tx, dataset, claim, "repeats") if found.setdefault(one.key, one) is one]
    return list(found.values())


def with_same_words(search: Search, claim: Claim) -> list[Claim]:
    """Return the claims of the person and author of `claim` that have its words, in records that pass the filter."""
    alike = _c.person == claim.person, records.c.author == claim.author, _c.stop - _c.start == claim.stop - claim.start
    found = _load(search.tx, search.dataset, _select().where(*alike, search.selection.test(search.tx.dialect)))
    return [one for one in found if one.text.casefold() == claim.text.casefold()]


def pointing_at(tx: Transaction, dataset: DatasetRow, claim: Claim, relation: Relation) -> list[Claim]:
    wanted = _c.next_seq == claim.seq, _c.next_start == claim.start, _c.relation == relation
    return _load(tx, dataset, _select().where(*wanted))


def replaced_by(tx: Transaction, dataset: DatasetRow, seq: int) -> list[Claim]:
    return _load(tx, dataset, _select().where(_c.next_seq == seq, _c.relation == "replaces"))


def peers(tx: Transaction, dataset: DatasetRow, claim: Claim, since: int) -> Sequence[Any]:
    """Return the linked claims that `claim` may be compared with, and that held at `since` or later.

    They have its person, author, scope and privacy. A row has the columns that choose neighbours, and no words.
    """
    r = records.c
    query = select(_c.seq, _c.start, _c.topic, _c.at, _c.until, _c.point, r.thread_id, r.turn)
    query = query.join_from(claims, records, _OWN_RECORD)
    held = or_(_c.until.is_(None), and_(_c.until > since, _c.until > _c.at)), or_(r.until.is_(None), r.until > tx.now)
    alike = _c.person == claim.person, r.author == claim.author, func.coalesce(r.given_scope, r.scope) == claim.scope
    query = query.where(_OWN, *alike, r.private_to == claim.private_to, *held, _c.point.is_not(None))
    return tx.rows(query, dataset=dataset.id)


@cached
def _newest(dialect: Dialect, selection: Selection) -> Prepared:
    repeat = claims.alias("repeat").c
    is_repeat = repeat.dataset_id == _c.dataset_id, repeat.next_seq == _c.seq, repeat.next_start == _c.start
    own_record = records.c.dataset_id == repeat.dataset_id, records.c.seq == repeat.seq, selection.test(dialect)
    latest = select(records.c.id).where(*is_repeat, repeat.relation == "repeats", *own_record)
    ids = latest.order_by(repeat.seq.desc()).limit(_MAX_REPEATS).correlate(claims).subquery()
    repeats = select(func.aggregate_strings(ids.c.id, "\n")).scalar_subquery().label("repeats")

    query = _select(repeats).where(_c.person == bindparam("person"), selection.test(dialect))
    order: list[Any] = [_c.at.desc(), _c.seq.desc()]
    if selection.as_of and not selection.where:
        query = query.where(or_(_c.until.is_(None), _c.until > micros(selection.as_of)))
    elif not selection.where:
        query, order = query.where(_c.until.is_(None)), [_c.until.desc(), *order]  # This is the index's order.
    pinned = query.where(text("claims.pinned"))
    by_topic = (
        query.where(_c.topic == topic).order_by(*order).limit(bindparam(f"most_{topic}")).subquery() for topic in TOPICS
    )
    return Prepared(union_all(pinned, *(select(one) for one in by_topic)))


def newest_by_topic(search: Search, person: int, most: dict[Topic, int]) -> dict[Claim, list[str]]:
    """Return a person's pinned claims and the newest `most` of each topic, each with the ids of its repeats' records.

    Outdated claims are left out, unless the search has a `where`: what replaced them may not meet it.
    """
    limits = {f"most_{topic}": count for topic, count in most.items()}
    rows = search.rows(_newest(search.tx.dialect, search.selection), person=person, **limits)
    return {Claim(*row[:-1]): row[-1].split("\n") if row[-1] else [] for row in rows}


@cached
def _latest_speakers(dialect: Dialect, selection: Selection) -> Prepared:
    own = IN_DATASET, records.c.read_by.is_not(None), records.c.author == bindparam("user"), selection.test(dialect)
    query = select(contents.c.speaker, records.c.kind).join_from(records, contents, OWN_CONTENTS).where(*own)
    return Prepared(query.order_by(records.c.seq.desc()).limit(100))


def latest_speakers(search: Search, user: str) -> set[str]:
    """Return the people who speak in the latest chat that `user` stored. A message with no speaker gives ""."""
    rows = search.rows(_latest_speakers(search.tx.dialect, search.selection), user=user)
    return {speaker or "" for speaker, kind in rows if speaker or kind == "message"}
