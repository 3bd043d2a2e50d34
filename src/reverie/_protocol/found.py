"""The result of a recall."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import overload

from reverie._types.records import Match


@dataclass(frozen=True, slots=True)
class Found(Sequence[Match]):
    """A sequence of matches, best first."""

    question: str
    matches: list[Match]
    #: From 0 to 1: how likely it is that the matches hold what was asked for.
    confidence: float
    #: The entities, dates and words of the question that nothing supports.
    gaps: list[str]

    def context(self, max_tokens: int = 1000, *, count: Callable[[str], int] | None = None) -> str:
        """Text for a prompt: quoted, dated and cited, and within the budget by `count` or a cautious estimate."""
        from reverie._text.prompt_context import pack

        return pack(self.question, self.matches, gaps=self.gaps, max_tokens=max_tokens, count=count)

    @overload
    def __getitem__(self, index: int) -> Match: ...
    @overload
    def __getitem__(self, index: slice) -> list[Match]: ...
    def __getitem__(self, index: int | slice) -> Match | list[Match]:
        return self.matches[index]

    def __len__(self) -> int:
        return len(self.matches)
