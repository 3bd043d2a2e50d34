"""Print the library reference from the signatures and docstrings of the public API.

python scripts/library_reference.py > docs/library.md
"""

import dataclasses
import inspect
import re
import textwrap
import typing
from collections import Counter
from collections.abc import Iterator

import reverie
from reverie import testing

WIDTH = 120

INTRODUCTION = """\
<!-- Generated from the docstrings by: python scripts/library_reference.py > docs/library.md -->
# Library reference

[Concepts](concepts.md) has the rules that these calls follow, and [Limits](limits.md) what they refuse. An argument
shown as `name=` is optional. `help()` and your editor also show each argument's type and each field's meaning.

`AsyncMemory` takes the same arguments as `Memory` and has the same methods, each awaited and run on a thread, except
that `view`, `session`, `run` and `agent` are not awaited and `list` works with `async for` too; it hands out
`AsyncSession`, `AsyncGraph`, `AsyncRun`, `AsyncRuns`, `AsyncAccess`, `AsyncKeys`, `AsyncCheckpoints`, `AsyncJobs` and
`AsyncToolbox`."""

#: The classes that a `Memory` hands out, each with its guide.
PARTS = {
    "Session": "conversations.md",
    "Graph": "graph.md",
    "Run": "runs.md",
    "Runs": "runs.md",
    "Access": "permissions.md",
    "Keys": "server.md",
    "Checkpoints": "frameworks.md",
    "Jobs": "llms.md",
}
#: The results whose fields are described. The fields of the others are only named.
MAIN_RESULTS = ["Saved", "Record", "Match", "Found", "Answer", "Diagnosis", "Page", "Stats", "Policy", "Pending"]
#: Members of results that serve Reverie's own code. Showing them would promise to keep them.
INTERNAL = {"written_scope", "is_extracted", "half_life_days", "named", "lines"}
#: An argument that this many methods of a class describe in the same words is described once, above them.
SHARED_BY = 4
#: A method's arguments get a list of their own if it describes this many. Fewer continue its paragraph.
LISTED_FROM = 5


def parse(value: object) -> tuple[str, list[str]]:
    """Split a docstring into its prose and the entries of its `Args:` or `Attributes:` section, as Markdown."""
    prose, *section = re.split(r"\n\n(?:Args|Attributes):\n", inspect.cleandoc(value.__doc__))
    entries = re.split(r"\n(?=    \S)", section[0]) if section else []
    return " ".join(prose.split()), ["`" + " ".join(entry.split()).replace(": ", "`: ", 1) for entry in entries]


def wrap(*parts: str, bullet: str = "- ") -> str:
    indents = {"initial_indent": bullet, "subsequent_indent": " " * len(bullet)}
    return textwrap.fill(" ".join(parts), WIDTH, break_long_words=False, break_on_hyphens=False, **indents)


def signature(function: object) -> str:
    """Return a function's arguments and result, with `...` for the keywords that it describes as another's."""
    groups = re.findall(r"`([^`]+)`: (?:As for|Defaults for)", " ".join(parse(function)[1]))
    borrowed = [name for group in groups if group.count(",") > 1 for name in group.split(", ")]
    found, shown = inspect.signature(function), []
    for one in found.parameters.values():
        if one.kind is one.KEYWORD_ONLY and not any(part.startswith("*") for part in shown):
            shown.append("*")
        text = str(one.replace(annotation=one.empty, default=one.empty))
        if one.default is not one.empty:
            text += "=" + (repr(one.default).replace("'", '"') if type(one.default) in (bool, int, float, str) else "")
        if one.name not in ("self", *borrowed):
            shown.append(text)
    result = found.return_annotation
    result = re.sub(r"(\w+\.)+", "", result if isinstance(result, str) else inspect.formatannotation(result))
    return f"({', '.join([*shown, '...'] if borrowed else shown)})" + ("" if result == "None" else f" -> {result}")


def members(cls: type) -> dict[str, object]:
    """Return the public methods and properties of a class, its own first, in the order of the source."""
    bases = [base for base in cls.__mro__ if base.__module__.startswith("reverie")]
    found = [(name, value) for base in bases for name, value in vars(base).items() if not name.startswith("_")]
    found = [(name, value) for name, value in found if name not in INTERNAL]
    return {name: value for name, value in found if isinstance(value, property) or callable(value)}


def item(name: str, value: object, described: tuple[str, ...] = ()) -> Iterator[str]:
    """Yield the list item of a function or a property, without the arguments that are `described` elsewhere."""
    prose, arguments = parse(value)
    arguments = [argument for argument in arguments if argument not in described]
    head = f"**`{name}`**:" if isinstance(value, property) else f"**`{name}`**`{signature(value)}`:"
    if len(arguments) < LISTED_FROM:
        yield wrap(head, prose, *arguments)
    else:
        yield wrap(head, prose)
        yield from (wrap(argument, bullet="  - ") for argument in arguments)


def inline_members(cls: type) -> Iterator[str]:
    """Describe a small class's own methods and properties, as sentences of its paragraph."""
    for name, value in members(cls).items():
        if name in vars(cls) and value.__doc__:
            prose, arguments = parse(value)
            yield from (f"`{name}{'' if isinstance(value, property) else signature(value)}`:", prose, *arguments)


def memory() -> Iterator[str]:
    yield "\n## Memory\n"
    yield from item("Memory", reverie.Memory)
    # A comment between the methods is the heading of those that follow.
    for heading, name in re.findall(r"^    (?:# (.+)|def ([a-z]\w*))", inspect.getsource(reverie.Memory), re.MULTILINE):
        yield from [f"\n### {heading}\n"] if heading else item(name, vars(reverie.Memory)[name])


def part(name: str, guide: str) -> Iterator[str]:
    cls = getattr(reverie, name)
    counts = Counter(argument for value in members(cls).values() for argument in parse(value)[1])
    shared = tuple(argument for argument, count in counts.items() if count >= SHARED_BY)
    yield f"\n## {name}\n\n{wrap(parse(cls)[0], f'See [the guide]({guide}).', *shared, bullet='')}\n"
    for member, value in members(cls).items():
        yield from item(member, value, shared)


def results(exports: dict[str, object]) -> Iterator[str]:
    yield "\n## Results\n"
    for name in MAIN_RESULTS:
        prose, fields = parse(exports[name])
        yield wrap(f"**`{name}`**:", prose, *fields, *inline_members(exports[name]))
    yield "\n## Other types\n"
    for name, value in exports.items():
        if dataclasses.is_dataclass(value) and name not in MAIN_RESULTS:
            names = [*(field.name for field in dataclasses.fields(value)), *members(value)]
            yield wrap(f"**`{name}`** (`{', '.join(names)}`):", parse(value)[0])
        elif value is reverie.Note:
            yield wrap(f"**`{name}`**:", parse(value)[0])
        elif typing.get_origin(value) is typing.Literal:
            yield wrap(f"**`{name}`**:", ", ".join(f'"{choice}"' for choice in typing.get_args(value)) + ".")


def errors() -> Iterator[str]:
    yield "\n## Errors\n"
    for name, cls in vars(reverie.errors).items():
        if name in reverie.__all__:
            bases = [f"`{base.__name__}`" for base in cls.__bases__ if base not in (reverie.ReverieError, Exception)]
            notes = ", ".join([*bases, "retryable"] if getattr(cls, "retryable", False) else bases)
            prose, fields = parse(cls)
            yield wrap(f"**`{name}`** ({notes}):" if notes else f"**`{name}`**:", prose, *fields)


def reference() -> Iterator[str]:
    exports = {name: getattr(reverie, name) for name in reverie.__all__}
    yield INTRODUCTION
    yield from memory()
    for name, guide in PARTS.items():
        yield from part(name, guide)
    yield "\n## Functions\n"
    for name, value in exports.items():
        if inspect.isfunction(value):
            yield from item(name, value)
    yield from results(exports)
    yield from errors()
    yield "\n## Testing\n"
    for name in testing.__all__:
        cls = getattr(testing, name)
        yield wrap(f"**`reverie.testing.{name}`**`{signature(cls)}`:", parse(cls)[0], *inline_members(cls))


if __name__ == "__main__":
    print(*reference(), sep="\n")
