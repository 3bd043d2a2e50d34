"""Which datasets a caller may use, and which one a name or an id means.

To a caller with no right on it, a dataset does not exist. Nothing here is cached, so a revocation holds at once.

Everywhere that a caller's memories can be.
"""

import json
from collections.abc import Iterable
from datetime import timedelta
from difflib import get_close_matches

import numpy as np
from sqlalchemy import and_, bindparam, not_, or_, select, true

from reverie._protocol.access import RIGHTS
from reverie._protocol.base import ADMIN, DEFAULT_DATASET, Caller
from reverie._protocol.write import Policy
from reverie._store import datasets, journal_queries, principals, records
from reverie._store import schema as s
from reverie._store.backend import DatasetRow, Test, Transaction
from reverie._store.records import Stored
from reverie._store.selection import Search, Selection
from reverie._types.records import Right
from reverie._types.validation import json_text
from reverie.errors import InvalidInput, NotFound, PermissionDenied

_EVERY_RIGHT = frozenset(RIGHTS)
#: The most owners that an error lists for an ambiguous name.
_LISTED = 10


def controls(caller: Caller, owner: str) -> bool:
    """Whether the caller has every right on what this user owns, with no need of a grant."""
    return caller.is_admin or caller.user == owner


def rights(tx: Transaction, caller: Caller, dataset: DatasetRow) -> frozenset[Right]:
    return _EVERY_RIGHT if controls(caller, dataset.owner) else principals.held_rights(tx, dataset, caller.user)


def check(tx: Transaction, caller: Caller, dataset: DatasetRow, *needed: Right) -> frozenset[Right]:
    """All the caller's rights on a dataset, which must include these. A writer asks again once it has the lock."""
    if not (held := rights(tx, caller, dataset)):
        raise unknown(tx, caller, _full_name(dataset))
    if missing := [right for right in needed if right not in held]:
        lacking = " or ".join(missing)
        raise PermissionDenied(f"{caller.user!r} has no {lacking} right on {_full_name(dataset)!r}; ask its owner")
    return held


def _full_name(dataset: DatasetRow) -> str:
    return f"{dataset.owner}/{dataset.name}"


def _others_called(tx: Transaction, caller: Caller, name: str, purpose: Right) -> list[DatasetRow]:
    """Return the datasets of other users that a short name can mean, for a caller who owns none of that name."""
    if name == DEFAULT_DATASET:  # It is where a call goes that names no dataset, so no grant may redirect it.
        return []
    if not caller.is_admin:
        shared = principals.shared_as(tx, caller.user, name)
        # Any user can share any name, and that must not take it from the store's owner.
        return [dataset for dataset in shared if dataset.owner == ADMIN] or shared
    if purpose in ("write", "delete"):  # Admin reaches every dataset, so any user could claim a name first.
        return []
    called = and_(s.datasets.c.name == name, not_(s.datasets.c.is_session))
    return datasets.matching(tx, called, limit=_LISTED + 1)


def _meant(tx: Transaction, caller: Caller, name: str | None, purpose: Right) -> DatasetRow | None:
    """The dataset that a name means, among those on which the caller has any right."""
    owner, _, bare = caller.dataset_for(name).rpartition("/")
    found = tx.find_dataset(owner or caller.user, bare)
    if found or owner:
        return found if found and rights(tx, caller, found) else None
    others = _others_called(tx, caller, bare, "write" if _is_default(caller, name) else purpose)
    if len(others) > 1:
        names = sorted(repr(_full_name(other)) for other in others)
        listed = ", ".join(names[:_LISTED]) + (" and more" if len(names) > _LISTED else "")
        own = f"{caller.user}/{bare}"
        raise InvalidInput(f"several datasets are called {bare!r}; name one of {listed}, or {own!r} for your own")
    return others[0] if others else None


def _is_default(caller: Caller, name: str | None) -> bool:
    """Whether neither the call nor a view names the dataset. A default is read only where a write would land."""
    return name is None and not caller.confined


def find(
    tx: Transaction, caller: Caller, name: str | None, right: Right, *, any_owner: bool = False
) -> DatasetRow | None:
    """Return the dataset that a name means to the caller, if there is one. They must hold this right on it.

    A share needs no acceptance, so a short name leads into another user's dataset only to read it, unless that user
    is the store's owner. `any_owner` lifts this, for a call that neither adds to the dataset nor erases from it.
    """
    if (found := _meant(tx, caller, name, right)) is None:
        return None
    may_be_short = (any_owner or right == "read") and not _is_default(caller, name)
    if may_be_short or found.owner in (caller.user, ADMIN) or "/" in caller.dataset_for(name):
        check(tx, caller, found, right)
        return found
    theirs, own = _full_name(found), f"{caller.user}/{found.name}"
    if right not in rights(tx, caller, found):
        raise PermissionDenied(f"{caller.user!r} has no {right} right on {theirs!r}; ask its owner, or use {own!r}")
    raise InvalidInput(f"{found.name!r} is another user's dataset; name it as {theirs!r}, or use {own!r} for your own")


def _may_start(tx: Transaction, caller: Caller, name: str) -> bool:
    """Whether a name that means no dataset yet is the caller's to use."""
    owner, _, bare = name.rpartition("/")
    if owner:
        return controls(caller, owner)
    return bare == DEFAULT_DATASET or not principals.ever_shared(tx, caller.user, bare)


def require(
    tx: Transaction, caller: Caller, name: str | None, right: Right, *, any_owner: bool = False
) -> DatasetRow | None:
    """As `find`, but only the handle's own dataset may be missing."""
    found, name = find(tx, caller, name, right, any_owner=any_owner), caller.dataset_for(name)
    if found is None and not (name == caller.dataset and _may_start(tx, caller, name)):
        raise unknown(tx, caller, name)
    return found


def for_writing(tx: Transaction, caller: Caller, name: str | None) -> tuple[str, str]:
    """The owner and name of the dataset that a write goes to, which may not exist yet."""
    if found := find(tx, caller, name, "write"):
        return found.owner, found.name
    name = caller.dataset_for(name)
    owner, _, bare = name.rpartition("/")
    if _may_start(tx, caller, name):
        return owner or caller.user, bare
    if owner:
        raise unknown(tx, caller, name)
    own = f"{caller.user}/{bare}"
    raise NotFound(f"the dataset {bare!r} is no longer shared with you; to start your own, write to {own!r}")


def lock_for_writing(tx: Transaction, caller: Caller, owner: str, name: str) -> DatasetRow:
    """Lock the dataset that `for_writing` named. One that was only shared with the caller is never started again."""
    if controls(caller, owner):
        return tx.lock_or_create(owner, name)
    if (found := tx.find_dataset(owner, name)) and (locked := tx.lock(found)):
        return locked
    raise unknown(tx, caller, f"{owner}/{name}")


def unknown(tx: Transaction, caller: Caller, name: str) -> NotFound:
    """The error for a dataset that does not exist for this caller. It depends only on what they can read."""
    known = datasets.matching(tx, and_(readable(tx, caller), not_(s.datasets.c.is_session)), limit=5_000)
    names = [row.name if row.owner == caller.user else _full_name(row) for row in known]
    near = get_close_matches(name, names, n=3, cutoff=0.5)
    hint = f"; did you mean {' or '.join(map(repr, near))}?" if near else ""
    return NotFound(f"there is no dataset {name!r} that you can use{hint}")


def session(tx: Transaction, caller: Caller, name: str) -> DatasetRow | None:
    return tx.find_dataset(caller.user, name, is_session=True)


def _in_view(tx: Transaction, caller: Caller, purpose: Right) -> Test:
    if not caller.confined:
        return true()
    viewed = _meant(tx, caller, None, purpose)
    return s.datasets.c.id == (viewed.id if viewed else 0)


def _reachable(tx: Transaction, caller: Caller, purpose: Right, granted: Right | None) -> Test:
    """The condition on `datasets` for the caller's sessions, and those in view that they control or were granted."""
    own = s.datasets.c.owner == caller.user
    allowed = true() if caller.is_admin else or_(own, principals.shared_with(caller.user, granted))
    if not caller.confined:
        return allowed
    return or_(and_(_in_view(tx, caller, purpose), allowed), and_(own, s.datasets.c.is_session))


def readable(tx: Transaction, caller: Caller) -> Test:
    """The condition on `datasets` for all that the caller can read, their sessions included."""
    return _reachable(tx, caller, "read", granted="read")


def owned(tx: Transaction, caller: Caller) -> list[DatasetRow]:
    """The caller's own datasets and sessions or, for a view of one dataset, at most that one."""
    return datasets.matching(tx, and_(_in_view(tx, caller, "delete"), s.datasets.c.owner == caller.user))


def written_or_owned(tx: Transaction, caller: Caller, user: str) -> list[DatasetRow]:
    """Where a user's records and journals are, whatever the caller's rights there."""
    theirs = Selection(reader=None, scope="/", author=user).test(tx.dialect)
    wrote = select(s.records.c.seq).where(s.records.c.dataset_id == s.datasets.c.id, theirs).exists()
    anything = or_(s.datasets.c.owner == user, wrote, journal_queries.holds(journal_queries.written_by(user)))
    return datasets.matching(tx, and_(_in_view(tx, caller, "delete"), anything))


def require_reach(tx: Transaction, dataset: DatasetRow, reach: Selection, changed: Iterable[int]) -> None:
    """Refuse a change whose effects would fall on records that the caller cannot see."""
    seqs = np.array(sorted(set(changed)), np.int64)
    if len(Search(tx, dataset, reach).admit(seqs, len(seqs))) < len(seqs):
        raise PermissionDenied("this would change a version that is outside this handle's reach")


def _needed_by_id(right: Right) -> tuple[Right, ...]:
    """Changing a given record shows it, or carries its fields over, so that takes `read` too."""
    return ("read", "write") if right == "write" else (right,)


def locate(tx: Transaction, caller: Caller, id: str, right: Right = "read") -> Stored:
    """The record with this id. One that is hidden from the caller is reported like one that does not exist."""
    selection = Selection.of(caller)
    # Every index starts with the dataset, so each dataset costs a probe. The handle's own is the likeliest.
    likeliest = tx.find_dataset(caller.user, caller.dataset)
    if likeliest and (found := records.with_id(tx, likeliest, selection, id)):
        return found
    among = select(s.datasets.c.id).where(_reachable(tx, caller, right, granted=None))
    holders = select(s.records.c.dataset_id).where(s.records.c.dataset_id.in_(among), s.records.c.id == id)
    refusal: PermissionDenied | None = None
    for holder in tx.column(holders):  # A dataset that was loaded from another's export has the same ids.
        for dataset in datasets.matching(tx, s.datasets.c.id == holder):
            if found := records.with_id(tx, dataset, selection, id):
                try:
                    check(tx, caller, dataset, *_needed_by_id(right))
                except PermissionDenied as error:
                    refusal = error
                else:
                    return found
    raise refusal or no_record(id)


def can_read(tx: Transaction, caller: Caller, id: str) -> bool:
    try:
        locate(tx, caller, id)
    except (NotFound, PermissionDenied):
        return False
    return True


def locate_and_lock(tx: Transaction, caller: Caller, id: str, right: Right) -> Stored:
    """The record as it is once its dataset's other writers are done."""
    dataset = tx.lock(locate(tx, caller, id, right).dataset)
    if dataset and (found := records.with_id(tx, dataset, Selection.of(caller), id)):
        check(tx, caller, dataset, *_needed_by_id(right))
        return found
    raise no_record(id)


def no_record(id: str) -> NotFound:
    return NotFound(f"there is no record {id!r}")


def recallable(tx: Transaction, caller: Caller) -> list[DatasetRow]:
    """The datasets that the caller may read, and their own sessions. Even admin cannot recall from another's."""
    nameable = or_(not_(s.datasets.c.is_session), s.datasets.c.owner == caller.user)
    return datasets.matching(tx, and_(readable(tx, caller), nameable))


_POLICY = select(s.policies.c.require_verified, s.policies.c.retention, s.policies.c.redact).where(
    s.policies.c.dataset_id == bindparam("dataset")
)


def get_policy(tx: Transaction, dataset: DatasetRow | None) -> Policy:
    for require_verified, retention, redact in tx.rows(_POLICY, dataset=dataset.id) if dataset else ():
        return Policy(
            require_verified, {kind: timedelta(seconds=n) for kind, n in json.loads(retention).items()}, redact
        )
    return Policy()


def put_policy(tx: Transaction, dataset: DatasetRow, policy: Policy) -> None:
    retention = json_text({kind: span.total_seconds() for kind, span in policy.retention.items()})
    tx.run(s.policies.delete().where(s.policies.c.dataset_id == dataset.id))
    tx.insert(s.policies, [(dataset.id, policy.require_verified, retention, policy.redact)])
