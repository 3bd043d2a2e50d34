"""`remember` and `add`."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from uuid import uuid4

from reverie import InvalidInput, Memory
from reverie._protocol.base import OMITTED
from reverie.compat.cognee import catalogue
from reverie.compat.cognee._connection import DEFAULT_DATASET, client, threaded
from reverie.compat.cognee._results import RememberResult
from reverie.compat.cognee.exceptions import refuse

_ADDRESS = re.compile(r"(?:https?|s3)://\S+")
_MARK: dict[str, bool] = {catalogue.WRITE: True}


@threaded
def remember(
    data: object,
    dataset_name: str = DEFAULT_DATASET,
    *,
    session_id: str | None = None,
    self_improvement: bool = True,
    node_set: Sequence[str] | None = None,
    user: object = OMITTED,
    run_in_background: bool = False,
    **unsupported: object,
) -> RememberResult:
    """Store strings as texts, and `Path`s and streams as files.

    With `session_id` and no `self_improvement`, they stay out of long-term memory.
    """
    refuse("remember", unsupported)
    own, items = client(user), []
    parts = _parts(data, is_a_users=user is not OMITTED or session_id is not None)
    if session_id is not None:
        starts = [(part, part.tell()) for part in parts if self_improvement and hasattr(part, "read")]
        items = _store(own.memory, parts, {"session": session_id, "categories": node_set or None}, wait=False)
        for stream, start in starts:
            stream.seek(start)
    if session_id is None or self_improvement:
        place = {"dataset": own.dataset(dataset_name), "categories": node_set or None}
        items = _store(own.memory, parts, place, wait=not run_in_background)
    return RememberResult(
        status="completed" if session_id is None else "session_stored",
        dataset_name=dataset_name,
        session_id=session_id,
        items=items,
    )


@threaded
def add(
    data: object,
    dataset_name: str = DEFAULT_DATASET,
    user: object = OMITTED,
    node_set: Sequence[str] | None = None,
    **unsupported: object,
) -> RememberResult:
    """Store texts and files. They can be recalled at once, and `cognify` finishes an LLM's work on them."""
    refuse("add", unsupported)
    own = client(user)
    place = {"dataset": own.dataset(dataset_name), "categories": node_set or None}
    items = _store(own.memory, _parts(data, is_a_users=user is not OMITTED), place, wait=False)
    return RememberResult(status="completed", dataset_name=dataset_name, items=items)


def _parts(data: object, *, is_a_users: bool) -> list[Any]:
    """Return the texts, paths and streams, all checked. A string is never a path, since a visitor may have typed it."""
    given = list(data) if isinstance(data, list | tuple) else [data]
    if not given:
        raise InvalidInput("data is empty")
    for part in given:
        if not (isinstance(part, str | os.PathLike) or hasattr(part, "read")):
            raise InvalidInput(f"data must be a text, a path, a stream or a list of them, not {type(part).__name__}")
        # A script that adds a bare address expects its page, but a user who sends one has only said it.
        if isinstance(part, str) and not is_a_users and _ADDRESS.fullmatch(part.strip()):
            raise InvalidInput(f"Reverie does not fetch addresses such as {part!r:.80}; download it and pass the file")
    return given


def _store(memory: Memory, parts: list[Any], place: dict[str, Any], *, wait: bool) -> list[dict[str, str]]:
    texts = [part for part in parts if isinstance(part, str)]
    ids = iter(_store_texts(memory, texts, place, wait=wait) if texts else [])
    items = []
    for part in parts:
        items += [{"id": next(ids)}] if isinstance(part, str) else _store_file(memory, part, place)
    return items


def _store_texts(memory: Memory, texts: list[str], place: dict[str, Any], *, wait: bool) -> list[str]:
    """Scripts correct a text by writing the new one and forgetting the old, so no two writes may share an id."""
    if place.get("session") is not None:
        return [saved.id for saved in memory.remember_many(texts, kind="message", metadata=_MARK, **place)]
    notes = [{"text": text, "metadata": {catalogue.WRITE: uuid4().hex}} for text in texts]
    return [saved.id for saved in memory.remember_many(notes, wait=wait, **place)]


def _store_file(memory: Memory, file: Any, place: dict[str, Any]) -> list[dict[str, str]]:
    report = memory.ingest(file, metadata=_MARK, **place)
    stored = [one for one in report.files if one.passages]
    if not (report.ok and stored):
        raise InvalidInput(f"not all of it could be stored:\n{report}")
    return [{"id": str(catalogue.file_id(one.source)), "name": Path(one.source).name} for one in stored]
