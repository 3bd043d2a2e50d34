"""The vector search on more vectors than it scores. Records are numbered from 1 in the order of writing."""

import numpy as np
import pytest

from reverie import ReverieWarning
from reverie._store.sqlite import vectors

DIMENSIONS, RECORDS = 256, 600


def unit(matrix):
    return (matrix / np.linalg.norm(matrix, axis=-1, keepdims=True)).astype(np.float32)


def cone(count):
    """Vectors as real models give them: all on one side of zero, and varying in few directions."""
    rng = np.random.default_rng(0)
    topics = unit(rng.normal(size=(count, 12)) @ rng.normal(size=(12, DIMENSIONS)))
    return unit(2 * unit(rng.normal(size=DIMENSIONS)) + topics + 0.3 * unit(rng.normal(size=(count, DIMENSIONS))))


VECTORS = cone(2_000)
QUERIES = VECTORS[-20:]


class Numbered:
    """A text is row numbers in VECTORS, one for each window."""

    name, dimensions, failing = "numbered", DIMENSIONS, False

    def split(self, text):
        return text.split()

    def embed(self, texts, *, query=False):
        if self.failing:
            raise OSError("the model is away")
        return VECTORS[[int(text) for text in texts]]


@pytest.fixture(autouse=True)
def short_shortlist(monkeypatch):
    monkeypatch.setattr(vectors, "RESCORED", 100)
    monkeypatch.setattr(vectors, "_BIT_BLOCK", 256)


@pytest.fixture
def embedder():
    return Numbered()


@pytest.fixture
def memory(open_memory, embedder):
    memory = open_memory(embedder=embedder)
    notes = [{"text": str(n), "scope": f"/{n % 2}/{n % 50}", "source": str(n + 1)} for n in range(RECORDS)]
    memory.remember_many(notes, kind="message")
    return memory


@pytest.fixture
def nearest(searching):
    def nearest(query, count=10, **selection):
        with searching(**selection) as search:
            return search.tx.backend.vectors.nearest(search, query, count)

    return nearest


@pytest.mark.parametrize(
    ("scope", "rows"), [("/", range(RECORDS)), ("/1", range(1, RECORDS, 2)), ("/1/7", range(7, RECORDS, 50))]
)
def test_agrees_with_brute_force_under_a_filter(nearest, scope, rows):
    rows, kept = np.array(rows), 0
    for query in QUERIES:
        found = nearest(query, scope=scope)
        assert len(set(found)) == 10
        assert set(found) <= set(rows + 1)
        kept += len(set(found) & set(rows[np.argsort(-VECTORS[rows] @ query)[:10]] + 1))
    assert kept >= 0.98 * 10 * len(QUERIES)


def test_a_filter_that_selects_few_or_none_returns_just_those(nearest):
    assert nearest(QUERIES[0], source="5") == [5]
    assert nearest(QUERIES[0], scope="/nowhere") == []


def test_a_record_is_as_similar_as_its_best_window(memory, nearest, searching):
    memory.remember("700 701 702", kind="message")
    assert nearest(VECTORS[702])[0] == RECORDS + 1
    with searching() as search:
        found = search.tx.backend.vectors.similarities(search, VECTORS[702], np.array([RECORDS + 1, 10**6, 3, 3]))
    third = VECTORS[2] @ VECTORS[702]
    np.testing.assert_allclose(found, [1, np.nan, third, third], atol=0.002)


def test_a_text_with_more_windows_than_the_shortlist_leaves_room_for_others(memory, nearest):
    memory.remember("700 " * 400, kind="message")
    found = nearest(VECTORS[700])
    assert found[0] == RECORDS + 1
    assert len(set(found)) == 10


def test_an_erased_record_is_not_found_in_an_older_copy(memory, nearest):
    assert nearest(VECTORS[4])[0] == 5
    memory.forget(source="5")
    assert 5 not in nearest(VECTORS[4])
    memory.forget(scope="/0")
    assert [seq % 2 for seq in nearest(VECTORS[4])] == [0] * 10


def test_a_vector_that_is_filled_in_late_is_found(memory, embedder, nearest):
    embedder.failing = True
    with pytest.warns(ReverieWarning):
        memory.remember("700", kind="message")
    embedder.failing = False
    memory.remember("701", kind="message")
    assert RECORDS + 1 not in nearest(VECTORS[700])
    memory.flush()
    assert nearest(VECTORS[700])[0] == RECORDS + 1
    assert nearest(VECTORS[701])[0] == RECORDS + 2


@pytest.mark.parametrize("added", [1, 2 * RECORDS], ids=["into spare room", "outgrowing the copy"])
def test_catching_up_reads_only_the_new_vectors(memory, nearest, monkeypatch, added):
    nearest(QUERIES[0])
    memory.remember_many([str(RECORDS + n) for n in range(added)], kind="message")
    read, unseen = [], vectors._unseen

    def watched(*arguments):
        for seqs, rows in unseen(*arguments):
            read.extend(seqs)
            yield seqs, rows

    monkeypatch.setattr(vectors, "_unseen", watched)
    assert nearest(VECTORS[RECORDS])[0] == RECORDS + 1
    assert nearest(VECTORS[0])[0] == 1
    assert read == list(range(RECORDS + 1, RECORDS + 1 + added))


def test_a_zero_vector_is_stored_as_zero():
    rows = vectors.quantise(np.zeros((1, 3), np.float32))
    assert rows["scale"] == 0
    assert not rows["values"].any()
