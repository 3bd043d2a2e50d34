import json
import re

import pytest

from reverie import Memory, ModelError, ReverieWarning
from reverie.evals._figures import Share
from reverie.evals.retrieval import evaluate
from reverie.evals.sets import read_set
from reverie.llms import LLMUnavailable
from reverie.testing import ScriptedLLM

KEY = "Who has the spare key?"
STORE = {
    "items": [{"id": 1, "kind": "passage", "text": "Marta has the spare key."}],
    "questions": [
        {"text": KEY, "group": "right", "evidence": [1], "answer": "MARTA"},
        {"text": KEY, "group": "wrong", "evidence": [1], "answer": "OLEK"},
        {"text": KEY, "evidence": [1]},
        {"text": "How do volcanoes form?", "evidence": []},
    ],
}


def answered(tmp_path, llm, store=STORE):
    (tmp_path / "set.jsonl").write_text(json.dumps(store))
    with Memory(tmp_path / "eval.db", embedder="hash", llm=llm, background=False) as memory:
        return evaluate(memory, read_set(tmp_path / "set.jsonl"), answers=True).answers


def model(answer="Marta", judge=lambda case: {"correct": case["reference"].title() in case["answer"]}):
    def reply(prompt):
        if "You mark an answer" in prompt.system:
            return judge(json.loads(prompt.user))
        if "You answer a question" in prompt.system:
            return answer and {"known": True, "answer": answer, "ids": re.findall(r"\[([0-9a-f-]{36})\]", prompt.user)}
        return {"records": []}

    return ScriptedLLM(reply)


def test_answers_are_judged_by_a_reference_that_only_the_judge_sees(tmp_path):
    llm = model()
    answers = answered(tmp_path, llm)
    assert answers.by_group == {"right": Share(1, 1, 1), "wrong": Share(0, 1, 0)}
    assert (answers.correct, answers.declined, answers.unjudged) == (Share(1, 2, 0.5), Share(1, 1, 1), 1)
    assert ["You mark" in prompt.system for prompt in llm.prompts if "OLEK" in prompt.user] == [True]


@pytest.mark.parametrize("failure", [{"answer": ""}, {"judge": lambda _: "Perhaps."}])
def test_an_llm_that_fails_gives_no_figures(tmp_path, failure):
    with pytest.raises(ModelError):
        answered(tmp_path, model(**failure))


def test_one_unusable_reply_counts_as_wrong_and_the_rest_are_scored(tmp_path):
    llm = model(judge=lambda case: "Perhaps." if case["reference"] == "OLEK" else {"correct": True})
    with pytest.warns(ReverieWarning, match="failed on 1 of the questions.*no JSON"):
        answers = answered(tmp_path, llm)
    assert (answers.correct, answers.failed) == (Share(1, 2, 0.5), 1)


def test_a_long_row_of_failures_ends_the_run_early(tmp_path):
    llm = model(answer="")
    with pytest.raises(ModelError):
        answered(tmp_path, llm, STORE | {"questions": STORE["questions"][:1] * 30})
    assert [prompt.task for prompt in llm.prompts].count("answer") == 10


def busy(task, times):
    inner, left = model(), iter(range(times))

    def reply(prompt):
        if prompt.task == task and next(left, None) is not None:
            raise LLMUnavailable("HTTP 429", retry_after=0)
        return inner.complete(prompt)

    return ScriptedLLM(reply)


@pytest.mark.parametrize("task", ["answer", "complete"])
def test_a_busy_llm_is_waited_for_but_not_for_ever(tmp_path, task):
    with pytest.warns(ReverieWarning, match="HTTP 429; trying again"):
        answers = answered(tmp_path, busy(task, 3))
    assert (answers.correct, answers.failed) == (Share(1, 2, 0.5), 0)
    with pytest.warns(ReverieWarning), pytest.raises(ModelError, match="HTTP 429"):
        answered(tmp_path, busy(task, 4))
