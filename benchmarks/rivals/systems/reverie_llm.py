"""Reverie when it is given the LLM, which by default it is not."""

from benchmarks.rivals.systems import LLM, reverie


class System(reverie.System):
    llm = f"openai:{LLM}"
