"""The explorer, a web page that shows a store: its static files and its sign-in. docs/explorer.md describes it."""

import secrets
import threading
from pathlib import Path
from urllib.parse import urlencode

from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from reverie import InvalidInput, Unauthenticated
from reverie._protocol.base import StrictModel
from reverie._protocol.wire import codec
from reverie.server._http import json_response, read_body
from reverie.server._settings import Settings

_STATIC = Path(__file__).with_name("static")
#: `mimetypes` is not used, because on Windows it may report a script as plain text.
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
#: The static files by URL path. Requests are looked up here, so their paths never reach the file system.
_FILES = {file.relative_to(_STATIC).as_posix(): file for file in _STATIC.rglob("*") if file.suffix in _MEDIA_TYPES}
_CONTENT_POLICY = (
    "default-src 'none'",
    *(f"{kind}-src 'self'" for kind in ("script", "style", "img", "connect")),
    *(f"{directive} 'none'" for directive in ("base-uri", "form-action", "frame-ancestors", "trusted-types")),
    # No Trusted Types policy is allowed, so the page can never parse a string as markup.
    "require-trusted-types-for 'script'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_CONTENT_POLICY),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cache-Control": "no-cache",
}
_MAX_SIGN_IN_BYTES = 1_000


def static_file(request: Request) -> Response:
    """Serve one of the page's files. They hold no stored data, so no key is needed."""
    if (found := _FILES.get(request.path_params.get("name", "index.html"))) is None:
        raise HTTPException(404)
    return Response(found.read_bytes(), headers=_HEADERS, media_type=_MEDIA_TYPES[found.suffix])


def _matches(given: str, secret: str | None) -> bool:
    return secret is not None and given.isascii() and secrets.compare_digest(given, secret)


class SignInLink:
    """The link that `reverie ui` prints. Its code can be exchanged once for a key that only this process knows."""

    def __init__(self, user: str) -> None:
        self._user, self._key = user, secrets.token_urlsafe()
        self._code: str | None = secrets.token_urlsafe()
        self._lock = threading.Lock()

    def address(self, url: str, dataset: str | None = None) -> str:
        """Return the link to the server at `url`. The code is in the fragment, which reaches no server or log."""
        return f"{url}/#/search?" + urlencode({**({"dataset": dataset} if dataset else {}), "code": self._code})

    def settings(self) -> Settings:
        return Settings(authenticate=self._authenticate, redeem=self._redeem)

    def _redeem(self, code: str) -> str | None:
        with self._lock:
            if not _matches(code, self._code):
                return None
            self._code = None
        return self._key

    def _authenticate(self, key: str) -> str | None:
        return self._user if _matches(key, self._key) else None


class _SignIn(StrictModel):
    code: str


async def sign_in(settings: Settings, request: Request) -> Response:
    """For a GET, say whether people sign in by link or by key. For a POST, exchange a link's code for a key."""
    if request.method != "POST":
        return json_response(codec.dumps({"by": "link" if settings.redeem else "key"}))
    try:
        body = _SignIn.model_validate_json(await read_body(request, _MAX_SIGN_IN_BYTES))
    except ValidationError:
        raise InvalidInput('the body must be JSON of the form {"code": "..."}') from None
    if (key := settings.redeem and settings.redeem(body.code)) is None:
        raise Unauthenticated("this link has been used already, or is not this server's")
    return json_response(codec.dumps({"key": key}))
