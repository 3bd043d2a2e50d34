"""The models that Reverie calls, locally or over HTTP: embedders, the reranker, the entailment model and LLMs."""
