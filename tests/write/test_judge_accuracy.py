"""Floors on how well `remember` tells updates, repeats and facts that both hold apart, with the real models.

The judge was trained on none of these pairs. Each floor is a little under what docs/benchmarks.md reports.
"""

import runpy
from collections import Counter
from pathlib import Path

import pytest

from reverie import Memory
from reverie.evals import _facts as facts

DATA = Path(__file__).parent.parent / "data"
TRAINING = Path(__file__).parent.parent.parent / "training"


@pytest.fixture
def memory():
    with Memory(":memory:", reranker=False) as memory:
        yield memory


def test_the_test_pairs_meet_the_floors(memory):
    figures = facts.evaluate(memory, facts.read_pairs(TRAINING / "test-pairs.jsonl"))
    share = {name: figure.share for name, figure in figures.items()}
    assert share["coexisting_lost"] <= 0.01
    assert share["stale_superseded"] >= 0.8
    assert share["current_above_stale"] >= 0.95
    assert share["coexisting_first"] >= 0.9
    assert share["duplicates_merged"] >= 0.7


def test_minimal_contrasts_meet_the_floors(memory):
    outcomes, totals = Counter(), Counter()
    for number, line in enumerate((DATA / "pairs-minimal.txt").read_text(encoding="utf-8").splitlines()):
        label, *texts = line.split(" | ")
        outcomes[label, memory.remember_many(texts, dataset=f"pair{number}")[1].outcome] += 1
        totals[label] += 1
    assert outcomes["replaces", "duplicate"] == 0
    assert outcomes["differs", "duplicate"] + outcomes["coexists", "duplicate"] <= 3
    assert outcomes["coexists", "replaced"] <= 4
    assert outcomes["replaces", "replaced"] + outcomes["replaces", "disputed"] >= 0.85 * totals["replaces"]
    assert outcomes["duplicate", "duplicate"] >= 0.6 * totals["duplicate"]


def test_one_persons_likes_all_stay(memory):
    likes = (TRAINING / "test-likes.txt").read_text(encoding="utf-8").splitlines()
    memory.remember_many(likes)
    assert sorted(record.text for record in memory.list()) == sorted(likes)
    disputed = {side.id for dispute in memory.conflicts(limit=1000) for side in (dispute.first, dispute.second)}
    assert len(disputed) < 0.1 * len(likes)


def test_a_stream_of_facts_keeps_the_newest_value_first(memory):
    stream = runpy.run_path(str(DATA / "fact_stream.py"))["pairs"](150)
    figures = facts.evaluate(memory, [facts.Pair(**pair) for pair in stream])
    assert figures["current_first"].count >= 0.9 * figures["current_first"].total
    assert figures["coexisting_lost"].count <= 1


def test_no_test_pair_is_in_the_training_data():
    trained = set()
    for path in (TRAINING / "data").glob("*.txt"):
        for label, _, text in (line.partition(" ") for line in path.read_text(encoding="utf-8").splitlines()):
            if label == "O":
                older = text
            elif label in ("R", "C", "D", "U"):
                trained.add((older, text))
    files = [*TRAINING.glob("test-pairs*.jsonl"), *DATA.glob("pairs-*.jsonl")]
    assert len(trained) >= 15_000
    assert trained.isdisjoint((pair.old, pair.new) for file in files for pair in facts.read_pairs(file))


@pytest.mark.parametrize("name", ["development", "free-prose", "held-out"])
def test_short_everyday_pairs_meet_the_floors(memory, name):
    figures = facts.evaluate(memory, facts.read_pairs(DATA / f"pairs-{name}.jsonl"))
    assert figures["coexisting_lost"].count <= 1
    assert figures["stale_superseded"].share >= 0.75
    assert figures["current_above_stale"].share >= 0.9
