"""Commands that give text for a prompt: `profile` and `context`."""

from typing import Annotated

from typer import Option

from reverie import PersonProfile
from reverie.cli.commands.recall import Question, Search, recall_keywords
from reverie.cli.display import print_table
from reverie.cli.invocation import Invocation
from reverie.cli.options import Filters, Reranker
from reverie.cli.terminal import count_of, notify, print_text, read_text

Speaker = Annotated[str | None, Option(metavar="NAME", help="Whose profile. Default: the person in the chat.")]
MaxTokens = Annotated[int, Option(metavar="N", min=0, help="The size limit of the text.")]


def profile(
    cli: Invocation,
    speaker: Speaker = None,
    scope: Annotated[str | None, Option(metavar="PATH", help="Use only what was said in or below this scope.")] = None,
    as_of: Annotated[str | None, Option(metavar="TIME", help="Give the profile as it was at this time.")] = None,
    max_tokens: MaxTokens = 500,
    ids: Annotated[bool, Option("--ids", help="List the entries with their ids, for update and forget.")] = False,
) -> None:
    """Show who a person is now: their current facts by topic, and their standing instructions."""
    with cli.open_existing() as memory:
        found = cli.view(memory).profile(speaker=speaker, scope=scope, as_of=as_of, max_tokens=max_tokens)
    cli.show(found, lambda: _print_profile(found, ids))


def _print_profile(found: PersonProfile, ids: bool) -> None:
    if not found.text:
        notify("note", "nothing is known of this person, or nothing fits the limit")
    elif ids:
        entries = *found.facts, *found.instructions
        print_table(
            ("id", "topic", "said", "text"), [(one.id, one.topic, str(one.at.date()), one.text) for one in entries]
        )
    else:
        print_text(found.text)
    if found.pending:
        notify("note", f"still unread: {count_of(found.pending, 'message')}; `reverie flush` reads them")


def context(
    cli: Invocation,
    search: Search,
    filters: Filters,
    question: Question = None,
    speaker: Speaker = None,
    max_tokens: MaxTokens = 1500,
    reranker: Reranker = None,
) -> None:
    """Print the text to put in a prompt: the speaker's profile, and then what is relevant to the question.

    Without --limit, it shows as many records as fit.
    """
    question, options = read_text(question, "question"), recall_keywords(cli, search, filters)
    with cli.open_existing(reranker=reranker) as memory:
        text = memory.context(question, speaker=speaker, max_tokens=max_tokens, **options)
    cli.show(text, lambda: print_text(text))
