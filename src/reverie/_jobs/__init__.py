"""LLM work on records that are already stored: leasing it, asking, checking the reply and applying it."""
