"""A journal grows with the changes to the state, not with its size, and restores any text exactly."""

import asyncio
import copy
import io
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reverie import AsyncMemory, Memory
from reverie._types import state_deltas
from reverie.testing import HashEmbedder


def line(number):
    return f"{number:04}".ljust(499, "x") + "\n"


def journal_size(memory):
    memory.export(file := io.StringIO())
    return len(file.getvalue())


def test_four_hundred_appends_take_under_five_megabytes(tmp_path):
    with Memory(tmp_path / "store.db", embedder=HashEmbedder()) as memory:
        with memory.run("t", state={"log": []}, briefing=False) as run:
            for number in range(400):
                run.step("log", lambda n: run.state["log"].append(line(n)), number)
        assert memory.runs.get("t").state == {"log": list(map(line, range(400)))}
        assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 5_000_000


@dataclass
class Notes:
    text: str = ""
    deep: dict[str, list[dict[str, str]]] = field(default_factory=lambda: {"turns": []})
    seen: set[str] = field(default_factory=set)


def test_typed_and_nested_state_survives_pruning_an_export_and_a_resume(memory):
    def work(**where):
        with memory.run("t", state=Notes, briefing=False, **where) as run:
            for number in range(30):
                run.state.text += line(number)
                run.state.seen.add(line(number * 7 % 30))
                run.step("turn", lambda state: state.deep["turns"].append({"said": state.text[-500:]}), run.state)
        return run.state

    state = work()
    assert journal_size(memory) < 150_000
    checkpoints = memory.runs.checkpoints("t")
    assert [len(one.state["text"]) for one in checkpoints[::2]] == list(range(500, 15_001, 500))
    assert (memory.runs.prune("t", keep=3), memory.runs.checkpoints("t")) == (57, checkpoints[-3:])
    memory.export(file := io.StringIO())
    memory.load(io.StringIO(file.getvalue()), dataset="copy")
    assert work() == work(dataset="copy") == state
    assert memory.runs.get("t", dataset="copy").state == checkpoints[-1].state


def test_a_nested_field_that_steps_are_given_is_not_stored_again(tmp_path):
    with Memory(tmp_path / "store.db", embedder=HashEmbedder()) as memory:
        with memory.run("t", state={"chat": {"log": []}}) as run:
            for number in range(30):
                run.state["chat"]["log"].append(line(number))
                run.step("count", len, run.state["chat"]["log"])
        assert memory.runs.get("t").steps[-1].args == {"obj": "<state.chat.log>"}
        assert journal_size(memory) < 75_000


def test_parallel_steps_store_only_their_changes(tmp_path):
    async def work():
        async def worker(name):
            for number in range(30):
                await run.step(name, lambda n: run.state[name].append(line(n)), number)

        async with AsyncMemory(tmp_path / "store.db", embedder=HashEmbedder()) as memory:
            async with memory.run("t", state={"a": [], "b": []}) as run:
                await asyncio.gather(worker("a"), worker("b"))
            await memory.runs.prune("t")
        return run.state

    assert asyncio.run(work()) == {name: list(map(line, range(30))) for name in "ab"}
    with Memory(tmp_path / "store.db", embedder=HashEmbedder()) as memory:
        assert journal_size(memory) < 150_000
    assert asyncio.run(work()) == {name: list(map(line, range(30))) for name in "ab"}


def test_parallel_steps_that_share_a_field_lose_nothing_in_whatever_order_they_replay(memory):
    def work(names):
        with memory.run("t", state={"done": []}) as run, ThreadPoolExecutor(1) as pool:
            list(
                pool.map(lambda name: run.step("do", lambda state, n: state["done"].append(n), run.state, name), names)
            )
        return run.state["done"]

    work("abc")
    assert work("cbad") == list("abcd")


LINES = list(map(line, range(100)))
TEXT = "".join(LINES)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (LINES, [line(100), *LINES]),
        (LINES, [*LINES[1:], line(100)]),
        (LINES, [*LINES[:50], "changed", *LINES[51:]]),
        ([{"text": TEXT}], [{"text": TEXT + "more"}, {"text": ""}]),
        (TEXT, "first " + TEXT),
        (TEXT, TEXT[77:] + "more"),
        (TEXT, TEXT.replace("0050", "fifty")),
    ],
    ids=range(7),
)
def test_a_small_change_anywhere_is_a_small_delta(old, new):
    delta = state_deltas.diff({"log": old}, {"log": new})
    assert state_deltas.apply_delta({"log": old}, delta) == {"log": new}
    assert len(json.dumps(delta)) < 700


TEXTS = st.lists(st.sampled_from([*LINES[:3], "a. ", "b"]), max_size=4).map("".join)
VALUES = st.recursive(
    st.sampled_from([None, True, 1, 1.0, 0]) | TEXTS,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=8,
)


@settings(max_examples=60, deadline=None)
@given(VALUES, VALUES, VALUES)
def test_a_delta_gives_the_new_value_and_fits_any_other_without_an_error(old, new, other):
    before = copy.deepcopy(old)
    delta = json.loads(json.dumps(state_deltas.diff({"v": old}, {"v": new})))
    assert state_deltas.is_delta(delta)
    assert state_deltas.json_equal(state_deltas.apply_delta({"v": old}, delta), {"v": new})
    assert state_deltas.json_equal(old, before)
    state_deltas.apply_delta({"v": other}, delta)


@dataclass
class Output:
    text: str


@pytest.mark.parametrize("odd", ["a\0b", "\ud83d cut"], ids=["NUL", "surrogate"])
@pytest.mark.parametrize("typed", [False, True])
def test_nul_and_lone_surrogates_come_back_from_every_part_of_a_run(memory, odd, typed):
    def fail():
        raise ValueError(odd)

    def work():
        with memory.run("t", state=Output(odd) if typed else {odd: odd}) as run:
            result = run.step("echo", lambda text: {text: text}, odd)
            with pytest.raises(ValueError, match=r"a|cut") as raised:
                run.step("fail", fail)
            run.state = Output(odd * 2) if typed else {odd: odd * 2}
            run.approval("go", action=odd)
            answer = run.ask("which")
            run.finish()
            return result, str(raised.value), answer

    work()
    assert memory.runs.waiting()[0].action == odd
    memory.runs.approve("t", "go")
    work()
    memory.runs.answer("t", "which", odd)
    assert work() == ({odd: odd}, odd, odd)
    info = memory.runs.get("t")
    assert (info.status, info.steps[0].args, list(info.state.values())) == ("succeeded", {"text": odd}, [odd * 2])
    assert info.steps[1].error == f"ValueError: {odd}"
