"""Threads, event loops and processes on one store."""

import asyncio
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from reverie import AsyncMemory, Conflict, InvalidInput, Memory, NotFound, PermissionDenied
from reverie.testing import HashEmbedder

pytestmark = pytest.mark.without_judge


def test_interleaved_threads_on_one_handle_never_cross_datasets(memory):
    def work(n):
        dataset = ("east", "west")[n % 2]
        saved = memory.remember(f"{dataset} parcel p{n}", dataset=dataset, kind="message")
        return memory.recall(f"{dataset} parcel p{n}", datasets=[dataset])[0].id == saved.id

    with ThreadPoolExecutor(24) as pool:
        assert all(pool.map(work, range(96)))
    for dataset in ("east", "west"):
        assert [record.text.split()[0] for record in memory.list(dataset=dataset)] == [dataset] * 48


def test_of_several_racing_updates_one_wins(memory):
    saved = memory.remember("The first draft")
    with ThreadPoolExecutor(6) as pool:
        errors = [each.exception() for each in [pool.submit(memory.update, saved.id, f"Draft {n}") for n in range(6)]]
    assert (errors.count(None), sum(isinstance(error, Conflict) for error in errors)) == (1, 5)
    assert len(memory.history(saved.id)) == 2


def test_the_async_handle_has_every_method():
    assert {name for name in dir(Memory) if name[0] != "_"} == {name for name in dir(AsyncMemory) if name[0] != "_"}


def test_the_async_handle_does_what_the_plain_one_does(url):
    async def story():
        async with AsyncMemory(url, embedder=HashEmbedder()) as memory:
            first, _ = await asyncio.gather(
                memory.remember("Tea at four"), memory.remember_many(["Scones"], scope="/a")
            )
            second = await memory.update(first.id, text="Tea at five")
            assert (await memory.recall("tea"))[0].id == second.id
            assert (await memory.restore(first.id)) == await memory.get(first.id)
            assert len(await memory.history(first.id)) == 2
            assert [record async for record in memory.list()] == await memory.list()
            assert (await memory.view(scope="/a").tree()).records == await memory.forget(scope="/a") == 1
            with pytest.raises(NotFound):
                await memory.get("missing")
            with pytest.raises(InvalidInput):
                await memory.remember(" ")
            with pytest.raises(PermissionDenied):
                await memory.view(read_only=True).compact()

    asyncio.run(story())


def test_one_async_handle_outlives_its_event_loop(url):
    memory = AsyncMemory(url, embedder=HashEmbedder())
    saved = asyncio.run(memory.remember("Tea at four"))
    assert asyncio.run(memory.recall("tea"))[0].id == saved.id
    asyncio.run(memory.close())


def test_the_plain_handle_works_inside_a_running_loop(memory):
    async def story():
        return memory.remember("Tea at four").id == memory.recall("tea")[0].id

    assert asyncio.run(story())


def test_the_loop_keeps_running_while_a_model_works(url):
    async def story():
        loop, answered = asyncio.get_running_loop(), []

        class NeedsTheLoop(HashEmbedder):
            def embed(self, texts, *, query=False):
                heard = threading.Event()
                loop.call_soon_threadsafe(heard.set)
                answered.append(heard.wait(60))
                return super().embed(texts, query=query)

        async with AsyncMemory(url, embedder=NeedsTheLoop()) as memory:
            await memory.remember("Tea at four")
            await memory.recall("tea")
        return answered

    assert set(asyncio.run(story())) == {True}


@pytest.mark.opens_store
def test_four_processes_set_up_a_new_store_once(url, children, open_memory):
    code = """
        import reverie._transport.local  # So that the race is over the store, not over imports.
        together()
        with Memory(sys.argv[1], embedder=HashEmbedder()) as memory:
            print(memory.remember("Here", kind="message").id)
    """
    ids = children.race(4, code, url)
    assert sorted(record.id for record in open_memory().list()) == sorted(ids)


@pytest.mark.opens_store
def test_eight_processes_writing_one_fact_all_get_one_record(memory, url, children):
    code = """
        with Memory(sys.argv[1], embedder=HashEmbedder()) as memory:
            together()
            saved = memory.remember("The drawbridge rises at noon.")
            memory.remember(f"Keeper {sys.argv[2]}", key="keeper", dataset="rota")
            print(saved.id, saved.outcome)
    """
    answers = sorted(children.race(8, code, url))

    [record] = memory.list(status="all")
    assert answers == [f"{record.id} added"] + [f"{record.id} duplicate"] * 7
    [keeper] = memory.list(dataset="rota")
    assert len(memory.history(keeper.id)) == 8


WRITER = """
    import itertools, os, warnings
    warnings.simplefilter("error", ReverieWarning)
    memory, name = Memory(sys.argv[1], embedder=HashEmbedder()), sys.argv[2]
    with open(sys.argv[3], "ab", buffering=0) as acknowledged:
        for n in itertools.count():
            batch = f"{name}n{n}"
            saved = memory.remember_many([f"{batch} part {part}" for part in "abc"], kind="message", source=batch)
            acknowledged.write("".join(f"{each.id} {batch}\\n" for each in saved).encode())
            memory.remember(batch, key="latest", dataset="state")
            if n % 5 == 4:
                memory.recall(batch)
                memory.forget(memory.remember(batch, dataset="scratch").id)
            if n == 0:
                print("writing")
"""


def test_writers_killed_at_random_lose_no_acknowledged_write_and_see_no_lock_error(memory, url, children, tmp_path):
    chance, log = random.Random(7), tmp_path / "acknowledged"

    def writing(child):
        assert child.stdout.readline() == "writing\n", child.stderr.read()
        return child

    def kill(child):
        time.sleep(chance.uniform(0, 0.2))
        alive = child.poll() is None
        child.kill()
        assert (child.communicate()[1], alive) == ("", True)

    writers = [writing(child) for child in [children.start(WRITER, url, f"w{n}", log) for n in range(3)]]
    for n in range(3, 8):
        kill(writers.pop(chance.randrange(3)))
        writers.append(writing(children.start(WRITER, url, f"w{n}", log)))
    for child in writers:
        kill(child)

    stored = {record.id: record.source for record in memory.list()}
    acknowledged = dict(line.split() for line in log.read_text().splitlines())
    assert len(acknowledged) >= 24
    assert acknowledged.items() <= stored.items()
    assert len(stored) == 3 * len(set(stored.values())), "a batch was half written"
    assert len(list(memory.list(dataset="state"))) == 1
    memory.flush()
    for batch in chance.sample(sorted(set(acknowledged.values())), 8):
        for method in ("keywords", "vectors"):
            assert memory.recall(batch, method=method)[0].source == batch
