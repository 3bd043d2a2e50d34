"""Filters a run's entries for one reader, removing other users' credentials and copies of records hidden from them."""

import re
from bisect import bisect_left
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from reverie._protocol.base import Caller
from reverie._store import access, journals
from reverie._store import schema as s
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.copies import flag_if_broken
from reverie._store.journals import Journal
from reverie._text import record_copies
from reverie._text.record_copies import is_replies_id
from reverie._text.redaction import redact
from reverie._text.redaction.redact import redact_json

_SECRET_HEADER = re.compile(r"(?:[a-z]+-)*(?:cookie|authorization|[a-z]+-(?:key|token|secret))", re.IGNORECASE)
_HEADER_MARKER = "[REDACTED:header]"


@dataclass
class RunReader:
    """Filters a run's log entries down to what `caller` may see or, with no caller, to what anyone may see."""

    tx: Transaction
    dataset: DatasetRow
    run: Journal
    caller: Caller | None
    #: The reason that is put on an entry when filtering has made it unfit for a replay.
    cause: str = "hidden"
    _readable: dict[tuple[bool, str], bool] = field(default_factory=dict, init=False)

    def body(self, position: int, kind: str, author: str, body: Any) -> Any:
        """Return a run entry's body without the records that the caller cannot read, or other users' credentials.

        Credentials are redacted only if the dataset's policy asks for it.
        """
        if self.caller and self.caller.user == author:
            return self._own(kind, body, self.caller)
        if not isinstance(body, dict):  # A loaded entry can have any JSON body.
            return redact_json(body)[0]
        shown = body
        if hidden := {id for id in record_copies.marks_of(body) if not self._can_read(self.caller, id)}:
            shown = record_copies.replace_copies(kind, shown, hidden, record_copies.HIDDEN)
        if self._redacts and not self._belongs_to_reader(position, kind, body):
            markers = self._markers | _listed_secrets(body)
            values = {name: value for name, value in shown.items() if name != "secrets"}
            shown = record_copies.map_values(
                kind, values, lambda value: redact_json(redact.replace_secrets(value, markers))[0]
            )
            # The fragments that identify a person's reply may be part of a credential.
            if shown != values and (marks := record_copies.marks_of(shown)):
                shown["copies"] = {id: own for id, own in marks.items() if not is_replies_id(id)}
            if "error" in shown:
                shown["error"] = _without_headers(shown["error"])
        return flag_if_broken(kind, body, shown, self.cause)

    def _own(self, kind: str, body: Any, caller: Caller) -> Any:
        """Return the body of an entry that `caller` wrote, hiding records outside their current dataset or scope."""
        if not (view_of(caller) and (marks := record_copies.marks_of(body))):
            return body
        hidden = {id for id in marks if not self._can_read(caller, id) and self._can_read(without_view(caller), id)}
        if not hidden:
            return body
        shown = record_copies.replace_copies(kind, body, hidden, record_copies.HIDDEN)
        return flag_if_broken(kind, body, shown, self.cause)

    def _can_read(self, caller: Caller | None, id: str) -> bool:
        if (key := (caller is self.caller, id)) not in self._readable:
            self._readable[key] = is_replies_id(id) or bool(caller and access.can_read(self.tx, caller, id))
        return self._readable[key]

    @cached_property
    def _redacts(self) -> bool:
        return access.get_policy(self.tx, self.dataset).redact

    def _belongs_to_reader(self, position: int, kind: str, body: dict[str, Any]) -> bool:
        """Return whether an entry hands the run over to the caller, or is in a part that the caller started."""
        if self.caller is None:
            return False
        if kind == "handoff" and body.get("name") == self.caller.user:
            return True
        ends, users = self._parts
        return users[bisect_left(ends, position)] == self.caller.user

    @cached_property
    def _parts(self) -> tuple[list[int], list[str | None]]:
        """Split the run at its handoffs. Return their positions, and the user who started each part."""
        ends: list[int] = []
        users: list[str | None] = [self.run.author]
        for entry in journals.read_entries(self.tx, self.run, s.entries.c.kind.in_(("handoff", "enter"))):
            if entry.kind == "handoff":
                ends.append(entry.position)
                users.append(None)
            else:
                users[-1] = users[-1] or entry.author
        return ends, users

    @cached_property
    def _markers(self) -> dict[str, str]:
        """Map each credential found anywhere in the run to its placeholder, so that all entries can redact it."""
        markers: dict[str, str] = {}
        names: dict[str, str] = {}
        for entry in journals.read_entries(self.tx, self.run):
            if not isinstance(body := entry.body, dict):
                continue
            name = names.setdefault(entry.label, str(body.get("name")))
            values: list[Any] = [{name: body.get("value")}]  # A result or an answer has the name of its call.
            record_copies.map_values(entry.kind, body, values.append)
            markers |= redact.secrets_by_key(values) | _listed_secrets(body)
        return markers


def view_of(caller: Caller) -> str | None:
    """Return the dataset and scope that the caller is limited to, as "dataset:scope", or None if there is no limit."""
    if caller.confined or caller.scope != "/":
        return f"{caller.dataset if caller.confined else ''}:{caller.scope}"
    return None


def without_view(caller: Caller) -> Caller:
    """Return the same caller with no limit to a dataset or a scope."""
    return caller.model_copy(update={"confined": False, "scope": "/"})


def _listed_secrets(body: dict[str, Any]) -> dict[str, str]:
    """Map each credential in an entry's "secrets" field to the placeholder that replaces it."""
    secrets = body.get("secrets")
    return {secret: str(marker) for secret, marker in secrets.items() if secret} if isinstance(secrets, dict) else {}


def _without_headers(value: Any) -> Any:
    """Redact secret HTTP headers in a stored error. `redact_json` misses them, as most are (name, value) pairs."""

    def is_secret(name: object) -> bool:
        text = name.get("content") if isinstance(name, dict) else name
        return isinstance(text, str) and bool(_SECRET_HEADER.fullmatch(text))

    if isinstance(value, dict):
        return {name: _HEADER_MARKER if is_secret(name) else _without_headers(item) for name, item in value.items()}
    if not isinstance(value, list):
        return value
    return [value[0], _HEADER_MARKER] if len(value) == 2 and is_secret(value[0]) else list(map(_without_headers, value))
