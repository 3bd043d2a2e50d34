"""Both official SDKs, against a server that misbehaves."""

import json
from datetime import timedelta

import pytest

from reverie import InvalidInput, ReverieWarning
from reverie._models.llm.protocol import UnusableReply
from reverie._models.llm.structured_output import parse
from reverie._models.llm.tasks import REVIEW, Filing, Review

pytestmark = pytest.mark.without_judge

FACT = "Project Quillfen depends on Marrowgate."
GOOD = json.dumps({"records": [{"n": 1, "scope": "projects", "categories": ["plans"], "importance": 0.8}]})


def test_a_name_and_an_address_are_enough(provider, attended):
    provider.replies = [GOOD]
    memory = attended(f"{provider.sdk}:small", llm_url=provider.url)
    record = memory.get(memory.remember(FACT, wait=True).id)
    assert (record.scope, record.categories, record.importance) == ("/projects", ["plans"], 0.8)
    [request] = provider.requests
    assert request["model"] == "small"
    assert "json_schema" in json.dumps(request.get("response_format") or request["output_config"])
    stats = memory.stats()
    assert (stats.llm, stats.llm_calls, stats.llm_tokens, stats.jobs) == (f"{provider.sdk}:small", 1, 430, {})


def test_the_providers_key_goes_only_to_an_address_that_the_environment_pairs_it_with(provider, attended, monkeypatch):
    monkeypatch.setenv(f"{provider.sdk.upper()}_API_KEY", "paid-for")
    attended(f"{provider.sdk}:small", llm_url=provider.url).remember(FACT, wait=True)
    monkeypatch.setenv(f"{provider.sdk.upper()}_BASE_URL", provider.url)
    attended(f"{provider.sdk}:small", llm_url=provider.url).remember("The kiln is hot.", wait=True)
    assert ["paid-for" in key for key in provider.keys] == [False, True]


def test_only_naming_an_llm_switches_one_on(provider, attended, monkeypatch):
    monkeypatch.setenv(f"{provider.sdk.upper()}_API_KEY", "key")
    monkeypatch.setenv(f"{provider.sdk.upper()}_BASE_URL", provider.url)
    attended(None).remember(FACT, wait=True)
    monkeypatch.setenv("REVERIE_LLM", f"{provider.sdk}:small")
    attended(False).remember("The kiln is hot.", wait=True)
    assert (provider.requests, attended(None).jobs.list()) == ([], [])
    attended(None).remember("The lift is slow.", wait=True)
    assert len(provider.requests) == 1


@pytest.mark.parametrize(
    "reply",
    [
        f'Let me think. It could be {{"records": []}} or {{this}}.\n```json\n{GOOD}\n```\nDone.',
        f'<think>{{"records": [{{"n": 1, "importance": 0.1}}]}}</think>{GOOD}',
    ],
    ids=["fenced", "thinking"],
)
def test_json_after_reasoning_is_parsed(provider, attended, reply):
    provider.replies = [reply]
    memory = attended(provider.llm())
    assert memory.get(memory.remember(FACT, wait=True).id).importance == 0.8


@pytest.mark.parametrize("reply", ["cut off", "nothing", "schema", "prose", "no completion", "echoing error"])
def test_a_bad_reply_is_a_recorded_failure_after_bounded_retries(provider, attended, reply):
    provider.replies = [
        {
            "cut off": GOOD[:-3],
            "nothing": "",
            "schema": REVIEW.prompt("", 0).schema,
            "prose": FACT,
            "no completion": provider.Raw(200, "<html>"),
            "echoing error": provider.Raw(400, json.dumps({"error": {"message": FACT}})),
        }[reply]
    ]
    memory = attended(provider.llm())
    saved = memory.remember(FACT)
    before = memory.get(saved.id)
    with pytest.warns(ReverieWarning, match="records are stored"):
        assert memory.flush() == 0
    [job] = memory.jobs.list()
    assert (job.id, job.status, job.attempts, len(provider.requests)) == (saved.id, "failed", 3, 3)
    assert "Quillfen" not in job.error
    assert memory.get(saved.id) == before

    provider.replies = [GOOD]
    assert (memory.flush(), memory.jobs.retry(saved.id), memory.flush(), memory.jobs.list()) == (0, 1, 1, [])


def test_retry_after_is_obeyed_and_the_sdk_does_not_retry(provider, attended, clock):
    provider.replies = [provider.Raw(429, headers=[("retry-after", "600")]), GOOD]
    memory = attended(provider.llm())
    with pytest.warns(ReverieWarning, match="HTTP 429"):
        memory.remember(FACT, wait=True)
    assert memory.jobs.list()[0].due == clock() + timedelta(seconds=600)
    clock.advance(seconds=599)
    assert (memory.flush(), len(provider.requests)) == (0, 1)
    clock.advance(seconds=1)
    assert memory.flush() == 1


def test_a_first_direct_call_gets_past_a_server_that_takes_no_schema(provider, attended):
    refusal = provider.Raw(400, '{"error": {"message": "json_schema is not supported"}}')
    provider.replies = [refusal, '{"facts": ["The kiln is hot."]}']
    assert attended(provider.llm()).extract("Careful, the kiln is hot.") == ["The kiln is hot."]
    assert len(provider.requests) == 2


def test_a_server_that_takes_no_schema_is_asked_without_one(provider, attended):
    provider.replies = [provider.Raw(400, '{"error": {"message": "json_schema is not supported"}}'), GOOD]
    memory = attended(provider.llm())
    assert memory.get(memory.remember(FACT, wait=True).id).importance == 0.8
    assert not {"response_format", "output_config"} & provider.requests[1].keys()


@pytest.mark.filterwarnings("ignore::reverie.ReverieWarning")
def test_a_model_that_always_times_out_cannot_pass_the_cap_across_restarts(provider, attended, clock):
    provider.replies = [provider.SILENCE]
    attended(False, llm_limit=20)
    for restart in range(4):
        with attended(provider.llm(timeout=0.01)) as memory:
            for number in range(7):
                memory.remember(f"Kiln {restart}-{number} is hot.")
                memory.flush()
                clock.advance(hours=1)
    stats = attended(False).stats()
    assert len(provider.requests) <= stats.llm_calls == 20
    assert (stats.current, sum(stats.jobs.values())) == (28, 28)
    assert "calls=20" in attended(False).jobs.list(status="parked")[0].error


@pytest.mark.parametrize(
    "options",
    [
        {"llm": "gpt"},
        {"llm": "openai:"},
        {"llm": True},
        {"llm": "openai:small", "llm_url": "localhost"},
        {"llm_limit": -1},
        {"llm_limit": True},
        {"llm_limit": "calls=2,per=week"},
        {"llm_limit": 1.5},
        {"background": "no"},
    ],
)
def test_bad_options_are_refused(open_memory, options):
    with pytest.raises(InvalidInput):
        open_memory(**options)


@pytest.mark.parametrize(
    "reply",
    [f"Perhaps {GOOD}. No:\n{GOOD[:end]}" for end in (-1, -4, -12, 24)]
    + [f"<think>{GOOD}", f"{GOOD}</think>", f"<think>{GOOD}</think>"],
)
def test_a_draft_does_not_stand_in_for_a_reply_that_was_cut_off(reply):
    with pytest.raises(UnusableReply):
        parse(reply, Review)


def test_a_remark_after_the_reply_is_ignored():
    assert parse(f'{GOOD}\nIt has the form {{"records": [RECORD]}}.', Review).records[0].importance == 0.8


def test_null_stands_for_a_part_that_was_left_out():
    review = parse('{"records": [{"n": 1, "scope": null, "importance": 0.8, "facts": null}], "pairs": null}', Review)
    assert review == Review(records=[Filing(n=1, importance=0.8)])
    with pytest.raises(UnusableReply):
        parse('{"records": null}', Review)


@pytest.mark.parametrize("provider", ["openai"], indirect=True)
def test_an_error_sent_with_status_200_is_an_outage(provider, attended, clock):
    provider.replies = [provider.Raw(200, json.dumps({"error": {"message": FACT}}))]
    memory = attended(provider.llm())
    with pytest.warns(ReverieWarning, match="an error"):
        memory.remember(FACT, wait=True)
    [job] = memory.jobs.list()
    assert (job.status, job.attempts, job.due) == ("pending", 1, clock() + timedelta(seconds=5))
    assert "Quillfen" not in job.error
