"""The options that every command takes, before or after its name, and the store that they open."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, Self

import typer
from typer import Option

from reverie import Memory, StoreError
from reverie._types.urls import locate, server_url
from reverie.cli import terminal
from reverie.cli.options import OptionGroup, UsageError, duration

PANEL = "Options of every command"


def _option(name: str, help: str, **more: Any) -> Any:
    return Option(name, help=help, rich_help_panel=PANEL, **more)


@dataclass
class Invocation(OptionGroup):
    """`datasets` holds what was given after the command's name, and `default_datasets` what was given before it."""

    url: Annotated[
        str | None,
        _option("--url", "The store or server. Default: REVERIE_URL, or this project's, or else yours.", metavar="URL"),
    ] = field(default=None, repr=False)
    api_key: Annotated[str | None, _option("--api-key", "A server's key. Default: REVERIE_API_KEY.", metavar="KEY")] = (
        field(default=None, repr=False)
    )
    datasets: Annotated[
        list[str] | None, _option("--dataset", "The dataset. Default: main. recall takes several.", metavar="NAME")
    ] = None
    user: Annotated[
        str | None, _option("--user", "Act as this user. Default: admin, or the user of the API key.", metavar="NAME")
    ] = None
    embedder: Annotated[
        str | None,
        _option("--embedder", "The embedding model. Default: REVERIE_EMBEDDER, or else the store's.", metavar="MODEL"),
    ] = None
    llm: Annotated[
        str | None, _option("--llm", "openai:MODEL, anthropic:MODEL or off. Default: REVERIE_LLM.", metavar="MODEL")
    ] = None
    llm_limit: Annotated[
        str | None, _option("--llm-limit", "Set the store's cap, such as calls=200,per=day.", metavar="LIMIT")
    ] = None
    read_only: Annotated[bool, _option("--read-only", "Refuse to change the store.")] = False
    session_idle: Annotated[
        object,
        _option(
            "--session-idle",
            "How long an idle session lasts. Default: for ever with a history, else 7d.",
            metavar="SPAN",
            parser=duration,
        ),
    ] = None
    json: Annotated[bool, _option("--json", "Print the result as JSON.")] = False
    default_datasets: list[str] | None = field(default=None, init=False)

    @classmethod
    def parsed(cls, context: typer.Context, values: dict[str, Any]) -> Self:
        """Join these options to the ones that came before the command's name."""
        earlier: Invocation = context.obj or cls()
        for name in values.keys() - {"datasets"}:
            before = getattr(earlier, name)
            if values[name] is None or values[name] is False:
                values[name] = before
            elif before not in (None, False, values[name]):
                raise UsageError(f"--{name.replace('_', '-')} is given twice, with different values")
        run = context.obj = cls(**values)
        run.default_datasets = earlier.datasets or earlier.default_datasets
        return run

    @property
    def is_remote(self) -> bool:
        return server_url(self.url) is not None

    def open(self, *, background: bool = False, **overrides: Any) -> Memory:
        # The dataset goes with each call instead: a handle's own may be missing, which would hide a typing mistake.
        names = "url", "api_key", "user", "embedder", "llm", "llm_limit", "read_only", "session_idle"
        options = {name: getattr(self, name) for name in names} | overrides
        # Most commands end too soon for background jobs, and a call that one abandoned would still be paid for.
        return Memory(**{name: value for name, value in options.items() if value is not None}, background=background)

    def open_existing(self, **overrides: Any) -> Memory:
        """For a command that adds nothing, to which a mistyped --url must not look like an empty store."""
        if self.url is not None and (location := locate(self.url)).kind == "file":
            path = location.address
            if not os.path.exists(os.path.expanduser(path)):  # noqa: PTH110, PTH111 (pathlib's can raise)
                raise StoreError(f"the store {path!r} does not exist; check --url")
        return self.open(**overrides)

    def dataset(self, *, use_default: bool = True) -> str | None:
        """The one dataset that was named. A call about a session or an id has no use for a default."""
        names = self.datasets or (self.default_datasets if use_default else None) or []
        if len(set(names)) > 1:
            raise UsageError("this command takes one --dataset")
        return names[0] if names else None

    def narrowed(self, memory: Memory, *, use_default: bool = True) -> Memory:
        """A view of the named dataset, for the calls that take no dataset themselves."""
        if (name := self.dataset(use_default=use_default)) is None:
            return memory
        memory.tree(dataset=name)  # Fails with near names if there is no such dataset.
        return memory.view(dataset=name)

    def refuse_dataset(self, because: str) -> None:
        if self.datasets:
            raise UsageError(f"--dataset does not apply: {because}")

    def show(self, result: object, readable: Callable[[], object]) -> None:
        """Print a result as JSON, or else call `readable`."""
        if self.json:
            terminal.print_json(result)
        else:
            readable()
