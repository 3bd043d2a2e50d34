"""Counts of selected records."""

from collections import Counter
from typing import Any

from sqlalchemy import ColumnElement, case, func, select

from reverie._store.backend import Test, Transaction
from reverie._store.schema import datasets, records
from reverie._store.selection import STATUS, STATUS_TODAY, Selection
from reverie._types.records import Status


def _count_by(tx: Transaction, among: Test, selection: Selection, *columns: ColumnElement[Any]) -> Counter[Any]:
    chosen = (
        select(*(column.label(f"by_{index}") for index, column in enumerate(columns)))
        .select_from(datasets.join(records, records.c.dataset_id == datasets.c.id))
        .where(among, selection.test(tx.dialect))
        .subquery()
    )
    groups = tx.rows(select(*chosen.c, func.count()).group_by(*chosen.c))
    return Counter({group[0] if len(columns) == 1 else tuple(group[:-1]): group[-1] for group in groups})


def by_dataset(tx: Transaction, among: Test, selection: Selection) -> Counter[int]:
    return _count_by(tx, among, selection, records.c.dataset_id)


def by_scope(tx: Transaction, among: Test, selection: Selection) -> Counter[str]:
    return _count_by(tx, among, selection, records.c.scope)


def by_state(tx: Transaction, among: Test, selection: Selection) -> Counter[tuple[Status, str, bool]]:
    """Counts by status, kind, and whether the record has its vectors."""
    lapsed = STATUS["current"] & (datasets.c.idle_until <= tx.now)
    status = case((lapsed, "expired"), *((test, name) for name, test in STATUS_TODAY.items()))
    return _count_by(tx, among, selection, status, records.c.kind, records.c.embedded)
