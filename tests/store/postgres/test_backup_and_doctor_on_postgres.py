"""What backup and doctor do where the store is not a file."""

import psycopg
import pytest

from reverie import InvalidInput


def test_backup_points_to_pg_dump(memory, tmp_path):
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
def test_doctor_finds_damage(memory, sql, damage, check):
    memory.remember("The kiln fires at dawn.")
    assert memory.doctor().ok
    sql(damage)
    assert check in [found.name for found in memory.doctor().checks if found.status == "failed"]


def test_doctor_finds_an_index_whose_build_failed(memory, sql):
    memory.remember("The kiln fires at dawn.")
    with pytest.raises(psycopg.errors.UniqueViolation):
        sql("CREATE UNIQUE INDEX CONCURRENTLY unfinished ON postings (dataset_id)")
    assert [found.name for found in memory.doctor().checks if found.status == "failed"] == ["integrity"]
