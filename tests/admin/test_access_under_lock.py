"""On PostgreSQL a writer can find its right, wait for the dataset's lock, and have lost the right by then."""

import time
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import psycopg
import pytest

from reverie import Memory, NotFound, PermissionDenied
from reverie.testing import HashEmbedder

CHANGES = {
    "remember": lambda ben, old: ben.remember("New", dataset="acme"),
    "update": lambda ben, old: ben.update(ben.history(old)[-1].id, text="New"),
    "restore": lambda ben, old: ben.restore(old),
    "forget": lambda ben, old: ben.forget(old),
    "grant": lambda ben, old: ben.access.grant("cy", "acme", "read"),
}
WAITING = "SELECT 1 FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY(pg_blocking_pids(pid))"


@pytest.mark.parametrize("change", CHANGES)
def test_a_right_lost_while_waiting_for_the_lock_is_not_used(postgres_database, change):
    schema = f"test_{uuid4().hex}"
    url = f"{postgres_database}{'&' if '?' in postgres_database else '?'}schema={schema}"
    with Memory(url, embedder=HashEmbedder()) as memory, ThreadPoolExecutor(1) as pool:
        old, _ = (memory.remember(text, dataset="acme", key="k").id for text in ("First", "Second"))
        memory.access.grant("ben", "acme", ["read", "write", "delete", "share"])
        before = memory.history(old)

        with psycopg.connect(postgres_database) as revoker:  # A revocation that has not committed yet.
            revoker.execute(f"SELECT 1 FROM {schema}.datasets FOR UPDATE")
            revoker.execute(f"DELETE FROM {schema}.grants")
            attempt = pool.submit(CHANGES[change], memory.view(user="ben"), old)
            while not attempt.done() and not revoker.execute(WAITING).fetchall():
                time.sleep(0.01)

        refusal, after = attempt.exception(), (list(memory.list(dataset="acme", status="all")), memory.access.users())
    with psycopg.connect(postgres_database) as connection:
        connection.execute(f"DROP SCHEMA {schema} CASCADE")
    assert isinstance(refusal, NotFound | PermissionDenied)
    assert after == (before, ["ben"])
