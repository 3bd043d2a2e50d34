"""Erasing the copies that `improve` made of a session's messages and notes, when those are forgotten."""

from collections import defaultdict
from collections.abc import Collection

from sqlalchemy import select

from reverie._protocol.base import Caller
from reverie._store import access, datasets, records, schema
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.selection import Selection
from reverie._types.warnings import warn
from reverie._write import derived

_p = schema.promotions.c


def erase(tx: Transaction, caller: Caller, session: DatasetRow, seqs: Collection[int], *, dry_run: bool) -> int:
    """Erase the copies of these records of a session, and return how many.

    A copy that has been said again since is no longer only a copy, and stays.
    """
    wanted = _p.dataset_id == session.id, tx.dialect.one_of(_p.seq, "seqs"), _p.copy.is_not(None)
    copies = defaultdict(set)
    for target, seq in tx.rows(select(_p.target, _p.copy).where(*wanted), seqs=list(seqs)):
        copies[target].add(seq)
    count = 0
    for found in datasets.matching(tx, schema.datasets.c.id.in_(copies)) if copies else ():
        if not (dataset := found if dry_run else datasets.lock(tx, found)):
            continue
        stored = records.with_seqs(tx, dataset, Selection.of(caller), copies[dataset.id])
        doomed = {one.seq for one in stored if one.affirmed is None}
        in_view = not caller.confined or dataset == access.find(tx, caller, None, "read")
        if doomed and not (in_view and "delete" in access.rights(tx, caller, dataset)):
            warn(f"a promoted copy stays in {dataset.owner}/{dataset.name}, where this handle may not erase")
            continue
        count += len(doomed)
        if not dry_run:
            derived.erase(tx, dataset, doomed)
    return count
