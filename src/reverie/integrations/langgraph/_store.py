"""`ReverieStore`: LangGraph's key-value store, on records. Its search is `Memory.recall`."""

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

from langgraph.store import base

from reverie import AsyncMemory, Match, Memory, Record, Tree, errors, redact_json
from reverie._protocol.agent import belongs_to_person, is_reserved, refuse_protected
from reverie._types.validation import MAX_LIMIT
from reverie.integrations.langgraph import _items
from reverie.integrations.langgraph._saver import memory_opener

_RECORD_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
#: A put gives up after losing this many races with other writers of its key.
_MAX_PUT_ATTEMPTS = 100
#: A search multiplies its limit by this, and tries again, when a filter leaves too few results.
_LIMIT_GROWTH = 8
#: The key in `Match.reasons` for the score that recall adds to keep disputed facts together.
_CONFLICT_BOOST = "conflict"


class ReverieStore(base.BaseStore):
    """A LangGraph store in the dataset and scope of `memory`, acting as its user. Pass a view to choose these.

    `fields` are the paths in a value that are searched, unless a put names its own. The default is the whole value.
    """

    supports_ttl = True

    def __init__(
        self, memory: Memory | AsyncMemory, *, fields: Sequence[str] | None = None, ttl: base.TTLConfig | None = None
    ) -> None:
        self._memory = memory_opener(memory)
        self._fields = [fields] if isinstance(fields, str) else fields
        self.ttl_config = ttl
        self._swept = time.monotonic()

    @cached_property
    def _root(self) -> str:
        return self._memory().tree().scope

    def batch(self, ops: Iterable[base.Op]) -> list[base.Result]:
        """Carry out the operations in order. Each put commits by itself."""
        return [self._run(op) for op in ops]

    async def abatch(self, ops: Iterable[base.Op]) -> list[base.Result]:
        return await asyncio.to_thread(self.batch, list(ops))

    def sweep_ttl(self) -> int:
        """Erase the expired items, and return how many. Reads leave them out even before they are erased."""
        self._swept = time.monotonic()
        expired = [record for record in self._memory().list(status="expired") if _items.store_fields(record)]
        self._erase(expired)
        return len(expired)

    def _erase(self, oldest_first: Sequence[Record]) -> None:
        for record in reversed(oldest_first):
            with suppress(errors.NotFound):  # It was erased with a later version.
                self._memory().forget(record.id)

    def _run(self, op: base.Op) -> base.Result:
        base.validate_op_namespace(op)
        match op:
            case base.GetOp() | base.PutOp() if not isinstance(op.key, str):
                raise errors.InvalidInput(f"an item's key must be a string, not {op.key!r:.60}")
            case base.GetOp():
                return self._get(op)
            case base.SearchOp():
                return self._search(op)
            case base.ListNamespacesOp():
                return self._namespaces(op)
            case base.PutOp(value=None):
                versions = self._records(op.namespace, op.key, "all")
                refuse_protected(versions, "record", "erase")
                self._erase(versions)
            case base.PutOp():
                self._put(op)
            case _:
                raise errors.InvalidInput(f"{type(op).__name__} is not one of LangGraph's store operations")
        return None

    def _records(self, namespace: tuple[str, ...], key: str, status: Literal["current", "all"]) -> list[Record]:
        """Return the records with `key` in exactly this `namespace`. A record with no key is found by its id."""
        memory, scope = self._memory(), _items.scope_of(namespace)
        found = list(memory.list(key=key, scope=scope, status=status))
        if _RECORD_ID.fullmatch(key):
            with suppress(errors.NotFound):
                record = memory.get(key, scope=scope or self._root)
                if record.key is None and not record.derived and status in ("all", record.status):
                    found.append(record)
        return [record for record in found if _items.namespace_of(record.scope, self._root) == tuple(namespace)]

    def _current(self, namespace: tuple[str, ...], key: str) -> Record | None:
        """Return an item's current record, or None. Of several, prefer one that is not private, then a person's."""
        current = self._records(namespace, key, "current")
        return min(current, key=lambda record: (record.private, not belongs_to_person(record)), default=None)

    def _get(self, op: base.GetOp) -> base.Item | None:
        if (record := self._current(op.namespace, op.key)) is None:
            return None
        if op.refresh_ttl:
            self._refresh([record])
        item = _items.item_of(record, self._root)
        return base.Item(**{name: getattr(item, name) for name in base.Item.__slots__})

    def _put(self, op: base.PutOp) -> None:
        """Store an item, retrying if another writer races for its key. Refuse a value that would be redacted."""
        if (kinds := redact_json(op.value)[1]) and self._memory().policy().redact:
            raise errors.Refused(
                f"the item {op.key!r} holds credentials ({', '.join(kinds)}), which this dataset would redact, so it "
                "was not stored; take them out, or call memory.policy(redact=False) to keep them"
            )
        for attempt in count(1):
            try:
                if self._try_put(op):
                    break
            except (errors.Conflict, errors.NotFound):  # Another writer has replaced or erased the old version.
                if attempt >= _MAX_PUT_ATTEMPTS:
                    raise
        interval = (self.ttl_config or {}).get("sweep_interval_minutes")
        if interval and time.monotonic() - self._swept >= interval * 60:
            self.sweep_ttl()

    def _try_put(self, op: base.PutOp) -> bool:
        """Make one attempt to write an item. Return False if another writer has just stored the same text."""
        text, metadata = _items.note_of(op, self._fields)
        if old := self._current(op.namespace, op.key):
            _refuse_persons_records(op, [old])
            metadata[_items.STORE_FIELD]["created_at"] = _items.created_at(old).isoformat()
        saved = self._memory().remember(
            text,
            key=op.key,
            scope=_items.scope_of(op.namespace) or self._root,
            metadata=metadata,
            origin="agent",
            expires=None if op.ttl is None else timedelta(minutes=op.ttl),
            replaces=old.id if old else None,
        )
        if saved.outcome == "disputed":  # A person may have taken the key just now.
            _refuse_persons_records(op, [record for record in saved.related if record.key == op.key])
        return saved.outcome != "duplicate"

    def _refresh(self, records: Iterable[Record]) -> None:
        """Restart the time to live of the `records` that have one."""
        for record in records:
            if minutes := _items.store_fields(record).get("ttl"):
                # A read-only user cannot renew an item, and an item that has just changed needs no renewal.
                with suppress(errors.PermissionDenied, errors.Conflict, errors.NotFound):
                    self._memory().renew(record.id, timedelta(minutes=minutes))

    def _search(self, op: base.SearchOp) -> list[base.SearchItem]:
        _check_page(op)
        wanted, end = op.filter or {}, op.offset + op.limit
        _items.check_filter(wanted)
        memory, scope, where = self._memory(), _items.scope_of(op.namespace_prefix), _items.to_where(wanted)

        def select(records: Iterable[Record]) -> list[Record]:
            written = (one for one in records if not (one.derived or is_reserved(one)))
            return list(islice((one for one in written if _items.matches_filter(_items.value_of(one), wanted)), end))

        if op.limit and op.query and op.query.strip():
            where[f"{_items.STORE_FIELD}.indexed"] = {"$ne": False}
            limit = min(end, MAX_LIMIT)
            while True:
                matches = memory.recall(op.query, scope=scope, where=where, limit=limit)
                is_complete = len(matches) < limit or limit == MAX_LIMIT
                found = select(_without_conflict_boost(matches, is_complete=is_complete))
                if len(found) == end or is_complete:
                    break
                limit = min(limit * _LIMIT_GROWTH, MAX_LIMIT)
        else:
            found = select(memory.list(scope=scope, where=where))
        if op.refresh_ttl:
            self._refresh(found[op.offset :])
        return [_items.item_of(record, self._root) for record in found[op.offset :]]

    def _namespaces(self, op: base.ListNamespacesOp) -> list[tuple[str, ...]]:
        _check_page(op)
        used = (_items.namespace_of(scope, self._root) for scope in _scopes_with_records(self._memory().tree()))
        conditions = op.match_conditions or ()
        fitting = (one for one in used if one and all(_items.matches_namespace(one, rule) for rule in conditions))
        return sorted({one[: op.max_depth] for one in fitting})[op.offset : op.offset + op.limit]


def _refuse_persons_records(op: base.PutOp, records: Iterable[Record]) -> None:
    """Raise `PermissionDenied` if one of `records` belongs to a person, since a put cannot replace such a record."""
    if record := next(filter(belongs_to_person, records), None):
        raise errors.PermissionDenied(
            f"the item {op.key!r} is a person's record ({record.id}), which a put cannot replace; "
            "use another key, or change it with memory.update"
        )


def _without_conflict_boost(matches: Sequence[Match], *, is_complete: bool) -> Sequence[Match]:
    """Sort `matches` again without the score boost by which recall puts conflicting facts next to each other.

    Unless `is_complete`, drop any match that falls below the last one, since unfetched records may outrank it.
    """
    if not any(_CONFLICT_BOOST in match.reasons for match in matches):
        return matches
    rescored = [
        replace(match, score=sum(shares))
        for match in matches
        if (shares := [share for reason, share in match.reasons.items() if reason != _CONFLICT_BOOST])
    ]
    placed = (match for match in rescored if is_complete or match.score >= matches[-1].score)
    return sorted(placed, key=lambda match: -match.score)


def _check_page(op: base.SearchOp | base.ListNamespacesOp) -> None:
    if not all(isinstance(number, int) and number >= 0 for number in (op.limit, op.offset)):
        raise errors.InvalidInput(f"limit and offset must be whole numbers from 0, not {op.limit!r} and {op.offset!r}")


def _scopes_with_records(tree: Tree) -> Iterator[str]:
    if tree.records > sum(child.records for child in tree.children):
        yield tree.scope
    for child in tree.children:
        yield from _scopes_with_records(child)
