"""Choosing the messages of a window.

The runs of messages that a provider takes whole or not at all.

What a message costs, and cutting its tool output down.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from reverie._documents.messages import Message, as_json, parse_message
from reverie._protocol.sessions import Fit, Transcript, Window
from reverie._sessions.digest import digest, render
from reverie.errors import InvalidInput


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


Count = Callable[[str], int]
Raw = dict[str, Any]

#: About what providers charge for one large image. Its base64 says nothing of that.
ATTACHMENT_TOKENS = 1_600
_ATTACHMENTS = frozenset(
    {"image", "image_url", "input_image", "computer_screenshot", "input_audio", "file", "input_file", "document"}
)
_ERROR_LINE = re.compile(r"error|exception|fatal|\bfail|panic", re.IGNORECASE)


def cost(message: Raw, count: Count) -> int:
    """The count of its JSON, whose keys and quotes more than cover a provider's own framing."""
    attachments = 0

    def bare(value: Any) -> Any:
        nonlocal attachments
        if isinstance(value, list):
            return [bare(item) for item in value]
        if not isinstance(value, dict):
            return value
        if _is_attachment(value):
            attachments += 1
            return None
        return {key: item if key == "input" else bare(item) for key, item in value.items()}

    text = as_json(bare(message))
    return count(text) + attachments * ATTACHMENT_TOKENS


def _is_attachment(block: Raw) -> bool:
    source = block.get("source")
    is_text = isinstance(source, dict) and source.get("type") in ("text", "content")
    return str(block.get("type")) in _ATTACHMENTS and not is_text


def trimmed(message: Raw, parsed: Message, most: int, count: Count) -> Raw:
    """The message with each tool output cut to about `most` tokens, or the same object if none is longer."""
    results = iter(parsed.results)

    def cut(holder: Raw, key: str) -> Raw:
        text = next(results).content
        is_long = cost({key: holder.get(key)}, count) > most
        shorter = {**holder, key: shortened(text, most, count)} if is_long else holder
        return shorter if is_long and cost(shorter, count) < cost(holder, count) else holder

    if not parsed.results:
        return message
    if "role" not in message:
        # A screenshot is an object, for which a text cannot stand in.
        return message if isinstance(message.get("output"), dict) else cut(message, "output")
    if parsed.role == "tool":
        return cut(message, "content")
    if parsed.role != "user" or not isinstance(blocks := message["content"], list):
        return message  # What a provider's own tool gave must go back as it came.
    own = [cut(block, "content") if _is_result(block) else block for block in blocks]
    return message if own == blocks else {**message, "content": own}


def _is_result(block: object) -> bool:
    return isinstance(block, dict) and str(block.get("type")).endswith("tool_result")


def shortened(text: str, most: int, count: Count) -> str:
    """Its start, its end and the first error between them, or at the least a note of the cut."""
    if (tokens := count(text)) <= most:
        return text
    room = len(text) * most // tokens
    while True:
        head, middle, tail = text[: room // 2], text[room // 2 : len(text) - room // 4], text[len(text) - room // 4 :]
        error = ""
        if found := _ERROR_LINE.search(middle):
            start = max(middle.rfind("\n", 0, found.start()) + 1, found.start() - room // 8)
            error = middle[start : start + room // 4].partition("\n")[0]
        parts = head, f"[{len(middle) - len(error):,} characters cut]", error and f"{error}\n[…]", tail
        if count(shorter := "\n".join(filter(None, parts))) <= most or not room:
            return shorter
        room = room * 4 // 5


#: Shares of the budget for one tool output, once the conversation does not fit. The latest is still to be read.
_OLDER_OUTPUT, _LATEST_OUTPUT = 1 / 8, 1 / 2
#: The summary's share of the room that is left by what every window holds, and the most that is set aside for it.
_SUMMARY, _SUMMARY_TOKENS = 1 / 2, 2_000


@dataclass(frozen=True, slots=True)
class Plan:
    """A window that still lacks its summary."""

    parsed: list[Message]
    head: list[Raw]
    #: The messages to send, by their positions in the transcript.
    kept: dict[int, Raw]
    dropped: list[int]
    tokens: int


def plan(transcript: Transcript, fit: Fit, count: Count) -> Plan:
    parsed = [parse_message(message) for message in transcript.messages]
    head = _head(transcript, parsed)
    chooser = _Chooser(transcript.messages, parsed, fit, count, sum(cost(message, count) for message in head))
    kept, tokens = chooser.choose()
    dropped = [position for position, message in enumerate(parsed) if message.role != "system" and position not in kept]
    return Plan(parsed, head, kept, dropped, tokens)


def window(transcript: Transcript, made: Plan, fit: Fit, count: Count) -> Window:
    turns, tokens, summary = list(made.kept.values()), made.tokens, None
    if fit.strategy != "sliding" and made.dropped:
        unread = [position for position in made.dropped if position >= transcript.digested]
        request = next((one.text for one in reversed(made.parsed) if one.role == "user" and one.text), "")
        summary = render(
            digest(made.parsed, unread, transcript.digest),
            fit.strategy,
            request,
            lambda text: made.tokens + cost(_aside(text), count) <= fit.max_tokens,
        )
    if summary:
        turns.insert(0, _aside(summary))
        tokens += cost(turns[0], count)
    system = "\n\n".join(parse_message(message).text for message in made.head)
    cut = sum(message is not transcript.messages[position] for position, message in made.kept.items())
    return Window([*made.head, *turns], system, turns, tokens, len(made.dropped), cut, summary)


def _aside(summary: str) -> Raw:
    """It quotes users and tools, so it must not speak with the system's voice."""
    return {"role": "user", "content": summary}


def _head(transcript: Transcript, parsed: Sequence[Message]) -> list[Raw]:
    """Each system message once, since a program that restarts tends to add its own again, and then the constraints."""
    system = (raw for raw, message in zip(transcript.messages, parsed, strict=True) if message.role == "system")
    head = list({as_json(message): message for message in system}.values())
    if transcript.pinned:
        lines = (f"- {text}" for text in transcript.pinned)
        head.append({"role": "system", "content": "\n".join(["Constraints for this conversation:", *lines])})
    return head


class _Chooser:
    def __init__(self, raw: Sequence[Raw], parsed: Sequence[Message], fit: Fit, count: Count, head: int) -> None:
        self._raw, self._parsed, self._fit, self._count, self._head = raw, parsed, fit, count, head
        self._exchanges = exchanges(raw, parsed)

    def choose(self) -> tuple[dict[int, Raw], int]:
        """The messages in order, and the tokens that they and the head take."""
        fit = self._fit
        if (kept := self._all()) is None:
            kept = self._needed()
            room = fit.max_tokens - self._head - self._cost(kept)
            reserved = 0 if fit.strategy == "sliding" else min(int(room * _SUMMARY), _SUMMARY_TOKENS)
            kept |= self._recent(kept, room - reserved)
        return dict(sorted(kept.items())), self._head + self._cost(kept)

    def _all(self) -> dict[int, Raw] | None:
        """Everything, if that fits."""
        kept: dict[int, Raw] = {}
        spent = self._head
        for exchange in reversed(self._exchanges):
            kept |= (own := self._cut(exchange, self._fit.max_tool_tokens))
            if (spent := spent + self._cost(own)) > self._fit.max_tokens:
                break
        return kept if spent <= self._fit.max_tokens and len(kept) <= (self._fit.max_messages or len(kept)) else None

    def _needed(self) -> dict[int, Raw]:
        """The user's latest request, however many tool calls ago it was made, and the last exchange."""
        requests = [exchange for exchange in self._exchanges if exchange.is_request]
        most = self._most(_LATEST_OUTPUT)
        while True:
            kept: dict[int, Raw] = {}
            for exchange in (*requests[-1:], *self._exchanges[-1:]):
                kept |= self._cut(exchange, most)
            if (tokens := self._head + self._cost(kept)) <= self._fit.max_tokens:
                return kept
            if not most:
                raise InvalidInput(
                    f"max_tokens is {self._fit.max_tokens:,}, but the system messages, the pinned constraints, "
                    f"the user's latest message and the last exchange need {tokens:,}"
                )
            most //= 2

    def _recent(self, needed: dict[int, Raw], room: int) -> dict[int, Raw]:
        """As many of the latest exchanges as fit, with no gap, and starting with a request if they reach one."""
        taken: dict[int, Raw] = {}
        from_request: dict[int, Raw] | None = None
        places = (self._fit.max_messages or len(self._raw)) - len(needed)
        for exchange in reversed(self._exchanges):
            if exchange.positions[0] not in needed:
                own = self._cut(exchange, self._most(_OLDER_OUTPUT))
                room, places = room - self._cost(own), places - len(own)
                if room < 0 or places < 0:
                    return taken if from_request is None else from_request
                taken |= own
            if exchange.is_request:
                from_request = dict(taken)
        return taken

    def _most(self, share: float) -> int:
        return self._fit.max_tool_tokens or int(self._fit.max_tokens * share)

    def _cut(self, exchange: Exchange, most: int | None) -> dict[int, Raw]:
        return {
            at: self._raw[at] if most is None else trimmed(self._raw[at], self._parsed[at], most, self._count)
            for at in exchange.positions
        }

    def _cost(self, messages: dict[int, Raw]) -> int:
        return sum(cost(message, self._count) for message in messages.values())
