"""The limit on what a store may spend on LLMs."""

import os
import re
from dataclasses import dataclass
from typing import Any, Literal, get_args

from reverie.errors import InvalidInput

Period = Literal["day", "month", "total"]


@dataclass(frozen=True, slots=True, kw_only=True)
class LLMLimit:
    """The most that a store may spend on LLMs.

    Attributes:
        calls, tokens, per: The limits, where None is no limit, for a UTC "day", a UTC "month" or the "total".
    """

    calls: int | None = None
    tokens: int | None = None
    per: Period = "total"

    def __post_init__(self) -> None:
        for name, count in ("calls", self.calls), ("tokens", self.tokens):
            if count is not None and (type(count) is not int or count < 0):
                raise InvalidInput(f"an LLM limit's {name} must be a whole number of at least 0, not {count!r:.60}")
        if self.per not in get_args(Period):
            raise InvalidInput(f"an LLM limit is per 'day', 'month' or 'total', not {self.per!r:.60}")

    def __str__(self) -> str:
        return ",".join(f"{name}={value}" for name in self.__slots__ if (value := getattr(self, name)) is not None)


#: For a store that was never given one: more than a busy agent needs, and a bound on a runaway loop.
DEFAULT_LIMIT = LLMLimit(calls=5_000, tokens=5_000_000, per="day")


def chosen_limit(choice: object) -> LLMLimit | None:
    """Parse a number of calls, or a text such as "calls=200,per=day". For None, use REVERIE_LLM_LIMIT."""
    if choice is None:
        choice = os.environ.get("REVERIE_LLM_LIMIT") or None
    if choice is None or isinstance(choice, LLMLimit):
        return choice
    if isinstance(choice, int):
        return LLMLimit(calls=choice)
    parts = choice.split(",") if isinstance(choice, str) else [""]
    fields: dict[str, Any] = {}
    for part in parts:
        if not (found := re.fullmatch(r"(?:(calls|tokens)=)?([0-9]{1,18})|per=(\w+)", part.strip())):
            example = "'calls=200,tokens=500000,per=day'"
            raise InvalidInput(f"llm_limit must be a number of calls, an LLMLimit or like {example}: {choice!r:.60}")
        fields |= {"per": found[3]} if found[3] else {found[1] or "calls": int(found[2])}
    return LLMLimit(**fields)
