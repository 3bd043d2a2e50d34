import json
import re

import pytest

from reverie import Memory, ModelError
from reverie.evals.retrieval import evaluate
from reverie.evals.sets import read_set
from reverie.evals.shares import Share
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


def answered(tmp_path, llm):
    (tmp_path / "set.jsonl").write_text(json.dumps(STORE))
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
