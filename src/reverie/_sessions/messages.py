"""A session's history. A message is kept twice: as it came, and as a record that recall and `forget` can find."""

from collections.abc import Callable
from typing import Any

from reverie._documents.messages import Message, as_json, parse_message
from reverie._protocol import sessions as c
from reverie._protocol.base import Caller, Request
from reverie._protocol.write import Note
from reverie._runtime import Runtime
from reverie._store import access, datasets, lifetimes, records, schema, sessions
from reverie._store.backend import DatasetRow, Transaction
from reverie._store.selection import Search, Selection
from reverie._text.facts import without_context
from reverie._text.redaction.redact import redact
from reverie._types.records import Origin, Saved
from reverie._types.validation import cleaned
from reverie._write import remember, session_expiry
from reverie.errors import InvalidInput

_THREAD = "conversation"
_ORIGINS: dict[str, Origin] = {"assistant": "agent", "tool": "tool"}
#: The characters that are indexed of what someone says, and of a tool's arguments or output.
_LONGEST_SAID, _LONGEST_TOOL = 20_000, 1_000


def wording(message: Message) -> str:
    """A message as plain text of a bounded length, without credentials."""

    def start(text: str, length: int) -> str:
        # Redacted with a margin, so that a credential is not cut to a part that no longer looks like one.
        return redact(text[: length + _LONGEST_SAID])[0][:length]

    parts = [
        start(without_context(message.text), _LONGEST_SAID),
        *(f"Called {call.name}({start(as_json(call.args), _LONGEST_TOOL)})" for call in message.calls),
        *(f"{'Error' if one.is_error else 'Result'}: {start(one.content, _LONGEST_TOOL)}" for one in message.results),
    ]
    return cleaned("\n".join(parts)).strip()[: 2 * _LONGEST_SAID] or "[no text]"


def _note(session: str, number: int, raw: dict[str, Any]) -> Note:
    try:
        message = parse_message(raw)
    except InvalidInput as error:
        raise InvalidInput(f"messages.{number}: {error}") from None
    role = "tool" if message.results and not message.text else message.role
    return Note.of(
        text=wording(message), session=session, kind="message", thread=_THREAD, speaker=role, origin=_ORIGINS.get(role)
    )


def add(runtime: Runtime, caller: Caller, request: c.AddMessages) -> list[str]:
    def keep_originals(tx: Transaction, session: DatasetRow, saved: list[Saved]) -> None:
        session_expiry.keep_history(tx, session, request.idle)
        sessions.append(tx, session, [one.id for one in saved[: len(request.messages)]], request.messages)

    notes = [_note(request.session, number, raw) for number, raw in enumerate(request.messages)]
    if request.pin:
        notes.append(Note.of(text=request.pin.text, key=request.pin.key, session=request.session, pinned=True))
    return [one.id for one in remember.write(runtime, caller, notes, afterwards=keep_originals)] if notes else []


def live(tx: Transaction, caller: Caller, name: str) -> DatasetRow | None:
    session = access.session(tx, caller, name)
    return None if session is None or session.lapsed(tx.now) else session


def _fits(digest: Any, ids: list[str]) -> bool:
    """A load takes entries as they come. A digest that is passed over is only made again."""
    parts = digest.get("digest") if isinstance(digest, dict) else None
    return (
        isinstance(parts, dict)
        and digest.get("through") in ids
        and parts.keys() <= c.Digest.__dataclass_fields__.keys()
        and all(isinstance(lines, list) and all(isinstance(line, str) for line in lines) for lines in parts.values())
    )


def transcript(tx: Transaction, caller: Caller, session: DatasetRow) -> c.Transcript:
    found = sessions.read(tx, session, Selection.of(caller))
    messages, ids = [entry.body for entry in found], [entry.label for entry in found]
    pins = Selection.of(caller, status="current", pinned=True)
    pinned = sorted(
        records.with_seqs(tx, session, pins, Search(tx, session, pins).everything().tolist()), key=lambda one: one.seq
    )
    texts = [one.record.text for one in pinned]
    if (stored := sessions.digest(tx, session, caller.scope)) is None or not _fits(stored.body, ids):
        return c.Transcript(messages, ids, texts)
    return c.Transcript(messages, ids, texts, c.Digest(**stored.body["digest"]), ids.index(stored.body["through"]) + 1)


def read(runtime: Runtime, caller: Caller, request: c.ReadTranscript) -> c.Transcript:
    with runtime.store.read() as tx:
        if (session := live(tx, caller, request.session)) is None:
            return c.Transcript()
        found, now = transcript(tx, caller, session), tx.now
    if request.renew:
        session_expiry.renew(runtime, caller, session, now, request.idle)
    return found


def list_sessions(runtime: Runtime, caller: Caller, request: c.ListSessions) -> list[c.SessionInfo]:
    column, selection = schema.datasets.c, Selection.of(caller, status="current")
    with runtime.store.read() as tx:
        own = datasets.matching(tx, (column.owner == caller.user) & column.is_session & lifetimes.live(tx.now))
        sized = [(session, sessions.sizes(tx, session, selection)) for session in own]
    return [
        c.SessionInfo(session.name, *sizes, schema.instant(session.created_at), lifetimes.deadline(session))
        for session, sizes in sized
        if any(sizes)
    ]


def clean(runtime: Runtime, caller: Caller, request: c.CleanSessions) -> int:
    with runtime.store.write() as tx:
        return session_expiry.erase_expired(tx, None if caller.owns_store else caller.user)


OPERATIONS: dict[type[Request[Any]], Callable[[Runtime, Caller, Any], Any]] = {
    c.AddMessages: add,
    c.ReadTranscript: read,
    c.ListSessions: list_sessions,
    c.CleanSessions: clean,
}
