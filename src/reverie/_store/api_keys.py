"""API keys, of which only hashes are kept."""

from sqlalchemy import Executable, bindparam, select, true

from reverie._protocol.keys import ApiKey
from reverie._store.backend import Transaction
from reverie._store.schema import api_keys, instant

_ALL = select(api_keys).order_by(api_keys.c.created_at, api_keys.c.id)
_WITH_ID = _ALL.where(api_keys.c.id == bindparam("id"))
_WITH_DIGEST = _WITH_ID.where(api_keys.c.digest == bindparam("digest"))


def _keys(tx: Transaction, query: Executable, **parameters: object) -> list[ApiKey]:
    return [
        ApiKey(
            id=row.id, user=row.user_name, name=row.name, read_only=row.read_only, created_at=instant(row.created_at)
        )
        for row in tx.rows(query, **parameters)
    ]


def add(tx: Transaction, id: str, digest: bytes, user: str, name: str | None, read_only: bool) -> None:
    tx.insert(api_keys, [(id, digest, user, name, read_only, tx.now)])


def listed(tx: Transaction, user: str | None) -> list[ApiKey]:
    return _keys(tx, _ALL.where(true() if user is None else api_keys.c.user_name == user))


def with_id(tx: Transaction, id: str) -> ApiKey | None:
    return next(iter(_keys(tx, _WITH_ID, id=id)), None)


def with_digest(tx: Transaction, id: str, digest: bytes) -> ApiKey | None:
    return next(iter(_keys(tx, _WITH_DIGEST, id=id, digest=digest)), None)


def remove(tx: Transaction, id: str) -> None:
    tx.run(api_keys.delete().where(api_keys.c.id == id))


def remove_all(tx: Transaction, user: str) -> None:
    tx.run(api_keys.delete().where(api_keys.c.user_name == user))
