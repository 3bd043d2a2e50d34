"""The migration from format 1, on stores that the release wrote, on each database."""

import shutil
import signal
import sqlite3
from contextlib import closing

import psycopg
import pytest
from format_1_defaults import LONG_NOTE, POSTGRES, SCHEMA, SQLITE
from sample_store import CHAT, NOW, opened
from test_saved_formats import check_access, check_state

from reverie import Memory, StoreError
from reverie.testing import Clock, HashEmbedder


@pytest.fixture
def old_url(url, back_end):
    if back_end == "sqlite":
        return shutil.copy(SQLITE, url)
    database, schema = url.rsplit("schema=", 1)
    with psycopg.connect(database[:-1]) as connection:
        connection.execute("SELECT pg_advisory_xact_lock(0x7265766572696501); CREATE EXTENSION IF NOT EXISTS vector")
        connection.execute(POSTGRES.read_text(encoding="utf-8").replace(SCHEMA, schema))
    return url


def check_sample(memory):
    assert memory.stats().format == 2
    assert [record.text for record in memory.history(memory.get(key="office").id)] == [
        "The office is on floor 3.",
        "The office is on floor 8.",
    ]
    for method in ("keywords", "vectors"):
        assert memory.recall("gateway listens port", method=method)[0].citation.startswith("ports.md, Gateway")
    assert memory.remember("The ferry leaves at 09:00.", scope="/ferry").outcome == "duplicate"
    check_state(memory)
    check_access(memory)
    assert [check for check in memory.doctor().checks if check.status != "ok"] == []


def test_what_the_old_defaults_did_is_put_right(old_url):
    clock = Clock(NOW)
    with Memory(old_url, embedder=HashEmbedder(), clock=clock) as memory:
        check_sample(memory)
        shop = memory.view(dataset="shop")
        acme = shop.view(scope="/customers/acme")
        assert [record.text for record in acme.list(status="all")] == ["Acme ships in spring."]
        assert len([record for record in shop.list(kinds=["fact"]) if record.text.startswith("Internal")]) == 4
        assert not any("441" in record.text for record in shop.list(kinds=["summary"]))
        assert [record.text for record in shop.list(key="price")] == ["A ticket costs 10 euros."]
        details = {"speaker": "Oda", "metadata": {"a": 1.5, "b": "é"}, "categories": ["flour", "mill"], "title": "Mill"}
        assert shop.remember(LONG_NOTE, **details).outcome == "duplicate"
        assert shop.remember(LONG_NOTE, **details | {"speaker": "Ulf"}).outcome == "added"

        clock.advance(days=300)
        assert [memory.session(id).messages() for id in ("call", "for-a-year")] == [CHAT, CHAT]
        assert list(memory.list(session="notes")) == []
        clock.advance(days=100)
        assert [memory.session(id).messages() for id in ("call", "for-a-year")] == [CHAT, []]


@pytest.mark.reads_chats
def test_improve_reads_the_chats_that_were_stored(tmp_path):
    file = shutil.copy(SQLITE, tmp_path)
    with closing(sqlite3.connect(file)) as database, database:
        shop = "dataset_id = (SELECT id FROM datasets WHERE name = 'shop')"
        turn = f"{shop} AND seq = (SELECT seq FROM contents WHERE {shop} AND text = 'Acme ships in spring.')"
        database.execute(f"UPDATE records SET kind = 'message', slot = NULL WHERE {turn}")
        database.execute(f"UPDATE contents SET text = 'I have two greyhounds.' WHERE {turn}")
    with Memory(file, embedder=HashEmbedder(), clock=Clock(NOW), dataset="shop") as memory:
        memory.improve()
        assert "greyhounds" in memory.profile(scope="/customers/acme").text


def test_it_survives_a_kill_at_any_point(old_url, children):
    """One store is killed after its first changes, half-way and just before the commit, and is then opened."""
    code = """
        import os, signal
        from sqlalchemy import Engine, event

        @event.listens_for(Engine, "after_cursor_execute")
        def kill(connection, cursor, statement, *_):
            if sys.argv[2] in statement:
                os.kill(os.getpid(), signal.SIGKILL)

        from reverie._store.backend import Transaction
        insert = Transaction.insert
        Transaction.insert = lambda tx, table, rows: (insert(tx, table, rows), kill(None, None, f"into {table.name}"))
        Memory(sys.argv[1], embedder=HashEmbedder(), clock=Clock(sys.argv[3]))
    """
    for statement in ("CREATE INDEX records_private", "UPDATE records SET slot", "into migrations"):
        assert children.start(code, old_url, statement, NOW).wait() == -signal.SIGKILL
        with pytest.raises(StoreError, match="older format 1"):
            Memory(old_url, read_only=True)
    with opened(old_url) as memory:
        check_sample(memory)


@pytest.mark.parametrize("back_end", ["postgres"])
def test_on_postgres_it_gives_the_tables_of_a_new_store(old_url, new_url):
    def layout(url):
        opened(url).close()
        database, schema = url.rsplit("schema=", 1)
        columns = (
            "SELECT table_name, column_name, udt_name, is_nullable, collation_name, column_default "
            "FROM information_schema.columns WHERE table_schema = %s"
        )
        with psycopg.connect(database[:-1]) as connection:
            found = [*connection.execute(columns, [schema])]
            found += connection.execute("SELECT indexdef FROM pg_indexes WHERE schemaname = %s", [schema])
        return {str(row).replace(schema, "") for row in found}

    assert layout(old_url) == layout(new_url())
