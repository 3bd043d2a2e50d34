"""The one-time link that `reverie ui` prints, and the route that trades it for a key."""

import secrets
import threading
from urllib.parse import urlencode

from pydantic import ValidationError
from starlette.requests import Request
from starlette.responses import Response

from reverie._protocol.base import Checked
from reverie._protocol.wire import codec
from reverie.errors import InvalidInput, Unauthenticated
from reverie.server import bodies, replies
from reverie.server._settings import Settings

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
        return replies.result(codec.dumps({"by": "link" if settings.redeem else "key"}))
    try:
        offer = _Offer.model_validate_json(await bodies.read(request, _MOST_BYTES))
    except ValidationError:
        raise InvalidInput('the body must be JSON of the form {"code": "..."}') from None
    if (key := settings.redeem and settings.redeem(offer.code)) is None:
        raise Unauthenticated("this link has been used already, or is not this server's")
    return replies.result(codec.dumps({"key": key}))
