from types import SimpleNamespace

import numpy as np
import pytest

from reverie._models.embedder.providers import cosine_range, measure_range
from reverie.embedders import HashEmbedder, load_embedder
from reverie.errors import ModelError


def broken(name, dimensions):
    return SimpleNamespace(name=name, dimensions=dimensions, embed=lambda texts, query: 1 / 0)


def test_the_default_models_range_is_built_in_and_true():
    model = load_embedder("default")
    assert cosine_range(broken(model.name, model.dimensions)) == pytest.approx(measure_range(model), abs=0.01)


def test_an_embedder_of_words_alone_has_a_wide_range():
    unrelated, matching = cosine_range(HashEmbedder())
    assert abs(unrelated) < 0.05
    assert matching > 0.2


def test_a_range_is_measured_once_for_each_name_and_width():
    assert cosine_range(HashEmbedder(64, "once")) == cosine_range(broken("once", 64))
    with pytest.raises(ModelError):
        cosine_range(broken("once", 32))


@pytest.mark.parametrize("value", [0, 1])
def test_an_embedder_that_tells_nothing_apart_still_has_a_gap(value):
    flat = SimpleNamespace(name="flat", dimensions=4, embed=lambda texts, query: np.full((len(texts), 4), value))
    unrelated, matching = measure_range(flat)
    assert matching > unrelated
