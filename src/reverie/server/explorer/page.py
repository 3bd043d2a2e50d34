"""Serving the page's files, which hold no data and so need no key."""

from functools import cache
from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

_STATIC = Path(__file__).with_name("static")
#: Not left to the system, whose table on Windows may call a script plain text.
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'",
    *(f"{sort}-src 'self'" for sort in ("script", "style", "img", "connect")),
    *(f"{directive} 'none'" for directive in ("base-uri", "form-action", "frame-ancestors", "trusted-types")),
    # With no policy allowed to make one, no string can be parsed as markup.
    "require-trusted-types-for 'script'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


@cache
def _files() -> dict[str, Path]:
    """A request picks from this table, so its path never reaches the file system."""
    return {file.relative_to(_STATIC).as_posix(): file for file in _STATIC.rglob("*") if file.suffix in _TYPES}


def file(request: Request) -> Response:
    if (found := _files().get(request.path_params.get("name", "index.html"))) is None:
        raise HTTPException(404)
    return Response(found.read_bytes(), headers=_HEADERS, media_type=_TYPES[found.suffix])
