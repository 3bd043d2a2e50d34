"""A framework's "start afresh", in a dataset that other tools write to as well."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import timedelta

from reverie import Memory, NotFound, Record


def erase_own(memory: Memory, is_own: Callable[[Record], bool], scope: str | None = None) -> None:
    """Erase the records that a framework wrote, and what was made from them. Runs and checkpoints stay."""
    written = [record for record in memory.list(scope=scope, status="all") if not record.derived]
    own = [record for record in written if is_own(record)]
    if own and len(own) == len(written):  # One transaction, in place of one for each record.
        memory.forget(scope=scope, older_than=max(record.at for record in own) + timedelta.resolution)
    else:
        erase_each(memory, own)


def erase_each(memory: Memory, oldest_first: Sequence[Record]) -> None:
    for record in reversed(oldest_first):
        with suppress(NotFound):  # It went with a later version.
            memory.forget(record.id)
