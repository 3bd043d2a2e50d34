"""The HNSW indexes: one for each large dataset, built and dropped while reads and writes carry on.

One graph for the whole store would make a dataset's searches wade through every other's vectors. Search is exact
until a dataset's index is ready, so nothing here is needed for a right answer.
"""

import threading
import time

from reverie._store.postgres.connection import Address
from reverie._store.postgres.server import Session, connect, quoted, translated
from reverie._store.postgres.vectors import require
from reverie._store.schema import label_id
from reverie._types.warnings import warn
from reverie.errors import StoreError, StoreUnavailable

#: Up to this many vectors are all scored, which takes about as long as the rest of a recall.
EXACT_VECTORS = 10_000
#: pgvector's limit for an index on `halfvec`.
MAX_DIMENSIONS = 4_000
#: A process looks into a dataset's index at most this often.
_RECHECK_SECONDS = 60
#: How long closing waits for the upkeep. A statement that has been sent is finished by the server anyway.
_CLOSE_SECONDS = 2

_EXISTING = """
    SELECT relname, indisvalid FROM pg_index JOIN pg_class c ON c.oid = indexrelid
    WHERE relnamespace = to_regnamespace(%s) AND relname ~ '^vectors_hnsw_[0-9]+_[0-9]+$'
"""
#: A build outlives the process that asked for it, and so its lock.
_UNDER_WAY = """
    SELECT FROM pg_stat_progress_create_index p LEFT JOIN pg_class c ON c.oid = p.relid
    WHERE datname = current_database() AND (c.oid IS NULL OR relnamespace = %s::regnamespace)
"""


def index_name(dataset: int, epoch: int) -> str:
    return f"vectors_hnsw_{dataset}_{epoch}"


def existing(session: Session, schema: str) -> dict[str, bool]:
    """Whether each index can be used. One that cannot is still being built, or its build failed."""
    return dict(session.execute(_EXISTING, [schema]).fetchall())


class Builder:
    def __init__(self, address: Address) -> None:
        self._address = address
        self._schema = quoted(address.schema)
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._due = False
        self._asked: dict[int, float] = {}

    def want(self, dataset: int) -> None:
        """Note that a dataset is large enough for an index."""
        if time.monotonic() >= self._asked.get(dataset, 0):
            self._asked[dataset] = time.monotonic() + _RECHECK_SECONDS
            self.start()

    def start(self) -> None:
        """Have `tend` run in the background."""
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
                self.tend()
            except StoreUnavailable:
                self._asked.clear()  # The next search or write asks again.
            except StoreError as error:
                with self._lock:
                    self._thread = None
                message = f"cannot update the vector indexes ({error}); search stays exact, which is slower"
                warn(message)
                return

    def tend(self) -> bool:
        """Drop indexes that are broken or outdated and build the missing ones. False if another process is at it."""
        with translated(self._address), connect(self._address) as session:
            if not self._statements(session):
                return True
            # Two concurrent builds on one table deadlock. They run outside any transaction, so a second connection
            # holds the lock, which a pooler would lose if it were a session's.
            with connect(self._address) as guard:
                guard.execute("BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = 0")
                lock = f"SELECT WHERE pg_try_advisory_xact_lock({label_id(f'reverie indexes {self._schema}')})"
                if not guard.execute(lock).rowcount or session.execute(_UNDER_WAY, [self._schema]).rowcount:
                    return False
                for statement in self._statements(session):
                    session.execute(statement)
        return True

    def _statements(self, session: Session) -> list[str]:
        schema, pgvector = self._schema, require(session, self._address.shown)
        valid = existing(session, schema)
        # `tableoid` is the dataset's partition, if the table has been partitioned.
        large = f"""
            SELECT id, vector_epoch, vectors, v.* FROM {schema}.datasets d, LATERAL (
                SELECT tableoid::regclass::text, {pgvector}.vector_dims(embedding) FROM {schema}.vectors
                WHERE dataset_id = d.id ORDER BY serial LIMIT 1
            ) v WHERE vectors > {EXACT_VECTORS // 2}
        """
        creations, kept = [], set()
        for dataset, epoch, vectors, table, dimensions in session.execute(large):
            name = index_name(dataset, epoch)
            if valid.get(name):
                kept.add(name)
            elif vectors > EXACT_VECTORS and dimensions <= MAX_DIMENSIONS:
                # With the dimensions in the predicate, an outdated index cannot refuse a new embedder's vectors.
                creations.append(
                    f"CREATE INDEX CONCURRENTLY {name} ON {table} "
                    f"USING hnsw ((embedding::{pgvector}.halfvec({dimensions})) {pgvector}.halfvec_ip_ops) "
                    f"WHERE dataset_id = {dataset} AND {pgvector}.vector_dims(embedding) = {dimensions}"
                )
        return [f"DROP INDEX CONCURRENTLY IF EXISTS {schema}.{name}" for name in valid.keys() - kept] + creations
