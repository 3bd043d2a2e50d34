"""`cognee.prune`, which most scripts begin with. It spares other users' memory, and what other tools wrote."""

from reverie import Record
from reverie.compat.cognee import catalogue
from reverie.compat.cognee.connection import DEFAULT_DATASET, Client, client, threaded
from reverie.compat.cognee.exceptions import refuse
from reverie.integrations.erasing import erase_own


@threaded
def prune_data() -> None:
    """Erase what cognee's calls wrote to the default user's own datasets."""
    _prune_datasets(client())


@threaded
def prune_system(graph: bool = True, vector: bool = True, metadata: bool = False, cache: bool = True) -> None:
    """`prune_data`, and with `cache` the sessions too. A record's metadata goes with it in any case."""
    refuse("prune.prune_system", {f"{name}=False": 1 for name, on in (("graph", graph), ("vector", vector)) if not on})
    own = client()
    _prune_datasets(own)
    for session in own.memory.sessions() if cache else ():
        notes = list(own.memory.list(session=session.id, status="all"))
        if notes and all(_is_written(one) or _is_trace(one) or one.derived for one in notes):
            own.memory.forget(session=session.id)
        else:
            for note in reversed([one for one in notes if _is_written(one) and not one.derived]):
                own.memory.forget(note.id)


def _prune_datasets(own: Client) -> None:
    for name in [dataset.name for dataset in catalogue.readable(own) if "/" not in dataset.name]:
        memory = own.memory.view(dataset=name)
        # A trace does not say which decorator saved it, so it goes only where cognee has been at work.
        if name == DEFAULT_DATASET or any(map(_is_written, memory.list(status="all"))):
            erase_own(memory, lambda record: _is_written(record) or _is_trace(record))


def _is_written(record: Record) -> bool:
    return catalogue.WRITE in record.metadata


def _is_trace(record: Record) -> bool:
    return record.kind == "trace" and "function" in record.metadata
