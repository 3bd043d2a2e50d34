"""Parses JSON and JSON Lines into records, chat messages and texts."""

import io
import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from reverie._documents.charset import bounded_lines, open_text
from reverie._documents.messages import Transcript, as_json, is_message
from reverie._documents.model import MAX_WHOLE_FILE, Block, Document, Flaw, Item, Part, Place, Unreadable, check_size
from reverie._documents.passages import MAX_PASSAGE, is_cut_point
from reverie._types.files import parse_json

#: Levels of nesting. Real data has under twenty, and Python's stack ends at about a thousand.
MAX_DEPTH = 100
#: Characters in a line of JSON Lines, which may hold a whole conversation.
MAX_LINE = 16_000_000
_TOO_DEEP = f"the JSON is nested more than {MAX_DEPTH} levels deep"

#: An object of up to this many characters stays whole, though longer than a passage: its fields explain each other.
_MAX_RECORD = 4_000
_MESSAGE_KEYS = ("messages", "input", "output")
_PROMPT_KEYS = ("system", "instructions")
_ID_KEYS = ("id", "conversation_id")
#: The keys of a request to a model that are not stored with its conversation.
_SETTINGS = "title model tools functions tool_choice parallel_tool_calls temperature top_p max_tokens stream usage"
_REQUEST_KEYS = {*_PROMPT_KEYS, *_ID_KEYS, *_SETTINGS.split()}


def read(document: Document) -> Iterator[Item]:
    """Yield the records, messages and texts in a file that holds one JSON value."""
    text = open_text(document).read().rstrip("\x1a")
    if not text.strip():
        return
    try:
        value = parse_json(text)
    except ValueError as error:
        cause = error.__cause__
        if isinstance(error.__context__, RecursionError):
            raise Unreadable("too_large", _TOO_DEEP) from error
        if not isinstance(cause, json.JSONDecodeError):
            raise Unreadable("damaged", str(error)) from error
        if cause.msg != "Extra data" or "\n" in text[: cause.pos].strip() or cause.colno > 1:
            raise Unreadable("damaged", f"line {cause.lineno} is {error}") from error
        yield from read_lines(document)  # JSON Lines is often saved as .json.
        return
    if _is_too_deep(value):
        raise Unreadable("too_large", _TOO_DEEP)
    yield from _read_value(value, Place())


def read_lines(document: Document) -> Iterator[Item]:
    """Yield the items of a JSON Lines file, which has a record, a message or a whole conversation on each line."""
    if open_text(document).readline(80).strip() in ("[", "{"):  # One indented value, under the wrong extension.
        check_size(document.stream.seek(0, io.SEEK_END), MAX_WHOLE_FILE)
        yield from read(document)
        return
    transcript = Transcript()
    for number, line in enumerate(bounded_lines(open_text(document), MAX_LINE), 1):
        place = Place(line=number, last_line=number)
        if line is None:
            yield Flaw(f"the line is longer than {MAX_LINE:,} characters", place)
        elif line.strip():
            yield from _read_line(line, place, transcript)


def _read_line(line: str, place: Place, transcript: Transcript) -> Iterator[Item]:
    try:
        value = parse_json(line.rstrip())
    except ValueError as error:
        yield Flaw(str(error), place)
        return
    if _is_too_deep(value):
        yield Flaw(_TOO_DEEP, place)
    elif is_message(value):
        yield from transcript.read(value, place)
    else:
        for item in _read_value(value, place):
            yield replace(item, is_one_line=True) if isinstance(item, Block) else item


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return False
        level = [child for item in containers for child in (item.values() if isinstance(item, dict) else item)]
    return True


def _read_value(value: Any, place: Place) -> Iterator[Item]:
    """Yield the content of a JSON `value` as chat messages, records or text blocks, according to its shape."""
    if _is_transcript(value):
        yield from Transcript(_default_conversation_id(place)).read_all(value, place)
    elif is_message(value):
        yield from Transcript(_default_conversation_id(place)).read(value, place)
    elif _is_conversation(value):
        yield from _read_conversation(value, place)
    elif isinstance(value, list):
        yield from _read_array(value, place)
    elif isinstance(value, dict):
        yield from _read_object(value, place)
    elif value is not None:
        yield Block(value if isinstance(value, str) else as_json(value), place)


def _is_transcript(value: Any) -> bool:
    """Return whether `value` is a list of which at least half are messages, so that a malformed one is tolerated."""
    return isinstance(value, list) and bool(value) and 2 * sum(map(is_message, value)) >= len(value)


def _is_conversation(value: Any) -> bool:
    """Return whether `value` is an object with a list of messages, like a request to a model."""
    return isinstance(value, dict) and any(_is_transcript(value.get(key)) for key in _MESSAGE_KEYS)


def _holds_messages(value: Any) -> bool:
    first = value[0] if isinstance(value, list) and value else value
    return _is_transcript(value) or _is_conversation(first)


def _default_conversation_id(place: Place) -> str | None:
    """Return an id for a conversation that has none, made from its `place` in the file."""
    return "/".join(str(step) for step in (place.line, *place.headings, place.row) if step) or None


def _read_conversation(value: dict[str, Any], place: Place) -> Iterator[Item]:
    """Yield a conversation's system prompt, its messages, and then any other fields that it has."""
    name = next((str(value[key]) for key in _ID_KEYS if value.get(key)), _default_conversation_id(place))
    transcript = Transcript(name, value["title"] if isinstance(value.get("title"), str) else None)
    rest = {key: item for key, item in value.items() if key not in _REQUEST_KEYS and item not in (None, "", [], {})}
    turns = [message for key in _MESSAGE_KEYS if _is_transcript(rest.get(key)) for message in rest.pop(key)]
    for key in _PROMPT_KEYS:
        if value.get(key):
            yield from transcript.read({"role": "system", "content": value[key]}, place)
    yield from transcript.read_all(turns, place)
    yield from _read_object(rest, place)


def _read_array(value: list[Any], place: Place) -> Iterator[Item]:
    if not any(isinstance(element, dict | list) for element in value):
        # A passage for each number or tag would mean nothing by itself.
        yield Block("\n".join(item if isinstance(item, str) else as_json(item) for item in value), place)
        return
    if place.row:
        place = replace(place, headings=(*place.headings, f"item {place.row}"))
    for number, element in enumerate(value, 1):
        yield from _read_value(element, replace(place, row=number))


def _read_object(value: dict[str, Any], place: Place) -> Iterator[Item]:
    """Yield a JSON object as one record or, if it is large, as several records with a few of its keys each."""
    if len(text := as_json(value)) <= _MAX_RECORD and not any(map(_holds_messages, value.values())):
        if value:
            yield Part(text=text, place=place, shape="json")
        return
    group: dict[str, Any] = {}
    large_keys, size = [], 0
    for key, member in value.items():
        if len(text := as_json({key: member})) > MAX_PASSAGE or _holds_messages(member):
            large_keys.append(key)
            continue
        if size + len(text) > MAX_PASSAGE:
            yield _nest_members(group, place)
            group, size = {}, 0
        group[key], size = member, size + len(text)
        if size > MAX_PASSAGE // 2 and is_cut_point(text, MAX_PASSAGE // 2):
            yield _nest_members(group, place)
            group, size = {}, 0
    if group:
        yield _nest_members(group, place)
    for key in large_keys:
        yield from _read_value(value[key], replace(place, headings=(*place.headings, key)))


def _nest_members(members: dict[str, Any], place: Place) -> Part:
    """Return a JSON record of `members` wrapped in their parent keys, so that a search for those keys finds it."""
    for key in reversed(place.headings):
        members = {key: members}
    return Part(text=as_json(members), place=place, shape="json")
