"""Reads that must not slow down as a dataset grows. SQLite plans without statistics, so a small store shows it."""

import math
import sqlite3
from contextlib import closing

import pytest
from sqlalchemy import Engine, event

from reverie._store import backend


@pytest.fixture
def plans(url, monkeypatch):
    """Call it with a function for how SQLite reaches `records` in each of its queries, as (SQL, step)."""
    monkeypatch.setattr(backend, "WORTH_COMPILING", math.inf)  # So that SQLAlchemy sees every query.

    def plans(read):
        queries = []

        def note(connection, cursor, statement, parameters, context, many):
            if statement.startswith("SELECT"):
                queries.append((statement, parameters))

        event.listen(Engine, "before_cursor_execute", note)
        try:
            read()
        finally:
            event.remove(Engine, "before_cursor_execute", note)
        with closing(sqlite3.connect(url)) as file:
            steps = [
                (sql, row[3]) for sql, values in queries for row in file.execute(f"EXPLAIN QUERY PLAN {sql}", values)
            ]
        return [(sql, step) for sql, step in steps if " records " in step]

    return plans


def test_a_scoped_recall_checks_its_candidates_without_reading_the_scope(memory, plans):
    memory.remember("The kettle is blue.", scope="/kitchen")
    steps = [step for sql, step in plans(lambda: memory.recall("kettle", scope="/kitchen")) if "records.seq IN" in sql]
    assert steps
    assert all("seq=?" in step for step in steps)


def test_a_key_is_found_without_reading_the_dataset(memory, plans):
    memory.remember("The kettle is blue.", key="kettle")
    steps = [step for _, step in plans(lambda: memory.get(key="kettle"))]
    assert steps
    assert not any(step.endswith("(dataset_id=?)") for step in steps)


def test_a_write_reads_nothing_like_the_whole_dataset(memory, plans):
    memory.remember("The kettle is blue.", key="kettle")
    memory.remember("The kettle is red.", key="kettle", origin="agent")
    memory.remember("The kettle holds 2 litres.")

    def write():
        memory.remember("The kettle is green.", key="kettle")
        memory.remember("The kettle holds 3 litres.")

    steps = [step for _, step in plans(write)]
    assert any("records_beside_key" in step for step in steps)
    assert [step for step in steps if step.endswith("PRIMARY KEY (dataset_id=?)")] == []
