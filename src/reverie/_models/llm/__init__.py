"""LLMs: the interface, the OpenAI and Anthropic clients, the built-in prompts and the parsing of replies."""
