"""`reverie graph`."""

from collections.abc import Callable

from reverie.cli.invocation import Invocation


def graph(run: Invocation) -> None:
    """See how things are connected."""


VERBS: dict[str, Callable[..., None]] = {}
