"""Making a record private hides its earlier versions, and all that was derived from them."""

import pytest

from reverie import InvalidInput, NotFound

TEAM = "ana/team"
NOTE = "Dr Okafor treats my arrhythmia. The clinic opens at 08:00. My dose is 50 mg of flecainide."


@pytest.fixture
def ana(memory):
    ana = memory.view(user="ana")
    ana.remember("The kettle is new.", dataset="team")
    ana.access.grant("ben", "team", ["read", "write"])
    return ana.view(dataset="team")


@pytest.fixture
def ben(memory, ana):
    return memory.view(user="ben", dataset=TEAM)


def seen(handle):
    return " ".join(record.text for record in handle.list(status="all"))


@pytest.mark.parametrize("how", ["update", "replaces"])
def test_every_earlier_version_goes_private(memory, ana, ben, clock, how):
    first = ana.remember("My salary is 61,000.", key="salary")
    then = clock()
    clock.advance(days=1)
    second = ana.remember("My salary is 64,000.", key="salary")
    if how == "update":
        last = ana.update(second.id, private=True)
    else:
        last = ana.remember("My salary is 66,000.", replaces=second.id, private=True)

    assert seen(ben) == "The kettle is new."
    assert list(ben.recall("salary", as_of=then)) == []
    with pytest.raises(NotFound):
        ben.history(first.id)
    assert [record.private for record in ana.history(last.id)] == [True] * 3
    assert ben.remember("My salary is unknown.", key="salary").outcome == "added"
    assert ana.restore(first.id).private


def test_a_fact_that_was_superseded_automatically_goes_too(ana, ben, clock):
    ana.remember("I live in Leith.")
    clock.advance(days=30)
    moved = ana.remember("I live in Porto now.")
    assert moved.outcome == "replaced"
    ana.update(moved.id, private=True)
    assert seen(ben) == "The kettle is new."


def test_facts_and_summaries_go_but_a_fact_that_another_text_says_stays(ana, ben, clock):
    note = ana.remember(NOTE, importance=1, source="cardiology letter")
    ben.remember("The clinic opens at 08:00. Parking is behind the depot. Bicycles are welcome.")
    ana.remember_many(["Pears ripen late.", "Frost harms blossom."])
    ana.improve()
    assert any("Okafor" in record.text for record in ben.list(kinds=["summary"]))
    then = clock()
    clock.advance(days=1)
    ana.update(note.id, private=True)

    found = ben.recall("Okafor flecainide, and when does the clinic open?", as_of=then)
    assert "08:00" in found[0].excerpt
    assert [word for word in ("Okafor", "flecainide", "cardiology") if word in seen(ben) + repr(list(found))] == []
    assert "flecainide" in ana.recall("dose")[0].excerpt


def test_a_fact_cannot_be_made_private_while_its_text_shows_it(ana):
    note = ana.remember(NOTE)
    with pytest.raises(InvalidInput, match="make that text private"):
        ana.update(ana.lineage(note.id).derived[0].id, private=True)


def test_no_one_hides_another_authors_version(ana, ben):
    hers = ana.remember("The rota starts on Monday.")
    his = ben.update(hers.id, text="The rota starts on Tuesday.")
    ben.update(his.id, private=True)
    assert [record.text for record in ana.history(hers.id)] == ["The rota starts on Monday."]


@pytest.mark.local_only("only a local handle can check the store")
def test_the_counters_stay_right(memory, ana):
    kept, gone = ana.remember(NOTE), ana.remember("The boiler is old.")
    ana.update(kept.id, private=True)
    ana.forget(ana.update(gone.id, private=True).id)
    assert memory.doctor().ok


def test_a_record_that_is_moved_leaves_no_history_in_its_old_scope(memory):
    first = memory.remember("We overcharged Acme. The sum was 900 euros.", scope="/customers/acme")
    moved = memory.update(memory.update(first.id, importance=0.9).id, scope="/internal")
    assert list(memory.view(scope="/customers").list(status="all")) == []
    assert [record.id for record in memory.view(scope="/internal").list(status="all")] == [moved.id]
    assert len(memory.history(moved.id)) == 3
