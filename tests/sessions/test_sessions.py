"""Short-lived notes."""

from datetime import timedelta

import pytest

from reverie import NotFound


def seen(memory, **options):
    return {match.id for match in memory.recall("orchard ladder", **options)}


def test_a_note_is_seen_only_by_calls_that_name_its_session(memory):
    lasting = memory.remember("The orchard ladder is wooden.")
    note = memory.remember("Bring the orchard ladder today.", session="s1")
    memory.remember("Paint the orchard ladder.", session="s2")

    assert seen(memory) == seen(memory, session="unused") == seen(memory, as_of="2030-06-02") == {lasting.id}
    assert seen(memory, session="s1") == {lasting.id, note.id}
    assert [record.id for record in memory.list(status="all")] == [lasting.id]
    assert [record.id for record in memory.list(session="s1")] == [note.id]
    assert memory.tree().records == 1


def test_a_note_is_in_no_dataset(memory, open_memory):
    note = memory.get(memory.remember("Bring the orchard ladder.", session="s1").id)
    assert (note.dataset, note.session, memory.datasets()) == (None, "s1", [])
    assert seen(open_memory(dataset="other"), session="s1") == {note.id}


def test_notes_and_lasting_records_share_one_ranking(memory):
    lasting = memory.remember("The pear harvest starts in September.")
    note = memory.remember("The tractor needs diesel.", session="s1")
    memory.remember_many([f"Move the crate to the row {n}" for n in range(30)], session="s1", kind="message")

    assert memory.recall("When is the pear harvest?", session="s1", limit=1)[0].id == lasting.id
    assert memory.recall("What does the tractor need?", session="s1", limit=1)[0].id == note.id


def test_sessions_of_one_name_are_apart_for_each_user(open_memory):
    ana, ben = open_memory(user="ana"), open_memory(user="ben")
    hers, his = (user.remember("Bring the orchard ladder.", session="s1") for user in (ana, ben))

    assert (seen(ana, session="s1"), seen(ben, session="s1")) == ({hers.id}, {his.id})
    with pytest.raises(NotFound):
        ben.get(hers.id)


def test_a_session_expires_after_seven_idle_days(memory, clock):
    memory.remember("Bring the orchard ladder.", session="s1")
    clock.advance(days=7, seconds=1)
    assert seen(memory, session="s1") == set()
    assert seen(memory, session="s1") == set(), "the first recall revived it"
    assert list(memory.list(session="s1")) == []


@pytest.mark.parametrize("use", ["remember", "recall"])
def test_use_keeps_a_session_alive(memory, clock, use):
    note = memory.remember("Bring the orchard ladder.", session="s1")
    clock.advance(days=6)
    getattr(memory, use)("Weather", session="s1")
    clock.advance(days=6)
    assert note.id in seen(memory, session="s1")


def test_the_idle_time_can_be_chosen(open_memory, clock):
    memory = open_memory(session_idle=timedelta(minutes=30))
    memory.remember("Bring the orchard ladder.", session="s1")
    clock.advance(minutes=31)
    assert seen(memory, session="s1") == set()


@pytest.mark.parametrize("how", ["compact", "write"])
def test_an_expired_session_is_erased_by_compacting_or_by_reusing_its_name(memory, clock, how):
    old = memory.remember("Bring the orchard ladder.", session="s1")
    clock.advance(days=5)
    live = memory.remember("Paint the orchard ladder.", session="s2")
    clock.advance(days=3)
    if how == "compact":
        memory.compact()
    else:
        memory.remember("A new start.", session="s1")

    with pytest.raises(NotFound):
        memory.get(old.id)
    assert seen(memory, session="s2") == {live.id}


def test_a_corrected_note_stays_in_its_session(memory):
    note = memory.remember("Bring the orchard ladder.", session="s1")
    fixed = memory.update(note.id, text="Leave the orchard ladder.")
    replaced = memory.remember("Sell the orchard ladder.", replaces=fixed.id)
    assert (seen(memory), seen(memory, session="s1")) == (set(), {replaced.id})
