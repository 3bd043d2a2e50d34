import subprocess
import sys

import numpy as np
import pytest

from reverie._models.embedder.protocol import spec_of
from reverie.embedders import CachedEmbedder, HashEmbedder
from reverie.errors import ModelError


class Recording(HashEmbedder):
    def __init__(self, name=None):
        super().__init__(name=name)
        self.seen = []

    def embed(self, texts, *, query=False):
        self.seen += texts
        return super().embed(texts)


def test_each_text_is_embedded_once(tmp_path):
    inner, path = Recording(), tmp_path / "new" / "cache.db"
    CachedEmbedder(inner, path).embed(["a", "b", "a"])
    vectors = CachedEmbedder(inner, path).embed(["c", "b", "a"])
    assert inner.seen == ["a", "b", "c"]
    np.testing.assert_array_equal(vectors, HashEmbedder().embed(["c", "b", "a"]))


def test_models_questions_and_documents_are_kept_apart(tmp_path):
    first, second = Recording("first"), Recording("second")
    for inner in (first, second):
        CachedEmbedder(inner, tmp_path / "cache.db").embed(["a"])
        CachedEmbedder(inner, tmp_path / "cache.db").embed(["a"], query=True)
    assert first.seen == second.seen == ["a", "a"]


def test_the_cache_stands_in_for_its_embedder(tmp_path):
    inner = HashEmbedder()
    inner.split = str.split
    cached = CachedEmbedder(inner, tmp_path / "cache.db")
    assert (cached.name, cached.dimensions, spec_of(cached), cached.split("a b")) == ("hash", 384, "hash", ["a", "b"])


def test_a_bad_answer_is_not_kept(tmp_path):
    broken = HashEmbedder()
    broken.embed = lambda texts, query: np.full((1, 384), np.nan)
    with pytest.raises(ModelError):
        CachedEmbedder(broken, tmp_path / "cache.db").embed(["a"])
    assert np.isfinite(CachedEmbedder(HashEmbedder(), tmp_path / "cache.db").embed(["a"])).all()


def test_a_file_that_is_no_cache_is_named(tmp_path):
    (path := tmp_path / "notes.txt").write_text("Not a database. " * 20)
    with pytest.raises(ModelError, match=r"notes\.txt"):
        CachedEmbedder(HashEmbedder(), path).embed(["a"])


def test_processes_fill_one_cache_together(tmp_path):
    code = """
import sys
from reverie.embedders import CachedEmbedder, HashEmbedder
for number in range(40):
    CachedEmbedder(HashEmbedder(), sys.argv[1]).embed([f"{sys.argv[2]} {number}", str(number)])
"""
    path = tmp_path / "cache.db"
    writers = [subprocess.Popen([sys.executable, "-c", code, path, label]) for label in "abc"]
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    inner = Recording()
    CachedEmbedder(inner, path).embed([f"{label} {number}" for label in "abc" for number in range(40)])
    assert inner.seen == []
