"""Parses chat messages in the formats of OpenAI's Chat Completions and Responses, and of Anthropic's Messages."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, Literal

from reverie._documents.model import Flaw, Part, Place
from reverie._types.validation import moment
from reverie.errors import InvalidInput

Role = Literal["system", "user", "assistant", "tool"]

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "tool": "tool",
    "function": "tool",
}
_CONTENT_KEYS = ("content", "tool_calls", "function_call", "refusal")
#: A model's private reasoning, and references to items stored elsewhere, are left out of the text.
_OMITTED_TYPES = ("reasoning", "thinking", "redacted_thinking", "item_reference")
_TIME_KEYS = ("at", "timestamp", "created_at", "created")
#: A larger Unix time is in milliseconds: as seconds this is the year 5138, and as milliseconds 1973.
_MILLISECONDS_FROM = 1e11

#: The most tool calls kept while their results are awaited, so that a log with no results does not fill memory.
_MAX_PENDING_CALLS = 1_000


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str | None
    name: str
    #: Parsed JSON, or the text as it was given if that is not JSON.
    args: Any


@dataclass(frozen=True, slots=True)
class ToolResult:
    #: The id of the call that produced this result.
    id: str | None
    content: str
    is_error: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Message:
    role: Role
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    results: tuple[ToolResult, ...] = ()
    name: str | None = None
    at: datetime | None = None


def is_message(value: object) -> bool:
    """Return whether the JSON `value` is a chat message, and not just a record that has a "role" or a "type" key."""
    if not isinstance(value, Mapping):
        return False
    if "role" in value:
        return str(value["role"]).lower() in _ROLES and any(key in value for key in _CONTENT_KEYS)
    kind = str(value.get("type"))
    if kind.endswith(("_call", "_call_output")):
        return "call_id" in value or ("status" in value and kind.endswith(("search_call", "interpreter_call")))
    return (kind == "reasoning" and "summary" in value) or (kind == "item_reference" and "id" in value)


def parse_message(value: object) -> Message:
    """Parse a message that is a dict or an SDK object. Raise `InvalidInput` if `value` is not a message."""
    item = _as_mapping(value, "a message")
    kind, at = str(item.get("type")), _parse_time(item)
    if item.get("role") is None:
        if kind.endswith("_call_output"):
            result = ToolResult(_first_value(item, "call_id"), _content_text(item.get("output")))
            return Message(role="tool", results=(result,), at=at)
        if kind.endswith("_call"):
            output = _content_text(item.get("output"))
            results = (ToolResult(_first_value(item, "call_id", "id"), output),) if output else ()
            return Message(role="assistant", calls=(_parse_call(item),), results=results, at=at)
        if kind in _OMITTED_TYPES:
            return Message(role="assistant", at=at)
    if (role := _ROLES.get(str(item.get("role")).lower())) is None:
        raise InvalidInput(f"a message's role must be one of {', '.join(_ROLES)}, not {item.get('role')!r:.60}")
    if not any(key in item for key in _CONTENT_KEYS):
        raise InvalidInput("a message must have 'content' or 'tool_calls'")
    name = _first_value(item, "name")
    if role == "tool":
        return Message(role=role, results=(_parse_result(item),), name=name, at=at)
    texts, calls, answers = [], [], []
    for block in _content_blocks(item.get("content")):
        kind = str(block.get("type"))
        if kind.endswith("tool_use"):
            calls.append(_parse_call(block))
        elif kind.endswith("tool_result"):
            answers.append(_parse_result(block))
        else:
            texts.append(_block_text(block))
    texts.append(_content_text(item.get("refusal")))
    calls += map(_parse_call, _content_blocks(item.get("tool_calls") or item.get("function_call")))
    text = "\n\n".join(filter(None, texts))
    return Message(role=role, text=text, calls=tuple(calls), results=tuple(answers), name=name, at=at)


def as_json(value: object) -> str:
    """Return `value` as JSON, with non-ASCII text unescaped and unknown types as strings."""
    return json.dumps(value, ensure_ascii=False, default=str)


def _as_mapping(value: object, what: str) -> Mapping[str, Any]:
    found = value.model_dump() if hasattr(value, "model_dump") else value
    if not isinstance(found, Mapping):
        raise InvalidInput(f"{what} must be a dict or an SDK's object, not {type(value).__name__}")
    return found


def _first_value(item: Mapping[str, Any], *keys: str) -> str | None:
    """Return the value of the first of `keys` that is not empty in `item`, as a string."""
    return next((str(item[key]) for key in keys if item.get(key) not in (None, "")), None)


def _content_blocks(content: object) -> list[Mapping[str, Any]]:
    """Return a message's `content` as a list of blocks, with each plain value wrapped in a text block."""
    items = content if isinstance(content, list | tuple) else [content]
    return [
        {"text": str(item)} if isinstance(item, str | int | float | list) else _as_mapping(item, "a message's content")
        for item in items
        if item is not None
    ]


def _content_text(content: object) -> str:
    return "\n\n".join(filter(None, map(_block_text, _content_blocks(content))))


def _block_text(block: Mapping[str, Any]) -> str:
    """Return the text of a content block. A block of an unknown type is returned as JSON."""
    kind = str(block.get("type"))
    if kind in _OMITTED_TYPES:
        return ""
    if kind in ("text", "input_text", "output_text", "refusal") or set(block) == {"text"}:
        return _first_value(block, "text", "refusal") or ""
    source = block.get("source")
    if isinstance(source, Mapping) and source.get("type") in ("text", "content"):
        return _first_value(source, "data") or _content_text(source.get("content"))
    # An attachment becomes a marker, so that its base64 is not stored.
    for medium in ("image", "screenshot", "audio", "file", "document"):
        if medium in kind.split("_") and {"source", "file_id", "file_data", "file_url", "image_url", kind} & set(block):
            return f"[{medium}]"
    return as_json({key: value for key, value in block.items() if key != "encrypted_content"})


def _parse_call(item: Mapping[str, Any]) -> ToolCall:
    inner = _as_mapping(item.get("function") or item.get("custom") or item, "a tool call")
    args: Any = next((inner[key] for key in ("arguments", "input", "action", "queries", "code") if key in inner), {})
    if isinstance(args, str):
        try:
            args = json.loads(args or "{}")
        except (ValueError, RecursionError):
            args = args.strip()
    name = _first_value(inner, "name") or (_first_value(item, "type") or "tool").removesuffix("_call")
    return ToolCall(_first_value(item, "call_id", "id"), name, args)


def _parse_result(item: Mapping[str, Any]) -> ToolResult:
    call_id = _first_value(item, "tool_call_id", "tool_use_id")
    return ToolResult(call_id, _content_text(item.get("content")), bool(item.get("is_error")))


def _parse_time(item: Mapping[str, Any]) -> datetime | None:
    """Return the Unix or ISO 8601 timestamp that a chat log added to a message, or None."""
    value = next((item[key] for key in _TIME_KEYS if item.get(key)), None)
    try:
        if isinstance(value, int | float):
            return datetime.fromtimestamp(value / 1000 if value > _MILLISECONDS_FROM else value, UTC)
        return moment(value) if value else None
    except (ValueError, OverflowError, OSError):
        return None


class Transcript:
    """Converts one conversation's messages to `Part`s. Pass them in order, so that tool results match their calls."""

    def __init__(self, conversation: str | None = None, title: str | None = None) -> None:
        self._template = Part(text="", kind="message", conversation=conversation, title=title)
        self._tool_names: dict[str | None, str] = {}

    def read_all(self, messages: Iterable[object], place: Place | None = None) -> Iterator[Part | Flaw]:
        """Yield the `Part`s to store for `messages`, with each message's number as `place.row`."""
        for number, message in enumerate(messages, 1):
            yield from self.read(message, replace(place or Place(), row=number))

    def read(self, value: object, place: Place) -> Iterator[Part | Flaw]:
        """Yield a part for the message `value` and one for each tool result in it, or a `Flaw` if it is malformed."""
        try:
            yield from self._to_parts(parse_message(value), place)
        except InvalidInput as error:
            yield Flaw(str(error), place)
        except (RecursionError, TypeError, ValueError) as error:
            yield Flaw(f"the message cannot be written as JSON: {error}", place)

    def _to_parts(self, message: Message, place: Place) -> list[Part]:
        template = replace(self._template, place=place, at=message.at)
        lines = [message.text]
        for call in message.calls:
            self._tool_names[call.id] = call.name
            lines.append(f"Called {call.name} with {as_json(call.args)}" if call.args else f"Called {call.name}")
            if len(self._tool_names) > _MAX_PENDING_CALLS:
                del self._tool_names[next(iter(self._tool_names))]
        spoken = replace(
            template,
            text="\n".join(filter(None, lines)),
            speaker=message.name or message.role,
            origin="user" if message.role == "user" else "agent",
        )
        results = [
            replace(
                template,
                text=f"Error: {result.content}" if result.is_error else result.content,
                speaker=self._tool_names.pop(result.id, None) or (message.role == "tool" and message.name) or "tool",
                origin="tool",
            )
            for result in message.results
        ]
        # Results in a user's message answer earlier calls. Those in an assistant's message answer its own calls.
        return [*results, spoken] if message.role == "user" else [spoken, *results]
