"""What backup and doctor do where the store is not a file."""

from uuid import uuid4

import psycopg
import pytest

from reverie import InvalidInput, Memory
from reverie.testing import HashEmbedder


@pytest.fixture
def opened(postgres_database):
    """A store with a record in it, and a connection whose search path leads to its tables."""
    schema = f"test_{uuid4().hex}"
    url = f"{postgres_database}{'&' if '?' in postgres_database else '?'}schema={schema}"
    with psycopg.connect(postgres_database, autocommit=True) as connection:
        with Memory(url, embedder=HashEmbedder()) as memory:
            memory.remember("The kiln fires at dawn.")
            connection.execute(f"SET search_path = {schema}")
            yield memory, connection
        connection.execute(f"DROP SCHEMA {schema} CASCADE")


def test_backup_points_to_pg_dump(opened, tmp_path):
    memory, _ = opened
    with pytest.raises(InvalidInput, match="pg_dump"):
        memory.backup(tmp_path / "copy.db")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("damage", "check"),
    [
        ("DROP INDEX records_by_slot", "schema"),
        ("UPDATE datasets SET records = 9", "counters"),
        ("DELETE FROM contents", "contents"),
        ("UPDATE postings SET seq = 77", "keywords"),
        ("DELETE FROM vectors", "vectors"),
    ],
)
def test_doctor_finds_damage(opened, damage, check):
    memory, connection = opened
    assert memory.doctor().ok
    connection.execute(damage)
    assert check in [found.name for found in memory.doctor().checks if found.status == "failed"]


def test_doctor_finds_an_index_whose_build_failed(opened):
    memory, connection = opened
    with pytest.raises(psycopg.errors.UniqueViolation):
        connection.execute("CREATE UNIQUE INDEX CONCURRENTLY unfinished ON postings (dataset_id)")
    assert [found.name for found in memory.doctor().checks if found.status == "failed"] == ["integrity"]
