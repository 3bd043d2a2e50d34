"""`Handle`, through which every public object sends its requests."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, cast

from reverie._protocol.admin import IsStoreFile
from reverie._protocol.base import Caller, R, Request
from reverie._protocol.write import Remember
from reverie._transport import recent_records
from reverie._types.files import as_path
from reverie._types.records import Saved
from reverie.errors import InvalidInput


class Transport(Protocol):
    """Carries out requests, in this process or on a server."""

    def execute(self, caller: Caller, request: Request[R]) -> R: ...

    def close(self) -> None: ...


@dataclass(frozen=True)
class Handle:
    """A transport, and the caller on whose behalf requests are sent through it."""

    transport: Transport
    caller: Caller

    def send(self, request: Request[R]) -> R:
        """Carry out a request and return its result.

        The records that pass through are noted, so that copies of them in a run or a checkpoint can be recognised.
        """
        result = self.transport.execute(self.caller, request)
        recent_records.note_all(self.transport, self.caller.user, result)
        if isinstance(request, Remember):
            for note, saved in zip(request.notes, cast(list[Saved], result), strict=True):
                if note.private:
                    recent_records.note(self.transport, self.caller.user, saved.id, note.text, private=True)
        return result

    def pages(self, request: Request[R]) -> Iterator[R]:
        """Yield each page of results for `request`, following the `after` cursor until it is None."""
        page: Any = self.send(request)
        yield page
        while page.after is not None:
            page = self.send(request.model_copy(update={"after": page.after}))
            yield page


def path_outside_store(handle: Handle, file: object) -> Path:
    """Return `file` as a path, or raise `InvalidInput` if it is one of the store's own files.

    Even opening and closing such a file would drop this process's locks on it.
    """
    path = as_path(file)
    if handle.send(IsStoreFile(path=str(path.absolute()))):
        raise InvalidInput(f"{path} is part of the store itself; name another file")
    return path
