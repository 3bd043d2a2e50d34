"""A version that is dated ahead waits for its date."""

import pytest

from reverie import Conflict
from reverie.testing import HashEmbedder


def price(amount):
    return f"The day ticket costs {amount} euros."


def answers(memory, **options):
    return [(match.text, match.status) for match in memory.recall("What does the day ticket cost?", **options)]


@pytest.fixture(params=["price", None])
def key(request):
    return request.param


@pytest.fixture
def ahead(memory, key):
    memory.remember(price(10), key=key, at="2030-01-01")
    memory.remember(price(20), key=key, at="2033-01-01")
    return memory.remember(price(30), key=key, at="2035-01-01").id


def test_todays_value_answers_until_the_next_one_starts(memory, clock, key, ahead):
    assert answers(memory) == [(record.text, record.status) for record in memory.list()] == [(price(10), "current")]
    assert not key or memory.get(key=key).text == price(10)
    assert [record.id for record in memory.list(status="scheduled")] == [ahead]
    assert [text for text, _ in answers(memory, as_of="2036-01-01")] == [price(30)]
    assert memory.stats().current == 1
    for year, amount in ((2034, 20), (2035, 30)):
        clock.set(f"{year}-01-01")
        assert answers(memory) == [(price(amount), "current")]


def test_a_new_value_for_today_leaves_the_plan_alone(memory, clock, key, ahead):
    memory.remember(price(12), key=key)
    assert answers(memory) == [(price(12), "current")]
    clock.set("2036-01-01")
    assert answers(memory) == [(price(30), "current")]


def test_a_corrected_plan_still_waits(memory, ahead):
    memory.update(ahead, price(31))
    assert answers(memory) == [(price(10), "current")]


@pytest.mark.parametrize("at", ["2030-01-01", None])
def test_todays_value_may_arrive_second(memory, clock, key, at):
    memory.remember(price(30), key=key, at="2035-01-01")
    assert answers(memory) == [(price(30), "current")]
    memory.remember(price(10), key=key, at=at)
    assert answers(memory) == [(price(10), "current")]
    clock.set("2036-01-01")
    assert answers(memory) == [(price(30), "current")]


def test_restore_drops_the_plan(memory, clock):
    today = memory.remember(price(10), key="price")
    memory.remember(price(30), key="price", at="2035-01-01")
    with pytest.raises(Conflict, match="starts on 2035"):
        memory.update(today.id, price(11))
    memory.restore(today.id)
    clock.set("2036-01-01")
    assert answers(memory) == [(price(10), "current")]


def test_it_still_waits_after_export_and_load(memory, clock, ahead, opener, new_url, tmp_path):
    memory.export(tmp_path / "all.jsonl")
    with opener(new_url(), embedder=HashEmbedder(), clock=clock) as other:
        other.load(tmp_path / "all.jsonl")
        assert answers(other) == [(price(10), "current")]
