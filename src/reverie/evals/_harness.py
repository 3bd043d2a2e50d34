"""Helpers that every evaluation uses: temporary datasets, and strict handling of model failures.

Reverie normally warns and carries on when a model fails. Results made in that way must not be scored.
"""

import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar
from uuid import uuid4

from reverie import Memory, ModelError, ReverieWarning
from reverie.evals._files import note_errors_at
from reverie.evals.sets import Item
from reverie.llms import LLMUnavailable

T = TypeVar("T")
#: Called with the number of steps just completed, for a progress bar.
Advance = Callable[[int], object]

#: About five seconds of embedding on one core, so that progress keeps moving.
_BATCH_SIZE = 250
#: The wait before each retry. Together they outlast a rate limit that is counted by the minute.
_RETRY_SECONDS = 2, 10, 50
_MAX_RETRY_SECONDS = 120


@contextmanager
def temporary_dataset(memory: Memory) -> Iterator[Memory]:
    """Yield a view of a new dataset, and erase the dataset afterwards."""
    dataset = f"eval-{uuid4().hex}"
    view = memory.view(dataset=dataset)
    try:
        yield view
    finally:
        if view.datasets():
            memory.forget(dataset=dataset)


def write_items(memory: Memory, items: Sequence[Item], place: str, advance: Advance) -> dict[str, set[str]]:
    """Store `items`, and return a map from each record id to its item ids, several if duplicates were merged."""
    item_ids: dict[str, set[str]] = defaultdict(set)
    for start in range(0, len(items), _BATCH_SIZE):
        batch = items[start : start + _BATCH_SIZE]
        with note_errors_at(lambda index: f"{place}, item {batch[index].id!r}"):  # noqa: B023 (called in this pass)
            results = memory.remember_many([item.note for item in batch])
        for item, saved in zip(batch, results, strict=True):
            item_ids[saved.id].add(item.id)
        advance(len(batch))
    # A write is stored without its vectors if the embedder fails, and the figures would then mislead.
    memory.flush()
    return dict(item_ids)


@contextmanager
def fail_on_warnings() -> Iterator[None]:
    """Turn a `ReverieWarning` in the block into a `ModelError`, since it means that a result is degraded."""
    with warnings.catch_warnings(action="error", category=ReverieWarning):
        try:
            yield
        except ReverieWarning as warning:
            raise ModelError(f"nothing was scored, because memory is not working in full: {warning}") from warning


def call_with_retries(call: Callable[[], T]) -> T:
    """Return `call()`, failing on warnings. Retry if the LLM is unavailable, to save the paid calls made so far."""
    for default_pause in _RETRY_SECONDS:
        try:
            with fail_on_warnings():
                return call()
        except ModelError as error:
            if (outage := find_outage(error)) is None:
                raise
            pause = default_pause if outage.retry_after is None else min(outage.retry_after, _MAX_RETRY_SECONDS)
            warnings.warn(f"{outage}; trying again in {pause:g} s", ReverieWarning, stacklevel=2)
            time.sleep(pause)
    with fail_on_warnings():
        return call()


def find_outage(error: BaseException | None) -> LLMUnavailable | None:
    """Return the `LLMUnavailable` in the chain of exceptions that led to `error`, or None."""
    while error is not None and not isinstance(error, LLMUnavailable):
        error = error.__cause__ or error.__context__
    return error
