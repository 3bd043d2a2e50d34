"""Keys, replacements, corrections, expiry and what held when."""

from dataclasses import asdict
from datetime import UTC, datetime, timedelta

import pytest

from reverie import Conflict, NotFound

TICK = timedelta(microseconds=1)
FEBRUARY, APRIL, MAY = (datetime(2030, month, 1, tzinfo=UTC) for month in (2, 4, 5))


def recalled(memory, **options):
    return [match.text for match in memory.recall("choir", **options)]


def test_writing_to_a_key_supersedes_and_keeps_the_history(memory):
    old = memory.remember("Choir meets on Monday", key="choir", at=FEBRUARY)
    new = memory.remember("Choir meets on Friday", key="choir", at=APRIL)

    assert (new.outcome, [record.id for record in new.related]) == ("replaced", [old.id])
    assert (memory.get(old.id).status, memory.get(old.id).until) == ("superseded", APRIL)
    assert memory.get(key="choir").id == new.id
    assert recalled(memory) == ["Choir meets on Friday"]
    for version in (old, new):
        assert [record.id for record in memory.history(version.id)] == [old.id, new.id]


@pytest.mark.parametrize("order", ["012", "210", "021", "120"])
def test_as_of_gives_what_held_whatever_order_the_versions_arrived_in(memory, order):
    versions = [("Choir in the hall", FEBRUARY), ("Choir in the crypt", APRIL), ("Choir in the barn", MAY)]
    for index in order:
        text, at = versions[int(index)]
        saved = memory.remember(text, key="choir", at=at)

    assert [(record.text, record.at) for record in memory.history(saved.id)] == versions
    assert recalled(memory) == ["Choir in the barn"]
    assert recalled(memory, as_of=FEBRUARY - TICK) == []
    assert recalled(memory, as_of=FEBRUARY) == recalled(memory, as_of=APRIL - TICK) == ["Choir in the hall"]
    assert recalled(memory, as_of=APRIL) == recalled(memory, as_of=MAY - TICK) == ["Choir in the crypt"]


def test_a_key_belongs_to_one_dataset_scope_and_session(memory):
    places = [{}, {"scope": "/a"}, {"scope": "/a/b"}, {"dataset": "other"}, {"session": "s"}]
    saved = [memory.remember(f"Plan {n}", key="plan", **place) for n, place in enumerate(places)]

    assert {each.outcome for each in saved} == {"added"}
    assert [memory.get(key="plan", **place).id for place in places] == [each.id for each in saved]
    with pytest.raises(NotFound):
        memory.get(key="other plan")


def test_a_private_key_does_not_supersede_the_shared_one(memory):
    shared = memory.remember("Choir in the hall", key="choir")
    assert memory.remember("Choir in my kitchen", key="choir", private=True).outcome == "added"
    assert memory.get(shared.id).status == "current"


def test_a_key_supersedes_whatever_the_authority(memory):
    memory.remember("Choir in the hall", key="choir", origin="record", verified=True)
    memory.remember("Choir in the barn", key="choir", origin="model")
    assert recalled(memory) == ["Choir in the barn"]


def test_a_replacement_takes_the_place_and_privacy_of_what_it_replaces(memory):
    old = memory.remember("Choir in the hall", dataset="parish", scope="/music", key="choir", private=True)
    new = memory.remember("Choir in the barn", replaces=old.id)

    record = memory.get(new.id)
    assert (record.dataset, record.scope, record.key, record.private) == ("parish", "/music", "choir", True)
    assert (new.outcome, memory.get(old.id).status) == ("replaced", "superseded")


def test_one_record_can_replace_several_whatever_their_dates(memory):
    old = memory.remember_many(["Choir has an organ", "Tenors rehearse alone"], at=MAY)
    new = memory.remember("Choir was disbanded", replaces=[each.id for each in old], at=FEBRUARY)

    assert {record.id for record in new.related} == {each.id for each in old}
    assert [record.id for record in memory.list()] == [new.id]
    assert {record.id for record in memory.history(new.id)} == {new.id, *(each.id for each in old)}


def test_an_update_is_a_correction_that_keeps_all_else(memory, clock):
    details = {"scope": "/music", "key": "choir", "private": True, "pinned": True, "source": "board", "title": "Hall"}
    more = {"categories": ["arts"], "metadata": {"room": 3}, "speaker": "Odile", "thread": "t", "origin": "tool"}
    old = memory.get(memory.remember("Choir at sx", at=FEBRUARY, expires="2031-01-01", **details, **more).id)
    clock.advance(days=1)
    new = memory.get(memory.update(old.id, text="Choir at six").id)

    assert {name for name, value in asdict(new).items() if value != getattr(old, name)} == {"id", "text", "recorded_at"}
    assert recalled(memory) == recalled(memory, as_of=APRIL) == ["Choir at six"]
    assert [record.text for record in memory.history(old.id)] == ["Choir at sx", "Choir at six"]


def test_an_update_with_a_date_leaves_the_old_version_true_until_then(memory):
    memory.update(memory.remember("Choir at six", at=FEBRUARY).id, text="Choir at seven", at=MAY)
    assert (recalled(memory, as_of=APRIL), recalled(memory, as_of=MAY)) == (["Choir at six"], ["Choir at seven"])


def test_an_update_of_details_alone_is_a_new_version(memory):
    old = memory.remember("Choir at six", metadata={"room": 3}, categories=["arts"])
    new = memory.update(old.id, metadata={"room": 4}, categories=[])

    assert new.outcome == "replaced"
    assert [(match.id, match.metadata, match.categories) for match in memory.recall("choir")] == [
        (new.id, {"room": 4}, [])
    ]


def test_an_update_that_changes_nothing_is_a_duplicate(memory):
    old = memory.remember("Choir at six", importance=0.7)
    same = memory.update(old.id, text="Choir at six", importance=0.7)
    assert (same.id, same.outcome, len(memory.history(old.id))) == (old.id, "duplicate", 1)


def test_updating_into_the_text_of_another_fact_leaves_one_current(memory):
    memory.remember("Choir at six")
    wrong = memory.remember("Bells need new ropes")
    memory.update(wrong.id, text="Choir at six")
    assert [record.text for record in memory.list()] == ["Choir at six"]


def test_a_history_cannot_be_forked(memory):
    old = memory.remember("Choir at six")
    memory.update(old.id, text="Choir at seven")
    with pytest.raises(Conflict):
        memory.update(old.id, text="Choir at eight")
    with pytest.raises(Conflict):
        memory.remember("Choir at eight", replaces=old.id)
    assert recalled(memory) == ["Choir at seven"]


def test_restoring_undoes_the_versions_that_came_after(memory):
    first = memory.remember("Choir in the hall", key="choir", at=FEBRUARY)
    memory.remember("Choir in the crypt", key="choir", at=APRIL)
    memory.remember("Choir in the barn", key="choir", at=MAY)
    restored = memory.restore(first.id)

    assert (restored.id, restored.status, restored.until) == (first.id, "current", None)
    assert memory.get(key="choir").id == first.id
    assert [recalled(memory, as_of=then) for then in (None, APRIL, MAY)] == [["Choir in the hall"]] * 3
    assert len(memory.history(first.id)) == 3


def test_a_restored_record_can_be_repeated_and_replaced_again(memory):
    first = memory.remember("Choir at six")
    second = memory.update(first.id, text="Choir at seven")
    memory.restore(first.id)
    assert memory.remember("Choir at six").id == first.id
    memory.restore(second.id)
    assert recalled(memory) == ["Choir at seven"]


def test_restoring_a_current_record_changes_nothing(memory):
    record = memory.get(memory.remember("Choir at six").id)
    assert memory.restore(record.id) == record


def test_a_record_expires_at_its_instant_and_still_held_before(memory, clock):
    start = clock()
    saved = memory.remember("Choir is cancelled", key="choir", expires=timedelta(days=2))
    clock.advance(timedelta(days=2) - TICK)
    assert recalled(memory) == ["Choir is cancelled"]
    clock.advance(TICK)

    assert recalled(memory) == []
    assert (memory.get(saved.id).status, memory.get(saved.id).until) == ("expired", clock())
    assert recalled(memory, as_of=start) == ["Choir is cancelled"]
    with pytest.raises(NotFound):
        memory.get(key="choir")


def test_restoring_an_expired_record_takes_its_expiry_away(memory, clock):
    saved = memory.remember("Choir is cancelled", expires=timedelta(days=2))
    clock.advance(days=3)
    restored = memory.restore(saved.id)
    assert (restored.status, restored.expires, restored.until) == ("current", None, None)
    assert recalled(memory) == ["Choir is cancelled"]


def test_the_expiry_of_a_version_does_not_revive_the_one_before(memory, clock):
    memory.remember("Choir in the hall", key="choir", at=FEBRUARY)
    memory.remember("Choir in the barn", key="choir", expires=timedelta(days=1))
    clock.advance(days=2)
    assert recalled(memory) == []


def test_as_of_can_look_ahead_and_now_hides_nothing(memory):
    memory.remember("Choir tours Wales", kind="message", at="2035-01-01", expires="2036-01-01")

    for options in ({}, {"now": "2001-01-01"}, {"now": "2099-01-01"}, {"as_of": "2035-06-01"}):
        assert recalled(memory, **options) == ["Choir tours Wales"]
    assert recalled(memory, as_of="2034-01-01") == recalled(memory, as_of="2036-01-01") == []
