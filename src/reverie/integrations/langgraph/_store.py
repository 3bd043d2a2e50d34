"""LangGraph's store, on records. It is an exact key-value store whose search is `Memory.recall`."""

import asyncio
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import cached_property
from itertools import count, islice
from typing import Literal

from langgraph.store.base import (
    BaseStore,
    GetOp,
    Item,
    ListNamespacesOp,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
    TTLConfig,
    validate_op_namespace,
)

from reverie import (
    AsyncMemory,
    Conflict,
    InvalidInput,
    Match,
    Memory,
    NotFound,
    PermissionDenied,
    Record,
    Refused,
    Tree,
    redact_json,
)
from reverie._protocol.agent import has_audience, is_persons, refuse_protected
from reverie._types.validation import MAX_LIMIT
from reverie.integrations.langgraph._handles import opener
from reverie.integrations.langgraph._items import (
    OWN,
    check,
    created_at,
    fits,
    item_of,
    namespace_of,
    narrowing,
    note_of,
    own,
    passes,
    scope_of,
    value_of,
)

_RECORD_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
#: A put that is beaten to its key this many times in a row gives up.
_ATTEMPTS = 100
#: How much further a search looks each time that a filter has left it short.
_WIDENING = 8
#: The reason for the part of a score that a match owes to its rival.
_LIFT = "conflict"


class ReverieStore(BaseStore):
    """Keeps items in the handle's dataset, below its scope, as its user. Pass a view to choose those.

    `fields` are the paths in a value that are searched, unless a put names its own. The default is all of it.
    """

    supports_ttl = True

    def __init__(
        self, memory: Memory | AsyncMemory, *, fields: Sequence[str] | None = None, ttl: TTLConfig | None = None
    ) -> None:
        self._memory = opener(memory)
        self._fields = [fields] if isinstance(fields, str) else fields
        self.ttl_config = ttl
        self._swept = time.monotonic()

    @cached_property
    def _root(self) -> str:
        return self._memory().tree().scope

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """Carry out the operations in order. Each put commits by itself."""
        return [self._run(op) for op in ops]

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.to_thread(self.batch, list(ops))

    def sweep_ttl(self) -> int:
        """Erase the items that have expired, which no read returns even before, and return how many."""
        self._swept = time.monotonic()
        expired = [record for record in self._memory().list(status="expired") if own(record)]
        self._erase(expired)
        return len(expired)

    def _erase(self, oldest_first: Sequence[Record]) -> None:
        for record in reversed(oldest_first):
            with suppress(NotFound):  # It went with a later version.
                self._memory().forget(record.id)

    def _run(self, op: Op) -> Result:
        validate_op_namespace(op)
        match op:
            case GetOp() | PutOp() if not isinstance(op.key, str):
                raise InvalidInput(f"an item's key must be a string, not {op.key!r:.60}")
            case GetOp():
                return self._get(op)
            case SearchOp():
                return self._search(op)
            case ListNamespacesOp():
                return self._namespaces(op)
            case PutOp(value=None):
                versions = self._records(op.namespace, op.key, "all")
                refuse_protected(versions, "record", "erase")
                self._erase(versions)
            case PutOp():
                self._put(op)
            case _:
                raise InvalidInput(f"{type(op).__name__} is not one of LangGraph's store operations")
        return None

    def _records(self, namespace: tuple[str, ...], key: str, status: Literal["current", "all"]) -> list[Record]:
        """Those under a key in exactly this namespace. A record with no key goes by its id."""
        memory, scope = self._memory(), scope_of(namespace)
        found = list(memory.list(key=key, scope=scope, status=status))
        if _RECORD_ID.fullmatch(key):
            with suppress(NotFound):
                record = memory.get(key, scope=scope or self._root)
                if record.key is None and not record.derived and status in ("all", record.status):
                    found.append(record)
        return [record for record in found if namespace_of(record.scope, self._root) == tuple(namespace)]

    def _current(self, namespace: tuple[str, ...], key: str) -> Record | None:
        """Return the item's record. An agent's claim can stand beside a person's under one key, and gives way."""
        current = self._records(namespace, key, "current")
        return min(current, key=lambda record: (record.private, not is_persons(record)), default=None)

    def _get(self, op: GetOp) -> Item | None:
        if (record := self._current(op.namespace, op.key)) is None:
            return None
        if op.refresh_ttl:
            self._refresh([record])
        item = item_of(record, self._root)
        return Item(**{name: getattr(item, name) for name in Item.__slots__})

    def _put(self, op: PutOp) -> None:
        if (kinds := redact_json(op.value)[1]) and self._memory().policy().redact:
            raise Refused(
                f"the item {op.key!r} holds credentials ({', '.join(kinds)}), which this dataset would redact, so it "
                "was not stored; take them out, or call memory.policy(redact=False) to keep them"
            )
        for attempt in count(1):
            try:
                if self._try_put(op):
                    break
            except (Conflict, NotFound):  # Another writer replaced or erased the version that this was to replace.
                if attempt >= _ATTEMPTS:
                    raise
        interval = (self.ttl_config or {}).get("sweep_interval_minutes")
        if interval and time.monotonic() - self._swept >= interval * 60:
            self.sweep_ttl()

    def _try_put(self, op: PutOp) -> bool:
        """False if another writer has just put the same text, which makes this a repeat that changes no metadata."""
        text, metadata = note_of(op, self._fields)
        if old := self._current(op.namespace, op.key):
            _refuse_persons(op, [old])
            metadata[OWN]["created_at"] = created_at(old).isoformat()
        saved = self._memory().remember(
            text,
            key=op.key,
            scope=scope_of(op.namespace) or self._root,
            metadata=metadata,
            origin="agent",
            expires=None if op.ttl is None else timedelta(minutes=op.ttl),
            replaces=old.id if old else None,
        )
        if saved.outcome == "disputed":  # A person may have taken the key just now.
            _refuse_persons(op, [record for record in saved.related if record.key == op.key])
        return saved.outcome != "duplicate"

    def _refresh(self, records: Iterable[Record]) -> None:
        for record in records:
            if minutes := own(record).get("ttl"):
                # One who may only read cannot keep an item alive, and one that has just changed needs no help.
                with suppress(PermissionDenied, Conflict, NotFound):
                    self._memory().renew(record.id, timedelta(minutes=minutes))

    def _search(self, op: SearchOp) -> list[SearchItem]:
        _check_page(op)
        wanted, end = op.filter or {}, op.offset + op.limit
        check(wanted)
        memory, scope, where = self._memory(), scope_of(op.namespace_prefix), narrowing(wanted)

        def passing(records: Iterable[Record]) -> list[Record]:
            written = (one for one in records if not (one.derived or has_audience(one)))
            return list(islice((one for one in written if passes(value_of(one), wanted)), end))

        if op.limit and op.query and op.query.strip():
            where[f"{OWN}.indexed"] = {"$ne": False}
            limit = min(end, MAX_LIMIT)
            while True:
                matches = memory.recall(op.query, scope=scope, where=where, limit=limit)
                is_all = len(matches) < limit or limit == MAX_LIMIT
                if len(found := passing(_on_merit(matches, is_all=is_all))) == end or is_all:
                    break
                limit = min(limit * _WIDENING, MAX_LIMIT)
        else:
            found = passing(memory.list(scope=scope, where=where))
        if op.refresh_ttl:
            self._refresh(found[op.offset :])
        return [item_of(record, self._root) for record in found[op.offset :]]

    def _namespaces(self, op: ListNamespacesOp) -> list[tuple[str, ...]]:
        _check_page(op)
        used = (namespace_of(scope, self._root) for scope in _occupied(self._memory().tree()))
        fitting = (one for one in used if one and all(fits(one, rule) for rule in op.match_conditions or ()))
        return sorted({one[: op.max_depth] for one in fitting})[op.offset : op.offset + op.limit]


def _refuse_persons(op: PutOp, holders: Iterable[Record]) -> None:
    """Such a put would only dispute the record, and `get` would not return what was put."""
    if theirs := next(filter(is_persons, holders), None):
        raise PermissionDenied(
            f"the item {op.key!r} is a person's record ({theirs.id}), which a put cannot replace; "
            "use another key, or change it with memory.update"
        )


def _on_merit(matches: Sequence[Match], *, is_all: bool) -> Sequence[Match]:
    """Recall lifts a match's rivals to its place. Here each goes back to its own, if it matched and that is known."""
    if not any(_LIFT in match.reasons for match in matches):
        return matches
    own = [
        replace(match, score=sum(shares))
        for match in matches
        if (shares := [share for reason, share in match.reasons.items() if reason != _LIFT])
    ]
    placed = (match for match in own if is_all or match.score >= matches[-1].score)
    return sorted(placed, key=lambda match: -match.score)


def _check_page(op: SearchOp | ListNamespacesOp) -> None:
    if not all(isinstance(number, int) and number >= 0 for number in (op.limit, op.offset)):
        raise InvalidInput(f"limit and offset must be whole numbers from 0, not {op.limit!r} and {op.offset!r}")


def _occupied(tree: Tree) -> Iterator[str]:
    if tree.records > sum(child.records for child in tree.children):
        yield tree.scope
    for child in tree.children:
        yield from _occupied(child)
