"""The worker that runs jobs in this process: on a background thread, for `flush`, or for a write that waits."""

import threading
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from reverie._jobs.attempt import Abandoned, Attempt, AttemptOutcome
from reverie._jobs.prompt import facts_of
from reverie._protocol.base import Caller
from reverie._protocol.write import Remember
from reverie._runtime import MeteredLLM, Runtime, warn_fallback
from reverie._store import access, jobs, records
from reverie._store.backend import Transaction, batched
from reverie._store.links import HISTORY, touching
from reverie._store.records import Stored
from reverie._store.selection import Selection
from reverie._types import forks
from reverie._types.records import Outcome, Progress, Saved
from reverie._types.warnings import warn
from reverie._write.remember import is_reviewed
from reverie.errors import ModelError, NotFound, PermissionDenied, ReverieError, StoreError

#: The longest that the thread sleeps while there are jobs, since another process may change them.
_RECHECK_SECONDS = 30.0
_STILL_STORED = "the records are stored, and `jobs` shows the work that is left"


class Worker:
    """Runs jobs. Its background thread has the rights of `owner`, and exists only while some job is waiting."""

    def __init__(self, runtime: Runtime, llm: MeteredLLM, owner: Caller, *, background: bool) -> None:
        self._runtime, self._llm, self._owner, self._background = runtime, llm, owner, background
        self._last_dataset = 0
        self._resume: datetime | None = None
        self._reset_thread_state()
        forks.in_child(self, Worker._reset_thread_state)

    def _reset_thread_state(self) -> None:
        """Create new locks and events. A forked child lacks the parent's threads, which may hold the old ones."""
        self._closing, self._woken = threading.Event(), threading.Event()
        self._thread_lock, self._batch_lock = threading.Lock(), threading.Lock()
        self._thread: threading.Thread | None = None

    def wake(self) -> None:
        with self._thread_lock:
            self._woken.set()
            if self._background and not self._closing.is_set() and not (self._thread and self._thread.is_alive()):
                self._thread = threading.Thread(target=self._work, name="reverie-jobs", daemon=True)
                self._thread.start()

    def close(self) -> None:
        with self._thread_lock:
            self._closing.set()
            self._woken.set()
            thread = self._thread
        if thread:
            thread.join()

    def catch_up(self, caller: Caller) -> Progress:
        """Run batches until some jobs finish or none is due. Return the numbers of jobs done and remaining."""
        done, error = 0, None
        with self._batch_lock:  # This also waits for any batch that the background thread is running.
            try:
                while not done and (outcome := self._run_next(caller)):
                    done, error = outcome.done, outcome.error or error
                    if outcome.resume:
                        break
            except Abandoned:
                return Progress(0, 0)
        if error:
            warn_fallback(error, _STILL_STORED)
        with self._runtime.store.read() as tx:
            return Progress(done, jobs.count_due(tx, caller))

    def run(self, caller: Caller, records: Sequence[Stored]) -> None:
        """Run the jobs of `records` now. A failure is only a warning, since the records are already stored."""
        by_dataset, error = defaultdict(list), None
        for stored in records:
            by_dataset[stored.dataset.id].append(stored.seq)
        for dataset, seqs in by_dataset.items():
            for batch in batched(seqs, jobs.BATCH):
                try:
                    while outcome := self._attempt(caller, dataset, batch):
                        error = outcome.error or error
                        if error and outcome.resume:
                            return warn_fallback(error, _STILL_STORED)
                except Abandoned:
                    return None
                except (ModelError, StoreError) as failure:
                    return warn(f"{failure}; {_STILL_STORED}")
        return warn_fallback(error, _STILL_STORED) if error else None

    def _attempt(self, caller: Caller, dataset: int, seqs: Sequence[int] | None = None) -> AttemptOutcome | None:
        outcome = Attempt(self._runtime, self._llm, caller, self._closing, dataset).run(seqs)
        if outcome:
            self._resume = outcome.resume
        return outcome

    def _run_next(self, caller: Caller) -> AttemptOutcome | None:
        with self._runtime.store.read() as tx:
            dataset = jobs.due_dataset(tx, caller, self._last_dataset)
        if dataset is None:
            return None
        self._last_dataset = dataset
        return self._attempt(caller, dataset) or AttemptOutcome()

    def _work(self) -> None:
        while not self._closing.is_set():
            self._woken.clear()
            try:
                seconds = self._step()
            except Abandoned:
                return
            except ReverieError as error:
                warn(f"background jobs are held up: {error}")
                seconds = _RECHECK_SECONDS if error.retryable else None
            with self._thread_lock:
                if self._closing.is_set() or (seconds is None and not self._woken.is_set()):
                    self._thread = None
                    return
            self._woken.wait(min(seconds or 0, _RECHECK_SECONDS))

    def _step(self) -> float | None:
        """Run a batch if one is due. Return the seconds until the next is due, or None if no job is waiting."""
        with self._batch_lock:
            now = self._runtime.store.time()
            if self._resume and self._resume > now:
                return (self._resume - now).total_seconds()
            if self._run_next(self._owner):
                return 0
        with self._runtime.store.read() as tx:
            due = jobs.next_due(tx, self._owner)
        return None if due is None else max((due - tx.time).total_seconds(), 0)


def run_awaited_jobs(
    runtime: Runtime, worker: Worker, caller: Caller, request: Remember, results: list[Saved]
) -> list[Saved]:
    """Run the LLM jobs of the notes written with `wait=True`, and return `results` updated with their effects."""
    notes = zip(request.notes, results, strict=True)
    if not (ids := [saved.id for note, saved in notes if note.wait and saved.outcome != "duplicate"]):
        return results
    waited: dict[str, Stored] = {}
    with runtime.store.read() as tx:
        for id in ids:
            # A caller who may only write must not show the dataset to an LLM, so the job is left to another worker.
            with suppress(NotFound, PermissionDenied):
                stored = access.find_record(tx, caller, id)
                if stored.record.status == "current" and not stored.record.session:
                    waited[id] = stored
    worker.run(caller, list(waited.values()))
    with runtime.store.read() as tx:
        return [
            _after_review(tx, caller, waited[saved.id], saved)
            if saved.id in waited and saved.outcome != "duplicate" and is_reviewed(waited[saved.id].record)
            else saved
            for saved in results
        ]


def _after_review(tx: Transaction, caller: Caller, stored: Stored, saved: Saved) -> Saved:
    """Return `saved`, updated with the records that `stored` replaces or disputes after the LLM's review."""
    seqs = {stored.seq, *(fact.seq for fact in facts_of(tx, stored))}
    links = [link for link in touching(tx, stored.dataset, seqs) if link.source in seqs]
    ended = sorted(link.target for link in links if link.relation in HISTORY)
    disputed = sorted(link.target for link in links if link.relation == "disputes")
    replaced = records.with_seqs(tx, stored.dataset, Selection.of(caller, status="superseded"), ended)
    others = records.with_seqs(tx, stored.dataset, Selection.of(caller, status="current"), disputed)
    outcome: Outcome = "replaced" if replaced else "disputed" if others else "added"
    return replace(saved, outcome=outcome, related=[one.record for one in (*replaced, *others)])
