"""Requests for procedures, briefings and critiques, and their results."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, field_validator

from reverie._protocol.base import Request, WriteRequest
from reverie._types import validation as v
from reverie._types.records import Match, Record

#: A briefing's sections in order of priority, each with its heading in a prompt.
SECTIONS = {
    "pinned": "Pinned",
    "lessons": "Lessons",
    "due": "Decisions due for review",
    "facts": "Facts",
    "procedures": "Suggested procedures",
    "episodes": "Similar episodes",
}


@dataclass(frozen=True, slots=True)
class ProcedureStep:
    """One call of a tool in a procedure.

    Attributes:
        tool, args: The tool, and a slot such as "{order_id}" for each argument. A slot has one value in all steps.
        optional, repeats: Whether only some episodes needed it, and whether it was often called several times.
        finds: The slots of later steps whose values are in its result.
    """

    tool: str
    args: dict[str, str]
    optional: bool = False
    repeats: bool = False
    finds: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        call = f"{self.tool}({', '.join(f'{name}={slot}' for name, slot in self.args.items())})"
        call += f" to find {', '.join(self.finds)}" if self.finds else ""
        notes = [note for note, holds in (("if needed", self.optional), ("repeat as needed", self.repeats)) if holds]
        return f"{call}, {' and '.join(notes)}" if notes else call


@dataclass(frozen=True, slots=True, kw_only=True)
class Procedure:
    """A sequence of steps that has worked before, learned from episodes. `str()` gives it as text for a prompt.

    Attributes:
        id, version, name, description: Its id and version, its name, and a description if an LLM wrote one.
        steps, prerequisites, pitfalls: Each `ProcedureStep`, what must be known first, and what went wrong before.
        episodes: The ids of the episodes that it was learned from.
        successes, failures: How many of the episodes that took its steps or followed it succeeded, and failed.
        subroutine, retired: Whether it is a part that several procedures share, and whether it is no longer suggested.
        score: How well it fits the goal that was asked about, from 0 to 1.
    """

    id: str
    name: str
    description: str | None = None
    version: int
    steps: list[ProcedureStep]
    prerequisites: list[str] = field(default_factory=list)
    pitfalls: list[str] = field(default_factory=list)
    episodes: list[str] = field(default_factory=list)
    successes: int
    failures: int = 0
    subroutine: bool = False
    retired: bool = False
    score: float = 0.0

    @property
    def tools(self) -> list[str]:
        """The tools that its required steps call."""
        return list(dict.fromkeys(step.tool for step in self.steps if not step.optional))

    def __str__(self) -> str:
        sort = "sub-routine" if self.subroutine else "procedure"
        record = f"version {self.version}; succeeded {self.successes}, failed {self.failures}"
        lines = [f"{'Retired' if self.retired else 'Suggested'} {sort}: {self.name} ({record})"]
        lines += [self.description] if self.description else []
        lines += [f"Needs: {', '.join(self.prerequisites)}"] if self.prerequisites else []
        lines += [f"{number}. {step}" for number, step in enumerate(self.steps, 1)]
        lines += [f"Watch out: {pitfall}" for pitfall in self.pitfalls]
        return "\n".join(" ".join(line.split()) for line in lines)


@dataclass(frozen=True, slots=True, kw_only=True)
class Briefing:
    """The records that an agent should know before it plans for a goal. Falsy when empty.

    Attributes:
        goal, pinned: The goal, and the records that are pinned for the scope.
        lessons: The lessons for the goal. One from a critique has any rejected `approach` in its metadata.
        due: The decisions that are due to be revisited, whatever they are about.
        facts, procedures, episodes: The relevant facts, suggested procedures and similar episodes.
    """

    goal: str
    pinned: list[Match] = field(default_factory=list)
    lessons: list[Match] = field(default_factory=list)
    due: list[Match] = field(default_factory=list)
    facts: list[Match] = field(default_factory=list)
    procedures: list[Procedure] = field(default_factory=list)
    episodes: list[Match] = field(default_factory=list)

    @property
    def ids(self) -> dict[str, Any]:
        """The goal and the ids in each section, as JSON. No record's text is included, so it is safe to keep."""
        return {"goal": self.goal} | {name: [item.id for item in getattr(self, name)] for name in SECTIONS}

    def context(self, max_tokens: int = 2000, *, count: Callable[[str], int] | None = None) -> str:
        """Return the briefing as text for a prompt, pinned records first. `count` is as for `Found.context`."""
        from reverie._text.prompt_context import Section, pack, pack_sections, pack_whole

        def section(name: str) -> Section:
            if name == "procedures":
                fill = partial(pack_whole, {one.id: str(one) for one in self.procedures})
            else:
                fill = partial(pack, self.goal, [_with_approach(match) for match in getattr(self, name)], gaps=())
            return Section(SECTIONS[name], fill, first=name == "pinned")

        return pack_sections([section(name) for name in SECTIONS if getattr(self, name)], max_tokens, count)

    def __bool__(self) -> bool:
        return any(getattr(self, name) for name in SECTIONS)


@dataclass(frozen=True, slots=True)
class Critiqued:
    """The result of `critique`.

    Attributes:
        id, lesson: The id of the feedback's record, and the lesson, which is None until an evaluator's feedback recurs.
    """

    id: str
    lesson: Record | None


def followed_category(id: str) -> str:
    """Return the category that marks an episode as having followed the procedure `id`."""
    return f"followed:{id}"


def _with_approach(match: Match) -> Match:
    approach = match.metadata.get("approach") if "critique" in match.metadata else None
    return replace(match, text=f"{match.text}\nRejected approach: {approach}") if approach else match


def _parse_definition(tool: object) -> tuple[object, object]:
    """Return a tool's name and parameter schema, from a name or an OpenAI, Anthropic or MCP tool definition."""
    if isinstance(tool, str):
        return tool, None
    given = tool.model_dump() if hasattr(tool, "model_dump") else tool
    inner = given.get("function", given) if isinstance(given, Mapping) else None
    if not isinstance(inner, Mapping) or "name" not in inner:
        raise ValueError(f"must hold names, or definitions that have a 'name', not {tool!r:.60}")
    schemas = (inner[key] for key in ("parameters", "input_schema", "inputSchema") if key in inner)
    return inner["name"], next(schemas, None)


def _as_schema(parameters: object) -> object:
    """Convert a list of parameter names to a JSON Schema. Return any other value unchanged."""
    if isinstance(parameters, list | tuple | set | frozenset):
        return {"properties": {name: {} for name in parameters}}
    return parameters


def _parse_tools(tools: object) -> object:
    if isinstance(tools, Mapping):
        return {name: _as_schema(parameters) for name, parameters in tools.items()}
    if isinstance(tools, str):
        return {tools: None}
    if not isinstance(tools, Iterable):
        raise ValueError(f"must be a list of names or definitions, not {type(tools).__name__}")
    return dict(map(_parse_definition, tools))


#: Each tool's name, and the JSON Schema of its parameters if that is known.
Tools = Annotated[dict[v.Name, dict[str, Any] | None], BeforeValidator(_parse_tools)]


class FindProcedures(Request[list[Procedure]]):
    """Suggest procedures for a goal. Without a goal, list all of them, including the retired ones."""

    goal: v.Question | None = None
    limit: v.Limit = 3
    tools: Tools | None = None
    scope: v.Scope | None = None
    dataset: v.DatasetName | None = None


class Learn(WriteRequest[int]):
    dataset: v.DatasetName | None = None


class Brief(Request[Briefing]):
    """Return a briefing for a goal."""

    goal: v.Question
    scope: v.Scope | None = None
    dataset: v.DatasetName | None = None
    tools: Tools | None = None
    #: Include all feedback on this run in the lessons, even feedback that has not recurred.
    run: v.Name | None = None
    #: The maximum number of facts, and of lessons.
    limit: v.Limit = 10


class Rebrief(Request[Briefing]):
    """Rebuild an earlier briefing from its `ids`, with the current version of each record."""

    ids: v.Metadata
    dataset: v.DatasetName | None = None

    @field_validator("ids")
    @classmethod
    def _check_ids(cls, ids: dict[str, object]) -> dict[str, object]:
        lists = [ids.get(section) for section in SECTIONS]
        are_ids = all(isinstance(listed, list) and all(isinstance(id, str) for id in listed) for listed in lists)
        if not (are_ids and isinstance(ids.get("goal"), str)):
            raise ValueError("must be the `ids` of a briefing")
        return ids


class Critique(WriteRequest[Critiqued]):
    text: v.Question
    by: Literal["reviewer", "evaluator"] = "reviewer"
    goal: v.Question | None = None
    #: What was tried and rejected.
    approach: v.Question | None = None
    run: v.Name | None = None
    scope: v.Scope | None = None
    dataset: v.DatasetName | None = None
    #: The ids of the private records and the replies whose text a run copied into the critique.
    copy_of: v.Many[v.Id] = ()
