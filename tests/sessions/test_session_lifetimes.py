"""A history expires only if its caller said so."""

import io
import json
from datetime import timedelta

from reverie import Memory
from reverie.testing import HashEmbedder

HELLO = {"role": "user", "content": "Hello."}
YEAR = timedelta(days=365)


def deadlines(memory, clock):
    return {one.id: one.expires and one.expires - clock() for one in memory.sessions()}


def test_a_history_and_its_pins_outlast_notes(memory, clock):
    memory.session("chat").add(HELLO)
    memory.session("chat").pin("No nuts.")
    memory.session("pins").pin("No lead.")
    for name in "chat", "pins", "notes":
        memory.remember("A hunch.", session=name)
    clock.advance(days=800)
    assert memory.clean_sessions() == 1
    assert deadlines(memory, clock) == {"chat": None, "pins": None}
    assert (memory.session("chat").messages(), memory.session("chat").pinned()) == ([HELLO], ["No nuts."])


def test_messages_make_a_history_however_they_are_written(memory, clock):
    memory.ingest([HELLO], session="ingested")
    memory.remember("Hello.", kind="message", session="remembered")
    clock.advance(days=8)
    assert deadlines(memory, clock) == {"ingested": None, "remembered": None}


def test_a_lifetime_lasts_until_another_is_given(memory, open_memory, clock):
    memory.session("s", idle=YEAR).add(HELLO)
    for handle in memory, open_memory(session_idle=timedelta(hours=1)):
        for use in (
            lambda one: one.session("s").add(HELLO),
            lambda one: one.session("s").pin("No nuts."),
            lambda one: one.session("s").window(500),
            lambda one: one.remember("A hunch.", session="s"),
            lambda one: one.recall("hunch", session="s"),
        ):
            clock.advance(days=30)
            use(handle)
            assert deadlines(memory, clock) == {"s": YEAR}
    memory.session("s", idle=timedelta(minutes=5)).add(HELLO)
    memory.session("s").add(HELLO)
    clock.advance(minutes=6)
    assert memory.session("s").messages() == []


def test_a_handle_gives_a_lifetime_by_writing_and_not_by_reading(memory, open_memory, clock):
    weekly = open_memory(session_idle=timedelta(days=7))
    weekly.session("written").add(HELLO)
    memory.session("written").add(HELLO)
    memory.session("read").add(HELLO)
    weekly.session("read").window(500)
    weekly.recall("hello", session="read")
    assert deadlines(memory, clock) == {"written": timedelta(days=7), "read": None}


def test_lifetimes_move_with_an_export(memory, new_url, clock):
    memory.session("year", idle=YEAR).add(HELLO)
    memory.session("kept").pin("No nuts.")
    memory.export(file := io.StringIO())
    clock.advance(days=30)
    with Memory(new_url(), embedder=HashEmbedder(), clock=clock) as other:
        other.load(io.StringIO(file.getvalue()))
        for name in "year", "kept":
            other.remember("A hunch.", session=name)
        assert deadlines(other, clock) == {"year": YEAR, "kept": None}


def version_1(name, written, days, *, key=None, is_chat=False):
    """Return the lines of a session whose deadline is `days` after its only write."""
    at, who = written.isoformat(), {"author": "admin"}
    yield {"type": "session", "owner": "admin", "name": name, "idle_until": (written + timedelta(days)).isoformat()}
    yield {
        "type": "record",
        "id": name,
        "text": "Hi.",
        "at": at,
        "recorded_at": at,
        "key": key,
        "pinned": bool(key),
    } | who
    if is_chat:
        entries = [{"position": 1, "kind": "message", "label": name, "at": at, "body": HELLO} | who]
        times = {"created_at": at, "updated_at": at}
        yield {"type": "journal", "kind": "conversation", "name": "messages", "entries": entries} | times | who


def test_a_version_1_export_loses_no_history_to_the_old_default(memory, clock):
    now, long_ago = clock(), clock() - timedelta(days=100)
    lines = [
        {"type": "header", "format": "reverie", "version": 1},
        *version_1("default", long_ago, 7, is_chat=True),
        *version_1("read since", now - timedelta(days=20), 26, is_chat=True),
        *version_1("pins", now, 7, key="pin:diet"),
        *version_1("year", long_ago, 365, is_chat=True),
        *version_1("day", now, 1, is_chat=True),
        *version_1("over", long_ago, 30, is_chat=True),
        *version_1("notes", now, 7),
        {"type": "end"},
    ]
    memory.load(io.StringIO("\n".join(map(json.dumps, lines))))
    for name in deadlines(memory, clock):
        memory.remember("A hunch.", session=name)
    kept = dict.fromkeys(["default", "read since", "pins"])
    assert deadlines(memory, clock) == kept | {"year": YEAR, "day": timedelta(1), "notes": timedelta(7)}
    assert memory.session("default").messages() == [HELLO]
