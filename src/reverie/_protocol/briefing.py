"""What an agent is told before it plans, and what becomes of feedback on its work."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from reverie._protocol.procedure import Procedure
from reverie._types.records import Match, Record

#: A briefing's parts, most binding first, with their headings in a prompt.
SECTIONS = {
    "pinned": "Pinned",
    "lessons": "Lessons",
    "due": "Decisions due for review",
    "facts": "Facts",
    "procedures": "Suggested procedures",
    "episodes": "Similar episodes",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Briefing:
    """What memory holds for a goal. It is false if that is nothing."""

    goal: str
    pinned: list[Match] = field(default_factory=list)
    #: One that came from a critique has the rejected `approach` in its metadata, if one was named.
    lessons: list[Match] = field(default_factory=list)
    #: Decisions whose time to be revisited has come, whatever they are about.
    due: list[Match] = field(default_factory=list)
    facts: list[Match] = field(default_factory=list)
    procedures: list[Procedure] = field(default_factory=list)
    episodes: list[Match] = field(default_factory=list)

    @property
    def ids(self) -> dict[str, Any]:
        """The goal and each part's ids, as JSON. It holds no record's text, so it may outlive what is forgotten."""
        return {"goal": self.goal} | {name: [item.id for item in getattr(self, name)] for name in SECTIONS}

    def context(self, max_tokens: int = 2000, *, count: Callable[[str], int] | None = None) -> str:
        """Text for a prompt: quoted, cited and within the budget, of which what is pinned takes all that it needs."""
        from reverie._text.prompt_context import pack
        from reverie._text.sectioning import Section, pack_sections, pack_whole

        def section(name: str) -> Section:
            if name == "procedures":
                fill = partial(pack_whole, {one.id: str(one) for one in self.procedures})
            else:
                fill = partial(pack, self.goal, [_with_approach(match) for match in getattr(self, name)], gaps=())
            return Section(SECTIONS[name], fill, first=name == "pinned")

        return pack_sections([section(name) for name in SECTIONS if getattr(self, name)], max_tokens, count)

    def __bool__(self) -> bool:
        return any(getattr(self, name) for name in SECTIONS)


def _with_approach(match: Match) -> Match:
    approach = match.metadata.get("approach") if "critique" in match.metadata else None
    return replace(match, text=f"{match.text}\nRejected approach: {approach}") if approach else match


@dataclass(frozen=True, slots=True)
class Critiqued:
    """`id` is the record that keeps the feedback. `lesson` is None until an evaluator's feedback recurs."""

    id: str
    lesson: Record | None
