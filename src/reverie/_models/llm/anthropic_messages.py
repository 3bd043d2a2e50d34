"""Anthropic's Messages API."""

import os
from functools import cached_property
from typing import TYPE_CHECKING, Any

from reverie._models.llm.protocol import LLMUnavailable, Prompt, Reply, UnusableReply
from reverie._models.llm.providers import NO_KEY, Provider
from reverie._models.provider_keys import environment_key

if TYPE_CHECKING:
    from anthropic import Anthropic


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
