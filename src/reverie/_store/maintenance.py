"""The consistency checks of `reverie doctor`, and backups of a SQLite store.

Each check yields a sentence for each problem that it finds, and nothing for a healthy store.
"""

import os
import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, cast

import numpy as np
from sqlalchemy import FromClause, Table, and_, exists, func, inspect, not_, or_, select, true

from reverie._store import datasets
from reverie._store import schema as s
from reverie._store.backend import Backend, Clause, DatasetRow, Transaction
from reverie._store.database import Store
from reverie._store.sqlite.backend import SQLite
from reverie._types import files
from reverie.errors import InvalidInput, StoreError

_PAGE = 2_000
#: Primes for the checksum of postings, which changes if a posting has the wrong term or record, and fits in 64 bits.
_TERM_MODULUS, _SEQ_MODULUS = 10_007, 1_009
_SIDE_FILES = ("-wal", "-shm", "-journal")


def check_integrity(tx: Transaction) -> Iterator[str]:
    """Yield the faults that SQLite's integrity check finds. On PostgreSQL, which has none, yield invalid indexes."""
    if isinstance(tx.backend, SQLite):
        verdicts = tx.connection.exec_driver_sql("PRAGMA integrity_check(5)").scalars().all()
        yield from (" ".join(verdict.split()) for verdict in verdicts if verdict != "ok")
        return
    query = (
        "SELECT indexrelid::regclass::text FROM pg_index JOIN pg_class ON pg_class.oid = indrelid"
        " WHERE NOT indisvalid AND pg_table_is_visible(indrelid)"
    )
    yield from (f"the index {name} is invalid" for name in tx.connection.exec_driver_sql(query).scalars().all())


def check_schema(tx: Transaction) -> Iterator[str]:
    """Check that every table and index exists."""
    present, inspector = tx.backend.tables(tx.connection), inspect(tx.connection)
    for name, table in s.metadata.tables.items():
        if name not in present:
            yield f"the table {name} is missing"
            continue
        schema = tx.connection.schema_for_object(table)
        indexes = {index["name"] for index in inspector.get_indexes(name, schema)}
        missing = {str(index.name) for index in table.indexes} - indexes
        yield from (f"the index {index} is missing" for index in sorted(missing))


def check_counters(tx: Transaction) -> Iterator[str]:
    """Check that each dataset's counters agree with its rows."""
    c, v = s.records.c, s.vectors.c
    private = func.count(c.private_to), func.coalesce(func.sum(c.length).filter(c.private_to.is_not(None)), 0)
    totals = func.count(), func.sum(c.length), *private, func.count().filter(not_(c.embedded)), func.max(c.seq)
    records = {row[0]: row[1:] for row in tx.rows(select(c.dataset_id, *totals).group_by(c.dataset_id))}
    query = select(v.dataset_id, func.count(), func.max(v.serial)).group_by(v.dataset_id)
    windows = {row[0]: row[1:] for row in tx.rows(query)}
    for dataset in datasets.matching(tx, true()):
        *counts, last_seq = records.get(dataset.id, (0,) * len(totals))
        stored, last_vector = windows.get(dataset.id, (0, 0))
        for name, actual in zip(datasets.COUNTERS, [*counts, stored], strict=True):
            if (counted := getattr(dataset, name)) != actual:
                yield f"{_describe(dataset)} has {name} at {counted:,}, but its rows give {actual:,}"
        if dataset.last_seq < last_seq or dataset.last_vector < last_vector:
            yield f"{_describe(dataset)} would number a new row like an old one"


def check_journals(tx: Transaction) -> Iterator[str]:
    """Check that every journal entry has a journal and a stored body, and that every body has an entry."""
    live, p, e = _not_erased(tx, s.payloads), s.payloads.c, s.entries.c
    yield from _report_count(tx, s.entries, ~exists().where(s.OWN_JOURNAL), "entries in no run or thread")
    yield from _report_count(tx, s.entries, ~exists().where(s.OWN_PAYLOAD, live), "entries with no payload")
    # No index leads from a payload to its entry, so this is a difference of sets.
    orphaned = select(p.dataset_id, p.serial).where(live).except_(select(e.dataset_id, e.payload)).subquery()
    yield from _report_count(tx, orphaned, true(), "payloads with no entry")


def check_contents(tx: Transaction) -> Iterator[str]:
    """Check that records and their texts pair up, and that no row belongs to a missing dataset."""
    live = _not_erased(tx, s.contents)
    yield from _report_count(tx, s.records, ~exists().where(s.OWN_CONTENTS, live), "records with no text")
    yield from _report_count(tx, s.contents, and_(live, ~_has_record(s.contents, "seq")), "texts with no record")
    for name, table in s.metadata.tables.items():
        if "dataset_id" in table.c and table not in s.ERASABLE:
            no_dataset = ~exists().where(s.datasets.c.id == table.c.dataset_id)
            yield from _report_count(tx, table, no_dataset, f"rows of {name} in no dataset")


def check_links(tx: Transaction) -> Iterator[str]:
    """Check that every link joins two existing records, and that every superseded record has an end time."""
    orphaned = or_(~_has_record(s.links, "source"), ~_has_record(s.links, "target"))
    yield from _report_count(tx, s.links, orphaned, "links to a missing record")
    yield from _report_count(tx, s.claims, ~_has_record(s.claims, "seq"), "claims with no record")
    c = s.records.c
    unended = and_(c.superseded, or_(c.until.is_(None), c.slot.is_not(None)))
    yield from _report_count(tx, s.records, unended, "superseded records that have not ended")


def check_vectors(tx: Transaction) -> Iterator[str]:
    """Check that a record has vectors if and only if it is flagged as embedded, and that all have the same size."""
    yield from _report_count(tx, s.vectors, ~_has_record(s.vectors, "seq"), "vectors with no record")
    if isinstance(tx.backend, SQLite):  # PostgreSQL has a type for vectors, and checks them itself.
        size = func.length(s.vectors.c.embedding)
        if len(tx.column(select(size).distinct().limit(2))) > 1:
            yield "the vectors are not all of one size"
    c = s.records.c
    has_one = exists().where(s.vectors.c.dataset_id == c.dataset_id, s.vectors.c.seq == c.seq)
    yield from _report_count(tx, s.records, and_(c.embedded, ~has_one), "records that have lost their vectors")
    yield from _report_count(tx, s.records, and_(~c.embedded, has_one), "waiting records that have vectors")


def check_keywords(tx: Transaction) -> Iterator[str]:
    """Check that the postings and the term counts agree with the terms stored for each record."""
    p, t = s.postings.c, s.terms.c
    mixed = func.sum((p.term % _TERM_MODULUS) * (p.seq % _SEQ_MODULUS + 1))
    for dataset in datasets.matching(tx, true()):
        frequencies: Counter[int] = Counter()
        checksum = 0
        for seq, ids in _terms(tx, dataset):
            frequencies.update(ids.tolist())
            checksum += int(np.fmod(ids, _TERM_MODULUS).sum()) * (seq % _SEQ_MODULUS + 1)
        [(count, total)] = tx.rows(select(func.count(), mixed).where(p.dataset_id == dataset.id))
        if (count, total or 0) != (frequencies.total(), checksum):
            yield f"the postings of {_describe(dataset)} do not match its records"
        if dict(tx.rows(select(t.term, t.records).where(t.dataset_id == dataset.id))) != frequencies:
            yield f"the term counts of {_describe(dataset)} do not match its records"


def is_store_file(backend: Backend, path: Path) -> bool:
    """Return whether `path` is, or links to, the SQLite store's file or its -wal, -shm or -journal file."""
    if not isinstance(backend, SQLite):
        return False
    own = [backend.path, *(Path(f"{backend.path}{suffix}") for suffix in _SIDE_FILES)]
    real = Path(os.path.realpath(path))
    return real in own or (os.path.exists(real) and any(file.exists() and file.samefile(real) for file in own))  # noqa: PTH110


def backup(store: Store, path: Path, *, overwrite: bool) -> int:
    """Copy a consistent snapshot of a SQLite store to `path`, and return the copy's size in bytes."""
    if not isinstance(store.backend, SQLite):
        raise InvalidInput("backup copies a SQLite file; for PostgreSQL, use pg_dump, or `reverie export`")
    if is_store_file(store.backend, path):
        raise InvalidInput(f"{path} is part of the store itself; name another file")
    try:
        # SQLite would apply a leftover log to the copy, and damage it.
        if logs := [log for suffix in _SIDE_FILES if (log := Path(f"{os.path.realpath(path)}{suffix}")).exists()]:
            raise InvalidInput(f"{logs[0]} shows that {path} is in use or was not closed; name another file")
        with files.atomic_write(path, overwrite=overwrite) as draft, closing(sqlite3.connect(draft)) as target:
            with store.read() as tx:
                source = cast(sqlite3.Connection, tx.connection.connection.driver_connection)
                try:
                    source.backup(target)
                except sqlite3.Error as error:  # Caught here, or it would be blamed on the store's own disk.
                    raise StoreError(f"cannot copy {store.backend} to {path}: {error}") from error
            target.execute("PRAGMA journal_mode = DELETE")  # So that the copy is one file, even while it is read.
            if (verdict := target.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                raise StoreError(f"{store.backend} is damaged ({verdict}), so no copy was kept; run `reverie doctor`")
        return path.stat().st_size
    except (OSError, sqlite3.Error) as error:
        raise StoreError(f"cannot back up to {path}: {getattr(error, 'strerror', None) or error}") from error


def _report_count(tx: Transaction, table: FromClause, test: Clause, what: str) -> Iterator[str]:
    """Yield a message with the label `what` and the number of rows of `table` that match `test`, if any do."""
    if found := tx.column(select(func.count()).select_from(table).where(test))[0]:
        yield f"{what}: {found:,}"


def _has_record(table: Table, column: str) -> Clause:
    return exists().where(s.records.c.dataset_id == table.c.dataset_id, s.records.c.seq == table.c[column])


def _describe(dataset: DatasetRow) -> str:
    return f"{'session' if dataset.is_session else 'dataset'} {dataset.owner}/{dataset.name}"


def _not_erased(tx: Transaction, table: Table) -> Clause:
    # SQLite erases by overwriting with zeros, whose text has the type of a blob.
    return func.typeof(table.c.text) == "text" if isinstance(tx.backend, SQLite) else true()


def _terms(tx: Transaction, dataset: DatasetRow) -> Iterator[tuple[int, Any]]:
    """Yield the number and the term ids of each record in a dataset, tolerating damaged rows."""
    c = s.records.c
    query = select(c.seq, s.contents.c.terms).join(s.contents, s.OWN_CONTENTS).where(c.dataset_id == dataset.id)
    after = 0
    while page := tx.rows(query.where(c.seq > after).order_by(c.seq).limit(_PAGE)):
        for after, packed in page:
            whole = len(packed) // s.TERM.itemsize if isinstance(packed, bytes) else 0
            yield after, np.frombuffer(packed if whole else b"", s.TERM, whole)["id"].astype(np.int64)
