import pytest


@pytest.fixture
def path(tmp_path):
    folder = tmp_path / "store"
    folder.mkdir()
    return folder / "store.db"


@pytest.fixture
def url(path):
    """In this folder the store is always a file."""
    return str(path)
