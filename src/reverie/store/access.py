"""Which datasets a caller may use, and which one a name or an id means."""

from collections.abc import Sequence
from difflib import get_close_matches
from typing import Literal

from sqlalchemy import and_, not_, or_, select, true

from reverie.errors import NotFound, PermissionDenied
from reverie.requests import Caller
from reverie.store import datasets, rows
from reverie.store import schema as s
from reverie.store.backend import DatasetRow, Test, Transaction
from reverie.store.rows import Stored
from reverie.store.selection import Selection

Right = Literal["read", "write", "delete", "share"]


def find(tx: Transaction, caller: Caller, name: str | None, right: Right) -> DatasetRow | None:
    """The dataset that a name means to the caller, if there is one."""
    owner, _, bare = caller.dataset_for(name).rpartition("/")
    if owner not in ("", caller.user) and not caller.is_admin:
        return None
    return datasets.named(tx, owner or caller.user, bare)


def require(tx: Transaction, caller: Caller, name: str | None, right: Right) -> DatasetRow | None:
    """As `find`, but only the handle's own dataset may be missing."""
    found = find(tx, caller, name, right)
    if found is None and name not in (None, caller.dataset):
        raise _unknown(tx, caller, caller.dataset_for(name))
    return found


def for_writing(tx: Transaction, caller: Caller, name: str | None) -> tuple[str, str]:
    """The owner and name of the dataset that a write goes to, which may not exist yet."""
    owner, _, bare = caller.dataset_for(name).rpartition("/")
    if owner not in ("", caller.user) and not caller.is_admin:
        raise _unknown(tx, caller, f"{owner}/{bare}")
    return owner or caller.user, bare


def _unknown(tx: Transaction, caller: Caller, name: str) -> NotFound:
    known = datasets.matching(tx, and_(readable(tx, caller), not_(s.datasets.c.is_session)), limit=5_000)
    names = [row.name if row.owner == caller.user else f"{row.owner}/{row.name}" for row in known]
    near = get_close_matches(name, names, n=3, cutoff=0.5)
    hint = f"; did you mean {' or '.join(map(repr, near))}?" if near else ""
    return NotFound(f"there is no dataset {name!r} that you can use{hint}")


def session(tx: Transaction, caller: Caller, name: str) -> DatasetRow | None:
    return datasets.named(tx, caller.user, name, is_session=True)


def readable(tx: Transaction, caller: Caller) -> Test:
    """The condition on `datasets` for all that the caller can read, their sessions included."""
    c = s.datasets.c
    if caller.confined:
        own = find(tx, caller, None, "read")
        return or_(c.id == (own.id if own else 0), and_(c.owner == caller.user, c.is_session))
    return true() if caller.is_admin else c.owner == caller.user


def _in_view(tx: Transaction, caller: Caller) -> Test:
    if not caller.confined:
        return true()
    own = find(tx, caller, None, "delete")
    return s.datasets.c.id == (own.id if own else 0)


def owned(tx: Transaction, caller: Caller) -> list[DatasetRow]:
    """The caller's own datasets and sessions or, for a view of one dataset, at most that one."""
    return datasets.matching(tx, and_(_in_view(tx, caller), s.datasets.c.owner == caller.user))


def written_or_owned(tx: Transaction, caller: Caller, user: str) -> list[DatasetRow]:
    theirs = Selection(reader=None, scope="/", author=user).test(tx.dialect)
    wrote = select(s.records.c.seq).where(s.records.c.dataset_id == s.datasets.c.id, theirs).exists()
    return datasets.matching(tx, and_(_in_view(tx, caller), or_(s.datasets.c.owner == user, wrote)))


def require_reach(tx: Transaction, caller: Caller, changed: Sequence[Stored]) -> None:
    """Refuse a change whose effects would fall on records of one dataset that the caller cannot see."""
    seqs = {stored.seq for stored in changed}
    if seqs and len(rows.with_seqs(tx, changed[0].dataset, Selection.of(caller), seqs)) < len(seqs):
        raise PermissionDenied("this would change a version that is outside this handle's reach")


def locate(tx: Transaction, caller: Caller, id: str, right: Right = "read") -> Stored:
    """The record with this id. One that the caller may not read is reported like one that does not exist."""
    selection = Selection.of(caller)
    # Every index starts with the dataset, so each dataset costs a probe. The handle's own is the likeliest.
    likeliest = datasets.named(tx, caller.user, caller.dataset)
    if likeliest and (found := rows.with_id(tx, likeliest, selection, id)):
        return found
    holders = select(s.records.c.dataset_id).where(
        s.records.c.dataset_id.in_(select(s.datasets.c.id).where(readable(tx, caller))), s.records.c.id == id
    )
    for holder in tx.column(holders):
        for dataset in datasets.matching(tx, s.datasets.c.id == holder):
            if found := rows.with_id(tx, dataset, selection, id):
                return found
    raise no_record(id)


def locate_and_lock(tx: Transaction, caller: Caller, id: str, right: Right) -> Stored:
    """The record as it is once its dataset's other writers are done."""
    dataset = datasets.lock(tx, locate(tx, caller, id, right).dataset)
    if dataset and (found := rows.with_id(tx, dataset, Selection.of(caller), id)):
        return found
    raise no_record(id)


def no_record(id: str) -> NotFound:
    return NotFound(f"there is no record {id!r}")
