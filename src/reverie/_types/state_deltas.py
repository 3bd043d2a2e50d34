"""Changes to a run's state as JSON, so that a journal grows with the changes and not with the state.

A dict's delta has any of `set`, `appended`, `edited` and `removed`, each by field. An edit of a dict is a delta. An
edit of a list or a string is a list of pieces: `n` keeps that many items, `-n` drops them, `{"add": items}` inserts,
and `{"edit": edit}` changes one item. What follows the last piece is kept.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import accumulate, takewhile
from typing import Any

Snapshot = dict[str, Any]
Delta = dict[str, Any]

#: A shorter string is stored whole, which costs little and keeps a credential in one piece for redaction.
_MIN_EDITED_LENGTH = 256
#: A string is edited by whole lines and sentences, which also keeps a credential beside its name.
_SENTENCE_BREAK = re.compile(r"(?<=\n)|(?<=\. )")
_PARTS = {"set": dict, "appended": dict, "edited": dict, "removed": list}


def json_equal(one: object, other: object) -> bool:
    """Return whether two values are equal as JSON, in which `1` differs from `true`."""
    return one == other and (isinstance(one, str) or _canonical_json(one) == _canonical_json(other))


def diff(before: Snapshot, after: Snapshot) -> Delta:
    """Return the delta that turns `before` into `after`, which is empty if they are equal."""
    delta: Delta = {"set": {}, "appended": {}, "edited": {}, "removed": sorted(before.keys() - after.keys())}
    for name, new in after.items():
        old = before.get(name)
        if name in before and json_equal(old, new):
            continue
        if not _is_editable(old, new):
            delta["set"][name] = new
        elif isinstance(old, list | str) and json_equal(new[: len(old)], old):
            delta["appended"][name] = new[len(old) :]
        else:
            delta["edited"][name] = _diff_value(old, new)
    return {part: content for part, content in delta.items() if content}


def _canonical_json(value: object) -> str:
    return json.dumps(value, sort_keys=True)


def _is_editable(old: object, new: object) -> bool:
    """Return whether to store the change from `old` to `new` as an edit, instead of storing `new` whole."""
    if isinstance(new, dict) and "recorded_at" in new:  # A copied record stays whole, so that erasure finds it.
        return False
    is_long_string = isinstance(old, str) and len(old) >= _MIN_EDITED_LENGTH
    return type(old) is type(new) and (isinstance(old, dict | list) or is_long_string)


def _diff_value(old: Any, new: Any) -> Any:
    if isinstance(old, dict):
        return diff(old, new)
    return list(_list_pieces(old, new) if isinstance(old, list) else _string_pieces(old, new))


def _list_pieces(old: list[Any], new: list[Any]) -> Iterator[Any]:
    """Yield the edit operations that turn the list `old` into `new`."""
    old_texts, new_texts = list(map(_canonical_json, old)), list(map(_canonical_json, new))
    for tag, start, end, new_start, new_end in _alignment(old_texts, new_texts):
        if tag == "equal":
            yield end - start
            continue
        pairs = zip(old[start:end], new[new_start:new_end], strict=False)
        edits = [{"edit": _diff_value(*pair)} for pair in takewhile(lambda pair: _is_editable(*pair), pairs)]
        yield from edits
        yield from _replacement(end - start - len(edits), new[new_start + len(edits) : new_end])


def _string_pieces(old: str, new: str) -> Iterator[Any]:
    """Yield the edit operations that turn the string `old` into `new`."""
    if new.endswith(old):
        yield {"add": new[: -len(old)]}
    elif (start := old.find(new[:_MIN_EDITED_LENGTH])) >= 0 and new.startswith(old[start:]):
        yield from (-start, len(old) - start, {"add": new[len(old) - start :]})
    else:
        old_parts, new_parts = _SENTENCE_BREAK.split(old), _SENTENCE_BREAK.split(new)
        offsets = list(accumulate(map(len, old_parts), initial=0))
        for tag, start, end, new_start, new_end in _alignment(old_parts, new_parts):
            length = offsets[end] - offsets[start]
            yield from [length] if tag == "equal" else _replacement(length, "".join(new_parts[new_start:new_end]))


def _replacement(dropped: int, added: Sequence[Any]) -> list[Any]:
    return [*([-dropped] if dropped else ()), *([{"add": added}] if added else ())]


def _alignment(old: list[str], new: list[str]) -> Iterator[tuple[str, int, int, int, int]]:
    """Yield `difflib` opcodes from `old` to `new`. Equal ends are trimmed first, as `difflib` is slow on repeats."""
    head = _common_prefix_length(old, new)
    tail = _common_prefix_length(old[head:][::-1], new[head:][::-1])
    yield "equal", 0, head, 0, head
    middle = SequenceMatcher(None, old[head : len(old) - tail], new[head : len(new) - tail])
    for tag, start, end, new_start, new_end in middle.get_opcodes():
        yield tag, head + start, head + end, head + new_start, head + new_end


def _common_prefix_length(old: list[str], new: list[str]) -> int:
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(old, new, strict=False)))


def apply_delta(before: Snapshot, delta: Delta) -> Snapshot:
    """Return `before` with `delta` applied. The result shares its unchanged parts with the arguments.

    A change that does not fit is skipped, since the value that it edits may have been erased or redacted.
    """
    after = {name: value for name, value in before.items() if name not in delta.get("removed", ())}
    for name, more in delta.get("appended", {}).items():
        after[name] = after[name] + more if type(after.get(name)) is type(more) else more
    for name, edit in delta.get("edited", {}).items():
        if name in after:
            after[name] = _apply_edit(after[name], edit)
    after.update(delta.get("set", {}))
    return after


def _apply_edit(old: Any, edit: Any) -> Any:
    """Return the dict, list or string `old` with `edit` applied. Any other value is returned as it is."""
    if isinstance(edit, dict):
        return apply_delta(old, edit) if isinstance(old, dict) else old
    if not isinstance(old, list | str):
        return old
    parts, at = [], 0
    for piece in edit:
        if isinstance(piece, int):
            parts.append(old[at : at + max(piece, 0)])
            at += abs(piece)
        elif "edit" in piece and isinstance(old, list):
            parts.append([_apply_edit(item, piece["edit"]) for item in old[at : at + 1]])
            at += 1
        elif type(piece.get("add")) is type(old):
            parts.append(piece["add"])
    parts.append(old[at:])
    return "".join(map(str, parts)) if isinstance(old, str) else [item for part in parts for item in part]


def is_delta(delta: object) -> bool:
    """Return whether an untrusted value has the shape of a delta."""
    return (
        isinstance(delta, dict)
        and all(isinstance(delta[part], kind) for part, kind in _PARTS.items() if part in delta)
        and all(isinstance(more, list | str) for more in delta.get("appended", {}).values())
        and all(map(_is_edit, delta.get("edited", {}).values()))
    )


def _is_edit(edit: object) -> bool:
    if not isinstance(edit, list):
        return is_delta(edit)
    return all(
        isinstance(piece, int) or (isinstance(piece, dict) and _is_edit(piece.get("edit", []))) for piece in edit
    )


class StateHistory:
    """A sequence of states, stored as deltas. Reading the states in order applies each delta once."""

    def __init__(self, first: Snapshot, checkpoints: Iterable[dict[str, Any]] = ()) -> None:
        self._first = first
        #: The body of each checkpoint's entry, which holds either a whole `state` or its `changes`.
        self._checkpoints = list(checkpoints)
        self._cursor = 0, first

    def __len__(self) -> int:
        return len(self._checkpoints)

    def add(self, body: dict[str, Any]) -> None:
        self._checkpoints.append(body)

    def after(self, count: int) -> Snapshot:
        """Return the state after the first `count` checkpoints. The caller must not modify the result."""
        cursor = self._cursor  # Read once, since parallel steps replay on several threads.
        done, state = cursor if cursor[0] <= count else (0, self._first)
        for body in self._checkpoints[done:count]:
            state = body["state"] if "state" in body else apply_delta(state, body["changes"])
        self._cursor = count, state
        return state

    @property
    def latest(self) -> Snapshot:
        return self.after(len(self))
