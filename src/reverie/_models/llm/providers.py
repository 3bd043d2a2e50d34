"""What the two providers' clients have in common: their options, and reading an HTTP failure."""

import math
from collections.abc import Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from importlib.util import find_spec

from reverie._models.llm.protocol import LLMUnavailable, SchemaRefused, UnusableReply
from reverie._types import forks
from reverie.errors import InvalidInput, MissingExtra, ModelError

#: Local servers want no key, but the SDKs refuse to start without one.
NO_KEY = "unused"

_ABOUT_THE_PROMPT = (400, 413, 422)
_ADVICE = {401: "; check the API key", 403: "; check the API key", 404: "; check the model's name and the base URL"}


class Provider:
    """A model behind an official SDK. The SDK's own retries are off, so that every call is counted."""

    sdk: str

    def __init__(
        self, model: str, *, base_url: str | None = None, api_key: str | None = None, timeout: float = 60.0
    ) -> None:
        if not isinstance(model, str) or not model.strip() or "://" in model:
            raise InvalidInput(f"an LLM needs a model's name and no address, as in '{self.sdk}:MODEL'")
        if base_url is not None and not (isinstance(base_url, str) and base_url.startswith(("http://", "https://"))):
            raise InvalidInput("an LLM's base URL must start with http:// or https://")
        if isinstance(timeout, bool) or not isinstance(timeout, int | float) or not 0 < timeout < math.inf:
            raise InvalidInput(f"timeout must be a positive, finite number of seconds, not {timeout!r}")
        if find_spec(self.sdk) is None:
            raise MissingExtra.of(self.sdk, f"The LLM '{self.sdk}:{model}'")
        self._model, self._base_url, self._api_key, self._timeout = model, base_url, api_key, timeout
        self._sends_schema = True
        forks.in_child(self, Provider._leave_parent)

    def _leave_parent(self) -> None:
        """A forked child that shared its parent's connections could read the replies to its parent's prompts."""
        vars(self).pop("_client", None)

    @property
    def name(self) -> str:
        return f"{self.sdk}:{self._model}"

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._model!r}, api_key={'***' if self._api_key else None})"

    def _refusal(self, status: int, headers: Mapping[str, str], body: str) -> ModelError:
        """The body is never passed on, since a server may quote the prompt in it."""
        message = f"{self.name} answered with HTTP {status}{_ADVICE.get(status, '')}"
        if status not in _ABOUT_THE_PROMPT:
            return LLMUnavailable(message, _seconds(headers.get("retry-after")))
        if self._sends_schema and any(word in body for word in ("response_format", "json_schema", "output_config")):
            self._sends_schema = False
            return SchemaRefused(f"{message}; it takes no schema, so later calls send none")
        return UnusableReply(message)


def _seconds(retry_after: str | None) -> float | None:
    if not retry_after:
        return None
    try:
        seconds = float(retry_after)
    except ValueError:
        try:
            seconds = (parsedate_to_datetime(retry_after) - datetime.now(UTC)).total_seconds()
        except (TypeError, ValueError):
            return None
    return seconds if 0 <= seconds < math.inf else None
