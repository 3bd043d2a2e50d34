"""The global options, which every command takes, and the methods that act on them."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Any, Self

import typer

from reverie import Memory, StoreError
from reverie._types.urls import locate
from reverie.cli.display import print_table
from reverie.cli.options import OptionGroup, UsageError, panel_option, parse_duration, without_none
from reverie.cli.terminal import echo, print_json

_option = partial(panel_option, "Global options")

_URL = "A file, a PostgreSQL URL or a server. Default: REVERIE_URL, else the project's store, else your own."
_API_KEY = "The key for a server. Default: REVERIE_API_KEY."
_DATASET = "The dataset. Default: main. recall takes several."
_USER = "Act as this user. Default: admin, or the user of the API key."
_EMBEDDER = "The embedding model. Default: REVERIE_EMBEDDER, else the store's."
_LLM = "openai:MODEL, anthropic:MODEL or off. Default: REVERIE_LLM."
_LLM_LIMIT = "Set the store's limit on LLM use, such as calls=200,per=day."
_SESSION_IDLE = "How long an idle session is kept. Default: for ever if it has messages, else 7d."


@dataclass
class Invocation(OptionGroup):
    """The global options of one command line. Commands use it to open the store and to print their result."""

    url: Annotated[str | None, _option("--url", "URL", _URL)] = field(default=None, repr=False)
    api_key: Annotated[str | None, _option("--api-key", "KEY", _API_KEY)] = field(default=None, repr=False)
    datasets: Annotated[list[str] | None, _option("--dataset", "NAME", _DATASET)] = None
    user: Annotated[str | None, _option("--user", "NAME", _USER)] = None
    embedder: Annotated[str | None, _option("--embedder", "MODEL", _EMBEDDER)] = None
    llm: Annotated[str | None, _option("--llm", "MODEL", _LLM)] = None
    llm_limit: Annotated[str | None, _option("--llm-limit", "LIMIT", _LLM_LIMIT)] = None
    read_only: Annotated[bool, _option("--read-only", None, "Refuse to change the store.")] = False
    session_idle: Annotated[object, _option("--session-idle", "SPAN", _SESSION_IDLE, parser=parse_duration)] = None
    json: Annotated[bool, _option("--json", None, "Print the result as JSON.")] = False
    #: The datasets that were given before the command's name. `datasets` has those given after it.
    default_datasets: list[str] | None = field(default=None, init=False)

    @classmethod
    def from_values(cls, context: typer.Context, values: dict[str, Any]) -> Self:
        """Merge `values` with the options that came before the command's name, refusing any that disagree."""
        earlier: Invocation = context.obj or cls()
        for name in values.keys() - {"datasets"}:
            before = getattr(earlier, name)
            if values[name] is None or values[name] is False:
                values[name] = before
            elif before not in (None, False, values[name]):
                raise UsageError(f"--{name.replace('_', '-')} is given twice, with different values")
        merged = context.obj = cls(**values)
        merged.default_datasets = earlier.datasets or earlier.default_datasets
        return merged

    @property
    def is_remote(self) -> bool:
        return locate(self.url).kind == "server"

    def open(self, *, background: bool = False, **overrides: Any) -> Memory:
        """Open the store or server that the options name. `overrides` are keywords of `Memory`."""
        # --dataset is passed to each call and not here: a handle's own dataset need not exist, which would hide a typo.
        names = "url", "api_key", "user", "embedder", "llm", "llm_limit", "read_only", "session_idle"
        options = {name: getattr(self, name) for name in names} | overrides
        # Most commands end too soon for background jobs, and an abandoned LLM call would still be paid for.
        return Memory(**without_none(**options), background=background)

    def open_existing(self, **overrides: Any) -> Memory:
        """Open the store, but fail if --url names a missing file, so that a typo does not look like an empty store."""
        if self.url is not None and (location := locate(self.url)).kind == "file":
            path = location.address
            if not os.path.exists(os.path.expanduser(path)):  # noqa: PTH110, PTH111 (pathlib's can raise)
                raise StoreError(f"the store {path!r} does not exist; check --url")
        return self.open(**overrides)

    def open_without_model(self) -> Memory:
        """Open the store read-only with the hash embedder, so that copying it works even if its model is broken."""
        return self.open(read_only=True, embedder=None if self.is_remote else "hash")

    def dataset(self, *, use_default: bool = True) -> str | None:
        """Return the one dataset that was given, or None.

        Commands about a session or an id pass `use_default=False`, to ignore a --dataset before the command's name.
        """
        names = self.datasets or (self.default_datasets if use_default else None) or []
        if len(set(names)) > 1:
            raise UsageError("this command takes one --dataset")
        return names[0] if names else None

    def view(self, memory: Memory, *, use_default: bool = True) -> Memory:
        """Return `memory` limited to the --dataset if one was given, for calling methods that have no `dataset`."""
        if (name := self.dataset(use_default=use_default)) is None:
            return memory
        memory.tree(dataset=name)  # Fails, and suggests similar names, if there is no such dataset.
        return memory.view(dataset=name)

    def refuse_dataset(self, reason: str) -> None:
        """Raise a usage error with `reason` if --dataset was given after the command's name."""
        if self.datasets:
            raise UsageError(f"--dataset does not apply: {reason}")

    def show(self, result: object, print_readable: Callable[[], object]) -> None:
        """Print `result` as JSON if --json was given. Otherwise call `print_readable`."""
        if self.json:
            print_json(result)
        else:
            print_readable()

    def show_line(self, result: object, *parts: str | tuple[str, str]) -> None:
        """Print `result` as JSON if --json was given. Otherwise print one line made of `parts`, as `echo` does."""
        self.show(result, lambda: echo(*parts))

    def show_table(self, result: object, headings: Sequence[str], rows: Sequence[Sequence[str]], **style: Any) -> None:
        """Print `result` as JSON if --json was given. Otherwise print a table. `style` is for `print_table`."""
        self.show(result, lambda: print_table(headings, rows, **style))
