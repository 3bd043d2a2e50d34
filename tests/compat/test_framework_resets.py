"""A framework's reset takes what the framework wrote and nothing of a person's, all or nothing."""

from asyncio import run

import pytest

from reverie import ReverieError
from reverie._write import derived
from reverie.compat import cognee
from reverie.compat.cognee._connection import Client, _connection

FACT = "The ferry leaves from pier 4."


@pytest.fixture(autouse=True)
def through_the_tests_handle(memory, monkeypatch):
    """So that cognee's calls go over HTTP when the test's do."""
    monkeypatch.setattr(_connection, "_client", Client(memory, "admin", has_llm=False))


def written(text, **options):
    return run(cognee.remember(text, "port", **options)).items[0]["id"]


def left(memory, status="all"):
    return [record.text for record in memory.list(dataset="port", status=status) if not record.derived]


@pytest.mark.parametrize("is_first", [True, False])
def test_a_persons_own_statement_stays(memory, is_first):
    if not is_first:
        written(FACT)
    theirs = memory.remember(FACT, dataset="port", pinned=True).id
    written(FACT)
    run(cognee.prune.prune_data())
    assert [(one.id, one.pinned) for one in memory.list(dataset="port", status="all")] == [(theirs, True)]


@pytest.mark.parametrize("change", [{"pinned": True}, {"text": "The ferry leaves from pier 5."}, {"importance": 1}])
def test_a_persons_update_stays_through_every_reset(memory, change):
    theirs = memory.update(written(FACT), **change).id
    for _ in range(2):
        run(cognee.prune.prune_system())
        assert [one.id for one in memory.list(dataset="port", status="all")] == [theirs]


def test_a_persons_earlier_fact_stays_and_holds_again_unless_they_dropped_it(memory):
    memory.remember("The crane runs Debian.", dataset="port")
    written("The crane no longer runs Debian.")
    memory.resolve(keep=written(FACT), drop=memory.remember("Board by the lighthouse.", dataset="port").id)
    assert left(memory, "current") == ["The crane no longer runs Debian.", FACT]
    run(cognee.prune.prune_data())
    assert left(memory, "current") == ["The crane runs Debian."]
    assert left(memory, "superseded") == ["Board by the lighthouse."]


def test_a_fault_part_of_the_way_erases_nothing(memory, monkeypatch):
    memory.remember("Tickets are sold aboard.", dataset="port")
    written(FACT, session_id="chat")
    run(cognee.remember("The tide turns at six.", "weather"))
    before, erase = memory.stats().records, derived.erase_records

    def failing(tx, dataset, seqs):
        if dataset.name == "weather":
            raise ReverieError("the disk is gone")
        erase(tx, dataset, seqs)

    with monkeypatch.context() as patch:
        patch.setattr(derived, "erase_records", failing)
        with pytest.raises(ReverieError):
            run(cognee.prune.prune_system())
    assert memory.stats().records == before == 4
    run(cognee.prune.prune_system())
    assert (left(memory), memory.stats().records, memory.sessions()) == (["Tickets are sold aboard."], 1, [])
