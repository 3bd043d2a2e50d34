"""Finds the claims in the records that the extractor has yet to read."""

from collections.abc import Sequence

from reverie._models import extractor
from reverie._runtime import Runtime
from reverie._store import claims, records
from reverie._store.backend import DatasetRow
from reverie._store.records import UNRESTRICTED, Stored
from reverie._store.schema import UNREAD
from reverie._text.speakers import is_about_the_user, may_hold_claims, own_claims
from reverie._types.claims import Span
from reverie._write.statements import is_statement


def extract_page(runtime: Runtime, dataset: DatasetRow, size: int) -> set[int]:
    """Read the oldest `size` unread records of `dataset`, store their claims, and return their numbers."""
    with runtime.store.read() as tx:
        seqs = claims.unread(tx, dataset, size)
        page = records.with_seqs(tx, dataset, UNRESTRICTED, seqs) if seqs else []
    if not page:
        return set()
    found = _find(runtime, [stored for stored in page if may_hold_claims(stored.record)])
    with runtime.store.write() as tx:
        if locked := tx.lock(dataset):
            # Another process, or an LLM, may have read them meanwhile.
            still = [one for one in records.with_seqs(tx, locked, UNRESTRICTED, seqs) if one.read_by == UNREAD]
            claims.put(tx, locked, [(one, found.get(one.seq, [])) for one in still], extractor.settings().version)
    return {stored.seq for stored in page}


def _find(runtime: Runtime, page: Sequence[Stored]) -> dict[int, list[Span]]:
    """Return the claims of each record by its number. A statement about "the user" is one claim as it stands."""
    whole = [one for one in page if is_about_the_user(one.record) and is_statement(one.record)]
    others = [one for one in page if one not in whole]
    topics = runtime.extractor.topics([one.record.text for one in whole])
    spans = runtime.extractor.claims([one.record.text for one in others])
    return {one.seq: [Span(0, len(one.record.text), topic)] for one, topic in zip(whole, topics, strict=True)} | {
        one.seq: own_claims(one.record, own) for one, own in zip(others, spans, strict=True)
    }
