"""The keyword search on more postings than its budget. Records are numbered from 1 in the order of writing."""

import math

import pytest

from reverie._store import keywords
from reverie._text.terms import terms

RECORDS = 300
EVERY = {"apple": 1, "birch": 2, "cedar": 15, "daisy": 100}


@pytest.fixture(autouse=True)
def small_budget(monkeypatch):
    monkeypatch.setattr(keywords, "POSTINGS_BUDGET", 40)


@pytest.fixture
def memory(open_memory):
    """Records of one length. Each has the words whose number in EVERY divides its own."""
    memory = open_memory()
    notes = [
        {
            "text": " ".join(word if seq % step == 0 else f"un{word}" for word, step in EVERY.items()),
            "scope": f"/{(seq - 1) // 100}/{(seq - 1) // 10}",
        }
        for seq in range(1, RECORDS + 1)
    ]
    memory.remember_many(notes, kind="message")
    return memory


@pytest.fixture
def best(searching):
    def best(question, count, **selection):
        with searching(**selection) as search:
            counts = keywords.frequencies(search.tx, search.dataset, terms(question))
            weights = {term: math.log(1 + RECORDS / having) for term, having in counts.items()}
            return keywords.best_matches(search, weights, counts, count)

    return best


def test_records_with_the_rarest_terms_come_first(best):
    assert best("apple birch cedar daisy", 5) == [300, 200, 100, 285, 270]


def test_a_term_that_is_over_the_budget_gives_its_newest_records(best):
    assert best("apple", 3) == [300, 299, 298]


def test_a_common_term_fills_the_places_that_a_rare_one_leaves(best):
    assert best("daisy birch", 5) == [300, 200, 100, 298, 296]


def test_a_narrow_filter_agrees_with_brute_force(best):
    assert best("apple birch cedar", 10, scope="/0/1") == [15, 20, 18, 16, 14, 12, 19, 17, 13, 11]


def test_a_broad_filter_finds_records_older_than_the_budget_reaches(best):
    assert best("birch", 3, scope="/0") == [100, 98, 96]


@pytest.mark.parametrize(("question", "scope"), [("apple birch", "/nowhere"), ("daisy", "/0/0"), ("elm", "/")])
def test_no_selected_match_gives_nothing(best, question, scope):
    assert best(question, 5, scope=scope) == []


def test_erasure_takes_postings_and_their_counts(memory, best, searching):
    memory.forget(scope="/2")
    assert best("daisy apple", 3) == [200, 100, 199]
    with searching() as search:
        assert list(keywords.frequencies(search.tx, search.dataset, terms("daisy")).values()) == [2]
