"""The limits on the tools: the dataset and scope that they reach, and the records that they may not change."""

from contextlib import suppress
from typing import Annotated

from pydantic import Field

from reverie._protocol.agent import Protect, belongs_to_person, protection_reason, refuse_protected
from reverie._protocol.base import StrictModel, View, or_omitted, within
from reverie._protocol.recall import Recall
from reverie._protocol.records import Get, GetLineage, History, List
from reverie._text.facts import extract
from reverie._text.similarity import look_alike
from reverie._transport.handle import Handle
from reverie._types import validation as v
from reverie._types.records import CONSOLIDATED, Match, Record
from reverie.errors import Conflict, InvalidInput, NotFound, PermissionDenied

#: Room for a reply's own fields and the start of one record.
MIN_REPLY_TOKENS = 300
#: A new text is compared with this many similar records, which are found by this many of its first characters.
_COMPARED_RECORDS, _COMPARED_CHARACTERS = 20, 2_000


class ToolSettings(StrictModel):
    """The arguments of `Memory.tools`."""

    never_none = ("scope",)

    scope: v.Scope | None = None
    max_tokens: Annotated[int, Field(ge=MIN_REPLY_TOKENS, le=100_000)] = 2000
    #: Records of this origin or a higher one cannot be superseded, retired or erased.
    protect: Protect = "record"


class ToolContext:
    """The first argument of every tool: a way to send requests, the settings, and the checks to make before a write.

    Some checks repeat the store's own, because the store's errors advise calls that a model cannot make.
    """

    def __init__(self, handle: Handle, settings: ToolSettings) -> None:
        # An id can name a record in any of the user's datasets, so the tools get a view of just one.
        self.caller = handle.caller.narrowed(View.of(dataset=handle.caller.dataset, scope=or_omitted(settings.scope)))
        self.handle = Handle(handle.transport, self.caller)
        self.send = self.handle.send
        self.settings = settings

    def get(self, id: str) -> Record:
        """Return the record with this id. Raise `NotFound` for a session note, which the tools must not reach."""
        record = self.send(Get.of(id=id))
        if record.session:
            raise NotFound(f"there is no record {id!r} in the dataset {self.caller.dataset!r}")
        return record

    def get_current(self, id: str) -> Record:
        """Return the record with this id, or raise `Conflict` if it is superseded or expired."""
        if (record := self.get(id)).status != "current":
            raise Conflict(f"the record {id!r} is already {record.status}; recall shows what holds now")
        return record

    def require_procedure(self, id: str) -> None:
        with suppress(NotFound):
            if self.get(id).kind == "procedure":
                return
        raise NotFound(f"nothing was stored: {id!r:.60} in followed is no procedure's id; correct it or leave it out")

    def require_writable(self, text: str, *, key: str | None, scope: str | None, replaces: str | None) -> None:
        """Raise an error if storing `text` would supersede, hide or silently contradict a protected record."""
        old = self._get_replaceable(replaces) if replaces else None
        # A new version inherits the scope and the key of the record that it replaces, unless it names its own.
        target = old.written_scope if old and scope is None else self.caller.scope_for(scope)
        if key := key or (old.key if old else None):
            self._check_key(key, target)
        self._check_nested_scopes(text[:_COMPARED_CHARACTERS], target, key)

    def _get_replaceable(self, id: str) -> Record:
        """Return the record with this id, or raise an error if a tool may not supersede it."""
        record, versions = self.get(id), self.send(History.of(id=id))
        # Superseding a record can shorten the time for which its past versions were true, so they count too.
        refuse_protected([record, *(one for one in versions if one.status != "current")], self.settings.protect)
        if record.kind in CONSOLIDATED:  # An extracted fact may lack the pin or the origin of its source.
            refuse_protected(self.send(GetLineage.of(id=id, limit=v.MAX_LIMIT)).sources, self.settings.protect)
        if record.derived and not record.is_extracted:
            raise InvalidInput(f"this {record.kind} is made from other records and cannot be replaced")
        if record.status == "superseded" or (record.status == "expired" and versions[-1].id != id):
            raise Conflict(f"the record {id!r} is already superseded; recall shows what holds now")
        return record

    def _check_key(self, key: str, scope: str) -> None:
        """Refuse to write under `key` in `scope` if that would hide a protected record or a person's record.

        A look-up by key prefers the widest scope, so the new record would silently hide one in a narrower scope.
        """
        pages = self.handle.pages(List.of(key=key, status="all"))
        below = [one for page in pages for one in page.records if within(one.written_scope, scope)]
        refuse_protected(below, self.settings.protect)
        current = [one for one in below if one.status == "current" and belongs_to_person(one)]
        superseded = {one.written_scope: one for one in below if one.status == "superseded" and belongs_to_person(one)}
        current_scopes = {one.written_scope for one in current}
        for last in superseded.values():
            if last.written_scope not in current_scopes and self.send(History.of(id=last.id))[-1].id == last.id:
                raise PermissionDenied(
                    f"the key belongs to a person's record {last.id}, which is retired until they restore or erase it; "
                    "remember this without the key, and tell the user"
                )
        if current and scope not in current_scopes:
            raise PermissionDenied(
                f"this would hide a person's record {current[0].id}, which has the same key; remember it in the scope "
                f"{current[0].written_scope!r} to dispute that record, or use another key"
            )

    def _check_nested_scopes(self, text: str, scope: str, key: str | None) -> None:
        """Refuse a `text` that contradicts a protected record in a scope above or below `scope`.

        The store compares facts only within one scope, so one recall would return both with no dispute marked.
        """
        if not text.strip():
            return
        search = Recall.of(question=text, kinds=sorted(CONSOLIDATED), limit=_COMPARED_RECORDS, method="keywords")
        for match in self.send(search):
            is_nested = match.written_scope != scope and (
                within(match.written_scope, scope) or within(scope, match.written_scope)
            )
            reason = protection_reason(match, self.settings.protect)
            if key and match.key == key and belongs_to_person(match):
                reason = reason or "is a person's and has the same key"
            if is_nested and reason and _may_contradict(text, match):
                raise PermissionDenied(
                    f"this may contradict the record {match.id}, which {reason}; remember it in the scope "
                    f"{match.written_scope!r} to dispute that record, or say in the text what else it is about"
                )


def _may_contradict(text: str, stored: Match) -> bool:
    """Return whether a fact in `text` looks like one in `stored`. It runs in a client, which has no judge."""
    new_facts, old_facts = ({one, *extract(one, said=stored.at.date())} for one in (text, stored.excerpt))
    return any(look_alike(old, new) for old in old_facts for new in new_facts)
