"""Commands that search memory: `recall`, `diagnose`, `answer` and `feedback`."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from reverie import Diagnosis, Found
from reverie._types.files import open_file, text_lines
from reverie.cli.display import print_fields, print_records
from reverie.cli.invocation import Invocation
from reverie.cli.options import DEPTH_HELP, AsContext, Filters, OptionGroup, Reranker, UsageError, panel_option
from reverie.cli.terminal import count_of, echo, fields_of, notify, print_text, read_text

Question = Annotated[str | None, Argument(metavar="QUESTION", help="The question. Default: standard input.")]

_MAX_TOKENS = 1000
_search = partial(panel_option, "Search options")


@dataclass
class Search(OptionGroup):
    limit: Annotated[int | None, _search("--limit -n", "N", "Find at most this many records. Default: 10.")] = None
    session: Annotated[str | None, _search("--session", "NAME", "Search this session's notes too.")] = None
    as_of: Annotated[str | None, _search("--as-of", "TIME", "Search what was true at this time.")] = None
    now: Annotated[str | None, _search("--now", "TIME", "When the question is asked. This hides no records.")] = None
    depth: Annotated[Literal["fast", "auto", "deep"], _search("--depth", "DEPTH", DEPTH_HELP)] = "auto"
    lens: Annotated[
        str | None, _search("--lens", "NAME", "How to weigh matches: default, relevance, planner or executor.")
    ] = None
    method: Annotated[
        Literal["hybrid", "keywords", "vectors"], _search("--method", "METHOD", "hybrid, or only keywords or vectors.")
    ] = "hybrid"


def recall_keywords(cli: Invocation, search: Search, filters: Filters) -> dict[str, Any]:
    return {"datasets": cli.datasets or cli.default_datasets, **search.keywords(), **filters.keywords()}


def recall(
    cli: Invocation,
    search: Search,
    filters: Filters,
    question: Question = None,
    reranker: Reranker = None,
    explain: Annotated[bool, Option("--explain", help="Show what each signal added to a score.")] = False,
    as_context: AsContext = False,
    max_tokens: Annotated[
        int | None, Option(metavar="N", min=0, help=f"The size limit of --context. Default: {_MAX_TOKENS}.")
    ] = None,
) -> None:
    """Find the records that are relevant to a question.

    It also prints a confidence, and the parts of the question that no record supports. Repeat --dataset to rank several
    datasets together.
    """
    if max_tokens is not None and not as_context:
        raise UsageError("--max-tokens is the budget of --context, which was not given")
    if as_context and explain:
        raise UsageError("give --context or --explain, not both")
    question = read_text(question, "question")
    with cli.open_existing(reranker=reranker) as memory:
        found = memory.recall(question, **recall_keywords(cli, search, filters))
    if as_context:
        text = found.context(_MAX_TOKENS if max_tokens is None else max_tokens)
        cli.show(fields_of(found) | {"context": text}, lambda: print_text(text))
    else:
        cli.show(found, lambda: _print_found(found, explain))


def _print_found(found: Found, explain: bool) -> None:
    gaps = f"; nothing supports: {', '.join(found.gaps)}" if found.gaps else ""
    if print_records(found, numbered=True, explain=explain):
        echo((f"confidence {found.confidence:.2f}{gaps}", "dim"))
    else:
        notify("note", f"nothing was found{gaps}")


def diagnose(
    cli: Invocation,
    search: Search,
    filters: Filters,
    expect: Annotated[str, Option(metavar="TEXT", help="The fact that you expected, or its record's id.")],
    question: Question = None,
    reranker: Reranker = None,
    max_tokens: Annotated[
        int | None, Option(metavar="N", min=0, help="Check that the fact fits a context this size.")
    ] = None,
    prompt: Annotated[
        str | None, Option("--context", metavar="TEXT", help="The prompt that the model was given.")
    ] = None,
    context_file: Annotated[Path | None, Option(metavar="FILE", help="Read that prompt from a file.")] = None,
    response: Annotated[str | None, Option(metavar="TEXT", help="What the model answered.")] = None,
) -> None:
    """Explain why a recall missed a fact that you expected, and what to change.

    Give the same options as the recall had. The store is not changed.
    """
    if context_file:
        if prompt is not None:
            raise UsageError("give --context or --context-file, not both")
        with open_file(context_file) as stream:
            prompt = "".join(text_lines(stream, str(context_file)))
    question, options = read_text(question, "question"), recall_keywords(cli, search, filters)
    with cli.open_existing(reranker=reranker) as memory:
        diagnosis = memory.diagnose(
            question, expect=expect, context=prompt, response=response, max_tokens=max_tokens, **options
        )
    cli.show(diagnosis, lambda: _print_diagnosis(diagnosis))


def _print_diagnosis(diagnosis: Diagnosis) -> None:
    print_fields({"stage": diagnosis.stage, "why": diagnosis.explanation, "advice": diagnosis.advice})
    if diagnosis.record:
        echo()
        print_records([diagnosis.record], explain=True)
    if diagnosis.stage == "outranked" and diagnosis.outranked_by:
        echo()
        echo(("Outranked by:", "bold"))
        print_records(diagnosis.outranked_by, numbered=True, explain=True)


def answer(
    cli: Invocation, search: Search, filters: Filters, question: Question = None, reranker: Reranker = None
) -> None:
    """Answer a question from memory and cite the records, or say that the answer is not known.

    Without an LLM, the answer is the best excerpts.
    """
    question = read_text(question, "question")
    with cli.open_existing(reranker=reranker) as memory:
        result = memory.answer(question, **recall_keywords(cli, search, filters))
    cli.show(result, lambda: print_text(result.text))


def feedback(
    cli: Invocation,
    ids: Annotated[list[str], Argument(metavar="ID...", help="The ids of the records.")],
    unhelpful: Annotated[bool, Option("--unhelpful", help="Vote against them instead.")] = False,
    clear: Annotated[bool, Option("--clear", help="Remove all their votes.")] = False,
) -> None:
    """Vote for records as helpful, so that they rank a little higher.

    An --unhelpful vote cancels one helpful vote.
    """
    if unhelpful and clear:
        raise UsageError("give --unhelpful or --clear, not both")
    with cli.open_existing() as memory:
        count = cli.view(memory, use_default=False).feedback(ids, helpful=None if clear else not unhelpful)
    verb = "cleared the votes on" if clear else "voted against" if unhelpful else "voted for"
    cli.show_line(count, f"{verb} {count_of(count, 'record')}")
