from reverie._models.llm.providers import OpenAILLM


def test_a_relation_is_stated_and_ended(cli):
    id = cli.json("graph", "relate", "Ana", "works at", "Acme", "--at", "2020-01-01")["id"]
    assert cli.json("get", id)["text"] == "Ana works at Acme."
    assert cli.json("graph", "end", id)["status"] == "superseded"
    assert "object or a value" in cli("graph", "relate", "Ana", "earns").err


def test_a_split_replaces_a_merge(cli):
    cli.remember("The kiln is hot.")
    assert "added" in cli.ok("graph", "merge", "Acme", "Roadrunner")
    assert "replaced" in cli.ok("graph", "split", "Acme", "Roadrunner")


def test_build_reads_old_records_once(cli, monkeypatch):
    monkeypatch.setattr(OpenAILLM, "complete", lambda self, prompt: '{"records": []}')
    cli.remember("The kiln is hot.", "--kind", "passage")
    cli.ok("graph", "automatic", "off")
    assert "reading is off" in cli("graph", "types").out
    assert cli.ok("graph", "build", "--dry-run") == "would queue 1 record\n"
    assert [cli.json("graph", "build", "--wait", "--llm", "openai:small")["records"] for _ in range(2)] == [1, 0]
