"""What is worked out about a text before any lock is taken: its terms, its vectors and its facts.

Reading facts from a text without storing anything.
"""

from collections.abc import Sequence
from datetime import datetime
from itertools import islice, repeat
from typing import NamedTuple

from reverie._models.embedder.protocol import Embedder
from reverie._models.llm.tasks import EXTRACT, quoted
from reverie._protocol.base import Caller
from reverie._protocol.write import Extract, Note
from reverie._runtime import Runtime, fall_back
from reverie._store import keywords
from reverie._store.insert import Indexed
from reverie._text.facts import extract, is_compound, without_context
from reverie._text.grounding import supported_facts
from reverie._text.redaction.redact import redact
from reverie._text.terms import traits
from reverie._text.tokens import estimate_tokens
from reverie._types.records import CONSOLIDATED, Record
from reverie.errors import ModelError

#: Past these, a text is a document: it is searchable to its end, but no more facts are read from it.
MOST_FACTS, _EXTRACTED_LENGTH = 100, 50_000


class Fact(NamedTuple):
    text: str
    indexed: Indexed


class Prepared(NamedTuple):
    indexed: Indexed
    facts: list[Fact]


def searchable(entry: Note | Record) -> str:
    """The text with its title or speaker, which often say what it is about, and without recalled context."""
    return ": ".join(part for part in (entry.title, entry.speaker, without_context(entry.text)) if part) or "…"


def index(runtime: Runtime, embedder: Embedder, notes: Sequence[Note | Record]) -> list[Indexed]:
    vectors = runtime.embedding.documents(embedder, [searchable(note) for note in notes]) or repeat(None)
    now = runtime.store.time()
    return [Indexed(terms_of(note, now), own) for note, own in zip(notes, vectors, strict=False)]


def terms_of(note: Note | Record, now: datetime) -> keywords.Terms:
    said = (note.at or now).date()
    return keywords.pack(traits(without_context(note.text), title=note.title, speaker=note.speaker, said=said))


def has_parts(text: str) -> bool:
    """Whether a text is more than one statement, or holds recalled context that is no statement of its own."""
    return is_compound(text) or without_context(text).strip() != text.strip()


def prepare(runtime: Runtime, embedder: Embedder, notes: Sequence[Note]) -> list[Prepared]:
    now = runtime.store.time()
    texts = [
        extract(note.text[:_EXTRACTED_LENGTH], said=(note.at or now).date(), speaker=note.speaker)[:MOST_FACTS]
        if (note.kind or "fact") in CONSOLIDATED and not (note.key or note.session) and has_parts(note.text)
        else []
        for note in notes
    ]
    facts = [note.model_copy(update={"text": text}) for note, own in zip(notes, texts, strict=True) for text in own]
    indexed = index(runtime, embedder, [*notes, *facts])
    of_facts = map(Fact, (fact.text for fact in facts), indexed[len(notes) :])
    return [Prepared(whole, list(islice(of_facts, len(own)))) for whole, own in zip(indexed, texts, strict=False)]


#: One call reads no more than this many characters, so a longer text is left to the rules.
_LONGEST_FOR_AN_LLM = 12_000


def extract_facts(runtime: Runtime, caller: Caller, request: Extract) -> list[str]:
    said, speaker = (request.at or runtime.store.time()).date(), request.speaker
    if runtime.llm and 0 < len(text := without_context(request.text)) <= _LONGEST_FOR_AN_LLM:
        shown = redact(f"{speaker}: {text}" if speaker else text)[0]
        try:
            facts = runtime.llm.ask(EXTRACT, quoted(("Text:", shown)), 2 * estimate_tokens(shown)).facts
            if (supported := supported_facts(facts, text, said=said, speaker=speaker)) or not facts:
                return supported
            raise ModelError("the text supports none of the LLM's facts")
        except ModelError as error:
            fall_back(error, "the facts were extracted by rule")
    return extract(request.text, said=said, speaker=speaker)
