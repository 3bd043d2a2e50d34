"""The days on which a record was said again, by which a note that arrives late is given its period."""

from datetime import datetime

from sqlalchemy import func, select

from reverie._store.backend import Transaction
from reverie._store.records import Stored
from reverie._store.schema import DAY, instant, micros, repeat_days

_c = repeat_days.c


def add(tx: Transaction, stored: Stored, at: datetime) -> None:
    """Note a repeat other than the last, which `records.affirmed` has. One a day is kept, which bounds the table."""
    insert = tx.dialect.upsert(repeat_days).on_conflict_do_nothing()
    tx.run(insert, dataset_id=stored.dataset.id, seq=stored.seq, day=micros(at) // DAY, at=micros(at))


def first_after(tx: Transaction, stored: Stored, at: datetime) -> datetime | None:
    """Return when a record was next said again after a time, if it was."""
    if stored.affirmed is None or stored.affirmed <= at:
        return None
    own = _c.dataset_id == stored.dataset.id, _c.seq == stored.seq
    [first] = tx.column(select(func.min(_c.at)).where(*own, _c.at > micros(at)))
    return stored.affirmed if first is None else instant(first)
