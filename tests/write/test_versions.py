"""Keys, replacements, corrections, expiry and what held when."""

from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from itertools import permutations

import pytest

from reverie import Conflict, NotFound
from reverie._store import records

pytestmark = pytest.mark.without_judge

TICK = timedelta(microseconds=1)
JANUARY, FEBRUARY, MARCH, APRIL, MAY = (datetime(2030, month, 1, tzinfo=UTC) for month in range(1, 6))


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


def spans(memory, id):
    return [(record.text, record.at, record.until) for record in memory.history(id)]


def test_an_expired_version_with_a_successor_cannot_be_changed(memory):
    old = memory.remember("old", key="k", at=JANUARY, expires=FEBRUARY)
    new = memory.remember("new", key="k", at=MARCH)
    with pytest.raises(Conflict):
        memory.update(old.id, importance=0.9)
    with pytest.raises(Conflict):
        memory.remember("other", replaces=old.id)
    assert memory.get(key="k").id == new.id


def test_correcting_an_expired_fact_leaves_its_current_restatement(memory):
    old = memory.remember("A", at=JANUARY, expires=FEBRUARY)
    new = memory.remember("A", at=MARCH)
    memory.update(old.id, importance=0.9)
    assert [record.id for record in memory.list()] == [new.id]


def test_restoring_back_and_forth_leaves_no_gap(memory):
    first, second = memory.remember("A", key="k", at=JANUARY), memory.remember("B", key="k", at=MARCH)
    memory.restore(first.id)
    memory.restore(second.id)
    assert spans(memory, second.id) == [("A", JANUARY, MARCH), ("B", MARCH, None)]


@pytest.mark.parametrize("key", ["k", None])
def test_an_earlier_repeat_moves_the_start_back(memory, key):
    first = memory.remember("A", key=key, at=MARCH)
    again = memory.remember("A", key=key, at=JANUARY)
    assert (again.id, again.outcome, spans(memory, first.id)) == (first.id, "duplicate", [("A", JANUARY, None)])


@pytest.mark.parametrize("key", ["k", None])
def test_an_earlier_repeat_goes_in_the_history_if_another_version_held_since(memory, key):
    current = memory.remember("A", replaces=memory.remember("B", key=key, at=FEBRUARY).id, at=MARCH)
    assert [memory.remember("A", key=key, at=JANUARY).outcome for _ in range(2)] == ["added", "duplicate"]
    assert spans(memory, current.id) == [("A", JANUARY, FEBRUARY), ("B", FEBRUARY, MARCH), ("A", MARCH, None)]


def test_a_value_that_comes_back_has_the_same_history_in_any_order_of_arrival(memory):
    notes = [("A", JANUARY), ("B", FEBRUARY), ("A", MARCH), ("C", APRIL)]
    expected = [("A", JANUARY, FEBRUARY), ("B", FEBRUARY, MARCH), ("A", MARCH, APRIL), ("C", APRIL, None)]
    for number, order in enumerate(permutations(notes)):
        memory.remember_many([{"text": text, "at": at} for text, at in order], key=str(number))
        assert spans(memory, memory.get(key=str(number)).id) == expected, order
    assert memory.stats().unembedded == 0
    assert memory.doctor().ok


def test_the_last_repeat_outlives_a_correction_and_an_export(memory, tmp_path):
    memory.remember("A", key="k", at=JANUARY)
    current = memory.update(memory.remember("A", key="k", at=MARCH).id, importance=0.9)
    memory.export(tmp_path / "all.jsonl")
    memory.forget(everything=True)
    memory.load(tmp_path / "all.jsonl")
    memory.remember("B", key="k", at=FEBRUARY)
    assert (memory.get(key="k").id, memory.get(key="k").at) == (current.id, MARCH)


def test_a_new_version_takes_over_an_equal_fact(memory):
    old = memory.remember("Choir in the hall", at=JANUARY)
    equal = memory.remember("Choir in the barn", at=MARCH, source="board")
    new = memory.remember("Choir in the barn", replaces=old.id, at=FEBRUARY, importance=0.9, source="email")

    assert [(one.id, one.importance, one.sources) for one in memory.list()] == [(new.id, 0.9, ["email", "board"])]
    assert {record.id for record in new.related} == {old.id, equal.id}
    assert recalled(memory, as_of=FEBRUARY) == recalled(memory, as_of=APRIL) == ["Choir in the barn"]


@pytest.mark.parametrize("days", [range(60, 0, -1), [60, *range(1, 60)]], ids=["descending", "ascending"])
def test_filing_late_versions_does_not_read_the_whole_history(memory, monkeypatch, days):
    read, stored = [], records._stored
    monkeypatch.setattr(records, "_stored", lambda *row: read.append(row) or stored(*row))
    saved = memory.remember_many([{"text": f"v{day}", "at": JANUARY + timedelta(days=day)} for day in days], key="k")
    assert len(read) < 5 * len(days)
    assert [record.text for record in memory.history(saved[0].id)] == [f"v{day}" for day in sorted(days)]
