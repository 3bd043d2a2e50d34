"""Describes the public API: `python tests/released/public_api.py > tests/released/api.txt`."""

import dataclasses
import importlib
import inspect
import re
import typing

from pydantic import BaseModel

from reverie._protocol.wire.routes import PREFIX, ROUTES
from reverie.cli.app import build
from reverie.cli.reference import commands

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


def library():
    for path in MODULES:
        module = importlib.import_module(path)
        for export in module.__all__:
            name, value = f"{path}.{export}", getattr(module, export)
            if typing.get_origin(value) is typing.Literal:
                yield f"{name} is: {', '.join(typing.get_args(value))}"
            elif inspect.isclass(value):
                yield from members(name, value)
            elif inspect.isfunction(value):
                yield from function(name, value)
            else:
                yield name


def command_line():
    root = build()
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


def describe():
    return [*library(), *command_line(), *routes()]


def promises(lines):
    """Each item of a list is a promise of its own, so that a longer list breaks none."""
    found = set()
    for line in lines:
        listed = re.fullmatch(r"(.+? (?:takes|has|is):) (.*)", line)
        found |= {f"{listed[1]} {item}" for item in listed[2].split(", ")} if listed else {line}
    return found


if __name__ == "__main__":
    print(*describe(), sep="\n")
