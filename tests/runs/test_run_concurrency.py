"""Kills, leases, parallel steps and asyncio."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import timedelta

import pytest

from reverie import AsyncMemory, Conflict, InvalidInput, ReplayMismatch, StepFailed, StepUnknown
from reverie._client.runs.execution import Execution
from reverie.testing import HashEmbedder

PATIENCE = 120

KILLED = """
import os
def pay(idempotency_key):
    print(idempotency_key)
    os._exit(0)
with Memory(sys.argv[1], embedder=HashEmbedder()) as memory, memory.run("t", lease=3600) as run:
    run.step("pay", pay)
"""


def test_a_step_that_was_killed_is_not_blindly_rerun_and_its_lease_is_free_at_once(url, open_memory, children):
    key, keys, memory = children.run(KILLED, url), [], open_memory(clock=None)
    with pytest.raises(StepUnknown, match=f"outcome unknown.*{key}"), memory.run("t") as run:
        run.step("pay", lambda: keys.append(run.idempotency_key))
    assert (run.status, keys) == ("waiting", [])
    assert [(one.kind, one.idempotency_key) for one in memory.runs.waiting()] == [("step", key)]
    with memory.run("t") as run:
        run.step("pay", lambda: keys.append(run.idempotency_key), idempotent=True)
    assert (keys, memory.runs.get("t").steps[0].attempts) == ([key], 2)


def interrupt():
    raise KeyboardInterrupt


def test_an_unknown_step_is_settled_with_a_result_an_error_or_a_rerun(memory):
    def resumed(id, *result, **verdict):
        with pytest.raises(KeyboardInterrupt), memory.run(id) as run:
            run.step("pay", interrupt)
        assert (run.status, memory.runs.get(id).steps[0].status) == ("interrupted", "unknown")
        memory.runs.settle(id, "pay", *result, **verdict)
        with memory.run(id) as run:
            return run.step("pay", lambda: "again")

    assert resumed("a", {"paid": True}) == {"paid": True}
    assert resumed("b", None) is None
    assert resumed("c", rerun=True) == "again"
    with pytest.raises(StepFailed, match="bounced"):
        resumed("d", error="It bounced")
    with pytest.raises(InvalidInput, match="exactly one"):
        memory.runs.settle("d", "pay")


def test_a_lease_keeps_a_second_execution_out_and_one_that_lost_it_can_write_nothing(memory, open_memory, clock):
    other = open_memory()

    def stall():
        with pytest.raises(Conflict, match="driven elsewhere"), other.run("t"):
            pass
        clock.advance(hours=2)
        assert other.runs.get("t").status == "interrupted"
        with other.run("t"):
            pass
        stalled.observe("Too late.", verified=True)

    with pytest.raises(Conflict, match="no longer holds"), memory.run("t", lease=timedelta(hours=1)) as stalled:
        stall()
    assert (list(memory.list()), memory.runs.get("t").status) == ([], "open")


def test_a_lease_is_renewed_while_a_step_runs(memory, clock, monkeypatch):
    renewals, renew = threading.Semaphore(0), Execution.renew
    monkeypatch.setattr(Execution, "renew", lambda execution: (renew(execution), renewals.release()))

    def long():
        clock.advance(hours=1)
        while renewals.acquire(blocking=False):
            pass
        assert all(renewals.acquire(timeout=PATIENCE) for _ in range(2))
        return memory.runs.get("t").status

    with memory.run("t", lease=0.1) as run:
        assert run.step("long", long) == "running"


def test_parallel_steps_get_their_own_results_in_whatever_order_they_replay(memory):
    together, calls = threading.Barrier(4), []

    def fetch(number):
        together.wait(PATIENCE)
        calls.append(number)
        run.state[f"seen {number}"] = True
        return number * 10

    for numbers in ([1, 2, 3, 4], [4, 3, 2, 1]):
        with memory.run("t") as run, ThreadPoolExecutor(4) as pool:
            assert list(pool.map(lambda n: run.step("fetch", fetch, n), numbers)) == [n * 10 for n in numbers]
            assert len(run.state) == 4
            run.finish()
    assert sorted(calls) == [1, 2, 3, 4]


def in_a_thread(call, *args):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(call, *args).result()


def test_a_parallel_step_that_changed_is_refused_if_the_block_had_gone_on_from_it(memory):
    paid = []

    def work(amount):
        with memory.run("t") as run:
            in_a_thread(run.step, "pay", paid.append, amount)
            run.approval("go")

    work(900)
    with pytest.raises(ReplayMismatch, match="other arguments"):
        work(901)
    assert paid == [900]


@dataclass
class Order:
    number: int


@pytest.mark.parametrize("things", [[Order(1), Order(2)], [b"one", b"two"]])
def test_parallel_steps_are_told_apart_by_what_their_arguments_hold(memory, things):
    for order in (things, things[::-1]):
        with memory.run("t") as run:
            assert [in_a_thread(run.step, "show", repr, thing) for thing in order] == list(map(repr, order))


def test_a_parallel_step_that_is_given_the_state_replays_whatever_the_others_have_done_to_it(memory):
    calls = []

    def work(state, name):
        calls.append(name)
        run.state[name] = True

    for names in ("ab", "ba"):
        with memory.run("t") as run:
            for name in names:
                in_a_thread(run.step, "work", work, run.state, name)
    assert calls == ["a", "b"]


def test_a_parallel_approval_whose_action_changed_is_no_longer_offered(memory):
    for amount in (900, 901):
        with memory.run("t") as run:
            in_a_thread(run.approval, "refund", amount)
    assert [one.action for one in memory.runs.waiting()] == [901]


@pytest.fixture
def async_memory(url, clock):
    memory = AsyncMemory(url, embedder=HashEmbedder(), clock=clock)
    yield memory
    asyncio.run(memory.close())


def test_an_async_run_takes_both_kinds_of_function_and_pauses_from_a_task_group(async_memory):
    calls = []

    async def work():
        async def fetch(number):
            await asyncio.sleep(0.01)
            calls.append(run.idempotency_key)
            return number

        async def branch(number):
            assert await run.step("fetch", fetch, number) == number
            run.state["n"] += 1

        async with async_memory.run("t", state={"n": 0}) as run:
            assert await run.step("sync", threading.get_ident) != threading.get_ident()
            await asyncio.gather(*map(branch, range(3)))
            async with run.child("sub") as child:
                await child.step("wrapped", lambda: fetch(9))
            async with asyncio.TaskGroup() as group:
                group.create_task(run.approval("go"))
            await run.finish()
        return run.status, run.state

    assert asyncio.run(work()) == ("waiting", {"n": 3})
    asyncio.run(async_memory.runs.approve("t", "go"))
    assert asyncio.run(work()) == ("succeeded", {"n": 3})
    assert len(set(calls)) == len(calls) == 4


def test_a_pause_waits_for_the_steps_under_way(async_memory):
    async def work():
        started, paused = asyncio.Event(), asyncio.Event()

        async def slow():
            started.set()
            await paused.wait()

        async def ask():
            await started.wait()
            try:
                await run.approval("go")
            finally:
                asyncio.get_running_loop().call_later(0.05, paused.set)

        async with async_memory.run("t") as run:
            await asyncio.gather(run.step("slow", slow), ask())
        return await async_memory.runs.get("t")

    info = asyncio.run(work())
    assert (info.status, [step.status for step in info.steps]) == ("waiting", ["done"])


def test_a_cancelled_task_leaves_its_step_unknown_and_the_run_free(async_memory, memory):
    async def work():
        async def hang():
            task.cancel()
            await asyncio.sleep(PATIENCE)

        task = asyncio.current_task()
        async with async_memory.run("t") as run:
            await run.step("hang", hang)

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(work())
    assert [one.name for one in memory.runs.waiting()] == ["hang"]


def test_an_async_function_in_a_sync_run_is_refused(memory):
    with pytest.raises(InvalidInput, match="async with"), memory.run("t") as run:
        run.step("sleep", asyncio.sleep, 0)
