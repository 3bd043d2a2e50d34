"""The real cross-encoder, downloaded on the first run, and the checks on any other."""

from types import SimpleNamespace

import numpy as np
import pytest

from reverie._models.onnx import download
from reverie._models.reranker import DEFAULT_RERANKER, LocalReranker, check_reranker, rerank
from reverie.errors import InvalidInput, ModelError

QUESTION = "How many people live in Berlin?"
TEXTS = [
    "Berlin had a population of 3,520,031 registered inhabitants in an area of 891.82 square kilometers.",
    "Berlin is well known for its museums.",
]
PUBLISHED = [8.607, -4.320]


def test_the_default_model_gives_its_published_scores():
    scores = LocalReranker().score(QUESTION, TEXTS)
    assert scores.dtype == np.float32
    assert scores == pytest.approx(PUBLISHED, abs=0.25)


def test_a_downloaded_model_is_prepared_by_name_or_folder_with_no_network(tmp_path, monkeypatch):
    folder = download.fetch(DEFAULT_RERANKER, "reranker")
    monkeypatch.setenv("REVERIE_MODEL_CACHE", str(tmp_path))
    monkeypatch.delattr(download, "_download")
    for model in (DEFAULT_RERANKER, folder):
        assert rerank(LocalReranker(model), QUESTION, TEXTS) == pytest.approx(PUBLISHED, abs=0.25)


def test_a_score_does_not_depend_on_the_other_texts_however_odd():
    scores = rerank(LocalReranker(), QUESTION, ["", "word " * 200_000, "Łódź 📦", TEXTS[0]])
    assert scores[-1] == rerank(LocalReranker(), QUESTION, TEXTS[:1])[0] == scores.max()


def test_no_texts_need_no_model():
    assert LocalReranker("nobody/nothing").score(QUESTION, []).shape == (0,)


def test_an_embedding_model_is_refused():
    with pytest.raises(ModelError, match="not a reranker"):
        rerank(LocalReranker("sentence-transformers/all-MiniLM-L6-v2"), QUESTION, TEXTS)


def test_a_bad_name_is_refused():
    with pytest.raises(InvalidInput, match="names no reranker"):
        LocalReranker("best")


@pytest.mark.parametrize("candidate", [object(), LocalReranker, SimpleNamespace(name=" ", score=print)])
def test_an_object_that_is_no_reranker_is_refused(candidate):
    with pytest.raises(InvalidInput, match="reranker"):
        check_reranker(candidate)


@pytest.mark.parametrize("answer", [[1.0], [[1.0], [2.0]], [1.0, float("nan")], None, "high"])
def test_an_unusable_answer_is_a_model_error(answer):
    with pytest.raises(ModelError, match="'mine'"):
        rerank(SimpleNamespace(name="mine", score=lambda *_: answer), QUESTION, TEXTS)


def test_a_failure_keeps_its_cause():
    with pytest.raises(ModelError) as caught:
        rerank(SimpleNamespace(name="mine", score=lambda *_: 1 / 0), QUESTION, TEXTS)
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
