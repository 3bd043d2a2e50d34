"""The `reverie` command."""

from reverie.cli.program import main

__all__ = ["main"]
