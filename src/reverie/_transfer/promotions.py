"""Which session notes were promoted, in an export and a load. Without it, `improve` would copy them a second time."""

from sqlalchemy import select, tuple_

from reverie._protocol import transfer as m
from reverie._protocol.base import Caller
from reverie._store import access, datasets
from reverie._store import schema as s
from reverie._store.backend import Test, Transaction
from reverie._store.selection import Selection
from reverie._transfer.merge import located

_p = s.promotions.c


def export(tx: Transaction, caller: Caller, among: Test, position: m.Position) -> m.ExportPage:
    """Return a page of the promotions between the sessions and the datasets that an export covers."""
    session, target, copy = s.datasets.alias("session"), s.datasets.alias("target"), s.records.alias("copy")
    covered, key = select(s.datasets.c.id).where(among), list(s.promotions.primary_key)
    query = (
        select(*key, session.c.owner, session.c.name, s.records.c.id, target.c.owner, target.c.name, copy.c.id)
        .join_from(s.promotions, s.records, (s.records.c.dataset_id == _p.dataset_id) & (s.records.c.seq == _p.seq))
        .join(session, session.c.id == _p.dataset_id)
        .join(target, target.c.id == _p.target)
        .outerjoin(copy, (copy.c.dataset_id == _p.target) & (copy.c.seq == _p.copy))
        .where(_p.dataset_id.in_(covered), _p.target.in_(covered), Selection.of(caller, today=False).test(tx.dialect))
    )
    later = query.where(tuple_(*key) > position.promotion) if position.promotion else query
    found = tx.rows(later.order_by(*key).limit(m.PAGE_LINES))
    lines: list[m.Place | m.Content] = [
        m.Promotion.of(user=user, session=name, note=note, owner=owner, dataset=dataset, copy_id=id, verified=verified)
        for _, _, _, verified, user, name, note, owner, dataset, id in found
    ]
    if len(found) < m.PAGE_LINES:
        return m.ExportPage(lines, None)
    return m.ExportPage(lines, position.model_copy(update={"promotion": tuple(found[-1][: len(key)])}))


def load(tx: Transaction, caller: Caller, line: m.Promotion) -> bool:
    """Store a promotion, and return whether its note and its dataset are here and the caller's to use."""
    session = datasets.named(tx, line.user, line.session, is_session=True)
    target = datasets.named(tx, line.owner, line.dataset)
    is_allowed = caller.owns_store or (line.user == caller.user and not caller.confined)
    if not (is_allowed and session and target and "write" in access.rights(tx, caller, target)):
        return False
    if not (note := located(tx, session, [line.note]).get(line.note)):
        return False
    copy = next((seq for _, seq in located(tx, target, [line.copy_id] if line.copy_id else []).values()), None)
    row = {"dataset_id": session.id, "target": target.id, "seq": note[1], "verified": line.verified, "copy": copy}
    tx.run(tx.dialect.upsert(s.promotions).values(row).on_conflict_do_nothing())
    return True
