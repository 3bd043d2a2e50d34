"""The commands of `reverie graph` that change it."""

from collections.abc import Callable

VERBS: dict[str, Callable[..., None]] = {}
