"""`memory.session(id)`: one conversation's history, and the part of it that fits a model's context."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any

from reverie._client.signatures import AsyncWrapper, awaited, public_methods
from reverie._protocol import sessions
from reverie._protocol.sessions import Strategy, Window
from reverie._protocol.write import Forget
from reverie._transport.handle import Handle
from reverie.errors import InvalidInput, NotFound


@public_methods
class Session:
    """A conversation's history, from `memory.session(id)`. It lasts until it is forgotten or expires from disuse."""

    def __init__(self, handle: Handle, id: str, idle: timedelta | None) -> None:
        options = sessions.SessionOptions.of(id=id, idle=idle)
        self.id, self._idle, self._handle = options.id, options.idle, handle

    def add(self, *messages: object) -> list[str]:
        """Append messages atomically, and return their record ids. Pass dicts, an SDK's message objects or lists."""
        flat = (one for given in messages for one in (given if isinstance(given, list | tuple) else [given]))
        request = sessions.AddMessages.of(session=self.id, messages=tuple(map(_as_message, flat)), idle=self._idle)
        return self._handle.send(request)

    def messages(self) -> list[dict[str, Any]]:
        """Return the whole history, as it was added."""
        return self._handle.send(sessions.ReadTranscript(session=self.id)).messages

    def pin(self, text: str, *, key: str | None = None) -> str:
        """Pin `text` as a constraint in every context window, and return its id. Reusing a `key` replaces its text."""
        pin = sessions.Constraint.of(text=text, key=_pin_key(text, key))
        return self._handle.send(sessions.AddMessages.of(session=self.id, messages=(), pin=pin, idle=self._idle))[0]

    def unpin(self, text: str | None = None, *, key: str | None = None) -> None:
        """Erase a constraint, by its `key` if it was pinned with one, and otherwise by its text."""
        if not self._handle.send(Forget.of(session=self.id, key=_pin_key(text, key))):
            raise NotFound(f"the session {self.id!r} has no constraint pinned as {key or text!r:.80}")

    def pinned(self) -> list[str]:
        """List the pinned constraints, oldest first."""
        return self._handle.send(sessions.ReadTranscript(session=self.id)).pinned

    def window(
        self,
        max_tokens: int,
        *,
        strategy: Strategy = "sliding",
        max_messages: int | None = None,
        max_tool_tokens: int | None = None,
        llm: bool = False,
        count: Callable[[str], int] | None = None,
    ) -> Window:
        """Return the system messages, the constraints and the latest messages, within `max_tokens`.

        Args:
            strategy: "sliding" drops older messages. "summary" and "facts" keep what matters most in them.
            max_messages, max_tool_tokens: The most messages to keep, and the size to cut each tool's output to.
            llm: Let the LLM write the summary, in at most one call.
            count: A function from a text to its number of tokens. Default: a cautious estimate.
        """
        from reverie._sessions.window import build_window, plan_window
        from reverie._text.tokens import estimate_tokens  # Keeps the stemmer out of `import reverie`.

        limits = {"max_tokens": max_tokens, "max_messages": max_messages, "max_tool_tokens": max_tool_tokens}
        options = sessions.WindowOptions.of(**limits, strategy=strategy, llm=llm)
        if options.llm and options.strategy == "sliding":
            raise InvalidInput('llm=True needs strategy="summary" or "facts"')
        if not callable(count := estimate_tokens if count is None else count):
            raise InvalidInput(f"count must be a function from a text to its tokens, not {type(count).__name__}")
        transcript = self._handle.send(sessions.ReadTranscript.of(session=self.id, renew=True, idle=self._idle))
        planned = plan_window(transcript, options, count)
        if options.llm and planned.dropped and (last := planned.dropped[-1]) >= transcript.digested:
            # Summarise half of the window too, so that the next few turns need no call.
            through = transcript.ids[(last + len(transcript.ids)) // 2]
            transcript = self._handle.send(sessions.Condense(session=self.id, through=through))
            planned = plan_window(transcript, options, count)
        return build_window(transcript, planned, options, count)

    def forget(self) -> int:
        """Erase the session's messages, constraints and notes, and return the number of records."""
        return self._handle.send(Forget(session=self.id))

    def __repr__(self) -> str:
        return f"<Session {self.id!r}>"


class AsyncSession(AsyncWrapper[Session]):
    """`Session` for asyncio, with the same methods, awaited."""

    def __init__(self, open: Callable[[], Session], id: str, idle: timedelta | None) -> None:
        super().__init__(open)
        self.id = sessions.SessionOptions.of(id=id, idle=idle).id

    add = awaited(Session.add)
    messages = awaited(Session.messages)
    pin = awaited(Session.pin)
    unpin = awaited(Session.unpin)
    pinned = awaited(Session.pinned)
    window = awaited(Session.window)
    forget = awaited(Session.forget)

    def __repr__(self) -> str:
        return f"<AsyncSession {self.id!r}>"


def _pin_key(text: str | None, key: str | None) -> str:
    """Return the record key for a pinned constraint. Having a key stops consolidation from superseding the record."""
    pin = sessions.Pin.of(text=text, key=key)
    if pin.key is None and pin.text is None:
        raise InvalidInput("name a constraint by its text or its key")
    return sessions.PIN + (pin.key or hashlib.blake2b(str(pin.text).encode(), digest_size=16).hexdigest())


def _as_message(given: object) -> object:
    """Convert a message, which may be or contain an SDK's objects, to a dict of plain values."""
    if not isinstance(given, Mapping):
        given = _to_json(given)
        if isinstance(given, dict) and "usage" in given and "content" in given:  # Anthropic's whole response.
            return {"role": given.get("role"), "content": given["content"]}
        return given
    return {
        key: [*map(_to_json, value)] if isinstance(value, list | tuple) else _to_json(value)
        for key, value in given.items()
    }


def _to_json(value: object) -> object:
    dump = getattr(value, "model_dump", None)
    return dump(mode="json", exclude_none=True, by_alias=True) if dump else value
