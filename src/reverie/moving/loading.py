"""One page of a load: where its lines go, and which of them the caller may store."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from reverie.errors import Conflict, InvalidInput, NotFound, PermissionDenied
from reverie.moving import journaling
from reverie.moving.merging import Arrival, Merger, stand_in
from reverie.records import Record
from reverie.reports import Loaded
from reverie.requests import Caller, within
from reverie.requests import moving as m
from reverie.requests.keeping import Policy
from reverie.runtime import Runtime
from reverie.store import access, datasets, dumping, grants, policies, principals
from reverie.store import schema as s
from reverie.store.backend import DatasetRow, Transaction
from reverie.writing import sessions
from reverie.writing.indexing import index
from reverie.writing.remembering import Place


@contextmanager
def _at(number: int, hint: str = "") -> Iterator[None]:
    try:
        yield
    except (Conflict, InvalidInput, NotFound, PermissionDenied) as error:
        raise type(error)(f"line {number}: {error}{hint}") from error


def load(runtime: Runtime, caller: Caller, request: m.Load) -> Loaded:
    with_rules = caller.owns_store and request.dataset is None
    if request.place is None:
        return _load_rules(runtime, caller, request, with_rules)
    origin = request.place[1]
    lines = [(number, line) for number, line in request.lines if isinstance(line, m.RecordLine)]

    with runtime.store.read() as tx:
        if (place := _destination(tx, caller, request.dataset, *request.place)) is None:
            return Loaded(ignored=len(request.lines))
        records = [_record(caller, place, number, line) for number, line in lines]
        found = datasets.named(tx, place.owner, place.name, is_session=place.is_session)
        known = _known(tx, found, records) if found and not found.lapsed(tx.now) else set()
        new = [(record, line) for record, (_, line) in zip(records, lines, strict=True) if record.id not in known]
        embedder = runtime.embedding.embedder(tx) if new else None
    indexed = index(runtime, embedder, [record for record, _ in new]) if embedder else []

    with runtime.store.write() as tx:
        if embedder and any(own.vectors is not None for own in indexed):
            runtime.embedding.confirm(tx, embedder, claim=True)
        dataset = _open(tx, caller, place, origin)
        if with_rules and isinstance(origin, m.DatasetLine) and policies.get(tx, dataset) == Policy():
            retention = {kind: timedelta(seconds=seconds) for kind, seconds in origin.retention.items()}
            policies.put(tx, dataset, Policy(origin.require_verified, retention, origin.redact))
        for number, grant in request.lines:
            if with_rules and isinstance(grant, m.GrantLine):
                with _at(number):
                    _principal(tx, grant.grantee, is_group=grant.is_group)
                grants.give(tx, dataset, grant.grantee, grant.rights)
        arrivals = [
            Arrival(record, line, own, line.private_to and (line.private_to if caller.owns_store else caller.user))
            for (record, line), own in zip(new, indexed, strict=True)
        ]
        report = Merger(tx, caller, dataset, trusted=with_rules).write(arrivals)
        for number, journal in request.lines:
            if isinstance(journal, m.JournalLine):
                with _at(number):
                    report += journaling.load(tx, caller, dataset, journal)
    rules = sum(isinstance(line, m.GrantLine) for _, line in request.lines)
    return report + Loaded(existing=len(lines) - len(new), ignored=0 if with_rules else rules)


def _known(tx: Transaction, dataset: DatasetRow, records: Sequence[Record]) -> set[str]:
    names = {name: record.id for record in records for name in (record.id, stand_in(dataset, record.id))}
    return {names[name] for name in dumping.numbers(tx, dataset, names)}


def _destination(tx: Transaction, caller: Caller, into: str | None, number: int, origin: m.Place) -> Place | None:
    if isinstance(origin, m.SessionLine):
        allowed = caller.owns_store or (origin.owner == caller.user and not caller.confined)
        return Place(origin.owner, origin.name, True) if allowed and not into and origin.idle_until > tx.time else None
    if into:
        return Place(*access.for_writing(tx, caller, into), False)
    wanted = origin.owner, origin.name
    if caller.owns_store:
        return Place(*wanted, False)
    with _at(number, "; to load it into another dataset, name that one"):
        is_own = caller.confined and access.for_writing(tx, caller, None) == wanted
        return Place(*(wanted if is_own else access.for_writing(tx, caller, "/".join(wanted))), False)


def _open(tx: Transaction, caller: Caller, place: Place, origin: m.Place) -> DatasetRow:
    if isinstance(origin, m.SessionLine):
        dataset = sessions.lock(tx, place.owner, place.name)
        dataset.idle_until = max(dataset.idle_until or 0, s.micros(origin.idle_until))
    else:
        dataset = access.lock_for_writing(tx, caller, place.owner, place.name)
        access.check(tx, caller, dataset, "write")
    if origin.created_at and not dataset.last_seq and access.controls(caller, place.owner):
        dumping.backdate(tx, dataset, s.micros(origin.created_at))
    return dataset


def _record(caller: Caller, place: Place, number: int, line: m.RecordLine) -> Record:
    with _at(number):
        scope = caller.scope_for(line.scope)
    fields: dict[str, Any] = {name: value for name, value in line if name not in line.OWN}
    fields.update(
        status="superseded" if line.superseded else "current",
        dataset=None if place.is_session else place.name,
        session=place.name if place.is_session else None,
        owner=place.owner,
        author=line.author if caller.owns_store else caller.user,
        scope=scope,
        until=line.until or line.expires,
        source=next(iter(line.sources), None),
        sources=list(dict.fromkeys(line.sources)),
        categories=list(dict.fromkeys(line.categories)),
        inferred=list(line.inferred),
        given_scope=line.given_scope
        if line.given_scope and within(scope, line.given_scope) and within(line.given_scope, caller.scope)
        else None,
        private=line.private_to is not None,
    )
    return Record(**fields)


def _load_rules(runtime: Runtime, caller: Caller, request: m.Load, allowed: bool) -> Loaded:
    if request.dataset:
        with runtime.store.read() as tx:
            access.for_writing(tx, caller, request.dataset)
    if not (allowed and request.lines):
        return Loaded(ignored=len(request.lines))
    with runtime.store.write(exclusive=True) as tx:
        for number, line in request.lines:
            with _at(number):
                if isinstance(line, m.Principal):
                    _principal(tx, line.name, is_group=line.is_group)
                elif isinstance(line, m.Member):
                    _principal(tx, line.group, is_group=True)
                    _principal(tx, line.user, is_group=False)
                    principals.join(tx, line.group, line.user)
                    grants.note_all_shared(tx, line.user)
                elif isinstance(line, m.SharedName):
                    dumping.note_shared(tx, line.user, line.name)
                else:
                    raise InvalidInput(f"a {line.type} must follow its dataset")
    return Loaded()


def _principal(tx: Transaction, name: str, *, is_group: bool) -> None:
    """Users and groups share one set of names, and to mistake one for the other would hand out rights."""
    if principals.is_user(tx, name) if is_group else principals.is_group(tx, name):
        here, there = ("user", "group") if is_group else ("group", "user")
        raise Conflict(f"{name!r} is a {there} in the file and a {here} in this store; rename one of them")
    principals.add(tx, name, is_group=is_group)
