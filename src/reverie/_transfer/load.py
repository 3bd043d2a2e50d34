"""Imports one page of an export file: decides where its lines go, and which of them the caller may store.

A load never widens access to existing data, and restores erased data only if it is asked to.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any, TypeVar

from reverie._protocol import transfer as m
from reverie._protocol.base import Caller, within
from reverie._protocol.write import Policy
from reverie._runtime import Runtime
from reverie._store import access, principals, records, removals, sessions, transfer
from reverie._store import schema as s
from reverie._store.backend import DatasetRow, Transaction, micros
from reverie._store.selection import Selection
from reverie._transfer import journals, merge
from reverie._transfer.merge import Incoming, Merger, alternate_id, find_records
from reverie._types.records import Record
from reverie._types.reports import Loaded
from reverie._write import session_expiry
from reverie._write.prepare import index
from reverie._write.privacy import make_private
from reverie._write.remember import Place
from reverie.errors import Conflict, InvalidInput, NotFound, PermissionDenied

T = TypeVar("T")

#: Version 1's default session lifetime, and a margin for the time between setting a deadline and dating a record.
_WEEK, _SLACK = timedelta(days=7), timedelta(minutes=1)


def load(runtime: Runtime, caller: Caller, request: m.Load) -> Loaded:
    """Find which of the page's records are new, embed them, and then write the page in one transaction."""
    if request.place is None:
        return _load_store_lines(runtime, caller, request)
    number, origin = request.place
    with runtime.store.read() as tx:
        if isinstance(origin, m.SessionLine):
            origin = _resolve_estimate(origin, tx.time)
        if (place := _destination(tx, caller, request.dataset, number, origin)) is None:
            return Loaded(ignored=len(request.lines))
        page = _Page(tx, caller, request, origin, place)
        embedder = runtime.embedding.embedder(tx) if page.new else None
    if page.stays_removed:
        return page.report + Loaded(ignored=len(page.lines(m.GrantLine)))
    check = None if place.is_session else runtime.checks.get((place.owner, place.name))
    new, report = merge.apply_policy(page.new, page.sources, page.policy, check, page.now)
    indexed = index(runtime, embedder, [record for record, _ in new]) if embedder and new else []
    batch = [
        Incoming(record, line, own, page.private_to(line)) for (record, line), own in zip(new, indexed, strict=True)
    ]
    with runtime.store.write() as tx:
        if embedder and any(own.vectors is not None for own in indexed):
            runtime.embedding.confirm(tx, embedder, claim=True)
        return page.report + report + page.write(tx, batch)


class _Page:
    """A page of an export being loaded. `origin` is its dataset or session in the file, and `place` its destination."""

    def __init__(self, tx: Transaction, caller: Caller, request: m.Load, origin: m.Place, place: Place) -> None:
        self._caller, self._request, self._origin, self._place = caller, request, origin, place
        self._trusted = caller.owns_store and request.dataset is None
        self.now = tx.time
        found = tx.find_dataset(place.owner, place.name, is_session=place.is_session)
        found = None if found and found.is_expired(tx.now) else found
        pairs = [(_to_record(caller, place, number, line), line) for number, line in self.lines(m.RecordLine)]
        known = find_records(tx, found, (line.id for _, line in pairs)) if found else {}
        unknown = [pair for pair in pairs if pair[1].id not in known]
        #: The records that are neither stored already nor erased.
        self.new = self._without_erased(tx, unknown, lambda where, pair: _record_marks(where, pair[1]))
        in_file = self.lines(m.JournalLine)
        self._journals = self._without_erased(tx, in_file, lambda where, pair: _journal_marks(where, pair[1]))
        erased = len(unknown) - len(self.new) + _count_journals(in_file) - _count_journals(self._journals)
        self.report = Loaded(existing=len(pairs) - len(unknown), erased=erased)
        has_content = self.new or (self._journals and not place.is_session)
        #: True if the dataset was erased from this store, and the page has nothing that should create it again.
        self.stays_removed = not (
            found or has_content or self._without_erased(tx, [place], lambda _, own: [removals.of_place(own)])
        )
        named = (id for _, line in self.new for id in merge.source_ids(line))
        self.sources = _stored_records(tx, found, named) if found else {}
        self.policy = self._policy_to_apply(tx, found)

    def lines(self, kind: type[T]) -> list[tuple[int, T]]:
        return [(number, line) for number, line in self._request.lines if isinstance(line, kind)]

    def private_to(self, line: m.RecordLine) -> str | None:
        """Return the user to whom the record of `line` will be private, if any."""
        return line.private_to and (line.private_to if self._caller.owns_store else self._caller.user)

    def _without_erased(
        self, tx: Transaction, items: list[T], marks_of: Callable[[removals.Place, T], list[int]]
    ) -> list[T]:
        """Return the `items` that were not erased from the file's dataset or from the destination."""
        origin = Place(self._origin.owner, self._origin.name, self._place.is_session)
        for where in () if self._request.erased else {origin, self._place}:
            marks = [marks_of(where, item) for item in items]
            wanted = [mark for own in marks for mark in own]
            erased = removals.stored_marks(tx, wanted, resets=where.owner != self._caller.user)
            items = [item for item, own in zip(items, marks, strict=True) if erased.isdisjoint(own)]
        return items

    def _policy_in_file(self) -> Policy | None:
        """Return the dataset's write policy from the export file, or None if the caller may not set that policy."""
        caller, origin = self._caller, self._origin
        may_set = access.controls(caller, origin.owner) and caller.scope == "/" and self._request.dataset is None
        if not (may_set and isinstance(origin, m.DatasetLine)):
            return None
        retention = {kind: timedelta(seconds=seconds) for kind, seconds in origin.retention.items()}
        return Policy(origin.require_verified, retention, origin.redact)

    def _policy_to_apply(self, tx: Transaction, dataset: DatasetRow | None) -> Policy:
        policy, in_file = access.get_policy(tx, dataset), self._policy_in_file()
        # A dataset that is loaded with its own policy keeps the records that it accepted before that policy was set.
        return Policy(redact=in_file.redact) if in_file and (dataset is None or in_file == policy) else policy

    def write(self, tx: Transaction, batch: Sequence[Incoming]) -> Loaded:
        """Create the dataset or session if needed, and store the page's policy, grants, records and journals."""
        caller, place, origin = self._caller, self._place, self._origin
        is_new = tx.find_dataset(place.owner, place.name, is_session=place.is_session) is None
        if isinstance(origin, m.SessionLine):
            dataset = _lock_session(tx, origin)
        else:
            dataset = access.lock_for_writing(tx, caller, place.owner, place.name)
            access.check_rights(tx, caller, dataset, "write")
        if origin.created_at and not dataset.last_seq and access.controls(caller, place.owner):
            transfer.backdate(tx, dataset, micros(origin.created_at))
        if is_new and (policy := self._policy_in_file()) and policy != Policy():
            access.put_policy(tx, dataset, policy)
        report = Loaded()
        for number, grant in self.lines(m.GrantLine):
            with _at_line(number):
                is_held = self._trusted and _load_grant(tx, dataset, grant, is_new=is_new)
            report += Loaded(ignored=int(not is_held))
        report += Merger(tx, caller, dataset, trusted=self._trusted).write(batch)
        self._keep_private(tx, dataset)
        for number, line in self._journals:
            with _at_line(number):
                if line.kind == "conversation" and dataset.is_session:
                    report += journals.load_history(tx, dataset, line)
                else:
                    report += journals.load_journal(tx, caller, dataset, line)
            report += Loaded(redacted=int(line.redacted))
        return report

    def _keep_private(self, tx: Transaction, dataset: DatasetRow) -> None:
        """Make stored records private, along with their earlier versions, if the export file lists them as private."""
        ids = defaultdict(list)
        for _, line in self.lines(m.RecordLine):
            if private_to := self.private_to(line):
                ids[private_to].append(line.id)
        for private_to, own in ids.items():
            seqs = [seq for _, seq in find_records(tx, dataset, own).values()]
            reached = records.with_seqs(tx, dataset, Selection.of(self._caller), seqs)
            make_private(tx, dataset, [stored.seq for stored in reached], private_to)


def _record_marks(place: removals.Place, line: m.RecordLine) -> list[int]:
    return [removals.of_record(place, id) for id in (line.id, alternate_id(place, line.id))]


def _journal_marks(place: removals.Place, line: m.JournalLine) -> list[int]:
    """Return the hashes that the store would hold if the journal in `line` had been erased. A session has none."""
    return [] if place.is_session else [removals.of_journal(place, line.kind, line.name, micros(line.created_at))]


def _count_journals(lines: Iterable[tuple[int, m.JournalLine]]) -> int:
    return sum(line.follows is None for _, line in lines)  # A long journal takes several lines.


def _stored_records(tx: Transaction, dataset: DatasetRow, ids: Iterable[str]) -> dict[str, Record]:
    """Return the records in `dataset` that match the export file's `ids`, keyed by those ids."""
    names = {seq: id for id, (_, seq) in find_records(tx, dataset, ids).items()}
    return {names[one.seq]: one.record for one in records.with_seqs(tx, dataset, records.UNRESTRICTED, list(names))}


def _destination(tx: Transaction, caller: Caller, into: str | None, number: int, origin: m.Place) -> Place | None:
    """Return the dataset or session to load `origin` into, or None to skip a session. `into` overrides the dataset."""
    if isinstance(origin, m.SessionLine):
        allowed = caller.owns_store or (origin.owner == caller.user and not caller.confined)
        is_live = origin.idle_until is None or origin.idle_until > tx.time
        return Place(origin.owner, origin.name, True) if allowed and not into and is_live else None
    if into:
        return Place(*access.write_target(tx, caller, into), False)
    wanted = origin.owner, origin.name
    if caller.owns_store:
        return Place(*wanted, False)
    with _at_line(number, "; to load it into another dataset, name that one"):
        is_own = caller.confined and access.write_target(tx, caller, None) == wanted
        return Place(*(wanted if is_own else access.write_target(tx, caller, "/".join(wanted))), False)


def _resolve_estimate(line: m.SessionLine, now: datetime) -> m.SessionLine:
    """Drop a version 1 session's estimated lifetime from `line`, if it looks like the default lifetime of a week."""
    if not line.is_estimate or line.idle is None or line.idle_until is None:
        return line
    idle, left = timedelta(seconds=line.idle), line.idle_until - now
    # One read after the last write postpones a default deadline, but by less than another week.
    if idle < _WEEK - _SLACK or left > _WEEK + _SLACK or (left <= timedelta(0) and idle > 2 * _WEEK):
        return line
    deadline = None if line.idle_is_own else line.idle_until
    return line.model_copy(update={"idle": None, "idle_is_own": False, "idle_until": deadline})


def _lock_session(tx: Transaction, line: m.SessionLine) -> DatasetRow:
    """Lock or create the session in `line`. An existing session keeps its lifetime, and the later expiry time wins."""
    session = session_expiry.lock(tx, line.owner, line.name)
    if session.idle_until is None and sessions.has_history(tx, session):
        return session
    if session.idle is None and line.idle is not None:
        sessions.set_lifetime(session, timedelta(seconds=line.idle), own=line.idle_is_own)
    if line.idle_until:
        session.idle_until = max(session.idle_until or 0, micros(line.idle_until))
    elif session.idle is None or session.idle_until is None:
        sessions.start_history(tx, session)
        sessions.restart_lifetime(tx, session)
    tx.save_dataset(session)
    return session


def _to_record(caller: Caller, place: Place, number: int, line: m.RecordLine) -> Record:
    with _at_line(number):
        scope, given = caller.scope_for(line.scope), line.given_scope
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
        given_scope=given if given and within(scope, given) and within(given, caller.scope) else None,
        private=line.private_to is not None,
    )
    return Record(**fields)


def _load_store_lines(runtime: Runtime, caller: Caller, request: m.Load) -> Loaded:
    if request.dataset:
        with runtime.store.read() as tx:
            access.write_target(tx, caller, request.dataset)
    lines = [one for one in request.lines if caller.owns_store or isinstance(one[1], m.Promotion)]
    if request.dataset or not lines:
        return Loaded(ignored=len(request.lines))
    ignored = len(request.lines) - len(lines)
    with runtime.store.write(exclusive=caller.owns_store) as tx:
        for number, line in lines:
            with _at_line(number):
                ignored += not _load_store_line(tx, caller, line)
    return Loaded(ignored=ignored)


def _load_store_line(tx: Transaction, caller: Caller, line: m.Content) -> bool:
    """Load a store-wide `line`, such as a user or a group membership, and return whether the store now has it."""
    if isinstance(line, m.Promotion):
        return _load_promotion(tx, caller, line)
    if isinstance(line, m.Principal):
        return _load_principal(tx, line.name, is_group=line.is_group)
    if isinstance(line, m.Member):
        return _load_member(tx, line.group, line.user)
    if isinstance(line, m.ForgottenPassage):
        removals.add_marks(tx, [int(line.mark, 16)])
        return True
    if not isinstance(line, m.SharedName):
        raise InvalidInput(f"a {line.type} must follow its dataset")
    if _was_removed(tx, [line.user]):
        return False
    transfer.add_shared_name(tx, line.user, line.name)
    return True


def _load_promotion(tx: Transaction, caller: Caller, line: m.Promotion) -> bool:
    """Record that a session note was copied to a dataset. Return False if either is missing or access is denied."""
    session = tx.find_dataset(line.user, line.session, is_session=True)
    target = tx.find_dataset(line.owner, line.dataset)
    is_allowed = caller.owns_store or (line.user == caller.user and not caller.confined)
    if not (is_allowed and session and target and "write" in access.rights(tx, caller, target)):
        return False
    if not (note := find_records(tx, session, [line.note]).get(line.note)):
        return False
    copy = next((seq for _, seq in find_records(tx, target, [line.copy_id] if line.copy_id else []).values()), None)
    row = {"dataset_id": session.id, "target": target.id, "seq": note[1], "verified": line.verified, "copy": copy}
    tx.run(tx.dialect.upsert(s.promotions).values(row).on_conflict_do_nothing())
    return True


def _load_grant(tx: Transaction, dataset: DatasetRow, line: m.GrantLine, *, is_new: bool) -> bool:
    """Load a grant, unless its dataset already existed here or was erased. Return whether the grant is in effect."""
    if not is_new or removals.stored_marks(tx, [removals.of_place(dataset)]):
        held = (one for one in principals.grants_on(tx, dataset, line.grantee) if one.is_group == line.is_group)
        return any(set(line.rights) <= set(one.rights) for one in held)
    if not _load_principal(tx, line.grantee, is_group=line.is_group):
        return False
    principals.add_grant(tx, dataset, line.grantee, line.rights)
    return True


def _load_member(tx: Transaction, group: str, user: str) -> bool:
    """Add `user` to `group`, unless that would widen access or undo a removal. Return whether they are a member."""
    if principals.is_member(tx, group, user):
        return True
    # A file lists its members before its grants, so a group that has a grant by now had it before the load.
    if principals.has_grants(tx, group) and principals.is_group(tx, group):
        return False
    if _was_removed(tx, [group, user]) or removals.stored_marks(tx, [removals.of_member(group, user)]):
        return False
    _load_principal(tx, group, is_group=True)
    _load_principal(tx, user, is_group=False)
    principals.add_member(tx, group, user)
    return True


def _was_removed(tx: Transaction, names: Iterable[str]) -> bool:
    return bool(removals.stored_marks(tx, [removals.of_principal(name) for name in names]))


def _load_principal(tx: Transaction, name: str, *, is_group: bool) -> bool:
    """Add the user or group `name` and return True, or return False if that name was removed from this store."""
    if _was_removed(tx, [name]):
        return False
    # Users and groups share one namespace, and mistaking one for the other would give away rights.
    if principals.is_user(tx, name) if is_group else principals.is_group(tx, name):
        here, there = ("user", "group") if is_group else ("group", "user")
        raise Conflict(f"{name!r} is a {there} in the file and a {here} in this store; rename one of them")
    principals.add_principal(tx, name, is_group=is_group)
    return True


@contextmanager
def _at_line(number: int, hint: str = "") -> Iterator[None]:
    """Add the line `number` and the `hint` to the message of an error that the block raises."""
    try:
        yield
    except (Conflict, InvalidInput, NotFound, PermissionDenied) as error:
        raise type(error)(f"line {number}: {error}{hint}") from error
