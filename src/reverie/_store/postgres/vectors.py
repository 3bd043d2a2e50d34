"""Finding pgvector, or installing it in the database."""

import re

from psycopg import errors

from reverie._store.postgres.server import Session, quoted
from reverie.errors import StoreError

#: The first release with iterative index scans.
_OLDEST = (0, 8)
_HOW = (
    "install pgvector 0.8 or newer on the server (the package postgresql-NN-pgvector, or the image pgvector/pgvector)"
)
_FIND = """
    SELECT nspname, extversion FROM pg_extension JOIN pg_namespace n ON n.oid = extnamespace WHERE extname = 'vector'
"""
#: Any number would do that other programs are unlikely to lock.
_INSTALLING = 0x7265766572696501


def find(session: Session, store: str) -> str | None:
    """The quoted name of the schema that holds pgvector's types and operators."""
    found = session.execute(_FIND).fetchone()
    if found is None:
        return None
    schema, version = found
    if tuple(map(int, re.findall(r"\d+", version))) < _OLDEST:
        raise StoreError(f"{store} has pgvector {version}; {_HOW}, then run ALTER EXTENSION vector UPDATE")
    return quoted(schema)


def require(session: Session, store: str) -> str:
    if schema := find(session, store):
        return schema
    raise StoreError(f"{store} lacks the pgvector extension; {_HOW}, then run CREATE EXTENSION vector as a superuser")


def install(session: Session, store: str, own_schema: str) -> str:
    """It goes in `public` if there is one, so that dropping this store cannot take another's vectors with it."""
    if schema := find(session, store):
        return schema
    session.execute(f"SELECT pg_advisory_xact_lock({_INSTALLING})")
    if session.execute("SELECT FROM pg_available_extensions WHERE name = 'vector'").rowcount:
        home = "public" if session.execute("SELECT FROM pg_namespace WHERE nspname = 'public'").rowcount else own_schema
        try:
            session.execute(f"CREATE EXTENSION IF NOT EXISTS vector SCHEMA {quoted(home)}")
        except errors.InsufficientPrivilege as error:
            advice = "have a superuser run CREATE EXTENSION vector in that database"
            raise StoreError(f"{store} lacks the pgvector extension and this role may not add it; {advice}") from error
    return require(session, store)
