"""What `forget` takes and what it leaves."""

from datetime import timedelta

import pytest

from reverie import InvalidInput, NotFound


def texts(memory, **options):
    return [record.text for record in memory.list(status="all", **options)]


def test_a_forgotten_record_is_out_of_reach_and_can_be_said_anew(memory):
    saved = memory.remember("The safe is behind the mirror.", key="safe")
    assert memory.recall("safe")[0].id == saved.id
    assert memory.forget(saved.id) == 1

    for verb in (memory.get, memory.history, memory.restore, memory.forget):
        with pytest.raises(NotFound):
            verb(saved.id)
    assert len(memory.recall("safe")) == len(memory.recall("safe", as_of="2030-07-01")) == 0
    again = memory.remember("The safe is behind the mirror.", key="safe")
    assert (again.outcome, again.id == saved.id) == ("added", False)


@pytest.mark.parametrize(
    "selector",
    [{}, {"dry_run": True}, {"everything": False}, {"categories": []}, {"everything": "no"}]
    + [
        {name: empty} for name in ("id", "dataset", "scope", "session", "key", "source", "user") for empty in ("", None)
    ],
    ids=str,
)
def test_an_empty_selector_never_means_all(memory, selector):
    memory.remember("Keep me.")
    with pytest.raises(InvalidInput):
        memory.forget(**selector)
    assert texts(memory) == ["Keep me."]


@pytest.mark.parametrize(
    ("selectors", "left"),
    [
        ({"scope": "/x"}, "c"),
        ({"key": "k"}, "bc"),
        ({"source": "mail"}, "b"),
        ({"categories": ["red", "blue"]}, "a"),
        ({"older_than": "2030-03-01"}, "bc"),
        ({"older_than": timedelta(days=30)}, "c"),
        ({"scope": "/x", "source": "mail"}, "bc"),
        ({"dataset": "main", "categories": ["blue"]}, "ab"),
        ({"everything": True, "key": "none"}, "abc"),
        ({"scope": "/nowhere"}, "abc"),
    ],
    ids=str,
)
def test_selectors_combine_with_and_within_the_handles_dataset(memory, selectors, left):
    notes = [
        {"text": "a", "scope": "/x", "key": "k", "source": "mail", "at": "2030-01-01"},
        {"text": "b", "scope": "/x/y", "categories": ["red"], "at": "2030-03-01"},
        {"text": "c", "source": "mail", "categories": ["blue"]},
    ]
    for place in ({}, {"dataset": "other"}, {"session": "s"}):
        memory.remember_many(notes, **place)

    assert memory.forget(**selectors, dry_run=True) == 3 - len(left)
    assert texts(memory) == list("abc")
    assert memory.forget(**selectors) == 3 - len(left)
    assert texts(memory) == list(left)
    assert texts(memory, dataset="other") == texts(memory, session="s") == list("abc")


def test_an_id_is_forgotten_wherever_it_is(memory):
    saved = [memory.remember("Far away", **place) for place in ({"dataset": "other"}, {"session": "s"})]
    assert [memory.forget(each.id) for each in saved] == [1, 1]


def test_earlier_versions_go_and_successors_stay(memory):
    versions = memory.remember_many(["one", "two", "three"], key="count")
    assert memory.forget(versions[1].id, dry_run=True) == memory.forget(versions[1].id) == 2
    assert [record.text for record in memory.history(versions[2].id)] == texts(memory) == ["three"]


def test_forgetting_the_current_version_revives_nothing(memory):
    first = memory.remember("one", scope="/old")
    second = memory.update(first.id, text="two", scope="/new")
    memory.remember("three", replaces=second.id)
    assert memory.forget(scope="/new") == 3
    assert texts(memory) == []


def test_expired_records_are_forgotten_too(memory, clock):
    memory.remember("Brief", scope="/x", expires=timedelta(hours=1))
    clock.advance(days=1)
    assert memory.forget(scope="/x") == 1


def test_a_record_with_another_source_only_loses_the_forgotten_one(memory):
    saved = memory.remember("Rent is due on the first.", source="lease")
    memory.remember("Rent is due on the first.", source="email")

    assert memory.forget(source="lease") == 0
    assert (memory.get(saved.id).source, memory.get(saved.id).sources) == ("email", ["email"])
    assert memory.forget(source="email") == 1


def test_a_dataset_or_session_named_alone_goes_itself(memory):
    memory.remember("a", dataset="other")
    memory.remember("b", session="s")
    memory.remember("c")

    assert (memory.forget(dataset="other"), memory.forget(session="s")) == (1, 1)
    assert ([dataset.name for dataset in memory.datasets()], memory.stats().sessions) == (["main"], 0)


def test_a_large_scope_is_counted_exactly_and_leaves_nothing(memory):
    memory.remember_many([f"Receipt {n}" for n in range(1_213)], kind="message", scope="/receipts")
    memory.remember("Receipt policy", scope="/policy")
    assert memory.forget(scope="/receipts") == 1_213
    assert texts(memory) == [match.text for match in memory.recall("receipt")] == ["Receipt policy"]


@pytest.mark.parametrize(
    ("caller", "selector", "victim"),
    [("ana", {"everything": True}, "ana"), ("admin", {"everything": True}, "admin"), ("admin", {"user": "ana"}, "ana")],
)
def test_forgetting_all_of_one_user_leaves_the_others_untouched(open_memory, caller, selector, victim):
    handles = {user: open_memory(user=user) for user in ("admin", "ana", "ben")}
    for handle in handles.values():
        for place in ({}, {"dataset": "work"}, {"session": "s"}):
            handle.remember("Mine", **place)

    assert handles[caller].forget(**selector) == 3
    for user, handle in handles.items():
        assert texts(handle) == texts(handle, session="s") == ([] if user == victim else ["Mine"])
