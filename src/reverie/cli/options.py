"""The library's keywords as options. A field has the name of its keyword.

Options that several commands share, declared once as a dataclass and received as one value.

Values that are typed as text: durations, times and JSON objects.
"""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Annotated, Any, Literal, Self, get_args

import typer
from typer import Argument, Option

from reverie._types import validation as v
from reverie._types.files import json_value
from reverie._types.records import Kind, Origin


@dataclass
class OptionGroup:
    """Each field of a subclass is a Typer option."""

    @classmethod
    def parsed(cls, context: typer.Context, values: dict[str, Any]) -> Self:
        return cls(**values)

    def given(self) -> dict[str, Any]:
        """The options that were given, as the library's keywords."""
        return {name: value for name, value in vars(self).items() if value is not None}


def spread(command: Callable[..., None]) -> Callable[..., None]:
    """The command as Typer needs it, with each `OptionGroup` parameter replaced by the group's fields."""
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

    @functools.wraps(command)
    def call(context: typer.Context, **values: Any) -> None:
        built = {
            name: group.parsed(context, {field: values.pop(field) for field in inspect.signature(group).parameters})
            for name, group in groups.items()
        }
        command(**built, **values)

    parameters = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in own + shared]
    vars(call)["__signature__"] = inspect.Signature(parameters)
    call.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return call


class UsageError(typer.TyperException):
    """The options do not make sense together."""

    exit_code = 2


def duration(text: str) -> timedelta:
    try:
        return v.duration(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def time_or_duration(text: str) -> datetime | timedelta:
    if v.DURATION.fullmatch(text):
        return duration(text)
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        raise typer.BadParameter(f"{text!r} is neither an ISO 8601 time such as 2031-03-02 nor {v.DURATIONS}") from None


def json_object(text: str) -> dict[str, Any]:
    example = """write a JSON object, such as '{"team": "billing"}'"""
    try:
        value = json_value(text)
    except ValueError as error:
        raise typer.BadParameter(f"{error}; {example}") from None
    if not isinstance(value, dict):
        raise typer.BadParameter(example)
    return value


RecordId = Annotated[str, Argument(metavar="ID", help="A record's id.")]
Depth = Annotated[
    Literal["fast", "auto", "deep"],
    Option("--depth", metavar="DEPTH", help="fast is one pass, deep looks further, and auto does so when unsure."),
]
RerankerName = Annotated[
    str | None,
    Option("--reranker", metavar="MODEL", help="A deep recall's cross-encoder, or off. Default: REVERIE_RERANKER."),
]

_KINDS = ", ".join(get_args(Kind))


def reranker_choice(name: str | None) -> str | Literal[False] | None:
    return False if name == "off" else name


def _detail(name: str, metavar: str | None, help: str, **more: Any) -> Any:
    return Option(name, metavar=metavar, help=help, rich_help_panel="Details", **more)


def _filter(name: str, metavar: str, help: str, **more: Any) -> Any:
    return Option(name, metavar=metavar, help=help, rich_help_panel="Filters", **more)


@dataclass
class Details(OptionGroup):
    scope: Annotated[str | None, _detail("--scope", "PATH", "Where it belongs, such as /infra/database.")] = None
    kind: Annotated[Kind | None, _detail("--kind", "KIND", f"One of {_KINDS}.")] = None
    at: Annotated[str | None, _detail("--at", "TIME", "When it was said or became true.")] = None
    expires: Annotated[
        object, _detail("--expires", "WHEN", "When it stops being true: a time or a span.", parser=time_or_duration)
    ] = None
    source: Annotated[str | None, _detail("--source", "TEXT", "Where it came from.")] = None
    origin: Annotated[Origin | None, _detail("--origin", "ORIGIN", f"Who says so: {', '.join(get_args(Origin))}.")] = (
        None
    )
    confidence: Annotated[float | None, _detail("--confidence", "0..1", "How sure it is.")] = None
    importance: Annotated[float | None, _detail("--importance", "0..1", "How much it matters.")] = None
    categories: Annotated[list[str] | None, _detail("--category", "NAME", "A category. Repeat it for more.")] = None
    metadata: Annotated[object, _detail("--metadata", "JSON", "Your own data, as an object.", parser=json_object)] = (
        None
    )
    speaker: Annotated[str | None, _detail("--speaker", "NAME", "Who said it.")] = None
    thread: Annotated[str | None, _detail("--thread", "NAME", "The conversation or document it is part of.")] = None
    title: Annotated[str | None, _detail("--title", "TEXT", "Its title.")] = None
    verified: Annotated[bool | None, _detail("--verified/--unverified", None, "Whether it was checked.")] = None
    private: Annotated[bool | None, _detail("--private/--shared", None, "Whether only its author sees it.")] = None
    pinned: Annotated[bool | None, _detail("--pinned/--unpinned", None, "Whether it is pinned.")] = None


@dataclass
class Filters(OptionGroup):
    scope: Annotated[str | None, _filter("--scope", "PATH", "Only this scope and those below it.")] = None
    kinds: Annotated[list[str] | None, _filter("--kind", "KIND", "Only this kind. Repeat it to allow more.")] = None
    categories: Annotated[
        list[str] | None, _filter("--category", "NAME", "Only this category. Repeat it to allow more.")
    ] = None
    where: Annotated[
        object,
        _filter(
            "--where", "JSON", """Only this metadata, such as '{"ticket.cost": {"$gt": 5}}'.""", parser=json_object
        ),
    ] = None
    since: Annotated[str | None, _filter("--since", "TIME", "Only what is dated at or after this time.")] = None
    before: Annotated[str | None, _filter("--before", "TIME", "Only what is dated before this time.")] = None
