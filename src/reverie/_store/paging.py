"""Paging back through a dataset from its newest record."""

from sqlalchemy import exists, select

from reverie._store.schema import contents, records
from reverie._store.selection import IN_DATASET, OWN_CONTENTS, Search


def newest(search: Search, size: int, *, below: int | None, containing: str | None) -> list[int]:
    """The selected records with numbers under `below`, the last written first."""
    query = select(records.c.seq).where(IN_DATASET, search.selection.test(search.tx.dialect))
    if below is not None:
        query = query.where(records.c.seq < below)
    if containing:
        query = query.where(exists().where(OWN_CONTENTS, contents.c.text.icontains(containing, autoescape=True)))
    return list(search.tx.column(query.order_by(records.c.seq.desc()).limit(size), dataset=search.dataset.id))
