"""The library's keywords as options. A field has the name of its keyword."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, get_args

from typer import Argument, Option

from reverie._types.records import Kind, Origin
from reverie.cli.groups import OptionGroup
from reverie.cli.parsing import json_object, time_or_duration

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
