"""Digests by which a replay notices a changed argument, without the journal holding the argument."""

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

#: Starts a digest that was made as a password's hash is, so that each guess at a credential in it is slow.
SLOW = "s"
#: Starts the label of an attribute of the object whose method the step calls.
_RECEIVER = "self:"
_CLIENT_NAME = re.compile(r"(?:Client|Connection|Conn|Cursor|Session|Pool|Engine|Logger|Gateway|Service|Api|API)\d*\Z")
#: Stands for what holds no data that can be compared: a client, a lock, a function.
_OPAQUE = "<opaque>"
#: Well within Python's own limit, at several frames a level.
_MAX_DEPTH = 40
#: More bytes than this are a file or an array, and too many to search for a credential at each step.
_LONGEST_CREDENTIAL = 4_000


def digest(said: str, *, slow: bool) -> str:
    """Hash a text that includes the run's salt."""
    fast = hashlib.blake2b(said.encode(), digest_size=12)
    return SLOW + _stretched(fast.digest()) if slow else fast.hexdigest()


@functools.lru_cache(maxsize=256)
def _stretched(secret: bytes) -> str:
    """Use scrypt's parameters for interactive logins: 16 MB for each guess."""
    return hashlib.scrypt(secret, salt=b"reverie", n=2**14, r=8, p=1, dklen=12).hex()


def holds_credential(value: Any) -> bool:
    return bool(redact_json(value)[1])


def _is_sensitive(content: Any) -> bool:
    """Pydantic's `SecretStr` keeps its text under a name that no rule of redaction knows."""
    return '"_secret_value"' in json.dumps(content) or holds_credential(content)


def is_client(value: object) -> bool:
    """Return whether an object stands for something outside the process, and so may differ on a resume."""
    kind = type(value)
    if hasattr(kind, "__enter__") or hasattr(kind, "__aenter__"):
        return True
    return not is_declared(value) and any(_CLIENT_NAME.search(base.__name__) for base in kind.__mro__)


def is_declared(value: object) -> bool:
    """Return whether an object's class declares its fields, as a dataclass, a pydantic model or an attrs class."""
    return dataclasses.is_dataclass(value) or isinstance(value, BaseModel) or hasattr(value, "__attrs_attrs__")


class Objects:
    """What the objects among a step's arguments hold. JSON values are in the step's key already.

    Each attribute has a label, such as `Order.amount`, and a digest of its own, so that one which a step changes can be
    told from one which the code now passes differently.
    """

    def __init__(self, salt: str, arguments: object, receiver: object, *, sensitive: bool) -> None:
        self._read_again = functools.partial(Objects, salt, arguments, receiver, sensitive=sensitive)
        found: dict[str, list[Any]] = {}
        reader, own_reader = _Reader(), _Reader()
        for one in _objects_in(arguments):
            for name, content in reader.attributes(one).items():
                found.setdefault(f"{type(one).__name__}.{name}", []).append({name: content})
        own = {} if receiver is None else own_reader.attributes(receiver)
        if not own_reader.opaque:  # An object that holds a client is a service, and its fields are its own affair.
            found |= {f"{_RECEIVER}{type(receiver).__name__}.{name}": [{name: own[name]}] for name in own if name}
        #: A method with no arguments has only its object for input, so these count even if steps change the others.
        self._inputs = set() if arguments or not own else set(_scalar_labels(receiver))
        met = reader.met_credential or (own_reader.met_credential and not own_reader.opaque)
        #: Whether the arguments hold a credential, so that every digest of them must be slow.
        self.is_sensitive = sensitive or met or _is_sensitive(found)
        self._said = {label: json.dumps([salt, _bare(label), contents]) for label, contents in found.items()}

    def _digest(self, label: str) -> str:
        return digest(self._said[label], slow=self.is_sensitive) if label in self._said else ""

    def digests(self) -> dict[str, str]:
        return {label: self._digest(label) for label in self._said}

    def mutated(self) -> dict[str, str]:
        """Return the new digest of each attribute that has changed since these objects were read."""
        if not self._said:
            return {}
        now = self._read_again()
        return {label: now._digest(label) for label, _ in now._said.items() ^ self._said.items()}

    def difference(self, stored: Mapping[str, str], mutated: Mapping[str, Set[str]]) -> str | None:
        """Return an attribute that is not as `stored`, nor as it ever was in the run, if steps have `mutated` it."""
        services = {_RECEIVER + _bare(label).partition(".")[0] for label in mutated}
        for label in sorted(stored.keys() | self._said.keys()):
            is_shared = label in stored and label in self._said
            is_input = label in self._inputs and label not in mutated and _bare(label) not in mutated
            is_services = label.partition(".")[0] in services and not is_input
            if label.startswith(_RECEIVER) and (not is_shared or is_services):
                continue
            allowed = (stored.get(label, ""), *mutated.get(label, ()), *mutated.get(_RECEIVER + label, ()))
            if not any(self._had(label, known) for known in allowed):
                return _bare(label)
        return None

    def _had(self, label: str, known: str) -> bool:
        return known == (digest(self._said[label], slow=known.startswith(SLOW)) if label in self._said else "")


def _bare(label: str) -> str:
    return label.removeprefix(_RECEIVER)


def _scalar_labels(receiver: object) -> Iterator[str]:
    """Yield the labels of an object's numbers, texts and times. A flag is more often a setting than an input."""
    for name, value in (_parts(receiver) or {}).items():
        if isinstance(value, (str, int, float, *serialise.SCALARS)) and not isinstance(value, bool):
            yield f"{_RECEIVER}{type(receiver).__name__}.{name}"


def _objects_in(value: object) -> Iterator[object]:
    if isinstance(value, Mapping) and not is_client(value):
        for key, item in sorted(value.items(), key=lambda pair: json.dumps(_Reader().content(pair[0]))):
            yield from _objects_in([key, item])
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _objects_in(item)
    elif not (value is None or isinstance(value, (str, int, float, *serialise.SCALARS))):
        yield value


class _Reader:
    """Reads objects as JSON that is the same in every process."""

    def __init__(self) -> None:
        #: How many opaque values it has met.
        self.opaque = 0
        self.met_credential = False
        self._open: set[int] = set()
        self._digests: dict[int, str] = {}
        #: Each value is kept beside its content, so that its id is not used again.
        self._read: dict[int, tuple[object, Any, bool]] = {}

    def attributes(self, value: object) -> dict[str, Any]:
        """Return an object's content by attribute. Bytes, a set and the like have one, with no name."""
        content = self.content(value)
        if content == _OPAQUE:
            return {}
        return dict(content["attributes"]) if isinstance(content, dict) else {"": content}

    def content(self, value: object) -> Any:
        if value is None or isinstance(value, str | int | float):
            return value
        if id(value) in self._open:
            return "<cycle>"
        if id(value) not in self._read:
            self._open.add(id(value))
            before = self.opaque
            content = self._content(value) if len(self._open) <= _MAX_DEPTH else _OPAQUE
            self._open.remove(id(value))
            self.opaque += content == _OPAQUE
            self._read[id(value)] = value, content, self.opaque > before
        _, content, is_mixed = self._read[id(value)]
        self.opaque += is_mixed
        if not self._open or not isinstance(content, list | dict):
            return content
        # A digest stands in for an inner value, so that one which many others share is not spelt out each time.
        if id(value) not in self._digests:
            self._digests[id(value)] = digest(json.dumps(content), slow=False)
            self.met_credential = self.met_credential or _is_sensitive(content)
        return self._digests[id(value)]

    def _content(self, value: object) -> Any:
        if isinstance(value, serialise.SCALARS):
            return serialise.described(value, "arguments")
        if isinstance(value, bytes | bytearray | memoryview):
            data = bytes(value)
            return data.decode("latin-1") if len(data) <= _LONGEST_CREDENTIAL else hashlib.blake2b(data).hexdigest()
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
        if type(value).__module__.startswith("reverie."):  # A record is its id, and a briefing may change.
            return serialise.described(value, "arguments") if serialise.has_id(value) else _OPAQUE
        if is_client(value) or isinstance(value, Iterator) or (callable(value) and not is_declared(value)):
            return _OPAQUE
        return self._object(value)

    def _object(self, value: object) -> Any:
        if (parts := _parts(value)) is None:
            return _OPAQUE
        pure: dict[str, Any] = {}
        mixed: dict[str, Any] = {}
        for name in sorted(parts):
            before = self.opaque
            content = self.content(parts[name])
            (pure if self.opaque == before else mixed)[name] = content
        # Beside a lock or a connection, private attributes are machinery too.
        kept = {name: one for name, one in (pure | mixed).items() if not (mixed and name.startswith("_"))}
        kept = {name: one for name, one in kept.items() if one != _OPAQUE}
        return {"type": type(value).__name__, "attributes": kept}


def _sorted(items: Iterable[Any]) -> list[Any]:
    return sorted(items, key=json.dumps)


def _parts(value: object) -> dict[str, Any] | None:
    """Return an object's data by name, as `copy` would read it, or None if it cannot be copied."""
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
