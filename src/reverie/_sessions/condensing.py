"""An LLM's running digest of a conversation. It is stored, so that no message is paid for twice."""

from dataclasses import asdict

from reverie._asking import Asker, fall_back
from reverie._documents.messages import parse_message
from reverie._models.llm.tasks import CONDENSE, quoted
from reverie._protocol.base import Caller
from reverie._protocol.sessions import Condense, Digest, Transcript
from reverie._runtime import Runtime
from reverie._sessions import messages
from reverie._store import datasets, sessions
from reverie._store.backend import DatasetRow
from reverie._text.grounding import supports_summary
from reverie.errors import ModelError

#: One call reads about this many characters of new messages. The rules cover any others until the next call.
_READ_CHARACTERS = 40_000
_REPLY_TOKENS = 1_000
_MOST_LINES = 30


def condense(runtime: Runtime, caller: Caller, request: Condense) -> Transcript:
    with runtime.store.read() as tx:
        if (session := messages.live(tx, caller, request.session)) is None:
            return Transcript()
        before = messages.transcript(tx, caller, session)
    if request.through not in before.ids[before.digested :]:
        return before
    try:
        if runtime.llm is None:
            raise ModelError("llm=True was given, but this handle has no LLM")
        digest, covered = _ask(runtime.llm, before, before.ids.index(request.through) + 1)
    except ModelError as error:
        fall_back(error, "the summary was made by rule")
        return before
    return _keep(runtime, caller, session, digest, before.ids[:covered])


def _ask(llm: Asker, before: Transcript, end: int) -> tuple[Digest, int]:
    """The new digest, and how many messages it covers."""
    sections = [(f"Earlier {name}:", "\n".join(lines)) for name, lines in asdict(before.digest).items() if lines]
    covered, room = before.digested, _READ_CHARACTERS
    while covered < end and room > 0:
        message = parse_message(before.messages[covered])
        covered += 1
        if message.role != "system":
            sections.append((f"{message.role}:", messages.wording(message)))
            room -= len(sections[-1][1])
    reply = llm.ask(CONDENSE, quoted(*sections), _REPLY_TOKENS).model_dump()
    sources = [f"{heading} {text}" for heading, text in sections]
    kept = {
        name: [line for line in lines[-_MOST_LINES:] if supports_summary(sources, line)]
        for name, lines in reply.items()
    }
    if any(reply.values()) and not any(kept.values()):
        raise ModelError("the conversation supports none of the LLM's notes")
    return Digest(**kept), covered


def _keep(runtime: Runtime, caller: Caller, session: DatasetRow, digest: Digest, sources: list[str]) -> Transcript:
    """Store the digest, unless one of its messages was forgotten while the model wrote it."""
    with runtime.store.write() as tx:
        if (locked := datasets.lock(tx, session)) is None:
            return Transcript()
        now = messages.transcript(tx, caller, locked)
        if now.ids[: len(sources)] != sources or now.digested >= len(sources):
            return now
        sessions.put_digest(tx, locked, caller.scope, {"through": sources[-1], "digest": asdict(digest)})
        return Transcript(now.messages, now.ids, now.pinned, digest, len(sources))
