"""Fitting a conversation into a budget of tokens: which messages to keep, and how far to cut their tool outputs."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from reverie._documents.messages import Message, as_json, parse_message
from reverie._protocol.sessions import Transcript, Window, WindowOptions
from reverie._sessions.digest import digest, render
from reverie.errors import InvalidInput

Count = Callable[[str], int]
Raw = dict[str, Any]
#: The positions of messages that are kept or dropped together: one message, or tool calls up to their last result.
_Exchange = list[int]
#: About what providers charge for one large image, which the length of its base64 does not predict.
_ATTACHMENT_TOKENS = 1_600
_ATTACHMENTS = frozenset(
    {"image", "image_url", "input_image", "computer_screenshot", "input_audio", "file", "input_file", "document"}
)
_ERROR_LINE = re.compile(r"error|exception|fatal|\bfail|panic", re.IGNORECASE)
#: A tool output's share of the budget if the conversation does not fit. The latest gets more, as it is still unread.
_OLDER_OUTPUT, _LATEST_OUTPUT = 1 / 8, 1 / 2
#: The summary's share of the tokens left after the required messages, and the most that are reserved for it.
_SUMMARY_SHARE, _SUMMARY_TOKENS = 1 / 2, 2_000


@dataclass(frozen=True, slots=True)
class Plan:
    """The messages that were chosen for a window, before the summary of the others is added."""

    parsed: list[Message]
    head: list[Raw]
    #: The messages to send, by their positions in the transcript.
    kept: dict[int, Raw]
    dropped: list[int]
    tokens: int


def plan_window(transcript: Transcript, options: WindowOptions, count: Count) -> Plan:
    """Choose the messages for a window. The caller can then have an LLM summarise the dropped ones."""
    parsed = [parse_message(message) for message in transcript.messages]
    head = _head(transcript, parsed)
    chooser = _Chooser(transcript.messages, parsed, options, count, sum(_tokens(message, count) for message in head))
    kept, tokens = chooser.choose()
    dropped = [position for position, message in enumerate(parsed) if message.role != "system" and position not in kept]
    return Plan(parsed, head, kept, dropped, tokens)


def build_window(transcript: Transcript, planned: Plan, options: WindowOptions, count: Count) -> Window:
    """Build the `planned` window, adding a summary of the dropped messages unless the strategy is "sliding"."""
    turns, tokens, summary = list(planned.kept.values()), planned.tokens, None
    if options.strategy != "sliding" and planned.dropped:
        unread = [position for position in planned.dropped if position >= transcript.digested]
        request = next((one.text for one in reversed(planned.parsed) if one.role == "user" and one.text), "")
        summary = render(
            digest(planned.parsed, unread, transcript.digest),
            options.strategy,
            request,
            lambda text: planned.tokens + _tokens(_summary_message(text), count) <= options.max_tokens,
        )
    if summary:
        turns.insert(0, _summary_message(summary))
        tokens += _tokens(turns[0], count)
    system = "\n\n".join(parse_message(message).text for message in planned.head)
    cut = sum(message is not transcript.messages[position] for position, message in planned.kept.items())
    return Window([*planned.head, *turns], system, turns, tokens, len(planned.dropped), cut, summary)


def _summary_message(summary: str) -> Raw:
    """Wrap `summary` in a user message. It quotes users and tools, so it must not have system authority."""
    return {"role": "user", "content": summary}


def _head(transcript: Transcript, parsed: Sequence[Message]) -> list[Raw]:
    """Return the messages that open every window: each distinct system message, then the pinned constraints."""
    system = (raw for raw, message in zip(transcript.messages, parsed, strict=True) if message.role == "system")
    head = list({as_json(message): message for message in system}.values())
    if transcript.pinned:
        lines = (f"- {text}" for text in transcript.pinned)
        head.append({"role": "system", "content": "\n".join(["Constraints for this conversation:", *lines])})
    return head


class _Chooser:
    """Chooses the messages that fit in a token budget, of which system messages already take `head` tokens."""

    def __init__(
        self, raw: Sequence[Raw], parsed: Sequence[Message], options: WindowOptions, count: Count, head: int
    ) -> None:
        self._raw, self._parsed, self._options, self._count, self._head = raw, parsed, options, count, head
        self._exchanges = _group_exchanges(raw, parsed)

    def choose(self) -> tuple[dict[int, Raw], int]:
        """Return the chosen messages by position, and the tokens that they and the system messages take."""
        options = self._options
        if (kept := self._all()) is None:
            kept = self._required()
            room = options.max_tokens - self._head - self._total(kept)
            reserved = 0 if options.strategy == "sliding" else min(int(room * _SUMMARY_SHARE), _SUMMARY_TOKENS)
            kept |= self._recent(kept, room - reserved)
        return dict(sorted(kept.items())), self._head + self._total(kept)

    def _all(self) -> dict[int, Raw] | None:
        """Return the whole conversation if it fits, and None otherwise."""
        kept: dict[int, Raw] = {}
        spent = self._head
        for exchange in reversed(self._exchanges):
            kept |= (messages := self._trim(exchange, self._options.max_tool_tokens))
            if (spent := spent + self._total(messages)) > self._options.max_tokens:
                break
        is_too_many = len(kept) > (self._options.max_messages or len(kept))
        return None if is_too_many or spent > self._options.max_tokens else kept

    def _required(self) -> dict[int, Raw]:
        """Return, by position, the messages that must be kept: the user's latest message and the last exchange."""
        requests = [exchange for exchange in self._exchanges if self._is_request(exchange)]
        limit = self._output_limit(_LATEST_OUTPUT)
        while True:
            kept: dict[int, Raw] = {}
            for exchange in (*requests[-1:], *self._exchanges[-1:]):
                kept |= self._trim(exchange, limit)
            if (tokens := self._head + self._total(kept)) <= self._options.max_tokens:
                return kept
            if not limit:
                raise InvalidInput(
                    f"max_tokens is {self._options.max_tokens:,}, but the system messages, the pinned constraints, "
                    f"the user's latest message and the last exchange need {tokens:,}"
                )
            limit //= 2

    def _recent(self, required: dict[int, Raw], room: int) -> dict[int, Raw]:
        """Return the latest messages that fit in `room` tokens, starting at a user's message if possible."""
        taken: dict[int, Raw] = {}
        from_request: dict[int, Raw] | None = None
        slots = (self._options.max_messages or len(self._raw)) - len(required)
        for exchange in reversed(self._exchanges):
            if exchange[0] not in required:
                messages = self._trim(exchange, self._output_limit(_OLDER_OUTPUT))
                room, slots = room - self._total(messages), slots - len(messages)
                if room < 0 or slots < 0:
                    return taken if from_request is None else from_request
                taken |= messages
            if self._is_request(exchange):
                from_request = dict(taken)
        return taken

    def _is_request(self, exchange: _Exchange) -> bool:
        """Return whether `exchange` starts with a message from the user that is not a tool result."""
        first = self._parsed[exchange[0]]
        return first.role == "user" and not first.results

    def _output_limit(self, share: float) -> int:
        return self._options.max_tool_tokens or int(self._options.max_tokens * share)

    def _trim(self, exchange: _Exchange, limit: int | None) -> dict[int, Raw]:
        return {
            at: self._raw[at] if limit is None else _trim_outputs(self._raw[at], self._parsed[at], limit, self._count)
            for at in exchange
        }

    def _total(self, messages: dict[int, Raw]) -> int:
        return sum(_tokens(message, self._count) for message in messages.values())


def _group_exchanges(raw: Sequence[Mapping[str, Any]], parsed: Sequence[Message]) -> list[_Exchange]:
    """Group messages so that tool calls stay with their results. Drop system messages and unpaired calls or results."""
    positions = [position for position, message in enumerate(parsed) if message.role != "system"]
    last_result, orphans, unanswered = _match_calls(raw, parsed, positions)
    groups: list[_Exchange] = []
    end = -1
    for position in positions:
        if position > end and not (groups and _same_turn(raw[groups[-1][-1]], parsed[position])):
            groups.append([])
        groups[-1].append(position)
        end = max(end, last_result.get(position, position))
    # The calls in the last exchange may still get their results.
    complete = [group for group in groups if group is groups[-1] or unanswered.isdisjoint(group)]
    return [group for group in complete if orphans.isdisjoint(group)]


def _same_turn(item: Mapping[str, Any], following: Message) -> bool:
    """Return whether `following` is more of the same assistant turn as `item`, which OpenAI's Responses API splits."""
    kind = item.get("type")
    return following.role == "assistant" and (
        kind == "reasoning" or (str(kind).endswith("_call") and bool(following.calls))
    )


def _match_calls(
    raw: Sequence[Mapping[str, Any]], parsed: Sequence[Message], positions: Sequence[int]
) -> tuple[dict[int, int], set[int], set[int]]:
    """Pair tool calls with results. Return positions: ({call: last result}, unmatched results, unanswered calls)."""
    waiting: dict[str | None, list[int]] = defaultdict(list)
    last_result: dict[int, int] = {}
    orphans: set[int] = set()
    for position in positions:
        if "role" not in raw[position] and "call_id" not in raw[position]:
            continue  # A tool that the provider ran itself.
        for call in parsed[position].calls:
            waiting[call.id].append(position)
        for result in parsed[position].results:
            if waiting[result.id]:
                last_result[waiting[result.id].pop()] = position
            else:
                orphans.add(position)
    return last_result, orphans, {position for calls in waiting.values() for position in calls}


def _tokens(message: Raw, count: Count) -> int:
    """Count the tokens of a message's JSON, whose keys and quotes more than cover a provider's own framing."""
    attachments = 0

    def without_attachments(value: Any) -> Any:
        nonlocal attachments
        if isinstance(value, list):
            return [without_attachments(item) for item in value]
        if not isinstance(value, dict):
            return value
        if _is_attachment(value):
            attachments += 1
            return None
        return {key: item if key == "input" else without_attachments(item) for key, item in value.items()}

    text = as_json(without_attachments(message))
    return count(text) + attachments * _ATTACHMENT_TOKENS


def _is_attachment(block: Raw) -> bool:
    source = block.get("source")
    is_text = isinstance(source, dict) and source.get("type") in ("text", "content")
    return str(block.get("type")) in _ATTACHMENTS and not is_text


def _trim_outputs(message: Raw, parsed: Message, limit: int, count: Count) -> Raw:
    """Return `message` with each tool output cut to about `limit` tokens, or the same object if none is longer."""
    results = iter(parsed.results)

    def cut(holder: Raw, key: str) -> Raw:
        text = next(results).content
        if _tokens({key: holder.get(key)}, count) <= limit:
            return holder
        shorter = {**holder, key: _shorten(text, limit, count)}
        return shorter if _tokens(shorter, count) < _tokens(holder, count) else holder

    if not parsed.results:
        return message
    if "role" not in message:
        # A screenshot is an object, which text cannot replace.
        return message if isinstance(message.get("output"), dict) else cut(message, "output")
    if parsed.role == "tool":
        return cut(message, "content")
    if parsed.role != "user" or not isinstance(blocks := message["content"], list):
        return message  # The output of a provider's own tool must be sent back unchanged.
    trimmed = [cut(block, "content") if _is_result(block) else block for block in blocks]
    return message if trimmed == blocks else {**message, "content": trimmed}


def _is_result(block: object) -> bool:
    return isinstance(block, dict) and str(block.get("type")).endswith("tool_result")


def _shorten(text: str, limit: int, count: Count) -> str:
    """Cut `text` to `limit` tokens, keeping its start, its end, the first error between them and a note of the cut."""
    if (tokens := count(text)) <= limit:
        return text
    room = len(text) * limit // tokens
    while True:
        head, middle, tail = text[: room // 2], text[room // 2 : len(text) - room // 4], text[len(text) - room // 4 :]
        error = ""
        if found := _ERROR_LINE.search(middle):
            start = max(middle.rfind("\n", 0, found.start()) + 1, found.start() - room // 8)
            error = middle[start : start + room // 4].partition("\n")[0]
        parts = head, f"[{len(middle) - len(error):,} characters cut]", error and f"{error}\n[…]", tail
        if count(shorter := "\n".join(filter(None, parts))) <= limit or not room:
            return shorter
        room = room * 4 // 5
