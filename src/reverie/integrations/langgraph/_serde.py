"""Loading checkpoints that hold Reverie's own objects, such as a `Record` in a graph's state.

LangGraph stores such an object with the path of its module, which is private and differs between releases. The class
is therefore looked up by its name.
"""

import io
import pickle
from typing import Any

import ormsgpack
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import EXT_CONSTRUCTOR_KW_ARGS, EXT_PYDANTIC_V2, JsonPlusSerializer

from reverie._types.classes import find_own_class


def load(serde: SerializerProtocol, encoding: str, data: bytes) -> Any:
    """Return `serde.loads_typed((encoding, data))`, with Reverie's classes found wherever they are in this release."""
    if type(serde) is EncryptedSerializer:
        encoding, is_encrypted, cipher = encoding.partition("+")
        return load(serde.serde, encoding, serde.cipher.decrypt(cipher, data) if is_encrypted else data)
    if isinstance(serde, JsonPlusSerializer) and encoding == "msgpack" and b"reverie." in data:
        data = _pack(_unpack(data))
    # A subclass may limit what is unpickled, so it is never bypassed.
    if type(serde) is JsonPlusSerializer and encoding == "pickle" and serde.pickle_fallback:
        return _Unpickler(io.BytesIO(data)).load()
    return serde.loads_typed((encoding, data))


def _current_module(module: str, name: str) -> str:
    """Return the module that defines the class that was stored as `module` and `name`."""
    found = find_own_class(module, name)
    return found.__module__ if found else module


def _update_extension(code: int, data: bytes) -> ormsgpack.Ext:
    """Return a msgpack extension with current module paths. LangGraph writes an object as `[module, class, ...]`."""
    if b"reverie." not in data:
        return ormsgpack.Ext(code, data)
    match value := _unpack(data):
        case [str(module), str(name), *arguments] if code in (EXT_CONSTRUCTOR_KW_ARGS, EXT_PYDANTIC_V2):
            value = [_current_module(module, name), name, *arguments]
    return ormsgpack.Ext(code, _pack(value))


def _unpack(data: bytes) -> Any:
    return ormsgpack.unpackb(data, ext_hook=_update_extension, option=ormsgpack.OPT_NON_STR_KEYS)


def _pack(value: object) -> bytes:
    return ormsgpack.packb(value, option=ormsgpack.OPT_NON_STR_KEYS)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return super().find_class(_current_module(module, name), name)
