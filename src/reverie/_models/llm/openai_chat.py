"""OpenAI's chat completions, and any server that speaks them."""

import os
from functools import cached_property
from typing import TYPE_CHECKING, Any

from reverie._models.llm.protocol import LLMUnavailable, Prompt, Reply, UnusableReply
from reverie._models.llm.providers import NO_KEY, Provider
from reverie._models.provider_keys import environment_key

if TYPE_CHECKING:
    from openai import OpenAI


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
