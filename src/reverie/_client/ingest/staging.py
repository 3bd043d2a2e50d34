"""A document's passages, held aside until all of it is read. One that fails halfway then changes nothing."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import fields
from typing import IO, Any

from reverie._client.ingest.naming import printable, short_hash
from reverie._documents.parts import Flaw, Part, Place
from reverie._protocol.ingest import BATCH, Passage
from reverie._types.records import describe_place
from reverie._types.reports import Problem
from reverie._types.validation import MAX_LABEL, MAX_NAME
from reverie.errors import InvalidInput

#: A batch ends early at this many bytes, so that long passages take no more memory than short ones.
_BATCH_BYTES = 1_000_000
#: Further flaws in a file are only counted.
_MOST_FLAWS = 100
_PLACE = [field.name for field in fields(Place)]


class Staged:
    def __init__(self, parts: Iterable[Part | Flaw], spool: IO[bytes]) -> None:
        self._spool = spool
        #: The last turn of each thread.
        self.turns: Counter[str | None] = Counter()
        self.flaws: list[Problem] = []
        self.flaw_count = 0
        for part in parts:
            if isinstance(part, Flaw):
                self._note(part)
            else:
                self._add(part)

    def _add(self, part: Part) -> None:
        branch = None if part.conversation is None else short_hash(part.conversation)
        try:
            passage = Passage.of(
                text=part.text,
                turn=self.turns[branch] + 1,
                branch=branch,
                kind=part.kind,
                title=_label(part.title, MAX_LABEL),
                speaker=_label(part.speaker, MAX_NAME),
                origin=part.origin,
                at=part.at,
                place=_plain(part.place) | ({"shape": part.shape} if part.shape else {}),
            )
        except InvalidInput as error:
            self._note(Flaw(str(error), part.place))
            return
        self.turns[branch] += 1
        self._spool.write(passage.model_dump_json(exclude_none=True).encode() + b"\n")

    def _note(self, flaw: Flaw) -> None:
        self.flaw_count += 1
        if len(self.flaws) < _MOST_FLAWS:
            place = _plain(flaw.place)
            self.flaws.append(Problem(printable(flaw.message), printable(describe_place(place)), place))

    @property
    def digest(self) -> str:
        """A hash of the passages, which is the same in any encoding of their file."""
        self._spool.seek(0)
        digest = hashlib.blake2b(digest_size=8)
        for line in self._spool:
            digest.update(line)
        return digest.hexdigest()

    def batches(self) -> Iterator[tuple[Passage, ...]]:
        self._spool.seek(0)
        batch, size = [], 0
        for line in self._spool:
            batch.append(Passage.model_validate_json(line))
            size += len(line)
            if len(batch) == BATCH or size >= _BATCH_BYTES:
                yield tuple(batch)
                batch, size = [], 0
        if batch:
            yield tuple(batch)


def _label(text: str | None, limit: int) -> str | None:
    return printable(text or "")[:limit].strip() or None


def _plain(place: Place) -> dict[str, Any]:
    given = {name: value for name in _PLACE if (value := getattr(place, name))}
    return given | ({"headings": list(place.headings)} if place.headings else {})
