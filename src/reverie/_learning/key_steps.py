"""Reduction of successful episodes to their key steps: the calls left after dropping failures and detours.

What a tool is for is inferred from how values flow between goals, arguments and results, never from a list of names.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, groupby

from reverie._learning.episodes import Episode, Step
from reverie._text.terms import STOP_WORDS, fold, stem, tokens

#: A value with more words than this is prose. Its words turn up elsewhere by chance.
_PROSE_WORDS = 4
#: Shorter values, such as 1 or "no", turn up everywhere by chance.
_DISTINCTIVE_LENGTH = 3
#: A tool is a search tool if more than this share of its calls go unused.
_SEARCH_SHARE = 0.25
#: The share of a scratchpad's calls that must take only prose. It is below 1, because a few notes are short.
_SCRATCHPAD_SHARE = 0.8


@dataclass(frozen=True, slots=True)
class Call:
    step: Step
    #: The result as text in lower case.
    output: str
    #: Whether it was the last of several calls of a search tool.
    repeats: bool


@dataclass(frozen=True, slots=True)
class KeySteps:
    """The calls that mattered in one successful episode."""

    episode: Episode
    calls: list[Call]
    #: The tools that did the work, in order, without the searches that supplied their arguments.
    actions: tuple[str, ...]


def find_key_steps(episodes: Sequence[Episode]) -> list[KeySteps]:
    """Return the key steps of each episode. A tool's role shows only across episodes, so they are analysed together."""
    flows = [flow for flow in map(_DataFlow, episodes) if flow.steps]
    calls = Counter(step.tool for flow in flows for step in flow.steps)
    unused = Counter(tool for flow in flows for tool in flow.unused())
    users = Counter(tool for flow in flows for tool in {step.tool for step in flow.steps})
    search_tools = {tool for tool, count in unused.items() if count > _SEARCH_SHARE * calls[tool] and users[tool] > 1}
    rare = {tool for tool, count in users.items() if count == 1}
    return [flow.key_steps(search_tools, rare) for flow in flows]


class _DataFlow:
    """An episode's successful steps, and which earlier steps supplied their arguments."""

    def __init__(self, episode: Episode) -> None:
        self.episode = episode
        worked = (step for step in episode.steps if step.ok)
        self.steps = [[*same][-1] for _, same in groupby(worked, key=lambda step: (step.tool, step.args))]
        self.goal = _stems(episode.goal)
        self.values = [distinctive_values(step.args) for step in self.steps]
        self.output = [as_text(step.result).lower() for step in self.steps]

    def _source(self, index: int, value: str) -> int | None:
        """Return the index of the earlier step, by another tool, that supplied `value` to the step `index`, or None."""
        earlier = [n for n in reversed(range(index)) if self.steps[n].tool != self.steps[index].tool]
        took = (n for n in earlier if value in self.values[n])
        returned = (n for n in earlier if contains_word(self.output[n], value))
        return next(chain(took, returned), None)

    def with_dependencies(self, ends: Iterable[int]) -> set[int]:
        """Return the step indexes `ends`, plus those of all the steps that they depend on for their arguments."""
        kept = set(ends)
        for index in reversed(range(len(self.steps))):
            if index in kept:
                kept |= {n for value in self.values[index] if (n := self._source(index, value)) is not None}
        return kept

    def unused(self) -> list[str]:
        """Return the tool of each wasted call: one that was retried, and that neither the goal nor a step needed."""
        useful = self.with_dependencies({step.tool: index for index, step in enumerate(self.steps)}.values())
        return [
            step.tool
            for index, step in enumerate(self.steps)
            if index not in useful and not any(map(self._goal_names, self.values[index]))
        ]

    def _goal_names(self, value: str) -> bool:
        """Return whether the goal has every word of `value`, ignoring numbers: "the printer" names "printer 2"."""
        words = set() if _is_prose(value) else _stems(value)
        return bool(words) and words <= self.goal

    def key_steps(self, search_tools: Collection[str], rare: Collection[str]) -> KeySteps:
        """Return the calls that did the work or supplied its arguments, without unused searches and detours."""
        tools, last = [step.tool for step in self.steps], len(self.steps) - 1
        detours = {tool for tool in tools if tool in rare and not _stems(" ".join(name_words(tool))) & self.goal}
        acts = [n for n, tool in enumerate(tools) if n == last or not (tool in search_tools or tool in detours)]
        kept = self.with_dependencies(acts)
        # Keep a search just before an action: it found what was needed, even if the action does not quote it.
        missing = set(search_tools) - {tools[n] for n in kept}
        kept |= {n - 1 for n in acts if n and tools[n - 1] in missing}
        calls, start = [], 0
        for n in sorted(kept):
            calls.append(Call(self.steps[n], self.output[n], tools[n] in search_tools and tools[n] in tools[start:n]))
            start = n + 1 if n in acts else start
        # Keep at most two consecutive calls of a tool.
        actions = [tool for _, same in groupby(tools[n] for n in acts) for tool in [*same][:2]]
        return KeySteps(self.episode, calls, tuple(actions))


def scratchpad_tools(episodes: Sequence[Episode]) -> set[str]:
    """Return the tools that an agent only uses to think aloud: they take free text and always give the same reply.

    A tool that sends a message looks the same, but it acknowledges the call and keeps its position among the steps.
    """
    calls: dict[str, list[Step]] = defaultdict(list)
    for step in (step for episode in episodes for step in episode.steps if step.ok):
        calls[step.tool].append(step)
    candidates = {tool for tool in calls if _has_constant_reply(calls[tool]) and not _is_the_goal(tool, episodes)}
    silent = {tool for tool in candidates if all(step.result == "" for step in calls[tool])}
    return silent | {tool for tool in candidates - silent if _position_varies(tool, episodes, candidates)}


def _has_constant_reply(calls: Sequence[Step]) -> bool:
    """Return whether a tool mostly takes prose and always gives the same reply, apart from echoing its arguments."""
    prose_calls, answers = 0, set()
    for call in calls:
        arguments, answer = list(_leaves(call.args)), as_text(call.result).lower()
        prose_calls += bool(arguments) and all(map(_is_prose, arguments))
        for text in arguments:
            answer = answer.replace(text, "")
        answers.add(answer)
    return len(answers) == 1 and prose_calls >= _SCRATCHPAD_SHARE * len(calls)


def _is_the_goal(tool: str, episodes: Sequence[Episode]) -> bool:
    """Return whether most of the episodes that use `tool` end with it, or have a goal that names it."""
    words = _stems(" ".join(name_words(tool)))
    users = [episode for episode in episodes if any(step.tool == tool for step in episode.steps)]
    return sum(one.steps[-1].tool == tool or bool(words & _stems(one.goal)) for one in users) > len(users) / 2


def _position_varies(tool: str, episodes: Sequence[Episode], candidates: Collection[str]) -> bool:
    """Return whether episodes that otherwise take the same steps often call `tool` at different positions."""
    positions: dict[tuple[str, ...], list[tuple[int, ...]]] = defaultdict(list)
    for episode in episodes:
        tools = [step.tool for step in episode.steps if step.ok and (step.tool == tool or step.tool not in candidates)]
        if found := tuple(number for number, name in enumerate(tools) if name == tool):
            positions[tuple(name for name in tools if name != tool)].append(found)
    compared = [found for found in positions.values() if len(found) > 1]
    return sum(max(map(found.count, set(found))) for found in compared) < _SCRATCHPAD_SHARE * sum(map(len, compared))


def mask_values(text: str, steps: Iterable[Step]) -> str:
    """Replace tool argument values in `text` with placeholders, as in "refund {order_id}", and other names with "…"."""
    slots: dict[str, str] = {}
    text = " ".join(text.split())
    lowered = text.lower()
    quoted: dict[str, str] = {}
    for step in steps:
        for name, value in step.args.items():
            for leaf in _leaves(value):
                if not _is_prose(leaf):
                    slots |= dict.fromkeys(_stems(leaf) - slots.keys(), name)
                # A goal that is passed on whole, as to a search, is not masked, or it would have no keywords left.
                if leaf in lowered and _DISTINCTIVE_LENGTH <= len(leaf) < 0.8 * len(lowered):
                    quoted.setdefault(leaf, name)

    def mask(found: re.Match[str]) -> str:
        word = found[0]
        if slot := quoted.get(word.lower()) or slots.get(stem(word)):
            return f"{{{slot}}}"
        starts_sentence = text[: found.start()].rstrip(" \"'{[")[-1:] in ("", ".", "!", "?", ":")
        is_name = word[0].isupper() and not starts_sentence and word != "I"
        return "…" if is_name or re.search(r"[\d@/\\]", word) else word

    whole = [rf"(?<![a-z0-9]){re.escape(value)}(?![a-z0-9])" for value in sorted(quoted, key=len, reverse=True)]
    with_slots = re.sub("|".join([*whole, r"\w+(?:[-.@/\\]\w+)*"]), mask, text, flags=re.IGNORECASE)
    return re.sub(r"(\{[^{}]*\}|…)(?: (?:\1|…))+", r"\1", with_slots)


def distinctive_values(value: object) -> set[str]:
    """Return the strings and numbers in a JSON value that are too long to recur by chance."""
    return {leaf for leaf in _leaves(value) if len(leaf) >= _DISTINCTIVE_LENGTH}


def contains_word(text: str, value: str) -> bool:
    """Return whether `text` contains `value` as a whole word. Both are in lower case."""
    start = text.find(value)
    while start >= 0:
        end = start + len(value)
        if not (text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()):
            return True
        start = text.find(value, end)
    return False


def name_words(name: str) -> list[str]:
    """Split a name in snake case or camel case into its words."""
    return [fold(word) for word in re.findall(r"[A-Z]?[^\W\dA-Z_]+|[A-Z]+(?![a-z])", name)]


def as_text(result: object) -> str:
    return result if isinstance(result, str) else "" if result is None else json.dumps(result, ensure_ascii=False)


def _leaves(value: object) -> Iterator[str]:
    """Yield the strings and numbers in a JSON value, as lower-case text."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif value is not None and not isinstance(value, bool) and (text := str(value).strip().lower()):
        yield text


def _is_prose(value: str) -> bool:
    return len(value.split()) > _PROSE_WORDS


def _stems(text: str) -> set[str]:
    return {stem(word) for word in tokens(text) if word.lower() not in STOP_WORDS and not word.isdigit()}
