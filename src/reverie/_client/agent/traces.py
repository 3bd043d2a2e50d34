"""The record of one call. Whatever it repeats of memory is replaced by an id, so that forgetting reaches it."""

import dataclasses
import json
import math
from collections.abc import Iterable, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from itertools import islice
from pathlib import PurePath
from typing import Any
from uuid import UUID

from pydantic import BaseModel

from reverie._client.agent.call import AgentCall
from reverie._protocol.agent import CUSTOMER
from reverie._protocol.learning import Briefing
from reverie._protocol.recall import Found
from reverie._text.facts import without_context
from reverie._text.redaction.redact import redact
from reverie._types.records import Match, Record
from reverie._types.validation import cleaned

#: About as much of the inputs, and of the output, is kept. A trace is there to be recalled into a prompt.
_CHARACTERS, _ITEMS, _DEPTH = 4_000, 50, 8
#: A shorter text may stand in an output by chance.
_SHORTEST_COPY = 12
_CUT = "…"


class Trace:
    """The inputs are read when it is made, since the function may change them."""

    def __init__(
        self, call: AgentCall, outer: Iterable[AgentCall], inputs: Mapping[str, object], metadata: Mapping[str, object]
    ) -> None:
        self._call, self._metadata = call, metadata
        self.private = False
        self._used: dict[str, None] = {}
        #: The id of the record that each text is from.
        self._copies: dict[str, str] = {}
        for given in (call, *outer):
            self.add(given.found)
        self._room = 0
        self._inputs = {name: self._kept(value, _CHARACTERS // len(inputs)) for name, value in inputs.items()}

    def add(self, recalled: Iterable[Match]) -> None:
        """Count records as given to the call. Those of a call around it, or within it, can reach it as values."""
        for match in recalled:
            self._copies.setdefault(match.excerpt.strip(), match.id)
            for record in (match, *match.conflicts):
                self._copies.setdefault(record.text.strip(), record.id)
                self._used[record.id] = None
                if record.private:
                    self.private = True

    def note(self, output: object, error: Exception | None, fixed_query: str | None) -> dict[str, Any]:
        """Return the record's fields. Its source is what `forget` erases a customer's traces by."""
        call = self._call
        arguments = ", ".join(f"{name}={_shown(value)}" for name, value in self._inputs.items())
        lines = [f"Called {call.name}({arguments})", *([f"About: {fixed_query}"] if fixed_query else [])]
        if error is None:
            ending = {"status": "success", "output": self._kept(output, _CHARACTERS)}
            lines.append(f"Returned: {_shown(ending['output'])}")
        else:
            ending = {"status": "error", "error": self._kept(f"{type(error).__name__}: {error}", _CHARACTERS)}
            lines.append(f"Raised: {ending['error']}")
        about = {"function": call.name, "inputs": self._inputs, "used": [*self._used]}
        text, metadata = "\n".join(lines), {**about, **ending, **self._metadata}
        if call.customer is None:
            return {"text": text, "metadata": metadata}
        return {"text": text, "metadata": metadata | {CUSTOMER: call.customer}, "source": f"customer:{call.customer}"}

    def _kept(self, value: object, room: int) -> Any:
        self._room = room
        return self._plain(value, 0)

    def _plain(self, value: Any, depth: int) -> Any:
        self._room -= 1
        if depth > _DEPTH or self._room < 0:
            return _CUT
        if (ids := _ids(value)) is not None:
            return ids
        if isinstance(value, Enum):
            return self._plain(value.value, depth)
        if value is None or (isinstance(value, int) and value.bit_length() < 64):
            return value
        if isinstance(value, float):
            return value if math.isfinite(value) else str(value)
        if isinstance(value, str | date | time | timedelta | Decimal | UUID | PurePath):
            return self._text(str(value))
        if (named := _fields(value)) is not None:
            items = islice(named.items(), _ITEMS)
            return {self._text(str(name)): self._plain(item, depth + 1) for name, item in items}
        if isinstance(value, list | tuple | set | frozenset):
            return [self._plain(item, depth + 1) for item in islice(value, _ITEMS)] + [_CUT] * (len(value) > _ITEMS)
        return f"<{type(value).__name__}>"  # A client's repr may hold its key, and an iterator must not be used up.

    def _text(self, text: str) -> str:
        text = without_context(text)
        for copy in sorted(self._copies, key=len, reverse=True):
            if len(copy) >= _SHORTEST_COPY:
                text = text.replace(copy, f"[{self._copies[copy]}]")
        if len(text) > (room := max(self._room, 0)):
            text = redact(text[: room + _CHARACTERS])[0][:room] + _CUT  # Half a credential would not be recognised.
        self._room -= len(text)
        return cleaned(text)


def _ids(value: object) -> object:
    if isinstance(value, Record):
        return f"[{value.id}]"
    if isinstance(value, AgentCall):
        return _ids(value.found)
    if isinstance(value, Briefing):
        return value.ids
    return [_ids(match) for match in value] if isinstance(value, Found) else None


def _fields(value: Any) -> Mapping[Any, Any] | None:
    """A field that its class keeps out of its repr is kept out of a trace."""
    if isinstance(value, BaseModel):
        return {name: getattr(value, name, None) for name, field in type(value).model_fields.items() if field.repr}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value) if field.repr}
    return value if isinstance(value, Mapping) else None


def _shown(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
