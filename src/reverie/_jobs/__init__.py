"""Background jobs in which an LLM reviews records that are already stored."""
