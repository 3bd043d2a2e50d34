"""Tools that an agent only talks to itself through, such as a scratchpad. They are told by use and not by name."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from reverie._learning.episodes import Episode, Step
from reverie._learning.mentions import as_text, is_prose, leaves, name_words, stems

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
