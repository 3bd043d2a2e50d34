"""What a caller cannot see has no effect on what they are told."""

import random

import pytest

from reverie._store import keywords
from reverie._store.sqlite import vectors
from reverie.testing import HashEmbedder

WORDS = ["ferry", "invoice", "harbour", "crane", "permit", "tide", "cargo", "berth", "Marlowe", "Quennell", "Ibarra"]
QUESTIONS = ["What did Marlowe say about the permit?", "Zelenko harbour crane", "Quennell", "tide cargo berth ferry"]


def notes(seed, count, words, **more):
    chance = random.Random(seed)
    for number in range(count):
        text = f"Entry {number}: the {' and '.join(chance.choices(words, k=chance.randint(1, 5 * seed)))}."
        chat = {"kind": "message", "speaker": chance.choice(["Marlowe", "Odile"]), "thread": f"t{number % 3}"}
        yield {"text": text, **(chat if number % 2 else {"kind": "passage"}), **more}


def told(handle):
    found = [handle.recall(question, depth=depth) for question in QUESTIONS for depth in ("fast", "deep")]
    found.append(handle.recall(QUESTIONS[1], method="keywords"))
    return [([(match.text, match.reasons) for match in one], one.confidence, one.gaps) for one in found]


@pytest.mark.parametrize("hidden", [1, 150])
def test_others_private_records_change_no_score(memory, monkeypatch, hidden):
    monkeypatch.setattr(keywords, "POSTINGS_BUDGET", 20)
    monkeypatch.setattr("reverie._store.keywords._MAX_SPEAKER_POSTINGS", 20)
    ana, shared = memory.view(user="ana"), list(notes(1, 240, WORDS))
    for dataset in "plain", "mixed":
        ana.remember_many(shared[:120], dataset=dataset)
        if dataset == "mixed":
            ana.remember_many(list(notes(9, hidden, [*WORDS, "Zelenko"], private=True)), dataset=dataset)
            ana.remember("Marlowe met Zelenko.", kind="message", thread="t1", private=True, dataset=dataset)
        ana.remember_many(shared[120:], dataset=dataset)
        ana.access.grant("ben", dataset, "read")

    plain, mixed = (told(memory.view(user="ben", dataset=f"ana/{name}")) for name in ("plain", "mixed"))
    assert all(matches for matches, _, _ in plain)
    assert mixed == plain
    graphs = [memory.view(user="ben", dataset=f"ana/{name}").graph.entities() for name in ("plain", "mixed")]
    assert [(one.name, one.mentions) for one in graphs[0]] == [(one.name, one.mentions) for one in graphs[1]]
    assert "Zelenko" in ana.recall("Zelenko", datasets=["mixed"])[0].text


def test_other_scopes_change_no_score_of_a_view(memory, monkeypatch):
    monkeypatch.setattr(keywords, "POSTINGS_BUDGET", 20)
    acme = memory.view(scope="/customers/acme")
    acme.remember_many(list(notes(1, 60, WORDS)))
    before = told(acme)
    memory.remember_many(list(notes(3, vectors.RESCORED, [*WORDS, "Zelenko"])), scope="/customers/globex")
    assert told(acme) == before


class Failing(HashEmbedder):
    def embed(self, texts, *, query=False):
        raise OSError("unplugged")


@pytest.mark.filterwarnings("ignore::reverie.ReverieWarning")
def test_flush_counts_only_what_the_caller_sees(memory, open_memory):
    ana = open_memory(embedder=Failing()).view(user="ana")
    ana.remember("The tide is high.", dataset="team")
    ana.remember_many(["Zelenko rang.", "Zelenko wrote."], dataset="team", private=True)
    ana.access.grant("ben", "team", ["read", "write"])
    assert [memory.view(user=user).flush() for user in ("ben", "ana")] == [1, 2]
