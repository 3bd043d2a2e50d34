"""Finding the copies of records in a checkpoint's state or attachment, and replacing them.

A value that holds any is stored in an envelope, which lists them as a run's entry does.

Changing texts inside LangGraph's checkpoints, whose values are stored as `[encoding, base64]` pairs.
"""

import json
from base64 import b64decode, b64encode
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, TypeGuard

from reverie._text import record_copies
from reverie._text.redaction.redact import redact, redact_json

#: The encoding of a value that could not be searched for credentials, and so is left out.
WITHHELD = "withheld"
#: LangGraph stores pydantic's `SecretStr` and `SecretBytes` as a module, a class and the bare value.
_SECRETS = {"SecretStr": "[REDACTED:secret]", "SecretBytes": b"[REDACTED:secret]"}


@dataclass(frozen=True)
class _Extension:
    """An object, such as a message, that msgpack holds as a further msgpack value."""

    code: int
    value: Any


def redact_checkpoint(body: Any) -> Any:
    """Return a checkpoint's state or attachments with credentials redacted, in LangGraph's encoded values too."""
    match body:
        case {"langgraph": {"checkpoint": [str(), str()] as state, "metadata": [str(), str()] as about} as saved}:
            rest = redact_json({**body, "langgraph": {**saved, "checkpoint": None, "metadata": None}})[0]
            return rest | {"langgraph": rest["langgraph"] | {"checkpoint": _blob(*state), "metadata": _blob(*about)}}
        case dict() if body and all(map(_is_write, body.values())):
            return {name: [*write[:4], _blob(write[4][0], write[4][1], write[3])] for name, write in body.items()}
    return redact_json(body)[0]


def _is_write(value: object) -> bool:
    match value:
        case [str(), str(), int(), str(), [str(), str()]]:
            return True
    return False


def _blob(encoding: str, encoded: str, channel: str = "") -> list[str]:
    if encoding == "null" or "+" in encoding:  # As in "msgpack+aes": only the key's holders can read it.
        return [encoding, encoded]
    try:
        data = _redacted(encoding, b64decode(encoded, validate=True), channel)
    except (ImportError, ValueError, TypeError, RecursionError):  # The saver reports it, when the value is loaded.
        return [WITHHELD, ""]
    return [encoding, b64encode(data).decode()]


def _redacted(encoding: str, data: bytes, channel: str) -> bytes:
    match encoding:
        case "msgpack":
            value = _unpack(data)
            return data if (clean := _clean(value, channel)) == value else _pack(clean)
        case "json":
            return json.dumps(_clean(json.loads(data), channel)).encode()
        case "bytes" | "bytearray":
            return bytes(_clean(data, channel))
    raise ValueError(f"{encoding} cannot be read safely")


def _clean(value: Any, name: str) -> Any:
    """Redact a decoded value. `name` is the key that it is under, which may say that it is a secret."""
    match value:
        case _Extension(code, [module, str(kind), _]) if kind in _SECRETS:
            return _Extension(code, [module, kind, _SECRETS[kind]])
        case _Extension(code, [str(module), str(kind), *arguments]):
            return _Extension(code, [module, kind, *_clean(arguments, name)])
        case _Extension(code, inner):
            return _Extension(code, _clean(inner, name))
        case dict():
            return {
                redact(key)[0] if isinstance(key, str) else key: _clean(own, str(key)) for key, own in value.items()
            }
        case list():
            return [_clean(item, name) for item in value]
        case bytes():
            return _clean(value.decode("latin-1"), name).encode("latin-1")
    return next(iter(redact_json({name: value})[0].values()))


def map_encoded(value: Any, change: Callable[[str], str], *, keep: bool = True) -> Any:
    """Return a JSON value with `change` applied to each text in its msgpack parts. Without `keep`, those are None."""
    match value:
        case ["msgpack", str(encoded)]:
            try:
                decoded = _unpack(b64decode(encoded, validate=True))
            except ImportError:
                return [WITHHELD, ""]
            except ValueError:  # It is not LangGraph's.
                return value
            changed = _map_texts(decoded, change)
            return (
                None if not keep else value if changed == decoded else ["msgpack", b64encode(_pack(changed)).decode()]
            )
        case list():
            return [map_encoded(item, change, keep=keep) for item in value]
        case dict():
            return {key: map_encoded(item, change, keep=keep) for key, item in value.items()}
    return value


def _map_texts(value: Any, change: Callable[[str], str]) -> Any:
    match value:
        case str():
            return change(value)
        case _Extension(code, [str(module), str(kind), *arguments]):
            return _Extension(code, [module, kind, *_map_texts(arguments, change)])
        case _Extension(code, inner):
            return _Extension(code, _map_texts(inner, change))
        case dict():
            return {key: _map_texts(item, change) for key, item in value.items()}
        case list():
            return [_map_texts(item, change) for item in value]
    return value


def _unpack(data: bytes) -> Any:
    import ormsgpack  # It comes with LangGraph.

    return ormsgpack.unpackb(
        data, ext_hook=lambda code, inner: _Extension(code, _unpack(inner)), option=ormsgpack.OPT_NON_STR_KEYS
    )


def _pack(value: Any) -> bytes:
    import ormsgpack

    option = ormsgpack.OPT_NON_STR_KEYS | ormsgpack.OPT_PASSTHROUGH_DATACLASS
    return ormsgpack.packb(value, default=lambda own: ormsgpack.Ext(own.code, _pack(own.value)), option=option)


VALUE = "$checkpoint"


def is_envelope(body: object) -> TypeGuard[dict[str, Any]]:
    return isinstance(body, dict) and body.keys() == {VALUE, "copies"}


def wrap(value: Any, marks: record_copies.Marks) -> Any:
    """Return the body to store. A value that looks like an envelope gets one too."""
    return {VALUE: value, "copies": marks} if marks or is_envelope(value) else value


def unwrap(body: Any) -> Any:
    return body[VALUE] if is_envelope(body) else body


def marks_of(body: object) -> record_copies.Marks:
    return record_copies.marks_of(body) if is_envelope(body) else {}


def searchable(value: Any) -> list[Any]:
    """Return a value with its encoded parts replaced by the texts that they hold."""
    texts: list[str] = []

    def collect(text: str) -> str:
        texts.append(text)
        return text

    return [map_encoded(value, collect, keep=False), texts]


def without(body: Any, ids: Collection[str], marker: str) -> Any:
    """Return a stored body with a marker for each text or dict that holds one of these records."""
    if not any(id in ids for id in marks_of(body)):
        return body
    replace = record_copies.replacer(marks_of(body), ids, marker)
    kept = record_copies.without("", {"copies": body["copies"]}, ids, marker)["copies"]
    return wrap(replace(map_encoded(body[VALUE], replace)), kept)
