"""Keeps claims up to date: on a background thread, before a read, and for `flush` and `improve`.

A write only marks its record as unread, in the same transaction, so the work survives a crash.
"""

import atexit
import threading
from collections.abc import Iterable

from sqlalchemy import true

from reverie._claims.extract import extract_page
from reverie._claims.link import link_page
from reverie._models import extractor
from reverie._protocol.base import Caller
from reverie._runtime import Runtime
from reverie._store import access, claims, datasets, schema
from reverie._store.backend import Clause, DatasetRow, Transaction, commit_deferred
from reverie._store.selection import Search, Selection
from reverie._types import forks
from reverie._types.records import Progress
from reverie._types.warnings import warn
from reverie.errors import ModelError, ReverieError, StoreError

#: Records are read this many at a time, which takes under a second.
_PAGE = 16
#: A read first finishes the work that is waiting, unless it is more records than this: about ten seconds' worth.
_MAX_AWAITED = 256
#: The thread waits this long after a write, so that it takes little from a burst of them.
_PAUSE_SECONDS = 0.5


def is_on(runtime: Runtime, tx: Transaction) -> bool:
    """Return whether this handle finds and links claims."""
    return not runtime.store.read_only and runtime.judge.runs_with(runtime.embedding.embedder(tx))


def _step(runtime: Runtime, dataset: DatasetRow) -> int:
    """Read a page of the records of `dataset` and link a page of its claims. Return how many, or 0 if a model fails."""
    commit_deferred()  # Or this thread could hold the store's lock while another holds `claims_lock`.
    try:
        with runtime.claims_lock:
            done = extract_page(runtime, dataset, _PAGE) | link_page(runtime, dataset, 2 * _PAGE)
            commit_deferred()
    except ModelError as error:
        runtime.extractor.warn(error)
        return 0
    return len(done)


def behind(runtime: Runtime, tx: Transaction, searched: Iterable[DatasetRow]) -> list[DatasetRow]:
    """Return those of the datasets `searched` that have work waiting, but little enough for a read to wait for."""
    sizes = [(dataset, size) for dataset in searched if (size := len(claims.waiting(tx, dataset, _MAX_AWAITED)))]
    if not sizes or not is_on(runtime, tx):
        return []
    runtime.store.on_unread()  # The process that wrote them may be gone.
    return [dataset for dataset, size in sizes if size <= _MAX_AWAITED]


def catch_up(runtime: Runtime, busy: Iterable[DatasetRow]) -> None:
    """Finish the work in the datasets that `behind` returned. A failure is a warning, since the read can go on."""
    try:
        for dataset in busy:
            for _ in range(_MAX_AWAITED):  # Bounded, since other threads may keep writing.
                if not _step(runtime, dataset):
                    break
    except StoreError as error:
        warn(f"{error}; the latest messages have not been read, so changes in them are not shown")


def _next_dataset(runtime: Runtime, among: Clause, after: int) -> DatasetRow | None:
    with runtime.store.read() as tx:
        busy = claims.datasets_waiting(tx, among)
        if not busy or not is_on(runtime, tx):
            return None
        return datasets.matching(tx, schema.datasets.c.id == next((id for id in busy if id > after), busy[0]))[0]


def flush(runtime: Runtime, caller: Caller) -> Progress:
    """Do one step of the work in the datasets that `caller` can read."""
    with runtime.store.read() as tx:
        among = access.readable(tx, caller)
    if (dataset := _next_dataset(runtime, among, 0)) is None:
        return Progress(0, 0)
    done = _step(runtime, dataset)
    with runtime.store.read() as tx:
        return Progress(done, claims.count_unread(Search(tx, dataset, Selection.of(caller))))


def improve(runtime: Runtime, caller: Caller, name: str | None) -> None:
    """Finish all the work in a dataset, and read again what an older extractor read."""
    with runtime.store.write() as tx:
        found = access.find_dataset(tx, caller, name, "write")
        if not (found and is_on(runtime, tx) and (dataset := tx.lock(found))):
            return
        claims.mark_unread_before(tx, dataset, extractor.settings().version)
    while _step(runtime, dataset):
        pass


class Background:
    """A thread that does the waiting work of the whole store. It exists only while there is some."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._reset()
        forks.in_child(self, Background._reset)

    def _reset(self) -> None:
        self._closing, self._woken, self._lock = threading.Event(), threading.Event(), threading.Lock()
        self._thread: threading.Thread | None = None

    def wake(self) -> None:
        with self._lock:
            self._woken.set()
            if not self._closing.is_set() and not (self._thread and self._thread.is_alive()):
                self._thread = threading.Thread(target=self._work, name="reverie-claims", daemon=True)
                self._thread.start()
                atexit.register(self.close)  # A process that exits while a thread runs a model can abort.

    def close(self) -> None:
        with self._lock:
            self._closing.set()
            thread = self._thread
        if thread:
            thread.join()

    def _work(self) -> None:
        while not self._closing.wait(_PAUSE_SECONDS):
            self._woken.clear()
            self._work_until_woken()
            with self._lock:
                if not self._woken.is_set():
                    self._thread = None
                    atexit.unregister(self.close)
                    return
        atexit.unregister(self.close)

    def _work_until_woken(self) -> None:
        last = 0
        try:
            while not self._closing.is_set():
                with forks.requests:
                    dataset = _next_dataset(self._runtime, true(), last)
                    if dataset is None or not _step(self._runtime, dataset) or self._woken.is_set():
                        return
                last = dataset.id
        except ReverieError as error:
            warn(f"messages are not being read in the background: {error}")
