"""Tells a person's own words from an assistant's, a tool's, and what the person only quotes or pastes."""

import re

from reverie._types.claims import Span
from reverie._types.records import Record

#: Speakers that name a role and not a person.
ROLES = ("user", "human", "customer", "client", "visitor", "guest", "caller", "patient", "speaker", "me")
ASSISTANTS = ("assistant", "ai", "bot", "model")
_NOT_PEOPLE = frozenset({*ASSISTANTS, "agent", "chatbot", "gpt", "chatgpt", "system", "developer", "tool", "function"})
FIRST_PERSON = re.compile(r"\b(?:i|im|ive|my|me|mine|myself)\b", re.IGNORECASE)
_ABOUT_USER = re.compile(r"(?:the )?user(?:['’]s)? ", re.IGNORECASE)
#: A longer fact is a note or a document, and not something that a person says of themselves.
_LONGEST_FACT = 2_000

_QUOTED = re.compile(
    r"```.*?(?:```|\Z)|<memory>.*?(?:</memory>|\Z)|^[ \t]*>[^\n]*"
    r"|(?<!\w)\"[^\"]{1,4000}\"|“[^“”]{1,4000}”|«[^«»]{1,4000}»"
    r"|(?<!\w)['‘](?=[^\W\d])(?:[^'‘’\n]|(?<=\w)['’](?=\w)){1,600}['’](?!\w)",
    re.DOTALL | re.MULTILINE,
)
_SESSION_RESULT = re.compile(r"^(?:Result|Error): ", re.MULTILINE)
#: What follows these may be a tool's output or a document, which a session or a framework put in a user's message.
_ATTACHED = re.compile(_SESSION_RESULT.pattern + r"|<[A-Za-z][\w:-]*(?: [^<>\n]{0,200})?>", re.MULTILINE)
#: An instruction that starts later than this is usually part of a paste.
_LATEST_INSTRUCTION = 440
_DENIAL_BEFORE = re.compile(
    r"\b(?:not|never|no longer|used to|cannot|(?:do|does|did|is|are|was|ca|wo|ai|have|has)n['’]?t) (?:[\w'’]+ ){0,2}\Z",
    re.IGNORECASE,
)


def may_hold_claims(record: Record) -> bool:
    """Return whether `record` is a person's message, or a fact that is in the first person or about "the user"."""
    if record.derived or (record.kind == "message" and not is_by_a_person(record)):
        return False
    if record.kind != "fact" or len(record.text) > _LONGEST_FACT:
        return record.kind == "message"
    is_own = is_by_a_person(record) and bool(record.speaker or FIRST_PERSON.search(record.text))
    return is_own or (is_about_the_user(record) and record.origin != "tool")


def is_by_a_person(record: Record) -> bool:
    return record.origin == "user" and (record.speaker or "").strip().casefold() not in _NOT_PEOPLE


def is_about_the_user(record: Record) -> bool:
    """Return whether `record` is a fact like "The user is vegan", as agents write them."""
    return record.kind == "fact" and bool(_ABOUT_USER.match(record.text))


def person_name(speaker: str | None, author: str) -> str | None:
    """Return the name of `speaker` in lower case, or None if it is only a role or the record's own `author`."""
    name = (speaker or "").strip().casefold()
    return None if name in ("", author.casefold(), *ROLES, *_NOT_PEOPLE) else name


def own_claims(record: Record, found: list[Span]) -> list[Span]:
    """Return the claims among `found` that can be the speaker's own. Every model's claims pass through here."""
    text, kept = record.text, list[Span]()
    quoted = [one.span() for one in _QUOTED.finditer(text)] if found else []
    if record.session and (result := _SESSION_RESULT.search(text)):
        quoted.append((result.start(), len(text)))
    for span in sorted(found, key=lambda span: (span.start, -span.stop)):
        if denial := _DENIAL_BEFORE.search(text, max(span.start - 60, 0), span.start):
            span = span._replace(start=denial.start())  # Or "I don't live in Leeds" could give "live in Leeds".
        if any(start <= span.start + 1 and span.stop <= stop for start, stop in quoted):
            continue
        if span.topic == "instruction" and not _may_instruct(record, span, quoted):
            continue
        if kept and span.start < kept[-1].stop:
            kept[-1] = kept[-1]._replace(stop=max(kept[-1].stop, span.stop))
        else:
            kept.append(span)
    return kept


def _may_instruct(record: Record, span: Span, quoted: list[tuple[int, int]]) -> bool:
    # A short quotation can be part of an instruction, as in: call me "Bo".
    holds_a_paste = any(span.overlaps(start, stop) and stop - start > 40 for start, stop in quoted)
    is_attached = span.start > _LATEST_INSTRUCTION or _ATTACHED.search(record.text, 0, span.stop)
    return is_by_a_person(record) and not (holds_a_paste or is_attached or is_about_the_user(record))
