"""Answering in words: `answer`."""

from reverie.cli import stdin
from reverie.cli.commands.recall import Question, Search
from reverie.cli.invocation import Invocation
from reverie.cli.options import Filters, RerankerName, reranker_choice
from reverie.cli.terminal import console, visible


def answer(
    run: Invocation, search: Search, filters: Filters, question: Question = None, reranker: RerankerName = None
) -> None:
    """Answer a question from memory, citing records, or say that it is not known.

    With no LLM, the answer is the best excerpts.
    """
    question, datasets = stdin.text(question, "question"), run.datasets or run.default_datasets
    with run.open_existing(reranker=reranker_choice(reranker)) as memory:
        result = memory.answer(question, datasets=datasets, **search.given(), **filters.given())
    run.show(result, lambda: console().print(visible(result.text, lines=True), soft_wrap=True))
