"""The `attempts` and `replies` tables: writes that were made under an idempotency key, and their replies."""

import secrets
from typing import NamedTuple

from sqlalchemy import and_, bindparam, select, true

from reverie._store.backend import DAY, Clause, Transaction
from reverie._store.schema import attempts, replies

#: A key is kept for at least this long.
_KEPT = DAY
#: One write in this many clears out older attempts.
_SWEEP_EVERY = 32

_OWN_REPLY = and_(replies.c.dataset_id == attempts.c.home, replies.c.serial == attempts.c.reply)
_FIND = (
    select(attempts.c.digest, attempts.c.bare, replies.c.text)
    .select_from(attempts.outerjoin(replies, _OWN_REPLY))
    .where(attempts.c.id == bindparam("id"))
)


class Attempt(NamedTuple):
    """A write that was made with an idempotency key: the hash of its request, and the response to give a retry."""

    digest: bytes
    #: None if the reply was erased or never stored.
    reply: str | None


def find(tx: Transaction, id: bytes) -> Attempt | None:
    rows = tx.rows(_FIND, id=id)
    return Attempt(rows[0].digest, rows[0].text or rows[0].bare) if rows else None


def add(tx: Transaction, id: bytes, digest: bytes, bare: str | None, full: tuple[int, str] | None) -> bool:
    """Store a write's idempotency key and response. Return False if another transaction stored the key first.

    `bare` is the response without any record's text. `full` is the id of a locked dataset and the full response, which
    is erased when any record of that dataset is.
    """
    home, serial = (full[0], secrets.randbits(63)) if full else (None, None)
    insert = tx.dialect.upsert(attempts).on_conflict_do_nothing().returning(attempts.c.at)
    if not tx.run(insert, id=id, digest=digest, at=tx.now, bare=bare, home=home, reply=serial).all():
        return False
    if full:
        tx.run(replies.insert(), dataset_id=home, serial=serial, text=full[1])
    if id[0] % _SWEEP_EVERY == 0:
        _sweep(tx)
    return True


def erase_replies(tx: Transaction, *, everywhere: bool) -> None:
    """Erase the responses kept for retries, which may quote erased text, in the locked datasets or `everywhere`.

    The idempotency keys stay, so that a late retry does not write an erased record again.
    """
    _erase(tx, true() if everywhere else attempts.c.home.in_(tx.locked))


def _erase(tx: Transaction, which: Clause) -> None:
    for home in tx.column(select(attempts.c.home).where(attempts.c.home.is_not(None), which).distinct()):
        chosen = (attempts.c.home == home) & which
        theirs = replies.c.serial.in_(select(attempts.c.reply).where(chosen))
        tx.backend.erase_text(tx, replies, (replies.c.dataset_id == home) & theirs)
        tx.run(attempts.update().where(chosen).values(home=None, reply=None))


def _sweep(tx: Transaction) -> None:
    """Delete expired idempotency keys, skipping any that would mean waiting for another writer's lock."""
    old = attempts.c.at < tx.now - _KEPT
    _erase(tx, old & attempts.c.home.in_(tx.locked))
    free = select(attempts.c.id).where(attempts.c.home.is_(None), old).with_for_update(skip_locked=True)
    tx.run(attempts.delete().where(attempts.c.id.in_(free)))
