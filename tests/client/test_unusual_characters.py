"""A tool's result may hold NUL or a lone surrogate."""

import io
import json

import pytest

from reverie import InvalidInput, Memory, steps_from_messages
from reverie.testing import HashEmbedder

ODD = "header\0body \ud83d tail \udc80 \\ud800 \\u0000 📦"
CALL = {"id": "c1", "type": "function", "function": {"name": "dump", "arguments": json.dumps({"path": ODD})}}
CHAT = [
    {"role": "user", "content": "Dump the firmware."},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c1", "content": ODD},
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c2", "content": "\0", ODD: 1}]},
    {"role": "assistant", "content": f"We decided to keep {ODD}."},
]


def test_messages_and_checkpoints_come_back_exactly_and_move(memory, new_url, clock, tmp_path):
    ids = memory.session("s").add(CHAT)
    memory.checkpoints.attach("t", memory.checkpoints.put("t", {ODD: [ODD]}), {"out": ODD})
    assert memory.session("s").window(2_000).messages[:3] == CHAT[:3]
    assert memory.get(ids[2]).text.startswith("Result: header\ufffdbody \ufffd tail \ufffd")
    assert memory.recall("header body", session="s", kinds=["message"])

    memory.export(tmp_path / "all.jsonl")
    with Memory(new_url(), embedder=HashEmbedder(), clock=clock) as other:
        other.load(tmp_path / "all.jsonl")
        for store in memory, other:
            assert store.session("s").messages() == CHAT
            saved = store.checkpoints.get("t")
            assert (saved.state, saved.attachments) == ({ODD: [ODD]}, {"out": ODD})


def test_a_summary_of_such_messages_can_be_sent(memory):
    session = memory.session("s")
    session.add(CHAT, *({"role": "user", "content": f"And part {number} of {ODD}?"} for number in range(40)))
    for strategy in "summary", "facts":
        summary = session.window(500, strategy=strategy).summary
        assert "decided to keep header\ufffdbody" in summary.encode().decode()


def test_an_episode_and_a_transcript_are_stored(memory):
    episode = memory.record_episode("Dump the firmware", steps_from_messages(CHAT), success=True, outcome=ODD)
    assert memory.get(episode.id).metadata["steps"][0]["result"].startswith("header\ufffdbody")
    memory.ingest(io.BytesIO(json.dumps(CHAT).encode()), name="chat.json")
    assert any(record.speaker == "dump" and "tail" in record.text for record in memory.list(kinds=["message"]))


def test_a_note_and_a_name_are_refused_and_never_changed(memory):
    for call in (
        memory.remember,
        memory.session,
        memory.session("s").pin,
        lambda name: memory.checkpoints.put(name, 1),
    ):
        with pytest.raises(InvalidInput, match="NUL"):
            call(ODD)
