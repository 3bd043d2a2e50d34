import pytest

from reverie import ReverieWarning

NOTES = ["Marta has the spare key.", "The spare tyre is flat.", "The key result was a late launch."]
SURE, UNSURE = "Who has the spare key?", "Did Zoltan lose a spare piano key in Lisbon?"


class Spy:
    name = "spy"

    def __init__(self, *, fails=False):
        self.read, self.fails = [], fails

    def score(self, question, texts):
        self.read += texts
        if self.fails:
            raise OSError("out of order")
        return [0.0] * len(texts)


def test_fast_never_reranks_auto_does_when_unsure_and_deep_always(open_memory):
    spy = Spy()
    memory = open_memory(embedder="default", reranker=spy)
    memory.remember_many(NOTES)
    for depth, expected in ("fast", []), ("auto", [UNSURE]), ("deep", [SURE, UNSURE]):
        for question in SURE, UNSURE:
            spy.read.clear()
            memory.recall(question, depth=depth)
            assert bool(spy.read) == (question in expected), (depth, question)


def test_a_failing_reranker_warns_once_and_recall_goes_on(open_memory):
    memory = open_memory(reranker=Spy(fails=True))
    memory.remember_many(NOTES)
    with pytest.warns(ReverieWarning, match="out of order") as warned:
        assert [memory.recall(SURE, depth="deep")[0].text for _ in range(2)] == NOTES[:1] * 2
    assert [one.category for one in warned].count(ReverieWarning) == 1


@pytest.mark.parametrize("depth", ["fast", "auto", "deep"])
def test_no_depth_neighbour_or_hop_leaves_the_filters_or_rights(open_memory, depth):
    spy = Spy()
    memory = open_memory(reranker=spy)
    ana, ben = memory.view(user="ana"), memory.view(user="ben")
    shared = {"dataset": "team", "scope": "/ops", "categories": ["open"], "thread": "t"}
    for index, hidden in enumerate([{"private": True}, {"scope": "/hr"}, {"categories": ["shut"]}, {"dataset": "own"}]):
        ana.remember(f"Acme's sync {index} uses Ledger.", **shared)
        ana.remember(f"Secret {index}: Noor is on call for Ledger.", **shared | hidden)
    ana.access.grant("ben", "team", "read")
    view = ben.view(dataset="team", scope="/ops")
    found = view.recall("Who is on call for what Acme's sync uses?", categories=["open"], depth=depth)
    assert len(found) == 4
    assert "Secret" not in repr([found, spy.read])
