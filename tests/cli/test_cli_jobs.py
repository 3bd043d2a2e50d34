import pytest

from reverie._models.llm.providers import OpenAILLM

LLM = "--llm", "openai:small"


@pytest.fixture(autouse=True)
def scripted(monkeypatch):
    monkeypatch.setattr(OpenAILLM, "complete", lambda self, prompt: '{"records": [{"n": 1, "importance": 0.99}]}')


def test_a_write_leaves_a_job_for_a_worker(cli):
    id = cli.remember("The kiln is hot.", *LLM)
    assert f"pending {id}" in cli.ok("jobs")
    assert "pending 1" in cli.ok("stats")
    assert "needs an LLM" in cli.error("worker", status=2)
    assert cli.json("worker", "--once", *LLM) == {"records": 1}
    assert (cli.json("jobs"), cli.json("get", id)["importance"], cli.json("stats")["llm_calls"]) == ([], 0.99, 1)


def test_wait_leaves_none(cli):
    cli.remember("The kiln is hot.", "--wait", *LLM)
    assert cli.json("jobs") == []


def test_a_parked_job_can_be_retried_and_cancelled(cli):
    assert "limit" in cli("remember", "The kiln is hot.", "--wait", "--llm-limit", "0", *LLM).err
    [job] = cli.json("jobs", "--status", "parked")
    assert cli.json("jobs", "retry") == cli.json("jobs", "cancel", job["id"]) == {"jobs": 1}
    assert "no unfinished job" in cli.error("jobs", "cancel", job["id"])


def test_answer_without_an_llm_shows_excerpts(cli):
    id = cli.remember("The Quillfen kiln is hot.")
    assert "No LLM" in cli.ok("answer", "Is the Quillfen kiln hot?")
    assert cli.json("answer", "Is the Quillfen kiln hot?")["citations"] == [id]
