"""What holds for any embedder: windows, checked results and translated failures."""

import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reverie._models.embedder.protocol import (
    assumed_tokens,
    check_embedder,
    embed_documents,
    embed_query,
    spec_of,
    split_windows,
)
from reverie.embedders import DEFAULT_EMBEDDER, HashEmbedder, load_embedder
from reverie.errors import InvalidInput, ModelError


class Own:
    name = "own"
    dimensions = 2
    spec = "hash"

    def __init__(self, answer):
        self.answer = answer

    def embed(self, texts, *, query=False):
        return self.answer(texts)


@pytest.mark.parametrize("size", [1.0, 1e-30, 1e30])
def test_rows_have_unit_length_and_zero_rows_stay_zero(size):
    first, second = embed_documents(Own(lambda texts: [[3 * size, 4 * size], [0, 0]]), ["a", "b"])
    assert first.dtype == np.float32
    np.testing.assert_allclose(first, [[0.6, 0.8]], rtol=1e-6)
    assert second.tolist() == [[0, 0]]


@pytest.mark.parametrize("answer", [None, "text", [1, 2], [[1, 2, 3]], [[1, 2], [3, 4]], [[np.nan, 1]], [[np.inf, 1]]])
def test_an_unusable_answer_is_a_model_error(answer):
    with pytest.raises(ModelError, match="own"):
        embed_documents(Own(lambda texts: answer), ["a"])
    with pytest.raises(ModelError, match="own"):
        embed_query(Own(lambda texts: answer), "a")


def test_a_failure_keeps_its_cause():
    with pytest.raises(ModelError) as caught:
        embed_query(Own(lambda texts: 1 / 0), "a")
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


def test_no_texts_need_no_call():
    assert embed_documents(Own(lambda texts: 1 / 0), []) == []


def test_a_split_that_loses_the_text_is_a_model_error():
    embedder = Own(lambda texts: np.ones((len(texts), 2)))
    embedder.split = lambda text: []
    with pytest.raises(ModelError, match="split"):
        embed_documents(embedder, ["a"])


def test_a_long_question_is_one_vector_that_includes_its_end():
    embedder = HashEmbedder()
    vector = embed_query(embedder, "filler " * 120 + "zebra")
    assert np.linalg.norm(vector) == pytest.approx(1)
    assert vector @ embed_query(embedder, "zebra") > 0.25


@given(st.lists(st.sampled_from(["word", " ", ". ", "\n", "漢", "。", "📦", "x" * 40, " " * 90])), st.integers(2, 40))
@settings(derandomize=True, deadline=None)
def test_windows_fit_and_leave_nothing_out(pieces, limit):
    text = "".join(piece if piece.isspace() else chr(0x5000 + at) + piece for at, piece in enumerate(pieces))
    windows = split_windows(text, limit)
    assert windows
    assert all(assumed_tokens(window) <= limit and window in text for window in windows)
    assert set("".join(text.split())) <= set("".join(windows))


def test_windows_overlap_and_end_with_a_sentence():
    sentences = [f"This is sentence number {number}." for number in range(200)]
    windows = split_windows(" ".join(sentences), 250)
    assert all(window.rstrip().endswith(".") for window in windows)
    assert windows[1].partition(".")[0] in windows[0]


@pytest.mark.parametrize("unit", ["Some words. ", "x", "漢", " ", "."])
def test_splitting_a_million_characters_reads_each_a_bounded_number_of_times(unit):
    text = unit * (1_000_000 // len(unit))
    lengths = []
    split_windows(text, 250, lambda part: lengths.append(len(part)) or assumed_tokens(part))
    assert sum(lengths) < 15 * len(text)


@pytest.mark.parametrize("candidate", [None, "default", 3, object(), Own, lambda texts: texts])
def test_something_else_is_refused_as_an_embedder(candidate):
    with pytest.raises(InvalidInput):
        check_embedder(candidate)


def test_checking_does_not_read_lazy_dimensions():
    class Lazy(Own):
        dimensions = property(lambda self: 1 / 0)

    check_embedder(Lazy(None))


@pytest.mark.parametrize("spec", ["default", "multilingual", "hash", "openai:nomic-embed-text:latest", "some/model"])
def test_a_spec_loads_the_same_embedder_again(spec):
    embedder = load_embedder(spec)
    assert load_embedder(spec_of(embedder)).name == embedder.name


def test_an_alias_is_stored_as_the_model_that_it_stands_for():
    assert spec_of(load_embedder("default")) == DEFAULT_EMBEDDER


def test_what_no_spec_would_bring_back_has_none():
    class Changed(HashEmbedder):
        pass

    for embedder in (Own(None), Changed(), HashEmbedder(64), HashEmbedder(name="other")):
        assert spec_of(embedder) is None


@pytest.mark.parametrize("spec", ["", " ", "defualt", "openai:", "openai:http://localhost/v1", "a/b/c", "a\0", None, 3])
def test_a_malformed_spec_is_refused(spec):
    with pytest.raises(InvalidInput):
        load_embedder(spec)


def test_hashed_texts_are_near_only_if_they_share_words():
    cat, kitten, tax, tokyo, in_tokyo = HashEmbedder().embed(
        ["The cat sat on the mat", "the CAT sat down", "Quarterly tax filing deadline", "東京", "東京に住む"]
    )
    assert cat @ kitten > 0.5
    assert tokyo @ in_tokyo > 0.5
    assert abs(cat @ tax) < 0.15
    assert np.count_nonzero(cat) == 384


def test_hashed_vectors_are_the_same_in_another_process():
    code = "from reverie.embedders import *; print(HashEmbedder().embed(['one two three'])[0].tobytes().hex())"
    output = subprocess.check_output([sys.executable, "-c", code], env={**os.environ, "PYTHONHASHSEED": "7"}, text=True)
    assert output.strip() == HashEmbedder().embed(["one two three"])[0].tobytes().hex()
