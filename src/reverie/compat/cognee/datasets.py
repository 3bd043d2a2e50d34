"""`cognee.datasets`."""

from uuid import UUID

from reverie._protocol.base import OMITTED
from reverie.compat.cognee._connection import client, threaded
from reverie.compat.cognee._results import Data, Dataset, items, named, usual


@threaded
def list_datasets(user: object = OMITTED) -> list[Dataset]:
    return usual(client(user))


@threaded
def list_data(dataset_id: UUID | str, user: object = OMITTED) -> list[Data]:
    """What was added to a dataset, oldest first."""
    own = client(user)
    return [data for dataset in named(own, [dataset_id]) for data, _ in items(own, dataset)]
