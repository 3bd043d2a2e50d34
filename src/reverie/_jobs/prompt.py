"""Batches of records for an LLM to review, and the prompt that shows them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from reverie._jobs.claims import known_claims
from reverie._models.llm.tasks import CHAT, RELATE, REVIEW, Links, Review, Task, Turns, quote_sections
from reverie._protocol.graph_edits import EntityType, GraphTypes, RelationType
from reverie._store import graph, links, records
from reverie._store.backend import Transaction
from reverie._store.records import UNRESTRICTED, Stored
from reverie._store.selection import Search, Selection
from reverie._text.facts import without_context
from reverie._text.redaction.redact import redact
from reverie._text.tokens import estimate_tokens
from reverie._write.derived import is_plain_fact
from reverie._write.remember import is_chat, is_reviewed
from reverie._write.statements import is_statement

#: The LLM reads this many characters of a record. The rest is read only by the extraction rules.
READ_LENGTH = 6_000
#: A batch takes no further record once its texts have this many tokens, so that a small context window holds it.
_BATCH_TOKENS = 2_000
#: The budgets for a short fact with its disputes, and for the list of scopes. They keep its call under 1,000 tokens.
_RECORD_TOKENS, _SCOPE_TOKENS = 290, 50
#: The budget for what the speakers of a batch of messages said before.
_CLAIM_TOKENS = 600
_HEADING_TOKENS = 20
_REPLY_TOKENS = 60
#: A relation takes about 45 tokens as JSON, and a dense text has one in every 15.
_RELATION_TOKENS, _TOKENS_PER_RELATION = 45, 15


@dataclass(frozen=True, slots=True)
class Pair:
    """Two records that dispute each other."""

    #: The record whose job includes this dispute.
    seq: int
    older: Stored
    newer: Stored


@dataclass
class Batch:
    """The records and disputes for one LLM call. The reply refers to each by its position, counted from one."""

    records: list[Stored] = field(default_factory=list)
    pairs: list[Pair] = field(default_factory=list)
    #: The facts that were already extracted from each long record, by seq.
    known_facts: dict[int, list[str]] = field(default_factory=dict)
    #: What the speakers of the messages had claimed before them.
    known_claims: list[str] = field(default_factory=list)
    scopes: list[str] = field(default_factory=list)
    #: The jobs that the batch covers, including any whose record has ended and so is not shown.
    seqs: list[int] = field(default_factory=list)
    types: GraphTypes = field(default_factory=GraphTypes)

    @property
    def task(self) -> Task[Review] | Task[Links] | Task[Turns]:
        if any(is_chat(stored.record) for stored in self.records):
            return CHAT
        return REVIEW if all(is_reviewed(stored.record) for stored in self.records) else RELATE

    @property
    def text(self) -> str:
        sections = [("Scopes:", " ".join(self.scopes))] if self.scopes else []
        sections += _type_sections(self.types)
        sections += [("Known claims:", "\n".join(self.known_claims))] if self.known_claims else []
        for number, stored in enumerate(self.records, 1):
            heading = f"Record {number}, long:" if stored.seq in self.known_facts else f"Record {number}:"
            sections.append((heading, prompt_text(stored)))
        for number, pair in enumerate(self.pairs, 1):
            for side, stored in ("older", pair.older), ("newer", pair.newer):
                sections.append((f"Pair {number}, {side}, {stored.last_stated:%Y-%m-%d}:", prompt_text(stored)))
        return quote_sections(*sections)

    @property
    def reply_tokens(self) -> int:
        sizes = {stored.seq: estimate_tokens(prompt_text(stored)) for stored in self.records}
        facts = sum(2 * sizes[one.seq] for one in self.records if one.seq in self.known_facts or is_chat(one.record))
        relations = sum(1 + size // _TOKENS_PER_RELATION for size in sizes.values())
        return _REPLY_TOKENS * (len(self.records) + len(self.pairs)) + facts + _RELATION_TOKENS * relations


def build_batch(tx: Transaction, waiting: Sequence[Stored]) -> Batch:
    """Batch as many `waiting` records as fit in one LLM call. All must have the same dataset, scope and privacy."""
    batch, tokens = Batch(), 0
    for stored in waiting:
        if is_reviewed(stored.record) != is_reviewed(waiting[0].record):
            continue
        size = estimate_tokens(prompt_text(stored))
        if batch.records and tokens + size > _BATCH_TOKENS:
            break
        batch.seqs.append(stored.seq)
        if stored.record.status == "current":
            tokens += _add_record(tx, batch, stored, size)
    if any(stored.record.given_scope for stored in batch.records):
        batch.scopes = _existing_scopes(tx, batch.records[0])
    if batch.records:
        batch.types = graph.get_types(tx, batch.records[0].dataset)
    batch.known_claims = _known_claims(tx, [stored for stored in batch.records if is_chat(stored.record)])
    return batch


def _known_claims(tx: Transaction, messages: Sequence[Stored]) -> list[str]:
    """List as many as fit of the newest claims that each speaker made before their first of `messages`."""
    firsts = {(one.record.speaker, one.record.author): one for one in reversed(messages)}
    known = [(claim, one.record.speaker) for one in firsts.values() for claim in known_claims(tx, one)]
    lines, room = [], _CLAIM_TOKENS
    for claim, speaker in sorted(known, key=lambda pair: pair[0].seq, reverse=True):
        words = redact(" ".join(claim.text.split()))[0]
        line = f"{speaker}: {words}" if len(firsts) > 1 else words
        if (room := room - estimate_tokens(line) - 2) < 0:
            break
        lines.append(line)
    return lines


def prompt_text(stored: Stored) -> str:
    """Return a record's text as the LLM sees it: redacted, truncated, and labelled with its speaker."""
    text = redact(without_context(stored.record.text[: 2 * READ_LENGTH]))[0][:READ_LENGTH]
    return f"{stored.record.speaker}: {text}" if stored.record.speaker else text


def facts_of(tx: Transaction, source: Stored) -> list[Stored]:
    """Return the facts that were extracted from the record `source`, including superseded and expired ones."""
    seqs = links.derived_from(tx, source.dataset, [source.seq])
    found = records.with_seqs(tx, source.dataset, UNRESTRICTED, seqs)
    return [one for one in found if one.record.derived and is_plain_fact(one.record)]


def _add_record(tx: Transaction, batch: Batch, stored: Stored, size: int) -> int:
    """Add a record of `size` tokens to `batch`, with as many of its disputes as fit. Return the tokens added."""
    batch.records.append(stored)
    if not is_reviewed(stored.record):
        return size
    is_long = not is_statement(stored.record)
    facts = facts_of(tx, stored) if is_long else []
    room = _BATCH_TOKENS // 2 if is_long else _RECORD_TOKENS - size
    for pair in _disputes(tx, stored, facts):
        cost = sum(_HEADING_TOKENS + estimate_tokens(prompt_text(side)) for side in (pair.older, pair.newer))
        if cost <= room:
            batch.pairs.append(pair)
            room, size = room - cost, size + cost
    if is_long:
        batch.known_facts[stored.seq] = [fact.record.text for fact in facts]
    return size


def _disputes(tx: Transaction, stored: Stored, facts: Sequence[Stored]) -> list[Pair]:
    """Return the conflicts that `stored` or its extracted `facts` raised against earlier records."""
    seqs = {one.seq for one in (stored, *facts)}
    touching = links.touching(tx, stored.dataset, seqs)
    disputes = sorted(link for link in touching if link.relation == "disputes" and link.source in seqs)
    peers = Selection(None, "/", status="current", peers=(stored.record.written_scope, stored.private_to))
    ends = {seq for link in disputes for seq in (link.source, link.target)}
    sides = {one.seq: one for one in records.with_seqs(tx, stored.dataset, peers, ends)} if ends else {}
    return [
        Pair(stored.seq, *sorted((sides[link.source], sides[link.target]), key=lambda one: (one.last_stated, one.seq)))
        for link in disputes
        if link.source in sides and link.target in sides
    ]


def _existing_scopes(tx: Transaction, stored: Stored) -> list[str]:
    """List the scopes in use below the one `stored` was written to, as relative paths, shallowest first."""
    base = stored.record.written_scope
    existing = records.known_scopes(Search(tx, stored.dataset, Selection("", base, status="current")))
    listed, room = [], _SCOPE_TOKENS
    for scope in sorted((scope for scope in existing if scope != base), key=lambda scope: (scope.count("/"), scope)):
        relative = scope.removeprefix(base.rstrip("/"))
        if (room := room - 1 - estimate_tokens(relative)) < 0:
            break
        listed.append(relative)
    return listed


def _type_sections(types: GraphTypes) -> list[tuple[str, str]]:
    entities = [_type_line(one.name, one) for one in types.entities]
    predicates = [
        _type_line(f"{one.name}: {'|'.join(one.subjects)} -> {'|'.join(one.objects) or 'value'}", one)
        for one in types.relations
    ]
    sections = {"Entity types (give an attribute as a predicate with a value):": entities, "Predicates:": predicates}
    return [(heading, "\n".join(lines)) for heading, lines in sections.items() if lines]


def _type_line(start: str, definition: EntityType | RelationType) -> str:
    description, attributes = definition.description, definition.attributes
    listed = (f"{one.name} ({'|'.join(map(str, one.choices)) or one.kind}) {one.description}" for one in attributes)
    return " ".join(f"{start}. {description} {'Attributes:' if attributes else ''} {', '.join(listed)}".split())
