"""The runs of messages that a provider takes whole or not at all."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from reverie._documents.messages import Message


@dataclass(frozen=True, slots=True)
class Exchange:
    """One message, or tool calls with their results and all that came between."""

    positions: tuple[int, ...]
    #: It opens with the user's own words.
    is_request: bool


def exchanges(raw: Sequence[Mapping[str, Any]], parsed: Sequence[Message]) -> list[Exchange]:
    """All but the system messages and what a provider would refuse: a result with no call, or an abandoned call."""
    spoken = [position for position, message in enumerate(parsed) if message.role != "system"]
    reach, orphans, unanswered = _pairs(raw, parsed, spoken)
    runs: list[list[int]] = []
    end = -1
    for position in spoken:
        if position > end and not (runs and _leads_into(raw[runs[-1][-1]], parsed[position])):
            runs.append([])
        runs[-1].append(position)
        end = max(end, reach.get(position, position))

    def is_whole(run: list[int]) -> bool:
        return orphans.isdisjoint(run) and (run is runs[-1] or unanswered.isdisjoint(run))

    return [
        Exchange(tuple(run), parsed[run[0]].role == "user" and not parsed[run[0]].results)
        for run in runs
        if is_whole(run)
    ]


def _leads_into(item: Mapping[str, Any], following: Message) -> bool:
    """In the Responses API one turn is several items: reasoning and what it led to, or calls made together."""
    kind = item.get("type")
    return following.role == "assistant" and (
        kind == "reasoning" or (str(kind).endswith("_call") and bool(following.calls))
    )


def _pairs(
    raw: Sequence[Mapping[str, Any]], parsed: Sequence[Message], spoken: Sequence[int]
) -> tuple[dict[int, int], set[int], set[int]]:
    """Where each call's last result is, the results that have no call, and the calls that have no result."""
    waiting: dict[str | None, list[int]] = defaultdict(list)
    reach: dict[int, int] = {}
    orphans: set[int] = set()
    for position in spoken:
        if "role" not in raw[position] and "call_id" not in raw[position]:
            continue  # A tool that the provider ran itself.
        for call in parsed[position].calls:
            waiting[call.id].append(position)
        for result in parsed[position].results:
            if waiting[result.id]:
                reach[waiting[result.id].pop()] = position
            else:
                orphans.add(position)
    return reach, orphans, {position for positions in waiting.values() for position in positions}
