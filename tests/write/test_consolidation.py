"""Repeats, updates and disputes among short facts."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from itertools import permutations

import pytest

from reverie import Conflict, InvalidInput, NotFound

NINE, TEN, ELEVEN = (f"The ferry leaves at {hour}." for hour in ("09:00", "10:30", "11:45"))
QUESTION = "When does the ferry leave?"


def texts(records):
    return [record.text for record in records]


def test_a_reworded_repeat_joins_the_record_and_adds_its_source(memory):
    first = memory.remember("The kiln fires at 1200 C.", source="manual")
    again = memory.remember("the kiln fires at 1200 C", source="log")
    assert (again.id, again.outcome) == (first.id, "duplicate")
    assert memory.get(first.id).sources == ["manual", "log"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (NINE, TEN),
        ("The build server runs Debian", "The build server no longer runs Debian; it runs Alpine"),
        ("Standup is at 09:00", "Standup moved to 10:30"),
    ],
)
def test_a_clear_update_supersedes_and_keeps_the_history(memory, old, new):
    first, second = memory.remember(old, at="2030-01-01"), memory.remember(new, at="2030-03-01")
    assert (second.outcome, [record.id for record in second.related]) == ("replaced", [first.id])
    assert texts(memory.recall(old)) == [new]
    assert texts(memory.recall(old, as_of="2030-02-01")) == [old]
    assert texts(memory.history(first.id)) == texts(memory.history(second.id)) == [old, new]


def test_an_update_ends_only_its_own_subjects_fact_and_restore_undoes_it(memory):
    billing, search = memory.remember_many(["Billing uses Redis", "Search uses Redis"])
    memory.remember("Billing dropped Redis")
    assert [memory.get(one.id).status for one in (billing, search)] == ["superseded", "current"]
    assert memory.restore(billing.id).status == "current"
    assert len(list(memory.list())) == 3


def test_a_change_that_shares_few_words_comes_first(real_memory, clock):
    real_memory.remember("We use PostgreSQL for the user database.")
    clock.advance(days=30)
    real_memory.remember("We migrated to MySQL last week.")
    assert real_memory.recall("What database are we using?")[0].text == "We migrated to MySQL last week."


def test_a_value_that_returns_is_a_third_version(memory):
    saved = [memory.remember(text) for text in (NINE, TEN, NINE)]
    assert [one.outcome for one in saved] == ["added", "replaced", "replaced"]
    assert texts(memory.history(saved[0].id)) == [NINE, TEN, NINE]
    assert [record.id for record in memory.list()] == [saved[2].id]


@pytest.mark.parametrize("values", [(NINE, TEN, ELEVEN), (NINE, TEN, NINE)])
@pytest.mark.parametrize("in_a_batch", [False, True])
def test_order_comes_from_at_and_not_from_arrival(memory, values, in_a_batch):
    notes = [{"text": text, "at": f"2030-0{month}-01"} for month, text in enumerate(values, 1)]
    for number, order in enumerate(permutations(notes)):
        own = memory.view(dataset=f"order{number}")
        for batch in [order] if in_a_batch else [[note] for note in order]:
            own.remember_many(batch)
        [current] = own.list()
        held = [texts(own.recall(QUESTION, as_of=f"2030-0{month}-15")) for month in (1, 2, 3)]
        assert held == [[text] for text in values], order
        assert texts(own.history(current.id)) == list(values), order
        assert {one.outcome for one in own.remember_many(order)} == {"duplicate"}, order
    assert memory.doctor().ok


@pytest.mark.parametrize(
    ("first", "second", "outcome"),
    [
        ("record", "model", "disputed"),
        ("record", "user", "disputed"),
        ("user", "agent", "disputed"),
        ("user", "tool", "replaced"),
        ("model", "record", "replaced"),
    ],
)
def test_a_weaker_origin_never_supersedes_a_stronger_one(memory, first, second, outcome):
    memory.remember(NINE, origin=first)
    assert memory.remember(TEN, origin=second).outcome == outcome


def test_a_stronger_fact_that_arrives_late_is_not_superseded_by_a_weaker_one(memory):
    memory.remember(TEN, origin="model", at="2030-03-01")
    assert memory.remember(NINE, origin="record", at="2030-01-01").outcome == "disputed"


@pytest.mark.parametrize(("old", "new"), [({"pinned": True}, {}), ({}, {"expires": timedelta(days=1)})])
def test_a_pinned_fact_or_a_passing_update_is_only_a_dispute(memory, old, new):
    memory.remember(NINE, **old)
    assert memory.remember(TEN, **new).outcome == "disputed"


@pytest.fixture
def dispute(memory):
    return memory.remember(NINE, origin="record", at="2030-01-01").id, memory.remember(TEN, origin="model").id


def test_disputed_facts_come_together_with_the_more_authoritative_first(memory, dispute):
    found = memory.recall(TEN)
    assert [(match.text, texts(match.conflicts)) for match in found] == [(NINE, [TEN]), (TEN, [NINE])]
    assert "conflicts with" in found.context()
    assert [(one.first.id, one.second.id) for one in memory.conflicts()] == [dispute]
    assert [(match.text, texts(match.conflicts)) for match in memory.recall(TEN, limit=1)] == [(NINE, [TEN])]
    assert [match.conflicts for match in memory.recall(TEN, as_of="2030-02-01")] == [[]]


def test_of_equal_authority_the_newer_side_comes_first(memory):
    memory.remember(NINE, pinned=True, at="2030-01-01")
    memory.remember(TEN)
    assert texts(memory.recall(NINE)) == [TEN, NINE]


@pytest.mark.parametrize("kept", [0, 1])
def test_resolve_settles_a_dispute_whatever_the_origins(memory, dispute, kept):
    keep, drop = dispute[kept], dispute[1 - kept]
    memory.resolve(keep=keep, drop=drop)
    assert [(match.id, match.conflicts) for match in memory.recall(QUESTION)] == [(keep, [])]
    assert (memory.conflicts(), len(memory.history(keep))) == ([], 2)
    with pytest.raises(Conflict):
        memory.resolve(keep=drop, drop=keep)
    memory.restore(drop)
    assert [record.id for record in memory.list()] == [drop]


def test_resolve_can_keep_both(memory, dispute):
    memory.resolve(keep=list(dispute))
    assert memory.conflicts() == []
    assert [match.conflicts for match in memory.recall(QUESTION)] == [[], []]


def test_a_resolve_that_makes_no_sense_changes_nothing(memory, dispute):
    for drop in (
        dispute[0],
        memory.remember(TEN, dataset="other").id,
        memory.remember(ELEVEN, private=True).id,
    ):
        with pytest.raises(InvalidInput):
            memory.resolve(keep=dispute[0], drop=drop)
    with pytest.raises(NotFound):
        memory.resolve(keep=dispute[0], drop=[dispute[1], "missing"])
    assert len(memory.conflicts()) == 1


@pytest.mark.parametrize(
    "elsewhere",
    [{"dataset": "other"}, {"scope": "/north"}, {"private": True}, {"session": "s"}, {"key": "k"}, {"kind": "message"}],
    ids=str,
)
def test_nothing_crosses_a_boundary_in_either_direction(memory, elsewhere):
    saved = [memory.remember(NINE), memory.remember(TEN, **elsewhere)]
    assert memory.get(saved[0].id).status == "current"
    memory.remember(ELEVEN)
    assert (saved[1].outcome, memory.get(saved[1].id).status, memory.conflicts()) == ("added", "current", [])


def test_two_people_who_say_i_do_not_update_each_other(memory):
    memory.remember("I live in Porto.", speaker="Ana")
    assert memory.remember("I live in Ghent.", speaker="Bo").outcome == "added"
    assert texts(memory.remember("I live in Turin.", speaker="Ana").related) == ["I live in Porto."]


def test_a_batch_does_what_single_writes_do(memory):
    notes = [
        {"text": NINE},
        {"text": "Search uses Redis"},
        {"text": TEN},
        {"text": TEN.lower(), "source": "board"},
        {"text": ELEVEN, "origin": "model"},
        {"text": f"{NINE} The harbour office is in Leith. The winter timetable has twelve pages."},
        {"text": "Search dropped Redis"},
    ]
    single = [memory.remember(**note, dataset="single") for note in notes]
    batch = memory.remember_many(notes, dataset="batch")
    assert [(one.outcome, texts(one.related)) for one in batch] == [(one.outcome, texts(one.related)) for one in single]
    one, other = (
        [(record.text, record.status, record.sources) for record in memory.list(dataset=name, status="all")]
        for name in ("single", "batch")
    )
    assert one == other


def test_racing_threads_leave_one_current_value(memory):
    with ThreadPoolExecutor(6) as pool:
        saved = list(pool.map(memory.remember, [f"The ferry leaves at {hour}:00." for hour in range(10, 22)]))
    assert len(list(memory.list())) == 1
    assert len(memory.history(saved[0].id)) == 12


def test_racing_processes_leave_the_latest_value(memory, url, children):
    code = """
        with Memory(sys.argv[1], embedder=HashEmbedder()) as memory:
            together()
            memory.remember(f"The ferry leaves at 1{sys.argv[2]}:00.", at=f"202{sys.argv[2]}-01-01")
    """
    children.race(3, code, url)
    assert texts(memory.list()) == ["The ferry leaves at 12:00."]


def test_forgetting_an_update_revives_nothing_and_keeps_the_history(memory):
    old, new = memory.remember(NINE, at="2030-01-01"), memory.remember(TEN, at="2030-03-01")
    assert memory.forget(new.id) == 1
    assert (memory.get(old.id).status, texts(memory.recall(QUESTION))) == ("superseded", [])
    assert texts(memory.recall(QUESTION, as_of="2030-02-01")) == [NINE]
