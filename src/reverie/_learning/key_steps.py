"""From a successful episode to the calls that mattered, without the failures, the searching and the detours."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

from reverie._learning.episodes import Episode, Step
from reverie._learning.mentions import as_text, distinctive, holds, is_named, name_words, stems

#: A tool is for looking around if more than this share of its calls lead nowhere.
_WASTEFUL = 0.25


@dataclass(frozen=True, slots=True)
class Call:
    step: Step
    #: The result as text in lower case.
    seen: str
    #: It ended a search with the same tool.
    repeats: bool


@dataclass(frozen=True, slots=True)
class Trail:
    """The calls of one episode that mattered."""

    episode: Episode
    calls: list[Call]
    #: The tools that acted, in order, without those that looked around for them.
    outline: tuple[str, ...]

    @property
    def tools(self) -> list[str]:
        return [call.step.tool for call in self.calls]


class _Flow:
    """An episode's steps that worked, and which of them drew on which."""

    def __init__(self, episode: Episode) -> None:
        self.episode = episode
        worked = (step for step in episode.steps if step.ok)
        self.steps = [[*same][-1] for _, same in groupby(worked, key=lambda step: (step.tool, step.args))]
        self.goal = stems(episode.goal)
        self.values = [distinctive(step.args) for step in self.steps]
        self.seen = [as_text(step.result).lower() for step in self.steps]

    def _source(self, index: int, value: str) -> int | None:
        """The last call of another tool that dealt with a value or, failing that, the last that showed it."""
        earlier = [n for n in reversed(range(index)) if self.steps[n].tool != self.steps[index].tool]
        dealt = next((n for n in earlier if value in self.values[n]), None)
        return dealt if dealt is not None else next((n for n in earlier if holds(self.seen[n], value)), None)

    def leading_to(self, ends: Iterable[int]) -> set[int]:
        kept = set(ends)
        for index in reversed(range(len(self.steps))):
            if index in kept:
                kept |= {n for value in self.values[index] if (n := self._source(index, value)) is not None}
        return kept

    def wasted(self) -> list[str]:
        """The tool of each call that was made again, that nothing drew on and that the goal does not name."""
        useful = self.leading_to({step.tool: index for index, step in enumerate(self.steps)}.values())
        return [
            step.tool
            for index, step in enumerate(self.steps)
            if index not in useful and not any(is_named(value, self.goal) for value in self.values[index])
        ]

    def trail(self, searching: Collection[str], rare: Collection[str]) -> Trail:
        tools, last = [step.tool for step in self.steps], len(self.steps) - 1
        detours = {tool for tool in tools if tool in rare and not stems(" ".join(name_words(tool))) & self.goal}
        acts = [n for n, tool in enumerate(tools) if n == last or not (tool in searching or tool in detours)]
        kept = self.leading_to(acts)
        # A search's last call found what it was after, even if the next call does not quote it.
        kept |= {
            n - 1 for n in acts if n and tools[n - 1] in searching and tools[n - 1] not in {tools[k] for k in kept}
        }
        calls, start = [], 0
        for n in sorted(kept):
            calls.append(Call(self.steps[n], self.seen[n], tools[n] in searching and tools[n] in tools[start:n]))
            start = n + 1 if n in acts else start
        # Twice is told from once, but not from five times.
        outline = [tool for _, same in groupby(tools[n] for n in acts) for tool in [*same][:2]]
        return Trail(self.episode, calls, tuple(outline))


def distil(episodes: Sequence[Episode]) -> list[Trail]:
    """They are taken together, since what a tool is for shows only across episodes."""
    flows = [flow for flow in map(_Flow, episodes) if flow.steps]
    calls = Counter(step.tool for flow in flows for step in flow.steps)
    wasted = Counter(tool for flow in flows for tool in flow.wasted())
    users = Counter(tool for flow in flows for tool in {step.tool for step in flow.steps})
    searching = {tool for tool, count in wasted.items() if count > _WASTEFUL * calls[tool] and users[tool] > 1}
    rare = {tool for tool, count in users.items() if count == 1}
    return [flow.trail(searching, rare) for flow in flows]
