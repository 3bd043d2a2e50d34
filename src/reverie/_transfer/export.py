"""One page of an export.

Each page is a snapshot, and a dataset is read until a page finds its end. A version that replaces one that was
already exported therefore comes later in the file, with the link from which a load ends the earlier one.
"""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from reverie._protocol import transfer as m
from reverie._protocol.base import Caller
from reverie._runtime import Runtime
from reverie._store import access, datasets, journal_queries, principals, records, removals, sessions, transfer
from reverie._store import schema as s
from reverie._store.backend import DatasetRow, Test, Transaction, instant
from reverie._store.journals import matching
from reverie._store.records import Stored
from reverie._store.selection import Selection
from reverie._transfer import journals
from reverie._write import repeats
from reverie.errors import InvalidInput

#: Each model's fields, after `type`, are its table's columns.
_RULES: list[tuple[Any, type[m.Rule]]] = [
    (s.principals, m.Principal),
    (s.members, m.Member),
    (s.shared_names, m.SharedName),
]


def export(runtime: Runtime, caller: Caller, request: m.Export) -> m.ExportPage:
    if request.secrets:
        caller.require_store_owner("an export with other users' credentials")
    with runtime.store.read() as tx:
        if request.recheck:
            return m.ExportPage([], None, outdated=not all(_is_whole(tx, caller, one) for one in request.recheck))
        among = _covered(tx, caller, request.dataset)
        with_rules = caller.owns_store and request.dataset is None
        position = request.after or m.Position()
        if with_rules and position.table < len(_RULES):
            page = _rules(tx, position)
        elif with_rules and position.table == len(_RULES):
            page = _forgotten_passages(tx, position)
        else:
            page = _records(tx, caller, among, position, secrets=request.secrets)
        if request.after:
            return page
        return replace(page, total=records.count_by_dataset(tx, among, Selection.of(caller)).total())


def _covered(tx: Transaction, caller: Caller, name: str | None) -> Test:
    c = s.datasets.c
    if name is not None or caller.confined:
        dataset = access.require(tx, caller, name, "read")
        return c.id == (dataset.id if dataset else 0)
    return access.readable(tx, caller) & sessions.live(tx.now)


def _rules(tx: Transaction, position: m.Position) -> m.ExportPage:
    table, model = _RULES[position.table]
    if len(position.key) not in (0, len(table.primary_key)):
        raise InvalidInput("after must be as the previous page gave it")
    found = transfer.rules(tx, table, position.key, m.PAGE_LINES)
    names = list(model.model_fields)[1:]
    lines: list[m.Place | m.Content] = [model.of(**dict(zip(names, row, strict=True))) for row in found]
    if len(found) < m.PAGE_LINES:
        return m.ExportPage(lines, m.Position(table=position.table + 1))
    return m.ExportPage(lines, m.Position(table=position.table, key=found[-1][: len(table.primary_key)]))


def _forgotten_passages(tx: Transaction, position: m.Position) -> m.ExportPage:
    """A mark can confirm a guess at the forgotten text, so only the store's owner gets these."""
    marks = removals.of_passages(tx, position.seq, m.PAGE_LINES)
    lines: list[m.Place | m.Content] = [m.ForgottenPassage.of(mark=f"{mark:016x}") for mark in marks]
    if len(marks) < m.PAGE_LINES:
        return m.ExportPage(lines, m.Position(table=position.table + 1))
    return m.ExportPage(lines, m.Position(table=position.table, seq=marks[-1]))


def _records(tx: Transaction, caller: Caller, among: Test, position: m.Position, *, secrets: bool) -> m.ExportPage:
    found = datasets.matching(tx, among & (s.datasets.c.id >= position.dataset), limit=1)
    if not found or position.promotion:
        return journals.export_promotions(tx, caller, among, position)
    dataset, selection = found[0], Selection.of(caller, today=False)
    following = m.Position(table=position.table, dataset=dataset.id + 1)
    if position.journals and dataset.id == position.dataset:
        journaled, rest = journals.export_journals(tx, caller, dataset, position.journals, secrets=secrets)
        tally = m.Tally(dataset=dataset.id, journals=tuple((one.kind, one.name, one.created_at) for one in journaled))
        following = position.model_copy(update={"journals": rest}) if rest else following
        return m.ExportPage([*journaled], following, tally=tally)
    after = position.seq if dataset.id == position.dataset else 0
    lines = [] if after else _opening(tx, caller, dataset)
    page, is_last = transfer.page(tx, dataset, selection, after, m.PAGE_LINES, m.PAGE_CHARACTERS)
    ids = {stored.seq: stored.record.id for stored in page}
    links = defaultdict(list)
    for link in transfer.links_back(tx, dataset, selection, list(ids)):
        ends = ids[link.seq], link.earlier_id
        source, target = reversed(ends) if link.from_earlier else ends
        current = link.from_earlier and not link.earlier_superseded and link.relation == "replaces"
        links[link.seq].append(m.Link.of(source=source, relation=link.relation, target=target, source_current=current))
    lines += [_line(stored, links[stored.seq]) for stored in page]
    if not is_last:
        following = m.Position(table=position.table, dataset=dataset.id, seq=page[-1].seq)
    elif matching(tx, dataset, limit=1):
        following = m.Position(table=position.table, dataset=dataset.id, journals=m.JournalPosition())
    stated = sum(not stored.record.derived for stored in page)
    tally = m.Tally(dataset=dataset.id, records=stated, after=after, through=max(ids, default=after))
    return m.ExportPage(lines, following, tally=tally)


def _is_whole(tx: Transaction, caller: Caller, tally: m.Tally) -> bool:
    """Return whether the caller can still read all that a page held."""
    found = datasets.matching(tx, access.readable(tx, caller) & (s.datasets.c.id == tally.dataset))
    if (
        not found
        or transfer.count_stated(tx, found[0], Selection.of(caller), tally.after, tally.through) < tally.records
    ):
        return False
    named = s.journals.c.name.in_([name for _, name, _ in tally.journals])
    left = matching(tx, found[0], named & journal_queries.in_scope(caller.scope)) if tally.journals else []
    return {(one.kind, one.name, instant(one.created_at)) for one in left}.issuperset(tally.journals)


def _opening(tx: Transaction, caller: Caller, dataset: DatasetRow) -> list[m.Place | m.Content]:
    place = {"owner": dataset.owner, "name": dataset.name, "created_at": instant(dataset.created_at)}
    if dataset.is_session:
        return [m.SessionLine.of(**place, **_lifetime(dataset))]
    policy = access.get_policy(tx, dataset)
    retention = {kind: span.total_seconds() for kind, span in policy.retention.items()}
    given = principals.grants_on(tx, dataset) if caller.owns_store else []
    return [
        m.DatasetLine.of(**place, require_verified=policy.require_verified, retention=retention, redact=policy.redact),
        *(m.GrantLine.of(grantee=one.grantee, is_group=one.is_group, rights=one.rights) for one in given),
    ]


def _lifetime(session: DatasetRow) -> dict[str, Any]:
    idle = None if session.idle is None else session.idle / 1e6
    return {"idle_until": sessions.deadline(session), "idle": idle, "idle_is_own": session.idle_is_own}


def _line(stored: Stored, links: list[m.Link]) -> m.RecordLine:
    record = stored.record
    shared = {name: getattr(record, name) for name in m.RecordLine.model_fields if name not in m.RecordLine.OWN}
    shared.update(sources=tuple(record.sources), categories=tuple(record.categories), inferred=tuple(record.inferred))
    # Not checked again: whatever a store holds must be able to leave it.
    return m.RecordLine.model_construct(
        **shared,
        superseded=record.status == "superseded",
        private_to=stored.private_to,
        turn=stored.turn,
        affirmed=stored.affirmed,
        by_source=repeats.exported(stored),
        links=tuple(links),
    )
