"""A fact that is written through any one interface is recalled through every other."""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

from reverie import cli
from reverie.compat import cognee
from reverie.integrations.langgraph import ReverieStore

DATASET = "team"
#: For each interface, what it writes and the question that the others ask.
FACTS = {
    "library": ("The kiln is fired on Fridays.", "When is the kiln fired?"),
    "cli": ("Backups are stored in Łódź.", "Where are backups stored?"),
    "mcp": ("Refunds need a manager's approval.", "Whose approval do refunds need?"),
    "tools": ("The ferry leaves from pier nine.", "Which pier does the ferry leave from?"),
    "cognee": ("Marta maintains the billing service.", "Who maintains the billing service?"),
    "langgraph": ("The greenhouse grows tomatoes.", "What does the greenhouse grow?"),
    "crewai": ("The telescope weighs forty kilograms.", "What does the telescope weigh?"),
}

CREW_PYTHON = Path(f"{sys.prefix}-crewai") / "bin" / "python"
CREW = """
import json, sys
from reverie import Memory
from reverie.integrations.crewai import ReverieMemory

url, dataset, fact, *questions = sys.argv[1:]
with Memory(url, dataset=dataset, embedder="hash") as memory:
    crew = ReverieMemory(memory)
    crew.remember(fact)
    print(json.dumps([crew.recall(question)[0].record.content for question in questions]))
"""


@pytest.fixture
def interfaces(url, open_memory, capsys):
    """For each interface of this environment, how to write a fact and how to get the best match's text."""
    memory = open_memory(dataset=DATASET, clock=None)
    tools, store = memory.tools(), ReverieStore(memory)
    options = ["--url", url, "--dataset", DATASET, "--embedder", "hash"]
    server = StdioServerParameters(command=sys.executable, args=["-m", "reverie.cli", "mcp", *options])

    def command(*arguments):
        assert cli.main([*arguments, *options, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    def over_mcp(name, **arguments):
        return portal.call(client.call_tool, name, arguments).structured_content

    cognee.configure(url, embedder="hash", llm=False)
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(Client(server)) as client:
        yield {
            "library": (memory.remember, lambda question: memory.recall(question)[0].text),
            "cli": (
                lambda fact: command("remember", fact),
                lambda question: command("recall", question)["matches"][0]["text"],
            ),
            "mcp": (
                lambda fact: over_mcp("remember", text=fact),
                lambda question: over_mcp("recall", question=question)["matches"][0]["text"],
            ),
            "tools": (tools["remember"], lambda question: tools["recall"](question)["matches"][0]["text"]),
            "cognee": (
                lambda fact: asyncio.run(cognee.remember(fact, dataset_name=DATASET)),
                lambda question: asyncio.run(cognee.recall(question, datasets=[DATASET], only_context=True))[0].text,
            ),
            "langgraph": (
                lambda fact: store.put(("notes",), "first", {"text": fact}),
                lambda question: store.search((), query=question)[0].value["text"],
            ),
        }
    cognee.configure()


def through_crewai(url, folder, questions):
    """One process both writes and recalls, since CrewAI is slow to import."""
    if not CREW_PYTHON.exists():
        pytest.skip("CrewAI has an environment of its own, which `make test` builds")
    quiet = {"CREWAI_DISABLE_TELEMETRY": "true", "CREWAI_DISABLE_VERSION_CHECK": "true", "OTEL_SDK_DISABLED": "true"}
    env = os.environ | quiet | {"CREWAI_TRACING_ENABLED": "false", "CREWAI_STORAGE_DIR": str(folder)}
    command = [CREW_PYTHON, "-c", CREW, url, DATASET, FACTS["crewai"][0], *questions]
    done = subprocess.run(command, env=env, cwd=folder, capture_output=True, encoding="utf-8", check=False)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


# CrewAI's environment has no PostgreSQL driver.
@pytest.mark.parametrize(("back_end", "with_crewai"), [("sqlite", True), ("postgres", False)], indirect=["back_end"])
def test_a_fact_written_through_any_interface_is_recalled_through_every_other(interfaces, url, tmp_path, with_crewai):
    for name, (write, _) in interfaces.items():
        write(FACTS[name][0])
    facts, questions = zip(*(FACTS[name] for name in (FACTS if with_crewai else interfaces)), strict=True)
    recalled = {"crewai": through_crewai(url, tmp_path, questions)} if with_crewai else {}
    recalled |= {name: [*map(recall, questions)] for name, (_, recall) in interfaces.items()}
    assert recalled == {name: list(facts) for name in recalled}
