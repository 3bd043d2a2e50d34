"""Copying a store's file, and finding damage in it."""

import sqlite3
import threading
from contextlib import closing

import pytest

from reverie import InvalidInput, Memory, StoreError
from reverie.testing import HashEmbedder


@pytest.fixture
def file(tmp_path):
    with Memory(tmp_path / "store.db", embedder=HashEmbedder()) as memory:
        memory.remember("The kiln fires at dawn.", key="kiln")
        memory.remember("The kiln fires at dusk.", key="kiln")
        memory.remember("Gate C is shut.")
        memory.forget(memory.remember("Soon forgotten.").id)
    return tmp_path / "store.db"


def faults(file):
    with Memory(file, read_only=True) as memory:
        health = memory.doctor()
    found = {check.name: check for check in health.checks if check.status != "ok"}
    assert all(check.advice for check in found.values())
    assert health.ok == all(check.status == "warning" for check in found.values())
    return found


def test_a_backup_taken_during_writes_is_one_sound_private_file(file, tmp_path):
    stop, copies = threading.Event(), [tmp_path / f"copy{number}.db" for number in range(3)]
    with Memory(file) as memory:

        def write():
            while not stop.is_set():
                memory.remember_many(["One.", "Two."], kind="message")

        memory.remember("Only in the log so far.")
        writer = threading.Thread(target=write)
        writer.start()
        try:
            sizes = [memory.backup(copy) for copy in copies]
        finally:
            stop.set()
            writer.join()
    for copy, size in zip(copies, sizes, strict=True):
        assert (copy.stat().st_size, copy.stat().st_mode & 0o777) == (size, 0o600)
        assert faults(copy) == {}
        with Memory(copy, read_only=True) as backup:
            assert backup.recall("log")[0].text == "Only in the log so far."
            assert backup.stats().records % 2 == 0
    assert sorted(tmp_path.glob("*copy*")) == copies


def test_a_backup_replaces_a_file_only_when_asked(file, tmp_path):
    copy = tmp_path / "copy.db"
    copy.write_text("precious")
    with Memory(file) as memory:
        with pytest.raises(InvalidInput, match="already exists"):
            memory.backup(copy)
        assert copy.read_text() == "precious"
        memory.backup(copy, overwrite=True)
        with Memory(copy), pytest.raises(InvalidInput, match="in use"):
            memory.backup(copy, overwrite=True)
        with pytest.raises(StoreError, match="No such file"):
            memory.backup(tmp_path / "missing" / "copy.db")


def test_nothing_is_written_over_a_store(file, tmp_path):
    (tmp_path / "soft").symlink_to(file)
    (tmp_path / "hard").hardlink_to(file)
    with Memory(file) as memory:
        for name in "store.db", "store.db-wal", "store.db-journal", "soft", "hard":
            for call in memory.export, memory.load, lambda path: memory.backup(path, overwrite=True):
                with pytest.raises(InvalidInput, match="the store itself"):
                    call(tmp_path / name)
        memory.backup(tmp_path / "other.db")
        with pytest.raises(InvalidInput, match="is a SQLite database"):
            memory.export(tmp_path / "other.db")
    assert faults(file) == {}


@pytest.mark.parametrize(
    ("damage", "check"),
    [
        ("DROP INDEX records_by_slot", "schema"),
        ("DROP TABLE members", "schema"),
        ("DROP TABLE terms", "keywords"),
        ("UPDATE datasets SET records = 9", "counters"),
        ("UPDATE datasets SET length = 0", "counters"),
        ("UPDATE datasets SET last_seq = 1", "counters"),
        ("DELETE FROM contents WHERE seq = 3", "contents"),
        ("DELETE FROM records WHERE seq = 3", "contents"),
        ("DELETE FROM datasets", "contents"),
        ("DELETE FROM postings WHERE seq = 3", "keywords"),
        ("UPDATE postings SET seq = 77 WHERE seq = 3", "keywords"),
        ("UPDATE terms SET records = records + 1", "keywords"),
        ("UPDATE links SET target = 77", "links"),
        ("UPDATE records SET until = NULL", "links"),
        ("DELETE FROM vectors WHERE seq = 3", "vectors"),
        ("UPDATE vectors SET seq = 77 WHERE seq = 3", "vectors"),
        ("UPDATE vectors SET embedding = x'00' WHERE seq = 3", "vectors"),
        ("INSERT INTO settings VALUES ('erasure_due', '\"mark\"')", "pending"),
        (
            "UPDATE settings SET value = json_set(value, '$.spec', './no/such/model') WHERE name = 'embedder'",
            "embedder",
        ),
    ],
)
def test_each_check_can_fail(file, damage, check):
    with closing(sqlite3.connect(file)) as database, database:
        database.execute(damage)
    assert check in faults(file)


def test_a_damaged_page_is_reported_and_is_not_backed_up(file, tmp_path):
    with closing(sqlite3.connect(file)) as database:
        [(page, size)] = database.execute(
            "SELECT rootpage, page_size FROM sqlite_master, pragma_page_size WHERE name = 'records_by_scope'"
        )
    with file.open("r+b") as raw:
        raw.seek((page - 1) * size)
        raw.write(b"\xff" * size)
    assert "integrity" in faults(file)
    with Memory(file) as memory, pytest.raises(StoreError, match=r"damaged|malformed"):
        memory.backup(tmp_path / "copy.db")
    assert [found.name for found in tmp_path.iterdir()] == ["store.db"]
