"""What an LLM is shown about a batch of records."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from reverie._models.llm.tasks import RELATE, REVIEW, Links, Review, Task, quoted
from reverie._protocol.graph_edits import Attribute, GraphTypes
from reverie._store import graph, records
from reverie._store import links as links_store
from reverie._store.backend import Transaction
from reverie._store.records import UNRESTRICTED, Stored
from reverie._store.selection import Search, Selection
from reverie._text.facts import without_context
from reverie._text.redaction.redact import redact
from reverie._text.tokens import estimate_tokens
from reverie._write.authority import last_said
from reverie._write.consolidate import is_statement
from reverie._write.derived import is_part
from reverie._write.remember import is_reviewed

#: The model reads this many characters of a text. The rules have read the rest.
READ_LENGTH = 6_000
#: A batch takes no further record once its texts have this many tokens, so that a small context window holds it.
_BATCH_TOKENS = 2_000
#: A statement and its pairs share the first, and the list of scopes has the second. They keep one fact's call
#: under 1,000 tokens.
_RECORD_TOKENS, _SCOPE_TOKENS = 290, 50
_HEADING_TOKENS = 20
_REPLY_TOKENS = 60
#: A relation takes about 45 tokens as JSON, and a dense text has one in every 15.
_RELATION_TOKENS, _TOKENS_PER_RELATION = 45, 15


@dataclass(frozen=True, slots=True)
class Pair:
    #: The record whose job brought it up.
    seq: int
    older: Stored
    newer: Stored


@dataclass
class Batch:
    """The reply refers to records and pairs by their places here, counted from one."""

    records: list[Stored] = field(default_factory=list)
    pairs: list[Pair] = field(default_factory=list)
    #: For each long record, the facts that were already read from it.
    known: dict[int, list[str]] = field(default_factory=dict)
    scopes: list[str] = field(default_factory=list)
    #: The jobs that this covers, with those that turned out to have nothing to ask.
    seqs: list[int] = field(default_factory=list)
    types: GraphTypes = field(default_factory=GraphTypes)

    @property
    def task(self) -> Task[Review] | Task[Links]:
        return REVIEW if all(is_reviewed(stored.record) for stored in self.records) else RELATE

    @property
    def text(self) -> str:
        sections = [("Scopes:", " ".join(self.scopes))] if self.scopes else []
        sections += _type_sections(self.types)
        for number, stored in enumerate(self.records, 1):
            sections.append((f"Record {number}{', long' if stored.seq in self.known else ''}:", shown(stored)))
        for number, pair in enumerate(self.pairs, 1):
            for side, stored in ("older", pair.older), ("newer", pair.newer):
                sections.append((f"Pair {number}, {side}, {last_said(stored):%Y-%m-%d}:", shown(stored)))
        return quoted(*sections)

    @property
    def reply_tokens(self) -> int:
        facts = sum(2 * estimate_tokens(shown(stored)) for stored in self.records if stored.seq in self.known)
        links = sum(1 + estimate_tokens(shown(stored)) // _TOKENS_PER_RELATION for stored in self.records)
        return _REPLY_TOKENS * (len(self.records) + len(self.pairs)) + facts + _RELATION_TOKENS * links


def _type_line(start: str, description: str, attributes: Sequence[Attribute]) -> str:
    listed = (f"{one.name} ({'|'.join(map(str, one.choices)) or one.kind}) {one.description}" for one in attributes)
    return " ".join(f"{start}. {description} {'Attributes:' if attributes else ''} {', '.join(listed)}".split())


def _type_sections(types: GraphTypes) -> list[tuple[str, str]]:
    entities = [_type_line(one.name, one.description, one.attributes) for one in types.entities]
    links = [
        _type_line(
            f"{one.name}: {'|'.join(one.subjects)} -> {'|'.join(one.objects) or 'value'}",
            one.description,
            one.attributes,
        )
        for one in types.relations
    ]
    headings = "Entity types (give an attribute as a predicate with a value):", "Predicates:"
    return [(heading, "\n".join(lines)) for heading, lines in zip(headings, (entities, links), strict=True) if lines]


def shown(stored: Stored) -> str:
    text = redact(without_context(stored.record.text[: 2 * READ_LENGTH]))[0][:READ_LENGTH]
    return f"{stored.record.speaker}: {text}" if stored.record.speaker else text


def gather(tx: Transaction, waiting: Sequence[Stored]) -> Batch:
    """As many of these as fit in one call. They share a dataset, a given scope and a private author."""
    result, tokens = Batch(), 0
    for stored in waiting:
        if is_reviewed(stored.record) != is_reviewed(waiting[0].record):
            continue
        size = estimate_tokens(shown(stored))
        if result.records and tokens + size > _BATCH_TOKENS:
            break
        result.seqs.append(stored.seq)
        if stored.record.status == "current":
            tokens += _add(tx, result, stored, size)
    if any(stored.record.given_scope for stored in result.records):
        result.scopes = _scopes(tx, result.records[0])
    if result.records:
        result.types = graph.get_types(tx, result.records[0].dataset)
    return result


def _add(tx: Transaction, result: Batch, stored: Stored, size: int) -> int:
    result.records.append(stored)
    if not is_reviewed(stored.record):
        return size
    is_long = not is_statement(stored.record)
    facts = facts_of(tx, stored) if is_long else []
    pairs, room = [], _BATCH_TOKENS // 2 if is_long else _RECORD_TOKENS - size
    for pair in _disputes(tx, stored, [stored, *facts]):
        cost = sum(_HEADING_TOKENS + estimate_tokens(shown(side)) for side in (pair.older, pair.newer))
        if cost <= room:
            pairs.append(pair)
            room, size = room - cost, size + cost
    result.pairs += pairs
    if is_long:
        result.known[stored.seq] = [fact.record.text for fact in facts]
    return size


def facts_of(tx: Transaction, source: Stored) -> list[Stored]:
    seqs = links_store.derived_from(tx, source.dataset, [source.seq])
    found = records.with_seqs(tx, source.dataset, UNRESTRICTED, seqs)
    return [one for one in found if one.record.derived and is_part(one.record)]


def _disputes(tx: Transaction, stored: Stored, own: Sequence[Stored]) -> list[Pair]:
    """Those that the record or its facts started. One that a later record started is in that record's job."""
    seqs = {one.seq for one in own}
    touching = links_store.touching(tx, stored.dataset, seqs)
    links = sorted(link for link in touching if link.relation == "disputes" and link.source in seqs)
    peers = Selection(None, "/", status="current", peers=(stored.record.home, stored.private_to))
    ends = {seq for link in links for seq in (link.source, link.target)}
    sides = {one.seq: one for one in records.with_seqs(tx, stored.dataset, peers, ends)} if ends else {}
    return [
        Pair(stored.seq, *sorted((sides[link.source], sides[link.target]), key=lambda one: (last_said(one), one.seq)))
        for link in links
        if link.source in sides and link.target in sides
    ]


def _scopes(tx: Transaction, stored: Stored) -> list[str]:
    """The shallowest of those that everyone can see, relative to the given scope."""
    home = stored.record.home
    existing = records.known_scopes(Search(tx, stored.dataset, Selection("", home, status="current")))
    listed, room = [], _SCOPE_TOKENS
    for scope in sorted((scope for scope in existing if scope != home), key=lambda scope: (scope.count("/"), scope)):
        relative = scope.removeprefix(home.rstrip("/"))
        if (room := room - 1 - estimate_tokens(relative)) < 0:
            break
        listed.append(relative)
    return listed
