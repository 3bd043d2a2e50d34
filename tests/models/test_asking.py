"""The calls that ask an LLM at once: `answer`, `extract`, a deep recall and `improve`."""

from uuid import uuid4

import pytest

from reverie import ReverieWarning
from reverie.testing import ScriptedLLM

FACT, QUESTION = "The Quillfen kiln fires at 1200 degrees.", "At how many degrees does the Quillfen kiln fire?"
TEXT = "Hello! Mira Okafor joined in May. She maintains the exporter."


@pytest.fixture
def id(memory):
    return memory.remember_many([FACT, "The lift is slow.", "Lunch is at noon."])[0].id


def test_an_answer_cites_only_what_was_recalled(provider, attended, id):
    provider.replies = [{"known": True, "answer": "At 1200 degrees.", "ids": [str(uuid4()), id]}]
    answer = attended(provider.llm()).answer(QUESTION)
    assert (str(answer), answer.known, answer.citations) == (f"At 1200 degrees. [{id}]", True, [id])


def test_with_no_llm_the_answer_is_excerpts_and_says_so(memory, id):
    answer = memory.answer(QUESTION)
    assert (answer.llm, answer.citations[0]) == (None, id)
    assert str(answer).startswith("No LLM is set")
    assert FACT in str(answer)


@pytest.mark.parametrize("reply", [{"known": True, "answer": "900.", "ids": [str(uuid4())]}, "900.", TimeoutError()])
def test_an_answer_that_cites_nothing_real_gives_way_to_excerpts(attended, id, reply):
    with pytest.warns(ReverieWarning, match="excerpts"):
        answer = attended(ScriptedLLM(reply)).answer(QUESTION)
    assert (answer.llm, FACT in str(answer)) == (None, True)


def test_not_known_needs_no_call_at_low_confidence_and_the_model_may_say_it_too(attended, id):
    llm = ScriptedLLM({"known": False})
    memory = attended(llm)
    assert ("not known" in str(memory.answer("Who won the Zanzibar regatta?")), llm.prompts) == (True, [])
    assert ("not known" in str(memory.answer(QUESTION)), len(llm.prompts)) == (True, 1)


def test_a_store_opened_read_only_makes_no_call_that_it_could_not_count(attended, id):
    llm = ScriptedLLM({"known": False})
    with pytest.warns(ReverieWarning, match="read-only"):
        assert FACT in str(attended(llm, read_only=True).answer(QUESTION))
    assert not attended(llm).view(read_only=True).answer(QUESTION).known


def test_extract_drops_what_the_text_does_not_support(provider, attended):
    provider.replies = [{"facts": ["Mira Okafor maintains the exporter.", "Mira Okafor is the CEO."]}, {"facts": []}]
    memory = attended(provider.llm())
    assert memory.extract(TEXT) == ["Mira Okafor maintains the exporter."]
    assert memory.extract("Hello there!") == []


@pytest.mark.parametrize("reply", ['{"facts": ["Mira', {"facts": ["Pigs fly south."]}, TimeoutError()])
def test_extract_falls_back_on_the_rules_with_a_warning(attended, memory, reply):
    with pytest.warns(ReverieWarning, match="by rule"):
        assert attended(ScriptedLLM(reply)).extract(TEXT) == memory.extract(TEXT)


def test_no_credential_is_sent(attended):
    llm = ScriptedLLM({"facts": []})
    attended(llm).extract("The store is at postgresql://app:hunter22x@db.example/app now.")
    assert "hunter22x" not in llm.prompts[0].user


def test_only_a_deep_recall_asks_for_the_question_to_be_split(attended, id):
    llm = ScriptedLLM({"questions": ["How hot is the kiln?", "Unrelated nonsense"]})
    memory = attended(llm)
    memory.recall("Who won the Zanzibar regatta?")
    assert llm.prompts == []
    assert memory.recall(QUESTION, depth="deep")[0].id == id
    assert [prompt.task for prompt in llm.prompts] == ["split"]


def test_improve_keeps_a_summary_only_if_the_notes_support_it(attended, memory):
    notes = [f"The kiln {verb}." for verb in ("arrived", "cracked", "was repaired", "fired pots", "cooled")]
    memory.remember_many(notes, kind="message")
    llm = ScriptedLLM(
        {"summary": "The kiln arrived, cracked and was repaired."}, {"summary": "Ben sold the kiln for 90."}
    )
    writer = attended(llm)
    writer.improve()
    writer.improve()
    assert [record.text for record in memory.list(kinds=["summary"])] == ["The kiln arrived, cracked and was repaired."]
    memory.remember("The kiln was moved.", kind="message")
    with pytest.warns(ReverieWarning, match="excerpts"):
        writer.improve()
    assert all("Ben" not in record.text for record in memory.list(kinds=["summary"]))


def test_no_credential_in_a_question_is_sent(attended, id):
    llm = ScriptedLLM({"known": False})
    attended(llm).answer(f"{QUESTION} See redis://kiln:hunter22x@quillfen")
    assert "hunter22x" not in llm.prompts[0].user


def test_an_answer_may_speak_of_reasoning_tags(attended, id):
    text = "At 1200 degrees, it says between <think> and </think>."
    llm = ScriptedLLM({"known": True, "answer": text, "ids": [id]})
    assert str(attended(llm).answer(QUESTION)) == f"{text} [{id}]"
