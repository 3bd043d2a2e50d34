"""From a successful episode to the calls that mattered, without the failures, the searching and the detours.

Tools that an agent only talks to itself through, such as a scratchpad. They are told by use and not by name.

Where the values of arguments turn up: in other calls, in results and in goals.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from reverie._learning.episodes import Episode, Step
from reverie._text.terms import STOP_WORDS, fold, stem, tokens

#: A value of more words than this is prose, whose words say nothing by recurring elsewhere.
_NAME_WORDS = 4
#: Shorter values, such as 1 or "no", turn up everywhere by chance.
_DISTINCTIVE_LENGTH = 3


def leaves(value: object) -> Iterator[str]:
    """The strings and numbers in a JSON value, in lower case."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    elif value is not None and not isinstance(value, bool) and (text := str(value).strip().lower()):
        yield text


def distinctive(value: object) -> set[str]:
    return {leaf for leaf in leaves(value) if len(leaf) >= _DISTINCTIVE_LENGTH}


def is_prose(value: str) -> bool:
    return len(value.split()) > _NAME_WORDS


def as_text(result: object) -> str:
    return result if isinstance(result, str) else "" if result is None else json.dumps(result, ensure_ascii=False)


def holds(text: str, value: str) -> bool:
    """Whether a text in lower case holds a value whole."""
    start = text.find(value)
    while start >= 0:
        end = start + len(value)
        if not (text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()):
            return True
        start = text.find(value, end)
    return False


def name_words(name: str) -> list[str]:
    """The words of a name in snake case or camel case."""
    return [fold(word) for word in re.findall(r"[A-Z]?[^\W\dA-Z_]+|[A-Z]+(?![a-z])", name)]


def stems(text: str) -> set[str]:
    return {stem(word) for word in tokens(text) if word.lower() not in STOP_WORDS and not word.isdigit()}


def is_named(value: str, goal: set[str]) -> bool:
    """Whether a goal's stems name a value. "The printer" names "printer 2"."""
    own = set() if is_prose(value) else stems(value)
    return bool(own) and own <= goal


def masked(text: str, steps: Iterable[Step]) -> str:
    """A text with a slot for each argument's value, and "…" for whatever else looks like a name or a number."""
    slots: dict[str, str] = {}
    text = " ".join(text.split())
    lowered = text.lower()
    quoted: dict[str, str] = {}
    for step in steps:
        for name, value in step.args.items():
            for leaf in leaves(value):
                if not is_prose(leaf):
                    slots |= dict.fromkeys(stems(leaf) - slots.keys(), name)
                # A goal that is passed on whole, as to a search, would have no words left to be known by.
                if leaf in lowered and _DISTINCTIVE_LENGTH <= len(leaf) < 0.8 * len(lowered):
                    quoted.setdefault(leaf, name)

    def hidden(found: re.Match[str]) -> str:
        word = found[0]
        if slot := quoted.get(word.lower()) or slots.get(stem(word)):
            return f"{{{slot}}}"
        starts_sentence = text[: found.start()].rstrip(" \"'{[")[-1:] in ("", ".", "!", "?", ":")
        is_name = word[0].isupper() and not starts_sentence and word != "I"
        return "…" if is_name or re.search(r"[\d@/\\]", word) else word

    whole = [rf"(?<![a-z0-9]){re.escape(value)}(?![a-z0-9])" for value in sorted(quoted, key=len, reverse=True)]
    with_slots = re.sub("|".join([*whole, r"\w+(?:[-.@/\\]\w+)*"]), hidden, text, flags=re.IGNORECASE)
    return re.sub(r"(\{[^{}]*\}|…)(?: (?:\1|…))+", r"\1", with_slots)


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


#: This share of a tool's calls must take only prose. A few thoughts are short.
_MOSTLY = 0.8


def asides(episodes: Sequence[Episode]) -> set[str]:
    """Tools that take prose and tell nothing. A message to someone is such too, but is answered and has its place."""
    calls: dict[str, list[Step]] = defaultdict(list)
    for step in (step for episode in episodes for step in episode.steps if step.ok):
        calls[step.tool].append(step)
    mute = {tool for tool, own in calls.items() if _is_mute(own) and not _is_the_point(tool, episodes)}
    return {tool for tool in mute if all(one.result == "" for one in calls[tool]) or _drifts(tool, episodes, mute)}


def _is_mute(calls: Sequence[Step]) -> bool:
    """Its answer is always the same, apart from an echo of what it was told."""
    wordy, answers = 0, set()
    for call in calls:
        said, answer = list(leaves(call.args)), as_text(call.result).lower()
        wordy += bool(said) and all(map(is_prose, said))
        for text in said:
            answer = answer.replace(text, "")
        answers.add(answer)
    return len(answers) == 1 and wordy >= _MOSTLY * len(calls)


def _is_the_point(tool: str, episodes: Sequence[Episode]) -> bool:
    """Whether most episodes that use it end with it, or have a goal that names it."""
    words = stems(" ".join(name_words(tool)))
    users = [episode for episode in episodes if any(step.tool == tool for step in episode.steps)]
    return sum(one.steps[-1].tool == tool or bool(words & stems(one.goal)) for one in users) > len(users) / 2


def _drifts(tool: str, episodes: Sequence[Episode], mute: Collection[str]) -> bool:
    """Whether episodes that otherwise take the same steps mostly differ in where they call it."""
    places: dict[tuple[str, ...], list[tuple[int, ...]]] = defaultdict(list)
    for episode in episodes:
        tools = [step.tool for step in episode.steps if step.ok and (step.tool == tool or step.tool not in mute)]
        if own := tuple(number for number, name in enumerate(tools) if name == tool):
            places[tuple(name for name in tools if name != tool)].append(own)
    compared = [own for own in places.values() if len(own) > 1]
    return sum(max(map(own.count, set(own))) for own in compared) < _MOSTLY * sum(map(len, compared))
