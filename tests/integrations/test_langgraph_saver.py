import asyncio
import json
import operator
import re
import subprocess
import sys
from base64 import b64decode
from dataclasses import fields
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.channels import DeltaChannel
from langgraph.channels.transcript import TranscriptChannel
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.graph import START, StateGraph, add_messages
from langgraph.types import Command, Send, interrupt
from pydantic import SecretStr

from reverie import AsyncMemory, Found, InvalidInput, Match, Note, PermissionDenied, Record, Saved
from reverie.compat.cognee._datasets import Dataset as CogneeDataset
from reverie.integrations.langgraph import ReverieSaver, ReverieStore
from reverie.testing import HashEmbedder
from reverie.tools import ToolReply

THREAD = {"configurable": {"thread_id": "t"}}


class Log(TypedDict):
    said: Annotated[list, operator.add]


def extend(state, writes):
    return [*state, *(item for write in writes for item in write)]


class DeltaLog(TypedDict):
    said: Annotated[list, DeltaChannel(extend, snapshot_frequency=7)]


def echo(memory, state=Log, node=lambda state: {"said": ["ok"]}, serde=None):
    graph = StateGraph(state).add_node("echo", node).add_edge(START, "echo")
    return graph.compile(checkpointer=ReverieSaver(memory, serde=serde))


def test_the_saver_passes_the_whole_conformance_suite(memory):
    @checkpointer_test(name="ReverieSaver")
    async def saver():
        yield ReverieSaver(memory)

    results = asyncio.run(validate(saver)).results
    assert [failure for result in results.values() for failure in result.failures] == []
    assert {"copy_thread", "delete_for_runs", "prune"} < set(results)
    assert all(result.passed and result.tests_passed for result in results.values())
    print(sum(result.tests_passed for result in results.values()), "conformance tests passed")


def test_an_interrupted_subgraph_resumes_on_an_async_handle(url, memory):
    inner = StateGraph(Log).add_node("ask", lambda state: {"said": [interrupt("One?"), interrupt("Two?")]})
    inner = inner.add_edge(START, "ask").compile()
    assert echo(memory, node=inner).invoke({"said": []}, THREAD)["__interrupt__"][0].value == "One?"

    async def resume(answer):
        async with AsyncMemory(url, embedder=HashEmbedder()) as handle:
            return await echo(handle, node=inner).ainvoke(Command(resume=answer), THREAD)

    assert asyncio.run(resume("a\0"))["__interrupt__"][0].value == "Two?"
    assert asyncio.run(resume(b"\xff")) == {"said": ["a\0", b"\xff"]}


def test_a_fork_from_an_old_checkpoint_leaves_the_original(memory):
    graph = echo(memory)
    graph.invoke({"said": ["a"]}, THREAD)
    early = graph.get_state(THREAD).config
    graph.invoke({"said": ["b"]}, THREAD)
    late = graph.get_state(THREAD).config
    assert graph.invoke({"said": ["c"]}, early)["said"] == ["a", "ok", "c", "ok"]
    assert graph.get_state(late).values["said"] == ["a", "ok", "b", "ok"]


@pytest.mark.parametrize("durability", ["async", "exit"])
@pytest.mark.parametrize("channel", [add_messages, TranscriptChannel(list)], ids=["list", "transcript"])
def test_branches_interrupts_edits_and_time_travel_go_as_on_langgraphs_own_saver(memory, channel, durability):
    class Chat(TypedDict):
        said: Annotated[list, channel]

    def says(text, id=None):
        return lambda state: {"said": [AIMessage(text, id=id or text)]}

    def story(saver):
        inner = StateGraph(Chat).add_sequence([("in", says("in")), ("ask", lambda state: says(interrupt("?"))(state))])
        graph = StateGraph(Chat).add_sequence(
            [("draft", says("draft")), ("idle", lambda state: {}), ("edit", says("edited", "draft"))]
        )
        graph.add_node("inner", inner.add_edge(START, "in").compile()).add_node("leaf", lambda n: says(f"leaf {n}")(n))
        graph.add_conditional_edges("edit", lambda state: ["inner", Send("leaf", 1), Send("leaf", 2)])
        graph = graph.add_edge(START, "draft").compile(checkpointer=saver)
        graph.invoke({"said": [HumanMessage("hi", id="hi")]}, THREAD, durability=durability)
        paused = graph.get_state(THREAD, subgraphs=True)
        asyncio.run(graph.ainvoke(Command(resume="yes"), THREAD, durability=durability))
        graph.update_state(THREAD, {"said": [RemoveMessage("hi")]}, as_node="leaf")
        graph.invoke(None, graph.update_state(paused.config, says("fork")(None), as_node="idle"), durability=durability)
        states = [*(task.state for task in paused.tasks if task.state), *graph.get_state_history(THREAD)]
        return [([one.content for one in state.values.get("said", [])], state.next) for state in states]

    ours = story(ReverieSaver(memory))
    assert ours == story(InMemorySaver())
    assert {"edited", "in", "yes", "leaf 1", "leaf 2", "fork"} <= {text for texts, _ in ours for text in texts}


@pytest.mark.parametrize(("state", "turns"), [(Log, 17), (DeltaLog, 5)])
def test_a_pruned_thread_resumes_with_the_same_state(memory, state, turns):
    graph = echo(memory, state)
    for turn in range(turns):
        said = graph.invoke({"said": [turn]}, THREAD)["said"]
    assert len(list(graph.get_state_history(THREAD))) == 3 * turns
    graph.checkpointer.prune(["t"], keep=2)
    left = len(memory.checkpoints.list("t"))
    assert left == 2 if state is Log else 2 < left < 15
    graph.update_state(THREAD, {"said": ["edit"]})
    graph.checkpointer.prune("t")
    assert graph.invoke({"said": ["more"]}, THREAD)["said"] == [*said, "edit", "more", "ok"]


def test_a_saver_lists_only_its_own_users_scopes_and_engines_threads(memory):
    ana = memory.view(user="ana")
    for handle in (ana, ana.view(scope="/team"), memory.view(user="ben")):
        assert echo(handle).invoke({"said": ["hi"]}, THREAD)["said"] == ["hi", "ok"]
    ana.checkpoints.put("other", {"engine": "another"})
    assert len(list(ReverieSaver(ana).list(None))) == 3
    with pytest.raises(InvalidInput, match="not written by LangGraph"):
        echo(ana).get_state({"configurable": {"thread_id": "other"}})
    with pytest.raises(PermissionDenied):
        echo(ana.view(read_only=True)).invoke({"said": ["hi"]}, THREAD)


def test_forgetting_a_user_reaches_their_threads_and_items(memory):
    memory.remember("The team's dataset.", dataset="team")
    for user in ("ana", "ben"):
        memory.access.grant(user, "team", ["read", "write"])
    handles = [memory.view(user=u, dataset=d, scope=f"/{u}") for u in ("ana", "ben") for d in ("team", "main")]
    for handle in handles:
        echo(handle).invoke({"said": ["hi"]}, THREAD)
        ReverieStore(handle).put(("notes",), "k", {"text": "Likes tea."})
    memory.forget(user="ana")
    assert [thread.author for thread in memory.checkpoints.threads(dataset="team")] == ["ben"]
    assert ReverieStore(memory.view(dataset="team")).list_namespaces(suffix=("notes",)) == [("ben", "notes")]
    assert echo(handles[1]).get_state(THREAD).values == {}
    assert ReverieStore(handles[1]).get(("notes",), "k") is None
    assert echo(handles[3]).get_state(THREAD).values == {"said": ["hi", "ok"]}


def test_bad_arguments_are_named(memory):
    with pytest.raises(InvalidInput, match="must be a Memory"):
        ReverieSaver("team.db")
    with pytest.raises(InvalidInput, match="strategy"):
        ReverieSaver(memory).prune(["t"], strategy="oldest")
    with pytest.raises(InvalidInput, match="needs a thread"):
        ReverieSaver(memory).get_tuple({"configurable": {}})


def test_without_langgraph_the_import_names_the_extra(children):
    code = """
        sys.modules["langgraph"] = None
        try:
            import reverie.integrations.langgraph
        except MissingExtra as error:
            print(error)
    """
    assert "[langgraph]" in children.run(code)


def test_the_travel_agent_resumes_in_each_new_process(tmp_path, monkeypatch):
    monkeypatch.setenv("REVERIE_EMBEDDER", "hash")

    def say(*words):
        command = [sys.executable, Path(__file__).parents[2] / "examples" / "travel_agent.py", *words]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8", check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout

    assert "which day" in say("I want to fly to Tokyo. I prefer a window seat.")
    assert 'Tokyo on 2031-03-15 for 2 (you said "I prefer a window seat")' in say("2031-03-15, for 2 passengers")
    assert say("yes").startswith("Booked: Tokyo")


def test_another_reader_gets_the_state_redacted_inside_its_encoding(memory):
    class Login(TypedDict):
        said: list
        password: str

    key, ana = "sk-" + "c3D4" * 12, memory.view(user="ana")
    state = {"said": [HumanMessage(f"Use {key} today.", id="1"), SecretStr("Opal5window")], "password": "Fern8basket"}
    echo(ana, Login, lambda _: state).invoke({"said": []}, THREAD)
    ana.access.grant("ben", "main", "read")
    ben = memory.view(user="ben", dataset="ana/main")

    assert echo(ana, Login).get_state(THREAD).values == state
    seen = echo(ben, Login).get_state(THREAD).values
    assert (seen["said"][0].content[:13], seen["password"][:9]) == ("Use [REDACTED", "[REDACTED")
    raw = json.dumps([[one.state, one.attachments] for one in ben.checkpoints.list("t")])
    blobs = b"".join(map(b64decode, re.findall(r'"msgpack", ?"([^"]*)"', raw)))
    assert [word in blobs for word in (b"today", b"c3D4", b"Opal5", b"Fern8")] == [True, False, False, False]


def write_as_an_earlier_release(memory, said, serde):
    """Store `said` in the thread while Reverie's classes are in the modules that they once had."""
    old = {
        "reverie.records": [Record, Match, Saved],
        "reverie.found": [Found],
        "reverie.requests.core": [Note],
        "reverie.tools.toolbox": [ToolReply],
        "reverie.compat.cognee.results": [CogneeDataset],
    }
    with pytest.MonkeyPatch.context() as patch:
        for module, classes in old.items():
            patch.setitem(sys.modules, module, SimpleNamespace(**{cls.__name__: cls for cls in classes}))
            for cls in classes:
                patch.setattr(cls, "__module__", module)
        echo(memory, serde=serde).invoke({"said": said}, THREAD)


REVERSING = SimpleNamespace(encrypt=lambda data: ("reversed", data[::-1]), decrypt=lambda _, data: data[::-1])


@pytest.mark.parametrize(
    ("serde", "extra"),
    [(None, 1), (EncryptedSerializer(REVERSING), 1), (JsonPlusSerializer(pickle_fallback=True), Fraction(1, 3))],
    ids=["msgpack", "encrypted", "pickled"],
)
def test_results_in_a_state_come_back_as_objects_after_their_modules_have_moved(memory, serde, extra):
    saved = memory.remember("Ana likes tea.")
    results = [saved, memory.get(saved.id), memory.recall("tea"), Note.of(text="Hi."), ToolReply({"id": saved.id})]
    results.append(CogneeDataset(*[None] * len(fields(CogneeDataset))))  # Unexported, and `reverie` has one too.
    plain = [["reverie.records", "Record", {}], {1: b"\xff", (2, 3): {4.5}}, extra]
    write_as_an_earlier_release(memory, results + plain, serde)
    said = echo(memory, serde=serde).get_state(THREAD).values["said"]
    assert said == [*results, *plain, "ok"]
    assert type(said[2][0]) is Match


def test_a_moved_class_is_built_only_if_the_serialiser_allows_it(memory):
    saved = memory.remember("Ana likes tea.")
    write_as_an_earlier_release(memory, [saved, memory.get(saved.id)], None)
    strict = JsonPlusSerializer(allowed_msgpack_modules=[Record])
    assert [type(one) for one in echo(memory, serde=strict).get_state(THREAD).values["said"]] == [dict, Record, str]
