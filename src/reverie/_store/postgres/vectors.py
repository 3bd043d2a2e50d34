"""Vector search with pgvector: exact in a small dataset, and through an HNSW index in a large one.

Each large dataset has its own index, so that its searches do not pass through other datasets' vectors. Indexes are
built and dropped in the background, and search is exact until one is ready.
"""

import re
import struct
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from psycopg import errors
from sqlalchemy import ColumnElement, Double, Select, Text, bindparam, cast, func, literal_column, select, text

from reverie._store.backend import Dialect, Seqs, Vector, label_id
from reverie._store.postgres.connection import Address, Session, connect, quoted, translated
from reverie._store.schema import IN_DATASET, NamedType, records, vectors
from reverie._store.selection import Search, Selection, VectorIndex, Visible, cached
from reverie._types.warnings import warn
from reverie.errors import InvalidInput, StoreError, StoreUnavailable

#: The first release of pgvector with iterative index scans.
_OLDEST = (0, 8)
_INSTALL_HINT = (
    "install pgvector 0.8 or newer on the server (the package postgresql-NN-pgvector, or the image pgvector/pgvector)"
)
_FIND = """
    SELECT nspname, extversion FROM pg_extension JOIN pg_namespace n ON n.oid = extnamespace WHERE extname = 'vector'
"""
#: The id of an advisory lock. Any number would do that other programs are unlikely to use.
_INSTALL_LOCK = 0x7265766572696501
#: A dataset with up to this many vectors is searched exactly, which takes about as long as the rest of a recall.
EXACT_VECTORS = 10_000
#: pgvector's limit for an index on `halfvec`.
MAX_DIMENSIONS = 4_000
#: The least time between one process's checks of a dataset's index.
_RECHECK_SECONDS = 60
#: How long closing waits for index work. The server finishes a statement that has been sent anyway.
_CLOSE_SECONDS = 2

_EXISTING = """
    SELECT relname, indisvalid FROM pg_index JOIN pg_class c ON c.oid = indexrelid
    WHERE relnamespace = to_regnamespace(%s) AND relname ~ '^vectors_hnsw_[0-9]+_[0-9]+$'
"""
#: Finds running index builds. A build can outlive the process that started it, and so that process's lock.
_BUILD_IN_PROGRESS = """
    SELECT FROM pg_stat_progress_create_index p LEFT JOIN pg_class c ON c.oid = p.relid
    WHERE datname = current_database() AND (c.oid IS NULL OR relnamespace = %s::regnamespace)
"""
#: The most dimensions that a `halfvec` holds.
_MAX_STORED_DIMENSIONS = 16_000
#: The minimum size of an HNSW search's candidate list. pgvector allows up to 1,000.
_EF_SEARCH = 200

_OWN = vectors.c.dataset_id == bindparam("dataset")
_READY = text("SELECT indisvalid FROM pg_index WHERE indexrelid = to_regclass(:name)")


class PgvectorIndex(VectorIndex):
    def __init__(self, request_index: Callable[[int], None]) -> None:
        #: The quoted schema of the extension, known once the store has been opened.
        self.pgvector = ""
        self._request_index = request_index

    def encode(self, matrix: Vector) -> Sequence[bytes]:
        """Encode each row in `halfvec`'s binary form: the length, two unused bytes, then big-endian 16-bit floats."""
        if matrix.shape[1] > _MAX_STORED_DIMENSIONS:
            raise InvalidInput(f"pgvector holds up to {_MAX_STORED_DIMENSIONS:,} dimensions, not {matrix.shape[1]:,}")
        header = struct.pack(">HH", matrix.shape[1], 0)
        return [header + row.tobytes() for row in matrix.astype(">f2")]

    def decode(self, embedding: str) -> Vector:
        return np.fromstring(embedding.strip("[]"), np.float32, sep=",")

    def nearest(self, search: Search, query: Vector, count: int, visible: Visible | None = None) -> list[int]:
        dataset = search.dataset
        if dataset.vectors <= EXACT_VECTORS:
            return self._exact(search, query, count)
        # Even in a large dataset, the search is exact if few records are visible or selected.
        if visible and visible.records <= EXACT_VECTORS:
            return list(self._rank(search, query, count, self._selected(search, visible.records)))
        if _is_filtered(search.selection):
            few = self._selected(search, EXACT_VECTORS + 1)
            if len(few) <= EXACT_VECTORS:
                return list(self._rank(search, query, count, few))
        if len(query) <= MAX_DIMENSIONS:
            if search.tx.column(_READY, name=index_name(dataset.id, dataset.vector_epoch)) != [True]:
                self._request_index(dataset.id)
            elif len(found := self._through_index(search, query, count)) == count:
                return found
        return self._exact(search, query, count)

    def similarities(self, search: Search, query: Vector, seqs: Seqs) -> Vector:
        distances = self._rank(search, query, len(seqs), seqs.tolist())
        return -np.array([distances.get(seq, np.nan) for seq in seqs.tolist()], np.float32)

    def _rank(self, search: Search, query: Vector, count: int, seqs: list[int] | None = None) -> dict[int, float]:
        """Map the `count` records nearest to `query` to their distances. Only `seqs`, if given, limits the search."""
        ranking = _ranking(search.tx.dialect, self.pgvector, seqs is not None)
        return dict(search.rows(ranking, vector=_literal(query), count=count, seqs=seqs))

    def _selected(self, search: Search, count: int) -> list[int]:
        """Return the numbers of up to `count` records that pass the search's filter."""
        query = _some_selected(search.tx.dialect, search.selection)
        return search.column(query, count=count)[0] or []

    def _exact(self, search: Search, query: Vector, count: int) -> list[int]:
        """Return the `count` nearest records that pass the search's filter, by scoring every vector."""
        if not _is_filtered(search.selection):  # Then most records are selected, and listing them is a waste.
            ranked = self._rank(search, query, count * 4)
            found = search.first_selected(np.array(list(ranked), np.int64), count)
            if len(found) == count or len(ranked) < count * 4:
                return found
        return list(self._rank(search, query, count, self._selected(search, search.dataset.records)))

    def _through_index(self, search: Search, query: Vector, count: int) -> list[int]:
        """Search the HNSW index. It may return too few records, since a scan gives up after `hnsw.max_scan_tuples`."""
        tx, windows = search.tx, count * 2
        scan = _index_scan(tx.dialect, search.selection, self.pgvector, len(query))
        # Sorting is the planner's only other way to order the rows, and it misjudges what that costs.
        tx.connection.exec_driver_sql(
            "SET LOCAL hnsw.iterative_scan = relaxed_order; SET LOCAL enable_sort = off; "
            f"SET LOCAL hnsw.ef_search = {min(max(_EF_SEARCH, windows), 1000)}"
        )
        while True:
            rows = search.rows(scan, vector=_literal(query), count=windows)
            found = list(dict.fromkeys(row.seq for row in sorted(rows, key=lambda row: (row.distance, row.seq))))
            if len(found) >= count or len(rows) < windows:
                break
            windows *= 4  # A few long texts' windows filled the results.
        tx.connection.exec_driver_sql("SET LOCAL enable_sort TO DEFAULT")
        return found[:count]


class IndexBuilder:
    """Builds and drops HNSW indexes on a background thread."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._schema = quoted(address.schema)
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._due = False
        self._next_check: dict[int, float] = {}

    def request(self, dataset: int) -> None:
        """Start a background index update for `dataset`, unless one was requested for it in the last minute."""
        if time.monotonic() >= self._next_check.get(dataset, 0):
            self._next_check[dataset] = time.monotonic() + _RECHECK_SECONDS
            self.start()

    def start(self) -> None:
        """Start updating the indexes on the background thread."""
        with self._lock:
            self._due = True
            if self._thread is None:
                self._thread = threading.Thread(target=self._work, name="reverie-indexes", daemon=True)
                self._thread.start()

    def wait(self, seconds: float | None = _CLOSE_SECONDS) -> None:
        if thread := self._thread:
            thread.join(seconds)

    def _work(self) -> None:
        while True:
            with self._lock:
                if not self._due:
                    self._thread = None
                    return
                self._due = False
            try:
                self.update()
            except StoreUnavailable:
                self._next_check.clear()  # The next search or write asks again.
            except StoreError as error:
                with self._lock:
                    self._thread = None
                warn(f"cannot update the vector indexes ({error}); search stays exact, which is slower")
                return

    def update(self) -> bool:
        """Drop broken or stale indexes and build missing ones. Return False if another process is already doing so."""
        with translated(self._address), connect(self._address) as session:
            if not self._statements(session):
                return True
            # Two concurrent builds on one table deadlock. They run outside any transaction, so a second connection
            # holds a transaction-level lock. A pooler would lose a session-level one.
            with connect(self._address) as guard:
                guard.execute("BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = 0")
                lock = f"SELECT WHERE pg_try_advisory_xact_lock({label_id(f'reverie indexes {self._schema}')})"
                if not guard.execute(lock).rowcount or session.execute(_BUILD_IN_PROGRESS, [self._schema]).rowcount:
                    return False
                for statement in self._statements(session):
                    session.execute(statement)
        return True

    def _statements(self, session: Session) -> list[str]:
        """Return the DROP and CREATE statements that bring the indexes up to date."""
        schema, pgvector = self._schema, require(session, self._address.shown)
        valid = existing_indexes(session, schema)
        # `tableoid` is the dataset's partition, if the table has been partitioned.
        large = f"""
            SELECT id, vector_epoch, vectors, v.* FROM {schema}.datasets d, LATERAL (
                SELECT tableoid::regclass::text, {pgvector}.vector_dims(embedding) FROM {schema}.vectors
                WHERE dataset_id = d.id ORDER BY serial LIMIT 1
            ) v WHERE vectors > {EXACT_VECTORS // 2}
        """
        creations, kept = [], set()
        for dataset, epoch, count, table, dimensions in session.execute(large):
            name = index_name(dataset, epoch)
            if valid.get(name):
                kept.add(name)
            elif count > EXACT_VECTORS and dimensions <= MAX_DIMENSIONS:
                # With the dimensions in the predicate, an outdated index cannot refuse a new embedder's vectors.
                creations.append(
                    f"CREATE INDEX CONCURRENTLY {name} ON {table} "
                    f"USING hnsw ((embedding::{pgvector}.halfvec({dimensions})) {pgvector}.halfvec_ip_ops) "
                    f"WHERE dataset_id = {dataset} AND {pgvector}.vector_dims(embedding) = {dimensions}"
                )
        return [f"DROP INDEX CONCURRENTLY IF EXISTS {schema}.{name}" for name in valid.keys() - kept] + creations


def require(session: Session, store: str) -> str:
    """Return the quoted name of pgvector's schema, or raise if it is not installed."""
    if schema := _find_extension(session, store):
        return schema
    raise StoreError(
        f"{store} lacks the pgvector extension; {_INSTALL_HINT}, then run CREATE EXTENSION vector as a superuser"
    )


def install(session: Session, store: str, own_schema: str) -> str:
    """Install pgvector if needed, and return its schema's quoted name. Prefer `public`, which outlives any store."""
    if schema := _find_extension(session, store):
        return schema
    session.execute(f"SELECT pg_advisory_xact_lock({_INSTALL_LOCK})")
    if session.execute("SELECT FROM pg_available_extensions WHERE name = 'vector'").rowcount:
        has_public = session.execute("SELECT FROM pg_namespace WHERE nspname = 'public'").rowcount
        target = "public" if has_public else own_schema
        try:
            session.execute(f"CREATE EXTENSION IF NOT EXISTS vector SCHEMA {quoted(target)}")
        except errors.InsufficientPrivilege as error:
            advice = "have a superuser run CREATE EXTENSION vector in that database"
            raise StoreError(f"{store} lacks the pgvector extension and this role may not add it; {advice}") from error
    return require(session, store)


def existing_indexes(session: Session, schema: str) -> dict[str, bool]:
    """Map each HNSW index's name to whether it is usable. An unusable one is being built, or its build failed."""
    return dict(session.execute(_EXISTING, [schema]).fetchall())


def index_name(dataset: int, epoch: int) -> str:
    return f"vectors_hnsw_{dataset}_{epoch}"


def _find_extension(session: Session, store: str) -> str | None:
    """Return the quoted name of pgvector's schema, or None if it is not installed. Raise if it is too old."""
    found = session.execute(_FIND).fetchone()
    if found is None:
        return None
    schema, version = found
    if tuple(map(int, re.findall(r"\d+", version))) < _OLDEST:
        raise StoreError(f"{store} has pgvector {version}; {_INSTALL_HINT}, then run ALTER EXTENSION vector UPDATE")
    return quoted(schema)


def _distance(pgvector: str, dimensions: int | None = None) -> ColumnElement[float]:
    """Build SQL for the negated cosine similarity to the query vector. Pass `dimensions` to use the HNSW index."""
    kind = NamedType(f"{pgvector}.halfvec" + (f"({dimensions})" if dimensions else ""))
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
def _index_scan(dialect: Dialect, selection: Selection, pgvector: str, dimensions: int) -> Select[Any, float]:
    """Build a query that reads vectors from the HNSW index, nearest first, for the records that pass `selection`."""
    # A scalar subquery is run for each row that the index gives. The planner could turn EXISTS into a join.
    selected = select(selection.test(dialect)).where(IN_DATASET, records.c.seq == vectors.c.seq).correlate(vectors)
    indexed: Any = literal_column(f"{pgvector}.vector_dims(embedding)") == literal_column(str(dimensions))
    distance = _distance(pgvector, dimensions).label("distance")
    query = select(vectors.c.seq, distance).where(_OWN, indexed, selected.scalar_subquery())
    return query.order_by(distance).limit(bindparam("count"))


def _is_filtered(selection: Selection) -> bool:
    """Return whether a selection has a filter that may exclude most records."""
    s = selection
    return any((s.scope != "/", s.as_of, s.kinds, s.categories, s.where, s.since, s.before, s.source, s.author))
