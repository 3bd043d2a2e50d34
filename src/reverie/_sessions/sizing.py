"""What a message costs, and cutting its tool output down."""

import re
from collections.abc import Callable
from typing import Any

from reverie._documents.messages import Message, as_json

Count = Callable[[str], int]
Raw = dict[str, Any]

#: About what providers charge for one large image. Its base64 says nothing of that.
ATTACHMENT_TOKENS = 1_600
_ATTACHMENTS = frozenset(
    {"image", "image_url", "input_image", "computer_screenshot", "input_audio", "file", "input_file", "document"}
)
_ERROR_LINE = re.compile(r"error|exception|fatal|\bfail|panic", re.IGNORECASE)


def cost(message: Raw, count: Count) -> int:
    """The count of its JSON, whose keys and quotes more than cover a provider's own framing."""
    attachments = 0

    def bare(value: Any) -> Any:
        nonlocal attachments
        if isinstance(value, list):
            return [bare(item) for item in value]
        if not isinstance(value, dict):
            return value
        if _is_attachment(value):
            attachments += 1
            return None
        return {key: item if key == "input" else bare(item) for key, item in value.items()}

    text = as_json(bare(message))
    return count(text) + attachments * ATTACHMENT_TOKENS


def _is_attachment(block: Raw) -> bool:
    source = block.get("source")
    is_text = isinstance(source, dict) and source.get("type") in ("text", "content")
    return str(block.get("type")) in _ATTACHMENTS and not is_text


def trimmed(message: Raw, parsed: Message, most: int, count: Count) -> Raw:
    """The message with each tool output cut to about `most` tokens, or the same object if none is longer."""
    results = iter(parsed.results)

    def cut(holder: Raw, key: str) -> Raw:
        text = next(results).content
        is_long = cost({key: holder.get(key)}, count) > most
        shorter = {**holder, key: shortened(text, most, count)} if is_long else holder
        return shorter if is_long and cost(shorter, count) < cost(holder, count) else holder

    if not parsed.results:
        return message
    if "role" not in message:
        # A screenshot is an object, for which a text cannot stand in.
        return message if isinstance(message.get("output"), dict) else cut(message, "output")
    if parsed.role == "tool":
        return cut(message, "content")
    if parsed.role != "user" or not isinstance(blocks := message["content"], list):
        return message  # What a provider's own tool gave must go back as it came.
    own = [cut(block, "content") if _is_result(block) else block for block in blocks]
    return message if own == blocks else {**message, "content": own}


def _is_result(block: object) -> bool:
    return isinstance(block, dict) and str(block.get("type")).endswith("tool_result")


def shortened(text: str, most: int, count: Count) -> str:
    """Its start, its end and the first error between them, or at the least a note of the cut."""
    if (tokens := count(text)) <= most:
        return text
    room = len(text) * most // tokens
    while True:
        head, middle, tail = text[: room // 2], text[room // 2 : len(text) - room // 4], text[len(text) - room // 4 :]
        error = ""
        if found := _ERROR_LINE.search(middle):
            start = max(middle.rfind("\n", 0, found.start()) + 1, found.start() - room // 8)
            error = middle[start : start + room // 4].partition("\n")[0]
        parts = head, f"[{len(middle) - len(error):,} characters cut]", error and f"{error}\n[…]", tail
        if count(shorter := "\n".join(filter(None, parts))) <= most or not room:
            return shorter
        room = room * 4 // 5
