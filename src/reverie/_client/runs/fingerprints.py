"""Digests of a step's arguments, which let a replay detect a changed argument without the journal storing it."""

import dataclasses
import functools
import hashlib
import json
import re
import types
from collections.abc import Iterable, Iterator, Mapping, Set
from typing import Any

from pydantic import BaseModel

from reverie._client.runs import serialise
from reverie._text.redaction.redact import redact_json
from reverie._types.records import Record
from reverie._types.runs import Noted

#: The prefix of a digest made with a password hash, which makes guessing a credential in it slow.
SLOW = "s"
#: The prefix of the label of an attribute of the object whose method the step calls.
_RECEIVER = "self:"
_CLIENT_NAME = re.compile(r"(?:Client|Connection|Conn|Cursor|Session|Pool|Engine|Logger|Gateway|Service|Api|API)\d*\Z")
#: Replaces a value that has no comparable data, such as a client, a lock or a function.
_OPAQUE = "<opaque>"
#: Well within Python's recursion limit, at several frames for each level.
_MAX_DEPTH = 40
#: A longer byte string is a file or an array, and too slow to search for credentials at each step.
_MAX_CREDENTIAL_BYTES = 4_000


def digest(text: str, *, slow: bool) -> str:
    """Hash `text`, which must include the run's salt. With `slow`, use a password hash, to protect a credential."""
    fast = hashlib.blake2b(text.encode(), digest_size=12)
    return SLOW + _scrypt(fast.digest()) if slow else fast.hexdigest()


@functools.lru_cache(maxsize=256)
def _scrypt(secret: bytes) -> str:
    """Hash `secret` with scrypt's parameters for interactive logins, which take 16 MB for each guess."""
    return hashlib.scrypt(secret, salt=b"reverie", n=2**14, r=8, p=1, dklen=12).hex()


def holds_credential(value: Any) -> bool:
    return bool(redact_json(value)[1])


def _is_sensitive(content: Any) -> bool:
    """Return whether `content` holds a credential, counting pydantic's `SecretStr`, which redaction misses."""
    return '"_secret_value"' in json.dumps(content) or holds_credential(content)


def is_client(value: object) -> bool:
    """Return whether `value` looks like a client, connection or similar resource, which may differ on a resume."""
    kind = type(value)
    if hasattr(kind, "__enter__") or hasattr(kind, "__aenter__"):
        return True
    return not declares_fields(value) and any(_CLIENT_NAME.search(base.__name__) for base in kind.__mro__)


def declares_fields(value: object) -> bool:
    """Return whether `value` is a dataclass, a pydantic model or an attrs object."""
    return dataclasses.is_dataclass(value) or isinstance(value, BaseModel) or hasattr(value, "__attrs_attrs__")


class ObjectDigests:
    """Digests of the non-JSON objects among a step's arguments, used on replay to detect that an argument changed.

    Each attribute has a label, such as `Order.amount`, and its own digest, so that a mutation by a step is not taken
    for a changed argument. `receiver` is the object whose method the step calls.
    """

    def __init__(self, salt: str, arguments: object, receiver: object, *, sensitive: bool) -> None:
        self._read_again = functools.partial(ObjectDigests, salt, arguments, receiver, sensitive=sensitive)
        found: dict[str, list[Any]] = {}
        reader, own_reader = _Reader(), _Reader()
        for one in _objects_in(arguments):
            for name, content in reader.attributes(one).items():
                found.setdefault(f"{type(one).__name__}.{name}", []).append({name: content})
        own = {} if receiver is None else own_reader.attributes(receiver)
        if not own_reader.opaque:  # An object that holds a client is a service, whose fields are not inputs.
            found |= {f"{_RECEIVER}{type(receiver).__name__}.{name}": [{name: own[name]}] for name in own if name}
        #: Labels that are compared even if steps mutate the receiver: a method without arguments has no other input.
        self._inputs = set() if arguments or not own else set(_scalar_labels(receiver))
        saw_credential = reader.saw_credential or (own_reader.saw_credential and not own_reader.opaque)
        #: Whether the arguments hold a credential, so that every digest of them must be slow.
        self.is_sensitive = sensitive or saw_credential or _is_sensitive(found)
        self._texts = {label: json.dumps([salt, _without_prefix(label), contents]) for label, contents in found.items()}

    def _digest(self, label: str, *, slow: bool) -> str:
        return digest(self._texts[label], slow=slow) if label in self._texts else ""

    def digests(self) -> dict[str, str]:
        return {label: self._digest(label, slow=self.is_sensitive) for label in self._texts}

    def mutated(self) -> dict[str, str]:
        """Return the new digest of each argument attribute that has changed since these digests were taken."""
        if not self._texts:
            return {}
        now = self._read_again()
        changed = now._texts.items() ^ self._texts.items()
        return {label: now._digest(label, slow=now.is_sensitive) for label, _ in changed}

    def difference(self, stored: Mapping[str, str], mutated: Mapping[str, Set[str]]) -> str | None:
        """Return the label of an attribute that does not match its `stored` digest, or None if all match.

        An attribute that steps have `mutated` may match any digest that it has had during the run.
        """
        services = {_RECEIVER + _without_prefix(label).partition(".")[0] for label in mutated}
        for label in sorted(stored.keys() | self._texts.keys()):
            is_in_both = label in stored and label in self._texts
            is_input = label in self._inputs and label not in mutated and _without_prefix(label) not in mutated
            is_service_field = label.partition(".")[0] in services and not is_input
            if label.startswith(_RECEIVER) and (not is_in_both or is_service_field):
                continue
            allowed = (stored.get(label, ""), *mutated.get(label, ()), *mutated.get(_RECEIVER + label, ()))
            if not any(known == self._digest(label, slow=known.startswith(SLOW)) for known in allowed):
                return _without_prefix(label)
        return None


def _without_prefix(label: str) -> str:
    return label.removeprefix(_RECEIVER)


def _scalar_labels(receiver: object) -> Iterator[str]:
    """Yield a label for each number, string or time attribute of `receiver`. Booleans, mostly settings, are skipped."""
    for name, value in (_copyable_fields(receiver) or {}).items():
        if isinstance(value, (str, int, float, *serialise.SCALARS)) and not isinstance(value, bool):
            yield f"{_RECEIVER}{type(receiver).__name__}.{name}"


def _objects_in(value: object) -> Iterator[object]:
    """Yield the values nested in `value` that are neither containers nor scalars, in a stable order."""
    if isinstance(value, Mapping) and not is_client(value):
        for key, item in sorted(value.items(), key=lambda pair: json.dumps(_Reader().content(pair[0]))):
            yield from _objects_in([key, item])
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _objects_in(item)
    elif not (value is None or isinstance(value, (str, int, float, *serialise.SCALARS))):
        yield value


class _Reader:
    """Converts objects to JSON that is the same in every process."""

    def __init__(self) -> None:
        #: How many opaque values have been read.
        self.opaque = 0
        self.saw_credential = False
        self._in_progress: set[int] = set()
        self._digests: dict[int, str] = {}
        #: Content by `id`, and whether it has an opaque part. The value is kept so that its `id` is not reused.
        self._read: dict[int, tuple[object, Any, bool]] = {}

    def attributes(self, value: object) -> dict[str, Any]:
        """Return the JSON for each attribute of `value`, by name. Bytes, sets and the like go under the name ""."""
        content = self.content(value)
        if content == _OPAQUE:
            return {}
        return dict(content["attributes"]) if isinstance(content, dict) else {"": content}

    def content(self, value: object) -> Any:
        """Return the JSON for `value`, in which each nested container or object is replaced by its digest."""
        if value is None or isinstance(value, str | int | float):
            return value
        if id(value) in self._in_progress:
            return "<cycle>"
        if id(value) not in self._read:
            self._in_progress.add(id(value))
            before = self.opaque
            content = self._content(value) if len(self._in_progress) <= _MAX_DEPTH else _OPAQUE
            self._in_progress.remove(id(value))
            self.opaque += content == _OPAQUE
            self._read[id(value)] = value, content, self.opaque > before
        _, content, is_mixed = self._read[id(value)]
        self.opaque += is_mixed
        if not self._in_progress or not isinstance(content, list | dict):
            return content
        # Using a digest avoids repeating a nested value that many others share.
        if id(value) not in self._digests:
            self._digests[id(value)] = digest(json.dumps(content), slow=False)
            self.saw_credential = self.saw_credential or _is_sensitive(content)
        return self._digests[id(value)]

    def _content(self, value: object) -> Any:
        if isinstance(value, serialise.SCALARS):
            return serialise.for_hashing(value)
        if isinstance(value, bytes | bytearray | memoryview):
            data = bytes(value)
            return data.decode("latin-1") if len(data) <= _MAX_CREDENTIAL_BYTES else hashlib.blake2b(data).hexdigest()
        if isinstance(value, list | tuple):
            return [self.content(item) for item in value]
        if isinstance(value, set | frozenset):
            return _sorted(map(self.content, value))
        if isinstance(value, dict | types.MappingProxyType):
            return _sorted({json.dumps(self.content(key)).strip('"'): self.content(value[key])} for key in list(value))
        if isinstance(value, functools.partial):
            return self.content([value.args, value.keywords])
        if isinstance(value, type):
            return value.__qualname__
        if type(value).__module__.startswith("reverie."):  # Only a record's id is stable. A briefing may change.
            return serialise.for_hashing(value) if isinstance(value, Record | Noted) else _OPAQUE
        if is_client(value) or isinstance(value, Iterator) or (callable(value) and not declares_fields(value)):
            return _OPAQUE
        return self._object_content(value)

    def _object_content(self, value: object) -> Any:
        if (parts := _copyable_fields(value)) is None:
            return _OPAQUE
        pure: dict[str, Any] = {}
        mixed: dict[str, Any] = {}
        for name in sorted(parts):
            before = self.opaque
            content = self.content(parts[name])
            (pure if self.opaque == before else mixed)[name] = content
        # In an object that holds a lock or a connection, private attributes are not data either.
        kept = {name: one for name, one in (pure | mixed).items() if not (mixed and name.startswith("_"))}
        kept = {name: one for name, one in kept.items() if one != _OPAQUE}
        return {"type": type(value).__name__, "attributes": kept}


def _sorted(items: Iterable[Any]) -> list[Any]:
    return sorted(items, key=json.dumps)


def _copyable_fields(value: object) -> dict[str, Any] | None:
    """Return an object's data by name, as the `copy` module would read it, or None if it cannot be copied."""
    if isinstance(value, BaseModel):
        return dict(value)
    try:
        reduced = value.__reduce_ex__(4)
    except Exception:  # noqa: BLE001 - Each library has its own error for an object that cannot be copied.
        return None
    if isinstance(reduced, str):
        return {"()": reduced}
    arguments, (state, items, pairs) = reduced[1], (*reduced[2:], None, None, None)[:3]
    if isinstance(state, tuple) and len(state) == 2 and all(isinstance(half, dict | None) for half in state):
        state = (state[0] or {}) | (state[1] or {})
    parts = {str(name): item for name, item in state.items()} if isinstance(state, dict) else {"state": state}
    if built_from := [*(one for one in arguments if one is not type(value)), *(items or ()), *(pairs or ())]:
        parts["()"] = built_from
    cached = {name for name in parts if isinstance(getattr(type(value), name, None), functools.cached_property)}
    return {name: item for name, item in parts.items() if name not in cached and (name != "state" or item is not None)}
