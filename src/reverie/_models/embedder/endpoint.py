"""Embeddings from any OpenAI-compatible endpoint, through the official SDK."""

import math
from collections.abc import Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from reverie._models.embedder.protocol import split_windows
from reverie._models.provider_keys import connection_options
from reverie._types import forks
from reverie.errors import InvalidInput, MissingExtra, ModelError

if TYPE_CHECKING:
    from openai import OpenAI

ENDPOINT_PREFIX = "openai:"

# The smallest window among the models that such endpoints commonly serve is 512 tokens.
_WINDOW_TOKENS = 500
_MAX_ERROR_LENGTH = 300


class EndpointEmbedder:
    """An embedder that calls `model` at an OpenAI-compatible `/embeddings` endpoint.

    `base_url` and `api_key` default to OPENAI_BASE_URL and OPENAI_API_KEY. `dimensions` asks for shortened vectors.
    `batch_size` (texts), `timeout` (seconds) and `retries` apply to each request.
    """

    def __init__(
        self,
        model: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        dimensions: int | None = None,
        batch_size: int = 64,
        timeout: float = 30.0,
        retries: int = 2,
    ) -> None:
        if not isinstance(model, str) or not model.strip():
            raise InvalidInput("An endpoint embedder needs a model name, as in 'openai:text-embedding-3-small'.")
        if "://" in model:
            raise InvalidInput("A model name cannot hold an address: pass base_url= or set OPENAI_BASE_URL.")
        if not isinstance(timeout, int | float) or not 0 < timeout < math.inf:
            raise InvalidInput(f"timeout must be a positive, finite number of seconds, not {timeout!r}.")
        _check_count("batch_size", batch_size, least=1)
        _check_count("retries", retries, least=0)
        if dimensions is not None:
            _check_count("dimensions", dimensions, least=1)
        if find_spec("openai") is None:
            raise MissingExtra.of("openai", "An embedding endpoint")
        self._model = model
        self._base_url = base_url
        self._api_key = api_key
        self._shortened_to = dimensions
        self._width = dimensions
        self._batch_size = batch_size
        self._timeout = timeout
        self._retries = retries
        self._client: OpenAI | None = None
        self._lock = forks.Lock()
        forks.in_child(self, EndpointEmbedder._drop_client)

    def _drop_client(self) -> None:
        """Drop the client in a forked child, which could otherwise receive the vectors of its parent's texts."""
        self._client = None

    @property
    def name(self) -> str:
        return ENDPOINT_PREFIX + self._model + (f"@{self._shortened_to}" if self._shortened_to else "")

    @property
    def spec(self) -> str | None:
        # A spec holds no address or key. Reopening by spec without them would send texts to another service.
        return None if self._base_url or self._api_key or self._shortened_to else self.name

    @property
    def dimensions(self) -> int:
        """Return the width of a vector. Before the first reply, finding it out costs one request."""
        return self._width or int(self.embed(["width"]).shape[1])

    def split(self, text: str) -> list[str]:
        return split_windows(text, _WINDOW_TOKENS)

    def embed(self, texts: Sequence[str], *, query: bool = False) -> NDArray[np.float32]:
        if not texts:
            return np.empty((0, self.dimensions), dtype=np.float32)
        inputs, size = [text or " " for text in texts], self._batch_size  # The API refuses an empty string.
        return np.concatenate([self._request(inputs[start : start + size]) for start in range(0, len(inputs), size)])

    def __repr__(self) -> str:
        return f"EndpointEmbedder({self._model!r}, api_key={'***' if self._api_key else None})"

    def _request(self, texts: list[str]) -> NDArray[np.float32]:
        from openai import OpenAIError

        client = self._connect()
        options: dict[str, Any] = {"dimensions": self._shortened_to} if self._shortened_to else {}
        try:
            # Floats, because not every compatible server knows the SDK's default of base64.
            reply = client.embeddings.create(model=self._model, input=texts, encoding_format="float", **options)
            rows = {item.index: item.embedding for item in reply.data}
            vectors = np.array([rows[index] for index in range(len(texts))], dtype=np.float32)
        except OpenAIError as error:
            reason = " ".join(str(error).replace(client.api_key, "***").split())[:_MAX_ERROR_LENGTH]
            raise ModelError(f"The endpoint at {client.base_url.host} failed for {self.name!r}: {reason}") from error
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ModelError(f"The endpoint's reply for {self.name!r} is not one vector for each text.") from error
        if vectors.ndim != 2 or not vectors.size or self._width not in (None, vectors.shape[1]):
            raise ModelError(f"The endpoint's vectors for {self.name!r} have an unexpected shape, {vectors.shape}.")
        self._width = vectors.shape[1]
        return vectors

    def _connect(self) -> "OpenAI":
        from openai import OpenAI

        with self._lock:
            if self._client is None:
                if not (options := connection_options("openai", self._base_url, self._api_key)):
                    raise ModelError(f"{self.name!r} needs OPENAI_API_KEY, or OPENAI_BASE_URL for another server.")
                self._client = OpenAI(**options, timeout=self._timeout, max_retries=self._retries)
            return self._client


def _check_count(option: str, value: object, *, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or value < least:
        raise InvalidInput(f"{option} must be a whole number of at least {least}, not {value!r}.")
