from contextlib import contextmanager

import pytest

from reverie._store import schema
from reverie._store.backend import DatasetRow, Transaction, micros
from reverie._store.selection import Search, Selection
from reverie._store.sqlite.backend import SQLite


@pytest.fixture
def path(tmp_path):
    folder = tmp_path / "store"
    folder.mkdir()
    return folder / "store.db"


@pytest.fixture
def url(path):
    """In this folder the store is always a file."""
    return str(path)


@pytest.fixture
def searching(path, memory, clock):
    """Call it with `Selection`'s keywords for a search of the only dataset, as another process would make it."""
    backend = SQLite(path, read_only=True)

    @contextmanager
    def search(scope="/", **narrowing):
        with backend.transaction(write=False) as connection:
            tx = Transaction(backend, connection, lambda: micros(clock()))
            (row,) = tx.rows(schema.datasets.select())
            yield Search(tx, DatasetRow(*row), Selection(None, scope, "current", **narrowing))

    yield search
    backend.close()
