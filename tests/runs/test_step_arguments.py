"""A replay notices a changed argument before any effect, and the journal keeps no credential that a step was given."""

import asyncio
import functools
import hashlib
import io
import json
import sqlite3
import threading
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from types import SimpleNamespace
from uuid import uuid4

import attrs
import httpx
import numpy
import pytest
from pydantic import SecretStr

from reverie import AsyncMemory, Memory, ReplayMismatch
from reverie._client.runs import execution, fingerprints
from reverie.testing import HashEmbedder


class Order:
    def __init__(self, amount, **more):
        self.amount = amount
        vars(self).update(more)

    def total(self):
        return self.amount

    def halve(self):
        self.amount //= 2


class Slotted:
    __slots__ = ("_amount",)

    def __init__(self, amount):
        self._amount = amount


@attrs.define
class Declared:
    amount: int


@dataclass
class Job:
    client: object
    amount: int


class TillClient:
    def __init__(self):
        self.session = uuid4().hex


def cyclic(amount):
    order = Order(0)
    order.lines = [Order(amount, order=order)]
    return order


HOLDERS = {
    "plain": Order,
    "slots": Slotted,
    "attrs": Declared,
    "decimal": lambda n: Order(Decimal(n)),
    "fraction": Fraction,
    "set": lambda n: {Order(n), Order(1)},
    "bytes": lambda n: str(n).encode(),
    "nested": lambda n: {"orders": [SimpleNamespace(first=Order(n))]},
    "deque": lambda n: deque([n]),
    "array": lambda n: numpy.array([n]),
    "partial": lambda n: functools.partial(print, Order(n)),
    "secret": lambda n: SecretStr(str(n)),
    "cycle": cyclic,
    "beside a lock": lambda n: Order(n, lock=threading.Lock()),
    "beside a client": lambda n: Job(TillClient(), n),
}


@pytest.fixture(scope="module")
def local():
    with Memory(":memory:", embedder=HashEmbedder()) as memory:
        yield memory


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(execution, "_REPLAY_SECONDS", 0.1)


def step(memory, id, function, *args, **keywords):
    with memory.run(id, briefing=False) as run:
        return run.step("total", function, *args, **keywords)


@pytest.mark.parametrize("holder", HOLDERS)
def test_a_changed_amount_is_noticed_in_whatever_holds_it(local, holder):
    assert [step(local, holder, lambda _, n=n: n, HOLDERS[holder](100)) for n in (1, 2)] == [1, 1]
    with pytest.raises(ReplayMismatch, match="other arguments"):
        step(local, holder, pytest.fail, HOLDERS[holder](900))


def test_the_data_of_a_bound_method_or_a_partial_is_compared(memory):
    for id, make in {"bound": lambda n: Order(n).total, "partial": lambda n: functools.partial(vars, Order(n))}.items():
        assert step(memory, id, make(100)) == step(memory, id, make(100))
        with pytest.raises(ReplayMismatch, match=r"Order\.amount differs"):
            step(memory, id, make(900))


def test_a_method_that_changes_its_object_is_still_compared_by_the_rest(local):
    class Bill(Order):
        def pay(self):
            self.payments += 1
            return self.amount

    for payments in (0, 5):
        assert step(local, "bill", Bill(100, payments=payments, is_test=bool(payments)).pay) == 100
    with pytest.raises(ReplayMismatch, match=r"Bill\.amount differs"):
        step(local, "bill", Bill(900, payments=0, is_test=False).pay)


def test_clients_and_connections_may_differ(local):
    for number in range(2):
        with httpx.Client(timeout=number + 1, verify=False) as client, closing(sqlite3.connect(":memory:")) as database:
            service = Order(number, client=TillClient())
            assert step(local, "clients", lambda *_: "once", client, database, TillClient(), object()) == "once"
            assert step(local, "service", service.total) == 0


def test_what_a_step_changed_in_an_object_is_no_mismatch_and_another_amount_still_is(local):
    def work(order):
        with local.run("mutated") as run:
            run.step("halve", Order.halve, order)
            run.step("halve again", order.halve)
            return run.step("total", order.total)

    order = Order(100)
    assert work(order) == work(order) == work(Order(100)) == 25
    with pytest.raises(ReplayMismatch):
        work(Order(900))


def test_steps_on_different_objects_are_not_repeats(local):
    with local.run("repeats", max_repeats=1) as run:
        for amount in range(3):
            run.step("check", bool, Order(amount))
    assert run.status == "open"


def fan_out(memory, paid, orders, workers=4):
    with memory.run("t", briefing=False) as run, ThreadPoolExecutor(workers) as pool:
        pay = functools.partial(run.step, "pay", lambda order: paid.append(order.amount) or order.amount)
        return list(pool.map(pay, map(Order, orders)))


def test_a_changed_parallel_step_stops_the_run_before_any_effect(memory, impatient):
    paid = []
    fan_out(memory, paid, [100, 200])
    with pytest.raises(ReplayMismatch, match="other arguments"):
        fan_out(memory, paid, [300, 100, 900])
    assert sorted(paid) == [100, 200]


def test_parallel_steps_that_had_not_begun_are_carried_out(memory):
    paid = []
    fan_out(memory, paid, [1, 2])
    assert fan_out(memory, paid, [3, 2, 1]) == [3, 2, 1]
    assert fan_out(memory, paid, [1, 2, 3, 4], workers=1) == [1, 2, 3, 4]
    assert sorted(paid) == [1, 2, 3, 4]


def test_tasks_wait_for_the_journaled_steps_whatever_their_names(url, impatient):
    done = []

    async def work(**amounts):
        async with AsyncMemory(url, embedder=HashEmbedder()) as memory, memory.run("t") as run:
            await asyncio.gather(*(run.step(name, done.append, amount) for name, amount in amounts.items()))

    asyncio.run(work(pay=100))
    with pytest.raises(ReplayMismatch):
        asyncio.run(work(ship=1, pay=900))
    asyncio.run(work(ship=1, pay=100))
    assert done == [100, 1]


def test_a_changed_step_within_a_step_is_not_carried_out(local, impatient):
    paid = []

    def work(amount):
        with local.run("within") as run:
            run.step("outer", lambda: (run.step("pay", paid.append, amount), run.approval("go").by))

    work(100)
    local.runs.approve("within", "go")
    with pytest.raises(ReplayMismatch):
        work(900)
    assert paid == [100]


def exported(memory):
    memory.export(file := io.StringIO())
    return file.getvalue()


def test_credentials_among_arguments_are_not_stored_and_a_changed_one_is_noticed(memory):
    password, key, token = "Marl0w-fen", "sk-ant-" + "k7Qw" * 8, "u4Tr90zzPq1c"

    def work(password):
        with memory.run("t") as run:
            run.step("login", lambda user, password: None, "ana", password)
            run.step("call", lambda *args, **more: None, key, [password], db={"password": password}, api_token=token)

    work(password)
    work(password)
    with pytest.raises(ReplayMismatch):
        work(password + "2")
    assert memory.runs.get("t").steps[0].args == {"user": "ana", "password": "[REDACTED:password]"}
    assert not [secret for secret in (password, key, token) if secret in exported(memory)]


def test_a_dataset_that_does_not_redact_keeps_arguments(memory):
    memory.policy(redact=False)
    step(memory, "t", lambda password: None, "Marl0w-fen")
    assert memory.runs.get("t").steps[0].args == {"password": "Marl0w-fen"}


@pytest.mark.parametrize("secret", ["Marl0w-fen", b"Marl0w-fen", Order(1, password="Marl0w-fen")], ids=type)
def test_no_quick_digest_of_a_credential_is_stored(local, secret):
    id = uuid4().hex
    step(local, id, lambda **_: None, **{"login" if isinstance(secret, Order) else "password": secret})
    [journal] = [line for line in map(json.loads, exported(local).splitlines()) if line.get("name") == id]
    [entry] = [entry for entry in journal["entries"] if entry["kind"] == "step"]
    assert all(digest.startswith(fingerprints.SLOW) for digest in [entry["label"], *entry["body"]["objects"].values()])
    assert hashlib.blake2b(b"Marl0w-fen", digest_size=12).hexdigest() not in json.dumps(journal)
