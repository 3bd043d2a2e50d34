"""Builds one page of an export.

Each page is read in its own transaction. If a record is replaced after its page was exported, the new version appears
later in the file, with a link that makes a load supersede the old version.
"""

from collections import defaultdict
from dataclasses import asdict, replace
from typing import Any

from sqlalchemy import select, tuple_

from reverie._protocol import transfer as m
from reverie._protocol.base import Caller
from reverie._runtime import Runtime
from reverie._store import access, claims, datasets, journal_queries, principals, records, removals, sessions, transfer
from reverie._store import schema as s
from reverie._store.backend import Clause, DatasetRow, Transaction, from_micros
from reverie._store.journals import matching
from reverie._store.records import Stored
from reverie._store.selection import Selection
from reverie._transfer import journals
from reverie._write import repeats
from reverie.errors import InvalidInput

#: The tables of access rules. Each line's fields, after `type`, are its table's columns.
_RULE_TABLES: list[tuple[Any, type[m.StoreLine]]] = [
    (s.principals, m.Principal),
    (s.members, m.Member),
    (s.shared_names, m.SharedName),
]


def export(runtime: Runtime, caller: Caller, request: m.Export) -> m.ExportPage:
    if request.secrets:
        caller.require_store_owner("an export with other users' credentials")
    with runtime.store.read() as tx:
        if request.recheck:
            is_current = all(_is_still_readable(tx, caller, tally) for tally in request.recheck)
            return m.ExportPage([], None, outdated=not is_current)
        among = _datasets_to_export(tx, caller, request.dataset)
        is_whole_store = caller.owns_store and request.dataset is None
        position = request.after or m.Position()
        if is_whole_store and position.table < len(_RULE_TABLES):
            page = _access_rules(tx, position)
        elif is_whole_store and position.table == len(_RULE_TABLES):
            page = _forgotten_passages(tx, position)
        else:
            page = _dataset_page(tx, caller, among, position, secrets=request.secrets)
        if request.after:
            return page
        return replace(page, total=records.count_by_dataset(tx, among, Selection.of(caller)).total())


def _datasets_to_export(tx: Transaction, caller: Caller, name: str | None) -> Clause:
    if name is not None or caller.confined:
        dataset = access.require_dataset(tx, caller, name, "read")
        return s.datasets.c.id == (dataset.id if dataset else 0)
    return access.readable(tx, caller) & sessions.not_expired(tx.now)


def _access_rules(tx: Transaction, position: m.Position) -> m.ExportPage:
    table, model = _RULE_TABLES[position.table]
    if len(position.key) not in (0, len(table.primary_key)):
        raise InvalidInput("after must be as the previous page gave it")
    found = transfer.page_rules(tx, table, position.key, m.PAGE_LINES)
    names = list(model.model_fields)[1:]
    lines: list[m.Place | m.Content] = [model.of(**dict(zip(names, row, strict=True))) for row in found]
    if len(found) < m.PAGE_LINES:
        return m.ExportPage(lines, m.Position(table=position.table + 1))
    return m.ExportPage(lines, m.Position(table=position.table, key=found[-1][: len(table.primary_key)]))


def _forgotten_passages(tx: Transaction, position: m.Position) -> m.ExportPage:
    """Return a page of hashes of erased passages. Only the store's owner gets them, as a hash can confirm a guess."""
    marks = removals.of_passages(tx, position.seq, m.PAGE_LINES)
    lines: list[m.Place | m.Content] = [m.ForgottenPassage.of(mark=f"{mark:016x}") for mark in marks]
    if len(marks) < m.PAGE_LINES:
        return m.ExportPage(lines, m.Position(table=position.table + 1))
    return m.ExportPage(lines, m.Position(table=position.table, seq=marks[-1]))


def _dataset_page(
    tx: Transaction, caller: Caller, among: Clause, position: m.Position, *, secrets: bool
) -> m.ExportPage:
    """Return the export page at `position`: each dataset's records and then its journals, and finally `_promotions`."""
    found = datasets.matching(tx, among & (s.datasets.c.id >= position.dataset), limit=1)
    if not found or position.promotion:
        return _promotions(tx, caller, among, position)
    dataset, selection = found[0], Selection.of(caller, today=False)
    following = m.Position(table=position.table, dataset=dataset.id + 1)
    if position.journals and dataset.id == position.dataset:
        journal_lines, rest = journals.export_journals(tx, caller, dataset, position.journals, secrets=secrets)
        tally = m.Tally(dataset=dataset.id, journals=tuple((j.kind, j.name, j.created_at) for j in journal_lines))
        following = position.model_copy(update={"journals": rest}) if rest else following
        return m.ExportPage([*journal_lines], following, tally=tally)
    after = position.seq if dataset.id == position.dataset else 0
    lines = [] if after else _opening_lines(tx, caller, dataset)
    page, is_last = transfer.page_records(tx, dataset, selection, after, m.PAGE_LINES, m.PAGE_CHARACTERS)
    ids = {stored.seq: stored.record.id for stored in page}
    links = defaultdict(list)
    for link in transfer.links_back(tx, dataset, selection, list(ids)):
        ends = ids[link.seq], link.earlier_id
        source, target = reversed(ends) if link.from_earlier else ends
        current = link.from_earlier and not link.earlier_superseded and link.relation == "replaces"
        links[link.seq].append(m.Link.of(source=source, relation=link.relation, target=target, source_current=current))
    lines += [_record_line(stored, links[stored.seq]) for stored in page]
    if not is_last:
        following = m.Position(table=position.table, dataset=dataset.id, seq=page[-1].seq)
    elif matching(tx, dataset, limit=1):
        following = m.Position(table=position.table, dataset=dataset.id, journals=m.JournalPosition())
    stated = sum(not stored.record.derived for stored in page)
    tally = m.Tally(dataset=dataset.id, records=stated, after=after, through=max(ids, default=after))
    return m.ExportPage(lines, following, tally=tally)


def _promotions(tx: Transaction, caller: Caller, among: Clause, position: m.Position) -> m.ExportPage:
    """Return a page listing the session notes that `improve` copied to datasets, so they are not copied again."""
    p = s.promotions.c
    session, target, copy = s.datasets.alias("session"), s.datasets.alias("target"), s.records.alias("copy")
    covered, key = select(s.datasets.c.id).where(among), list(s.promotions.primary_key)
    query = (
        select(*key, session.c.owner, session.c.name, s.records.c.id, target.c.owner, target.c.name, copy.c.id)
        .join_from(s.promotions, s.records, (s.records.c.dataset_id == p.dataset_id) & (s.records.c.seq == p.seq))
        .join(session, session.c.id == p.dataset_id)
        .join(target, target.c.id == p.target)
        .outerjoin(copy, (copy.c.dataset_id == p.target) & (copy.c.seq == p.copy))
        .where(p.dataset_id.in_(covered), p.target.in_(covered), Selection.of(caller, today=False).test(tx.dialect))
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


def _is_still_readable(tx: Transaction, caller: Caller, tally: m.Tally) -> bool:
    """Return whether the caller can still read everything on an exported page, which `tally` summarises."""
    if not (found := datasets.matching(tx, access.readable(tx, caller) & (s.datasets.c.id == tally.dataset))):
        return False
    if transfer.count_stated(tx, found[0], Selection.of(caller), tally.after, tally.through) < tally.records:
        return False
    named = s.journals.c.name.in_([name for _, name, _ in tally.journals])
    left = matching(tx, found[0], named & journal_queries.in_scope(caller.scope)) if tally.journals else []
    return {(one.kind, one.name, from_micros(one.created_at)) for one in left}.issuperset(tally.journals)


def _opening_lines(tx: Transaction, caller: Caller, dataset: DatasetRow) -> list[m.Place | m.Content]:
    """Return the line that starts `dataset` in a file, followed by its grants if the caller owns the store."""
    place = {"owner": dataset.owner, "name": dataset.name, "created_at": from_micros(dataset.created_at)}
    if dataset.is_session:
        idle, deadline = None if dataset.idle is None else dataset.idle / 1e6, sessions.deadline(dataset)
        return [m.SessionLine.of(**place, idle_until=deadline, idle=idle, idle_is_own=dataset.idle_is_own)]
    policy = access.get_policy(tx, dataset)
    retention = {kind: span.total_seconds() for kind, span in policy.retention.items()}
    grants = principals.grants_on(tx, dataset) if caller.owns_store else []
    return [
        m.DatasetLine.of(**place, require_verified=policy.require_verified, retention=retention, redact=policy.redact),
        *(m.GrantLine.of(grantee=one.grantee, is_group=one.is_group, rights=one.rights) for one in grants),
    ]


def _record_line(stored: Stored, links: list[m.Link]) -> m.RecordLine:
    record = stored.record
    shared = {name: getattr(record, name) for name in m.RecordLine.model_fields if name not in m.RecordLine.OWN}
    shared.update(sources=tuple(record.sources), categories=tuple(record.categories), inferred=tuple(record.inferred))
    # Not validated, so that anything in a store can be exported.
    return m.RecordLine.model_construct(
        **shared,
        superseded=record.status == "superseded",
        private_to=stored.private_to,
        turn=stored.turn,
        affirmed=stored.affirmed,
        by_source=repeats.export_by_source(stored),
        claim_edits=tuple(m.EditedSpan.model_construct(**asdict(edit)) for edit in claims.edits_of(stored)),
        links=tuple(links),
    )
