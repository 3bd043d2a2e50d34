"""The LLM clients that ship with Reverie, and the protocol for writing another."""

from reverie._models.llm.anthropic_messages import AnthropicLLM
from reverie._models.llm.openai_chat import OpenAILLM
from reverie._models.llm.protocol import LLM, LLMUnavailable, Prompt, Reply

__all__ = ["LLM", "AnthropicLLM", "LLMUnavailable", "OpenAILLM", "Prompt", "Reply"]
