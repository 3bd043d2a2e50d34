"""Has the judge compare new statements with their neighbours. It runs the model, so no lock may be held.

A batch is compared in order, and what a statement supersedes is left out for those after it. It therefore gets the
verdicts that single writes would. `consolidate.py` applies them once the dataset is locked.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache

from reverie._models import judge
from reverie._models.embedder.protocol import Embedder
from reverie._models.judge import Pair, Verdict
from reverie._models.judge.space import Space, space_of
from reverie._runtime import Runtime
from reverie._store import links, records
from reverie._store.backend import DatasetRow, Transaction, batched
from reverie._store.insert import Indexed
from reverie._store.records import UNRESTRICTED
from reverie._store.schema import UNJUDGED
from reverie._store.selection import Search
from reverie._text.similarity import look_alike
from reverie._types.records import Record
from reverie._write import derived, subjects, versions
from reverie._write.authority import may_supersede
from reverie._write.drafts import Draft, same_details, same_text
from reverie._write.neighbours import NeighbourFinder
from reverie._write.pairs import in_context, needs_context, pair_of, verdict_on_fields
from reverie._write.statements import Peers, Statement
from reverie.errors import ModelError

#: The judge reads this many neighbours, and as many more for as long as none of them merely coexists.
_JUDGED = 3
#: The model is given the pairs of this many statements at a time, which keeps all its threads busy.
_CHUNK = 64
#: A late statement is also judged against this many earlier and later versions, to find its place among them.
_VERSIONS = 2
#: If other writers added more facts than this during a comparison, every statement counts as affected.
_MAX_NEWCOMERS = 500
_RELATED = ("replaces", "repeats", "unsure")


class Comparison:
    """The comparison of some statements with each other and with `dataset`, which is None if it does not exist yet."""

    def __init__(self, runtime: Runtime, embedder: Embedder, dataset: DatasetRow | None) -> None:
        self._runtime, self._embedder, self._dataset = runtime, embedder, dataset
        self.has_judge = runtime.judge.runs_with(embedder)
        self._space: Space | None = None
        self._verdicts: dict[Pair, Verdict] = {}
        self._finders: dict[Peers, NeighbourFinder] = {}
        #: What each statement superseded directly, in the store or in this batch.
        self._superseded: dict[Statement, list[Statement]] = defaultdict(list)
        self._histories_read: set[Statement] = set()

    def run_on_drafts(self, drafts: Iterable[Draft], source: Record | None = None) -> dict[Indexed, Statement]:
        """Compare `drafts` and their facts. Return each statement by its draft's `indexed`, which a redraft keeps."""
        found = {}
        for draft in drafts:
            if not draft.keeps_meaning:
                found[draft.indexed] = Statement.of_draft(draft, source)
            found |= {fact.indexed: Statement.of_draft(fact, draft.record) for fact in draft.facts}
        statements = {indexed: one for indexed, one in found.items() if one.is_comparable}
        self.run(list(statements.values()))
        return statements

    def run(self, statements: Sequence[Statement]) -> None:
        """Fill in what each of `statements` is related to, and mark any that the judge could not read as due."""
        groups = defaultdict(list)
        for statement in statements:
            statement.judge_due = None if statement.record.key else UNJUDGED
            groups[statement.peers].append(statement)
        has_vectors = any(statement.vector is not None for statement in statements)
        is_needed = has_vectors and (self._is_useful or any(map(_is_from_agent, statements)))
        if is_needed and (cosines := self._runtime.embedding.try_cosine_range(self._embedder)):
            self._space = space_of(self._embedder, cosines)
        for peers, batch in groups.items():
            if self._is_useful and (without_keys := [one for one in batch if not one.record.key]):
                finder = self._finders[peers] = NeighbourFinder(without_keys, self._space)
                for chunk in batched(without_keys, _CHUNK):
                    if self._is_useful:  # The judge may have failed on an earlier chunk.
                        self._compare_chunk(finder, chunk)
            if not peers.are_passages and any(map(_is_from_agent, batch)):
                self._check_agents(batch)

    def overtaken(self, tx: Transaction, locked: DatasetRow) -> set[Statement]:
        """Return the statements that are close to a fact that another writer has added since the comparison began."""
        after = self._dataset.last_seq if self._dataset and self._dataset.id == locked.id else 0
        found: set[Statement] = set()
        for peers, finder in self._finders.items() if locked.last_seq > after else ():
            added = records.page(tx, locked, peers.current(), after, _MAX_NEWCOMERS)
            if len(added) == _MAX_NEWCOMERS:
                found.update(finder.batch)
                continue
            finder.reopen()
            search = Search(tx, locked, UNRESTRICTED)
            vectors = search.vector_index.first_windows(search, [one.seq for one in added])
            newcomers = [Statement.of_stored(one, vectors.get(one.seq)) for one in added]
            for one, near in zip(newcomers, finder.near_in_batch(newcomers), strict=True):
                found.update(finder.nearest(one, finder.in_batch(one, near)) if one.is_comparable else ())
        return found

    @property
    def _is_useful(self) -> bool:
        """Whether anything can judge a statement's neighbours: the judge, or later the LLM."""
        return self.has_judge or self._runtime.llm is not None

    def _compare_chunk(self, finder: NeighbourFinder, chunk: Sequence[Statement]) -> None:
        stored: dict[Statement, list[Statement]] = defaultdict(list)
        with self._read() as (tx, dataset):
            if dataset:
                search_for = cache(lambda person: Search(tx, dataset, chunk[0].peers.current(said_by=person)))
                stored |= {one: finder.in_store(search_for(one.person), one) for one in chunk}
        near = dict(zip(chunk, finder.near_in_batch(chunk), strict=True))

        def nearest(statement: Statement) -> list[Statement]:
            candidates = [*stored[statement], *finder.in_batch(statement, near[statement])]
            # Beside an LLM's call the judge costs nothing, so it also reads a change that is mentioned in passing.
            return finder.nearest(statement, candidates, _JUDGED if self._runtime.llm else 0)

        if len(chunk) > 1:  # Most of these pairs will be needed, and are cheaper together.
            self._judge_neighbours([(one, other) for one in chunk for other in nearest(one)[:_JUDGED]])
        for statement in chunk:
            self._compare(finder, statement, nearest(statement))

    def _compare(self, finder: NeighbourFinder, statement: Statement, nearest: Sequence[Statement]) -> None:
        """Judge `statement` against its `nearest` neighbours, and against their history if it arrives late."""
        verdicts: dict[Statement, Verdict] = {}
        for group in batched(nearest, _JUDGED):
            verdicts |= (found := self._verdicts_on(statement, group))
            if not {"coexists", "unreadable"}.isdisjoint(found.values()):
                break
        sure = [other for other in verdicts if verdicts[other] == "replaces"]
        verdicts |= {other: "unsure" for other in sure if not finder.is_clearly_close(statement, other)}
        later = [one for one in verdicts if _is_late(statement, one) and verdicts[one] in ("replaces", "repeats")]
        history = self._verdicts_on(statement, self._versions_around(finder, statement, later)) if later else {}
        unread = [other for other in verdicts if verdicts[other] == "unreadable"]
        # A failed model must not fill the store with disputes. It is different if an LLM is there to settle them.
        if self.has_judge or self._runtime.llm:
            verdicts |= {other: "unsure" for other in unread if look_alike(*pair_of(*_by_date(statement, other)))}
        statement.related = [(one, own) for one, own in (history | verdicts).items() if own in _RELATED]
        if self.has_judge and unread and not statement.only_links:
            statement.judge_due = judge.settings().version + 1
        elif self.has_judge and (statement.vector is not None or statement.related):  # Or a vector may find more.
            statement.judge_due = None
        for other, verdict in verdicts.items():
            self._foresee(finder, statement, other, verdict)

    def _foresee(self, finder: NeighbourFinder, statement: Statement, other: Statement, verdict: Verdict) -> None:
        """Note which of two statements the `verdict` will end, so that the rest of the batch leaves it out."""
        older, newer = (statement, other) if _is_late(statement, other) else (other, statement)
        if verdict == "replaces" and may_supersede(newer.record, older.record):
            finder.end(older)
            self._superseded[newer].append(older)
        elif verdict == "repeats" and same_details(statement.record, other.record) and not other.record.derived:
            finder.end(statement)
            other.last_stated = newer.last_stated
            if older is statement:
                self._superseded[other].append(statement)
        elif _are_copies(older.record, newer.record):  # A verdict on the newer copy reaches the older too.
            finder.end(older)
            self._superseded[newer] += self._superseded[older]

    def _verdicts_on(self, statement: Statement, others: Sequence[Statement]) -> dict[Statement, Verdict]:
        found = dict(zip(others, self._judge_neighbours([(statement, other) for other in others]), strict=True))
        for other, verdict in found.items():
            if verdict == "replaces" and (statement.only_links or not self._holds_in_context(statement, other)):
                found[other] = "unsure"
            elif verdict == "repeats" and statement.peers.are_passages:
                found[other] = "coexists"
        return found

    def _holds_in_context(self, statement: Statement, other: Statement) -> bool:
        """Return whether an extracted "I moved" still updates the older fact among the sentences around it.

        They may show that the words are someone else's, as in "Got this from my sister. I moved!"
        """
        newer = other if _is_late(statement, other) else statement
        if not needs_context(newer.record) or not (source := newer.source or self._source_of(newer)):
            return True
        pair = pair_of(*_by_date(statement, other))._replace(newer=in_context(newer.record, source))
        return self._judge([pair]) == ["replaces"]

    def _source_of(self, statement: Statement) -> Record | None:
        with self._read() as (tx, dataset):
            found = records.with_seqs(tx, dataset, UNRESTRICTED, [statement.seq]) if dataset and statement.seq else []
            return next((root.record for stored in found for root in derived.roots(tx, stored)), None)

    def _versions_around(self, finder: NeighbourFinder, late: Statement, later: list[Statement]) -> list[Statement]:
        """Return the facts that the statements `later` superseded, even indirectly, whose dates are next to `late`."""
        past: dict[Statement, None] = {}
        waiting = list(later)
        while waiting:
            if (newer := waiting.pop()).seq and newer not in self._histories_read:
                self._read_history(finder, newer)
            found = [one for one in self._superseded.get(newer, ()) if one not in past]
            past |= dict.fromkeys(found)
            waiting += found
        by_date = sorted((one for one in past if one is not late), key=lambda one: one.record.at)
        before = sum(one.record.at <= late.record.at for one in by_date)
        return by_date[max(0, before - _VERSIONS) : before + _VERSIONS]

    def _read_history(self, finder: NeighbourFinder, statement: Statement) -> None:
        with self._read() as (tx, dataset):
            seqs = (
                links.follow_versions(tx, dataset, [statement.seq or 0], "earlier", ("supersedes",)) if dataset else ()
            )
            earlier = records.with_seqs(tx, dataset, UNRESTRICTED, seqs) if dataset and seqs else []
        found = [finder.statement_of(one) for one in earlier if versions.was_ever_valid(one.record)]
        self._superseded[statement] += found
        self._histories_read.update([statement, *found])

    def _check_agents(self, batch: Sequence[Statement]) -> None:
        """Find the protected facts that each agent's statement contradicts. With no judge, any lookalike counts."""
        finder = NeighbourFinder(batch, self._space)
        for statement in filter(_is_from_agent, batch):
            with self._read() as (tx, dataset):
                found = finder.in_store(Search(tx, dataset, statement.peers.protected()), statement) if dataset else []
            found += finder.in_batch(statement, *finder.near_in_batch([statement]))
            nearest = finder.nearest(statement, found)[:_JUDGED]
            verdicts = self._judge([pair_of(other.record, statement.record) for other in nearest])
            statement.contradicts = [
                other
                for other, verdict in zip(nearest, verdicts, strict=True)
                if verdict in ("replaces", "unsure")
                or (verdict == "unreadable" and look_alike(other.record.text, statement.record.text))
            ]
            if not (statement.source or statement.record).pinned:
                finder.end(statement)

    def _judge_neighbours(self, pairs: Sequence[tuple[Statement, Statement]]) -> list[Verdict]:
        """Return the verdict on each of `pairs`, a statement and its neighbour."""
        known = [verdict_on_fields(one.record, other.record) if one.is_field else None for one, other in pairs]
        unknown = [pair_of(*_by_date(*pair)) for pair, verdict in zip(pairs, known, strict=True) if verdict is None]
        judged = iter(self._judge(unknown))
        return [verdict or next(judged) for verdict in known]

    def _judge(self, pairs: Sequence[Pair]) -> list[Verdict]:
        """Return the judge's verdicts. If it is off or fails, every pair is unreadable."""
        try:
            if self.has_judge:
                self._verdicts |= self._runtime.judge.verdicts([pair for pair in pairs if pair not in self._verdicts])
        except ModelError as error:
            self._runtime.judge.warn(error)
            self.has_judge = False
        return [self._verdicts.get(pair, "unreadable") for pair in pairs]

    @contextmanager
    def _read(self) -> Iterator[tuple[Transaction, DatasetRow | None]]:
        """Open a short transaction, and yield it with the dataset as it is now."""
        with self._runtime.store.read() as tx:
            if self._space:
                self._runtime.embedding.confirm(tx, self._embedder)
            old = self._dataset
            found = tx.find_dataset(old.owner, old.name, is_session=old.is_session) if old else None
            yield tx, found if old and found and found.id == old.id else None


def _is_from_agent(statement: Statement) -> bool:
    return (statement.source or statement.record).origin == "agent"


def _are_copies(one: Record, other: Record) -> bool:
    return same_text(one.text, other.text) and one.derived == other.derived and subjects.have_one_speaker(one, other)


def _is_late(statement: Statement, other: Statement) -> bool:
    return statement.last_stated < other.last_stated


def _by_date(statement: Statement, other: Statement) -> tuple[Record, Record]:
    return (statement.record, other.record) if _is_late(statement, other) else (other.record, statement.record)
