"""`reverie ingest`."""

from reverie.cli.invocation import Invocation


def ingest(run: Invocation) -> None:
    """Read files."""
