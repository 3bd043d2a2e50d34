"""Turns the tool calls in chat messages into the steps of an episode."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from reverie._documents.messages import ToolResult, parse_message
from reverie.errors import InvalidInput

#: OpenAI's messages have no flag for a call that failed, so failure is recognised by how the result starts.
_ERROR = re.compile(
    r"\s*(?:\w*(?:error|exception)(?:\s*[:(]|\s+(?:\d|\w+ing\b)|$)|failed\b|traceback \()", re.IGNORECASE
)


def steps_from_messages(messages: Iterable[object]) -> list[dict[str, Any]]:
    """Return the steps for `record_episode` from OpenAI's or Anthropic's `messages`, which are dicts or SDK objects.

    A step is not `ok` if it has no result, or if its result is flagged as an error or reads like one.
    """
    if isinstance(messages, str | bytes | Mapping) or not isinstance(messages, Iterable):
        raise InvalidInput(f"messages must be a list, not {type(messages).__name__}")
    steps: list[dict[str, Any]] = []
    waiting: list[tuple[str | None, dict[str, Any]]] = []
    for index, given in enumerate(messages):
        try:
            message = parse_message(given)
        except InvalidInput as error:
            raise InvalidInput(f"messages[{index}]: {error}") from None
        for call in message.calls:
            steps.append({"tool": call.name, "args": call.args, "result": None, "ok": False})
            waiting.append((call.id, steps[-1]))
        for result in message.results:
            # Some providers give no ids, and some give the same one twice.
            answered = (n for n, (id, _) in enumerate(waiting) if id == result.id or None in (id, result.id))
            if (position := next(answered, None)) is not None:
                waiting.pop(position)[1].update(result=result.content, ok=not _is_failure(result))
    return steps


def _is_failure(result: ToolResult) -> bool:
    if result.is_error or _ERROR.match(result.content):
        return True
    try:
        value = json.loads(result.content)
    except (ValueError, RecursionError):
        return False
    if not isinstance(value, dict):
        return False
    denied = any(value.get(key) is False for key in ("ok", "success"))
    return denied or bool(value.get("error") or value.get("isError")) or value.get("status") == "error"
