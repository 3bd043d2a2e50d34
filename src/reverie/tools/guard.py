"""What the program fixes and no tool call can change: the handle, the size of a reply, and what is out of reach."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, TypeVar

from pydantic import Field

from reverie._client.memory import Memory
from reverie._protocol.agent import Protect, is_persons, protection, refuse_protected
from reverie._protocol.base import Caller, Checked, Request, or_omitted, within
from reverie._text.facts import extract
from reverie._text.judge import judge
from reverie._types import validation as v
from reverie._types.records import CONSOLIDATED, Match, Record
from reverie.errors import Conflict, InvalidInput, NotFound, PermissionDenied

R = TypeVar("R")

#: Room for a reply's own fields and the start of one record.
LEAST_TOKENS = 300
#: A claim is checked against this many records of other scopes, found by this many of its characters.
_NEAREST, _SEARCHED = 20, 2_000


class Settings(Checked):
    never_none = ("scope",)

    scope: v.Scope | None = None
    max_tokens: Annotated[int, Field(ge=LEAST_TOKENS, le=100_000)] = 2000
    #: Records of this origin or a higher one cannot be superseded, retired or erased.
    protect: Protect = "record"


@dataclass(frozen=True)
class Terms:
    memory: Memory
    caller: Caller
    settings: Settings

    @classmethod
    def of(cls, memory: Memory, settings: Settings) -> "Terms":
        """An id can name a record in any dataset of its user's, so the tools get a view of just one."""
        view = memory.view(dataset=memory._handle.caller.dataset, scope=or_omitted(settings.scope))
        return cls(view, view._handle.caller, settings)

    def send(self, request: Request[R]) -> R:
        return self.memory._handle.send(request)

    def record(self, id: str) -> Record:
        """A view of one dataset still reaches its user's sessions, which the tools must not."""
        record = self.memory.get(id)
        if record.session:
            raise NotFound(f"there is no record {id!r} in the dataset {self.caller.dataset!r}")
        return record

    def current(self, id: str) -> Record:
        """This and the other checks come before the store's own, whose errors advise calls that no tool makes."""
        if (record := self.record(id)).status != "current":
            raise Conflict(f"the record {id!r} is already {record.status}; recall shows what holds now")
        return record

    def require_procedure(self, id: str) -> None:
        with suppress(NotFound):
            if self.record(id).kind == "procedure":
                return
        raise NotFound(f"nothing was stored: {id!r:.60} in followed is no procedure's id; correct it or leave it out")

    def _replaceable(self, id: str) -> Record:
        record = self._displaceable(id)
        if record.derived and not record.is_extracted:
            raise InvalidInput(f"this {record.kind} is made from other records and cannot be replaced")
        if record.status == "superseded" or (record.status == "expired" and self.memory.history(id)[-1].id != id):
            raise Conflict(f"the record {id!r} is already superseded; recall shows what holds now")
        return record

    def _displaceable(self, id: str) -> Record:
        """Return the record if it may be superseded. That can shorten its past versions, so they count too."""
        record = self.record(id)
        self._refuse_protected([record, *(one for one in self.memory.history(id) if one.status != "current")])
        if record.kind in CONSOLIDATED:  # It may lack the pin or the origin of a text that says it.
            self._refuse_protected(self.memory.lineage(id, limit=v.MAX_LIMIT).sources)
        return record

    def require_writable(self, text: str, *, key: str | None, scope: str | None, replaces: str | None) -> None:
        """A new version inherits the key and the scope of the one that it replaces, unless it names its own."""
        old = self._replaceable(replaces) if replaces else None
        home = old.home if old and scope is None else self.caller.scope_for(scope)
        if key := key or (old.key if old else None):
            self._require_key(key, home)
        self._require_compared(text[:_SEARCHED], home, key)

    def _require_key(self, key: str, home: str) -> None:
        """A key is looked up from the top, so one in a wider scope would hide a person's with no dispute."""
        below = [one for one in self.memory.list(key=key, status="all") if within(one.home, home)]
        self._refuse_protected(below)
        theirs = [one for one in below if one.status == "current" and is_persons(one)]
        ended = {one.home: one for one in below if one.status == "superseded" and is_persons(one)}
        for last in ended.values():
            if all(one.home != last.home for one in theirs) and self.memory.history(last.id)[-1].id == last.id:
                raise PermissionDenied(
                    f"the key belongs to a person's record {last.id}, which is retired until they restore or erase it; "
                    "remember this without the key, and tell the user"
                )
        if theirs and all(one.home != home for one in theirs):
            raise PermissionDenied(
                f"this would hide a person's record {theirs[0].id}, which has the same key; remember it in the scope "
                f"{theirs[0].home!r} to dispute that record, or use another key"
            )

    def _require_compared(self, text: str, home: str, key: str | None) -> None:
        """The store compares facts within one scope, but a recall of a scope also returns those below it."""
        if not text.strip():
            return
        for match in self.memory.recall(text, kinds=sorted(CONSOLIDATED), limit=_NEAREST, method="keywords"):
            is_nested = match.home != home and (within(match.home, home) or within(home, match.home))
            reason = protection(match, self.settings.protect)
            if key and match.key == key and is_persons(match):
                reason = reason or "is a person's and has the same key"
            if is_nested and reason and _contradicts(text, match):
                raise PermissionDenied(
                    f"this may contradict the record {match.id}, which {reason}; remember it in the scope "
                    f"{match.home!r} to dispute that record, or say in the text what else it is about"
                )

    def _refuse_protected(self, records: Iterable[Record]) -> None:
        refuse_protected(records, self.settings.protect)


def _contradicts(text: str, held: Match) -> bool:
    ours, theirs = ({one, *extract(one, said=held.at.date())} for one in (text, held.excerpt))
    return any(judge(old, new) in ("replaces", "conflicts") for old in theirs for new in ours)
