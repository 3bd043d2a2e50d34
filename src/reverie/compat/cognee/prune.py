"""`cognee.prune`, which most scripts begin with. It spares other users' memory, and what other tools wrote."""

from reverie._protocol.agent import Reset
from reverie.compat.cognee._connection import client, threaded
from reverie.compat.cognee._results import WRITE
from reverie.compat.cognee.exceptions import refuse


@threaded
def prune_data() -> None:
    """Erase what cognee's calls wrote to the default user's own datasets."""
    _prune(sessions=False)


@threaded
def prune_system(graph: bool = True, vector: bool = True, metadata: bool = False, cache: bool = True) -> None:
    """`prune_data`, and with `cache` the sessions too. A record's metadata goes with it in any case."""
    refuse("prune.prune_system", {f"{name}=False": 1 for name, on in (("graph", graph), ("vector", vector)) if not on})
    _prune(sessions=bool(cache))


def _prune(*, sessions: bool) -> None:
    client().memory._handle.send(Reset(mark=WRITE, all_datasets=True, sessions=sessions))
