"""Operations on a session's messages, and on the digest that an LLM makes of them.

Each message is stored twice: unchanged, and as a record that recall and `forget` can find. The digest is stored too,
so that the LLM reads no message twice.
"""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from reverie._documents.messages import Message, as_json, parse_message
from reverie._models.llm.tasks import CONDENSE, quote_sections
from reverie._protocol import sessions as c
from reverie._protocol.base import Caller, Request
from reverie._protocol.sessions import Digest, Transcript
from reverie._protocol.write import Note
from reverie._runtime import MeteredLLM, Runtime, warn_fallback
from reverie._store import access, datasets, records, schema, sessions
from reverie._store.backend import DatasetRow, Transaction, from_micros
from reverie._store.selection import Selection
from reverie._text.facts import without_context
from reverie._text.grounding import supports_summary
from reverie._text.redaction.redact import redact
from reverie._types.records import Origin, Saved
from reverie._types.validation import cleaned
from reverie._write import remember, session_expiry
from reverie.errors import InvalidInput, ModelError

_THREAD = "conversation"
_ORIGINS: dict[str, Origin] = {"assistant": "agent", "tool": "tool"}
#: How many characters are indexed of a message's text, and of a tool's arguments or output.
_LONGEST_TEXT, _LONGEST_TOOL = 20_000, 1_000
#: One LLM call reads about this many characters of new messages. Rules summarise the rest until the next call.
_READ_CHARACTERS = 40_000
_REPLY_TOKENS = 1_000
_MAX_LINES = 30


def add(runtime: Runtime, caller: Caller, request: c.AddMessages) -> list[str]:
    def keep_originals(tx: Transaction, session: DatasetRow, saved: list[Saved]) -> None:
        session_expiry.mark_as_conversation(tx, session, request.idle)
        sessions.append_messages(tx, session, [one.id for one in saved[: len(request.messages)]], request.messages)

    notes = [_note(request.session, number, raw) for number, raw in enumerate(request.messages)]
    if request.pin:
        notes.append(Note.of(text=request.pin.text, key=request.pin.key, session=request.session, pinned=True))
    return [one.id for one in remember.write(runtime, caller, notes, after_store=keep_originals)] if notes else []


def read(runtime: Runtime, caller: Caller, request: c.ReadTranscript) -> Transcript:
    with runtime.store.read() as tx:
        if (session := _live_session(tx, caller, request.session)) is None:
            return Transcript()
        found, now = _transcript(tx, caller, session), tx.now
    if request.renew:
        session_expiry.renew(runtime, caller, session, now, request.idle)
    return found


def list_sessions(runtime: Runtime, caller: Caller, request: c.ListSessions) -> list[c.SessionInfo]:
    column, selection = schema.datasets.c, Selection.of(caller, status="current")
    with runtime.store.read() as tx:
        found = datasets.matching(tx, (column.owner == caller.user) & column.is_session & sessions.not_expired(tx.now))
        sized = [(session, sessions.count_records(tx, session, selection)) for session in found]
    return [
        c.SessionInfo(session.name, *sizes, from_micros(session.created_at), sessions.deadline(session))
        for session, sizes in sized
        if any(sizes)
    ]


def clean(runtime: Runtime, caller: Caller, request: c.CleanSessions) -> int:
    with runtime.store.write() as tx:
        return session_expiry.erase_expired(tx, None if caller.owns_store else caller.user)


def condense(runtime: Runtime, caller: Caller, request: c.Condense) -> Transcript:
    """Have the LLM extend a session's digest. If that fails, warn and return the transcript unchanged."""
    with runtime.store.read() as tx:
        if (session := _live_session(tx, caller, request.session)) is None:
            return Transcript()
        before = _transcript(tx, caller, session)
    if request.through not in before.ids[before.digested :]:
        return before
    try:
        if runtime.llm is None:
            raise ModelError("llm=True was given, but this handle has no LLM")
        digest, covered = _ask_for_digest(runtime.llm, before, before.ids.index(request.through) + 1)
    except ModelError as error:
        warn_fallback(error, "the summary was made by rule")
        return before
    return _store_digest(runtime, caller, session, digest, before.ids[:covered])


def _live_session(tx: Transaction, caller: Caller, name: str) -> DatasetRow | None:
    session = access.find_session(tx, caller, name)
    return None if session is None or session.is_expired(tx.now) else session


def _transcript(tx: Transaction, caller: Caller, session: DatasetRow) -> Transcript:
    found = sessions.read_messages(tx, session, Selection.of(caller))
    messages, ids = [entry.body for entry in found], [entry.label for entry in found]
    pins = Selection.of(caller, status="current", pinned=True)
    texts = [one.record.text for one in records.read_all(tx, session, pins)]
    # A digest that came from an import was never validated. Ignoring one is safe, since it is only made again.
    if (stored := sessions.get_summary(tx, session, caller.scope)) is None or not _is_valid_digest(stored.body, ids):
        return Transcript(messages, ids, texts)
    return Transcript(messages, ids, texts, Digest(**stored.body["digest"]), ids.index(stored.body["through"]) + 1)


def _is_valid_digest(digest: Any, ids: list[str]) -> bool:
    """Return whether a stored summary is well formed, and the last message that it covers is among `ids`."""
    parts = digest.get("digest") if isinstance(digest, dict) else None
    return (
        isinstance(parts, dict)
        and digest.get("through") in ids
        and parts.keys() <= Digest.__dataclass_fields__.keys()
        and all(isinstance(lines, list) and all(isinstance(line, str) for line in lines) for lines in parts.values())
    )


def _note(session: str, number: int, raw: dict[str, Any]) -> Note:
    try:
        message = parse_message(raw)
    except InvalidInput as error:
        raise InvalidInput(f"messages.{number}: {error}") from None
    role = "tool" if message.results and not message.text else message.role
    text, origin = _plain_text(message), _ORIGINS.get(role)
    return Note.of(text=text, session=session, kind="message", thread=_THREAD, speaker=role, origin=origin)


def _plain_text(message: Message) -> str:
    """Return a message as plain text of a bounded length, with credentials redacted."""

    def start(text: str, length: int) -> str:
        # Redacted with a margin, so that a credential is not cut to a part that no longer looks like one.
        return redact(text[: length + _LONGEST_TEXT])[0][:length]

    parts = [
        start(without_context(message.text), _LONGEST_TEXT),
        *(f"Called {call.name}({start(as_json(call.args), _LONGEST_TOOL)})" for call in message.calls),
        *(f"{'Error' if one.is_error else 'Result'}: {start(one.content, _LONGEST_TOOL)}" for one in message.results),
    ]
    return cleaned("\n".join(parts)).strip()[: 2 * _LONGEST_TEXT] or "[no text]"


def _ask_for_digest(llm: MeteredLLM, before: Transcript, end: int) -> tuple[Digest, int]:
    """Extend the summary towards message `end` in one LLM call. Return the summary and how many messages it covers."""
    sections = [(f"Earlier {name}:", "\n".join(lines)) for name, lines in asdict(before.digest).items() if lines]
    covered, room = before.digested, _READ_CHARACTERS
    while covered < end and room > 0:
        message = parse_message(before.messages[covered])
        covered += 1
        if message.role != "system":
            sections.append((f"{message.role}:", _plain_text(message)))
            room -= len(sections[-1][1])
    reply = llm.ask(CONDENSE, quote_sections(*sections), _REPLY_TOKENS).model_dump()
    sources = [f"{heading} {text}" for heading, text in sections]
    kept = {
        name: [line for line in lines[-_MAX_LINES:] if supports_summary(sources, line)] for name, lines in reply.items()
    }
    if any(reply.values()) and not any(kept.values()):
        raise ModelError("the conversation supports none of the LLM's notes")
    return Digest(**kept), covered


def _store_digest(
    runtime: Runtime, caller: Caller, session: DatasetRow, digest: Digest, sources: list[str]
) -> Transcript:
    """Save a session's summary, unless a message in `sources` was erased or a newer summary was saved meanwhile."""
    with runtime.store.write() as tx:
        if (locked := tx.lock(session)) is None:
            return Transcript()
        now = _transcript(tx, caller, locked)
        if now.ids[: len(sources)] != sources or now.digested >= len(sources):
            return now
        sessions.put_summary(tx, locked, caller.scope, {"through": sources[-1], "digest": asdict(digest)})
        return Transcript(now.messages, now.ids, now.pinned, digest, len(sources))


OPERATIONS: dict[type[Request[Any]], Callable[[Runtime, Caller, Any], Any]] = {
    c.AddMessages: add,
    c.ReadTranscript: read,
    c.ListSessions: list_sessions,
    c.CleanSessions: clean,
}
