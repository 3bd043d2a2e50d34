"""Vector search in the database: exact among few vectors, and through a dataset's HNSW index among many."""

import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sqlalchemy import ColumnElement, Double, Select, Text, bindparam, cast, func, literal_column, select, text
from sqlalchemy.types import UserDefinedType

from reverie._store.backend import Dialect, Seqs, Vector, VectorIndex
from reverie._store.postgres import hnsw
from reverie._store.schema import records, vectors
from reverie._store.selection import IN_DATASET, Search, Selection, cached
from reverie._store.visibility import Visible
from reverie.errors import InvalidInput

#: The most that a `halfvec` holds.
_MAX_DIMENSIONS = 16_000
#: The least number of neighbours that an index search keeps in view. pgvector allows up to 1,000.
_EF_SEARCH = 200

_OWN = vectors.c.dataset_id == bindparam("dataset")
_READY = text("SELECT indisvalid FROM pg_index WHERE indexrelid = to_regclass(:name)")


class _Named(UserDefinedType[str]):
    cache_ok = True

    def __init__(self, name: str) -> None:
        self.name = name

    def get_col_spec(self, **_: object) -> str:
        return self.name


def _distance(pgvector: str, dimensions: int | None = None) -> ColumnElement[float]:
    """The negated cosine, as vectors have unit length. With `dimensions`, it is the form that an index has."""
    kind = _Named(f"{pgvector}.halfvec" + (f"({dimensions})" if dimensions else ""))
    query = cast(bindparam("vector", type_=Text), kind)
    return cast(vectors.c.embedding, kind).op(f"OPERATOR({pgvector}.<#>)", return_type=Double)(query)


def _literal(query: Vector) -> str:
    return "[" + ",".join(f"{value:.5g}" for value in query.tolist()) + "]"


@cached
def _ranking(dialect: Dialect, pgvector: str, listed: bool) -> Select[Any, float]:
    best = func.min(_distance(pgvector)).label("distance")
    query = select(vectors.c.seq, best).where(_OWN).group_by(vectors.c.seq).order_by(best, vectors.c.seq)
    return (query.where(dialect.one_of(vectors.c.seq, "seqs")) if listed else query).limit(bindparam("count"))


@cached
def _some_selected(dialect: Dialect, selection: Selection) -> Select[Any]:
    some = select(records.c.seq).where(IN_DATASET, selection.test(dialect)).limit(bindparam("count")).subquery()
    return select(func.array_agg(some.c.seq))


@cached
def _walk(dialect: Dialect, selection: Selection, pgvector: str, dimensions: int) -> Select[Any, float]:
    # A scalar subquery is run for each row that the index gives. The planner could turn EXISTS into a join.
    selected = select(selection.test(dialect)).where(IN_DATASET, records.c.seq == vectors.c.seq).correlate(vectors)
    indexed: Any = literal_column(f"{pgvector}.vector_dims(embedding)") == literal_column(str(dimensions))
    distance = _distance(pgvector, dimensions).label("distance")
    query = select(vectors.c.seq, distance).where(_OWN, indexed, selected.scalar_subquery())
    return query.order_by(distance).limit(bindparam("count"))


def _is_filtered(selection: Selection) -> bool:
    s = selection
    return any((s.scope != "/", s.as_of, s.kinds, s.categories, s.where, s.since, s.before, s.source, s.author))


class PgvectorIndex(VectorIndex):
    def __init__(self, want_index: Callable[[int], None]) -> None:
        #: The quoted schema of the extension, known once the store has been opened.
        self.pgvector = ""
        self._want_index = want_index

    def encode(self, matrix: Vector) -> Sequence[bytes]:
        """In `halfvec`'s binary form: the length, two spare bytes, then big-endian 16-bit floats."""
        if matrix.shape[1] > _MAX_DIMENSIONS:
            raise InvalidInput(f"pgvector holds up to {_MAX_DIMENSIONS:,} dimensions, not {matrix.shape[1]:,}")
        header = struct.pack(">HH", matrix.shape[1], 0)
        return [header + row.tobytes() for row in matrix.astype(">f2")]

    def nearest(self, search: Search, query: Vector, count: int, visible: Visible | None = None) -> list[int]:
        if search.dataset.vectors > hnsw.EXACT_VECTORS:
            if visible and visible.records <= hnsw.EXACT_VECTORS:
                return list(self._rank(search, query, count, self._selected(search, visible.records)))
            return self._among_many(search, query, count)
        return self._exact(search, query, count)

    def similarities(self, search: Search, query: Vector, seqs: Seqs) -> Vector:
        distances = self._rank(search, query, len(seqs), seqs.tolist())
        return -np.array([distances.get(seq, np.nan) for seq in seqs.tolist()], np.float32)

    def _rank(self, search: Search, query: Vector, count: int, seqs: list[int] | None = None) -> dict[int, float]:
        """The distances of the nearest records, nearest first, selected or not."""
        ranking = _ranking(search.tx.dialect, self.pgvector, seqs is not None)
        return dict(search.tx.rows(ranking, dataset=search.dataset.id, vector=_literal(query), count=count, seqs=seqs))

    def _selected(self, search: Search, count: int) -> list[int]:
        query = _some_selected(search.tx.dialect, search.selection)
        return search.tx.column(query, dataset=search.dataset.id, count=count)[0] or []

    def _exact(self, search: Search, query: Vector, count: int) -> list[int]:
        if not _is_filtered(search.selection):  # Then most records are selected, and listing them is a waste.
            ranked = self._rank(search, query, count * 4)
            found = search.admit(np.array(list(ranked), np.int64), count)
            if len(found) == count or len(ranked) < count * 4:
                return found
        return list(self._rank(search, query, count, self._selected(search, search.dataset.records)))

    def _among_many(self, search: Search, query: Vector, count: int) -> list[int]:
        if _is_filtered(search.selection):
            few = self._selected(search, hnsw.EXACT_VECTORS + 1)
            if len(few) <= hnsw.EXACT_VECTORS:
                return list(self._rank(search, query, count, few))
        dataset = search.dataset
        if len(query) <= hnsw.MAX_DIMENSIONS:
            if search.tx.column(_READY, name=hnsw.index_name(dataset.id, dataset.vector_epoch)) != [True]:
                self._want_index(dataset.id)
            elif len(found := self._through_index(search, query, count)) == count:
                return found
        return self._exact(search, query, count)

    def _through_index(self, search: Search, query: Vector, count: int) -> list[int]:
        """May find too few, since an iterative scan gives up after `hnsw.max_scan_tuples`."""
        tx, windows = search.tx, count * 2
        walk = _walk(tx.dialect, search.selection, self.pgvector, len(query))
        # Sorting is the planner's only other way to order the rows, and it misjudges what that costs.
        tx.connection.exec_driver_sql(
            "SET LOCAL hnsw.iterative_scan = relaxed_order; SET LOCAL enable_sort = off; "
            f"SET LOCAL hnsw.ef_search = {min(max(_EF_SEARCH, windows), 1000)}"
        )
        while True:
            rows = tx.rows(walk, dataset=search.dataset.id, vector=_literal(query), count=windows)
            found = list(dict.fromkeys(row.seq for row in sorted(rows, key=lambda row: (row.distance, row.seq))))
            if len(found) >= count or len(rows) < windows:
                break
            windows *= 4  # Long texts took the places.
        tx.connection.exec_driver_sql("SET LOCAL enable_sort TO DEFAULT")
        return found[:count]
