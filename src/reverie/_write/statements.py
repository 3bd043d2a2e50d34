"""A statement is one short fact, as the judge sees it: a draft that is about to be written, or a stored record."""

from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import NamedTuple, Self

from reverie._models.judge import Verdict
from reverie._store.backend import Vector
from reverie._store.records import Stored
from reverie._store.selection import Selection
from reverie._text.facts import parse_json_record
from reverie._text.terms import terms
from reverie._types.records import CONSOLIDATED, Record
from reverie._write.derived import is_plain_fact
from reverie._write.drafts import Draft
from reverie._write.prepare import has_parts
from reverie._write.subjects import is_about_its_speaker, said_by

#: A longer text is not a single statement, whatever its punctuation. The judge was trained on nothing as long.
_MAX_STATEMENT_LENGTH = 400


def is_statement(record: Record) -> bool:
    """Return whether `record` is one short fact with no key, and so may be merged or superseded automatically."""
    return not record.key and _is_short_fact(record) and (record.derived or not has_parts(record.text))


def _is_short_fact(record: Record) -> bool:
    return is_plain_fact(record) and len(record.text) <= _MAX_STATEMENT_LENGTH


class Peers(NamedTuple):
    """Records are compared only if they agree in these: the scope written to, privacy, and being facts or passages."""

    scope: str
    private_to: str | None
    are_passages: bool

    @classmethod
    def of(cls, record: Record, private_to: str | None) -> Self:
        return cls(record.written_scope, private_to, record.kind == "passage")

    def current(self, *, said_by: str | None = None) -> Selection:
        """Build a filter for the current records with no key among these peers."""
        kinds = ("passage",) if self.are_passages else tuple(sorted(CONSOLIDATED))
        return Selection(None, "/", status="current", kinds=kinds, peers=self[:2], said_by=said_by)

    def protected(self) -> Selection:
        """Build a filter for the current facts, with keys too, that an agent may have to give way to."""
        return Selection(None, self.scope, status="current", kinds=tuple(sorted(CONSOLIDATED)), protected=True)


@dataclass(eq=False)
class Statement:
    """A fact or a short document that is compared with others, and what the comparison found."""

    record: Record
    private_to: str | None
    last_stated: datetime
    vector: Vector | None = None
    #: Its number in the dataset, or None if it is not stored yet.
    seq: int | None = None
    #: The record that it was extracted from, if that is known.
    source: Record | None = None
    #: The numbers of the records that its writer said it replaces.
    replaces: frozenset[int] = frozenset()
    #: It may be linked to what it seems to update, but supersedes nothing.
    only_links: bool = False

    #: The statements that it does not simply coexist with. Each verdict is about the later of the two.
    related: list[tuple["Statement", Verdict]] = field(default_factory=list)
    #: For an agent's statement, the pinned or more trusted facts that it seems to contradict.
    contradicts: list["Statement"] = field(default_factory=list)
    #: The value for the column `judge_due`.
    judge_due: int | None = None

    @classmethod
    def of_draft(cls, draft: Draft, source: Record | None = None) -> Self:
        record, vectors = draft.record, draft.indexed.vectors
        vector, replaces = None if vectors is None else vectors[0], frozenset(old.seq for old in draft.replaces)
        return cls(record, draft.private_to, draft.last_stated, vector, source=source, replaces=replaces)

    @classmethod
    def of_stored(cls, stored: Stored, vector: Vector | None = None) -> Self:
        return cls(stored.record, stored.private_to, stored.last_stated, vector, stored.seq)

    @cached_property
    def peers(self) -> Peers:
        return Peers.of(self.record, self.private_to)

    @cached_property
    def words(self) -> list[int]:
        """The ids of its distinct words, in the order of the text."""
        return list(terms(self.record.text))

    @cached_property
    def is_comparable(self) -> bool:
        """Whether the judge can read it. A fact with a key is read only to check an agent's statement against it."""
        record = self.record
        return record.kind == "passage" or (_is_short_fact(record) if record.key else is_statement(record))

    @cached_property
    def is_field(self) -> bool:
        """Whether it is known to be extracted from a JSON record."""
        return self.source is not None and parse_json_record(self.source.text) is not None

    @cached_property
    def person(self) -> str | None:
        """The name of its speaker if it is about them, or else None."""
        return (
            said_by(self.record) if self.record.kind != "passage" and is_about_its_speaker(self.record.text) else None
        )
