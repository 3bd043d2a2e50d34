"""What the program fixes and no tool call can change: the handle, the size of a reply, and what is out of reach."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from reverie import values as v
from reverie.errors import NotFound, PermissionDenied
from reverie.memory import Memory
from reverie.records import AUTHORITY, Record
from reverie.requests import Caller, Checked

#: Room for a reply's own fields and the start of one record.
LEAST_TOKENS = 300


class Settings(Checked):
    scope: v.Scope | None = None
    max_tokens: Annotated[int, Field(ge=LEAST_TOKENS, le=100_000)] = 2000
    #: Records of this origin or a higher one cannot be superseded or erased.
    protect: Literal["record", "user"] = "record"


@dataclass(frozen=True)
class Terms:
    memory: Memory
    caller: Caller
    settings: Settings

    @classmethod
    def of(cls, memory: Memory, settings: Settings) -> "Terms":
        """An id can name a record in any dataset of its user's, so the tools get a view of just one."""
        view = memory.view(dataset=memory._handle.caller.dataset, scope=settings.scope)
        return cls(view, view._handle.caller, settings)

    def record(self, id: str) -> Record:
        """A view of one dataset still reaches its user's sessions, which the tools must not."""
        record = self.memory.get(id)
        if record.session:
            raise NotFound(f"there is no record {id!r} in the dataset {self.caller.dataset!r}")
        return record

    def displaceable(self, id: str) -> Record:
        """The record, if it may be superseded or erased. Either can reach its past versions, so they count too."""
        record = self.record(id)
        self._refuse_protected([record, *(one for one in self.memory.history(id) if one.status != "current")])
        return record

    def require_writable(self, *, key: str | None, scope: str | None, replaces: str | None) -> None:
        """A new version inherits the key and the scope of the one that it replaces, unless it names its own."""
        old = self.displaceable(replaces) if replaces else None
        if key := key or (old.key if old else None):
            homes = {old.home, old.scope} if old and scope is None else {self.caller.scope_for(scope)}
            self._refuse_protected(one for one in self.memory.list(key=key, status="all") if one.home in homes)

    def _refuse_protected(self, records: Iterable[Record]) -> None:
        for record in records:
            if AUTHORITY[record.origin] >= AUTHORITY[self.settings.protect]:
                reason = f"has the origin {record.origin!r}"
            elif record.pinned and record.status == "current":
                reason = "is pinned"
            else:
                continue
            raise PermissionDenied(
                f"this would change the record {record.id}, which {reason} and is protected from tools; "
                "if it is wrong, tell the user"
            )
