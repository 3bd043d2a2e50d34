"""An error as a status and `{"error": {"code": ..., "message": ...}}`, and back."""

import json
from collections.abc import Iterator

from reverie import errors as e
from reverie._protocol.wire.codec import dumps

#: A class that is not here has its nearest parent's.
_STATUSES: dict[type, int] = {
    e.InvalidInput: 400,
    e.Unauthenticated: 401,
    e.PermissionDenied: 403,
    e.NotFound: 404,
    e.Conflict: 409,
    e.Rejected: 409,
    e.StepFailed: 409,
    e.TooLarge: 413,
    e.Refused: 422,
    # The request was sound and the server is too: what it needs is a model or a package that it lacks.
    e.ModelError: 424,
    e.MissingExtra: 424,
    e.RateLimited: 429,
    e.ReverieError: 500,
    e.StoreUnavailable: 503,
    e.OutcomeUnknown: 503,
}


def _family(root: type[e.ReverieError]) -> Iterator[type[e.ReverieError]]:
    yield root
    for child in root.__subclasses__():
        yield from _family(child)


CODES = {cls.code: cls for cls in _family(e.ReverieError) if cls.__module__ == e.__name__}

ERROR_SCHEMA = {
    "type": "object",
    "required": ["error"],
    "properties": {
        "error": {
            "type": "object",
            "required": ["code", "message"],
            "properties": {"code": {"type": "string", "enum": list(CODES)}, "message": {"type": "string"}},
        }
    },
}


def status_of(error: e.ReverieError | type[e.ReverieError]) -> int:
    cls = error if isinstance(error, type) else type(error)
    return next(_STATUSES[parent] for parent in cls.__mro__ if parent in _STATUSES)


def encode_error(error: e.ReverieError) -> bytes:
    return dumps({"error": {"code": error.code, "message": str(error)}})


def decode_error(body: bytes) -> e.ReverieError | None:
    """The error that a server raised, or None if the body is not Reverie's, as a proxy's would not be."""
    try:
        error = json.loads(body)["error"]
        return CODES.get(error["code"], e.ReverieError)(error["message"])
    except (ValueError, LookupError, TypeError):
        return None
