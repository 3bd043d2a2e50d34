"""Access control: resolves dataset names and record ids for a caller, and checks their rights and the write policy.

A dataset on which a caller has no right is reported as missing. Nothing is cached, so a revocation applies at once.
"""

import json
import re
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
from reverie._store.backend import Clause, DatasetRow, Transaction
from reverie._store.records import Stored
from reverie._store.selection import Search, Selection
from reverie._types.records import Right
from reverie._types.validation import json_text
from reverie.errors import InvalidInput, NotFound, PermissionDenied

_EVERY_RIGHT = frozenset(RIGHTS)
#: The most owners that an error lists for an ambiguous name.
_MAX_OWNERS_LISTED = 10
#: The start of an id, as a context cites it.
_CITATION = re.compile(r"[0-9a-f]{6}[0-9a-f-]{0,29}")
_POLICY = select(s.policies).where(s.policies.c.dataset_id == bindparam("dataset"))


def controls(caller: Caller, owner: str) -> bool:
    """Return whether the caller has every right on `owner`'s datasets without needing a grant."""
    return caller.is_admin or caller.user == owner


def rights(tx: Transaction, caller: Caller, dataset: DatasetRow) -> frozenset[Right]:
    return _EVERY_RIGHT if controls(caller, dataset.owner) else principals.held_rights(tx, dataset, caller.user)


def check_rights(tx: Transaction, caller: Caller, dataset: DatasetRow, *needed: Right) -> frozenset[Right]:
    """Return the caller's rights on `dataset`, or raise if a `needed` one is missing. Call again after locking."""
    if not (held := rights(tx, caller, dataset)):
        raise no_dataset(tx, caller, _full_name(dataset))
    if missing := [right for right in needed if right not in held]:
        lacking = " or ".join(missing)
        raise PermissionDenied(f"{caller.user!r} has no {lacking} right on {_full_name(dataset)!r}; ask its owner")
    return held


def find_dataset(
    tx: Transaction, caller: Caller, name: str | None, right: Right, *, any_owner: bool = False
) -> DatasetRow | None:
    """Return the dataset that `name` refers to, or None. Raise unless the caller has `right` on it.

    Anyone can share a dataset unasked, so changing another user's needs the full "owner/name", unless the owner is the
    admin. `any_owner` lifts this rule, for calls that neither add nor erase records.
    """
    if (found := _resolve(tx, caller, name, right)) is None:
        return None
    may_be_short = (any_owner or right == "read") and not _is_default(caller, name)
    if may_be_short or found.owner in (caller.user, ADMIN) or "/" in caller.dataset_for(name):
        check_rights(tx, caller, found, right)
        return found
    theirs, own = _full_name(found), f"{caller.user}/{found.name}"
    if right not in rights(tx, caller, found):
        raise PermissionDenied(f"{caller.user!r} has no {right} right on {theirs!r}; ask its owner, or use {own!r}")
    raise InvalidInput(f"{found.name!r} is another user's dataset; name it as {theirs!r}, or use {own!r} for your own")


def require_dataset(
    tx: Transaction, caller: Caller, name: str | None, right: Right, *, any_owner: bool = False
) -> DatasetRow | None:
    """Find a dataset or raise `NotFound`. Return None for the caller's default dataset if it does not exist yet."""
    found, name = find_dataset(tx, caller, name, right, any_owner=any_owner), caller.dataset_for(name)
    if found is None and not (name == caller.dataset and _may_create(tx, caller, name)):
        raise no_dataset(tx, caller, name)
    return found


def write_target(tx: Transaction, caller: Caller, name: str | None) -> tuple[str, str]:
    """Return the owner and name of the dataset that a write goes to, which may not exist yet."""
    if found := find_dataset(tx, caller, name, "write"):
        return found.owner, found.name
    name = caller.dataset_for(name)
    owner, _, short = name.rpartition("/")
    if _may_create(tx, caller, name):
        return owner or caller.user, short
    if owner:
        raise no_dataset(tx, caller, name)
    own = f"{caller.user}/{short}"
    raise NotFound(f"the dataset {short!r} is no longer shared with you; to start your own, write to {own!r}")


def lock_for_writing(tx: Transaction, caller: Caller, owner: str, name: str) -> DatasetRow:
    """Lock the dataset `owner`/`name`. If it is missing, create it if the caller is that owner or the admin."""
    if controls(caller, owner):
        return tx.lock_or_create(owner, name)
    if (found := tx.find_dataset(owner, name)) and (locked := tx.lock(found)):
        return locked
    raise no_dataset(tx, caller, f"{owner}/{name}")


def find_session(tx: Transaction, caller: Caller, name: str) -> DatasetRow | None:
    return tx.find_dataset(caller.user, name, is_session=True)


def readable(tx: Transaction, caller: Caller) -> Clause:
    """Return a SQL condition that matches the datasets and sessions that the caller can read."""
    return _reachable(tx, caller, "read", granted="read")


def recallable(tx: Transaction, caller: Caller) -> list[DatasetRow]:
    """Return the datasets that the caller can read, and their sessions. Even the admin gets no one else's session."""
    nameable = or_(not_(s.datasets.c.is_session), s.datasets.c.owner == caller.user)
    return datasets.matching(tx, and_(readable(tx, caller), nameable))


def owned(tx: Transaction, caller: Caller) -> list[DatasetRow]:
    """Return the datasets and sessions that the caller owns. A caller limited to one dataset gets no others."""
    return datasets.matching(tx, and_(_in_view(tx, caller, "delete"), s.datasets.c.owner == caller.user))


def written_or_owned(tx: Transaction, caller: Caller, user: str) -> list[DatasetRow]:
    """Return the datasets that `user` owns or has written to, whether or not the caller has rights on them."""
    theirs = Selection(reader=None, scope="/", author=user).test(tx.dialect)
    wrote = select(s.records.c.seq).where(s.records.c.dataset_id == s.datasets.c.id, theirs).exists()
    anything = or_(s.datasets.c.owner == user, wrote, journal_queries.has_journal(journal_queries.written_by(user)))
    return datasets.matching(tx, and_(_in_view(tx, caller, "delete"), anything))


def find_record(tx: Transaction, caller: Caller, id: str, right: Right = "read") -> Stored:
    """Return the record with `id` from any dataset. A record that is hidden from the caller is reported as missing."""
    selection = Selection.of(caller)
    # Every index starts with the dataset, so each dataset costs one lookup. Try the handle's own first.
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
                    check_rights(tx, caller, dataset, *_needed_by_id(right))
                except PermissionDenied as error:
                    refusal = error
                else:
                    return found
    raise refusal or no_record(id)


def cited_id(tx: Transaction, caller: Caller, citation: str) -> str:
    """Return the id of the readable record that starts with `citation`, or else `citation` itself."""
    if not _CITATION.fullmatch(citation):
        return citation
    c, own = s.records.c, tx.find_dataset(caller.user, caller.dataset)
    query = select(c.id).where(c.id >= citation, c.id < citation + "~", Selection.of(caller).test(tx.dialect))
    everywhere = c.dataset_id.in_(select(s.datasets.c.id).where(readable(tx, caller)))
    for among in c.dataset_id == (own.id if own else 0), everywhere:
        if ids := sorted(set(tx.column(query.where(among).limit(_MAX_OWNERS_LISTED)))):
            if len(ids) > 1 and citation not in ids:
                raise InvalidInput(f"several records start with {citation!r}; use one of {', '.join(ids)}")
            return str(ids[0])
    return citation


def can_read(tx: Transaction, caller: Caller, id: str) -> bool:
    try:
        find_record(tx, caller, id)
    except (NotFound, PermissionDenied):
        return False
    return True


def lock_record(tx: Transaction, caller: Caller, id: str, right: Right) -> Stored:
    """Find a record by id, lock its dataset, and return the record, read again after locking."""
    dataset = tx.lock(find_record(tx, caller, id, right).dataset)
    if dataset and (found := records.with_id(tx, dataset, Selection.of(caller), id)):
        check_rights(tx, caller, dataset, *_needed_by_id(right))
        return found
    raise no_record(id)


def require_reach(tx: Transaction, dataset: DatasetRow, reach: Selection, changed: Iterable[int]) -> None:
    """Raise `PermissionDenied` unless all the `changed` records pass `reach`, the filter for what a caller sees."""
    seqs = np.array(sorted(set(changed)), np.int64)
    if len(Search(tx, dataset, reach).first_selected(seqs, len(seqs))) < len(seqs):
        raise PermissionDenied("this would change a version that is outside this handle's reach")


def get_policy(tx: Transaction, dataset: DatasetRow | None) -> Policy:
    """Return a dataset's write policy, or the default if it has none or does not exist."""
    if not (dataset and (rows := tx.rows(_POLICY, dataset=dataset.id))):
        return Policy()
    spans = {kind: timedelta(seconds=seconds) for kind, seconds in json.loads(rows[0].retention).items()}
    return Policy(rows[0].require_verified, spans, rows[0].redact)


def put_policy(tx: Transaction, dataset: DatasetRow, policy: Policy) -> None:
    retention = json_text({kind: span.total_seconds() for kind, span in policy.retention.items()})
    tx.run(s.policies.delete().where(s.policies.c.dataset_id == dataset.id))
    tx.insert(s.policies, [(dataset.id, policy.require_verified, retention, policy.redact)])


def no_dataset(tx: Transaction, caller: Caller, name: str) -> NotFound:
    """Return the error for a missing dataset. It suggests similar names, but only ones that the caller can read."""
    known = datasets.matching(tx, and_(readable(tx, caller), not_(s.datasets.c.is_session)), limit=5_000)
    names = [row.name if row.owner == caller.user else _full_name(row) for row in known]
    near = get_close_matches(name, names, n=3, cutoff=0.5)
    hint = f"; did you mean {' or '.join(map(repr, near))}?" if near else ""
    return NotFound(f"there is no dataset {name!r} that you can use{hint}")


def no_record(id: str) -> NotFound:
    return NotFound(f"there is no record {id!r}")


def _full_name(dataset: DatasetRow) -> str:
    return f"{dataset.owner}/{dataset.name}"


def _others_named(tx: Transaction, caller: Caller, name: str, purpose: Right) -> list[DatasetRow]:
    """Return the datasets of other users that `name`, given without an "owner/" prefix, could refer to."""
    if name == DEFAULT_DATASET:  # Calls that name no dataset go here, so no grant may redirect it.
        return []
    if not caller.is_admin:
        shared = principals.shared_as(tx, caller.user, name)
        # Any user can share a dataset of any name, and that must not hide the admin's.
        return [dataset for dataset in shared if dataset.owner == ADMIN] or shared
    if purpose in ("write", "delete"):  # Otherwise a user could capture the admin's writes by taking a name first.
        return []
    called = and_(s.datasets.c.name == name, not_(s.datasets.c.is_session))
    return datasets.matching(tx, called, limit=_MAX_OWNERS_LISTED + 1)


def _resolve(tx: Transaction, caller: Caller, name: str | None, purpose: Right) -> DatasetRow | None:
    """Find the dataset called `name` on which the caller has any right, or None. Raise if several match."""
    owner, _, short = caller.dataset_for(name).rpartition("/")
    found = tx.find_dataset(owner or caller.user, short)
    if found or owner:
        return found if found and rights(tx, caller, found) else None
    others = _others_named(tx, caller, short, "write" if _is_default(caller, name) else purpose)
    if len(others) > 1:
        names = sorted(repr(_full_name(other)) for other in others)
        listed = ", ".join(names[:_MAX_OWNERS_LISTED]) + (" and more" if len(names) > _MAX_OWNERS_LISTED else "")
        own = f"{caller.user}/{short}"
        raise InvalidInput(f"several datasets are called {short!r}; name one of {listed}, or {own!r} for your own")
    return others[0] if others else None


def _is_default(caller: Caller, name: str | None) -> bool:
    """Return whether the default dataset is meant: no `name` is given, and the caller is not limited to a dataset."""
    return name is None and not caller.confined


def _may_create(tx: Transaction, caller: Caller, name: str) -> bool:
    """Return whether the caller may create a dataset called `name`."""
    owner, _, short = name.rpartition("/")
    if owner:
        return controls(caller, owner)
    return short == DEFAULT_DATASET or not principals.was_shared(tx, caller.user, short)


def _in_view(tx: Transaction, caller: Caller, purpose: Right) -> Clause:
    """Return a SQL condition that matches the one dataset that the caller is limited to, or all if there is none."""
    if not caller.confined:
        return true()
    viewed = _resolve(tx, caller, None, purpose)
    return s.datasets.c.id == (viewed.id if viewed else 0)


def _reachable(tx: Transaction, caller: Caller, purpose: Right, granted: Right | None) -> Clause:
    """Return a SQL condition for the datasets and sessions that the caller owns, administers or was granted."""
    own = s.datasets.c.owner == caller.user
    allowed = true() if caller.is_admin else or_(own, principals.shared_with(caller.user, granted))
    if not caller.confined:
        return allowed
    return or_(and_(_in_view(tx, caller, purpose), allowed), and_(own, s.datasets.c.is_session))


def _needed_by_id(right: Right) -> tuple[Right, ...]:
    """Return the rights needed to use `right` on a record. A write reveals the record, so it needs "read" too."""
    return ("read", "write") if right == "write" else (right,)
