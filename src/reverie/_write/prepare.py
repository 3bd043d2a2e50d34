"""Prepares a note for storing: applies the write policy, and then computes its terms, vectors and facts.

This calls models and users' checks, so it runs before any lock is taken.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import islice, repeat
from typing import Any, NamedTuple

from reverie._models.embedder.protocol import Embedder
from reverie._models.llm.tasks import EXTRACT, quote_sections
from reverie._protocol.base import Caller
from reverie._protocol.write import Extract, Note, Policy, WriteCheck
from reverie._runtime import Runtime, warn_fallback
from reverie._store import keywords
from reverie._store.insert import Indexed
from reverie._text.facts import extract, is_compound, without_context
from reverie._text.grounding import supported_facts
from reverie._text.redaction.redact import credentials_in_label, redact, redact_json
from reverie._text.terms import index_terms
from reverie._text.tokens import estimate_tokens
from reverie._types.records import CONSOLIDATED, Record
from reverie.errors import ModelError, Refused

#: Extraction stops after this many facts or characters. The rest of the text is still searchable.
MAX_FACTS, _EXTRACTED_LENGTH = 100, 50_000
#: One LLM call reads at most this many characters, so the rules extract the facts of a longer text.
_MAX_LLM_LENGTH = 12_000


class Retention(timedelta):
    """A lifetime set by a retention policy. It starts when the note is written, or at the note's date if later."""


class Fact(NamedTuple):
    text: str
    indexed: Indexed


class Prepared(NamedTuple):
    """A note's terms and vectors, and the facts extracted from it."""

    indexed: Indexed
    facts: list[Fact]


def admit(note: Note, policy: Policy, check: WriteCheck | None) -> tuple[Note, list[str]]:
    """Apply a write policy and a custom `check`. Return (note, kinds of credential redacted), or raise `Refused`."""
    changes: dict[str, Any] = {}
    redacted: list[str] = []
    if policy.redact:
        _refuse_credentials_in_address(note)
        for name in "text", "title", "source", "metadata", "speaker", "categories":
            clean, kinds = _redact_field(name, getattr(note, name))
            if kinds:
                changes[name] = clean
                redacted += kinds
    if note.expires is None and (retention := policy.retention.get(note.kind or "fact")):
        changes["expires"] = Retention(seconds=retention.total_seconds())
    if changes:
        note = note.model_copy(update=changes)
    if policy.require_verified and not note.verified:
        raise Refused("this dataset takes only verified notes; pass verified=True, or keep the note in a session")
    if check:
        _run_check(check, note)
    return note, list(dict.fromkeys(redacted))


def _redact_field(field: str, value: Any) -> tuple[Any, list[str]]:
    if not value:
        return value, []
    if field == "categories":
        found = [redact(label) if credentials_in_label(label) else (label, []) for label in value]
        return tuple(dict.fromkeys(label for label, _ in found)), [kind for _, kinds in found for kind in kinds]
    return redact(value) if isinstance(value, str) else redact_json(value)


def _refuse_credentials_in_address(note: Note) -> None:
    """Raise `Refused` if the key, scope or thread of `note` holds a credential.

    Redacting it could give two keys the same name, and so let one record replace or reveal another.
    """
    for field, label in ("key", note.key), ("scope", note.scope), ("thread", note.thread):
        if label and (kinds := credentials_in_label(label)):
            raise Refused(
                f"the {field} holds a credential ({', '.join(kinds)}), and cannot be redacted since records are found "
                f"by it; use another {field}, such as a hash of this one"
            )


def _run_check(check: WriteCheck, note: Note) -> None:
    try:
        verdict = check(note)
    except Exception as error:
        raise Refused(f"the dataset's check failed on this note: {type(error).__name__}: {error}") from error
    if verdict is not None and verdict is not True:
        raise Refused(f"the dataset's check refused this note{f': {verdict}' if verdict else ''}")


def prepare(runtime: Runtime, embedder: Embedder, notes: Sequence[Note]) -> list[Prepared]:
    """Compute the search terms and vectors of `notes`, and of the facts extracted from any with several statements."""
    now = runtime.store.time()
    texts = [
        extract(note.text[:_EXTRACTED_LENGTH], said=(note.at or now).date(), speaker=note.speaker)[:MAX_FACTS]
        if (note.kind or "fact") in CONSOLIDATED and not (note.key or note.session) and has_parts(note.text)
        else []
        for note in notes
    ]
    facts = [note.model_copy(update={"text": text}) for note, own in zip(notes, texts, strict=True) for text in own]
    indexed = index(runtime, embedder, [*notes, *facts])
    of_facts = map(Fact, (fact.text for fact in facts), indexed[len(notes) :])
    return [Prepared(whole, list(islice(of_facts, len(own)))) for whole, own in zip(indexed, texts, strict=False)]


def text_to_embed(entry: Note | Record) -> str:
    """Return the text to embed for `entry`: its title, speaker and text, minus any recalled memories pasted into it."""
    return ": ".join(part for part in (entry.title, entry.speaker, without_context(entry.text)) if part) or "…"


def index(runtime: Runtime, embedder: Embedder, notes: Sequence[Note | Record]) -> list[Indexed]:
    """Return the terms and vectors of each of `notes`. If the embedder fails, the vectors are None."""
    vectors = runtime.embedding.try_embed(embedder, [text_to_embed(note) for note in notes]) or repeat(None)
    now = runtime.store.time()
    return [Indexed(terms_of(note, now), own) for note, own in zip(notes, vectors, strict=False)]


def terms_of(note: Note | Record, now: datetime) -> keywords.Terms:
    text, said = without_context(note.text), (note.at or now).date()
    return keywords.pack_terms(index_terms(text, title=note.title, speaker=note.speaker, said=said))


def has_parts(text: str) -> bool:
    """Return whether `text` holds more than one statement, or has recalled memories pasted into it."""
    return is_compound(text) or without_context(text).strip() != text.strip()


def extract_facts(runtime: Runtime, caller: Caller, request: Extract) -> list[str]:
    """Return the facts in a text without storing them. Use the LLM if there is one, and otherwise built-in rules."""
    said, speaker = (request.at or runtime.store.time()).date(), request.speaker
    if runtime.llm and 0 < len(text := without_context(request.text)) <= _MAX_LLM_LENGTH:
        shown = redact(f"{speaker}: {text}" if speaker else text)[0]
        try:
            facts = runtime.llm.ask(EXTRACT, quote_sections(("Text:", shown)), 2 * estimate_tokens(shown)).facts
            if (supported := supported_facts(facts, text, said=said, speaker=speaker)) or not facts:
                return supported
            raise ModelError("the text supports none of the LLM's facts")
        except ModelError as error:
            warn_fallback(error, "the facts were extracted by rule")
    return extract(request.text, said=said, speaker=speaker)
