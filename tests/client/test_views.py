"""Handles that reach less than the whole store."""

import pytest

from reverie import NotFound, PermissionDenied


@pytest.fixture
def view(memory):
    return memory.view(dataset="farm", scope="/barn")


@pytest.fixture
def outside(memory):
    places = [{"dataset": "farm", "scope": "/barnyard"}, {"dataset": "farm"}, {"dataset": "town", "scope": "/barn"}]
    return [memory.remember("Hay is stored here.", **place).id for place in places]


def test_a_view_writes_to_its_own_place_and_takes_relative_scopes(memory, view):
    records = [memory.get(view.remember("Hay", scope=scope).id) for scope in (None, "loft", "/barn/stall")]
    assert [record.scope for record in records] == ["/barn", "/barn/loft", "/barn/stall"]
    assert {record.dataset for record in records} == {"farm"}


def test_a_view_reads_and_counts_only_what_is_inside(view, outside):
    inside = view.remember("Hay is in the loft.", scope="loft")

    assert [match.id for match in view.recall("hay")] == [record.id for record in view.list()] == [inside.id]
    assert [(dataset.name, dataset.records) for dataset in view.datasets()] == [("farm", 1)]
    assert (view.tree().records, view.stats().records, view.stats().size) == (1, 1, None)


def test_an_id_outside_a_view_is_not_found(view, outside):
    verbs = [view.get, view.history, view.restore, view.forget]
    verbs += [lambda id: view.update(id, text="Straw"), lambda id: view.remember("Straw", replaces=id)]
    for id in outside:
        for verb in verbs:
            with pytest.raises(NotFound):
                verb(id)


@pytest.mark.parametrize("place", [{"dataset": "town"}, {"scope": "/barnyard"}, {"scope": "/"}], ids=str)
def test_naming_a_place_outside_a_view_is_denied(view, outside, place):
    for verb in (view.list, view.tree, view.forget, view.view, lambda **place: view.remember("Straw", **place)):
        with pytest.raises(PermissionDenied):
            verb(**place)


def test_a_view_cannot_recall_from_outside_or_move_a_record_there(view, outside):
    with pytest.raises(PermissionDenied):
        view.recall("hay", datasets=["farm", "town"])
    with pytest.raises(PermissionDenied):
        view.update(view.remember("Hay").id, scope="/field")


def test_a_history_shows_no_version_from_outside_the_view(memory, view):
    old = memory.remember("Hay is in the house.", dataset="farm", scope="/house")
    moved = memory.update(old.id, text="Hay is in the barn.", scope="/barn")
    assert [record.id for record in view.history(moved.id)] == [moved.id]


@pytest.mark.parametrize("selector", [{"everything": True}, {"dataset": "farm"}, {"user": "admin"}], ids=str)
def test_forgetting_through_a_view_stays_inside_it(memory, view, outside, selector):
    view.remember("Hay is in the loft.")
    assert view.forget(**selector) == 1
    assert [memory.get(id).status for id in outside] == ["current"] * 3


@pytest.mark.parametrize("how", ["view", "handle"])
def test_a_read_only_handle_reads_and_refuses_every_change(memory, open_memory, how):
    saved = memory.remember("Hay is in the loft.")
    reader = memory.view(read_only=True) if how == "view" else open_memory(read_only=True)

    for change in [
        lambda: reader.remember("Straw"),
        lambda: reader.remember_many(["Straw"], session="s"),
        lambda: reader.update(saved.id, text="Straw"),
        lambda: reader.restore(saved.id),
        lambda: reader.forget(saved.id),
        lambda: reader.reembed("hash"),
        lambda: reader.view(read_only=False),
        lambda: reader.view(scope="/a").remember("Straw"),
        reader.compact,
    ]:
        with pytest.raises(PermissionDenied):
            change()
    assert [match.id for match in reader.recall("hay")] == [saved.id]


def test_a_users_view_cannot_reach_or_become_another_user(memory):
    ana, ben = memory.view(user="ana"), memory.view(user="ben")
    hers = ana.remember("Hay is in the loft.")

    assert (ana.get(hers.id).author, len(ben.recall("hay")), ben.stats().records) == ("ana", 0, 0)
    with pytest.raises(NotFound):
        ben.get(hers.id)
    for widen in (lambda: ben.view(user="ana"), lambda: ben.view(user="admin")):
        with pytest.raises(PermissionDenied):
            widen()


def test_a_handles_dataset_is_only_a_default(open_memory):
    farm = open_memory(dataset="farm")
    saved = [farm.remember("Hay"), farm.remember("Hay", dataset="town")]
    assert [farm.get(each.id).dataset for each in saved] == ["farm", "town"]


def test_closing_a_view_leaves_the_store_open(memory, view):
    view.close()
    assert memory.remember("Hay").outcome == "added"


def test_a_view_cannot_erase_or_shorten_a_version_outside_it(memory, view):
    old = memory.remember("Hay is in the house.", dataset="farm", scope="/house", at="2030-01-01")
    moved = memory.update(old.id, scope="/barn", at="2030-03-01")
    before = memory.history(old.id)
    for change in [
        lambda: view.forget(moved.id),
        lambda: view.forget(moved.id, dry_run=True),
        lambda: view.update(moved.id, at="2030-02-01"),
    ]:
        with pytest.raises(PermissionDenied):
            change()
    assert memory.history(old.id) == before
    assert view.update(moved.id, text="Hay is in the barn.").outcome == "replaced"


def test_backdating_leaves_another_users_private_version_as_it_is(memory):
    memory.access.grant("ana", "farm", ["read", "write"])
    secret = memory.remember("Hay is short.", dataset="farm", key="hay", private=True, at="2030-01-01")
    public = memory.update(secret.id, private=False, at="2030-03-01")
    before, ana = memory.get(secret.id), memory.view(user="ana")
    ana.remember("Hay is plenty.", dataset="farm", key="hay", at="2030-02-15")
    ana.update(public.id, at="2030-02-01")
    assert memory.get(secret.id) == before


def test_a_view_of_a_scope_lists_only_datasets_with_something_in_it(memory, outside):
    view = memory.view(scope="/barn")
    assert ([dataset.name for dataset in view.datasets()], view.stats().datasets) == (["town"], 1)
