"""Freely reworded repeats, which the entailment model confirms."""

import pytest

from reverie import ReverieWarning
from reverie._models.entailment import Entailment
from reverie._text.judge.verdicts import could_repeat

OLD, NEW = "The night bus to Skerry makes me feel sick.", "I get nauseous on the night bus to Skerry."

REPEATS = [
    (OLD, NEW),
    ("Parking at the Tarn Hotel is free.", "There is no charge for parking at the Tarn Hotel."),
    ("Dogs are not allowed in the Orrin library.", "It is forbidden to bring dogs into the Orrin library."),
    ("The Selkie ferry has room for 40 cars.", "40 cars fit on the Selkie ferry."),
]
#: The rules refuse these, whatever a model would say.
REFUSED = [
    ("The Selkie ferry has room for 40 cars.", "45 cars fit on the Selkie ferry."),
    ("The crate weighs 40 kg.", "The weight of the crate comes to 40 pounds."),
    ("Mirela is fond of ripe figs.", "Mirella loves ripe figs."),
    ("The boat belongs to Robert.", "Roberts is the owner of the boat."),
    ("The export job writes to bucket eu-1.", "Bucket eu-2 receives what the export job writes."),
    ("Dogs are allowed in the library.", "You cannot bring dogs into the library."),
    ("Oda lent Piet a ladder.", "Piet lent Oda a ladder."),
    ("The shed door is crimson.", "The shed door is red."),
    ("Oda is a vegetarian cook.", "Oda now cooks as a vegan."),
    ("Invoices go out weekly.", "We send out the invoices monthly."),
    ("Oda works in the field of ice hockey.", "Oda works in the field of field hockey."),
    ("Oda leads the choir.", "Oda might be leading the choir."),
    ("She is fond of ripe figs.", "She loves ripe figs."),
]
#: Close in wording, and not the same.
OTHERS = [
    ("Oda teaches the cello at the academy.", "Oda is learning to play the cello at the academy."),
    ("The staging database is backed up every night.", "Every night a backup is made of the production database."),
    ("The north gate opens at 08:00.", "At 08:00 the porter closes the north gate."),
    ("Piet owns a boat.", "Piet is the owner of a wooden racing boat."),
    ("The shed door is painted red.", "The shed has a green door."),
    ("Piet is allergic to walnuts.", "Piet's son has an allergy to walnuts."),
    ("The museum is open on Sundays.", "On Sundays the museum cafe stays open."),
    ("Oda drinks tea in the morning.", "In the evening Oda has a drink of tea."),
    ("The minimum order is 20 crates.", "An order can have at most 20 crates."),
    ("The read timeout is 30 seconds.", "Writes hit their timeout after 30 seconds."),
    ("Piet's older brother lives in Ghent.", "Ghent is home to Piet's younger brother."),
    ("Members can borrow the kayaks.", "The kayaks are for members to buy."),
    ("Oda takes the tram to work.", "Oda goes home from work by tram."),
    ("The lift is checked before opening.", "Checks on the lift happen after opening."),
    ("Piet works part-time at the mill.", "Piet has a full-time job at the mill."),
    ("Some rooms at the inn have a balcony.", "There is a balcony in every room at the inn."),
    ("The pool is heated in winter.", "In summer they heat the pool."),
]


@pytest.fixture(autouse=True)
def switched_on(monkeypatch, away_from_the_real_store):
    monkeypatch.setenv("REVERIE_ENTAILMENT", "default")


@pytest.fixture
def asked(monkeypatch):
    """The pairs of each call to the model."""
    calls, equivalent = [], Entailment.equivalent

    def spy(self, embedder, pairs):
        calls.append(pairs)
        return equivalent(self, embedder, pairs)

    monkeypatch.setattr(Entailment, "equivalent", spy)
    return calls


@pytest.mark.parametrize(("old", "new"), REPEATS)
def test_a_paraphrase_joins_the_record(real_memory, old, new):
    first = real_memory.remember(old, source="sign")
    again = real_memory.remember(new, source="leaflet")
    assert (again.id, again.outcome) == (first.id, "duplicate")
    assert real_memory.get(first.id).sources == ["sign", "leaflet"]


def test_a_batch_is_merged_within_itself_and_written_once(real_memory, asked):
    saved = real_memory.remember_many([OLD, "The kiln is in the yard.", NEW])
    assert [one.outcome for one in saved] == ["added", "added", "duplicate"]
    assert saved[2].id == saved[0].id
    assert real_memory.get(saved[0].id).text == OLD
    assert asked == [[(OLD, NEW)]]


@pytest.mark.parametrize(("old", "new"), REFUSED)
def test_the_rules_refuse_before_any_model(old, new):
    assert not could_repeat(old, new)


@pytest.mark.parametrize(("old", "new"), OTHERS)
def test_a_near_miss_is_kept(real_memory, old, new):
    real_memory.remember(old)
    assert real_memory.remember(new).outcome != "duplicate"


def test_one_frame_with_other_values_never_reaches_the_model(real_memory, asked):
    goods = ["rope", "tar", "salt", "canvas", "nails"]
    real_memory.remember_many([f"The chandler on the quay sells {one}." for one in goods])
    real_memory.remember_many([f"Locker {number} holds the spare oars." for number in range(20)])
    assert asked == []


def test_nothing_is_merged_across_a_scope(real_memory, asked):
    real_memory.remember(OLD, scope="/north")
    assert real_memory.remember(NEW, scope="/south").outcome == "added"
    assert asked == []


def test_a_fact_forgotten_while_the_model_runs_takes_no_repeat_with_it(real_memory, open_memory, monkeypatch):
    first, other = real_memory.remember(OLD), open_memory(embedder="default")

    def forget_and_confirm(self, embedder, pairs):
        other.forget(first.id)  # It would wait for ever if the write still held its lock.
        return set(pairs)

    monkeypatch.setattr(Entailment, "equivalent", forget_and_confirm)
    assert real_memory.remember(NEW).outcome == "added"


@pytest.mark.parametrize("setting", ["off", ""])
def test_it_is_off_unless_asked_for(open_memory, monkeypatch, asked, setting):
    monkeypatch.setenv("REVERIE_ENTAILMENT", setting)
    memory = open_memory(embedder="default")
    pairs = [(OLD, NEW), ("Ana teaches the cello.", "Ana is learning the cello.")]
    assert [memory.remember(text).outcome for pair in pairs for text in pair] == ["added"] * 4
    assert asked == []


def test_a_model_that_cannot_load_costs_one_warning(open_memory, monkeypatch):
    monkeypatch.setenv("REVERIE_ENTAILMENT", "cross-encoder/ms-marco-MiniLM-L6-v2")
    memory = open_memory(embedder="default")
    with pytest.warns(ReverieWarning, match="cannot judge entailment") as caught:
        outcomes = [memory.remember(text).outcome for pair in REPEATS[:2] for text in pair]
    assert outcomes == ["added"] * 4
    assert len(caught) == 1
