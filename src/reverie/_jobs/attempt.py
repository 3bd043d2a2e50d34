"""One attempt at one batch of jobs: take a lease, call the LLM, and commit the result or the failure."""

import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any, NamedTuple
from uuid import uuid4

from reverie._jobs.apply import Changes
from reverie._jobs.prompt import Batch, build_batch
from reverie._models.llm.protocol import LimitReached, LLMUnavailable, UnusableReply
from reverie._models.llm.tasks import Task
from reverie._protocol.base import Caller
from reverie._runtime import MeteredLLM, Runtime, prompt_tokens
from reverie._store import access, datasets, jobs, records, schema
from reverie._store.backend import DatasetRow, Transaction
from reverie._write.remember import LEASE
from reverie.errors import EmbedderMismatch, ModelError

#: The most attempts in an outage, and after unusable replies. An outage may end, but a misread prompt stays the same.
_MAX_ATTEMPTS, _MAX_UNUSABLE = 5, 3
#: Each wait is four times the last: 5, 20, 80 and 320 seconds.
_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 5, 86_400
#: A call that is under way when its handle closes has this long to finish.
_GRACE_SECONDS = 2


class Abandoned(Exception):
    """Raised when an attempt stops because its handle is closing. Its jobs are pending again."""


class AttemptOutcome(NamedTuple):
    done: int = 0
    #: Why jobs were left undone. None if they can be retried at once.
    error: ModelError | None = None
    #: The LLM should not be called again before this time.
    resume: datetime | None = None


class Attempt:
    """Runs one batch of the jobs in a dataset. `closing` is set when the handle closes."""

    def __init__(
        self, runtime: Runtime, llm: MeteredLLM, caller: Caller, closing: threading.Event, dataset_id: int
    ) -> None:
        self._runtime, self._llm, self._caller, self._closing = runtime, llm, caller, closing
        self._lease = uuid4().hex
        self._jobs: dict[int, jobs.Waiting] = {}
        self._dataset_id = dataset_id
        self._renewed = self._last_open = time.monotonic()

    def run(self, seqs: Collection[int] | None) -> AttemptOutcome | None:
        """Run one batch of the jobs that are due, or of the records numbered `seqs`. Return None if there is no job."""
        if (batch := self._acquire(seqs)) is None:
            return None
        try:
            changes = None
            if batch.records:
                task: Task[Any] = batch.task
                review = self._llm.ask(task, batch.text, batch.reply_tokens, pulse=self._heartbeat)
                changes = Changes(self._runtime, batch, review)
            return self._commit(batch, changes)
        except (LimitReached, LLMUnavailable, UnusableReply) as error:
            return self._fail(error, batch)
        except (Abandoned, KeyboardInterrupt, EmbedderMismatch):
            with self._transaction() as (tx, dataset, held):
                self._release(tx, dataset, held)
            raise

    def _lock(self, tx: Transaction) -> DatasetRow | None:
        found = datasets.matching(tx, schema.datasets.c.id == self._dataset_id)
        return tx.lock(found[0]) if found else None

    def _acquire(self, seqs: Collection[int] | None) -> Batch | None:
        """Lease as many jobs as fit in one LLM call, and return their batch."""
        with self._runtime.store.write() as tx:
            self._runtime.embedding.embedder(tx)  # Raises for the wrong embedder, before any tokens are spent.
            if not (dataset := self._lock(tx)) or not (due := jobs.next_batch(tx, self._caller, dataset, seqs)):
                return None
            exhausted = [job.seq for job in due if job.attempts >= _MAX_ATTEMPTS]
            jobs.set_status(tx, dataset, exhausted, "failed", None, error="its worker stopped before it was done")
            remaining = [job.seq for job in due if job.seq not in exhausted]
            found = records.with_seqs(tx, dataset, records.UNRESTRICTED, remaining)
            batch = build_batch(tx, sorted(found, key=lambda stored: stored.seq))
            self._jobs = {job.seq: job for job in due if job.seq in batch.seqs}
            # Counted now, so that a job that kills its worker runs out of attempts too.
            counted = schema.jobs.c.attempts + 1
            jobs.set_status(tx, dataset, batch.seqs, "running", tx.time + LEASE, lease=self._lease, attempts=counted)
            return batch

    @contextmanager
    def _transaction(self) -> Iterator[tuple[Transaction, DatasetRow | None, set[int]]]:
        """Yield a write transaction, the locked dataset if it still exists, and the jobs that are still leased."""
        with self._runtime.store.write() as tx:
            dataset = self._lock(tx)
            yield tx, dataset, jobs.still_leased(tx, dataset, list(self._jobs), self._lease) if dataset else set()

    def _heartbeat(self) -> None:
        """Renew the lease during an LLM call, and abandon the call if the handle has been closing for too long."""
        now = time.monotonic()
        if not self._closing.is_set():
            self._last_open = now
        elif now - self._last_open > _GRACE_SECONDS:
            raise Abandoned
        if now - self._renewed > LEASE.total_seconds() / 4:
            self._renewed = now
            with self._transaction() as (tx, dataset, held):
                if dataset:
                    jobs.set_status(tx, dataset, held, "running", tx.time + LEASE, lease=self._lease)

    def _commit(self, batch: Batch, changes: Changes | None) -> AttemptOutcome:
        with self._transaction() as (tx, dataset, held):
            if not dataset or not access.rights(tx, self._caller, dataset) >= {"read", "write"}:
                self._release(tx, dataset, held)
                return AttemptOutcome()
            if changes:
                changes.apply(tx, dataset, held)
            read = held & {stored.seq for stored in batch.records}
            jobs.finish(tx, dataset, read)
            jobs.remove(tx, dataset, held - read)
            return AttemptOutcome(len(held))

    def _release(self, tx: Transaction, dataset: DatasetRow | None, held: set[int]) -> None:
        """Put the leased jobs in `held` back in the queue, without counting this attempt."""
        if dataset:
            jobs.set_status(tx, dataset, held, "pending", tx.time, attempts=schema.jobs.c.attempts - 1)

    def _park(
        self, tx: Transaction, dataset: DatasetRow, held: set[int], batch: Batch, error: ModelError
    ) -> AttemptOutcome:
        """Handle a call that the spending limit refused: halve a large batch, or defer jobs until the limit resets."""
        self._release(tx, dataset, held)
        limit, cost = jobs.spending_limit(tx).tokens, _reserved_tokens(batch)
        # A call that takes most of a period's tokens, or more, must not block smaller ones.
        if limit and len(held) > 1 and cost > limit // 2:
            jobs.set_status(tx, dataset, held, "pending", tx.time, batch=len(held) // 2)
            return AttemptOutcome()
        if limit and _reserved_tokens(Batch()) < limit < cost:
            error = LimitReached(f"one call for a record needs {cost:,} tokens, so {error}")
            jobs.set_status(tx, dataset, held, "parked", jobs.spending_renewal(tx), error=str(error))
        else:
            jobs.park(tx, dataset, jobs.spending_renewal(tx), str(error))
        return AttemptOutcome(error=error)

    def _fail(self, error: ModelError, batch: Batch) -> AttemptOutcome:
        """Schedule a retry after `error`, or mark the jobs as failed if they have no attempts left."""
        with self._transaction() as (tx, dataset, held):
            if not dataset or not held:
                return AttemptOutcome()
            if isinstance(error, LimitReached):
                return self._park(tx, dataset, held, batch, error)
            limit = _MAX_ATTEMPTS if isinstance(error, LLMUnavailable) else _MAX_UNUSABLE
            exhausted = {seq for seq in held if self._jobs[seq].attempts + 1 >= limit}
            jobs.set_status(tx, dataset, exhausted, "failed", None, error=str(error))
            if not isinstance(error, LLMUnavailable):
                # In smaller batches, so that one text that confuses the model does not fail the others.
                smaller = max(self._jobs[min(held)].batch // 4, 1)
                jobs.set_status(tx, dataset, held - exhausted, "pending", tx.time, error=str(error), batch=smaller)
                return AttemptOutcome(error=error if exhausted else None)
            backoff = _FIRST_WAIT_SECONDS * 4 ** min(self._jobs[seq].attempts for seq in held)
            resume = tx.time + timedelta(seconds=min(max(backoff, error.retry_after or 0), _LONGEST_WAIT_SECONDS))
            jobs.set_status(tx, dataset, held - exhausted, "pending", resume, error=str(error))
            jobs.postpone(tx, dataset, resume)
            return AttemptOutcome(error=error, resume=resume)


def _reserved_tokens(batch: Batch) -> int:
    """Return the tokens that a batch's call reserves from the spending limit: its prompt and the longest reply."""
    prompt = batch.task.prompt(batch.text, batch.reply_tokens)
    return prompt_tokens(prompt) + prompt.max_tokens
