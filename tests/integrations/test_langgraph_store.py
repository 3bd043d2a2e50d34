import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from langgraph.store.memory import InMemoryStore

from reverie import InvalidInput, NotFound, Refused
from reverie.integrations.langgraph import ReverieStore

NS = ("users", "ana")


@pytest.fixture
def store(memory):
    return ReverieStore(memory)


def keys(found):
    return [item.key for item in found]


def test_a_fact_crosses_between_the_store_and_the_library(real_memory):
    store = ReverieStore(real_memory)
    store.put(NS, "diet", {"text": "Ana is allergic to peanuts."})
    saved = real_memory.remember("We use PostgreSQL for the user database.", metadata={"team": "core"})
    assert real_memory.recall("What food must Ana avoid?")[0].text == "Ana is allergic to peanuts."
    [best, *_] = store.search((), query="Which database do we use?", filter={"team": "core"})
    assert (best.key, best.value["text"]) == (saved.id, "We use PostgreSQL for the user database.")
    assert best.score > 0
    assert store.get(best.namespace, best.key).value == best.value
    store.delete(best.namespace, best.key)
    with pytest.raises(NotFound):
        real_memory.get(saved.id)
    real_memory.update(real_memory.get(key="diet").id, "Ana is allergic to cashews.")
    assert store.get(NS, "diet").value == {"text": "Ana is allergic to cashews."}


def test_it_answers_as_langgraphs_own_store_does(memory):
    ours, theirs = ReverieStore(memory.view(scope="/app")), InMemoryStore()
    spaces = [("a",), ("a", "b"), ("a", "b", "c"), ("ab",), ("a/b",), ("a%2Fb",), (" 北京\n", "b"), ("z", "c")]
    for one in (ours, theirs):
        for n, space in enumerate(spaces):
            one.put(space, "k", {"text": "Same words.", "n": n, "odd": n % 2 == 1, "in": {"tags": ["x", n]}, "a.b": n})
            one.put(space, "twin", {"text": "Same words.", "n": -1})
        one.put(("a", "b"), "k", {"text": "Same words.", "n": 50})
        one.put(("a",), "empty", {})
        one.delete(("a",), "empty")
        one.delete(("a",), "twin")
        one.delete(("a",), "never")
        one.put(("z",), "empty", {"n": 0}, index=False)

    def listed(one, prefix, filter):
        return sorted((i.namespace, i.key, str(i.value)) for i in one.search(prefix, filter=filter, limit=99))

    filters = [None, {"n": {"$gte": 2, "$lt": 6}}, {"odd": True}, {"odd": None}, {"n": {"$ne": -1}}, {"a.b": 3}]
    for filter in [*filters, {"in": {"tags": ["x", 2]}}, {"text": "Same words."}]:
        for prefix in [(), ("a",), ("a/b",), ("none",)]:
            assert listed(ours, prefix, filter) == listed(theirs, prefix, filter)
    for options in [{}, {"max_depth": 1}, {"prefix": ("a", "*")}, {"suffix": ("c",)}, {"limit": 2, "offset": 3}]:
        assert ours.list_namespaces(**options) == theirs.list_namespaces(**options)
    for space in spaces:
        assert ours.get(space, "k").value == theirs.get(space, "k").value
    assert ours.get(("a",), "twin") is None


def test_a_put_keeps_the_creation_time_and_a_delete_takes_every_version(store, memory, clock):
    store.put(NS, "k", {"text": "One"})
    first = store.get(NS, "k")
    clock.advance(days=1)
    store.put(NS, "k", {"text": "Two"})
    second = store.get(NS, "k")
    assert second.created_at == first.created_at < second.updated_at
    store.delete(NS, "k")
    assert list(memory.list(status="all")) == []


def test_search_honours_the_index_filters_and_paging(store):
    for n in range(30):
        store.put(NS, f"k{n}", {"text": f"Kiln firing {n}", "tags": [n % 10]})
    store.put(NS, "kiln", {"text": "Kiln firing"}, index=False)
    store.put(NS, "part", {"title": "Glaze recipe", "body": "Kiln firing"}, index=["title"])
    assert set(keys(store.search(NS, query="kiln firing", limit=99))) & {"kiln", "part"} == set()
    assert keys(store.search(NS, query="glaze recipe", limit=1)) == ["part"]
    assert sorted(keys(store.search(NS, query="kiln firing", filter={"tags": [7]}, limit=3))) == ["k17", "k27", "k7"]
    assert keys(store.search(NS, limit=2, offset=3)) == ["k3", "k4"]
    assert store.search(("users", "ben"), query="kiln firing") == []


def test_an_item_lives_while_it_is_read(memory, clock):
    store = ReverieStore(memory, ttl={"default_ttl": 10})
    for key in ("got", "peeked"):
        store.put(NS, key, {"text": key})
    store.put(NS, "lasting", {"text": "lasting"}, ttl=None)
    for read in (lambda: store.get(NS, "got"), lambda: store.search(NS, filter={"text": "got"})):
        clock.advance(minutes=4)
        assert read()
        assert store.get(NS, "peeked", refresh_ttl=False)
        assert ReverieStore(memory.view(read_only=True)).get(NS, "peeked")
    clock.advance(minutes=9)
    assert keys(store.search(NS)) == ["got", "lasting"]
    assert store.sweep_ttl() == 1
    assert len(list(memory.list(status="all"))) == 2


def test_racing_puts_leave_one_of_their_values(store, memory):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: store.put(NS, "k", {"text": "Same", "n": n}), range(12)))
    assert len(store.search(NS)) == 1
    assert sorted(record.metadata["n"] for record in memory.list(status="all")) == list(range(12))


def test_the_async_methods_work(store):
    async def use():
        await store.aput(NS, "k", {"text": "Likes green tea."})
        return await store.aget(NS, "k"), await store.asearch(NS, query="green tea"), await store.alist_namespaces()

    item, found, spaces = asyncio.run(use())
    assert (item.value, keys(found), spaces) == ({"text": "Likes green tea."}, ["k"], [NS])


def test_a_refused_put_keeps_the_old_value(store):
    store.put(NS, "k", {"n": 1})
    for value, cause in [({"n": {1}}, "not JSON"), ({"_langgraph": 1}, "own use"), ("text", "must be a dict")]:
        with pytest.raises(InvalidInput, match=cause):
            store.put(NS, "k", value)
    with pytest.raises(InvalidInput, match="regex"):
        store.search(NS, filter={"n": {"$regex": "1"}})
    assert store.get(NS, "k").value == {"n": 1}


@pytest.mark.parametrize(
    "value", [{"text": "See https://ana:hunter2secret@example.com/x"}, {"a": [{"token": "abc123XYZ789q"}]}]
)
def test_a_value_is_kept_exactly_or_refused_and_never_redacted(store, memory, value):
    store.put(NS, "k", {"n": 1})
    with pytest.raises(Refused, match="redact=False"):
        store.put(NS, "k", value)
    assert store.get(NS, "k").value == {"n": 1}
    memory.policy(redact=False)
    store.put(NS, "k", value)
    assert store.get(NS, "k").value == value


def test_a_summary_is_not_an_item(store, memory):
    for n in range(16):
        store.put((*NS, "kilns"), f"k{n}", {"text": f"Kiln {n} fires stoneware at {1200 + n} C."})
    memory.improve()
    assert list(memory.list(kinds=["summary"]))
    for query in (None, "kiln stoneware"):
        assert set(keys(store.search((), query=query, limit=99))) == {f"k{n}" for n in range(16)}
    assert store.list_namespaces() == [(*NS, "kilns")]


def test_a_dataset_that_is_no_longer_shared_is_not_an_empty_one(memory):
    memory.remember("Shared.", dataset="team")
    memory.access.grant("ana", "team", "read")
    store = ReverieStore(memory.view(user="ana", dataset="team"))
    assert len(store.search(())) == 1
    memory.access.revoke("ana", "team")
    with pytest.raises(NotFound):
        store.get(NS, "k")


@pytest.mark.parametrize("how", [{}, {"origin": "record"}, {"pinned": True}])
def test_a_dispute_does_not_displace_the_item_that_matched(memory, store, how):
    held = memory.remember("Ana lives in Lisbon.", scope="/u", **how).id
    store.put(("u",), "k", {"text": "Ana lives in Berlin."})
    assert len(memory.conflicts()) == 1
    for city, order in ("Berlin", ["k", held]), ("Lisbon", [held, "k"]):
        assert keys(store.search(("u",), query=city, limit=1)) == order[:1]
        pages = [store.search(("u",), query=f"Ana lives in {city}", limit=1, offset=n) for n in range(2)]
        assert [item.key for [item] in pages] == order
        assert pages[0][0].score > pages[1][0].score
