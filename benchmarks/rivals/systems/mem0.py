"""mem0 on its embedded Qdrant, with hybrid search: vectors, and BM25 over spaCy's lemmas.

Records that are loaded without the LLM get no entities, so that part of its search has nothing to add.
"""

from pathlib import Path

from fastembed import SparseTextEmbedding
from mem0 import Memory
from mem0.embeddings.base import EmbeddingBase
from mem0.utils.spacy_models import get_nlp_full, get_nlp_lemma
from mem0.vector_stores.qdrant import Qdrant
from spacy.lang.en import STOP_WORDS

from benchmarks.rivals import client
from benchmarks.rivals.systems import DIMENSIONS, LLM, TOP

USER = "user"
BATCH = 500


class Served(EmbeddingBase):
    def embed(self, text: str, memory_action: str | None = None) -> list[float]:
        return client.vectors([text])[0]

    def embed_batch(self, texts: list[str], memory_action: str = "add") -> list[list[float]]:
        return client.vectors(texts)


class System:
    def __init__(self, folder: Path) -> None:
        # mem0 would carry on without them, with a warning and a worse score.
        if not (get_nlp_full() and get_nlp_lemma()):
            raise RuntimeError("mem0 could not load spaCy's en_core_web_sm.")
        # The only file that this model would download is a list of stop words. mem0 has dropped spaCy's by then.
        bm25 = SparseTextEmbedding("Qdrant/bm25", specific_model_path=str(folder), stopwords=STOP_WORDS)
        Qdrant._get_bm25_encoder = lambda _: bm25
        store = {"path": str(folder / "qdrant"), "on_disk": True, "embedding_model_dims": DIMENSIONS}
        self._memory = Memory.from_config(
            {
                "vector_store": {"provider": "qdrant", "config": store},
                "llm": {"provider": "openai", "config": {"model": LLM, "openai_base_url": client.URL}},
                "history_db_path": str(folder / "history.db"),
            }
        )
        self._memory.embedding_model = Served()
        self.searches = {"hybrid": self._search}

    def load(self, notes: list[dict]) -> None:
        for start in range(0, len(notes), BATCH):
            messages = [{"role": "user", "content": note["text"]} for note in notes[start : start + BATCH]]
            self._memory.add(messages, user_id=USER, infer=False)

    def write(self, text: str) -> None:
        self._memory.add(text, user_id=USER)

    def _search(self, question: dict) -> list[str]:
        found = self._memory.search(question["text"], filters={"user_id": USER}, top_k=TOP)
        return [result["memory"] for result in found["results"]]

    def close(self) -> None:
        self._memory.vector_store.client.close()
        self._memory.close()
