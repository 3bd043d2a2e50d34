"""The boundary with the libraries of the `documents` extra.

They are used directly, not through a converter to Markdown, which loses the pages, slides and rows that are cited.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from reverie._documents.limits import MAX_WHOLE_FILE, check_size
from reverie._documents.model import Document, Unreadable
from reverie.errors import MissingExtra, ReverieError


@contextmanager
def parsing(document: Document, kind: str, *libraries: str) -> Iterator[None]:
    """Checks that a file can be read whole, and names whatever a library makes of a broken one as damage."""
    if not all(map(find_spec, libraries)):
        raise MissingExtra.of("documents", f"Reading {kind}")
    size = document.stream.seek(0, os.SEEK_END)
    document.stream.seek(0)
    if not size:
        raise Unreadable("empty", "it is empty")
    check_size(size, MAX_WHOLE_FILE)
    try:
        yield
    except (ReverieError, MemoryError):
        raise
    except Exception as error:
        cause = type(error).__name__  # Its message may quote the file.
        raise Unreadable("damaged", f"it is damaged, cut off or not {kind} ({cause})") from error
