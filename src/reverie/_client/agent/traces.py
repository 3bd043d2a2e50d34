"""Builds the trace (a record of inputs and output) of an agent's call, with ids in place of recalled records' text."""

import dataclasses
import math
from collections.abc import Iterable, Mapping
from enum import Enum
from itertools import islice
from typing import Any

from pydantic import BaseModel

from reverie._client.agent.call import AgentCall
from reverie._client.runs.serialise import SCALARS
from reverie._documents.messages import as_json
from reverie._protocol.agent import CUSTOMER
from reverie._protocol.learning import Briefing
from reverie._protocol.recall import Found
from reverie._text.facts import without_context
from reverie._text.redaction.redact import redact
from reverie._types.records import Match, Record
from reverie._types.validation import cleaned

#: Limits on the stored inputs, and on the output. They are small because a trace is recalled into a prompt.
_MAX_CHARACTERS, _MAX_ITEMS, _MAX_DEPTH = 4_000, 50, 8
#: A shorter text may appear in an output by chance, so it is not treated as a copy.
_MIN_COPY_LENGTH = 12
_ELLIPSIS = "…"


class Trace:
    """Builds the trace of one call. The inputs are captured on creation, since the function may mutate them."""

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
        self._budget = 0
        self._inputs = {name: self._summarise(value, _MAX_CHARACTERS // len(inputs)) for name, value in inputs.items()}

    def add(self, recalled: Iterable[Match]) -> None:
        """Register the `recalled` records, so that the trace lists their ids and leaves out their text."""
        for match in recalled:
            self._copies.setdefault(match.excerpt.strip(), match.id)
            for record in (match, *match.conflicts):
                self._copies.setdefault(record.text.strip(), record.id)
                self._used[record.id] = None
                self.private |= record.private

    def note(self, output: object, error: Exception | None, fixed_query: str | None) -> dict[str, Any]:
        """Return the fields to store the trace with. Its `source` names the customer, so that `forget` can find it."""
        call = self._call
        arguments = ", ".join(f"{name}={as_json(value)}" for name, value in self._inputs.items())
        lines = [f"Called {call.name}({arguments})", *([f"About: {fixed_query}"] if fixed_query else [])]
        if error is None:
            ending = {"status": "success", "output": self._summarise(output, _MAX_CHARACTERS)}
            lines.append(f"Returned: {as_json(ending['output'])}")
        else:
            ending = {"status": "error", "error": self._summarise(f"{type(error).__name__}: {error}", _MAX_CHARACTERS)}
            lines.append(f"Raised: {ending['error']}")
        about = {"function": call.name, "inputs": self._inputs, "used": [*self._used]}
        text, metadata = "\n".join(lines), {**about, **ending, **self._metadata}
        if call.customer is None:
            return {"text": text, "metadata": metadata}
        return {"text": text, "metadata": metadata | {CUSTOMER: call.customer}, "source": f"customer:{call.customer}"}

    def _summarise(self, value: object, budget: int) -> Any:
        """Return `value` as JSON, truncated to about `budget` characters."""
        self._budget = budget
        return self._to_json(value, 0)

    def _to_json(self, value: Any, depth: int) -> Any:
        self._budget -= 1
        if depth > _MAX_DEPTH or self._budget < 0:
            return _ELLIPSIS
        if (ids := _ids(value)) is not None:
            return ids
        if isinstance(value, Enum):
            return self._to_json(value.value, depth)
        if value is None or (isinstance(value, int) and value.bit_length() < 64):
            return value
        if isinstance(value, float):
            return value if math.isfinite(value) else str(value)
        if isinstance(value, (str, *SCALARS)):
            return self._shorten(str(value))
        if (named := _fields(value)) is not None:
            items = islice(named.items(), _MAX_ITEMS)
            return {self._shorten(str(name)): self._to_json(item, depth + 1) for name, item in items}
        if isinstance(value, list | tuple | set | frozenset):
            shown = [self._to_json(item, depth + 1) for item in islice(value, _MAX_ITEMS)]
            return [*shown, _ELLIPSIS] if len(value) > _MAX_ITEMS else shown
        return f"<{type(value).__name__}>"  # A client's repr may hold its key, and an iterator must not be used up.

    def _shorten(self, text: str) -> str:
        """Return `text` with recalled records replaced by their ids, truncated to the remaining budget."""
        text = without_context(text)
        for copy in sorted(self._copies, key=len, reverse=True):
            if len(copy) >= _MIN_COPY_LENGTH:
                text = text.replace(copy, f"[{self._copies[copy]}]")
        if len(text) > (budget := max(self._budget, 0)):
            # Redact before truncating, since half a credential would not be recognised.
            text = redact(text[: budget + _MAX_CHARACTERS])[0][:budget] + _ELLIPSIS
        self._budget -= len(text)
        return cleaned(text)


def _ids(value: object) -> object:
    """Return the ids that replace a record, a recall's result or a briefing in a trace, or None for any other value."""
    if isinstance(value, Record):
        return f"[{value.id}]"
    if isinstance(value, AgentCall):
        return _ids(value.found)
    if isinstance(value, Briefing):
        return value.ids
    return [_ids(match) for match in value] if isinstance(value, Found) else None


def _fields(value: Any) -> Mapping[Any, Any] | None:
    """Return the fields of a model, a dataclass or a mapping, or else None. Fields with `repr=False` are left out."""
    if isinstance(value, BaseModel):
        return {name: getattr(value, name, None) for name, field in type(value).model_fields.items() if field.repr}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value) if field.repr}
    return value if isinstance(value, Mapping) else None
