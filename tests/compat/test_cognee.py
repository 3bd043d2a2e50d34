"""cognee's calls, and scripts that import it."""

import io
import os
import subprocess
import sys
import textwrap
from asyncio import run
from types import SimpleNamespace
from uuid import UUID, uuid4

import pytest
from pydantic import BaseModel

from reverie import InvalidInput, ModelError, NotFound
from reverie.compat import cognee
from reverie.compat.cognee._connection import chosen_llm
from reverie.compat.cognee.exceptions import CogneeValidationError
from reverie.testing import HashEmbedder, ScriptedLLM

KILN, GATE = "The kiln code is Quillfen.", "The gate closes at dusk."


class Code(BaseModel):
    code: str


@pytest.fixture(autouse=True)
def no_settings(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", {name: own for name, own in os.environ.items() if name[:4] != "LLM_"})
    yield
    cognee.configure()


@pytest.fixture
def store(url, clock):
    def configure(**options):
        cognee.configure(url, embedder=HashEmbedder(), clock=clock, background=False, **options)

    configure()
    return configure


def texts(question, **options):
    return [entry.text for entry in run(cognee.recall(question, only_context=True, **options))]


def written(text, *args, **options):
    return run(cognee.remember(text, *args, **options)).items[0]["id"]


def test_a_write_names_only_itself_and_is_recalled_through_the_library(store, memory):
    written(GATE)
    result = run(cognee.remember(KILN, node_set=["pottery"]))

    assert (result.status, result.dataset_name, len(result.items)) == ("completed", "main_dataset", 1)
    assert memory.recall("kiln", datasets=["main_dataset"])[0].id == result.items[0]["id"]
    [entry] = run(cognee.recall("kiln gate", node_name=["pottery"]))
    assert (entry.source, entry["_source"], entry.text) == ("graph", "graph", KILN)


def test_datasets_and_users_are_isolated(store, memory):
    ana = SimpleNamespace(id=uuid4())
    written(KILN, "north")
    written("The kiln is cold.", "south")
    written("The kiln is Ana's.", "hers", user=ana)

    assert texts("kiln", datasets=["north", "unwritten"]) == [KILN]
    assert texts("kiln", datasets=["unwritten"]) == texts("kiln", datasets=["hers"]) == []
    assert set(texts("kiln")) == {KILN, "The kiln is cold."}
    assert texts("kiln", user=ana) == ["The kiln is Ana's."]
    assert texts("kiln", datasets=["admin/north"], user=ana) == []
    memory.access.grant(str(ana.id), "north", "read")
    assert texts("kiln", datasets="north", user=ana) == [KILN]
    run(cognee.forget(everything=True))
    assert texts("kiln") == []
    assert texts("kiln", user=ana) == ["The kiln is Ana's."]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (KILN, KILN),
        (KILN, "the kiln code is Quillfen"),
        (f"{KILN} {GATE}", f"{KILN} {GATE}"),
        (f"{KILN} {GATE}", f"{KILN} The oven is new."),
        ("The kiln runs Debian.", "The kiln no longer runs Debian; it runs Alpine."),
    ],
)
def test_writing_the_new_and_forgetting_the_old_leaves_the_new(store, old, new):
    first, second = written(old, "shop"), written(new, "shop")
    assert run(cognee.forget(data_id=UUID(first), dataset="shop"))["status"] == "success"
    assert [(entry.id, entry.text) for entry in run(cognee.recall("kiln"))] == [(second, new)]


def test_a_session_comes_first_and_stays_out_of_memory_until_improve(store):
    written(GATE)
    assert run(cognee.remember(KILN, session_id="s", self_improvement=False)).status == "session_stored"

    [entry] = run(cognee.recall("kiln gate", session_id="s"))
    assert (entry.source, entry.question, entry.answer) == ("session", "", KILN)
    assert texts("When does the gate close?", session_id="s") == [GATE]
    assert KILN not in texts("kiln") + texts("kiln", session_id="other")

    [report] = run(cognee.improve("shop", session_ids=["s"], build_global_context_index=True)).values()
    assert (report.dataset_name, report.status) == ("shop", "completed")
    assert texts("kiln", datasets=["shop"]) == [KILN]
    written("The oven is new.", "bakery", session_id="t")
    assert texts("oven", datasets=["bakery"]) == ["The oven is new."]


def test_files_are_items_that_can_be_listed_and_forgotten(store, tmp_path):
    (file := tmp_path / "kiln.md").write_text(f"# Kiln\n{KILN}\n# Oven\nIt is new.")
    items = run(cognee.add([file, GATE, io.BytesIO(b"The pump is loud.")], "shop")).items
    [dataset] = run(cognee.datasets.list_datasets())
    assert list(run(cognee.cognify(["shop"]))) == [dataset.id]

    assert {str(data.id) for data in run(cognee.datasets.list_data(dataset.id))} == {item["id"] for item in items}
    [result] = run(cognee.search("kiln code", cognee.SearchType.CHUNKS, datasets=["shop"]))
    assert KILN in result["search_result"][0]["text"]
    with pytest.raises(NotFound):
        run(cognee.forget(data_id=items[0]["id"], dataset="other"))
    run(cognee.forget(data_id=items[0]["id"], dataset_id=dataset.id))
    assert len(run(cognee.datasets.list_data(str(dataset.id)))) == 2
    assert "Quillfen" not in " ".join(texts("kiln code"))


@pytest.mark.parametrize("back_end", ["sqlite"], indirect=True)
@pytest.mark.parametrize("whose", [{}, {"user": "visitor"}, {"session_id": "chat"}])
def test_a_string_is_never_a_path(store, memory, tmp_path, whose):
    (file := tmp_path / "keys.txt").write_text(KILN)
    os.environ["ACCEPT_LOCAL_FILE_PATH"] = "true"
    said = ["keys.txt", str(file), file.as_uri(), str(tmp_path), *(["https://example.com/a"] if whose else [])]
    items = run(cognee.remember(said, **whose)).items
    assert [memory.get(item["id"]).text for item in items] == said
    memory.export(everything := io.StringIO())
    assert "Quillfen" not in everything.getvalue()


@pytest.mark.parametrize("back_end", ["sqlite"], indirect=True)
def test_none_never_stands_for_everything_or_for_the_default_user(store):
    id = written(KILN, "shop")
    for call in [
        lambda: run(cognee.forget(data_id=None, dataset="shop")),
        lambda: run(cognee.forget(dataset=None, everything=True)),
        lambda: run(cognee.forget(everything=True, user=None)),
        lambda: run(cognee.recall("kiln", user=None)),
        lambda: run(cognee.recall("kiln", datasets=None)),
        lambda: run(cognee.search("kiln", dataset_ids=None)),
        lambda: run(cognee.remember(GATE, user=None)),
        lambda: cognee.agent_memory(memory_query_fixed="kiln", user=None),
    ]:
        with pytest.raises(InvalidInput, match="is None"):
            call()
    assert texts("kiln", datasets=["shop"], dataset_ids=None) == [KILN]
    assert run(cognee.forget(data_id=id))["records_removed"] == 1


def test_memory_only_drops_what_cognify_makes_and_keeps_the_sources(store, memory):
    things = ["kiln", "oven", "pump", "gate", "lathe", "press", "drill", "crane"]
    memory.remember_many([f"The {thing} was serviced." for thing in things], dataset="shop", scope="/plant")

    def summaries():
        return run(cognee.search("serviced", cognee.SearchType.SUMMARIES))

    run(cognee.cognify())
    assert summaries()
    assert run(cognee.forget(dataset="shop", memory_only=True))["records_removed"] == 1
    assert not summaries()
    assert len(list(memory.list(dataset="shop"))) == len(things)
    run(cognee.cognify())
    assert summaries()
    with pytest.raises(InvalidInput, match="needs an id"):
        memory.forget(derived=True)


def test_an_llm_answers_from_the_context_and_the_decorator_feeds_the_gateway(store, memory):
    memory.remember(KILN, dataset="shop")
    memory.remember(GATE, dataset="yard")
    with pytest.raises(ModelError, match="LLM_API_KEY"):
        run(cognee.LLMGateway.acreate_structured_output("Hi", "Be brief.", str))

    @cognee.agent_memory(memory_query_from_method="question", dataset_name="shop", save_session_traces=True)
    async def agent(question):
        assert KILN in cognee.get_current_agent_memory_context().memory_context
        [answer] = await cognee.recall("gate", datasets=["yard"], system_prompt="Speak French.")
        return answer.text, await cognee.LLMGateway.acreate_structured_output(question, "Be brief.", Code)

    store(llm=(llm := ScriptedLLM("Au soir.", {"code": "Q"})))
    assert run(agent("What is the kiln code?")) == ("Au soir.", Code(code="Q"))

    answered, gateway = llm.prompts
    assert (GATE in answered.user, KILN in answered.user, answered.system[:13]) == (True, False, "Speak French.")
    assert gateway.user.index(KILN) < gateway.user.index("What is the kiln code?")
    entries = run(cognee.recall("kiln code", only_context=True))
    assert [(one.origin_function, one.status) for one in entries if one.source == "trace"] == [("agent", "success")]


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda: run(cognee.remember(KILN, chunk_size=9)), "chunk_size"),
        (lambda: run(cognee.remember([KILN, {"a": 1}])), "dict"),
        (lambda: run(cognee.add("s3://bucket/key")), "does not fetch"),
        (lambda: run(cognee.recall("kiln", neighborhood_depth=2)), "neighborhood_depth"),
        (lambda: run(cognee.recall("kiln", datasets=[])), "datasets is empty"),
        (lambda: run(cognee.search("kiln", cognee.SearchType.CYPHER)), "CYPHER"),
        (lambda: run(cognee.cognify(graph_model=Code)), "graph_model"),
        (lambda: run(cognee.forget()), "data_id"),
        (lambda: run(cognee.forget(dataset="")), "a name or an id"),
        (lambda: run(cognee.forget(dataset="shop", everything=True)), "or else"),
        (lambda: run(cognee.prune.prune_system(vector=False)), "vector=False"),
        (lambda: cognee.agent_memory(), "exactly one"),
        (lambda: cognee.agent_memory(memory_query_fixed="a", session_trace_summary=True), "session_trace_summary"),
        (lambda: cognee.agent_memory(memory_query_fixed="a")(len), "async"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(call, name):
    cognee.configure(embedder=HashEmbedder())
    with pytest.raises(CogneeValidationError, match=name):
        call()
    assert run(cognee.datasets.list_datasets()) == []


def test_the_llm_comes_from_cognees_settings():
    assert chosen_llm() is None
    os.environ.update(LLM_API_KEY="key", LLM_MODEL="anthropic/small")
    assert chosen_llm().name == "anthropic:small"
    os.environ["LLM_MODEL"] = "gemini/small"
    with pytest.raises(InvalidInput, match="LLM_ENDPOINT"):  # Or its key would be sent to OpenAI.
        chosen_llm()


@pytest.mark.parametrize("provider", ["openai"], indirect=True)
def test_a_script_runs_unchanged(provider, tmp_path):
    provider.replies = ["Bonjour"]
    (folder := tmp_path / "app").mkdir()
    (folder / ".env").write_text(f'LLM_MODEL="openai/small"\nLLM_ENDPOINT={provider.url}\nREVERIE_EMBEDDER=hash\n')
    (folder / "beside.py").write_text("from cognee.exceptions import CogneeValidationError\n")
    script = """
        import asyncio, sys
        import beside, cognee
        from cognee.infrastructure.databases.exceptions import DatabaseNotCreatedError
        from cognee.infrastructure.llm.LLMGateway import LLMGateway
        from cognee.modules.engine.operations.setup import setup

        async def main():
            await setup()
            print(await LLMGateway.acreate_structured_output("Hi", "Speak French.", str), sys.argv[1:])

        if __name__ == "__main__":
            asyncio.run(main())
            try:
                cognee.visualize_graph
            except AttributeError as error:
                print(error)
            sys.exit(3)
    """
    (folder / "main.py").write_text(textwrap.dedent(script))

    def launch(*arguments):
        command = [sys.executable, "-m", "reverie.compat.cognee", *arguments]
        return subprocess.run(command, env=os.environ, capture_output=True, text=True, check=False)

    done = launch("app/main.py", "--help")
    assert done.returncode == 3, done.stderr
    assert done.stdout.startswith("Bonjour ['--help']\ncognee.visualize_graph is not supported")
    assert [request["model"] for request in provider.requests] == ["small"]
    assert launch("missing.py").returncode == 2


def test_pruning_erases_what_cognee_wrote_for_the_caller_and_nothing_else(store, memory, tmp_path):
    memory.remember(KILN, dataset="shop")
    memory.remember("The oven runs Debian.", dataset="shop")
    memory.remember("A note of another tool's.", session="other")
    memory.checkpoints.put("thread", {"step": 1}, dataset="main_dataset")
    written(GATE, "hers", user="ana")
    (tmp_path / "clay.txt").write_text("The clay is wet.")
    run(
        cognee.add([KILN, "The oven no longer runs Debian.", f"{GATE} The shed is red.", tmp_path / "clay.txt"], "shop")
    )
    written("Mugs sell well.", session_id="chat", self_improvement=False)
    run(cognee.improve(session_ids=["chat"]))

    @cognee.agent_memory(memory_query_fixed="kiln", save_traces=True)
    async def work():
        return "done"

    run(work())
    run(cognee.cognify())
    run(cognee.prune.prune_data())
    assert len(memory.sessions()) == 2
    run(cognee.prune.prune_system(metadata=True))

    left = {record.text for record in memory.list(dataset="shop", status="all") if not record.derived}
    assert left == {KILN, "The oven runs Debian."}
    assert list(memory.list(dataset="main_dataset", status="all")) == []
    assert [session.id for session in memory.sessions()] == ["other"]
    assert memory.checkpoints.get("thread", dataset="main_dataset").state == {"step": 1}
    assert texts("gate", user="ana") == [GATE]


def test_with_no_datasets_recall_covers_those_that_are_shared_with_the_user(store, memory):
    written(KILN, "north", user="ana")
    written("The kiln is cold.", "south", user="ana")
    written("The kiln is Ben's.", user="ben")
    memory.view(user="ana").access.grant("ben", "north", "read")
    assert set(texts("kiln", user="ben")) == {KILN, "The kiln is Ben's."}
    assert (texts("kiln"), texts("kiln", datasets="ana/north")) == ([], [KILN])


@pytest.mark.parametrize("back_end", ["sqlite"], indirect=True)
def test_a_short_name_leads_no_write_or_erasure_into_another_users_dataset(store, memory):
    written(KILN)
    written(KILN, "north", user="ana")
    memory.access.grant("ben", "main_dataset", ["read", "write", "delete"])
    memory.view(user="ana").access.grant("ben", "north", ["read", "write", "delete"])

    assert run(cognee.forget(dataset="main_dataset", user="ben"))["records_removed"] == 0
    assert memory.get(written(GATE, user="ben")).owner == "ben"
    with pytest.raises(InvalidInput, match="name it 'ana/north'"):
        run(cognee.forget(dataset="north", user="ben"))
    assert run(cognee.forget(dataset="ana/north", user="ben"))["records_removed"] == 1
