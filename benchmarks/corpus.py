"""Any number of distinct messages, made from the sentences of a retrieval set."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path
from typing import Any, Self

from reverie.evals.sets import Question, read_set

Note = dict[str, Any]

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n+")
#: Shorter pieces are mostly list numbers and headings.
_SHORTEST = 20


@dataclass(frozen=True)
class Corpus:
    #: Each with the speaker, thread and date of the turn that it was said in.
    sentences: list[Note]
    questions: list[Question]

    @classmethod
    def read(cls, path: Path) -> Self:
        sentences: dict[str, Note] = {}
        questions: list[Question] = []
        for store in read_set(path):
            questions += store.questions
            for item in store.items:
                turn = {**item.note, "kind": "message", "thread": f"{store.id}/{item.note.get('thread')}"}
                for text in _SENTENCE_END.split(item.note["text"]):
                    if len(text := text.strip()) >= _SHORTEST:
                        sentences.setdefault(text, {**turn, "text": text})
        return cls(list(sentences.values()), questions)

    def notes(self, start: int, stop: int) -> Iterator[Note]:
        """Messages by their place in an endless series. Once the sentences run out, they come again with a number."""
        first_lap, offset = divmod(start, len(self.sentences))
        return islice((note for lap in count(first_lap) for note in self._lap(lap)), offset, offset + stop - start)

    def _lap(self, lap: int) -> Iterator[Note]:
        for note in self.sentences:
            yield {**note, "text": f"{note['text']} ({lap})", "thread": f"{note['thread']}/{lap}"} if lap else note
