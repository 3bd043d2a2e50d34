import pytest

from reverie import InvalidInput, Lens

QUESTION = "Which database do we use for billing?"


@pytest.fixture
def team(real_memory):
    notes = [
        {"text": "We decided on PostgreSQL for billing.", "kind": "decision", "importance": 0.9, "at": "2029-12-01"},
        {"text": "The billing database dashboard has a new colour.", "importance": 0.1, "at": "2030-05-31"},
        {"text": "We use oat milk in the kitchen.", "importance": 1, "at": "2030-06-01"},
    ]
    real_memory.remember_many(notes)
    return real_memory


def test_an_old_important_decision_outranks_a_fresh_trivial_note(team):
    assert team.recall(QUESTION)[0].kind == "decision"


@pytest.mark.parametrize("lens", ["default", "planner", "executor", "relevance"])
def test_a_fresh_irrelevant_note_outranks_nothing(team, lens):
    assert all("billing" in match.text for match in team.recall(QUESTION, lens=lens)[:2])


def test_two_views_read_one_store_differently_and_a_call_overrides_its_view(team):
    planner, executor = team.view(lens="planner"), team.view(lens=Lens(1, 2, 0, half_life=7))
    assert planner.recall(QUESTION)[0].kind == "decision"
    assert "dashboard" in executor.recall(QUESTION)[0].text
    assert "dashboard" in planner.recall(QUESTION, lens="executor")[0].text


@pytest.mark.parametrize("weights", [(-1, 0, 0), (0, 0, 0), (float("nan"), 0, 0), (1, 0, 0, 0), ("1", 0, 0)])
def test_a_bad_lens_is_refused(weights):
    with pytest.raises(InvalidInput):
        Lens(*weights)


def test_an_unknown_preset_lists_the_known(memory):
    with pytest.raises(InvalidInput, match="planner"):
        memory.recall("kiln", lens="dreamer")
