"""Saying the same thing twice."""

from datetime import timedelta

import pytest

TEXT = "The café roasts on Thursdays."


@pytest.mark.parametrize("kind", ["fact", "decision", "lesson"])
@pytest.mark.parametrize("again", [TEXT, f"  {TEXT}\n", TEXT.replace("é", "e\u0301")])
def test_an_exact_repeat_returns_the_existing_record(memory, kind, again):
    first = memory.remember(TEXT, kind=kind)
    second = memory.remember(again, kind=kind)

    assert (second.id, second.outcome, [record.id for record in second.related]) == (first.id, "duplicate", [first.id])
    assert [record.text for record in memory.list(status="all")] == [TEXT]


@pytest.mark.parametrize("kind", ["message", "passage", "trace", "episode", "procedure", "summary"])
def test_other_kinds_are_kept_as_they_came(memory, kind):
    assert [memory.remember(TEXT, kind=kind).outcome for _ in range(2)] == ["added", "added"]


@pytest.mark.parametrize(
    "place", [{"dataset": "other"}, {"scope": "/a"}, {"key": "k"}, {"session": "s"}, {"private": True}], ids=str
)
def test_the_same_text_in_another_place_is_no_repeat(memory, place):
    first = memory.remember(TEXT)
    elsewhere = memory.remember(TEXT, **place)
    assert elsewhere.id != first.id
    assert memory.remember(TEXT, **place).id == elsewhere.id


def test_going_back_to_an_earlier_text_is_a_third_version(memory):
    ids = [memory.remember(text, key="roast").id for text in ("Light", "Dark", "Light")]
    assert len(set(ids)) == 3
    assert [record.id for record in memory.history(ids[0])] == ids


def test_only_a_current_record_can_be_repeated(memory, clock):
    first = memory.remember(TEXT, expires=timedelta(days=1))
    clock.advance(days=1)
    second = memory.remember(TEXT)
    assert second.id != first.id
    assert (memory.get(first.id).status, memory.get(second.id).status) == ("expired", "current")


def test_a_repeat_extends_the_expiry_and_never_shortens_it(memory, clock):
    saved = memory.remember(TEXT, expires=timedelta(days=2))
    for days in (9, 4):
        memory.remember(TEXT, expires=timedelta(days=days))
    assert memory.get(saved.id).until == clock() + timedelta(days=9)
    clock.advance(days=8)
    assert memory.recall("roasts")[0].id == saved.id


def test_a_repeat_with_less_authority_does_not_put_off_the_expiry(memory, clock):
    saved = memory.remember(TEXT, origin="record", expires=timedelta(days=2))
    memory.remember(TEXT, origin="agent")
    assert memory.get(saved.id).until == clock() + timedelta(days=2)


def test_a_repeat_gives_no_expiry_to_a_lasting_record(memory):
    saved = memory.remember(TEXT)
    memory.remember(TEXT, expires=timedelta(days=1))
    assert memory.get(saved.id).until is None


def test_a_repeat_adds_its_source_and_only_raises_trust(memory):
    saved = memory.remember(TEXT, source="chat", origin="model")
    memory.remember(TEXT, source="rota", origin="record", verified=True, pinned=True)
    memory.remember(TEXT, source="rota", origin="agent", verified=False, pinned=False)

    record = memory.get(saved.id)
    assert (record.source, record.sources) == ("chat", ["chat", "rota"])
    assert (record.origin, record.verified, record.pinned) == ("record", True, True)


def test_a_repeat_changes_nothing_else(memory, clock):
    before = memory.get(memory.remember(TEXT, confidence=0.4, importance=0.6, metadata={"a": 1}).id)
    clock.advance(days=1)
    for _ in range(20):
        memory.remember(TEXT, confidence=0.2, importance=0.1, metadata={"a": 1})
    assert list(memory.list(status="all")) == [before]
