"""Removes credentials and copies of records from checkpoints.

A checkpoint that contains copies is stored in an envelope that lists them. LangGraph's values, which are stored as
`[encoding, base64]` pairs, are decoded so that they can be searched too.
"""

import json
from base64 import b64decode, b64encode
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, TypeGuard

from reverie._text import record_copies
from reverie._text.redaction.redact import redact, redact_json

#: The encoding of a value that could not be searched for credentials, and so is left out.
_WITHHELD = "withheld"
#: LangGraph stores pydantic's `SecretStr` and `SecretBytes` as a module, a class and the unprotected value.
_SECRETS = {"SecretStr": "[REDACTED:secret]", "SecretBytes": b"[REDACTED:secret]"}
_ENVELOPE_KEY = "$checkpoint"


def redact_checkpoint(body: Any) -> Any:
    """Return a checkpoint's state or attachments with credentials redacted, in LangGraph's encoded values too."""
    match body:
        case {"langgraph": {"checkpoint": [str(), str()] as state, "metadata": [str(), str()] as about} as saved}:
            rest = redact_json({**body, "langgraph": {**saved, "checkpoint": None, "metadata": None}})[0]
            rest["langgraph"] |= {"checkpoint": _redact_blob(*state), "metadata": _redact_blob(*about)}
            return rest
        case dict() if body and all(map(_is_write, body.values())):
            return {name: [*write[:4], _redact_blob(*write[4], channel=write[3])] for name, write in body.items()}
    return redact_json(body)[0]


def wrap(value: Any, marks: record_copies.Marks) -> Any:
    """Return `value` as it is stored: in an envelope with the list of records that it copies (`marks`), if any.

    A value that itself looks like an envelope is always wrapped, so that it is read back unchanged.
    """
    return {_ENVELOPE_KEY: value, "copies": marks} if marks or _is_envelope(value) else value


def unwrap(body: Any) -> Any:
    return body[_ENVELOPE_KEY] if _is_envelope(body) else body


def marks_of(body: object) -> record_copies.Marks:
    return record_copies.marks_of(body) if _is_envelope(body) else {}


def searchable(value: Any) -> list[Any]:
    """Return `value` in a form that can be searched for copies of records, with its msgpack blobs decoded."""
    texts: list[str] = []

    def collect(text: str) -> str:
        texts.append(text)
        return text

    return [_map_encoded(value, collect, keep=False), texts]


def replace_copies(body: Any, ids: Collection[str], marker: str) -> Any:
    """Return a checkpoint's `body` with each copy of the records `ids` replaced by `marker`."""
    if not any(id in ids for id in marks_of(body)):
        return body
    replace = record_copies.replacer(marks_of(body), ids, marker)
    kept = record_copies.replace_copies("", {"copies": body["copies"]}, ids, marker)["copies"]
    return wrap(replace(_map_encoded(body[_ENVELOPE_KEY], replace)), kept)


def _is_envelope(body: object) -> TypeGuard[dict[str, Any]]:
    return isinstance(body, dict) and body.keys() == {_ENVELOPE_KEY, "copies"}


@dataclass(frozen=True)
class _Extension:
    """A decoded msgpack extension, which is how LangGraph stores an object such as a message."""

    code: int
    value: Any


def _is_write(value: object) -> bool:
    """Return whether `value` has the form of a pending LangGraph write, which ends in a channel name and a blob."""
    match value:
        case [str(), str(), int(), str(), [str(), str()]]:
            return True
    return False


def _redact_blob(encoding: str, encoded: str, *, channel: str = "") -> list[str]:
    """Return an `[encoding, base64]` pair with its credentials redacted, or emptied if it cannot be decoded."""
    if encoding == "null" or "+" in encoding:  # "msgpack+aes", for example, is encrypted.
        return [encoding, encoded]
    try:
        data = _redact_bytes(encoding, b64decode(encoded, validate=True), channel)
    except (ImportError, ValueError, TypeError, RecursionError):  # The saver reports this when it loads the value.
        return [_WITHHELD, ""]
    return [encoding, b64encode(data).decode()]


def _redact_bytes(encoding: str, data: bytes, channel: str) -> bytes:
    match encoding:
        case "msgpack":
            value = _unpack(data)
            return data if (clean := _redact_value(value, channel)) == value else _pack(clean)
        case "json":
            return json.dumps(_redact_value(json.loads(data), channel)).encode()
        case "bytes" | "bytearray":
            return bytes(_redact_value(data, channel))
    raise ValueError(f"{encoding} cannot be read safely")


def _redact_value(value: Any, name: str) -> Any:
    """Redact a decoded `value`. `name` is the key that it is stored under, which may show that it is a secret."""
    match value:
        case _Extension(code, [module, str(kind), _]) if kind in _SECRETS:
            return _Extension(code, [module, kind, _SECRETS[kind]])
        case _Extension(code, [str(module), str(kind), *arguments]):
            return _Extension(code, [module, kind, *_redact_value(arguments, name)])
        case _Extension(code, inner):
            return _Extension(code, _redact_value(inner, name))
        case dict():
            return {
                redact(key)[0] if isinstance(key, str) else key: _redact_value(own, str(key))
                for key, own in value.items()
            }
        case list():
            return [_redact_value(item, name) for item in value]
        case bytes():
            return _redact_value(value.decode("latin-1"), name).encode("latin-1")
    return next(iter(redact_json({name: value})[0].values()))


def _map_encoded(value: Any, change: Callable[[str], str], *, keep: bool = True) -> Any:
    """Apply `change` to each string in the msgpack blobs of a JSON `value`. `keep=False` turns blobs into None."""
    match value:
        case ["msgpack", str(encoded)]:
            try:
                decoded = _unpack(b64decode(encoded, validate=True))
            except ImportError:
                return [_WITHHELD, ""]
            except ValueError:  # Not one of LangGraph's blobs.
                return value
            changed = _map_texts(decoded, change)
            if not keep:
                return None
            return value if changed == decoded else ["msgpack", b64encode(_pack(changed)).decode()]
        case list():
            return [_map_encoded(item, change, keep=keep) for item in value]
        case dict():
            return {key: _map_encoded(item, change, keep=keep) for key, item in value.items()}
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
    import ormsgpack  # Installed with LangGraph.

    return ormsgpack.unpackb(
        data, ext_hook=lambda code, inner: _Extension(code, _unpack(inner)), option=ormsgpack.OPT_NON_STR_KEYS
    )


def _pack(value: Any) -> bytes:
    import ormsgpack

    option = ormsgpack.OPT_NON_STR_KEYS | ormsgpack.OPT_PASSTHROUGH_DATACLASS
    return ormsgpack.packb(value, default=lambda own: ormsgpack.Ext(own.code, _pack(own.value)), option=option)
