"""Memory at the boundary of an agent function: recall before it, the LLM inside it, a trace after it."""
