"""An LLM's reading of a question that has several parts."""

from reverie._asking import Asker, fall_back
from reverie._models.llm.tasks import SPLIT, quoted
from reverie._recall.question import Question
from reverie._text.redaction.redact import redact
from reverie._text.terms import terms
from reverie.errors import ModelError

_MOST_PARTS, _LONGEST_PART, _READ_LENGTH, _REPLY_TOKENS = 4, 300, 2_000, 200


def split(llm: Asker, question: Question) -> list[str]:
    """Those of its parts that share a word with the question, or else the question's own clauses."""
    try:
        reply = llm.ask(SPLIT, quoted(("Question:", redact(question.text)[0][:_READ_LENGTH])), _REPLY_TOKENS)
    except ModelError as error:
        fall_back(error, "the question was split by rule")
        return question.parts()
    parts = [part for part in reply.questions if len(part) <= _LONGEST_PART and terms(part).keys() & question.words]
    return list(dict.fromkeys(parts))[:_MOST_PARTS] or question.parts()
