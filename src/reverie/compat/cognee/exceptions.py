"""The errors that cognee's scripts catch."""

from collections.abc import Mapping

from reverie import InvalidInput, ReverieError, StoreError

CogneeApiError = ReverieError
CogneeValidationError = InvalidInput


class DatabaseNotCreatedError(StoreError):
    """Never raised, since a store is created when it is first used."""


def refuse(call: str, options: Mapping[str, object]) -> None:
    """An option that is None asks for nothing. Any other would be ignored, so it is an error."""
    if given := [name for name, value in options.items() if value is not None]:
        raise InvalidInput(f"cognee.{call}: Reverie does not support {', '.join(given)}; see docs/cognee.md")
