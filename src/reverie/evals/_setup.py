"""A set's store, written into a dataset that lasts only while it is measured."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from uuid import uuid4

from reverie import Memory, Record
from reverie.evals.batches import located
from reverie.evals.sets import Item, Store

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
