"""The PostgreSQL backend: transactions, locks and upkeep.

Every setting is made for one transaction only, so a connection pooler can sit between Reverie and the server.
"""

import json
import time
import typing
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any
from uuid import uuid4

import psycopg
import sqlalchemy as sa
from sqlalchemy import BigInteger, ColumnElement, Connection, Executable, Table, Text
from sqlalchemy.dialects.postgresql import ARRAY, JSONB, insert
from sqlalchemy.exc import DBAPIError

from reverie._store import schema
from reverie._store.backend import ORDERINGS, Backend, Clause, Dialect, Transaction, label_id
from reverie._store.postgres import connection as pg
from reverie._store.postgres import vectors
from reverie._store.postgres.vectors import PgvectorIndex
from reverie._types import forks
from reverie._types.validation import Condition
from reverie.errors import StoreError, StoreUnavailable

#: A write of more vectors than this is treated as part of a bulk load. An index is far quicker to build afterwards.
_BULK_VECTORS = 200
#: Flags an exclusive transaction, which may be changing the embedder and so making the vector indexes stale.
_OUTDATES_INDEXES = "reverie_outdates_indexes"

_READ = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
#: A write is acknowledged only once it is on disk, whatever the server's default.
_WRITE = """
    BEGIN ISOLATION LEVEL READ COMMITTED;
    SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'
"""
_IN_SCHEMA = "FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = %s"
_COPY_TYPES = {
    "BigInteger": "int8",
    "Integer": "int4",
    "SmallInteger": "int2",
    "Boolean": "bool",
    "Double": "float8",
    "Text": "text",
    "LargeBinary": "bytea",  # Also a vector, which is encoded already.
}


class PostgresDialect(Dialect):
    """PostgreSQL's forms of the SQL that differs between databases, built on arrays and JSONB."""

    def one_of(self, column: ColumnElement[Any], parameter: str) -> Clause:
        item: Any = Text() if isinstance(column.type, Text) else column.type
        return column == sa.any_(sa.bindparam(parameter, type_=ARRAY(item, dimensions=1)))

    def contains_any(self, column: ColumnElement[str], wanted: Sequence[str]) -> Clause:
        return sa.cast(column, JSONB).bool_op("?|")(_texts(wanted))

    def satisfies(self, column: ColumnElement[str], condition: Condition) -> Clause:
        value: ColumnElement[Any] = sa.cast(column, JSONB)
        for key in condition.path:  # Key by key, because a path operator would take "0" for a list index.
            value = value.op("->", return_type=JSONB)(sa.literal(key, Text))
        operand, kind = json.loads(condition.operand), sa.func.jsonb_typeof(value)
        compare = ORDERINGS.get(condition.operator)
        if compare and isinstance(operand, str):
            text = value.op("#>>", return_type=Text)(_texts([])).self_group().collate("C")
            test = sa.and_(kind == "string", compare(text, sa.literal(operand, Text)))
        elif compare:
            test = sa.and_(kind == "number", compare(value, sa.cast(sa.literal(condition.operand, Text), JSONB)))
        else:
            wanted = operand if condition.operator == "$in" else [operand]
            test = value == sa.any_(sa.cast(_texts([json.dumps(item) for item in wanted]), ARRAY(JSONB)))
        return sa.func.coalesce(test, sa.false())

    def upsert(self, table: Table) -> Any:
        return insert(table)

    def pairs(self) -> tuple[ColumnElement[int], ColumnElement[int]]:
        lists = (sa.bindparam(name, type_=ARRAY(BigInteger, dimensions=1)) for name in ("firsts", "seconds"))
        pairs = sa.func.unnest(*lists).table_valued("a", "b").render_derived("pairs")
        return pairs.c.a, pairs.c.b


class Postgres(Backend):
    """A store in one schema of a PostgreSQL database."""

    dialect = PostgresDialect()
    vectors: PgvectorIndex

    def __init__(self, url: str, *, read_only: bool) -> None:
        self.address = address = pg.parse(url)
        self.indexes = vectors.IndexBuilder(address)
        self.vectors = PgvectorIndex(self._request_index)
        self._read_only = read_only
        self._schema = pg.quoted(address.schema)
        self._lock_id = label_id(f"reverie store {address.schema}")
        # Only our schema is on the path, so no name can fall through to someone else's table. Statements are short
        # index scans, so JIT compilation never pays.
        self._settings = (
            f"SET LOCAL search_path = {self._schema}, pg_temp; SET LOCAL lock_timeout = '{pg.BUSY_SECONDS}s'; "
            "SET LOCAL jit = off; SET LOCAL random_page_cost = 1.1"
        )
        self._engine = sa.create_engine(
            "postgresql+psycopg://",
            creator=lambda: pg.connect(address),
            pool_size=address.pool_size,
            max_overflow=0,
            pool_timeout=pg.BUSY_SECONDS,
            pool_use_lifo=True,
            use_native_hstore=False,
            hide_parameters=True,
        )
        forks.in_child(self, Postgres._after_fork)

    def __str__(self) -> str:
        return self.address.shown

    def _after_fork(self) -> None:
        """Forget the parent's connections, which a forked child must neither use nor close."""
        self._engine.dispose(close=False)
        self.indexes = vectors.IndexBuilder(self.address)

    def _begin(self, write: bool, *, again: bool = True) -> Connection:
        """Begin a transaction on a pooled connection, retrying once if the connection turns out to be dead."""
        connection = self._engine.connect()
        try:
            connection.exec_driver_sql(f"{_WRITE if write else _READ}; {self._settings}")
        except BaseException as error:
            connection.close()
            if again and isinstance(error, DBAPIError) and error.connection_invalidated:
                return self._begin(write, again=False)  # The pool has now dropped all its idle connections.
            raise
        return connection

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[Connection]:
        receipt, commit_error = uuid4(), None
        with pg.translated(self.address), self._begin(write) as connection:
            session = _session(connection)
            try:
                yield connection
                if write:
                    try:
                        pg.commit(session, receipt)
                    except psycopg.Error as error:
                        if not session.closed and error.diag.severity_nonlocalized == "ERROR":
                            raise  # The server answered, so it has rolled back.
                        commit_error = error
            finally:
                outdated = not connection.invalidated and connection.info.pop(_OUTDATES_INDEXES, False)
                if session.closed or commit_error:
                    connection.invalidate()
        if commit_error and not pg.was_committed(self.address, receipt):
            message = f"the connection to {self} broke, and nothing was written; try again"
            raise StoreUnavailable(message) from commit_error
        if outdated:
            self.indexes.start()

    def tables(self, connection: Connection) -> set[str]:
        session = _session(connection)
        query = f"SELECT relname {_IN_SCHEMA} AND relkind IN ('r', 'p') AND NOT relispartition"
        found = {name for (name,) in session.execute(query, [self.address.schema])}
        if "receipts" in found:
            self.vectors.pgvector = vectors.require(session, str(self))
            # This raises if the role may not use the schema.
            session.execute(f"SELECT FROM {self._schema}.receipts LIMIT 0")
        return found

    def create_tables(self, connection: Connection) -> None:
        session = _session(connection)
        if (encoding := session.info.parameter_status("server_encoding")) != "UTF8":
            raise StoreError(f"{self} has the encoding {encoding}; create a database with ENCODING 'UTF8'")
        # IF NOT EXISTS would need the right to create schemas even where this one has been made for us.
        if not session.execute("SELECT FROM pg_namespace WHERE nspname = %s", [self.address.schema]).rowcount:
            session.execute(f"CREATE SCHEMA {self._schema}")
        self.vectors.pgvector = vectors.install(session, str(self), self.address.schema)
        session.execute(f"CREATE TABLE {self._schema}.receipts ({pg.RECEIPT_COLUMNS})")
        session.execute(f"SET LOCAL search_path = {self._schema}, {self.vectors.pgvector}, pg_temp")
        for table in schema.metadata.tables.values():
            for index in table.indexes:
                index.dialect_options["postgresql"]["where"] = index.dialect_options["sqlite"]["where"]
        super().create_tables(connection)
        session.execute("; ".join([self._settings, *_statistics_settings()]))

    def lock_store(self, connection: Connection, *, exclusive: bool) -> None:
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock{'' if exclusive else '_shared'}({self._lock_id})")
        if exclusive and vectors.existing_indexes(_session(connection), self._schema):
            connection.info[_OUTDATES_INDEXES] = True

    def insert_rows(self, connection: Connection, table: Table, rows: Sequence[Sequence[object]]) -> None:
        statement, types = _copy_statement(table)
        with _session(connection).cursor() as cursor, cursor.copy(statement) as copy:
            copy.set_types(types)
            for row in rows:
                copy.write_row(row)
        if table is schema.vectors and len(rows) <= _BULK_VECTORS:
            dataset, serial = typing.cast(Sequence[int], rows[0][:2])
            if serial > vectors.EXACT_VECTORS + 1:
                self._request_index(dataset)

    def _request_index(self, dataset: int) -> None:
        if not self._read_only:
            self.indexes.request(dataset)

    def run_pairs(
        self, tx: Transaction, statement: Executable, dataset: int, firsts: list[int], seconds: list[int]
    ) -> None:
        tx.run(statement, dataset=dataset, firsts=firsts, seconds=seconds)

    def erase_text(self, tx: Transaction, table: Table, which: Clause, **parameters: object) -> None:
        tx.run(table.delete().where(which), **parameters)

    def finish_erasure(self, *, wait: bool) -> bool:
        """Start dropping the vector indexes of erased datasets. Deleted rows are left for vacuum to clear."""
        with self.transaction(write=False) as connection:
            if vectors.existing_indexes(_session(connection), self._schema):
                self.indexes.start()
        return True

    def compact(self) -> None:
        """Update the vector indexes and vacuum. FULL is not used, because it would lock out every other process."""
        with self.transaction(write=True) as connection:
            connection.exec_driver_sql(pg.SWEEP_RECEIPTS)
            tables = ", ".join(f"{self._schema}.{pg.quoted(name)}" for name in sorted(self.tables(connection)))
        while not self.indexes.update():
            time.sleep(0.2)
        with pg.translated(self.address), pg.connect(self.address) as session:
            session.execute(f"VACUUM (ANALYZE) {tables}")

    def size(self, connection: Connection) -> int:
        query = f"SELECT sum(pg_total_relation_size(pg_class.oid)) {_IN_SCHEMA} AND relkind = 'r'"
        return int(connection.exec_driver_sql(query, (self.address.schema,)).scalar_one())

    def close(self) -> None:
        self.indexes.wait()
        self._engine.dispose()


def _texts(items: Sequence[str]) -> ColumnElement[Any]:
    return sa.literal(list(items), ARRAY(Text))


def _session(connection: Connection) -> pg.Session:
    return typing.cast(pg.Session, connection.connection.driver_connection)


@cache
def _copy_statement(table: Table) -> tuple[str, list[str]]:
    """Return the binary COPY statement for `table`, and the types of its columns."""
    names = ", ".join(pg.quoted(column.name) for column in table.c)
    types = [_COPY_TYPES[type(column.type).__name__] for column in table.c]
    return f"COPY {pg.quoted(table.name)} ({names}) FROM STDIN (FORMAT BINARY)", types


def _statistics_settings() -> Iterator[str]:
    """Yield statements that stop table-wide statistics from misleading the planner about a single dataset.

    The planner would assume that a dataset newer than the last ANALYZE has one row, and join it in quadratic time.
    Among many small datasets, it would also assume that a list of `seq`s selects most of a large one.
    """
    for table in schema.metadata.tables.values():
        if "dataset_id" in table.c:
            yield f"ALTER TABLE {pg.quoted(table.name)} ALTER dataset_id SET STATISTICS 0"
        if "seq" in table.c:
            yield f"ALTER TABLE {pg.quoted(table.name)} ALTER seq SET (n_distinct = -1)"
