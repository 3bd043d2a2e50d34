"""Shared options, the groups of options that describe or select records, and the parsers of their values."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial, wraps
from typing import Annotated, Any, Self, get_args

import typer
from typer import Argument, Option

from reverie import Kind, Origin
from reverie._types import validation as v
from reverie._types.files import parse_json

DEPTH_HELP = "fast searches once, deep searches further and reranks, and auto goes deep when confidence is low."
_RERANKER_HELP = "The cross-encoder for a deep recall, or off. Default: REVERIE_RERANKER."

RecordId = Annotated[str, Argument(metavar="ID", help="A record's id.")]
Limit = Annotated[int, Option("--limit", "-n", metavar="N", help="Show at most this many.")]
Scope = Annotated[str | None, Option(metavar="PATH", help="Only this scope and those below it.")]
Session = Annotated[str | None, Option(metavar="NAME", help="Use this session instead of a dataset.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the file if it exists.")]
Yes = Annotated[bool, Option("--yes", "-y", help="Do not ask for confirmation.")]
AsContext = Annotated[bool, Option("--context", help="Print text for a prompt instead of a list.")]


class UsageError(typer.TyperException):
    """The command was given wrong or conflicting options."""

    exit_code = 2


@dataclass
class OptionGroup:
    """A set of options that a command receives as one parameter. Each field of a subclass is a Typer option."""

    @classmethod
    def from_values(cls, context: typer.Context, values: dict[str, Any]) -> Self:
        return cls(**values)

    def keywords(self) -> dict[str, Any]:
        """Return the options that were given, as keywords for the library. Fields are named after its keywords."""
        return without_none(**vars(self))


def expand_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap `command` so that Typer sees the fields of each `OptionGroup` parameter as separate parameters."""
    own = [inspect.Parameter("context", inspect.Parameter.KEYWORD_ONLY, annotation=typer.Context)]
    shared: list[inspect.Parameter] = []
    groups: dict[str, type[OptionGroup]] = {}
    for name, parameter in inspect.signature(command).parameters.items():
        if inspect.isclass(parameter.annotation) and issubclass(parameter.annotation, OptionGroup):
            groups[name] = parameter.annotation
            # The first group is the most general, so it goes last in the help.
            shared[:0] = inspect.signature(parameter.annotation).parameters.values()
        else:
            own.append(parameter)

    @wraps(command)
    def call(context: typer.Context, **values: Any) -> None:
        for name, group in groups.items():
            fields = {field: values.pop(field) for field in inspect.signature(group).parameters}
            values[name] = group.from_values(context, fields)
        command(**values)

    parameters = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in own + shared]
    vars(call)["__signature__"] = inspect.Signature(parameters)
    call.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return call


def panel_option(panel: str, flags: str, metavar: str | None, help: str, **more: Any) -> Any:
    """Return a Typer option that `--help` lists under the heading `panel`. Spaces separate several `flags`."""
    return Option(*flags.split(), metavar=metavar, help=help, rich_help_panel=panel, **more)


def without_none(**keywords: Any) -> dict[str, Any]:
    """Return the keywords that are not None, since the library refuses None for some, such as erasure selectors."""
    return {name: value for name, value in keywords.items() if value is not None}


def parse_duration(text: str) -> timedelta:
    try:
        return v.duration(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def parse_when(text: str) -> datetime | timedelta:
    """Parse an ISO 8601 time, or a duration such as 30d."""
    if v.DURATION.fullmatch(text):
        return parse_duration(text)
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        raise typer.BadParameter(f"{text!r} is neither an ISO 8601 time such as 2031-03-02 nor {v.DURATIONS}") from None


def parse_object(text: str) -> dict[str, Any]:
    example = """write a JSON object, such as '{"team": "billing"}'"""
    try:
        value = parse_json(text)
    except ValueError as error:
        raise typer.BadParameter(f"{error}; {example}") from None
    if not isinstance(value, dict):
        raise typer.BadParameter(example)
    return value


def _parse_reranker(name: str) -> str | bool:
    return False if name == "off" else name


Reranker = Annotated[object, Option(metavar="MODEL", help=_RERANKER_HELP, parser=_parse_reranker)]
_detail = partial(panel_option, "Record details")
_filter = partial(panel_option, "Filters")
_selector = partial(panel_option, "Selectors")
_KINDS, _ORIGINS = ", ".join(get_args(Kind)), ", ".join(get_args(Origin))


@dataclass
class Details(OptionGroup):
    """The fields that can be set on any record that is written."""

    scope: Annotated[str | None, _detail("--scope", "PATH", "Its scope, such as /infra/database.")] = None
    source: Annotated[str | None, _detail("--source", "TEXT", "Where it came from.")] = None
    title: Annotated[str | None, _detail("--title", "TEXT", "Its title.")] = None
    at: Annotated[str | None, _detail("--at", "TIME", "When it was said or became true.")] = None
    expires: Annotated[object, _detail("--expires", "WHEN", "When it stops being true.", parser=parse_when)] = None
    origin: Annotated[Origin | None, _detail("--origin", "ORIGIN", f"The kind of source: {_ORIGINS}.")] = None
    confidence: Annotated[float | None, _detail("--confidence", "0..1", "How likely it is to be true.")] = None
    importance: Annotated[float | None, _detail("--importance", "0..1", "How much it matters.")] = None
    categories: Annotated[list[str] | None, _detail("--category", "NAME", "A category. Can be repeated.")] = None
    metadata: Annotated[object, _detail("--metadata", "JSON", "An object of your own.", parser=parse_object)] = None
    verified: Annotated[bool | None, _detail("--verified/--unverified", None, "Whether it was checked.")] = None
    private: Annotated[bool | None, _detail("--private/--shared", None, "Whether only its author sees it.")] = None
    pinned: Annotated[bool | None, _detail("--pinned/--unpinned", None, "Whether briefings always include it.")] = None


@dataclass
class NoteDetails(Details):
    """The options of `remember` and `update`: those of `Details`, plus --kind, --speaker and --thread."""

    kind: Annotated[Kind | None, _detail("--kind", "KIND", f"One of {_KINDS}.")] = None
    speaker: Annotated[str | None, _detail("--speaker", "NAME", "Who said it.")] = None
    thread: Annotated[str | None, _detail("--thread", "NAME", "The conversation or document it is part of.")] = None


@dataclass
class Filters(OptionGroup):
    scope: Annotated[str | None, _filter("--scope", "PATH", "Only this scope and those below it.")] = None
    kinds: Annotated[list[str] | None, _filter("--kind", "KIND", "Only this kind. Can be repeated.")] = None
    categories: Annotated[list[str] | None, _filter("--category", "NAME", "Only this category. Can be repeated.")] = (
        None
    )
    where: Annotated[
        object,
        _filter("--where", "JSON", """Only this metadata, such as '{"cost": {"$gt": 5}}'.""", parser=parse_object),
    ] = None
    since: Annotated[str | None, _filter("--since", "TIME", "Only records dated at or after this time.")] = None
    before: Annotated[str | None, _filter("--before", "TIME", "Only records dated before this time.")] = None


@dataclass
class Selectors(OptionGroup):
    scope: Annotated[str | None, _selector("--scope", "PATH", "This scope and those below it.")] = None
    session: Annotated[str | None, _selector("--session", "NAME", "This session.")] = None
    key: Annotated[str | None, _selector("--key", "NAME", "Every version under this key.")] = None
    source: Annotated[str | None, _selector("--source", "TEXT", "Records from this source, file or folder.")] = None
    categories: Annotated[list[str] | None, _selector("--category", "NAME", "This category. Can be repeated.")] = None
    older_than: Annotated[
        object,
        _selector("--older-than", "WHEN", "Records last stated before a time, or a span ago.", parser=parse_when),
    ] = None
    # `--user` says who is acting, so it must never select what is erased.
    of_user: Annotated[str | None, _selector("--of-user", "NAME", "Everything that this user wrote or owns.")] = None
    everything: Annotated[bool | None, _selector("--everything", None, "All your own datasets and sessions.")] = None
