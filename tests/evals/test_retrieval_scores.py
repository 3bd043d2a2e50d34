import pytest

from reverie import InvalidInput, Memory, ModelError
from reverie.evals.retrieval import count_steps, evaluate
from reverie.evals.sets import Item, Question, Store
from reverie.testing import HashEmbedder


def store(texts, *questions, **details):
    return Store("s", "set, line 4", [Item(id, {"text": text, **details}) for id, text in texts.items()], [*questions])


def ask(text, *evidence, group="all"):
    return Question(text, None, group, frozenset(evidence), None)


@pytest.fixture
def memory(tmp_path):
    with Memory(tmp_path / "store.db", embedder="hash") as memory:
        yield memory


def test_recall_is_the_share_of_evidence_averaged_over_answerable_questions(memory):
    one = store(
        {"a": "red kiln", "b": "blue kiln", "c": "green gate"},
        *(ask("kiln", "a", "b", group="two"), ask("gate", "c", group="one"), ask("red", "c", group="one")),
        ask("unknown"),
    )
    done = []
    report = evaluate(memory, [one], cutoffs=[1, 2], advance=done.append)
    assert report.groups["two"].recall["keywords"] == {1: 0.5, 2: 1.0}
    assert report.groups["one"].recall["keywords"][1] == 0.5
    assert (report.overall.questions, report.overall.recall["keywords"][1], report.unanswerable) == (3, 0.5, 1)
    assert sum(done) == count_steps(one)


def test_one_record_counts_for_every_item_that_repeats_it(memory):
    report = evaluate(memory, [store({"a": "red kiln", "b": "red kiln"}, ask("kiln", "a", "b"))], cutoffs=[1])
    assert report.overall.recall["hybrid"] == {1: 1.0}


def test_stores_see_neither_each_other_nor_what_was_there(memory):
    memory.remember("red kiln")
    stores = [store({"a": "red kiln"}, ask("red kiln", "a")), store({"z": "a kiln"}, ask("red kiln", "z"))]
    assert evaluate(memory, stores, cutoffs=[1]).overall.recall["hybrid"] == {1: 1.0}
    assert [(dataset.name, dataset.records) for dataset in memory.datasets()] == [("main", 1)]


def test_an_item_that_cannot_be_stored_is_named(memory):
    with pytest.raises(InvalidInput, match="set, line 4, item 'a': at"):
        evaluate(memory, [store({"a": "kiln"}, ask("kiln", "a"), at="May")])


def test_an_interrupted_run_leaves_no_dataset(memory):
    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        evaluate(memory, [store({"a": "kiln"}, ask("kiln", "a"))], advance=interrupt)
    assert memory.datasets() == []


@pytest.mark.filterwarnings("default::reverie.ReverieWarning")
def test_a_fallback_on_keywords_is_not_scored(tmp_path):
    class FailsOnQuestions(HashEmbedder):
        def embed(self, texts, *, query=False):
            if query:
                raise OSError("out of reach")
            return super().embed(texts)

    with (
        Memory(tmp_path / "store.db", embedder=FailsOnQuestions()) as memory,
        pytest.raises(ModelError, match="out of reach"),
    ):
        evaluate(memory, [store({"a": "kiln"}, ask("kiln", "a"))])


def test_a_set_with_nothing_to_score_is_an_error(memory):
    with pytest.raises(InvalidInput, match="no question with evidence"):
        evaluate(memory, [store({}, ask("kiln"))])
