"""When the judge runs: before the lock, never with `HashEmbedder` by default, and in `improve` if it could not."""

import pytest

from reverie import InvalidInput, ModelError, ReverieWarning
from reverie._models.judge import Judge
from reverie._write import remember
from reverie.testing import HashEmbedder

NINE, TEN, ELEVEN = (f"The ferry leaves at {hour}." for hour in ("09:00", "10:30", "11:45"))
FREE, NO_CHARGE = "Parking at the Tarn Hotel is free.", "There is no charge for parking at the Tarn Hotel."


def texts(records):
    return sorted(record.text for record in records)


@pytest.fixture
def asked(monkeypatch):
    """The pairs that the model was given."""
    pairs, probabilities = [], Judge.probabilities
    monkeypatch.setattr(Judge, "probabilities", lambda self, own: pairs.extend(own) or probabilities(self, own))
    return pairs


@pytest.fixture
def meanwhile(monkeypatch):
    """Call it with a function, to have that run once while the model judges its next pair."""
    waiting, probabilities = [], Judge.probabilities

    def interrupted(self, pairs):
        if pairs and waiting:
            waiting.pop()()
        return probabilities(self, pairs)

    monkeypatch.setattr(Judge, "probabilities", interrupted)
    return waiting.append


@pytest.mark.without_judge
def test_with_the_test_embedder_no_model_runs_and_only_exact_repeats_merge(memory, asked):
    assert [one.outcome for one in memory.remember_many([NINE, TEN, TEN])] == ["added", "added", "duplicate"]
    assert (memory.improve().merged, texts(memory.list()), asked) == (0, [NINE, TEN], [])


@pytest.mark.without_judge
def test_it_is_on_by_default_with_a_real_embedder(real_memory):
    assert real_memory.remember_many([NINE, TEN])[1].outcome == "replaced"


@pytest.mark.without_judge
def test_with_no_judge_an_agent_still_disputes_a_persons_fact(memory):
    memory.remember(NINE, key="ferry")
    assert memory.remember(TEN, origin="agent").outcome == "disputed"
    assert memory.remember("The kiln is in the yard.", origin="agent").outcome == "added"


def test_a_setting_that_names_nothing_is_refused(open_memory, monkeypatch):
    monkeypatch.setenv("REVERIE_JUDGE", "of")
    with pytest.raises(InvalidInput, match="REVERIE_JUDGE must be on, off or a folder"):
        open_memory()


@pytest.mark.local_only("the warning is the server's")
def test_if_the_model_cannot_load_writes_are_kept_and_improve_judges_them(open_memory, monkeypatch, tmp_path, asked):
    monkeypatch.setenv("REVERIE_JUDGE", str(tmp_path))
    broken = open_memory()
    notes = [
        {"text": TEN, "at": "2030-02-01"},
        {"text": ELEVEN, "at": "2030-03-01"},
        {"text": NINE, "at": "2030-01-01"},
    ]
    with pytest.warns(ReverieWarning, match=r"improve\(\) judges them") as caught:
        saved = [broken.remember(**note) for note in [*notes, {"text": FREE}, {"text": NO_CHARGE}]]
    assert [one.category for one in caught].count(ReverieWarning) == 1
    assert ({one.outcome for one in saved}, broken.improve().merged) == ({"added"}, 0)

    monkeypatch.setenv("REVERIE_JUDGE", "on")
    memory = open_memory()
    assert (memory.improve().merged, texts(memory.list(kinds=["fact"]))) == (1, [FREE, ELEVEN])
    held = [texts(memory.recall("When does the ferry leave?", as_of=f"2030-0{month}-15")) for month in (1, 2, 3)]
    assert held == [[NINE], [TEN], [ELEVEN]]
    assert memory.doctor().ok

    memory.restore(saved[0].id)
    asked.clear()
    assert (memory.improve().merged, memory.get(saved[0].id).status, asked) == (0, "current", [])


def test_improve_links_loaded_facts_and_does_not_undo_a_restore(memory, opener, new_url, clock, tmp_path):
    first, _ = memory.remember_many([NINE, TEN])
    memory.restore(first.id)
    memory.export(tmp_path / "export.jsonl")
    with opener(new_url(), embedder="hash", clock=clock) as other:
        other.load(tmp_path / "export.jsonl")
        other.improve()
        assert (texts(other.list()), len(other.conflicts())) == ([NINE, TEN], 1)


def test_a_fact_forgotten_while_the_model_runs_takes_no_repeat_with_it(memory, open_memory, meanwhile):
    first, other = memory.remember(FREE), open_memory()
    meanwhile(lambda: other.forget(first.id))  # It would wait for ever if the write held the lock.
    assert memory.remember(NO_CHARGE).outcome == "added"


def test_a_fact_pinned_while_the_model_runs_is_only_disputed(memory, open_memory, meanwhile):
    memory.remember(NINE)
    meanwhile(lambda: open_memory().remember(NINE, pinned=True))
    assert memory.remember(TEN).outcome == "disputed"


def test_a_neighbour_written_while_the_model_runs_is_judged_too(memory, open_memory, meanwhile):
    memory.remember(NINE)
    meanwhile(lambda: open_memory().remember(TEN))
    assert texts(memory.remember(ELEVEN).related) == [TEN]
    assert texts(memory.list()) == [ELEVEN]


def test_a_large_batch_leaves_such_a_neighbour_to_improve(memory, open_memory, meanwhile, monkeypatch):
    monkeypatch.setattr(remember, "_MAX_RETRIED_NOTES", 1)
    memory.remember(NINE)
    meanwhile(lambda: open_memory().remember(TEN))
    memory.remember_many([ELEVEN, FREE])
    assert texts(memory.list()) == [FREE, TEN, ELEVEN]
    memory.improve()
    assert texts(memory.list()) == [FREE, ELEVEN]


def test_a_fact_with_no_close_neighbour_runs_no_model(real_memory, asked):
    real_memory.remember_many([NINE, "Glaze costs 12 euros a jar.", "Ana is allergic to sesame.", FREE])
    assert asked == []


@pytest.mark.parametrize(
    ("held", "written"), [((NINE, "2030-01-01"), (NINE, "2030-02-01")), ((TEN, "2030-02-01"), (NINE, "2030-01-01"))]
)
def test_a_repeat_or_a_late_fact_also_meets_a_neighbour_written_meanwhile(
    memory, open_memory, meanwhile, held, written
):
    memory.remember_many([{"text": held[0], "at": held[1]}, {"text": "The ferry takes cars.", "at": "2030-01-01"}])
    meanwhile(lambda: open_memory().remember(ELEVEN, at="2030-03-01"))
    memory.remember(written[0], at=written[1])
    assert texts(memory.list()) == [ELEVEN, "The ferry takes cars."]


@pytest.mark.without_judge
def test_improve_keeps_the_value_that_was_stated_last(open_memory, monkeypatch):
    open_memory().remember_many([{"text": text, "at": f"2030-0{n}-01"} for n, text in enumerate([NINE, TEN] * 2, 1)])
    monkeypatch.setenv("REVERIE_JUDGE", "on")
    (memory := open_memory()).improve()
    assert texts(memory.list()) == [TEN]


@pytest.mark.without_judge
def test_improve_does_not_overrule_a_person(open_memory, monkeypatch):
    unjudged = open_memory()
    unjudged.resolve(keep=[one.id for one in unjudged.remember_many([NINE, TEN])])
    monkeypatch.setenv("REVERIE_JUDGE", "on")
    (memory := open_memory()).improve()
    assert (texts(memory.list()), memory.conflicts()) == ([NINE, TEN], [])


@pytest.mark.local_only("the warning is the server's")
def test_with_the_embedder_down_from_the_start_words_still_find_the_neighbour(open_memory):
    class Down:
        name = HashEmbedder().name

        @property
        def dimensions(self):
            raise ModelError("The endpoint is down.")

        def embed(self, texts, *, query=False):
            raise ModelError("The endpoint is down.")

    open_memory().remember(NINE)
    with pytest.warns(ReverieWarning, match="endpoint is down"):
        assert open_memory(embedder=Down()).remember(TEN).outcome == "replaced"
