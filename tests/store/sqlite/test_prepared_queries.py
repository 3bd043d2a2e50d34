"""A query that has run often goes to SQLite directly, and must answer exactly as it did through SQLAlchemy."""

import math

import pytest

from reverie import Memory
from reverie._store import backend
from reverie.testing import Clock, HashEmbedder

ODD = "it's 100% ?:name"
FILTERS = [
    {},
    {"scope": "/kitchen"},
    {"kinds": ["fact", "message"]},
    {"categories": [ODD, "other"]},
    {"where": {"label": ODD}},
    {"where": {"litres": {"$in": [1.5, "2", None]}, "new": {"$ne": True}}},
    {"where": {"litres": {"$gt": 1}}, "since": "2020-01-01", "before": "2040-01-01"},
    {"as_of": "2021-06-01"},
]


@pytest.fixture
def kettles(tmp_path):
    clock = Clock("2030-01-01")
    with Memory(tmp_path / "store.db", embedder=HashEmbedder(), clock=clock) as memory:
        metadata = {"label": ODD, "litres": 1.5}
        memory.remember("The kettle is blue.", key="colour", at="2021-01-01", pinned=True)
        memory.remember("The kettle is red.", key="colour", scope="/kitchen", categories=[ODD], metadata=metadata)
        memory.remember("Is the kettle on?", kind="message", thread="chat", speaker="Ana", verified=True)
        memory.remember("A spare kettle is on loan.", expires="2030-02-01")
        yield memory, clock


@pytest.mark.parametrize("filters", FILTERS, ids=str)
def test_both_ways_give_the_same_records(kettles, monkeypatch, filters):
    memory, _ = kettles
    answers = []
    for calls in (math.inf, 0):
        monkeypatch.setattr(backend, "WORTH_COMPILING", calls)
        found = list(memory.recall("kettle", depth="fast", **filters))
        assert found
        answers.append(repr([found, list(memory.list()), memory.get(found[0].id)]))  # A repr tells 1 from True.
    assert answers[0] == answers[1]


def test_a_compiled_query_still_follows_the_clock(kettles, monkeypatch):
    memory, clock = kettles
    monkeypatch.setattr(backend, "WORTH_COMPILING", 0)
    assert any("loan" in match.text for match in memory.recall("spare kettle"))
    clock.advance(days=60)
    assert not any("loan" in match.text for match in memory.recall("spare kettle"))
