from contextlib import ExitStack

import psycopg
import pytest

from reverie import Memory
from reverie._store.postgres.connection import parse
from reverie.testing import HashEmbedder


@pytest.fixture
def url(postgres_url):
    """In this folder the store is always on PostgreSQL."""
    return postgres_url


@pytest.fixture
def sql(url):
    """Call it with a statement, which runs in the store's schema, for its rows."""
    address = parse(url)
    with psycopg.connect(address.conninfo, autocommit=True) as connection:
        connection.execute(f"SET search_path = {address.schema}")

        def run(statement):
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

        yield run


@pytest.fixture(scope="session")
def own_server(start_postgres):
    """A server that a test may stop or reconfigure, which the one in REVERIE_TEST_POSTGRES is not."""
    return start_postgres()


@pytest.fixture
def connect():
    """Call it with any URL for a handle that is closed afterwards."""
    with ExitStack() as handles:
        yield lambda url, **options: handles.enter_context(Memory(url, embedder=HashEmbedder(), **options))
