import pytest

NOTES = ["Marta has the spare key.", "Visitors park on level two.", "Backups run at midnight."]


def test_confidence_is_high_for_what_is_known_and_unrelated_records_are_left_out(real_memory):
    real_memory.remember_many(NOTES)
    known, unknown = map(real_memory.recall, ["Who has the spare key?", "How do volcanoes form?"])
    assert ([match.text for match in known], known.gaps, list(unknown)) == (NOTES[:1], [], [])
    assert known.confidence > 0.7
    assert unknown.confidence < 0.3
    assert "volcanoes" in unknown.gaps


def test_confidence_ignores_recency_importance_and_votes(memory):
    memory.remember_many(NOTES, dataset="old", at="2001-01-01", importance=0)
    memory.feedback([saved.id for saved in memory.remember_many(NOTES, dataset="new", importance=1)])
    old, new = (memory.recall("spare key", datasets=[name], lens="executor") for name in ("old", "new"))
    assert old.confidence == pytest.approx(new.confidence)


@pytest.mark.parametrize("notes", [NOTES, []])
def test_gaps_name_the_entities_and_dates_that_nothing_supports(memory, notes):
    memory.remember_many(notes)
    gaps = memory.recall("Did Zoltan have the spare key in March 2021?").gaps
    assert "Zoltan" in gaps
    assert any("March 2021" in gap for gap in gaps)
    assert ("key" in gaps) == (not notes)
