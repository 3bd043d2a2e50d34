"""A set's store, written into a dataset that lasts only while it is measured.

Errors that name the place in a file that they came from.

Reverie carries on when a model fails. What it then gives must not be scored as the real thing.
"""

import re
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar
from uuid import uuid4

from reverie import Memory, ModelError, Record, ReverieError, ReverieWarning
from reverie.evals.sets import Item, Store
from reverie.llms import LLMUnavailable

_POSITION = re.compile(r"notes\[(\d+)\]:?")


@contextmanager
def located(place: Callable[[int], str]) -> Iterator[None]:
    """Where an error from `remember_many` names a note by its index, put `place(index)` instead."""
    try:
        yield
    except ReverieError as error:
        message = str(error)
        if position := _POSITION.match(message):
            raise type(error)(f"{place(int(position[1]))}:{message[position.end() :]}") from error
        raise


@contextmanager
def placed(place: str) -> Iterator[None]:
    """Begin any error's message with the place in the file that it came from."""
    try:
        yield
    except ReverieError as error:
        error.args = (f"{place}: {error}",)
        raise


# About five seconds of embedding on one core, so that progress keeps moving.
_BATCH = 250


@dataclass(frozen=True, slots=True)
class Loaded:
    """`memory` sees only this store. `items` maps a record's id to its items' ids; a repeat has several."""

    memory: Memory
    items: Mapping[str, set[str]]

    def items_in(self, records: Iterable[Record]) -> set[str]:
        return {item for record in records for item in self.items[record.id]}


@contextmanager
def loaded(memory: Memory, store: Store, *, advance: Callable[[int], object]) -> Iterator[Loaded]:
    """Write the items into a new dataset, and erase it afterwards. `advance` is told how many each batch held."""
    dataset = f"eval-{uuid4().hex}"
    view = memory.view(dataset=dataset)
    items: dict[str, set[str]] = defaultdict(set)
    try:
        for start in range(0, len(store.items), _BATCH):
            batch = store.items[start : start + _BATCH]
            for item, id in zip(batch, _write(view, batch, store.place), strict=True):
                items[id].add(item.id)
            advance(len(batch))
        # A write goes through without its vectors if the model fails, and the figures would then mislead.
        view.flush()
        yield Loaded(view, dict(items))
    finally:
        if view.datasets():
            memory.forget(dataset=dataset)


def _write(memory: Memory, batch: list[Item], place: str) -> list[str]:
    with located(lambda index: f"{place}, item {batch[index].id!r}"):
        return [saved.id for saved in memory.remember_many([item.note for item in batch])]


T = TypeVar("T")

#: Seconds before each further try. Together they outlast a rate limit that is counted by the minute.
_PAUSES = 2, 10, 50
_LONGEST_PAUSE = 120


@contextmanager
def in_full() -> Iterator[None]:
    """Raise `ModelError` where a call would warn that it did less than it promises."""
    with warnings.catch_warnings(action="error", category=ReverieWarning):
        try:
            yield
        except ReverieWarning as warning:
            raise ModelError(f"nothing was scored, because memory is not working in full: {warning}") from warning


def patiently(call: Callable[[], T]) -> T:
    """Make the call `in_full`, waiting out an LLM that is busy: thousands of paid calls may have gone before."""
    for usual in _PAUSES:
        try:
            with in_full():
                return call()
        except ModelError as error:
            if (busy := outage(error)) is None:
                raise
            pause = usual if busy.retry_after is None else min(busy.retry_after, _LONGEST_PAUSE)
            warnings.warn(f"{busy}; trying again in {pause:g} s", ReverieWarning, stacklevel=2)
            time.sleep(pause)
    with in_full():
        return call()


def outage(error: BaseException | None) -> LLMUnavailable | None:
    """The LLM's failure to answer at all, if that is what led to the error."""
    while error is not None and not isinstance(error, LLMUnavailable):
        error = error.__cause__ or error.__context__
    return error
