import json

import pytest

from reverie import InvalidInput
from reverie.evals._facts import Pair, count_steps, evaluate, read_pairs
from reverie.evals._figures import Share

PAIRS = [
    Pair("Ana lives in Porto.", "Ana moved to Braga.", "replaces", "Where does Ana live?"),
    Pair("The front gate is green.", "The back gate is black.", "coexists", "What colour is the front gate?"),
    Pair("Ben wrote the handbook.", "The handbook was written by Ben.", "duplicate", ""),
]


def test_each_measure_is_taken_over_its_own_pairs_and_nothing_is_left(memory):
    done = []
    measures = evaluate(memory, PAIRS, advance=done.append)
    assert measures.pop("coexisting_lost") == Share(0, 1, 0.0)
    assert set(measures.values()) == {Share(1, 1, 1.0)}
    assert sum(done) == count_steps(PAIRS)
    assert not [dataset for dataset in memory.datasets() if dataset.name.startswith("eval-")]


def test_superseding_a_coexisting_fact_counts_as_a_loss(memory):
    measures = evaluate(memory, [Pair("Ana lives in Porto.", "Ana lives in Braga.", "coexists", "Where is Ana?")])
    assert measures["coexisting_lost"] == Share(1, 1, 1.0)
    assert measures["duplicates_merged"] == Share(0, 0, None)


def test_an_update_that_was_merged_is_not_found(memory):
    measures = evaluate(memory, [Pair("Ana lives in Porto.", "Ana lives in Porto.", "replaces", "Where is Ana?")])
    assert measures["current_above_stale"].count == 0


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ([], "line 1: a pair must be a JSON object"),
        ({"old": "a", "new": "b", "label": "other"}, "line 1: 'label' must be one of"),
        ({"old": "a", "new": " ", "label": "duplicate"}, "line 1: 'new' must be a text"),
        ({"old": "a", "new": "b", "label": "replaces"}, "line 1: 'question' must be a text"),
        (None, "has no pairs"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(tmp_path, line, complaint):
    (tmp_path / "pairs.jsonl").write_text("" if line is None else json.dumps(line))
    with pytest.raises(InvalidInput, match=complaint):
        read_pairs(tmp_path / "pairs.jsonl")
