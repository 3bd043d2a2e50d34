"""One attempt at one batch of jobs: take a lease, ask, and commit the result or the failure."""

import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any, NamedTuple
from uuid import uuid4

from reverie._jobs.apply import Changes
from reverie._jobs.prompt import Batch, gather
from reverie._models.llm.protocol import LimitReached, LLMUnavailable, UnusableReply
from reverie._models.llm.tasks import Task
from reverie._protocol.base import Caller
from reverie._runtime import Asker, Runtime, prompt_tokens
from reverie._store import access, datasets, jobs, records, schema
from reverie._store.backend import DatasetRow, Transaction
from reverie._write.remember import LEASE
from reverie.errors import EmbedderMismatch, ModelError

#: A model that is down may come back, but one that has misread a prompt three times will go on doing so.
MOST_ATTEMPTS, MOST_UNUSABLE = 5, 3
#: Each wait is four times the last: 5, 20, 80 and 320 seconds.
_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 5, 86_400
#: A call that is under way when its handle closes has this long to finish.
_GRACE_SECONDS = 2


class Abandoned(Exception):
    """The handle is closing, and the jobs have been put back."""


class AttemptOutcome(NamedTuple):
    done: int = 0
    #: Why jobs have been left undone, unless they can be tried again at once.
    error: ModelError | None = None
    #: The model should be left alone until then.
    resume: datetime | None = None


def _cost(taken: Batch) -> int:
    """The tokens that are reserved for its call."""
    prompt = taken.task.prompt(taken.text, taken.reply_tokens)
    return prompt_tokens(prompt) + prompt.max_tokens


class Attempt:
    def __init__(self, runtime: Runtime, llm: Asker, caller: Caller, closing: threading.Event) -> None:
        self._runtime, self._llm, self._caller, self._closing = runtime, llm, caller, closing
        self._lease = uuid4().hex
        self._jobs: dict[int, jobs.Waiting] = {}
        self._dataset_id = 0
        self._renewed = self._last_open = time.monotonic()

    def run(self, dataset_id: int, seqs: Collection[int] | None = None) -> AttemptOutcome | None:
        """Take jobs that are due, or else from `seqs`. None if there were none left to take."""
        self._dataset_id = dataset_id
        if (taken := self._take(seqs)) is None:
            return None
        try:
            changes = None
            if taken.records:
                task: Task[Any] = taken.task
                review = self._llm.ask(task, taken.text, taken.reply_tokens, pulse=self._pulse)
                changes = Changes(self._runtime, taken, review)
            return self._commit(taken, changes)
        except (LimitReached, LLMUnavailable, UnusableReply) as error:
            return self._fail(error, taken)
        except (Abandoned, KeyboardInterrupt, EmbedderMismatch):
            with self._held() as (tx, dataset, held):
                self._put_back(tx, dataset, held)
            raise

    def _lock(self, tx: Transaction) -> DatasetRow | None:
        found = datasets.matching(tx, schema.datasets.c.id == self._dataset_id)
        return tx.lock(found[0]) if found else None

    def _take(self, seqs: Collection[int] | None) -> Batch | None:
        with self._runtime.store.write() as tx:
            self._runtime.embedding.embedder(tx)  # So that a handle with the wrong one spends nothing.
            if not (dataset := self._lock(tx)) or not (due := jobs.batch(tx, self._caller, dataset, seqs)):
                return None
            spent = [job.seq for job in due if job.attempts >= MOST_ATTEMPTS]
            jobs.change(tx, dataset, spent, "failed", None, error="its worker stopped before it was done")
            found = records.with_seqs(
                tx, dataset, records.UNRESTRICTED, [job.seq for job in due if job.seq not in spent]
            )
            taken = gather(tx, sorted(found, key=lambda stored: stored.seq))
            self._jobs = {job.seq: job for job in due if job.seq in taken.seqs}
            # Counted now, so that a job that kills its worker runs out of attempts too.
            counted = schema.jobs.c.attempts + 1
            jobs.change(tx, dataset, taken.seqs, "running", tx.time + LEASE, lease=self._lease, attempts=counted)
            return taken

    @contextmanager
    def _held(self) -> Iterator[tuple[Transaction, DatasetRow | None, set[int]]]:
        with self._runtime.store.write() as tx:
            dataset = self._lock(tx)
            yield tx, dataset, jobs.leased(tx, dataset, list(self._jobs), self._lease) if dataset else set()

    def _pulse(self) -> None:
        now = time.monotonic()
        if not self._closing.is_set():
            self._last_open = now
        elif now - self._last_open > _GRACE_SECONDS:
            raise Abandoned
        if now - self._renewed > LEASE.total_seconds() / 4:
            self._renewed = now
            with self._held() as (tx, dataset, held):
                if dataset:
                    jobs.change(tx, dataset, held, "running", tx.time + LEASE, lease=self._lease)

    def _commit(self, taken: Batch, changes: Changes | None) -> AttemptOutcome:
        with self._held() as (tx, dataset, held):
            if not dataset or not access.rights(tx, self._caller, dataset) >= {"read", "write"}:
                self._put_back(tx, dataset, held)
                return AttemptOutcome()
            if changes:
                changes.apply(tx, dataset, held)
            read = held & {stored.seq for stored in taken.records}
            jobs.finish(tx, dataset, read)
            jobs.remove(tx, dataset, held - read)
            return AttemptOutcome(len(held))

    def _put_back(self, tx: Transaction, dataset: DatasetRow | None, held: set[int]) -> None:
        if dataset:
            jobs.change(tx, dataset, held, "pending", tx.time, attempts=schema.jobs.c.attempts - 1)

    def _park(
        self, tx: Transaction, dataset: DatasetRow, held: set[int], taken: Batch, error: ModelError
    ) -> AttemptOutcome:
        self._put_back(tx, dataset, held)
        most, cost = jobs.spending_limit(tx).tokens, _cost(taken)
        # A call that takes most of a period's tokens, or more, must not stand in the way of smaller ones.
        if most and len(held) > 1 and cost > most // 2:
            jobs.change(tx, dataset, held, "pending", tx.time, batch=len(held) // 2)
            return AttemptOutcome()
        if most and _cost(Batch()) < most < cost:
            error = LimitReached(f"one call for a record needs {cost:,} tokens, so {error}")
            jobs.change(tx, dataset, held, "parked", jobs.spending_renewal(tx), error=str(error))
        else:
            jobs.park(tx, dataset, jobs.spending_renewal(tx), str(error))
        return AttemptOutcome(error=error)

    def _fail(self, error: ModelError, taken: Batch) -> AttemptOutcome:
        with self._held() as (tx, dataset, held):
            if not dataset or not held:
                return AttemptOutcome()
            if isinstance(error, LimitReached):
                return self._park(tx, dataset, held, taken, error)
            most = MOST_ATTEMPTS if isinstance(error, LLMUnavailable) else MOST_UNUSABLE
            spent = {seq for seq in held if self._jobs[seq].attempts + 1 >= most}
            jobs.change(tx, dataset, spent, "failed", None, error=str(error))
            if not isinstance(error, LLMUnavailable):
                # In smaller batches, so that one text that confuses the model does not fail the others.
                smaller = max(self._jobs[min(held)].batch // 4, 1)
                jobs.change(tx, dataset, held - spent, "pending", tx.time, error=str(error), batch=smaller)
                return AttemptOutcome(error=error if spent else None)
            backoff = _FIRST_WAIT_SECONDS * 4 ** min(self._jobs[seq].attempts for seq in held)
            resume = tx.time + timedelta(seconds=min(max(backoff, error.retry_after or 0), _LONGEST_WAIT_SECONDS))
            jobs.change(tx, dataset, held - spent, "pending", resume, error=str(error))
            jobs.postpone(tx, dataset, resume)
            return AttemptOutcome(error=error, resume=resume)
