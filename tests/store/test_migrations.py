"""Bringing a store up to a newer format, on each database."""

from contextlib import contextmanager

import pytest
from sqlalchemy import Column, Integer, NullPool, create_engine, inspect

from reverie import StoreError
from reverie._store import migrations

NEXT = migrations.latest() + 1


@contextmanager
def connected(url):
    if "://" in url:
        database, schema = url.rsplit("schema=", 1)
        engine = create_engine("postgresql+psycopg://" + database[:-1].partition("://")[2], poolclass=NullPool)
    else:
        engine, schema = create_engine(f"sqlite:///{url}", poolclass=NullPool), None
    with engine.begin() as connection:
        if schema:
            connection.exec_driver_sql(f"CREATE SCHEMA IF NOT EXISTS {schema}; SET LOCAL search_path = {schema}")
        yield connection


def rows(url, query):
    with connected(url) as connection:
        return [tuple(row) for row in connection.exec_driver_sql(query)]


def layout(url):
    with connected(url) as connection:
        database = inspect(connection)
        tables = database.get_table_names()
        return {name: list(connection.exec_driver_sql(f"SELECT * FROM {name} LIMIT 0").keys()) for name in tables}


def test_a_step_is_applied_once_by_racing_processes(url, memory, children):
    memory.remember("Written in the old format.")
    code = """
        from sqlalchemy import Column, Integer
        from reverie._store import migrations

        def step(operations):
            operations.add_column("records", Column("added", Integer, server_default="0"))
            operations.execute("UPDATE records SET added = added + 1")

        migrations.STEPS[migrations.latest() + 1] = step
        together()
        with Memory(sys.argv[1], embedder=HashEmbedder()) as memory:
            print(memory.stats().format, memory.stats().records)
    """
    assert children.race(4, code, url) == [f"{NEXT} 1"] * 4
    assert rows(url, "SELECT added FROM records") == [(1,)]
    assert rows(url, "SELECT version FROM migrations ORDER BY version") == [(NEXT - 1,), (NEXT,)]


def test_a_step_that_fails_is_rolled_back_with_its_ledger_row(url, memory, open_memory, monkeypatch):
    memory.remember("Written in the old format.")
    before = layout(url)
    steps = {
        NEXT: lambda operations: operations.add_column("records", Column("added", Integer)),
        NEXT + 1: lambda operations: operations.execute("UPDATE absent SET value = 1"),
    }
    with monkeypatch.context() as patch:
        patch.setattr(migrations, "STEPS", migrations.STEPS | steps)
        with pytest.raises(StoreError, match="absent"):
            open_memory()
    assert layout(url) == before
    assert rows(url, "SELECT version FROM migrations") == [(NEXT - 1,)]
    assert open_memory().stats().records == 1


def test_a_read_only_handle_does_not_migrate(memory, open_memory, monkeypatch):
    monkeypatch.setitem(migrations.STEPS, NEXT, lambda operations: None)
    with pytest.raises(StoreError, match="older format"):
        open_memory(read_only=True)


def test_a_newer_format_is_refused(url, memory, open_memory):
    with connected(url) as connection:
        connection.exec_driver_sql(f"INSERT INTO migrations VALUES ({NEXT}, 0)")
    with pytest.raises(StoreError, match="upgrade Reverie"):
        open_memory()


@pytest.mark.parametrize("columns", ["name TEXT", "version INTEGER", "version INTEGER, applied_at BIGINT"])
def test_another_programs_tables_with_our_names_are_refused_untouched(url, open_memory, columns):
    with connected(url) as connection:
        for table in ("migrations", "settings", "datasets", "records", "postings"):
            connection.exec_driver_sql(f"CREATE TABLE {table} ({columns})")
        if "applied_at" not in columns:
            connection.exec_driver_sql("INSERT INTO migrations VALUES ('1')")
    before = layout(url)
    with pytest.raises(StoreError, match="not a Reverie store"):
        open_memory()
    assert layout(url) == before
