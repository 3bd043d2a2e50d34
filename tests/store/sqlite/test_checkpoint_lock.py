"""A checkpoint never overlaps a write, which before SQLite 3.51.3 could lose a commit."""

import sqlite3

import pytest

from reverie._store.sqlite import backend as backend_sqlite
from reverie._store.sqlite.backend import SQLite


@pytest.fixture
def checkpoints(monkeypatch):
    """The checkpoints that connections opened from now on have started."""
    started, connect = [], sqlite3.connect

    def traced(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_trace_callback(lambda sql: started.append(sql) if "wal_checkpoint" in sql else None)
        return connection

    monkeypatch.setattr(sqlite3, "connect", traced)
    return started


HOLDER = """
    from pathlib import Path
    from reverie._store.sqlite.backend import SQLite
    with SQLite(Path(sys.argv[1]), read_only=False).transaction(write=True) as connection:
        # As during the automatic checkpoint after a commit, SQLite's own lock is free.
        connection.connection.dbapi_connection.commit()
        print("holding")
        sys.stdin.readline()
"""


def test_no_checkpoint_or_write_starts_until_another_process_has_finished(
    memory, path, children, checkpoints, monkeypatch
):
    holder, backend = children.start(HOLDER, path), SQLite(path, read_only=False)
    assert holder.stdout.readline() == "holding\n"
    monkeypatch.setattr(backend_sqlite, "BUSY_SECONDS", 0.05)
    assert (backend.finish_erasure(wait=False), checkpoints) == (False, [])
    with pytest.raises(backend_sqlite.StoreUnavailable):
        memory.remember("Too early")

    holder.kill()
    holder.wait()
    assert (backend.finish_erasure(wait=False), len(checkpoints)) == (True, 1)
    assert memory.remember("In time").outcome == "added"
    backend.close()


def test_no_checkpoint_starts_during_a_write_in_this_process(memory, path, checkpoints):
    one, other = SQLite(path, read_only=False), SQLite(path, read_only=False)
    with one.transaction(write=True):
        assert (one.finish_erasure(wait=False), other.finish_erasure(wait=False), checkpoints) == (False, False, [])
    one.close()
    other.close()
