"""The relations that an LLM read in a batch: which of them its texts bear out, and the records that keep those."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any
from uuid import uuid4

from reverie._graph import conforming
from reverie._jobs.prompt import Batch, facts_of, shown
from reverie._models.embedder.protocol import Embedder
from reverie._models.llm import tasks
from reverie._protocol.graph_edits import STATED, Attribute, GraphTypes, Relate
from reverie._runtime import Runtime
from reverie._store import links, records
from reverie._store.backend import Transaction
from reverie._store.insert import Appender
from reverie._store.records import Stored
from reverie._text.sentences import sentences
from reverie._text.terms import STOP_WORDS
from reverie._types.records import Record
from reverie._write.prepare import index
from reverie.errors import InvalidInput

#: No more than this are taken from one record, however many the model lists.
_MOST_RELATIONS = 60
#: A letter or digit of a script that puts spaces between its words.
_LETTER = r"[^\W\u0e00-\u0eff\u3040-\u9fff\uac00-\ud7af]"


def _as_written(name: str, text: str) -> str | None:
    """The name as the text spells it. Neither "Ana" is in "Anatole" nor "INC-24" in "INC-2417"."""
    words = r"\s+".join(map(re.escape, name.split()))
    pattern = rf"(?<!{_LETTER}){words}(?!{_LETTER}|[-.]\d)"
    found = re.search(pattern, text) or re.search(pattern, text, re.IGNORECASE)
    return " ".join(found[0].split()) if found and name else None


def _is_a_word_only(name: str) -> bool:
    """Whether it is a word such as "It", and no acronym such as "IT"."""
    return name.lower() in STOP_WORDS and not (len(name) > 1 and name.isupper())


def _value(attribute: Attribute, written: str) -> object:
    value: object = next((one for one in attribute.choices if str(one).lower() == written.lower()), written)
    if isinstance(value, str) and attribute.kind not in ("string", "any"):
        with suppress(ValueError):
            value = json.loads(written.lower())
    conforming.check_value(attribute, value)
    return value


def _attributes(link: tasks.Link, defined: Sequence[Attribute], text: str) -> dict[str, object]:
    """Those that are defined, well typed and, unless they are a yes or a no, in the text."""
    found = {}
    for name, _, written in (given.partition("=") for given in link.attributes):
        attribute = conforming.named(defined, name.strip())
        if attribute and (attribute.kind == "boolean" or _as_written(written.strip(), text)):
            with suppress(InvalidInput):
                found[attribute.name] = _value(attribute, written.strip())
    return found


def _checked(link: tasks.Link, text: str, types: GraphTypes) -> dict[str, Any]:
    """The relation as metadata states it. Raises `InvalidInput` if the text or the types rule it out."""
    subject, target = _as_written(link.subject, text), _as_written(link.object, text)
    if not subject or not target or subject == target or _is_a_word_only(subject) or _is_a_word_only(target):
        raise InvalidInput("the text does not name both ends")
    is_value = link.object_type.lower() == "value"
    ends = {"value": target} if is_value else {"object": target, "object_type": link.object_type or None}
    given = Relate.of(subject=subject, subject_type=link.subject_type or None, predicate=link.predicate, **ends)
    entity = conforming.named(types.entities, given.subject_type)
    if is_value and entity and (attribute := conforming.named(entity.attributes, given.predicate)):
        _value(attribute, target)
        return conforming.relation(replace(types, relations=()), given)
    defined = conforming.named(types.relations, given.predicate)
    attributes = _attributes(link, defined.attributes if defined else (), text)
    return conforming.relation(types, Relate.of(**dict(given) | {"attributes": attributes}))


def _names(relation: Mapping[str, Any]) -> tuple[str, str]:
    return relation["subject"], relation.get("object") or relation["value"]


def _quote(text: str, found: Sequence[Mapping[str, Any]]) -> str:
    """The sentences that name these relations' ends. The index finds the record by them, and none is the model's."""
    names = {name for relation in found for name in _names(relation)}
    every = (sentence for line in text.splitlines() for sentence in sentences(line))
    quote = " ".join(sentence for sentence in every if any(_as_written(name, sentence) for name in names))
    return quote if all(_as_written(name, quote) for name in names) else text


def _by_quote(links: Sequence[tasks.Link], text: str, facts: Sequence[str], types: GraphTypes) -> dict[str, list[Any]]:
    """A relation that one of the text's facts states is kept under that fact's words, and ends with it."""
    groups: dict[str | None, list[dict[str, Any]]] = defaultdict(list)
    for link in links[:_MOST_RELATIONS]:
        with suppress(InvalidInput):
            own = _checked(link, text, types)
            fact = next((fact for fact in facts if all(_as_written(name, fact) for name in _names(own))), None)
            if own not in groups[fact]:
                groups[fact].append(own)
    quoted: dict[str, list[Any]] = defaultdict(list)
    for fact, found in groups.items():
        quoted[fact or _quote(text, found)] += found
    return quoted


def _record(source: Record, quote: str, found: list[Any]) -> Record:
    """Derived, it is in no listing. Keyed, it takes no part in consolidation."""
    id = str(uuid4())
    bare = replace(source, thread=None, title=None, speaker=None, pinned=False, verified=False, feedback=0)
    return replace(
        bare,
        id=id,
        key=f"{STATED}:{id}",
        text=quote,
        kind="fact",
        origin="model",
        derived=True,
        metadata={STATED: {"relations": found}},
    )


class Relations:
    """Made with no transaction open, since it needs the embedder."""

    def __init__(
        self, runtime: Runtime, embedder: Embedder, batch: Batch, links: Mapping[int, list[tasks.Link]]
    ) -> None:
        self._found = {
            one.seq: _by_quote(links[one.seq], shown(one), batch.known.get(one.seq, []), batch.types)
            for one in batch.records
            if links.get(one.seq)
        }
        wanted = {
            (one.seq, quote): _record(one.record, quote, found)
            for one in batch.records
            for quote, found in self._found.get(one.seq, {}).items()
        }
        indexed = index(runtime, embedder, list(wanted.values())) if wanted else []
        self._indexed = dict(zip(wanted, indexed, strict=True))
        self.embedded = any(own.vectors is not None for own in indexed)

    def store(self, tx: Transaction, source: Stored) -> None:
        """They take the source's scope, readers and period as those are now."""
        if not (groups := self._found.get(source.seq)):
            return
        source = records.reload(tx, source)
        ended = {one.record.text: one.record.until for one in facts_of(tx, source) if one.record.status == "superseded"}
        appender = Appender(tx, source.dataset)
        for quote, found in groups.items():
            record = replace(_record(source.record, quote, found), recorded_at=tx.time)
            if quote in ended:
                record = replace(record, status="superseded", until=ended[quote])
            seq = appender.add(record, self._indexed[source.seq, quote], slot=None, private_to=source.private_to)
            links.link(tx, source.dataset, seq, "derives", [source.seq])
        appender.close()
