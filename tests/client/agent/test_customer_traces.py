"""One customer's trace never reaches another's context."""

import asyncio
import contextvars
import functools
import io
from types import SimpleNamespace
from uuid import uuid4

import pytest

from reverie import InvalidInput, current_call
from reverie.compat import cognee
from reverie.testing import HashEmbedder

TOLD, ASKED = "My locker number is 7781, is the locker free?", "Is the locker free?"
on_sqlite = pytest.mark.parametrize("back_end", ["sqlite"], indirect=True)


def knows():
    return "7781" in current_call.get().context


def traces(memory, **options):
    return list(memory.list(kinds=["trace"], **options))


def stays_apart(ask):
    """`ask(customer, question)` says whether its context held the number."""
    return [ask("mia", TOLD), ask("raj", ASKED), ask("mia", ASKED)] == [False, False, True]


@pytest.mark.parametrize("options", [{}, {"session": "desk"}, {"kinds": ["trace"]}])
def test_a_trace_is_recalled_only_for_its_customer(memory, options):
    @memory.agent(query_from="question", trace=True, **options)
    def desk(user_id, question):
        return knows()

    assert stays_apart(desk)


def test_no_other_recall_or_summary_shows_it_and_it_can_be_erased(memory):
    memory.remember_many([f"Locker row {row} is by the pool." for row in "ABCDE"], kind="passage")
    desk = memory.agent(query_from="question", trace=True)(lambda customer, question: knows())
    anyone = memory.agent(query_from="question", trace=True)(lambda question: knows())
    for _ in range(6):
        desk("mia", TOLD)
    memory.improve()

    assert (desk("raj", ASKED), anyone(ASKED)) == (False, False)
    shown = [memory.recall(ASKED, limit=50), memory.briefing(ASKED), memory.tools()["recall"](ASKED)]
    assert "7781" not in repr([*shown, list(memory.list(kinds=["summary"]))])
    assert "7781" in memory.recall(ASKED, where={"trace_customer": "mia"})[0].text
    assert memory.forget(source="customer:mia") == 6
    assert [one.source for one in traces(memory)] == ["customer:raj", None]


@on_sqlite
def test_a_customer_may_be_an_object_or_in_self_or_in_a_context(memory):
    def agent(**options):
        return memory.agent(query_from="question", trace=True, dataset=uuid4().hex, **options)

    class Desk:
        def __init__(self, name):
            self.guest = {"email": name}

        def bare(self, question):
            return knows()

        ask = agent(customer_from="self.guest.email")(bare)

    by_object = agent()(lambda user, question: knows())
    among_others = agent(customer_from="who")(lambda channel, who, question: knows())
    bound, visitor = agent(customer_from="self.guest.email"), contextvars.ContextVar("visitor")
    from_context = agent(customer=visitor.get)(lambda question: knows())
    inner, partial = agent()(lambda question: knows()), agent()

    assert stays_apart(lambda name, question: by_object(SimpleNamespace(id=name), question))
    assert stays_apart(lambda name, question: among_others(uuid4(), name, question))
    assert stays_apart(lambda name, question: Desk(name).ask(question))
    assert stays_apart(lambda name, question: bound(Desk(name).bare)(question))
    assert stays_apart(lambda name, question: visitor.set(name) and from_context(question))
    assert stays_apart(agent()(lambda user_id, question: inner(question)))
    assert stays_apart(
        lambda name, question: partial(functools.partial(lambda user, question: knows(), name))(question)
    )


@on_sqlite
def test_where_the_customer_is_not_clear_it_says_what_to_pass(memory):
    class Desk:
        def __call__(self, question): ...

    for function in [
        lambda who, question: 1,
        lambda user_id, patient, question: 1,
        lambda question, **more: 1,
        functools.partial(lambda who, question: 1, "mia"),
        *(Desk.__call__, Desk().__call__, Desk()),
    ]:
        with pytest.raises(InvalidInput, match=r"Pass customer_from.* or customer=False"):
            memory.agent(query_from="question", trace=True)(function)
        memory.agent(query_from="question")(function)
    with pytest.raises(InvalidInput, match="not one of the inputs"):
        memory.agent(query="a", trace=True, customer_from="usr")(lambda user: 1)
    for name in "customer", "scope", "dataset":
        with pytest.raises(InvalidInput, match=f"{name} is None"):
            memory.agent(query="a", trace=True, **{name: None})

    desk = memory.agent(query="a", trace=True)(lambda user: pytest.fail("it ran"))
    for user in None, " ", True, object(), {"name": "mia"}, "sk-" + "a1B2" * 12:
        with pytest.raises(InvalidInput, match=r"^user "):
            desk(user)


def test_a_trace_goes_with_a_record_that_its_call_was_given(memory):
    code = memory.remember("The locker code is Marlowe.").id
    memory.remember("The locker key hangs by Pellam.", dataset="rules")
    desk = memory.agent(query_from="question", trace=True, limit=1)
    far = memory.agent(query_from="question", trace=True, limit=1, datasets=["rules"], session="s")
    desk(lambda question: "Try Marlowe")("locker code")
    far(lambda question: "Look near Pellam")("key hangs")
    memory.agent(recall=False, trace=True)(lambda: "Unrelated")()

    assert memory.forget(code) == memory.forget(dataset="rules") == 1
    memory.export(file := io.StringIO())
    assert [word in file.getvalue() for word in ("Marlowe", "Pellam", "Unrelated")] == [False, False, True]
    assert traces(memory, session="s") == []
    assert memory.doctor().ok


@on_sqlite
def test_cognees_decorator_keeps_them_apart_too(url):
    agent = cognee.agent_memory(memory_query_from_method="question", save_traces=True)

    @agent
    async def desk(user_id, question):
        return knows()

    async def unclear(who, question): ...

    cognee.configure(url, embedder=HashEmbedder())
    try:
        assert stays_apart(lambda *inputs: asyncio.run(desk(*inputs)))
        assert asyncio.run(cognee.recall(ASKED)) == []
    finally:
        cognee.configure()
    with pytest.raises(InvalidInput, match='customer_from="who"'):
        agent(unclear)
