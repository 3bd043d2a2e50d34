"""Describe the public API that the manual shows.

python tests/released/public_api.py > tests/released/api.txt
"""

import dataclasses
import functools
import importlib
import inspect
import re
import runpy
import typing
from pathlib import Path

from pydantic import BaseModel

from reverie._protocol.wire.routes import PREFIX, ROUTES
from reverie.cli.app import build

# CrewAI's adapter needs an environment of its own, so tests/with_crewai holds it to CrewAI's interface.
MODULES = [
    "reverie",
    "reverie.compat.cognee",
    "reverie.embedders",
    "reverie.integrations.langgraph",
    "reverie.llms",
    "reverie.mcp",
    "reverie.server",
    "reverie.testing",
    "reverie.tools",
]
#: These modules have no `__all__`, since most of what they define serves the command line.
EVALS = {
    "reverie.evals.expected_runs": ["Expected"],
    "reverie.evals.retrieval": ["evaluate"],
    "reverie.evals.run_stats": ["evaluate"],
    "reverie.evals.scenarios": ["evaluate", "read_scenarios"],
    "reverie.evals.sets": ["read_set"],
}
ROOT = Path(__file__).parents[2]
#: The pages for contributors, which name private things too.
NOT_FOR_USERS = {"architecture.md"}
PROTOCOLS = {"__aenter__", "__aiter__", "__call__", "__enter__", "__getitem__", "__iter__", "__len__"}
#: These come from a handle, so their constructors are no promise.
GIVEN = re.compile(r"(Async)?(Access|Checkpoints|Graph|Jobs|Keys|Run|Runs|Session|Toolbox|Tool)")


def is_ours(value):
    return getattr(value, "__module__", "").partition(".")[0] == "reverie"


def default(value):
    """Only plain values are shown, since others' reprs differ between runs and versions."""
    return repr(value) if value is None or type(value) in (bool, int, float, str, tuple) else "..."


def function(name, value):
    """Arguments that can be given by position share a line. Keywords are listed on the next."""
    positional, keywords = [], []
    for one in inspect.signature(value).parameters.values():
        shown = one.name if one.default is one.empty else f"{one.name}={default(one.default)}"
        if one.kind is one.VAR_KEYWORD:
            keywords.append("**")
        elif one.kind is one.KEYWORD_ONLY:
            keywords.append(shown)
        elif one.name not in ("self", "cls"):
            positional.append("*" + shown if one.kind is one.VAR_POSITIONAL else shown)
    yield f"{name}({', '.join(positional)})" + (" async" if inspect.iscoroutinefunction(value) else "")
    if keywords:
        yield f"{name} takes: {', '.join(sorted(keywords))}"


def members(name, cls):
    yield f"{name}: class"
    if issubclass(cls, Exception):
        bases = [base.__name__ for base in cls.__mro__[1:] if base not in (Exception, BaseException, object)]
        yield f"{name} is: {', '.join(bases)}"
        if hasattr(cls, "code"):
            yield f"{name}.code = {cls.code!r}"
    elif dataclasses.is_dataclass(cls):
        yield f"{name} has: {', '.join(one.name for one in dataclasses.fields(cls) if one.name[0] != '_')}"
    elif issubclass(cls, BaseModel):
        yield f"{name} has: {', '.join(cls.model_fields)}"
    elif is_ours(cls.__init__) and not GIVEN.fullmatch(cls.__name__):
        yield from function(name, cls.__init__)
    for member in dir(cls):
        if member.startswith("_") and member not in PROTOCOLS:
            continue
        value = inspect.getattr_static(cls, member)
        if isinstance(value, property) and is_ours(value.fget):
            yield f"{name}.{member}"
        elif inspect.isfunction(value) and is_ours(value):
            yield from function(f"{name}.{member}", value)
        elif isinstance(value, classmethod | staticmethod) and f"{cls.__name__}.{member}(" in manual():
            yield from function(f"{name}.{member}", value.__func__)


def fields_in(hint):
    """Return the names of the fields of a report's type, and of the reports inside it."""
    if not dataclasses.is_dataclass(hint):
        return {name for argument in typing.get_args(hint) for name in fields_in(argument)}
    hints = typing.get_type_hints(hint)
    return {*hints, *(name for own in hints.values() for name in fields_in(own))}


def library():
    for path in [*MODULES, *EVALS]:
        module = importlib.import_module(path)
        for export in EVALS.get(path) or module.__all__:
            name, value = f"{path}.{export}", getattr(module, export)
            if typing.get_origin(value) is typing.Literal:
                yield f"{name} is: {', '.join(typing.get_args(value))}"
            elif inspect.isclass(value):
                yield from members(name, value)
            elif inspect.isfunction(value):
                yield from function(name, value)
                if path in EVALS and export == "evaluate":
                    yield f"{name} gives: {', '.join(sorted(fields_in(typing.get_type_hints(value)['return'])))}"
            else:
                yield name


def command_line():
    root, commands = build(), runpy.run_path(str(ROOT / "scripts" / "cli_reference.py"))["commands"]
    shared = {flag for option in root.params for flag in option.opts}
    yield f"$ reverie takes: {', '.join(sorted(shared))}"
    for path, command in commands(root):
        arguments = [one for one in command.params if one.param_type_name == "argument"]
        yield " ".join(["$", path, *(one.metavar if one.required else f"[{one.metavar}]" for one in arguments)])
        flags = {flag for one in command.params if one not in arguments for flag in [*one.opts, *one.secondary_opts]}
        if flags - shared:
            yield f"$ {path} takes: {', '.join(sorted(flags - shared))}"


def routes():
    for name, request in ROUTES.items():
        needed = [field for field, about in request.model_fields.items() if about.is_required()]
        yield f"POST {PREFIX}{name}({', '.join(sorted(needed))})"
        if optional := sorted(set(request.model_fields) - set(needed)):
            yield f"POST {PREFIX}{name} takes: {', '.join(optional)}"


@functools.cache
def manual():
    """Return all the code that users are shown: the examples, and the pages' headings and text in backticks."""
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md"), *(ROOT / "examples").glob("*.md")]
    texts = [page.read_text(encoding="utf-8") for page in pages if page.name not in NOT_FOR_USERS]
    code = [
        span for text in texts for span in re.findall(r"```.*?```|`[^`]+`|^#[^\n]+", text, re.DOTALL | re.MULTILINE)
    ]
    return "\n".join([*code, *(file.read_text(encoding="utf-8") for file in (ROOT / "examples").rglob("*.py"))])


def shown(lines):
    """Yield the lines about names that the manual shows, each with only the keywords and fields that it shows."""
    words = {*re.findall(r"\w+", manual()), *PROTOCOLS}
    for line in lines:
        if not words.issuperset(re.match(r"[\w.]+", line)[0].split(".")):
            continue
        if not (listed := re.fullmatch(r"(.+? (?:takes|has|gives):) (.*)", line)):
            yield line
        elif items := [item for item in listed[2].split(", ") if item == "**" or item.partition("=")[0] in words]:
            yield f"{listed[1]} {', '.join(items)}"


def offered():
    """Return a line for everything that the code offers, whether or not the manual shows it."""
    return [*library(), *command_line(), *routes()]


def documented():
    """Return the lines to pin. The manual has every command and flag, and refers to OpenAPI for every route."""
    return [*shown(library()), *command_line(), *routes()]


def promises(lines):
    """Each item of a list is a promise of its own, so that a longer list breaks none."""
    found = set()
    for line in lines:
        listed = re.fullmatch(r"(.+? (?:takes|has|gives|is):) (.*)", line)
        found |= {f"{listed[1]} {item}" for item in listed[2].split(", ")} if listed else {line}
    return found


if __name__ == "__main__":
    print(*documented(), sep="\n")
