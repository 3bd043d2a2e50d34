"""Reads records from the store: whole records, just the columns that ranking needs, and counts."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Integer, Text, bindparam, case, cast, exists, func, select, text, type_coerce

from reverie._store.backend import Clause, DatasetRow, Dialect, Prepared, Transaction, from_micros, label_id
from reverie._store.schema import BESIDE_KEY, IN_DATASET, OWN_CONTENTS, contents, datasets, records
from reverie._store.selection import STATUS, STATUS_TODAY, Search, Selection, cached, join_ints, split_ints
from reverie._types.records import Record, Status

_CONTENT = [contents.c[name] for name in ("speaker", "title", "categories", "metadata", "text")]
_NAMES = [str(column.name) for column in (*records.c, *_CONTENT)]

#: Selects every record. It is for keeping a dataset consistent, and never for what a caller is shown.
UNRESTRICTED = Selection(reader=None, scope="/")
_CURRENT = Selection(reader=None, scope="/", status="current")
_BESIDE_KEYS = select(records.c.seq).where(IN_DATASET, text(BESIDE_KEY))
_ANY_BESIDE_KEY = Prepared(_BESIDE_KEYS.limit(1))
_BESIDE_ONE_KEY = Prepared(_BESIDE_KEYS.where(records.c.key_id == bindparam("key")))
#: How many turns before and after a record count as its neighbours.
_NEIGHBOUR_TURNS = 2
#: The most existing scopes that are considered when a new fact's scope is inferred.
_MAX_SCOPES = 500
_PAGE = 1_000


@dataclass(frozen=True, slots=True)
class Stored:
    """A record as it is stored: with its dataset, its number in that dataset (`seq`) and its internal columns."""

    dataset: DatasetRow
    seq: int
    private_to: str | None
    turn: int | None
    record: Record
    affirmed: datetime | None
    by_source: str | None = None
    judge_due: int | None = None
    read_by: int | None = None
    claim_edits: str | None = None

    @property
    def last_stated(self) -> datetime:
        """The time when the record was last stated: its latest repeat, or its date if it was never repeated."""
        return self.affirmed or self.record.at


class Candidate(NamedTuple):
    """The columns of a record that ranking needs."""

    seq: int
    kind: str
    derived: int
    at: int
    thread_id: int | None
    turn: int | None
    importance: float
    feedback: int
    speaker: str | None
    terms: bytes


@dataclass(frozen=True, slots=True)
class CandidateSearch(Search):
    """A search that keeps the ranking columns of each record that passes its filter, which saves a second query."""

    _tried: set[int] = field(default_factory=set, init=False, repr=False, compare=False)
    loaded: dict[int, Candidate] = field(default_factory=dict, init=False, repr=False, compare=False)

    def keep_selected(self, seqs: list[int]) -> list[int]:
        if new := set(seqs) - self._tried:
            self._tried.update(new)
            rows = self.rows(_candidates(self.tx.dialect, self.selection), seqs=list(new))
            self.loaded.update({row[0]: row for row in rows})
        return [seq for seq in seqs if seq in self.loaded]


def with_seqs(tx: Transaction, dataset: DatasetRow, selection: Selection, seqs: Iterable[int]) -> list[Stored]:
    """Load the records whose numbers are in `seqs` and that pass `selection`, in no particular order."""
    return _load(tx, dataset, selection, "seq", value=list(seqs))


def reload(tx: Transaction, stored: Stored) -> Stored:
    return with_seqs(tx, stored.dataset, UNRESTRICTED, [stored.seq])[0]


def with_id(tx: Transaction, dataset: DatasetRow, selection: Selection, id: str) -> Stored | None:
    return next(iter(_load(tx, dataset, selection, "id", value=id)), None)


def in_slot(tx: Transaction, dataset: DatasetRow, slot: bytes) -> Stored | None:
    """Return the record that holds `slot`, the unique hash of a key or a fact, or None if no record does."""
    return next(iter(_load(tx, dataset, UNRESTRICTED, "slot", value=slot)), None)


def with_slot_prefix(tx: Transaction, dataset: DatasetRow, selection: Selection, start: bytes) -> list[Stored]:
    """Load the records that pass `selection` and whose deduplication hash (`slot`) begins with the bytes `start`."""
    return _load(tx, dataset, selection, "slots", value=start, last=start + b"\xff" * len(start))


def others_with_key(tx: Transaction, dataset: DatasetRow, keyed: Record, private_to: str | None) -> list[Stored]:
    """Return the secondary values under the key of the record `keyed`, such as an agent's value that disputes it."""
    seqs = tx.column(_BESIDE_ONE_KEY, dataset=dataset.id, key=label_id(keyed.key or ""))
    found = with_seqs(tx, dataset, _CURRENT, seqs) if seqs else []
    wanted = keyed.key, keyed.written_scope, private_to
    return [one for one in found if (one.record.key, one.record.written_scope, one.private_to) == wanted]


def has_others_with_key(tx: Transaction, dataset: DatasetRow) -> bool:
    """Return whether any key in the dataset has a second record that is not superseded."""
    return bool(tx.column(_ANY_BESIDE_KEY, dataset=dataset.id))


def page(tx: Transaction, dataset: DatasetRow, selection: Selection, after: int, size: int) -> list[Stored]:
    """Load the next `size` records that pass `selection`, in order, starting after the record number `after`."""
    return _load(tx, dataset, selection, "page", value=after, size=size)


def read_all(tx: Transaction, dataset: DatasetRow, selection: Selection) -> Iterator[Stored]:
    """Yield every record of `dataset` that passes `selection`, oldest first, loading one page at a time."""
    after = 0
    while found := page(tx, dataset, selection, after, _PAGE):
        yield from found
        after = found[-1].seq


def count_by_dataset(tx: Transaction, among: Clause, selection: Selection) -> Counter[int]:
    return _count_by(tx, among, selection, records.c.dataset_id)


def count_by_scope(tx: Transaction, among: Clause, selection: Selection) -> Counter[str]:
    return _count_by(tx, among, selection, records.c.scope)


def count_by_state(tx: Transaction, among: Clause, selection: Selection) -> Counter[tuple[Status, str, bool]]:
    """Count the records that pass `selection` by status, kind and whether they have been embedded."""
    in_expired_session = STATUS["current"] & (datasets.c.idle_until <= tx.now)
    status = case((in_expired_session, "expired"), *((test, name) for name, test in STATUS_TODAY.items()))
    return _count_by(tx, among, selection, status, records.c.kind, records.c.embedded)


def newest(search: Search, size: int, *, below: int | None, containing: str | None) -> list[int]:
    """Return the numbers of the newest `size` records that pass the filter and contain the text `containing`."""
    query = select(records.c.seq).where(IN_DATASET, search.selection.test(search.tx.dialect))
    if below is not None:
        query = query.where(records.c.seq < below)
    if containing:
        query = query.where(exists().where(OWN_CONTENTS, contents.c.text.icontains(containing, autoescape=True)))
    return search.column(query.order_by(records.c.seq.desc()).limit(size))


def neighbours(search: Search, seqs: list[int]) -> list[int]:
    """Return the numbers of the records just before and after `seqs` in their threads, ignoring the filter."""
    (near,) = search.column(_neighbours(search.tx.dialect), seqs=seqs)
    return list(split_ints(near).tolist())


def known_scopes(search: Search) -> list[str]:
    """Return the scopes that were inferred for existing records, below the scope that is being searched."""
    found = search.column(_scopes(search.tx.dialect, search.selection))
    return [scope for scope in found if scope]


def is_scope_given(tx: Transaction, dataset: DatasetRow, scope: str) -> bool:
    """Return whether a caller has explicitly written to `scope` or below it."""
    query = select(records.c.seq).where(IN_DATASET, Selection(None, scope).test(tx.dialect, by_scope=True))
    return bool(tx.column(query.limit(1), dataset=dataset.id))


def _parse_list(packed: str) -> list[str]:
    """Parse a JSON list, skipping the parser for the common empty one."""
    return [] if packed == "[]" else json.loads(packed)


def _status(column: dict[str, Any], until: int | None, now: int, *, today: bool) -> Status:
    """Compute a record's status from its row. This must agree with the SQL in `selection.STATUS` and `STATUS_TODAY`."""
    if column["superseded"]:
        return "current" if today and until is not None and column["at"] <= now < until else "superseded"
    if until is not None and until <= now:
        return "expired"
    return "scheduled" if today and column["scheduled"] and column["at"] > now else "current"


def _stored(dataset: DatasetRow, row: Sequence[Any], now: int, today: bool) -> Stored:
    column = dict(zip(_NAMES, row, strict=True))
    until = column["until"]
    if dataset.idle_until is not None and dataset.is_expired(now):
        until = dataset.idle_until if until is None else min(until, dataset.idle_until)
    sources = _parse_list(column["sources"])
    title, metadata = column["title"], {} if column["metadata"] == "{}" else json.loads(column["metadata"])
    if column["place"]:
        moved = json.loads(column["place"])
        title = moved.pop("title", title)
        metadata |= moved
    record = Record(
        id=column["id"],
        text=column["text"],
        kind=column["kind"],
        status=_status(column, until, now, today=today),
        dataset=None if dataset.is_session else dataset.name,
        session=dataset.name if dataset.is_session else None,
        owner=dataset.owner,
        author=column["author"],
        scope=column["scope"],
        key=column["key"],
        at=from_micros(column["at"]),
        recorded_at=from_micros(column["recorded_at"]),
        until=None if until is None else from_micros(until),
        expires=None if column["expires"] is None else from_micros(column["expires"]),
        source=sources[0] if sources else None,
        sources=sources,
        origin=column["origin"],
        verified=column["verified"],
        confidence=column["confidence"],
        importance=column["importance"],
        categories=_parse_list(column["topics"] or column["categories"]),
        metadata=metadata,
        private=column["private_to"] is not None,
        pinned=column["pinned"],
        speaker=column["speaker"],
        thread=column["thread"],
        title=title,
        feedback=column["feedback"],
        derived=column["derived"],
        given_scope=column["given_scope"],
        inferred=_parse_list(column["inferred"]),
    )
    affirmed = None if column["affirmed"] is None else from_micros(column["affirmed"])
    place = dataset, column["seq"], column["private_to"], column["turn"]
    internal = column["by_source"], column["judge_due"], column["read_by"], column["claim_edits"]
    return Stored(*place, record, affirmed, *internal)


@cached
def _query(dialect: Dialect, selection: Selection, by: str) -> Prepared:
    """Build a query for whole records. `by` is "page", "seq", "slots" (a range) or the name of a column to match."""
    query = select(records, *_CONTENT).join(contents, OWN_CONTENTS).where(IN_DATASET, selection.test(dialect))
    c = records.c
    if by == "page":
        return Prepared(query.where(c.seq > bindparam("value")).order_by(c.seq).limit(bindparam("size")))
    if by == "seq":
        return Prepared(query.where(dialect.one_of(c.seq, "value")))
    if by == "slots":
        return Prepared(query.where(c.slot > bindparam("value"), c.slot <= bindparam("last")))
    return Prepared(query.where(c[by] == bindparam("value")))


def _load(tx: Transaction, dataset: DatasetRow, selection: Selection, by: str, **parameters: object) -> list[Stored]:
    found = tx.rows(_query(tx.dialect, selection, by), dataset=dataset.id, **parameters)
    return [_stored(dataset, row, tx.now, selection.today) for row in found]


def _count_by(tx: Transaction, among: Clause, selection: Selection, *columns: ColumnElement[Any]) -> Counter[Any]:
    """Count the records that pass `selection` in the datasets that match `among`, grouped by `columns`."""
    chosen = (
        select(*(column.label(f"by_{index}") for index, column in enumerate(columns)))
        .select_from(datasets.join(records, records.c.dataset_id == datasets.c.id))
        .where(among, selection.test(tx.dialect))
        .subquery()
    )
    groups = tx.rows(select(*chosen.c, func.count()).group_by(*chosen.c))
    return Counter({group[0] if len(columns) == 1 else tuple(group[:-1]): group[-1] for group in groups})


@cached
def _candidates(dialect: Dialect, selection: Selection) -> Prepared:
    # `derived` stays an integer, to avoid converting each row.
    columns = {**dict(contents.c), **dict(records.c), "derived": type_coerce(records.c.derived, Integer)}
    return Prepared(
        select(*(columns[name] for name in Candidate._fields))
        .join_from(records, contents, OWN_CONTENTS)
        .where(IN_DATASET, dialect.one_of(records.c.seq, "seqs"), selection.test(dialect))
    )


@cached
def _neighbours(dialect: Dialect) -> Prepared:
    near = records.alias("near")
    beside = (
        (near.c.dataset_id == bindparam("dataset"))
        & (near.c.thread_id == records.c.thread_id)
        & near.c.turn.between(records.c.turn - _NEIGHBOUR_TURNS, records.c.turn + _NEIGHBOUR_TURNS)
    )
    return Prepared(
        select(join_ints(near.c.seq))
        .join_from(records, near, beside)
        .where(IN_DATASET, dialect.one_of(records.c.seq, "seqs"))
    )


@cached
def _scopes(dialect: Dialect, selection: Selection) -> Any:
    """Build a query that lists inferred scopes by skipping along their index. DISTINCT would read every record."""
    c = records.c
    first = select(func.min(c.scope)).where(IN_DATASET, selection.test(dialect, by_scope=True), c.given_scope < c.scope)
    start = first.where(c.scope > cast(selection.scope, Text)).scalar_subquery()
    walk = select(start.label("scope")).cte("walk", recursive=True)
    following = select(first.where(c.scope > walk.c.scope).scalar_subquery()).where(walk.c.scope.is_not(None))
    return select(walk.union_all(following).c.scope).limit(_MAX_SCOPES)
