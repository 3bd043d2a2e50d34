"""The explorer: a page that shows a store through the public API. docs/explorer.md describes it.

Serving the page's files, which hold no data and so need no key.

The one-time link that `reverie ui` prints, and the route that trades it for a key.
"""

import secrets
import threading
from functools import cache
from pathlib import Path
from urllib.parse import urlencode

from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from reverie._protocol.base import Checked
from reverie._protocol.wire import codec
from reverie.errors import InvalidInput, Unauthenticated
from reverie.server._routes import json_response, read
from reverie.server._settings import Settings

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


_MOST_BYTES = 1_000


def _matches(given: str, secret: str | None) -> bool:
    return secret is not None and given.isascii() and secrets.compare_digest(given, secret)


class SignInLink:
    """Its code works once, and gives a key that only this process knows."""

    def __init__(self, user: str) -> None:
        self._user, self._key = user, secrets.token_urlsafe()
        self._code: str | None = secrets.token_urlsafe()
        self._lock = threading.Lock()

    def address(self, url: str, dataset: str | None = None) -> str:
        """The code is in the fragment, which a browser sends to no server and no log."""
        return f"{url}/#/search?" + urlencode({**({"dataset": dataset} if dataset else {}), "code": self._code})

    def settings(self) -> Settings:
        return Settings(authenticate=self._holder, redeem=self._redeem)

    def _redeem(self, code: str) -> str | None:
        with self._lock:
            if not _matches(code, self._code):
                return None
            self._code = None
        return self._key

    def _holder(self, key: str) -> str | None:
        return self._user if _matches(key, self._key) else None


class _Offer(Checked):
    code: str


async def sign_in(settings: Settings, request: Request) -> Response:
    """A GET tells the page how this server signs people in, and a POST redeems a link."""
    if request.method != "POST":
        return json_response(codec.dumps({"by": "link" if settings.redeem else "key"}))
    try:
        offer = _Offer.model_validate_json(await read(request, _MOST_BYTES))
    except ValidationError:
        raise InvalidInput('the body must be JSON of the form {"code": "..."}') from None
    if (key := settings.redeem and settings.redeem(offer.code)) is None:
        raise Unauthenticated("this link has been used already, or is not this server's")
    return json_response(codec.dumps({"key": key}))
