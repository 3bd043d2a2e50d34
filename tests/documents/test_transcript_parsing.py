import io
import json
from datetime import UTC, datetime

import pytest
from pydantic import BaseModel

from reverie._documents.messages import ToolCall, ToolResult, parse_message
from reverie._documents.model import Document, Flaw
from reverie._documents.reader import read, read_messages

CHAT = [
    {"role": "user", "content": "Weather?"},
    {
        "role": "assistant",
        "content": None,
        "tool_calls": [{"id": "c", "type": "function", "function": {"name": "sky", "arguments": '{"in":"Oslo"}'}}],
    },
    {"role": "tool", "tool_call_id": "c", "content": "Rain"},
    {"role": "assistant", "content": "It rains."},
]
RESPONSES = [
    {"role": "user", "content": [{"type": "input_text", "text": "Weather?"}]},
    {"type": "function_call", "id": "fc", "call_id": "c", "name": "sky", "arguments": '{"in":"Oslo"}'},
    {"type": "function_call_output", "call_id": "c", "output": "Rain"},
    {"type": "reasoning", "summary": []},
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "It rains."}]},
]
ANTHROPIC = [
    {"role": "user", "content": "Weather?"},
    {
        "role": "assistant",
        "content": [
            {"type": "thinking", "thinking": "Hm."},
            {"type": "tool_use", "id": "c", "name": "sky", "input": {"in": "Oslo"}},
        ],
    },
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "Rain"}]},
    {"role": "assistant", "content": [{"type": "text", "text": "It rains."}]},
]
SAID = [
    ("user", "user", "Weather?"),
    ("assistant", "agent", 'Called sky with {"in": "Oslo"}'),
    ("sky", "tool", "Rain"),
    ("assistant", "agent", "It rains."),
]


def said(parts):
    return [(part.speaker, part.origin, part.text) for part in parts if part.kind == "message"]


def from_file(name, *values):
    return list(read(Document(io.BytesIO("\n".join(map(json.dumps, values)).encode()), name)))


@pytest.mark.parametrize("messages", [CHAT, RESPONSES, ANTHROPIC])
def test_every_shape_in_every_container_gives_the_same_messages(messages):
    assert said(read_messages(messages)) == SAID
    assert said(from_file("a.json", messages)) == SAID
    assert said(from_file("a.json", {"model": "m", "messages": messages})) == SAID
    assert said(from_file("a.jsonl", *messages)) == SAID
    assert parse_message(messages[1]).calls == (ToolCall("c", "sky", {"in": "Oslo"}),)
    assert parse_message(messages[2]).results == (ToolResult("c", "Rain"),)


def test_conversations_in_one_file_are_told_apart():
    both = [{"messages": CHAT}, {"id": "b", "messages": ANTHROPIC}]
    for found in (from_file("a.jsonl", *both), from_file("a.json", both)):
        assert [part.conversation for part in found] == ["1"] * 4 + ["b"] * 4


def test_the_system_prompt_and_a_conversation_s_own_fields_are_kept():
    found = from_file("a.json", {"system": "Be brief.", "customer": "Acme", "messages": CHAT})
    assert (found[0].speaker, found[0].text, found[-1].text) == ("system", "Be brief.", '{"customer": "Acme"}')


def test_records_with_a_role_are_not_messages():
    found = from_file("a.json", [{"name": "Ada", "role": "user"}, {"role": "admin", "content": "x"}])
    assert [part.shape for part in found] == ["json", "json"]


def test_sdk_objects_names_times_errors_and_attachments():
    class Reply(BaseModel):
        role: str = "assistant"
        content: str = "Hello."

    image = {"type": "image", "source": {"type": "base64", "data": "AAAA"}}
    failure = {"type": "tool_result", "tool_use_id": "x", "content": "no route", "is_error": True}
    found = list(read_messages([Reply(), {"role": "user", "name": "Ada", "content": [failure, image], "at": 86400}]))
    assert said(found) == [
        ("assistant", "agent", "Hello."),
        ("tool", "tool", "Error: no route"),
        ("Ada", "user", "[image]"),
    ]
    assert found[2].at == datetime(1970, 1, 2, tzinfo=UTC)


def test_a_malformed_message_is_a_flaw_with_its_number():
    found = list(read_messages(["hi", {"role": "wizard", "content": "x"}, {"role": "user", "text": "x"}, CHAT[0]]))
    assert [item.place.row for item in found if isinstance(item, Flaw)] == [1, 2, 3]
    assert found[-1].text == "Weather?"
