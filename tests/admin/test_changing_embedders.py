"""A store and its embedder: mismatches, moves and outages."""

import pytest

from reverie import EmbedderMismatch, ModelError, NotFound, ReverieWarning
from reverie.testing import HashEmbedder


class Scripted(HashEmbedder):
    """Calls `before` ahead of each embedding, and keeps the texts that it was given."""

    def __init__(self, before=lambda: None, **options):
        super().__init__(**options)
        self.before = before
        self.texts = []

    def embed(self, texts, *, query=False):
        self.before()
        self.texts += texts
        return super().embed(texts, query=query)


def unplugged():
    raise ConnectionError("the cable is out")


@pytest.mark.parametrize("dimensions", [384, 64])
def test_another_embedder_is_an_error_that_names_both_and_the_cure(open_memory, dimensions):
    saved = open_memory(embedder=HashEmbedder(name="walnut")).remember("The gate sticks.")
    other = open_memory(embedder=HashEmbedder(dimensions, name="hazel"))

    for verb in (other.recall, other.remember):
        with pytest.raises(EmbedderMismatch) as caught:
            verb("gate")
        assert all(part in str(caught.value) for part in ("walnut", "hazel", "reverie reembed"))
    assert [record.id for record in other.list()] == [saved.id]
    assert other.forget(saved.id) == 1


def test_a_store_reopens_with_the_embedder_it_was_written_with(memory, open_memory):
    saved = memory.remember("The gate sticks.")
    reopened = open_memory(embedder=None)
    assert (reopened.recall("gate", method="vectors")[0].id, reopened.stats().embedder) == (saved.id, "hash")


@pytest.mark.local_only("the embedder belongs to the server")
def test_reembedding_moves_history_sessions_and_every_dataset(memory, open_memory):
    old = memory.remember("The gate sticks.", key="gate", at="2020-01-01")
    memory.remember("It was oiled.", key="gate")
    far = memory.remember("The gate is green.", dataset="other")
    note = memory.remember("Shut the gate.", session="s")
    stale = open_memory()
    stale.recall("gate")
    steps = []

    assert memory.reembed(HashEmbedder(64), progress=steps.append) == 4
    assert (steps[-1].done, steps[-1].remaining, memory.stats().embedder) == (4, 0, "hash-64")
    for handle in (memory, open_memory(embedder=HashEmbedder(64))):
        for wanted, options in ((old, {"as_of": "2021-01-01"}), (far, {"datasets": "other"}), (note, {"session": "s"})):
            assert handle.recall("the gate", method="vectors", **options)[0].id == wanted.id
    with pytest.raises(EmbedderMismatch):
        stale.remember("Written with the old model.")


@pytest.mark.local_only("the embedder belongs to the server")
def test_reembedding_resumes_after_a_kill(memory, open_memory, url, children):
    saved = memory.remember_many([f"Plot p{n}" for n in range(1_500)], kind="message")
    code = """
        def stop(progress):
            print(progress.done)
            sys.stdin.readline()
        Memory(sys.argv[1]).reembed(HashEmbedder(64), progress=stop)
    """
    child = children.start(code, url)
    done = int(child.stdout.readline())
    child.kill()
    child.wait()

    embedder = Scripted(dimensions=64)
    resumed = open_memory(embedder=embedder)
    assert 0 < done < 1_500
    assert resumed.reembed(embedder) == 1_500 - done
    assert len(embedder.texts) < 1_500
    assert resumed.stats().unembedded == 0
    for n in (0, 1_499):
        assert resumed.recall(f"Plot p{n}", method="vectors")[0].id == saved[n].id


@pytest.mark.local_only("the embedder belongs to the server")
def test_reembedding_with_a_broken_model_keeps_the_vectors(memory):
    saved = memory.remember("The gate sticks.")
    with pytest.raises(ModelError, match="cable"):
        memory.reembed(Scripted(unplugged, name="hazel"))
    assert memory.recall("gate", method="vectors")[0].id == saved.id


def test_a_failing_embedder_warns_once_loses_no_write_and_is_made_up_for_later(open_memory):
    embedder = Scripted(unplugged)
    memory = open_memory(embedder=embedder)
    with pytest.warns(ReverieWarning, match="the cable is out") as caught:  # noqa: PT031 (one warning for them all)
        saved = [memory.remember("The gate sticks."), memory.remember("Moles dug up the lawn.")]
        found = memory.recall("gate")

    assert [one.category for one in caught].count(ReverieWarning) == 1
    assert (found[0].id, memory.stats().unembedded) == (saved[0].id, 2)
    with pytest.raises(ModelError):
        memory.flush()
    embedder.before = lambda: None
    assert (memory.flush(), memory.flush(), memory.stats().unembedded) == (2, 0, 0)
    assert memory.recall("moles lawn", method="vectors")[0].id == saved[1].id


def test_with_no_network_and_no_model_writes_and_keywords_work(url, children, tmp_path, open_memory):
    code = """
        import warnings
        with warnings.catch_warnings(record=True) as caught, Memory(sys.argv[1]) as memory:
            warnings.simplefilter("always", ReverieWarning)
            memory.remember("The puppy chewed a slipper.")
            memory.remember("Invoices go out monthly.")
            print(memory.recall("slipper")[0].text, sum(each.category is ReverieWarning for each in caught))
    """
    offline = {
        "REVERIE_MODEL_CACHE": str(tmp_path / "models"),
        "HF_HUB_OFFLINE": "1",
        "HF_HOME": str(tmp_path),
        "HF_HUB_CACHE": str(tmp_path),
    }
    assert children.run(code, url, env=offline) == "The puppy chewed a slipper. 1"

    online = open_memory(embedder=None)
    assert online.flush() == 2
    assert online.recall("dog")[0].text == "The puppy chewed a slipper."


def test_a_record_forgotten_while_it_is_embedded_does_not_come_back(memory, open_memory):
    embedder = Scripted(unplugged)
    slow = open_memory(embedder=embedder)
    with pytest.warns(ReverieWarning):
        doomed = slow.remember("The gate sticks.")
    later = []

    def forget_and_write():
        embedder.before = lambda: None
        memory.forget(doomed.id)
        later.append(memory.remember("Moles dug up the lawn."))
        later.append(memory.remember("Moles are blind, or nearly so, they say."))

    embedder.before = forget_and_write
    slow.flush()

    with pytest.raises(NotFound):
        slow.get(doomed.id)
    assert {match.id for match in slow.recall("gate sticks")} <= {saved.id for saved in later}
    assert slow.recall("Moles dug up the lawn.", method="vectors")[0].id == later[0].id


def test_no_lock_is_held_while_a_model_runs(memory, open_memory):
    busy = open_memory(embedder=Scripted(lambda: memory.remember("Meanwhile", kind="message", dataset="other")))
    busy.update(busy.remember("The gate sticks.").id, text="The gate creaks.")
    assert busy.recall("gate")[0].text == "The gate creaks."
    assert len(list(memory.list(dataset="other"))) >= 3
