"""The few values that belong to the whole store."""

import json
from typing import Any, Literal

from sqlalchemy import bindparam, select

from reverie._store.backend import Prepared, Transaction
from reverie._store.schema import settings, to_json

Setting = Literal["embedder", "erasure_due", "llm_limit"]

_GET = Prepared(select(settings.c.value).where(settings.c.name == bindparam("name")))


def get(tx: Transaction, name: Setting) -> Any:
    found = tx.column(_GET, name=name)
    return json.loads(found[0]) if found else None


def put(tx: Transaction, name: Setting, value: object, *, replace: bool = True) -> None:
    insert = tx.dialect.upsert(settings).values(name=name, value=to_json(value))
    if replace:
        tx.run(insert.on_conflict_do_update(index_elements=["name"], set_={"value": insert.excluded.value}))
    else:
        tx.run(insert.on_conflict_do_nothing())


def drop(tx: Transaction, name: Setting, value: object) -> None:
    """Remove a setting, unless someone has since given it another value."""
    tx.run(settings.delete().where(settings.c.name == name, settings.c.value == to_json(value)))
