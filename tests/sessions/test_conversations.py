"""A session's history, through the public API."""

import asyncio
import io
from datetime import timedelta
from pathlib import Path

import pytest

from reverie import AsyncMemory, InvalidInput, Memory, NotFound, PermissionDenied, ReverieWarning
from reverie.testing import HashEmbedder, ScriptedLLM

TOKEN = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
CALL = {"id": "c1", "type": "function", "function": {"name": "probe", "arguments": '{"kiln": "\\ud800\\u0000"}'}}
SHAPES = [
    {"role": "developer", "content": "Be brief."},
    {"role": "user", "content": [{"type": "image", "source": {"type": "base64", "data": "Zm9v" * 400_000}}]},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c1", "content": f"Łódź → 📦 {TOKEN}"},
    {"role": "assistant", "content": [{"type": "tool_use", "id": "t1", "name": "probe", "input": {"n": 1.5}}]},
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t1", "content": "", "is_error": True}]},
    {"type": "reasoning", "id": "r1", "summary": []},
    {"role": "assistant", "content": ""},
    {"role": "user", "content": "ok"},
    {"role": "user", "content": "ok"},
]
NOTES = {"decisions": ["Use Quillfen bricks.", "Pay Zorblat 4000 euros."], "facts": []}


def user(text):
    return {"role": "user", "content": text}


def long_session(memory):
    session = memory.session("s")
    ids = session.add(user("Let's use Quillfen bricks."), [user(f"Shelf {n} is full.") for n in range(60)])
    return session, ids


def test_messages_come_back_as_they_came(open_memory):
    open_memory().session("s").add(SHAPES[0], SHAPES[1:])
    assert open_memory().session("s").messages() == SHAPES
    assert open_memory(user="ben").session("s").messages() == []
    assert TOKEN not in repr(list(open_memory().list(session="s")))


def test_a_credential_in_the_history_reaches_no_summary_and_no_dataset(memory):
    session = memory.session("s")
    probe = {"type": "tool_use", "id": "t1", "name": "probe", "input": {"pad": "x " * 25, "with": TOKEN}}
    refusal = {"type": "tool_result", "tool_use_id": "t1", "content": f"Refused {TOKEN}", "is_error": True}
    session.add(user(f"We decided to sign in with {TOKEN}"), {"role": "assistant", "content": [probe]}, user([refusal]))
    session.add([user("ok") for _ in range(100)])
    summary = session.window(900, strategy="summary").summary
    assert "We decided" in summary
    assert "Refused" in summary
    memory.improve(sessions=["s"], promote="all")
    promoted = repr(list(memory.list()))
    assert "We decided" in promoted
    assert TOKEN[:6] not in summary + promoted


def test_the_sdks_objects_are_taken(memory):
    from anthropic.types import Message
    from openai.types.chat import ChatCompletionMessage

    content, usage = [{"type": "text", "text": "Hi."}], {"input_tokens": 1, "output_tokens": 1}
    reply = Message(id="m", type="message", role="assistant", model="m", content=content, usage=usage)
    session = memory.session("s")
    session.add(reply, {"role": "assistant", "content": reply.content})
    session.add(ChatCompletionMessage(role="assistant", tool_calls=[CALL]))
    said = {"role": "assistant", "content": content}
    assert session.messages() == [said, said, {"role": "assistant", "tool_calls": [CALL]}]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [("Hi", "must be a dict"), ({"role": "bard"}, "role must be"), (user({1, 2}), "not JSON")],
)
def test_one_bad_message_stores_none(memory, bad, cause):
    with pytest.raises(InvalidInput, match=f"messages.1.*{cause}"):
        memory.session("s").add(user("Fine."), bad)
    assert memory.sessions() == []


def test_bad_options_are_named(memory):
    for name, value in {"max_tokens": 0, "strategy": "all", "count": 3, "llm": True, "tokens": 1}.items():
        with pytest.raises(InvalidInput, match=name):
            memory.session("s").window(**{"max_tokens": 100, name: value})
    with pytest.raises(InvalidInput, match="id is blank"):
        memory.session("")


def test_processes_append_without_parting_each_others_batches(memory, url, children):
    code = """
        session = Memory(sys.argv[1], embedder=HashEmbedder(), clock=Clock("2030-06-01T12:00:00Z")).session("s")
        together()
        for n in range(10):
            session.add([{"role": role, "content": f"{sys.argv[2]}.{n}"} for role in ("user", "assistant")])
    """
    children.race(2, code, url)
    said = [message["content"] for message in memory.session("s").messages()]
    assert said[::2] == said[1::2]
    assert len(set(said)) == 20


def test_constraints_are_in_every_window_until_unpinned(memory):
    session, _ = long_session(memory)
    for text, key in [("Spend 500.", "budget"), ("No lead.", None), ("No lead.", None), ("Spend 700.", "budget")]:
        session.pin(text, key=key)
    assert session.pinned() == ["No lead.", "Spend 700."]
    assert session.window(100).system.endswith("- No lead.\n- Spend 700.")
    session.unpin("No lead.")
    session.unpin(key="budget")
    assert session.window(100).system == ""
    with pytest.raises(NotFound):
        session.unpin("No lead.")


def test_what_left_the_window_can_be_recalled_in_the_session_only(memory):
    session, ids = long_session(memory)
    assert "Quillfen" not in str(session.window(100))
    assert memory.recall("Quillfen bricks", session="s")[0].id == ids[0]
    assert not memory.recall("Quillfen bricks")


def test_idle_sessions_expire_and_are_cleaned(memory, clock):
    ana, ben = memory.view(user="ana"), memory.view(user="ben")
    for handle, name in [(ana, "used"), (ana, "left"), (ben, "left")]:
        handle.session(name, idle=timedelta(minutes=30)).add(user("Hello."))
    ana.session("used", idle=timedelta(minutes=30)).pin("No lead.")
    clock.advance(minutes=20)
    ana.session("used", idle=timedelta(minutes=30)).window(100)
    clock.advance(minutes=20)

    [info] = ana.sessions()
    assert (info.id, info.messages, info.notes, info.expires) == ("used", 1, 1, clock() + timedelta(minutes=10))
    assert ana.session("left").messages() == []
    assert (ana.clean_sessions(), memory.clean_sessions(), memory.clean_sessions()) == (1, 1, 0)
    clock.advance(minutes=11)
    ana.session("used").add(user("Again."))
    assert ana.session("used").window(100).messages == [user("Again.")]


def test_views_narrow_a_session(memory):
    memory.session("s").add(user("Everywhere."))
    memory.view(scope="/lab").session("s").add(user("In the lab."))
    assert memory.view(scope="/lab", read_only=True).session("s").window(100).messages == [user("In the lab.")]
    with pytest.raises(PermissionDenied):
        memory.view(read_only=True).session("s").add(user("No."))


def test_an_llm_is_asked_only_on_request_and_never_twice_for_a_message(open_memory):
    llm = ScriptedLLM(NOTES)
    memory = open_memory(llm=llm)
    session, _ = long_session(memory)
    session.window(400, strategy="summary")
    memory.flush()
    assert llm.prompts == []

    summary = session.window(400, strategy="summary", llm=True).summary
    assert "> Use Quillfen bricks." in summary
    assert "Zorblat" not in summary
    session.add(user("One more."))
    session.window(400, strategy="summary", llm=True)
    assert "> Use Quillfen bricks." in open_memory().session("s").window(400, strategy="facts").summary
    assert memory.stats().llm_calls == 1

    session.add([user(f"Crate {n} is empty.") for n in range(30)])
    session.window(400, strategy="summary", llm=True)
    assert ["Shelf 3 " in prompt.user for prompt in llm.prompts] == [True, False]
    assert "Use Quillfen bricks." in llm.prompts[1].user


@pytest.mark.parametrize("llm", [False, ScriptedLLM("{"), ScriptedLLM({"facts": ["Zorblat paid 9 euros."]})])
def test_without_a_usable_llm_the_rules_summarise(open_memory, llm):
    session, _ = long_session(open_memory(llm=llm))
    with pytest.warns(ReverieWarning, match="by rule"):
        assert "Let's use Quillfen" in session.window(400, strategy="summary", llm=True).summary


def test_a_message_forgotten_during_the_call_is_not_summarised(open_memory):
    memory = open_memory(llm=ScriptedLLM(lambda prompt: memory.forget(ids[0]) and NOTES))
    session, ids = long_session(memory)
    assert "Quillfen" not in str(session.window(400, strategy="summary", llm=True))


def test_forgetting_a_message_erases_it_and_its_summary(open_memory, url):
    memory = open_memory(llm=ScriptedLLM(NOTES))
    session, ids = long_session(memory)
    session.window(400, strategy="summary", llm=True)
    memory.forget(ids[0])
    assert "Quillfen" not in str([session.messages(), session.window(400, strategy="summary")])
    if "://" not in url:
        assert not any(b"Quillfen" in file.read_bytes() for file in Path(url).parent.iterdir())
    assert (session.forget(), session.messages(), memory.sessions()) == (60, [], [])


def test_a_history_moves_with_an_export(memory, new_url, clock):
    memory.session("s").add(SHAPES[2:])
    memory.export(file := io.StringIO())
    with Memory(new_url(), embedder=HashEmbedder(), clock=clock) as other:
        other.load(io.StringIO(file.getvalue()))
        assert other.session("s").messages() == SHAPES[2:]


def test_the_async_face(url):
    async def talk():
        async with AsyncMemory(url, embedder=HashEmbedder()) as memory:
            session = memory.session("s")
            await session.add(user("Hello."))
            await session.pin("No lead.")
            window = await session.window(max_tokens=100)
            return window.turns, await session.pinned(), [one.id for one in await memory.sessions()]

    assert asyncio.run(talk()) == ([user("Hello.")], ["No lead."], ["s"])
