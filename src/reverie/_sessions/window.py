"""Choosing the messages of a window."""

from collections.abc import Sequence
from dataclasses import dataclass

from reverie._documents.messages import Message, as_json, parse_message
from reverie._protocol.sessions import Fit, Transcript, Window
from reverie._sessions.digest import digest
from reverie._sessions.exchanges import Exchange, exchanges
from reverie._sessions.rendering import render
from reverie._sessions.sizing import Count, Raw, cost, trimmed
from reverie.errors import InvalidInput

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
