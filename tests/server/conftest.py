import pytest

from reverie import Memory
from reverie.testing import HashEmbedder


@pytest.fixture
def sqlite_store(tmp_path, clock):
    """For what does not depend on the database."""
    with Memory(tmp_path / "store.db", embedder=HashEmbedder(), clock=clock) as memory:
        yield memory


@pytest.fixture(params=["sqlite", "postgres"])
def store_url(request, tmp_path):
    return request.getfixturevalue("postgres_url") if request.param == "postgres" else str(tmp_path / "store.db")


@pytest.fixture
def store(store_url, clock):
    with Memory(store_url, embedder=HashEmbedder(), clock=clock) as memory:
        yield memory
