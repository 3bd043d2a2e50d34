"""The errors that cognee's scripts catch."""

from reverie import InvalidInput, ReverieError, StoreError

CogneeApiError = ReverieError
CogneeValidationError = InvalidInput


class DatabaseNotCreatedError(StoreError):
    """Never raised, since a store is created when it is first used."""
