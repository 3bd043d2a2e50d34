"""Generate the command-line reference from the commands' own help texts.

python scripts/cli_reference.py > docs/cli.md
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from typer.core import TyperGroup

from reverie.cli.app import build

INTRODUCTION = """\
# Command line

<!-- Generated from the help texts by: python scripts/cli_reference.py > docs/cli.md -->

The commands of `reverie` mirror the library's methods, and `python -m reverie.cli` is the same program. `--help` (`-h`)
works on every command, and `reverie --version` prints the version. [Concepts](concepts.md) explains the words used here.

## Conventions

| Subject | Rule |
|---|---|
| Output | Standard output holds only results. Errors and warnings are one line each on standard error, where progress also shows if it is a terminal. |
| Exit status | 0 for success, even if nothing was found; 1 for a failure; 2 for wrong usage; 3 if a `--require` is not met; 130 after Ctrl-C; 141 if the output's pipe was closed. |
| `--json` | One JSON value, with the field names of the library's result and ISO 8601 times. |
| Stored text | Never read as markup. Control characters are escaped, as in `\\x1b`, and so is what the locale cannot show. On a terminal, lists cut long texts; `get` shows them whole, and `--json` exactly. |
| Input | UTF-8, or UTF-16 or UTF-32 with a byte-order mark, plain or gzipped. Line endings become newlines, and those at the end are dropped. Put `--` before a text that starts with a dash. |
| [Global options](#global-options) | Every command takes them, before or after its name. A `--dataset` before the name is only a default: one after the name overrides it, and it does not apply to an id or a session. Reading from a dataset that does not exist is an error that lists similar names. |
| `TIME` | ISO 8601, such as `2031-03-02` or `2031-03-02T09:30+01:00`. Without an offset it is UTC, as are the times shown. |
| `SPAN` | A number and a unit: `90s`, `15m`, `12h`, `30d` or `2w`. |
| `WHEN` | A `TIME`, or a `SPAN` from now. |
"""  # noqa: E501
GLOBAL = "Global options"


def commands(group: TyperGroup, path: str = "reverie") -> Iterator[tuple[str, Any]]:
    """Yield every command that can be run, after the words that run it."""
    for name, command in group.commands.items():
        if isinstance(command, TyperGroup):
            yield from commands(command, f"{path} {name}")
        else:
            yield f"{path} {name}", command


def reference() -> str:
    root = build()
    shared = shared_options(root)
    sections = defaultdict(list)
    for name, command in root.commands.items():
        if isinstance(command, TyperGroup):
            entries = [describe(path, one, shared) for path, one in commands(command, f"reverie {name}")]
            sections[f"`reverie {name}`\n{command.help}"] = entries
        else:
            sections[command.rich_help_panel].append(describe(f"reverie {name}", command, shared))
    sections["Shared options"] = ["\n".join([f"### {panel}", *lines]) for panel, lines in shared.items()]
    parts = [part for heading, entries in sections.items() for part in (f"## {heading}", *entries)]
    return "\n\n".join([INTRODUCTION.rstrip(), *parts]) + "\n"


def shared_options(root: TyperGroup) -> dict[str, list[str]]:
    """For each help panel that several commands have, return the lines of the options that all of them have in it."""
    uses = defaultdict(list)
    for _, command in commands(root):
        for panel in panels(command):
            uses[panel].append([bullet(one) for one in command.params if one.rich_help_panel == panel])
    return {
        panel: [line for line in first if all(line in other for other in others)]
        for panel, (first, *others) in sorted(uses.items(), key=lambda item: item[0] != GLOBAL)
        if others
    }


def panels(command: Any) -> list[str]:
    return list(dict.fromkeys(one.rich_help_panel for one in command.params if one.rich_help_panel))


def describe(path: str, command: Any, shared: dict[str, list[str]]) -> str:
    """Return a command's heading, its description with links to the shared options it takes, and its own options."""
    arguments = [one for one in command.params if one.param_type_name == "argument"]
    words = [one.metavar if one.required or "[" in one.metavar else f"[{one.metavar}]" for one in arguments]
    usage = " ".join([path, *words])
    groups = [panel.lower() for panel in panels(command) if panel in shared and panel != GLOBAL]
    links = " and ".join(f"[{name}](#{name.replace(' ', '-')})" for name in groups)
    text = quote_flags(" ".join(command.help.split())) + (f" Takes the {links}." if links else "")
    own = [bullet(one) for one in command.params if bullet(one) not in shared.get(one.rich_help_panel, ())]
    return "\n".join([f"### `{usage}`", text, *own])


def bullet(parameter: Any) -> str:
    names = [] if parameter.param_type_name == "argument" else [*parameter.opts, *parameter.secondary_opts]
    spelling = " ".join(filter(None, [", ".join(names), parameter.metavar]))
    required = " Required." if names and parameter.required else ""
    default = f" Default: {parameter.default}." if parameter.default and "Default:" not in parameter.help else ""
    return f"- `{spelling}`: {quote_flags(parameter.help)}{required}{default}"


def quote_flags(text: str) -> str:
    """Set flags, and text in single quotes, as code. A help text has no backticks, since a terminal would show them."""
    return re.sub(r"(?<!\w)'([^']+)'|(--[\w-]+)", lambda found: f"`{found[1] or found[2]}`", text)


if __name__ == "__main__":
    print(reference(), end="")
