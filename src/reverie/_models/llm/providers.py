"""What the two providers' clients have in common: their options, and reading an HTTP failure.

OpenAI's chat completions, and any server that speaks them.

Anthropic's Messages API.

From what a caller or the environment names to an LLM, or to none.
"""

import math
import os
from collections.abc import Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, cast

from reverie._models.llm.protocol import LLM, LLMUnavailable, Prompt, Reply, SchemaRefused, UnusableReply
from reverie._models.provider_keys import environment_key
from reverie._types import forks
from reverie.errors import InvalidInput, MissingExtra, ModelError

if TYPE_CHECKING:
    from anthropic import Anthropic


if TYPE_CHECKING:
    from openai import OpenAI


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


class OpenAILLM(Provider):
    """`base_url` and `api_key` default to OPENAI_BASE_URL and OPENAI_API_KEY. That key goes nowhere else."""

    sdk = "openai"

    @cached_property
    def _client(self) -> "OpenAI":
        from openai import OpenAI

        base_url = self._base_url or os.environ.get("OPENAI_BASE_URL") or None
        api_key = self._api_key or environment_key(self.sdk, base_url)
        if not base_url and not api_key:
            raise LLMUnavailable(f"{self.name} needs OPENAI_API_KEY, or a base URL for another server")
        return OpenAI(base_url=base_url, api_key=api_key or NO_KEY, timeout=self._timeout, max_retries=0)

    def complete(self, prompt: Prompt) -> Reply:
        from openai import APIStatusError, OpenAIError

        # OpenAI's newer models refuse the old name, and many compatible servers ignore the new one.
        is_openai = self._client.base_url.host.endswith((".openai.com", ".azure.com"))
        options: dict[str, Any] = {"max_completion_tokens" if is_openai else "max_tokens": prompt.max_tokens}
        if self._sends_schema and prompt.schema:
            schema = {"name": prompt.task, "schema": prompt.schema, "strict": True}
            options["response_format"] = {"type": "json_schema", "json_schema": schema}
        system: list[Any] = [{"role": "system", "content": prompt.system}] if prompt.system else []
        try:
            reply = self._client.chat.completions.create(
                model=self._model,
                messages=[*system, {"role": "user", "content": prompt.user}],
                **options,
            )
            # A gateway may send its status before it knows that the model behind it has failed.
            if getattr(reply, "error", None) and not reply.choices:
                raise LLMUnavailable(f"{self.name} answered with an error")
            counts = (getattr(reply.usage, name, None) for name in ("prompt_tokens", "completion_tokens"))
            return Reply(reply.choices[0].message.content or "", *counts)
        except APIStatusError as error:
            raise self._refusal(error.status_code, error.response.headers, str(error)) from error
        except OpenAIError as error:
            raise LLMUnavailable(f"{self.name} did not answer ({type(error).__name__})") from error
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise UnusableReply(f"{self.name} did not reply with a chat completion") from error


class AnthropicLLM(Provider):
    """`base_url` and `api_key` default to ANTHROPIC_BASE_URL and ANTHROPIC_API_KEY. That key goes nowhere else."""

    sdk = "anthropic"

    @cached_property
    def _client(self) -> "Anthropic":
        from anthropic import Anthropic

        base_url = self._base_url or os.environ.get("ANTHROPIC_BASE_URL") or None
        api_key = self._api_key or environment_key(self.sdk, base_url)
        if not base_url and not api_key:
            raise LLMUnavailable(f"{self.name} needs ANTHROPIC_API_KEY, or a base URL for another server")
        return Anthropic(base_url=base_url, api_key=api_key or NO_KEY, timeout=self._timeout, max_retries=0)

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
            raise self._refusal(error.status_code, error.response.headers, str(error)) from error
        except AnthropicError as error:
            raise LLMUnavailable(f"{self.name} did not answer ({type(error).__name__})") from error
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise UnusableReply(f"{self.name} did not reply with a message") from error


_PROVIDERS = {provider.sdk: provider for provider in (OpenAILLM, AnthropicLLM)}


def load_llm(choice: object, base_url: str | None) -> LLM | None:
    """Only `choice` or REVERIE_LLM switches one on. A provider's key may be in the environment for other reasons."""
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
