"""The real judge, downloaded on the first run, and how its adapter is tied to its base model."""

import shutil
from dataclasses import replace

import pytest

from reverie._models import judge
from reverie._models.judge import Judge, Pair
from reverie._models.onnx import download
from reverie._models.reranker import DEFAULT_RERANKER
from reverie.errors import ModelError

OLDER = "The hall seats 80 people."
UPDATE = Pair(OLDER, "The hall now seats 120 people.")


def test_each_kind_of_pair_gets_its_own_probability():
    pairs = [
        UPDATE,
        Pair(OLDER, "There is seating for 80 people in the hall."),
        Pair(OLDER, "The chapel seats 120 people."),
        Pair("Der Saal hat 80 Plätze.", "Der Saal hat jetzt 120 Plätze."),
    ]
    probabilities = Judge().probabilities(pairs)
    assert probabilities.argmax(axis=1).tolist() == [0, 1, 2, 3]
    assert probabilities.sum(axis=1) == pytest.approx(1, abs=1e-4)
    assert list(map(Judge().verdicts(pairs).get, pairs)) == ["replaces", "repeats", "coexists", "unreadable"]


def test_a_result_does_not_depend_on_the_other_pairs_however_odd():
    odd = [Pair("", ""), Pair("word " * 5_000, "Łódź 📦 " * 500), Pair("[SEP]", "[CLS] [MASK]")]
    assert Judge().probabilities([*odd, UPDATE])[-1].tolist() == Judge().probabilities([UPDATE])[0].tolist()


def test_new_weights_are_prepared_in_a_folder_of_their_own(tmp_path):
    source = replace(download.locate(judge.settings().base, "judge"), adapter=download.Adapter(judge.ADAPTER, ""))
    copy = shutil.copy(judge.ADAPTER, tmp_path / "adapter.safetensors")
    retrained = replace(source, adapter=download.Adapter(copy, ""))
    assert download.prepared_folder(retrained, "judge") == download.prepared_folder(source, "judge")
    copy.write_bytes(copy.read_bytes() + b"\0")
    assert download.prepared_folder(retrained, "judge") != download.prepared_folder(source, "judge")


def test_the_base_model_can_come_from_a_folder(monkeypatch, tmp_path):
    expected = Judge().probabilities([UPDATE])
    monkeypatch.setenv("REVERIE_JUDGE", str(download.fetch(judge.settings().base, "judge")))
    monkeypatch.setenv("REVERIE_MODEL_CACHE", str(tmp_path))
    assert Judge().probabilities([UPDATE]) == pytest.approx(expected, abs=0.01)


def test_another_base_model_is_refused(monkeypatch):
    monkeypatch.setenv("REVERIE_JUDGE", str(download.fetch(DEFAULT_RERANKER, "reranker")))
    with pytest.raises(ModelError, match="not those that the judge was trained on"):
        Judge().probabilities([UPDATE])
