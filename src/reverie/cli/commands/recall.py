"""Searching, and finding out why a search failed: `recall` and `diagnose`.

Answering in words: `answer`.

Voting on results: `feedback`.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from reverie import Diagnosis, Found
from reverie._types.files import open_file, text_lines
from reverie._types.records import PRESETS
from reverie.cli import display, terminal
from reverie.cli.invocation import Invocation
from reverie.cli.options import Depth, Filters, OptionGroup, RerankerName, UsageError, reranker_choice
from reverie.cli.terminal import console, counted, notice, say, visible

Question = Annotated[str | None, Argument(metavar="QUESTION", help="What you want to know. Default: standard input.")]

_MAX_TOKENS = 1000


@dataclass
class Search(OptionGroup):
    limit: Annotated[int, Option("--limit", "-n", metavar="N", help="The most results to show.")] = 10
    session: Annotated[str | None, Option("--session", metavar="NAME", help="Search this session's notes too.")] = None
    as_of: Annotated[str | None, Option("--as-of", metavar="TIME", help="Search what held at this time.")] = None
    now: Annotated[
        str | None, Option("--now", metavar="TIME", help="When the question is asked. It hides nothing.")
    ] = None
    depth: Depth = "auto"
    lens: Annotated[str | None, Option("--lens", metavar="NAME", help=f"A preset: {', '.join(PRESETS)}.")] = None
    method: Annotated[
        Literal["hybrid", "keywords", "vectors"],
        Option("--method", metavar="METHOD", help="hybrid, or one signal alone: keywords or vectors."),
    ] = "hybrid"


def _options(run: Invocation, search: Search, filters: Filters) -> dict[str, Any]:
    return {"datasets": run.datasets or run.default_datasets, **search.given(), **filters.given()}


def recall(
    run: Invocation,
    search: Search,
    filters: Filters,
    question: Question = None,
    reranker: RerankerName = None,
    explain: Annotated[bool, Option("--explain", help="Show what each signal added to a score.")] = False,
    as_context: Annotated[bool, Option("--context", help="Print text for a prompt instead of a list.")] = False,
    max_tokens: Annotated[
        int | None, Option(metavar="N", min=0, help=f"The budget of --context. Default: {_MAX_TOKENS}.")
    ] = None,
) -> None:
    """Find what bears on a question, with a confidence and the parts of the question that nothing supports.

    Repeat --dataset to rank several datasets together.
    """
    if max_tokens is not None and not as_context:
        raise UsageError("--max-tokens is the budget of --context, which was not given")
    if as_context and explain:
        raise UsageError("give --context or --explain, not both")
    question = terminal.text(question, "question")
    with run.open_existing(reranker=reranker_choice(reranker)) as memory:
        found = memory.recall(question, **_options(run, search, filters))
    if as_context:
        text = found.context(_MAX_TOKENS if max_tokens is None else max_tokens)
        result = {name: getattr(found, name) for name in Found.__dataclass_fields__} | {"context": text}
        run.show(result, lambda: console().print(visible(text, lines=True), soft_wrap=True))
    else:
        run.show(found, lambda: _show_found(found, explain))


def _show_found(found: Found, explain: bool) -> None:
    gaps = f"; nothing supports: {', '.join(found.gaps)}" if found.gaps else ""
    if display.records(found, numbered=True, explain=explain):
        say((f"confidence {found.confidence:.2f}{gaps}", "dim"))
    else:
        notice("note", f"nothing was found{gaps}")


def diagnose(
    run: Invocation,
    search: Search,
    filters: Filters,
    expect: Annotated[str, Option(metavar="TEXT", help="The fact that you expected, or its record's id.")],
    question: Question = None,
    reranker: RerankerName = None,
    max_tokens: Annotated[
        int | None, Option(metavar="N", min=0, help="Check that it fits a context of this budget.")
    ] = None,
    prompt: Annotated[
        str | None, Option("--context", metavar="TEXT", help="The prompt that the model was given.")
    ] = None,
    context_file: Annotated[Path | None, Option(metavar="FILE", help="Read that prompt from a file.")] = None,
    response: Annotated[str | None, Option(metavar="TEXT", help="What the model answered.")] = None,
) -> None:
    """Say at which stage an expected fact is lost, and what to change.

    Give the options of the recall that missed it. Nothing in the store is changed.
    """
    if context_file:
        if prompt is not None:
            raise UsageError("give --context or --context-file, not both")
        with open_file(context_file) as stream:
            prompt = "".join(text_lines(stream, str(context_file)))
    question, options = terminal.text(question, "question"), _options(run, search, filters)
    with run.open_existing(reranker=reranker_choice(reranker)) as memory:
        diagnosis = memory.diagnose(
            question, expect=expect, context=prompt, response=response, max_tokens=max_tokens, **options
        )
    run.show(diagnosis, lambda: _show_diagnosis(diagnosis))


def _show_diagnosis(diagnosis: Diagnosis) -> None:
    display.fields({"stage": diagnosis.stage, "why": diagnosis.explanation, "advice": diagnosis.advice})
    if diagnosis.record:
        say()
        display.records([diagnosis.record], explain=True)
    if diagnosis.stage == "outranked" and diagnosis.outranked_by:
        say()
        say(("Outranked by:", "bold"))
        display.records(diagnosis.outranked_by, numbered=True, explain=True)


def answer(
    run: Invocation, search: Search, filters: Filters, question: Question = None, reranker: RerankerName = None
) -> None:
    """Answer a question from memory, citing records, or say that it is not known.

    With no LLM, the answer is the best excerpts.
    """
    question, datasets = terminal.text(question, "question"), run.datasets or run.default_datasets
    with run.open_existing(reranker=reranker_choice(reranker)) as memory:
        result = memory.answer(question, datasets=datasets, **search.given(), **filters.given())
    run.show(result, lambda: console().print(visible(result.text, lines=True), soft_wrap=True))


def feedback(
    run: Invocation,
    ids: Annotated[list[str], Argument(metavar="ID...", help="The ids of the records.")],
    unhelpful: Annotated[bool, Option("--unhelpful", help="Vote against them. It undoes one helpful vote.")] = False,
    clear: Annotated[bool, Option("--clear", help="Remove all their votes.")] = False,
) -> None:
    """Say that records were helpful, so that they rank a little higher."""
    if unhelpful and clear:
        raise UsageError("give --unhelpful or --clear, not both")
    with run.open_existing() as memory:
        count = run.narrowed(memory, use_default=False).feedback(ids, helpful=None if clear else not unhelpful)
    verb = "cleared the votes on" if clear else "voted against" if unhelpful else "voted for"
    run.show(count, lambda: say(f"{verb} {counted(count, 'record')}"))
