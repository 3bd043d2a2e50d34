"""`@memory.agent` and `memory.llm`: recall before a function runs, prompt a model in it, and save a trace after."""
