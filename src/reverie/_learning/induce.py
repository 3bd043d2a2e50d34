"""From episodes to procedures, after Agent Workflow Memory (Wang et al., 2024), with no model and no labels."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

from reverie._learning import goals, grouping
from reverie._learning.asides import asides
from reverie._learning.episodes import Episode
from reverie._learning.generalising import generalise
from reverie._learning.goals import Cue, Matcher
from reverie._learning.key_steps import Trail, distil
from reverie._learning.mentions import as_text, masked, name_words
from reverie._protocol.procedure import ProcedureStep

#: What is seen once is an episode. What is seen this often recurs.
_RECURS = 2
#: A failed episode is held against the procedure that fits its goal best, if it fits this well.
_SIMILAR = 0.5
_MOST_CUES = 50
_MOST_PITFALLS = 3
_NAME_LENGTH = 80
_ERROR_LENGTH = 120


@dataclass(slots=True)
class Induced:
    name: str
    steps: list[ProcedureStep]
    prerequisites: list[str]
    cues: list[Cue]
    subroutine: bool
    #: The successful episodes that it comes from, oldest first.
    episodes: list[Episode]
    #: The failed episodes with such a goal.
    similar: list[Episode] = field(default_factory=list)

    def was_followed(self, episode: Episode) -> bool:
        """Whether an episode took its steps and did little else, whatever came of the last."""
        *first, last = [step.tool for step in self.steps if not step.optional]
        worked = (step.tool for step in episode.steps[:-1] if step.ok)
        is_direct = 0 < len(episode.steps) <= 2 * len(self.steps) and episode.steps[-1].tool == last
        return is_direct and grouping.in_order(first, worked)

    def pitfalls(self) -> list[str]:
        tools = {step.tool for step in self.steps}
        seen = Counter(what for episode in (*self.episodes, *self.similar) for what in _troubles(episode, tools))
        return [
            f"{what} ({count} episode{'s' * (count > 1)})"
            for what, count in sorted(seen.items(), key=lambda item: (-item[1], item[0]))[:_MOST_PITFALLS]
        ]


def _troubles(episode: Episode, tools: set[str]) -> set[str]:
    def said(text: str) -> str:
        words = masked(text[: 4 * _ERROR_LENGTH], episode.steps)[:_ERROR_LENGTH]
        return f" with {json.dumps(words, ensure_ascii=False)}" if words else ""

    errors = {(step.tool, as_text(step.result)) for step in episode.steps if not step.ok and step.tool in tools}
    if not errors and not episode.success and episode.outcome:
        return {f"the task failed{said(episode.outcome)}"}
    return {f"{tool} failed{said(error)}" for tool, error in errors}


def induce(episodes: Sequence[Episode]) -> list[Induced]:
    """`episodes` are oldest first."""
    templates = {episode.id: goals.template(episode) for episode in episodes}
    cues = {id: goals.cue(template) for id, template in templates.items()}
    idle = asides([episode for episode in episodes if episode.success])
    episodes = [replace(one, steps=[step for step in one.steps if step.tool not in idle]) for one in episodes]
    order = {episode.id: number for number, episode in enumerate(episodes)}
    groups = grouping.tasks(distil([episode for episode in episodes if episode.success]), cues)

    def learned(groups: Sequence[list[Trail]], *, subroutine: bool) -> Iterator[Induced]:
        for group in (group for group in groups if len(group) >= _RECURS):
            trails = sorted(group, key=lambda trail: order[trail.episode.id])
            steps, needs = generalise(trails)
            if len(steps) > 1 and not all(step.optional for step in steps):
                own = [trail.episode for trail in trails]
                name = _name([] if subroutine else [templates[episode.id] for episode in own], steps)
                yield Induced(name, steps, needs, _cues(own, cues, steps), subroutine, own)

    whole = list(learned(groups, subroutine=False))
    matcher = Matcher([procedure.cues for procedure in whole])
    for episode in (episode for episode in episodes if whole and not episode.success):
        fits = matcher.fits(cues[episode.id])
        if max(fits) >= _SIMILAR:
            whole[fits.index(max(fits))].similar.append(episode)
    parts = grouping.subroutines(groups, ([step.tool for step in procedure.steps] for procedure in whole))
    return [*whole, *learned(parts, subroutine=True)]


def _name(templates: Sequence[str], steps: Sequence[ProcedureStep]) -> str:
    """A goal that recurs, or else the tools."""
    short = Counter(template for template in templates if len(template) <= _NAME_LENGTH and goals.cue(template))
    for template, count in short.most_common(1):
        if count >= max(_RECURS, len(templates) / 4):
            return template.rstrip(".")
    return ", ".join(tool for tool, _ in groupby(step.tool for step in steps))[: 4 * _NAME_LENGTH]


def _cues(episodes: Sequence[Episode], cues: Mapping[str, Cue], steps: Sequence[ProcedureStep]) -> list[Cue]:
    """The latest wordings of its goal, and the words of its tools, which a new goal may use instead."""
    wordings = list(dict.fromkeys(tuple(cues[episode.id]) for episode in reversed(episodes)))[:_MOST_CUES]
    tools = goals.cue(" ".join(word for step in steps for word in name_words(step.tool)))
    return [*map(list, wordings), tools]
