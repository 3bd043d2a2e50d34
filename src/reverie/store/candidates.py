"""The light columns that ranking needs, for many records at once."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Select, select

from reverie.store.backend import Dialect
from reverie.store.schema import contents, records
from reverie.store.selection import IN_DATASET, OWN_CONTENTS, Search, Selection, cached


@cached
def _query(dialect: Dialect, selection: Selection) -> Select[Any]:
    return (
        select(records.c.seq, records.c.length, contents.c.terms, records.c.at, contents.c.text)
        .join(contents, OWN_CONTENTS)
        .where(IN_DATASET, dialect.one_of(records.c.seq, "seqs"), selection.test(dialect))
    )


def load(search: Search, seqs: list[int]) -> Sequence[Any]:
    return search.tx.rows(_query(search.tx.dialect, search.selection), dataset=search.dataset.id, seqs=seqs)
