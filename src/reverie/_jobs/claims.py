"""Checks the claims that an LLM found in a message, and stores them in place of the local model's."""

import re
from collections.abc import Sequence

from reverie._claims.link import linked
from reverie._models.llm.tasks import Said
from reverie._store import claims
from reverie._store.backend import Transaction
from reverie._store.claims import BY_LLM, Claim
from reverie._store.records import Stored
from reverie._store.selection import Search, Selection
from reverie._text.speakers import own_claims
from reverie._types.claims import TOPICS, Span

#: The prompt shows this many of a person's newest claims on each topic.
_KNOWN_PER_TOPIC = 4
#: The most claims that are taken from one message, however many the model lists.
_MAX_CLAIMS = 20


def known_claims(tx: Transaction, message: Stored, per_topic: int = _KNOWN_PER_TOPIC) -> list[Claim]:
    """Return the newest claims that held before `message`, and have its person, scope and privacy."""
    record = message.record
    peers = Selection(None, "/", as_of=record.at)
    person, most = claims.person_id(record.speaker, record.author), dict.fromkeys(TOPICS, per_topic)
    found = {*claims.newest_by_topic(Search(tx, message.dataset, peers), person, most)}
    found.update(claims.replaced_by(tx, message.dataset, message.seq))
    alike = record.author, record.written_scope, message.private_to
    return sorted(one for one in found if (one.author, one.scope, one.private_to) == alike and one.seq != message.seq)


def store_claims(tx: Transaction, message: Stored, said: Sequence[Said], shown: int) -> None:
    """Store the claims `said` that are the speaker's own words, and link them to the earlier ones that they quote.

    `shown` is how many characters of the message the LLM was given. The claims beyond that are kept as they are.
    """
    text, dataset = message.record.text, message.dataset
    quoted = [(span, one) for one in said[:_MAX_CLAIMS] if (span := _span(text, one))]
    earlier = claims.of_records(tx, dataset, [message.seq]).values()
    # A missed allergy costs more than a wrong one, so the local model's stay.
    kept = [Span(one.start, one.stop, one.topic) for one in earlier if one.start >= shown or one.topic == "safety"]
    hazards = [one for one in kept if one.topic == "safety"]
    spans = [
        span._replace(topic="safety") if any(span.overlaps(one.start, one.stop) for one in hazards) else span
        for span, _ in quoted
    ]
    spans += [one for one in kept if not any(span.overlaps(one.start, one.stop) for span in spans)]
    claims.put(tx, dataset, [(message, own_claims(message.record, spans))], BY_LLM)

    stored = claims.of_records(tx, dataset, [message.seq]).values()
    known = known_claims(tx, message, _MAX_CLAIMS) if any(one.replaces for _, one in quoted) else []
    for span, one in quoted:
        for newer in (claim for claim in stored if span.overlaps(claim.start, claim.stop)):
            for older in (claim for claim in known if any(_is_quoted(claim, words) for words in one.replaces)):
                claims.save_link(tx, dataset, linked(older, newer, "replaces"))


def _span(text: str, said: Said) -> Span | None:
    if (found := _find(said.quote, text, 0, len(text))) is None:
        return None
    return Span(*found, said.topic, _find(said.subject, text, *found))


def _find(words: str, text: str, start: int, stop: int) -> tuple[int, int] | None:
    """Return where `text[start:stop]` has `words`, as whole words and whatever their case and spacing."""
    pattern = r"\s+".join(map(re.escape, words.split()))
    found = re.compile(rf"(?<![\w'’]){pattern}(?![\w]|['’]t\b)", re.IGNORECASE).search(text, start, stop)
    return found.span() if found and pattern else None


def _is_quoted(claim: Claim, words: str) -> bool:
    """Return whether `words` are those of `claim`, give or take half."""
    shorter, longer = sorted((" ".join(text.casefold().split()) for text in (claim.text, words)), key=len)
    return shorter in longer and 2 * len(shorter) >= len(longer)
