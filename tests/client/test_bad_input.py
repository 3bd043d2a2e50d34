"""Bad input is refused by name, and changes nothing."""

import math
from datetime import timedelta
from functools import reduce
from itertools import repeat

import pytest

from reverie import InvalidInput, Memory


def nested(depth):
    return reduce(lambda inner, _: {"in": inner}, range(depth), 1)


def circular():
    loop = {}
    loop["self"] = loop
    return loop


BAD_NOTES = [
    ({"text": ""}, "blank"),
    ({"text": " \n\t\u3000"}, "blank"),
    ({"text": b"bytes"}, "text.*bytes"),
    ({"text": "a\0b"}, "NUL"),
    ({"text": "a\ud800"}, "surrogate"),
    ({"text": "x" * 2_000_001}, "2,000,000"),
    ({"scoep": "/a"}, "scoep.*scope"),
    ({"scope": "/a/../b"}, "scope"),
    ({"scope": "/" + "s" * 512}, "512"),
    ({"kind": "rumour"}, "kind"),
    ({"origin": "gossip"}, "origin"),
    ({"verified": "yes"}, "verified"),
    ({"confidence": math.nan}, "confidence"),
    ({"importance": 1.5}, "importance"),
    ({"at": "next week"}, "at.*ISO"),
    ({"at": "2030-02-30"}, "at.*ISO"),
    ({"at": 1_900_000_000}, "at.*int"),
    ({"at": "2031-01-02", "expires": "2031-01-01"}, "expires"),
    ({"at": "2031-01-01", "expires": "2031-01-01"}, "expires"),
    ({"expires": "2001-01-01"}, "expires"),
    ({"expires": timedelta(days=-1)}, "expires"),
    ({"categories": [1]}, "categories"),
    ({"categories": [str(n) for n in range(1_001)]}, "categories.*1,?000"),
    ({"title": "t" * 2_001}, "2,000"),
    ({"speaker": "s" * 257}, "256"),
    ({"metadata": ["a"]}, "metadata"),
    ({"metadata": {"a": [math.inf]}}, "finite"),
    ({"metadata": {"a": {1, 2}}}, "JSON"),
    ({"metadata": {1: "a"}}, "keys"),
    ({"metadata": {"a": "\0"}}, "NUL"),
    ({"metadata": {"\udfff": 1}}, "surrogate"),
    ({"metadata": nested(33)}, "32"),
    ({"metadata": circular()}, "32"),
    ({"metadata": {"a": "x" * 1_000_000}}, "1,000,000"),
]


@pytest.mark.parametrize(("bad", "cause"), BAD_NOTES, ids=[cause for _, cause in BAD_NOTES])
def test_a_bad_note_is_refused_by_every_write(memory, bad, cause):
    kept = memory.get(memory.remember("The well is dry.").id)
    note = {"text": "The well is full.", **bad}

    for write in (
        lambda: memory.remember(**note),
        lambda: memory.remember_many(["The pump is new.", note]),
        lambda: memory.update(kept.id, **note),
    ):
        with pytest.raises(InvalidInput, match=cause):
            write()
    assert list(memory.list(status="all")) == [kept]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ({"question": " "}, "blank"),
        ({"question": None}, "question"),
        ({"question": "a\0"}, "NUL"),
        ({"question": "q" * 100_001}, "100,000"),
        ({"dataset": "main"}, "datasets"),
        ({"datasets": []}, "empty"),
        ({"kinds": []}, "empty"),
        ({"categories": []}, "empty"),
        ({"limit": 0}, "limit"),
        ({"limit": True}, "limit"),
        ({"limit": 10_001}, "10,?000"),
        ({"as_of": "soon"}, "as_of"),
        ({"since": "2030-02-01", "before": "2030-01-01"}, "earlier"),
        ({"where": {"a": {"$like": "b"}}}, "like"),
        ({"where": {"a": {"$in": "b"}}}, "list"),
        ({"where": {"a": math.nan}}, "NaN"),
        ({"where": {str(n): n for n in range(101)}}, "100"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_recall_is_an_error_and_not_an_empty_result(memory, bad, cause):
    with pytest.raises(InvalidInput, match=cause):
        memory.recall(**{"question": "well", **bad})


def test_a_call_that_does_not_fit_is_invalid_input(memory, url):
    for call in (
        memory.remember,
        memory.get,
        lambda: memory.get("id", key="key"),
        lambda: memory.update(memory.remember("The well is dry.").id),
        lambda: memory.remember_many("one text"),
        lambda: memory.list(status="lost"),
        lambda: memory.forget(datset="main"),
        lambda: memory.tree(depth=2),
        lambda: Memory(url, datset="main"),
        lambda: Memory(url, embedder=object()),
        lambda: Memory(url, clock="noon"),
        lambda: Memory(42),
        lambda: Memory(""),
        lambda: Memory("a\0.db"),
    ):
        with pytest.raises(InvalidInput):
            call()


def test_an_endless_batch_is_refused_at_the_limit(memory):
    with pytest.raises(InvalidInput, match="100,000"):
        memory.remember_many(repeat("Again"))
    assert memory.stats().records == 0


def test_values_at_their_limits_are_kept_and_can_be_filtered_on(memory):
    names = [f"{n:0256}" for n in range(1_000)]
    numbers = {f"n{n}": n for n in range(100)}
    metadata = {"deep": nested(31), "wide": "x" * 990_000, **numbers}
    scope = "/" + "界" * 511
    saved = memory.remember(
        "The well is dry.", dataset="d" * 256, scope=scope, key="界" * 2_000, categories=names, metadata=metadata
    )

    [match] = memory.recall("well", datasets=["d" * 256], scope=scope, categories=names, where=numbers, limit=10_000)
    assert (match.id, match.metadata, match.categories) == (saved.id, metadata, names)
    assert len(list(memory.list(dataset="d" * 256, where={"n7": {"$in": list(range(40_000))}}))) == 1
