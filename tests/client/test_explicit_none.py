"""A None or a blank from a failed look-up never widens an erasure or a view."""

import asyncio
import io

import pytest

from reverie import AsyncMemory, InvalidInput

SELECTORS = ["id", "dataset", "scope", "session", "key", "source", "categories", "older_than", "user"]


def exported(memory):
    memory.export(file := io.StringIO())
    return file.getvalue()


@pytest.fixture
def furnished(memory):
    memory.remember("The van is blue.", key="van")
    memory.view(user="ana").remember("Ana drives the van.")
    memory.access.grant("ana", "main", ["read", "write"])
    memory.checkpoints.put("trip", 1)
    memory.checkpoints.put("trip", 2)
    memory.session("chat").pin("Answer in French.")
    with memory.run("tour") as run:
        run.step("start", lambda: 1)
    return memory


@pytest.mark.parametrize("missing", [None, ""])
def test_no_erasure_takes_a_missing_selector(furnished, missing):
    memory, before = furnished, exported(furnished)
    calls = [
        *(
            lambda name=name, place=place: memory.forget(**{**place, name: missing})
            for name in [*SELECTORS, "dry_run", "derived"]
            for place in ({"dataset": "main"}, {"user": "ana"}, {"everything": True})
        ),
        lambda: memory.forget(missing, dataset="main"),
        lambda: memory.checkpoints.forget("trip", missing),
        lambda: memory.checkpoints.forget("trip", namespace=None),
        lambda: memory.checkpoints.forget("trip", scope=missing),
        lambda: memory.checkpoints.prune("trip", dataset=missing),
        lambda: memory.runs.forget("tour", dataset=missing),
        lambda: memory.runs.prune("tour", dataset=missing),
        lambda: memory.runs.cancel("tour", dataset=missing),
        lambda: memory.access.revoke("ana", "main", missing),
        lambda: memory.session("chat").unpin(key=missing),
        lambda: memory.jobs.cancel(missing),
        lambda: memory.jobs.retry(missing),
        lambda: memory.export(io.StringIO(), dataset=missing),
        lambda: memory.load(io.StringIO(before), dataset=missing),
    ]
    for call in calls:
        with pytest.raises(InvalidInput):
            call()
    assert exported(memory) == before


@pytest.mark.parametrize("missing", [None, ""])
def test_no_handle_takes_a_missing_limit(memory, open_memory, missing):
    for name in "user", "dataset", "scope", "read_only":
        with pytest.raises(InvalidInput, match=name):
            memory.view(**{name: missing})
    for name in "user", "dataset", "read_only":
        with pytest.raises(InvalidInput, match=name):
            open_memory(**{name: missing})


def test_async_handles_refuse_the_same(tmp_path):
    async def main():
        async with AsyncMemory(tmp_path / "store.db", embedder="hash") as memory:
            await memory.remember("The van is blue.")
            with pytest.raises(InvalidInput, match="key is None"):
                await memory.forget(dataset="main", key=None)
            with pytest.raises(InvalidInput, match="user is None"):
                memory.view(user=None)
            assert len(await memory.list()) == 1
        with pytest.raises(InvalidInput, match="user is None"):
            await AsyncMemory(tmp_path / "store.db", user=None)

    asyncio.run(main())
