"""Results and errors as HTTP responses."""

from collections.abc import Mapping, Sequence

from starlette.responses import Response

from reverie._protocol.wire import codec, errors
from reverie.errors import ReverieError, Unauthenticated

JSON = "application/json"
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


def result(body: bytes, warnings: Sequence[str] = ()) -> Response:
    headers = {codec.WARNINGS_HEADER: codec.encode_warnings([*warnings])} if warnings else {}
    return Response(body, headers=_HEADERS | headers, media_type=JSON)


def refusal(error: ReverieError, status: int | None = None, headers: Mapping[str, str] | None = None) -> Response:
    own = {"WWW-Authenticate": "Bearer"} if isinstance(error, Unauthenticated) else {}
    if error.retryable:
        own["Retry-After"] = str(getattr(error, "retry_after", 1))
    return Response(
        errors.encode_error(error), status or errors.status_of(error), {**_HEADERS, **own, **(headers or {})}, JSON
    )
