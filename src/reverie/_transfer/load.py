"""One page of a load: where its lines go, and which of them the caller may store.

Users, groups and grants in a load. It opens nothing that the store already has, and undoes no removal.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from reverie._protocol import transfer as m
from reverie._protocol.base import Caller, within
from reverie._protocol.write import Policy
from reverie._runtime import Runtime
from reverie._store import access, principals, records, removals, transfer
from reverie._store.backend import DatasetRow, Transaction, micros
from reverie._store.selection import Selection
from reverie._transfer import journals, merge
from reverie._transfer.merge import Arrival, Merger, located, stand_in
from reverie._types.records import Record
from reverie._types.reports import Loaded
from reverie._write.prepare import index
from reverie._write.privacy import make_private
from reverie._write.remember import Place
from reverie.errors import Conflict, InvalidInput, NotFound, PermissionDenied


def load_rule(tx: Transaction, line: m.Content) -> bool:
    """Store a user, a group, a member or a shared name, and return whether the store now has it."""
    if isinstance(line, m.Principal):
        return _principal(tx, line.name, is_group=line.is_group)
    if isinstance(line, m.Member):
        return _member(tx, line.group, line.user)
    if not isinstance(line, m.SharedName):
        raise InvalidInput(f"a {line.type} must follow its dataset")
    if _was_removed(tx, [line.user]):
        return False
    transfer.note_shared(tx, line.user, line.name)
    return True


def load_grant(tx: Transaction, dataset: DatasetRow, line: m.GrantLine, *, is_new: bool) -> bool:
    """Store a grant on a dataset that is new to the store, and return whether the store now has it."""
    if not is_new or removals.among(tx, [removals.of_place(dataset)]):
        held = (one for one in principals.grants_on(tx, dataset, line.grantee) if one.is_group == line.is_group)
        return any(set(line.rights) <= set(one.rights) for one in held)
    if not _principal(tx, line.grantee, is_group=line.is_group):
        return False
    principals.add_grant(tx, dataset, line.grantee, line.rights)
    return True


def _member(tx: Transaction, group: str, user: str) -> bool:
    if principals.is_member(tx, group, user):
        return True
    # A file lists its members before its grants, so a group that has a grant by now had it before the load.
    if principals.holds_any(tx, group) and principals.is_group(tx, group):
        return False
    if _was_removed(tx, [group, user]) or removals.among(tx, [removals.of_member(group, user)]):
        return False
    _principal(tx, group, is_group=True)
    _principal(tx, user, is_group=False)
    principals.join(tx, group, user)
    return True


def _was_removed(tx: Transaction, names: Iterable[str]) -> bool:
    return bool(removals.among(tx, [removals.of_principal(name) for name in names]))


def _principal(tx: Transaction, name: str, *, is_group: bool) -> bool:
    if _was_removed(tx, [name]):
        return False
    # Users and groups share one set of names, and to mistake one for the other would hand out rights.
    if principals.is_user(tx, name) if is_group else principals.is_group(tx, name):
        here, there = ("user", "group") if is_group else ("group", "user")
        raise Conflict(f"{name!r} is a {there} in the file and a {here} in this store; rename one of them")
    principals.add(tx, name, is_group=is_group)
    return True


T = TypeVar("T")


@contextmanager
def _at(number: int, hint: str = "") -> Iterator[None]:
    try:
        yield
    except (Conflict, InvalidInput, NotFound, PermissionDenied) as error:
        raise type(error)(f"line {number}: {error}{hint}") from error


def load(runtime: Runtime, caller: Caller, request: m.Load) -> Loaded:
    if request.place is None:
        return _load_rules(runtime, caller, request)
    number, origin = request.place
    with runtime.store.read() as tx:
        if isinstance(origin, m.SessionLine):
            origin = journals.with_lifetime(origin, tx.time)
        if (place := _destination(tx, caller, request.dataset, number, origin)) is None:
            return Loaded(ignored=len(request.lines))
        page = _Page(tx, caller, request, origin, place)
        embedder = runtime.embedding.embedder(tx) if page.new else None
    if page.stays_removed:
        return page.report + Loaded(ignored=len(page.lines(m.GrantLine)))
    check = None if place.is_session else runtime.checks.get((place.owner, place.name))
    new, report = merge.admitted(page.new, page.sources, page.policy, check, page.now)
    indexed = index(runtime, embedder, [record for record, _ in new]) if embedder and new else []
    arrivals = [Arrival(record, line, own, page.holder(line)) for (record, line), own in zip(new, indexed, strict=True)]
    with runtime.store.write() as tx:
        if embedder and any(own.vectors is not None for own in indexed):
            runtime.embedding.confirm(tx, embedder, claim=True)
        return page.report + report + page.write(tx, arrivals)


class _Page:
    """The lines that follow one dataset or session, sorted by what the store already has or has erased."""

    def __init__(self, tx: Transaction, caller: Caller, request: m.Load, origin: m.Place, place: Place) -> None:
        self._caller, self._request, self._origin, self._place = caller, request, origin, place
        self._trusted = caller.owns_store and request.dataset is None
        self.now = tx.time
        found = tx.find_dataset(place.owner, place.name, is_session=place.is_session)
        found = None if found and found.lapsed(tx.now) else found
        pairs = [(_record(caller, place, number, line), line) for number, line in self.lines(m.RecordLine)]
        known = located(tx, found, (line.id for _, line in pairs)) if found else {}
        unknown = [pair for pair in pairs if pair[1].id not in known]
        self.new = self._not_erased(tx, unknown, lambda where, pair: _record_marks(where, pair[1]))
        journals = self.lines(m.JournalLine)
        self._journals = self._not_erased(tx, journals, lambda where, pair: _journal_marks(where, pair[1]))
        erased = len(unknown) - len(self.new) + _count_journals(journals) - _count_journals(self._journals)
        self.report = Loaded(existing=len(pairs) - len(unknown), erased=erased)
        has_content = self.new or (self._journals and not place.is_session)
        #: It was forgotten here, and the page holds nothing that would start it again.
        self.stays_removed = not (
            found or has_content or self._not_erased(tx, [place], lambda _, own: [removals.of_place(own)])
        )
        named = (id for _, line in self.new for id in merge.sources_of(line))
        self.sources = _records(tx, found, named) if found else {}
        self.policy = self._policy(tx, found)

    def lines(self, kind: type[T]) -> list[tuple[int, T]]:
        return [(number, line) for number, line in self._request.lines if isinstance(line, kind)]

    def holder(self, line: m.RecordLine) -> str | None:
        """Return the user to whom a record will be private."""
        return line.private_to and (line.private_to if self._caller.owns_store else self._caller.user)

    def _not_erased(
        self, tx: Transaction, items: list[T], marks_of: Callable[[removals.Place, T], list[int]]
    ) -> list[T]:
        """Leave out what was erased where the file had it, or where it is going."""
        origin = Place(self._origin.owner, self._origin.name, self._place.is_session)
        for where in () if self._request.erased else {origin, self._place}:
            marks = [marks_of(where, item) for item in items]
            wanted = [mark for own in marks for mark in own]
            erased = removals.among(tx, wanted, resets=where.owner != self._caller.user)
            items = [item for item, own in zip(items, marks, strict=True) if erased.isdisjoint(own)]
        return items

    def _files_policy(self) -> Policy | None:
        """Return the policy that the file gives its dataset, if the caller could set that themselves."""
        caller, origin = self._caller, self._origin
        may_set = access.controls(caller, origin.owner) and caller.scope == "/" and self._request.dataset is None
        return merge.policy_of(origin) if may_set and isinstance(origin, m.DatasetLine) else None

    def _policy(self, tx: Transaction, dataset: DatasetRow | None) -> Policy:
        policy, files = access.get_policy(tx, dataset), self._files_policy()
        # A dataset that moves with its policy keeps the records that it took before that was set.
        return Policy(redact=files.redact) if files and (dataset is None or files == policy) else policy

    def write(self, tx: Transaction, arrivals: Sequence[Arrival]) -> Loaded:
        caller, place = self._caller, self._place
        is_new = tx.find_dataset(place.owner, place.name, is_session=place.is_session) is None
        dataset = _open(tx, caller, place, self._origin)
        if is_new and (policy := self._files_policy()) and policy != Policy():
            access.put_policy(tx, dataset, policy)
        report = Loaded()
        for number, grant in self.lines(m.GrantLine):
            with _at(number):
                is_held = self._trusted and load_grant(tx, dataset, grant, is_new=is_new)
            report += Loaded(ignored=int(not is_held))
        report += Merger(tx, caller, dataset, trusted=self._trusted).write(arrivals)
        self._keep_private(tx, dataset)
        for number, line in self._journals:
            with _at(number):
                if line.kind == "conversation" and dataset.is_session:
                    report += journals.load_history(tx, dataset, line)
                else:
                    report += journals.load_journals(tx, caller, dataset, line)
            report += Loaded(redacted=int(line.redacted))
        return report

    def _keep_private(self, tx: Transaction, dataset: DatasetRow) -> None:
        """Hide the copies and the earlier versions, loaded before, of records that have been made private since."""
        ids = defaultdict(list)
        for _, line in self.lines(m.RecordLine):
            if holder := self.holder(line):
                ids[holder].append(line.id)
        for holder, own in ids.items():
            seqs = [seq for _, seq in located(tx, dataset, own).values()]
            reached = records.with_seqs(tx, dataset, Selection.of(self._caller), seqs)
            make_private(tx, dataset, [stored.seq for stored in reached], holder)


def _record_marks(place: removals.Place, line: m.RecordLine) -> list[int]:
    return [removals.of_record(place, id) for id in (line.id, stand_in(place, line.id))]


def _journal_marks(place: removals.Place, line: m.JournalLine) -> list[int]:
    """A history has none, since each of its messages goes by its record."""
    return [] if place.is_session else [removals.of_journal(place, line.kind, line.name, micros(line.created_at))]


def _count_journals(lines: Iterable[tuple[int, m.JournalLine]]) -> int:
    return sum(line.follows is None for _, line in lines)


def _records(tx: Transaction, dataset: DatasetRow, ids: Iterable[str]) -> dict[str, Record]:
    """Return those of the records that the dataset has, by their ids in the file."""
    names = {seq: id for id, (_, seq) in located(tx, dataset, ids).items()}
    return {names[one.seq]: one.record for one in records.with_seqs(tx, dataset, records.UNRESTRICTED, list(names))}


def _destination(tx: Transaction, caller: Caller, into: str | None, number: int, origin: m.Place) -> Place | None:
    if isinstance(origin, m.SessionLine):
        allowed = caller.owns_store or (origin.owner == caller.user and not caller.confined)
        is_live = origin.idle_until is None or origin.idle_until > tx.time
        return Place(origin.owner, origin.name, True) if allowed and not into and is_live else None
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
        dataset = journals.open_session(tx, origin)
    else:
        dataset = access.lock_for_writing(tx, caller, place.owner, place.name)
        access.check(tx, caller, dataset, "write")
    if origin.created_at and not dataset.last_seq and access.controls(caller, place.owner):
        transfer.backdate(tx, dataset, micros(origin.created_at))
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


def _load_rules(runtime: Runtime, caller: Caller, request: m.Load) -> Loaded:
    if request.dataset:
        with runtime.store.read() as tx:
            access.for_writing(tx, caller, request.dataset)
    lines = [one for one in request.lines if caller.owns_store or isinstance(one[1], m.Promotion)]
    if request.dataset or not lines:
        return Loaded(ignored=len(request.lines))
    ignored = len(request.lines) - len(lines)
    with runtime.store.write(exclusive=caller.owns_store) as tx:
        for number, line in lines:
            with _at(number):
                if isinstance(line, m.Promotion):
                    ignored += not journals.load_promotions(tx, caller, line)
                elif isinstance(line, m.ForgottenPassage):
                    removals.add(tx, [int(line.mark, 16)])
                else:
                    ignored += not load_rule(tx, line)
    return Loaded(ignored=ignored)
