"""A conversation's messages as parts: what each side said, each tool call and each result."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from reverie._documents.messages import Message, as_json, parse_message
from reverie._documents.model import Flaw, Part, Place
from reverie.errors import InvalidInput

#: Calls that wait for a result. A log with no results must not fill memory with them.
_MOST_WAITING = 1_000


class Transcript:
    """Reads one conversation in order, so that a result is credited to the tool that was called."""

    def __init__(self, conversation: str | None = None, title: str | None = None) -> None:
        self._blank = Part(text="", kind="message", conversation=conversation, title=title)
        self._tools: dict[str | None, str] = {}

    def read_all(self, messages: Iterable[object], place: Place | None = None) -> Iterator[Part | Flaw]:
        for number, message in enumerate(messages, 1):
            yield from self.read(message, replace(place or Place(), row=number))

    def read(self, value: object, place: Place) -> Iterator[Part | Flaw]:
        try:
            yield from self._parts(parse_message(value), place)
        except InvalidInput as error:
            yield Flaw(str(error), place)
        except (RecursionError, TypeError, ValueError) as error:
            yield Flaw(f"the message cannot be written as JSON: {error}", place)

    def _parts(self, message: Message, place: Place) -> list[Part]:
        blank = replace(self._blank, place=place, at=message.at)
        lines = [message.text]
        for call in message.calls:
            self._tools[call.id] = call.name
            lines.append(f"Called {call.name} with {as_json(call.args)}" if call.args else f"Called {call.name}")
            if len(self._tools) > _MOST_WAITING:
                del self._tools[next(iter(self._tools))]
        said = replace(
            blank,
            text="\n".join(filter(None, lines)),
            speaker=message.name or message.role,
            origin="user" if message.role == "user" else "agent",
        )
        results = [
            replace(
                blank,
                text=f"Error: {result.content}" if result.is_error else result.content,
                speaker=self._tools.pop(result.id, None) or (message.role == "tool" and message.name) or "tool",
                origin="tool",
            )
            for result in message.results
        ]
        # A user's turn answers the calls before it, and an assistant's holds the results of its own.
        return [*results, said] if message.role == "user" else [said, *results]
