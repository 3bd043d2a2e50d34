"""The models that Reverie calls, locally or over HTTP: embedders, the reranker, the judge and LLMs."""
