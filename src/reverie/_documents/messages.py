"""One type for chat messages in the shapes of OpenAI's Chat Completions and Responses, and Anthropic's Messages."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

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
_BODIES = ("content", "tool_calls", "function_call", "refusal")
#: A model's private notes, and pointers to items kept elsewhere, are not part of what was said.
_UNSAID = ("reasoning", "thinking", "redacted_thinking", "item_reference")
_TIMES = ("at", "timestamp", "created_at", "created")
#: As seconds this is the year 5138, and as milliseconds 1973.
_MILLISECONDS_FROM = 1e11


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str | None
    name: str
    #: Parsed JSON, or the text as it was given if that is not JSON.
    args: Any


@dataclass(frozen=True, slots=True)
class ToolResult:
    #: The id of the call that it answers.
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
    """Whether a JSON value has a message's shape, and is not just some record with a "role" or a "type"."""
    if not isinstance(value, Mapping):
        return False
    if "role" in value:
        return str(value["role"]).lower() in _ROLES and any(key in value for key in _BODIES)
    kind = str(value.get("type"))
    if kind.endswith(("_call", "_call_output")):
        return "call_id" in value or ("status" in value and kind.endswith(("search_call", "interpreter_call")))
    return (kind == "reasoning" and "summary" in value) or (kind == "item_reference" and "id" in value)


def parse_message(value: object) -> Message:
    """Read a dict or an SDK's object. `InvalidInput` says why it is not a message."""
    item = _mapping(value, "a message")
    kind, at = str(item.get("type")), _time(item)
    if item.get("role") is None:
        if kind.endswith("_call_output"):
            return Message(role="tool", results=(ToolResult(_word(item, "call_id"), _text(item.get("output"))),), at=at)
        if kind.endswith("_call"):
            output = _text(item.get("output"))
            results = (ToolResult(_word(item, "call_id", "id"), output),) if output else ()
            return Message(role="assistant", calls=(_call(item),), results=results, at=at)
        if kind in _UNSAID:
            return Message(role="assistant", at=at)
    if (role := _ROLES.get(str(item.get("role")).lower())) is None:
        raise InvalidInput(f"a message's role must be one of {', '.join(_ROLES)}, not {item.get('role')!r:.60}")
    if not any(key in item for key in _BODIES):
        raise InvalidInput("a message must have 'content' or 'tool_calls'")
    name = _word(item, "name")
    if role == "tool":
        return Message(role=role, results=(_result(item),), name=name, at=at)
    texts, calls, answers = [], [], []
    for block in _blocks(item.get("content")):
        kind = str(block.get("type"))
        if kind.endswith("tool_use"):
            calls.append(_call(block))
        elif kind.endswith("tool_result"):
            answers.append(_result(block))
        else:
            texts.append(_block_text(block))
    texts.append(_text(item.get("refusal")))
    calls += map(_call, _blocks(item.get("tool_calls") or item.get("function_call")))
    text = "\n\n".join(filter(None, texts))
    return Message(role=role, text=text, calls=tuple(calls), results=tuple(answers), name=name, at=at)


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def _mapping(value: object, what: str) -> Mapping[str, Any]:
    found = value.model_dump() if hasattr(value, "model_dump") else value
    if not isinstance(found, Mapping):
        raise InvalidInput(f"{what} must be a dict or an SDK's object, not {type(value).__name__}")
    return found


def _word(item: Mapping[str, Any], *keys: str) -> str | None:
    return next((str(item[key]) for key in keys if item.get(key) not in (None, "")), None)


def _blocks(content: object) -> list[Mapping[str, Any]]:
    items = content if isinstance(content, list | tuple) else [content]
    return [
        {"text": str(item)} if isinstance(item, str | int | float | list) else _mapping(item, "a message's content")
        for item in items
        if item is not None
    ]


def _text(content: object) -> str:
    return "\n\n".join(filter(None, map(_block_text, _blocks(content))))


def _block_text(block: Mapping[str, Any]) -> str:
    kind = str(block.get("type"))
    if kind in _UNSAID:
        return ""
    if kind in ("text", "input_text", "output_text", "refusal") or set(block) == {"text"}:
        return _word(block, "text", "refusal") or ""
    source = block.get("source")
    if isinstance(source, Mapping) and source.get("type") in ("text", "content"):
        return _word(source, "data") or _text(source.get("content"))
    # An attachment is named, and its base64 is left out.
    for medium in ("image", "screenshot", "audio", "file", "document"):
        if medium in kind.split("_") and {"source", "file_id", "file_data", "file_url", "image_url", kind} & set(block):
            return f"[{medium}]"
    return as_json({key: value for key, value in block.items() if key != "encrypted_content"})


def _call(item: Mapping[str, Any]) -> ToolCall:
    inner = _mapping(item.get("function") or item.get("custom") or item, "a tool call")
    args: Any = next((inner[key] for key in ("arguments", "input", "action", "queries", "code") if key in inner), {})
    if isinstance(args, str):
        try:
            args = json.loads(args or "{}")
        except (ValueError, RecursionError):
            args = args.strip()
    name = _word(inner, "name") or (_word(item, "type") or "tool").removesuffix("_call")
    return ToolCall(_word(item, "call_id", "id"), name, args)


def _result(item: Mapping[str, Any]) -> ToolResult:
    return ToolResult(
        _word(item, "tool_call_id", "tool_use_id"), _text(item.get("content")), bool(item.get("is_error"))
    )


def _time(item: Mapping[str, Any]) -> datetime | None:
    """No shape defines a time, so one that a log added is taken only if it is a Unix time or ISO 8601."""
    value = next((item[key] for key in _TIMES if item.get(key)), None)
    try:
        if isinstance(value, int | float):
            return datetime.fromtimestamp(value / 1000 if value > _MILLISECONDS_FROM else value, UTC)
        return moment(value) if value else None
    except (ValueError, OverflowError, OSError):
        return None
