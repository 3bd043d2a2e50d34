"""Bringing the store's copy of one document up to date."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from itertools import count
from tempfile import SpooledTemporaryFile
from typing import IO, Any, TypeVar

from reverie.documents.parts import Document, Flaw, Part, Place, Unreadable
from reverie.documents.reading import read, read_messages
from reverie.errors import InvalidInput, MissingExtra
from reverie.handle import Handle
from reverie.ingesting.naming import printable, short_hash
from reverie.ingesting.staging import Staged
from reverie.ingesting.walking import failure
from reverie.reports import IngestedFile
from reverie.requests import documents as d

T = TypeVar("T")
#: Told what share of a document has been stored.
Advance = Callable[[float], None]

_SPOOL_MEMORY = 1_000_000


def spool() -> IO[bytes]:
    return SpooledTemporaryFile(_SPOOL_MEMORY)


def pages(fetch: Callable[[int], list[T]]) -> list[T]:
    found: list[T] = []
    while page := fetch(len(found)):
        found += page
    return found


def sync_file(handle: Handle, filing: d.Filing, document: Document, advance: Advance) -> IngestedFile:
    """Only a failure of the store is raised."""
    held = handle.send(d.Survey(filing=filing))
    with spool() as aside:
        try:
            written = _last_write(document.stream)
            # A new file is hashed only once it has been read, so that one which is refused is refused at once.
            stamp = None if held.stamp is None else _stamp(document, filing)
            if stamp is not None and stamp == held.stamp:
                return IngestedFile(filing.source, "unchanged", passages=held.passages)
            staged = Staged(_parts(document), aside)
            stamp = stamp or _stamp(document, filing)
            # A file with flaws is read every time, so that they are reported every time.
            is_sound = not staged.flaw_count and written == _last_write(document.stream)
        except Unreadable as error:
            return IngestedFile(filing.source, "failed", error.reason, printable(str(error)), held.passages)
        except (MissingExtra, InvalidInput) as error:
            return IngestedFile(filing.source, "failed", error.code, printable(str(error)), held.passages)
        except OSError as error:
            return IngestedFile(filing.source, *failure(error), held.passages)
        except Exception as error:  # noqa: BLE001 - a parser can fail in any way, and one file must not stop the rest.
            message = printable(f"reading it failed with {type(error).__name__}: {error}")
            return IngestedFile(filing.source, "failed", "error", message, held.passages)
        if staged.flaw_count and not staged.turns:
            return replace(_report(filing, staged, d.Placed(), is_new=True), outcome="failed", **_ALL_FLAWED)
        placed, refusal = _put(handle, filing, staged, advance)
    seal = d.Seal(filing=filing, checksum=placed.checksum, stamp=stamp if is_sound else None)
    if not refusal and not handle.send(seal):
        placed += d.Placed(retired=retire(handle, filing, staged.turns))
        handle.send(seal)
    return _report(filing, staged, placed, is_new=not held.passages, refusal=refusal)


_ALL_FLAWED: dict[str, Any] = {"reason": "damaged", "message": "no part of it can be read"}


def sync_messages(
    handle: Handle, filing: d.Filing, messages: Sequence[Any], advance: Advance, *, is_named: bool
) -> IngestedFile:
    """A list may be only the latest part of its conversation, so it adds to the thread and ends nothing."""
    with spool() as aside:
        staged = Staged((_in_one_thread(part) for part in read_messages(messages)), aside)
        if (head := next(staged.batches(), None)) is None:
            report = _report(filing, staged, d.Placed(), is_new=True)
            return replace(report, outcome="failed", **_ALL_FLAWED) if staged.flaw_count else report
        for candidate in [filing] if is_named else _names(filing, head):
            filing, before = candidate, handle.send(d.Align(filing=candidate, passages=head))
            if not before:
                break
        held = handle.send(d.Survey(filing=filing))
        placed, refusal = _put(handle, filing, staged, advance, before)
    return _report(filing, staged, placed, is_new=not held.passages, refusal=refusal)


def retire(handle: Handle, filing: d.Filing, turns: dict[str | None, int]) -> int:
    """Supersede all that comes after these last turns, and the threads that have none."""
    return sum(
        handle.send(d.Retire(filing=filing, branch=branch, after=after))
        for branch, last in pages(lambda skip: handle.send(d.ListBranches(filing=filing, skip=skip)))
        for after in range(turns.get(branch, 0), last, d.BATCH)
    )


def _in_one_thread(part: Part | Flaw) -> Part | Flaw:
    """A message's position in a list is no place to cite, and would differ in the next list."""
    return part if isinstance(part, Flaw) else replace(part, conversation=None, place=Place())


def _names(filing: d.Filing, head: Sequence[d.Passage]) -> Iterator[d.Filing]:
    """An unnamed conversation is known by its opening. Those that open alike and then differ are numbered."""
    opening = short_hash(repr([(one.speaker, one.text) for one in head[:2]]))
    for number in count(1):
        yield filing.model_copy(update={"source": f"messages-{opening}" + (f"-{number}" if number > 1 else "")})


def _parts(document: Document) -> Iterable[Part | Flaw]:
    document.stream.seek(0)
    try:
        yield from read(document)
    except Unreadable as error:
        if error.reason != "empty":
            raise


def _put(
    handle: Handle, filing: d.Filing, staged: Staged, advance: Advance, before: int = 0
) -> tuple[d.Placed, InvalidInput | None]:
    """What was stored, and what stopped it if a passage was refused."""
    placed, total = d.Placed(), staged.turns.total()
    for batch in staged.batches():
        passages = tuple(one.model_copy(update={"turn": before + one.turn}) for one in batch) if before else batch
        try:
            placed += handle.send(d.Put(filing=filing, passages=passages))
        except InvalidInput as refusal:
            return placed, refusal
        advance((placed.added + placed.kept) / total)
    return placed, None


def _report(
    filing: d.Filing, staged: Staged, placed: d.Placed, *, is_new: bool, refusal: InvalidInput | None = None
) -> IngestedFile:
    report = IngestedFile(
        filing.source,
        "unchanged" if not (placed.added or placed.retired) else "added" if is_new else "updated",
        passages=placed.added + placed.kept,
        added=placed.added,
        retired=placed.retired,
        flaws=staged.flaws,
        flaw_count=staged.flaw_count,
        redacted=sorted(placed.redacted),
    )
    if refusal:
        return replace(report, outcome="failed", reason=refusal.code, message=printable(str(refusal)))
    if not staged.turns:
        return replace(
            report, outcome="updated" if placed.retired else "skipped", reason="empty", message="it is empty"
        )
    return report


def _last_write(stream: IO[bytes]) -> tuple[int, int] | None:
    if isinstance(stream, SpooledTemporaryFile):
        return None
    status = os.fstat(stream.fileno())
    return status.st_mtime_ns, status.st_size


@cache
def _release() -> str:
    """Another release may read a file differently."""
    with suppress(PackageNotFoundError):
        return version("reverie")
    return ""


def _stamp(document: Document, filing: d.Filing) -> int:
    """A hash of all that decides what a file's passages are."""
    settings = _release(), document.name, document.encoding, filing.model_copy(update={"dataset": None})
    digest = hashlib.sha256(ascii(settings).encode())
    document.stream.seek(0)
    while block := document.stream.read(_SPOOL_MEMORY):
        digest.update(block)
    return int.from_bytes(digest.digest()[:8], signed=True)
