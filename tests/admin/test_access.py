"""Grants, groups, and what a dataset's name means to each user."""

from itertools import combinations

import pytest

from reverie import Conflict, InvalidInput, NotFound, PermissionDenied
from reverie.testing import HashEmbedder

RIGHTS = ["read", "write", "delete", "share"]


@pytest.fixture
def ana(memory):
    return memory.view(user="ana")


@pytest.fixture
def ben(memory):
    return memory.view(user="ben")


@pytest.fixture
def cy(memory):
    return memory.view(user="cy")


@pytest.fixture
def note(ana):
    return ana.remember("The kiln fires on Fridays.", dataset="acme", key="kiln")


def texts(records):
    return sorted(record.text for record in records)


def test_each_right_allows_its_own_calls_and_no_others(memory, ana, ben):
    calls = [
        ({"read"}, lambda name, id: ben.recall("kiln", datasets=[name])),
        ({"read"}, lambda name, id: ben.get(id)),
        ({"read"}, lambda name, id: ben.get(key="kiln", dataset=name)),
        ({"read"}, lambda name, id: ben.list(dataset=name)),
        ({"read"}, lambda name, id: ben.history(id)),
        ({"read"}, lambda name, id: ben.tree(dataset=name)),
        ({"read"}, lambda name, id: ben.view(dataset=name).stats()),
        ({"write"}, lambda name, id: ben.remember("Glaze is blue.", dataset=name)),
        ({"read", "write"}, lambda name, id: ben.update(id, text="It fires daily.")),
        ({"read", "write"}, lambda name, id: ben.restore(id)),
        ({"read", "write"}, lambda name, id: ben.remember("It is cold.", replaces=id)),
        ({"share"}, lambda name, id: ben.access.grants(name)),
        ({"delete"}, lambda name, id: ben.forget(dataset=name, dry_run=True)),
        ({"delete"}, lambda name, id: ben.forget(id)),
    ]
    for held in (held for size in range(1, 5) for held in combinations(RIGHTS, size)):
        name = "-".join(held)
        id = ana.remember("The kiln fires on Fridays.", dataset=name, key="kiln").id
        ana.access.grant("ben", name, held)
        for needed, call in calls:
            if needed <= set(held):
                call(name if needed <= {"read", "share"} else f"ana/{name}", id)
            else:
                with pytest.raises(PermissionDenied):
                    call(name, id)
    assert all("read" in dataset.name for dataset in ben.datasets())
    assert len(ben.datasets()) == ben.stats().datasets == 8


def test_grants_add_up_and_are_revoked_singly_or_all_at_once(memory, ana, note):
    ana.access.grant("ben", "acme", ["share", "read", "read"])
    given = ana.access.grant("ben", "acme", ["write", "read"])
    assert (given.grantee, given.is_group, given.owner, given.dataset) == ("ben", False, "ana", "acme")
    assert given.rights == ["read", "write", "share"]
    assert ana.access.grants("acme") == [given]

    assert ana.access.revoke("ben", "acme", ["write", "delete"]) == ["write"]
    assert ana.access.revoke("ben", "acme") == ["read", "share"]
    assert ana.access.revoke("ben", "acme") == ana.access.grants("acme") == []
    assert memory.access.users() == ["ana", "ben"]


@pytest.mark.parametrize("rights", [[], "", "owner", ["read", "all"], 7], ids=repr)
def test_wrong_rights_are_refused_and_never_mean_all(ana, note, rights):
    given = ana.access.grant("ben", "acme", "read")
    for change in ana.access.grant, ana.access.revoke:
        with pytest.raises(InvalidInput):
            change("ben", "acme", rights)
    assert ana.access.grants("acme") == [given]


@pytest.mark.parametrize("grantee", ["ana", "admin"])
def test_an_owner_needs_no_grant_and_cannot_lose_a_right(ana, note, grantee):
    assert ana.access.grant(grantee, "acme", "read").rights == RIGHTS
    assert ana.access.grants("acme") == []
    with pytest.raises(InvalidInput):
        ana.access.revoke(grantee, "acme")


def test_a_sharer_passes_on_and_takes_back_only_rights_that_they_hold(ana, ben, note):
    ana.access.grant("ben", "acme", ["read", "share"])
    ana.access.grant("cy", "acme", "write")
    assert ben.access.grant("cy", "ana/acme", "read").rights == ["read", "write"]
    for change in [
        lambda: ben.access.grant("cy", "ana/acme", ["read", "delete"]),
        lambda: ben.access.grant("ben", "ana/acme", "read"),
        lambda: ben.access.revoke("cy", "ana/acme", "write"),
        lambda: ben.access.revoke("cy", "ana/acme"),
    ]:
        with pytest.raises(PermissionDenied):
            change()
    assert ben.access.revoke("cy", "ana/acme", "read") == ["read"]


def test_a_view_changes_grants_only_on_a_dataset_that_it_wholly_covers(ana, note):
    ana.remember("Other", dataset="other")
    for view in ana.view(read_only=True), ana.view(scope="/a"), ana.view(dataset="other"):
        for change in view.access.grant, view.access.revoke:
            with pytest.raises(PermissionDenied):
                change("ben", "acme", "read")
    given = ana.view(dataset="acme").access.grant("ben", "acme", "read")
    assert ana.view(dataset="acme", read_only=True).access.grants() == [given]


def test_only_admins_grant_creates_a_dataset(memory, ana):
    for name in "acme", "main":
        with pytest.raises(NotFound):
            ana.access.grant("ben", name, "read")
    with pytest.raises(NotFound):
        memory.access.revoke("ana", "acme")
    memory.access.grant("ana", "acme", ["read", "write"])
    assert ana.get(ana.remember("Hello", dataset="acme").id).owner == "admin"


def test_a_member_has_the_groups_rights_together_with_their_own(memory, ana, ben, cy, note):
    memory.access.add_member("potters", "ben")
    assert ana.access.grant("potters", "acme", "read").is_group
    ana.access.grant("ben", "acme", "write")
    memory.access.add_member("potters", "cy")

    assert cy.get(ben.update(note.id, text="It fires daily.").id).author == "ben"
    assert ana.access.revoke("cy", "acme") == []
    assert (memory.access.groups(), memory.access.users()) == ({"potters": ["ben", "cy"]}, ["ana", "ben", "cy"])


def test_acting_under_a_groups_name_gains_nothing(memory, ana, ben, note):
    memory.access.add_member("potters", "ben")
    ana.access.grant("potters", "acme", RIGHTS)
    namesake = memory.view(user="potters")

    assert namesake.datasets() == []
    with pytest.raises(NotFound):
        namesake.get(note.id)
    assert namesake.forget(user="potters") == 0
    assert ben.get(note.id).id == note.id


def test_users_and_groups_cannot_be_mixed_up(memory, note):
    memory.access.add_member("potters", "ben")
    for error, call in [
        (Conflict, lambda: memory.access.add_member("ana", "cy")),
        (Conflict, lambda: memory.access.add_member("ben", "cy")),
        (Conflict, lambda: memory.access.add_member("admin", "cy")),
        (InvalidInput, lambda: memory.access.add_member("staff", "potters")),
        (InvalidInput, lambda: memory.access.add_member("staff", "staff")),
        (InvalidInput, lambda: memory.access.add_member("staff", "admin")),
        (NotFound, lambda: memory.access.remove_member("potters", "cy")),
        (NotFound, lambda: memory.access.remove_group("ben")),
    ]:
        with pytest.raises(error):
            call()
    assert memory.access.groups() == {"potters": ["ben"]}


def test_a_group_started_again_has_none_of_its_old_grants(memory, ana, ben, note):
    memory.access.add_member("potters", "ben")
    ana.access.grant("potters", "acme", "read")
    memory.access.remove_group("potters")
    memory.access.add_member("potters", "ben")
    assert ben.datasets() == ana.access.grants("acme") == []


def test_a_bare_name_means_ones_own_then_the_one_shared(ana, ben, cy, note):
    ana.access.grant("ben", "acme", "read")
    assert texts(ben.list(dataset="acme")) == ["The kiln fires on Fridays."]

    cy.remember("Cy's", dataset="acme")
    cy.access.grant("ben", "acme", "write")
    for call in lambda: ben.list(dataset="acme"), lambda: ben.remember("Ben's", dataset="acme"):
        with pytest.raises(InvalidInput, match="'ana/acme', 'cy/acme'"):
            call()
    assert len(ben.recall("kiln", datasets=["ana/acme"])) == 1

    ben.remember("Ben's", dataset="ben/acme")
    assert texts(ben.list(dataset="acme")) == ["Ben's"]


def test_admins_bare_name_reaches_anothers_dataset_only_to_read(memory, ana, cy, note):
    ana.remember("Her main")
    assert len(memory.recall("kiln", datasets=["acme"])) == 1
    with pytest.raises(InvalidInput, match=r"'ana/acme'.*'admin/acme'"):
        memory.access.grant("ben", "acme", "read")
    assert list(memory.list()) == []
    assert memory.access.grant("ben", "main", "read").owner == "admin"
    with pytest.raises(NotFound, match="ana/acme"):
        memory.forget(dataset="acme")

    cy.remember("Cy's", dataset="acme")
    with pytest.raises(InvalidInput, match="'ana/acme', 'cy/acme'"):
        memory.tree(dataset="acme")
    assert memory.get(memory.remember("Admin's", dataset="acme").id).owner == "admin"
    assert memory.forget(dataset="ana/acme") == 1


LOSSES = {
    "revoked": lambda memory: memory.access.revoke("potters", "ana/acme"),
    "left": lambda memory: memory.access.remove_member("potters", "ben"),
    "disbanded": lambda memory: memory.access.remove_group("potters"),
    "dropped": lambda memory: memory.forget(dataset="ana/acme"),
}


@pytest.mark.parametrize("joined", ["before the grant", "after the grant"])
@pytest.mark.parametrize("loss", LOSSES)
def test_a_name_that_is_no_longer_shared_fails_until_one_starts_ones_own(memory, open_memory, ana, note, loss, joined):
    memory.access.add_member("potters", "ben" if joined == "before the grant" else "cy")
    ana.access.grant("potters", "acme", ["read", "write"])
    memory.access.add_member("potters", "ben")
    ben = open_memory(user="ben", dataset="acme")
    LOSSES[loss](memory)

    for read in lambda: ben.recall("kiln"), ben.list, ben.tree, ben.view(dataset="acme").stats:
        with pytest.raises(NotFound):
            read()
    with pytest.raises(NotFound, match="'ben/acme'"):
        ben.remember("Lost")
    ben.remember("Mine", dataset="ben/acme")
    assert texts(ben.list()) == ["Mine"]
    ben.forget(everything=True)
    assert ben.get(ben.remember("Mine again").id).owner == "ben"


def test_anothers_dataset_as_the_default_is_an_error_and_not_empty(open_memory, note):
    for name in "ana/acme", "ana/none":
        with pytest.raises(NotFound):
            open_memory(user="ben", dataset=name).recall("kiln")
    assert len(open_memory(user="ben", dataset="ben/acme").recall("kiln")) == 0


def test_a_writer_who_cannot_read_gets_no_record_back(ana, ben, note):
    ana.remember("Glaze is blue.", dataset="acme", title="Hers")
    ana.access.grant("ben", "acme", "write")
    saved = ben.remember_many(["Glaze is blue.", {"text": "It fires daily.", "key": "kiln"}], dataset="ana/acme")
    assert [(one.outcome, one.related) for one in saved] == [("added", []), ("replaced", [])]


def test_a_revocation_in_another_process_holds_from_the_next_call(children, url, ana, ben, note):
    ana.access.grant("ben", "acme", "read")
    assert len(ben.recall("kiln", datasets=["acme"])) == 1
    children.run("with Memory(sys.argv[1], user='ana') as ana: ana.access.revoke('ben', 'acme')", url)
    with pytest.raises(NotFound):
        ben.recall("kiln", datasets=["acme"])


@pytest.mark.without_judge
def test_a_revocation_stops_a_listing_at_its_next_page(ana, ben):
    ana.remember_many([f"Pot {number}" for number in range(501)], dataset="acme")
    ana.access.grant("ben", "acme", "read")
    listing = ben.list(dataset="acme")
    ana.access.revoke("ben", "acme")
    with pytest.raises(NotFound):
        list(listing)


@pytest.mark.parametrize("loss", LOSSES)
def test_a_write_that_loses_its_right_on_the_way_is_refused(memory, open_memory, ana, note, loss):
    class Interrupted(HashEmbedder):
        def embed(self, texts, *, query=False):
            LOSSES[loss](memory)
            return super().embed(texts, query=query)

    memory.access.add_member("potters", "ben")
    ana.access.grant("potters", "acme", "write")
    with pytest.raises(NotFound):
        open_memory(user="ben", embedder=Interrupted()).remember("Late", dataset="ana/acme")
    assert memory.stats().records == memory.stats().datasets == (loss != "dropped")


@pytest.fixture
def secret(ana, ben, note):
    """Ben's private record in Ana's dataset."""
    ana.access.grant("ben", "acme", RIGHTS)
    return ben.remember("Ben cracked the vase.", dataset="ana/acme", scope="/vase", key="vase", private=True)


def test_a_private_record_is_hidden_even_from_the_datasets_owner(memory, ana, ben, secret):
    assert secret.id not in [
        record.id for record in [*ana.recall("vase", datasets=["acme"]), *ana.list(dataset="acme")]
    ]
    assert ana.tree(dataset="acme").children == []
    assert ana.stats().records == ana.datasets()[0].records == ana.forget(dataset="acme", dry_run=True) == 1
    for call in [
        ana.get,
        ana.history,
        ana.restore,
        ana.forget,
        lambda id: ana.update(id, pinned=True),
        lambda id: ana.remember("Hers", replaces=id),
        lambda id: ana.get(key="vase", dataset="acme"),
    ]:
        with pytest.raises(NotFound):
            call(secret.id)
    same = ana.remember("Ben cracked the vase.", dataset="acme", scope="/vase", key="vase")
    assert (same.outcome, same.related) == ("added", [])
    assert ana.forget(dataset="acme", scope="/vase") == 1
    assert ben.get(secret.id).status == memory.get(secret.id).status == "current"


def test_what_comes_of_a_private_record_stays_its_authors(memory, ana, ben, secret):
    second = memory.update(secret.id, text="Ben chipped the vase.")
    third = ben.remember("Ben mended the vase.", replaces=second.id)
    assert [record.private for record in ben.history(third.id)] == [True] * 3
    assert ana.stats().records == 1


def test_two_users_private_records_cannot_be_merged(memory, ana, secret):
    hers = ana.remember("Ana saw it.", dataset="acme", private=True)
    with pytest.raises(InvalidInput):
        memory.remember("Both", replaces=[secret.id, hers.id])


def test_publishing_a_record_does_not_publish_its_earlier_versions(ana, ben, secret):
    first = ben.get(secret.id)
    public = ben.update(secret.id, text="The vase is cracked.", private=False, at="2030-07-01")

    assert [record.id for record in ana.history(public.id)] == [public.id]
    guess = ana.remember(first.text, dataset="acme", scope="/vase", key="vase", at=first.at)
    assert (guess.outcome, guess.related) == ("added", [])
    assert ana.forget(public.id) == 2
    assert ben.get(secret.id).text == first.text


def test_forgetting_everything_leaves_what_is_only_shared(memory, ana, ben, secret):
    ben.remember("Ben's own")
    memory.remember("Admin's own")
    assert ben.forget(everything=True) == memory.forget(everything=True) == 1
    assert ben.view(dataset="acme").forget(everything=True) == memory.forget(everything=True, user="ana") == 0
    assert memory.stats().records == 2


def test_only_its_owner_removes_a_dataset_and_its_grants_go_with_it(memory, ana, ben, secret):
    assert ben.forget(dataset="ana/acme") == 2
    assert [dataset.records for dataset in ben.datasets()] == [0]
    ana.forget(dataset="acme")
    ana.remember("A new start", dataset="acme")
    assert ben.datasets() == ana.access.grants("acme") == []


def test_forgetting_a_user_erases_their_records_and_their_name(memory, ana, ben, note, secret):
    ben.remember_many([{"text": "Own"}, {"text": "Note", "session": "s"}])
    memory.access.add_member("potters", "ben")
    assert memory.forget(user="ben", dry_run=True) == 3
    assert memory.forget(user="ben", scope="/none") == memory.view(scope="/none").forget(user="ben") == 0
    assert memory.access.groups() == {"potters": ["ben"]}

    assert memory.forget(user="ben") == 3
    assert (memory.access.users(), memory.access.groups(), ana.access.grants("acme")) == (["ana"], {"potters": []}, [])
    assert [record.id for record in ana.list(dataset="acme")] == [note.id]
    assert ben.get(ben.remember("A new Ben", dataset="acme").id).owner == "ben"


@pytest.mark.parametrize("lost", ["delete", RIGHTS], ids=["delete", "all"])
def test_forgetting_oneself_needs_delete_wherever_one_wrote(memory, ana, ben, secret, lost):
    ben.remember("Own", dataset="a")
    ana.access.revoke("ben", "acme", lost)
    for selectors in {}, {"dry_run": True}, {"scope": "/vase"}:
        with pytest.raises(PermissionDenied):
            ben.forget(user="ben", **selectors)
    assert memory.stats().records == 3

    ana.access.grant("ben", "acme", "delete")
    assert ben.forget(user="ben") == 2


def test_a_listed_dataset_says_what_the_handle_may_do_there(memory):
    ana, ben = memory.view(user="ana"), memory.view(user="ben")
    ana.remember("The kiln is hot.", dataset="studio")
    ana.access.grant("ben", "studio", ["delete", "read"])
    rights = [handle.datasets()[0].rights for handle in (ana, ben, ana.view(read_only=True))]
    assert rights == [["read", "write", "delete", "share"], ["read", "delete"], ["read"]]
