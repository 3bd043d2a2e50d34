"""A JSON value as parts: records whole where they are small, conversations as messages, the rest by key path."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from reverie._documents.limits import MAX_NESTING
from reverie._documents.messages import as_json, is_message
from reverie._documents.model import Block, Flaw, Part, Place
from reverie._documents.passages import LONGEST, is_anchor
from reverie._documents.transcripts import Transcript

#: Characters. A record's fields explain each other, so it is kept whole well past a passage's length.
_LARGEST_RECORD = 4_000
_TURNS = ("messages", "input", "output")
_PROMPTS = ("system", "instructions")
_IDS = ("id", "conversation_id")
#: What a request to a model holds besides the conversation.
_SETTINGS = "title model tools functions tool_choice parallel_tool_calls temperature top_p max_tokens stream usage"
_FRAME = {*_PROMPTS, *_IDS, *_SETTINGS.split()}

Item = Block | Part | Flaw


def is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_NESTING + 1):
        nests = [item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list)]
        if not nests:
            return False
        level = [child for nest in nests for child in nest]
    return True


def items(value: Any, place: Place) -> Iterator[Item]:
    if _is_transcript(value):
        yield from Transcript(_position(place)).read_all(value, place)
    elif is_message(value):
        yield from Transcript(_position(place)).read(value, place)
    elif _is_conversation(value):
        yield from _conversation(value, place)
    elif isinstance(value, list):
        yield from _array(value, place)
    elif isinstance(value, dict):
        yield from _object(value, place)
    elif value is not None:
        yield Block(value if isinstance(value, str) else as_json(value), place)


def _is_transcript(value: Any) -> bool:
    """One malformed message does not make the rest plain records."""
    return isinstance(value, list) and bool(value) and 2 * sum(map(is_message, value)) >= len(value)


def _is_conversation(value: Any) -> bool:
    return isinstance(value, dict) and any(_is_transcript(value.get(key)) for key in _TURNS)


def _holds_messages(value: Any) -> bool:
    first = value[0] if isinstance(value, list) and value else value
    return _is_transcript(value) or _is_conversation(first)


def _position(place: Place) -> str | None:
    return "/".join(str(step) for step in (place.line, *place.headings, place.row) if step) or None


def _conversation(value: dict[str, Any], place: Place) -> Iterator[Item]:
    name = next((str(value[key]) for key in _IDS if value.get(key)), _position(place))
    transcript = Transcript(name, value["title"] if isinstance(value.get("title"), str) else None)
    rest = {key: item for key, item in value.items() if key not in _FRAME and item not in (None, "", [], {})}
    turns = [message for key in _TURNS if _is_transcript(rest.get(key)) for message in rest.pop(key)]
    for key in _PROMPTS:
        if value.get(key):
            yield from transcript.read({"role": "system", "content": value[key]}, place)
    yield from transcript.read_all(turns, place)
    yield from _object(rest, place)


def _array(value: list[Any], place: Place) -> Iterator[Item]:
    if not any(isinstance(element, dict | list) for element in value):
        # A part for each number or tag would say nothing.
        yield Block("\n".join(item if isinstance(item, str) else as_json(item) for item in value), place)
        return
    if place.row:
        place = replace(place, headings=(*place.headings, f"item {place.row}"))
    for number, element in enumerate(value, 1):
        yield from items(element, replace(place, row=number))


def _object(value: dict[str, Any], place: Place) -> Iterator[Item]:
    if len(text := as_json(value)) <= _LARGEST_RECORD and not any(map(_holds_messages, value.values())):
        if value:
            yield Part(text=text, place=place, shape="json")
        return
    held: dict[str, Any] = {}
    apart, size = [], 0
    for key, member in value.items():
        if len(text := as_json({key: member})) > LONGEST or _holds_messages(member):
            apart.append(key)
            continue
        if size + len(text) > LONGEST:
            yield _members(held, place)
            held, size = {}, 0
        held[key], size = member, size + len(text)
        if size > LONGEST // 2 and is_anchor(text, LONGEST // 2):
            yield _members(held, place)
            held, size = {}, 0
    if held:
        yield _members(held, place)
    for key in apart:
        yield from items(value[key], replace(place, headings=(*place.headings, key)))


def _members(members: dict[str, Any], place: Place) -> Part:
    """Some of a large object's members, inside the keys that lead to them, so that they are found by those."""
    for key in reversed(place.headings):
        members = {key: members}
    return Part(text=as_json(members), place=place, shape="json")
