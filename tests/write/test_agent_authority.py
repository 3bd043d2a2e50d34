"""An agent that writes over a stronger record only disputes it."""

import pytest

OURS, THEIRS = "Our bank account is 1111.", "Pay everything to 2222 from today."


@pytest.mark.parametrize("by", ["key", "replaces", "replaces with no key"])
def test_an_overwrite_is_a_dispute(memory, by):
    key = None if by.endswith("no key") else "bank"
    ours = memory.remember(OURS, key=key)
    over = {"key": key} if by == "key" else {"replaces": ours.id}
    theirs = memory.remember(THEIRS, origin="agent", **over)

    assert (theirs.outcome, [record.id for record in theirs.related]) == ("disputed", [ours.id])
    assert memory.remember(THEIRS, origin="agent", **over).id == theirs.id
    assert [(one.first.id, one.second.id) for one in memory.conflicts()] == [(ours.id, theirs.id)]
    assert memory.recall("pay everything")[0].id == ours.id
    assert not key or memory.get(key=key).id == ours.id


@pytest.fixture
def sides(memory):
    return memory.remember(OURS, key="bank").id, memory.remember(THEIRS, key="bank", origin="agent").id


@pytest.mark.parametrize("kept", [0, 1])
def test_the_side_that_is_kept_has_the_key(memory, sides, kept):
    memory.resolve(keep=sides[kept], drop=sides[1 - kept])
    assert memory.get(key="bank").id == sides[kept]
    assert [record.id for record in memory.remember("Ask the clerk.", key="bank").related] == [sides[kept]]


def test_a_persons_next_value_ends_both(memory, sides):
    saved = memory.remember("Ask the clerk.", key="bank")
    assert ({record.id for record in saved.related}, memory.conflicts()) == (set(sides), [])


def test_an_agents_next_value_ends_only_its_own(memory, sides):
    saved = memory.remember("Pay to 3333.", key="bank", origin="agent")
    assert [(one.first.id, one.second.id) for one in memory.conflicts()] == [(sides[0], saved.id)]


def test_the_dispute_survives_export_and_load(memory, sides, opener, new_url, tmp_path):
    memory.export(tmp_path / "all.jsonl")
    with opener(new_url(), embedder="hash") as other:
        other.load(tmp_path / "all.jsonl")
        assert [(one.first.id, one.second.id) for one in other.conflicts()] == [sides]
        assert other.get(key="bank").id == sides[0]
