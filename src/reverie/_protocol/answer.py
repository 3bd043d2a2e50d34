"""The result of `answer`."""

from dataclasses import dataclass

from reverie._protocol.found import Found


@dataclass(frozen=True, slots=True, kw_only=True)
class Answer:
    """`str()` gives the text."""

    text: str
    known: bool
    #: The ids of the records that it rests on. All are among `found`.
    citations: list[str]
    #: The LLM that wrote it, or None if it is made of excerpts or no LLM was asked.
    llm: str | None
    found: Found

    def __str__(self) -> str:
        return self.text
