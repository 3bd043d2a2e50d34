"""Test doubles for your own tests: an embedder that needs no model, a scripted LLM, and a clock that you move."""

from datetime import datetime, timedelta

from reverie._models.embedder.providers import HashEmbedder
from reverie._models.llm.protocol import ScriptedLLM
from reverie._types.validation import moment
from reverie.errors import InvalidInput

__all__ = ["Clock", "HashEmbedder", "ScriptedLLM"]


class Clock:
    """A clock for `Memory(clock=...)` that moves only when `advance` or `set` is called."""

    def __init__(self, start: datetime | str = "2030-01-01T00:00:00Z") -> None:
        self.set(start)

    def __call__(self) -> datetime:
        return self._now

    def set(self, to: datetime | str) -> None:
        """Set the time, to a datetime or ISO 8601 text."""
        try:
            self._now = moment(to)
        except ValueError as error:
            raise InvalidInput(f"the clock's time {error}") from None

    def advance(self, by: timedelta = timedelta(0), **units: float) -> None:
        """Move the time on by a duration, or by `timedelta`'s keywords, as in `clock.advance(days=8)`."""
        self._now += by + timedelta(**units)
