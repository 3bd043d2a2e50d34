"""Everywhere that a caller's memories can be."""

from sqlalchemy import and_, not_, or_

from reverie._protocol.base import Caller
from reverie._store import access, datasets, schema
from reverie._store.backend import DatasetRow, Transaction


def recallable(tx: Transaction, caller: Caller) -> list[DatasetRow]:
    """The datasets that the caller may read, and their own sessions. Even admin cannot recall from another's."""
    nameable = or_(not_(schema.datasets.c.is_session), schema.datasets.c.owner == caller.user)
    return datasets.matching(tx, and_(access.readable(tx, caller), nameable))
