"""Judges stored records that the judge has not read: written without it, loaded from a file, or short documents."""

from collections.abc import Sequence

from reverie._models import judge
from reverie._protocol.base import Caller
from reverie._runtime import Runtime
from reverie._store import access, keywords, links, records
from reverie._store.backend import DatasetRow, Transaction, commit_deferred
from reverie._store.insert import Indexed
from reverie._store.records import UNRESTRICTED, Stored
from reverie._store.schema import LINK_ONLY, UNJUDGED
from reverie._store.selection import Search, Selection
from reverie._types.records import Kind
from reverie._write.compare import Comparison
from reverie._write.drafts import Draft
from reverie._write.statements import Statement
from reverie._write.writer import Writer

#: Records are judged and committed this many at a time, so that other writers never wait long.
_PAGE = 500


def judge_pending(runtime: Runtime, caller: Caller, dataset: DatasetRow, kinds: tuple[Kind, ...] | None = None) -> int:
    """Judge each due record that `caller` can see against those written before it. Return how many were merged."""
    due = Selection.of(caller, status="current", today=False, kinds=kinds, judge_due=judge.settings().version)
    merged = after = 0
    while True:
        with runtime.store.read() as tx:
            embedder = runtime.embedding.embedder(tx)
            page = records.page(tx, dataset, due, after, _PAGE) if runtime.judge.runs_with(embedder) else []
            statements = _as_statements(tx, dataset, page)
        if not page:
            return merged
        comparison = Comparison(runtime, embedder, dataset)
        comparison.run([one for one in statements if one.is_comparable])
        if not comparison.has_judge:
            return merged
        with runtime.store.write() as tx:
            if (locked := tx.lock(dataset)) is None:
                return merged
            access.check_rights(tx, caller, locked, "write")
            merged += _apply(tx, locked, due, statements)
        commit_deferred()  # Or a request with an idempotency key would hold the lock while the next page is judged.
        after = page[-1].seq


def _as_statements(tx: Transaction, dataset: DatasetRow, page: Sequence[Stored]) -> list[Statement]:
    search = Search(tx, dataset, UNRESTRICTED)
    vectors = search.vector_index.first_windows(search, [one.seq for one in page])
    statements = [Statement.of_stored(one, vectors.get(one.seq)) for one in page]
    for stored, statement in zip(page, statements, strict=True):
        # An imported fact may have been restored on purpose, and a document is never edited.
        statement.only_links = stored.judge_due == LINK_ONLY or stored.record.kind == "passage"
    return statements


def _apply(tx: Transaction, dataset: DatasetRow, due: Selection, statements: Sequence[Statement]) -> int:
    by_index = {Indexed(keywords.pack_terms({}), None): statement for statement in statements}
    writer, merged = Writer(tx, dataset, UNRESTRICTED, [], by_index), 0
    for indexed, statement in by_index.items():
        for stored in records.with_seqs(tx, dataset, due, [statement.seq or 0]):
            if statement.judge_due != UNJUDGED:
                links.update_record(tx, stored, judge_due=statement.judge_due)
            if statement.related or statement.contradicts:
                draft = Draft(stored.record, indexed, stored.private_to, None, affirmed=stored.affirmed)
                merged += writer.apply_verdicts(draft, stored)
    writer.close()
    return merged
