"""LLM clients for OpenAI-compatible servers and for Anthropic, and choosing one from a handle's options."""

import math
import os
from collections.abc import Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, cast

from reverie._models.llm.protocol import LLM, LLMUnavailable, Prompt, Reply, SchemaRefused, UnusableReply
from reverie._models.provider_keys import connection_options
from reverie._types import forks
from reverie.errors import InvalidInput, MissingExtra, ModelError

if TYPE_CHECKING:
    from anthropic import Anthropic
    from openai import OpenAI

#: These HTTP statuses reject the prompt itself. Any other failure is treated as an outage.
_BAD_PROMPT_STATUSES = (400, 413, 422)
_ADVICE = {401: "; check the API key", 403: "; check the API key", 404: "; check the model's name and the base URL"}


class _Provider:
    """The base of the LLM clients, each of which wraps an official SDK."""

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
        forks.in_child(self, _Provider._drop_client)

    def _drop_client(self) -> None:
        """Drop the client in a forked child, which could otherwise read the replies to its parent's prompts."""
        vars(self).pop("_client", None)

    @property
    def name(self) -> str:
        return f"{self.sdk}:{self._model}"

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._model!r}, api_key={'***' if self._api_key else None})"

    def _client_options(self) -> dict[str, Any]:
        if not (options := connection_options(self.sdk, self._base_url, self._api_key)):
            raise LLMUnavailable(f"{self.name} needs {self.sdk.upper()}_API_KEY, or a base URL for another server")
        return options | {"timeout": self._timeout, "max_retries": 0}  # The SDK's own retries would not be counted.

    def _http_error(self, status: int, headers: Mapping[str, str], body: str) -> ModelError:
        """Return the error for an HTTP failure. It never includes `body`, in which a server may quote the prompt."""
        message = f"{self.name} answered with HTTP {status}{_ADVICE.get(status, '')}"
        if status not in _BAD_PROMPT_STATUSES:
            return LLMUnavailable(message, _parse_retry_after(headers.get("retry-after")))
        if self._sends_schema and any(word in body for word in ("response_format", "json_schema", "output_config")):
            self._sends_schema = False
            return SchemaRefused(f"{message}; it takes no schema, so later calls send none")
        return UnusableReply(message)


def _parse_retry_after(retry_after: str | None) -> float | None:
    """Return the seconds in a Retry-After header, which holds a number or a date. Return None if it is invalid."""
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


class OpenAILLM(_Provider):
    """An LLM at OpenAI or any compatible server. `timeout` is in seconds.

    `base_url` and `api_key` default to OPENAI_BASE_URL and OPENAI_API_KEY. That key is never sent to another server.
    """

    sdk = "openai"

    @cached_property
    def _client(self) -> "OpenAI":
        from openai import OpenAI

        return OpenAI(**self._client_options())

    def complete(self, prompt: Prompt) -> Reply:
        from openai import APIStatusError, OpenAIError

        # OpenAI's newer models refuse `max_tokens`, and many compatible servers ignore `max_completion_tokens`.
        is_openai = self._client.base_url.host.endswith((".openai.com", ".azure.com"))
        options: dict[str, Any] = {"max_completion_tokens" if is_openai else "max_tokens": prompt.max_tokens}
        if self._sends_schema and prompt.schema:
            schema = {"name": prompt.task, "schema": prompt.schema, "strict": True}
            options["response_format"] = {"type": "json_schema", "json_schema": schema}
        system = [{"role": "system", "content": prompt.system}] if prompt.system else []
        messages: list[Any] = [*system, {"role": "user", "content": prompt.user}]
        try:
            reply = self._client.chat.completions.create(model=self._model, messages=messages, **options)
            # A gateway may send its status before it knows that the model behind it has failed.
            if getattr(reply, "error", None) and not reply.choices:
                raise LLMUnavailable(f"{self.name} answered with an error")
            counts = (getattr(reply.usage, name, None) for name in ("prompt_tokens", "completion_tokens"))
            return Reply(reply.choices[0].message.content or "", *counts)
        except APIStatusError as error:
            raise self._http_error(error.status_code, error.response.headers, str(error)) from error
        except OpenAIError as error:
            raise LLMUnavailable(f"{self.name} did not answer ({type(error).__name__})") from error
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise UnusableReply(f"{self.name} did not reply with a chat completion") from error


class AnthropicLLM(_Provider):
    """An LLM behind Anthropic's Messages API. `timeout` is in seconds.

    `base_url` and `api_key` default to ANTHROPIC_BASE_URL and ANTHROPIC_API_KEY. That key is never sent elsewhere.
    """

    sdk = "anthropic"

    @cached_property
    def _client(self) -> "Anthropic":
        from anthropic import Anthropic

        return Anthropic(**self._client_options())

    def complete(self, prompt: Prompt) -> Reply:
        from anthropic import AnthropicError, APIStatusError

        options: dict[str, Any] = {"system": prompt.system} if prompt.system else {}
        if self._sends_schema and prompt.schema:
            options["output_config"] = {"format": {"type": "json_schema", "schema": prompt.schema}}
        try:
            reply = self._client.messages.create(
                model=self._model,
                messages=[{"role": "user", "content": prompt.user}],
                max_tokens=prompt.max_tokens,
                **options,
            )
            counts = (getattr(reply.usage, name, None) for name in ("input_tokens", "output_tokens"))
            return Reply("".join(block.text for block in reply.content if block.type == "text"), *counts)
        except APIStatusError as error:
            raise self._http_error(error.status_code, error.response.headers, str(error)) from error
        except AnthropicError as error:
            raise LLMUnavailable(f"{self.name} did not answer ({type(error).__name__})") from error
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise UnusableReply(f"{self.name} did not reply with a message") from error


_PROVIDERS = {provider.sdk: provider for provider in (OpenAILLM, AnthropicLLM)}


def load_llm(choice: object, base_url: str | None) -> LLM | None:
    """Return the LLM that `choice` or REVERIE_LLM names, or None. An API key in the environment does not enable one."""
    if choice is None:
        choice = os.environ.get("REVERIE_LLM") or False
    if choice is False or choice == "off":
        return None
    if isinstance(choice, str):
        provider, _, model = choice.partition(":")
        if provider not in _PROVIDERS:
            raise InvalidInput("llm must be 'openai:MODEL' or 'anthropic:MODEL'; any compatible server is 'openai:'")
        return _PROVIDERS[provider](model, base_url=base_url or os.environ.get("REVERIE_LLM_URL") or None)
    if not isinstance(getattr(choice, "name", None), str) or not callable(getattr(choice, "complete", None)):
        raise InvalidInput(f"llm must be a name, or have `name` and `complete(prompt)`; got {type(choice).__name__}")
    if base_url is not None:
        raise InvalidInput("llm_url goes with an LLM's name; an object has its own address")
    return cast(LLM, choice)
