"""Large datasets, with "large" brought down to a size that is quick to write."""

import threading

import pytest

from reverie._store.postgres import vectors
from reverie._store.postgres.vectors import PgvectorIndex
from reverie.testing import HashEmbedder

pytestmark = pytest.mark.without_judge

SIZE = 400


@pytest.fixture(autouse=True)
def low_threshold(monkeypatch):
    monkeypatch.setattr(vectors, "EXACT_VECTORS", 100)


@pytest.fixture
def indexes(sql):
    """Call it, once the background work is done, for whether each HNSW index is valid."""

    def look():
        for thread in threading.enumerate():
            if thread.name == "reverie-indexes":
                thread.join()
        own = "indrelid IN (SELECT oid FROM pg_class WHERE relnamespace = current_schema()::regnamespace)"
        found = sql(f"SELECT indisvalid FROM pg_index WHERE {own} AND indexrelid::regclass::text ~ 'hnsw'")
        return [valid for (valid,) in found]

    return look


@pytest.fixture
def walks(monkeypatch):
    """How many records each search through an index found."""
    found, walk = [], PgvectorIndex._through_index

    def spy(*args):
        found.append(len(seqs := walk(*args)))
        return seqs

    monkeypatch.setattr(PgvectorIndex, "_through_index", spy)
    return found


def fill(memory):
    memory.remember_many(
        {"text": f"crate{n} shelf{n % 7} hall{n % 11}", "kind": "message", "metadata": {"n": n}} for n in range(SIZE)
    )


def nearest(memory, question, **options):
    return [match.metadata["n"] for match in memory.recall(question, method="vectors", **options)]


def test_a_search_is_exact_until_the_index_that_it_asks_for_is_ready(memory, indexes, walks):
    fill(memory)
    assert indexes() == []
    assert nearest(memory, "crate5 shelf5 hall5")[0] == 5
    assert (indexes(), walks) == ([True], [])
    assert nearest(memory, "crate5 shelf5 hall5")[0] == 5
    assert walks


def test_a_small_write_asks_for_the_index_and_a_read_only_handle_does_not(memory, open_memory, indexes):
    fill(memory)
    assert nearest(open_memory(read_only=True), "crate5 shelf5 hall5")[0] == 5
    assert indexes() == []
    memory.remember("One more.")
    assert indexes() == [True]


@pytest.mark.parametrize("kept", [3, 60, 150, SIZE])
def test_any_filter_fills_the_limit(memory, kept):
    fill(memory)
    memory.compact()
    found = nearest(memory, "crate399 shelf0", where={"n": {"$lt": kept}}, limit=120)
    assert len(set(found)) == min(kept, 120)
    assert max(found) < kept


def test_records_that_are_no_longer_current_take_no_places(memory, clock):
    memory.remember_many({"text": f"red apple {n}", "expires": "2030-06-02"} for n in range(SIZE))
    memory.remember_many({"text": f"pear {n}", "metadata": {"n": n}} for n in range(10))
    clock.advance(days=2)
    memory.compact()
    assert sorted(nearest(memory, "red apple")) == list(range(10))


def test_a_record_is_as_near_as_its_best_window_and_takes_one_place(memory, walks):
    fill(memory)
    memory.remember("anchor rope " * 60_000 + "sail mast " * 2_000, metadata={"n": -1})
    memory.compact()
    for question in ("anchor rope", "sail mast"):
        found = nearest(memory, question, limit=50)
        assert (found[0], len(set(found))) == (-1, 50)
    assert walks


def test_an_index_whose_build_failed_is_built_again(memory, indexes, sql):
    fill(memory)
    [(dataset,)] = sql("SELECT id FROM datasets")
    with pytest.raises(Exception, match="unique"):
        sql(f"CREATE UNIQUE INDEX CONCURRENTLY {vectors.index_name(dataset, 0)} ON vectors (dataset_id)")
    assert indexes() == [False]
    assert nearest(memory, "crate5 shelf5 hall5")[0] == 5
    assert indexes() == [True]


def test_an_index_goes_with_its_dataset(memory, indexes):
    fill(memory)
    memory.compact()
    memory.forget(dataset="main")
    assert indexes() == []


@pytest.mark.parametrize(("dimensions", "expected"), [(64, [True]), (vectors.MAX_DIMENSIONS + 1, [])])
def test_an_index_follows_a_change_of_embedder(memory, indexes, sql, dimensions, expected):
    fill(memory)
    memory.compact()
    memory.reembed(HashEmbedder(dimensions))
    indexes()
    assert sql(f"SELECT to_regclass('{vectors.index_name(1, 0)}')") == [(None,)]
    assert nearest(memory, "crate5 shelf5 hall5")[0] == 5
    assert indexes() == expected


def test_the_tables_can_be_partitioned_by_dataset(memory, indexes, walks, sql):
    for (table,) in sql(
        "SELECT table_name::text FROM information_schema.columns "
        "WHERE table_schema = current_schema() AND column_name = 'dataset_id'"
    ):
        sql(f"""
            ALTER TABLE {table} RENAME TO whole;
            CREATE TABLE {table} (LIKE whole INCLUDING ALL) PARTITION BY HASH (dataset_id);
            CREATE TABLE {table}_0 PARTITION OF {table} FOR VALUES WITH (MODULUS 2, REMAINDER 0);
            CREATE TABLE {table}_1 PARTITION OF {table} FOR VALUES WITH (MODULUS 2, REMAINDER 1);
            DROP TABLE whole
        """)
    fill(memory)
    memory.compact()
    assert nearest(memory, "crate5 shelf5 hall5")[0] == 5
    assert indexes() == [True]
    assert walks
    assert memory.forget(dataset="main") == SIZE
