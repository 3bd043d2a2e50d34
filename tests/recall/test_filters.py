"""Filters, which hold for `recall` and `list` alike and apply before the cut."""

import pytest

from reverie import NotFound


def selected(memory, **filters):
    """The titles that pass the filters, on which every way of reading must agree."""
    listed = sorted(record.title for record in memory.list(**filters))
    for method in ("hybrid", "keywords", "vectors"):
        assert sorted(match.title for match in memory.recall("sample", limit=100, method=method, **filters)) == listed
    return listed


def store(memory, **notes):
    memory.remember_many([{"text": "A sample", "kind": "message", "title": name, **notes[name]} for name in notes])


@pytest.mark.parametrize("scope", ["/bay_2", "/bay%", "/bay*", "/bay[2]", "/bay\\", "/bäy"])
def test_a_scope_matches_by_whole_segments(memory, scope):
    near = ["/bayx2", "/bay2", "/", scope + "0", scope + "-a", scope + " a", scope.upper(), "/x" + scope]
    store(memory, own={"scope": scope}, child={"scope": scope + "/a/b"}, **{path: {"scope": path} for path in near})

    assert selected(memory, scope=scope) == selected(memory, scope=scope + "/") == ["child", "own"]
    assert memory.forget(scope=scope) == 2


def test_kinds_and_categories_match_any_of_those_given(memory):
    store(
        memory,
        a={"kind": "trace", "categories": ["soil", "clay"]},
        b={"kind": "passage", "categories": ["soils"]},
        c={"categories": ["水", 'say "hi"']},
        d={},
    )
    assert selected(memory, kinds=["trace", "passage"]) == ["a", "b"]
    assert selected(memory, categories=["soil", "clay", "水"]) == ["a", "c"]
    assert selected(memory, categories='say "hi"') == ["c"]
    assert selected(memory, categories=["soil", "水"], kinds=["message"]) == ["c"]
    assert selected(memory, categories=["so%"]) == []


def test_since_is_inclusive_and_before_is_not(memory):
    store(memory, a={"at": "2030-01-01"}, b={"at": "2030-01-02"}, c={"at": "2030-01-03"})
    assert selected(memory, since="2030-01-02") == ["b", "c"]
    assert selected(memory, before="2030-01-02") == ["a"]
    assert selected(memory, since="2030-01-02T01:00+01:00", before="2030-01-03") == ["b"]


VALUES = {
    "one": 1,
    "half": 1.5,
    "ten": 10,
    "digit": "1",
    "upper": "Z",
    "lower": "a",
    "accent": "é",
    "true": True,
    "false": False,
    "zero": 0,
    "null": None,
    "list": [1],
}


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        (1, ["one"]),
        (1.0, ["one"]),
        ("1", ["digit"]),
        (True, ["true"]),
        (False, ["false"]),
        (0, ["zero"]),
        (None, ["null"]),
        ("[1]", []),
        ({"$eq": "é"}, ["accent"]),
        ({"$ne": 1}, [*(VALUES.keys() - {"one"}), "missing"]),
        ({"$ne": None}, [*(VALUES.keys() - {"null"}), "missing"]),
        ({"$gt": 1}, ["half", "ten"]),
        ({"$gte": 1, "$lt": 10}, ["half", "one"]),
        ({"$lte": 1}, ["one", "zero"]),
        ({"$gt": "Z"}, ["accent", "lower"]),
        ({"$lt": "a"}, ["digit", "upper"]),
        ({"$in": [10, "a", True, None]}, ["lower", "null", "ten", "true"]),
        ({"$in": []}, []),
    ],
    ids=lambda value: "" if isinstance(value, list) else ascii(value),
)
def test_where_compares_without_converting(memory, condition, expected):
    store(memory, missing={}, **{name: {"metadata": {"lab": {"v": value}}} for name, value in VALUES.items()})
    assert selected(memory, where={"lab.v": condition}) == sorted(expected)


@pytest.mark.parametrize("key", ["two words", "o'clock", "größe", "a[0]", "$", "0", "100%", ":name"])
def test_where_reaches_keys_with_odd_names(memory, key):
    store(memory, a={"metadata": {key: 1, "n": 1}}, b={"metadata": {key: 1, "n": 2}}, c={"metadata": {"n": 1}})
    assert selected(memory, where={key: 1, "n": 1}) == ["a"]


def test_a_narrow_filter_fills_the_limit_among_thousands_of_better_matches(memory):
    crowd = [f"Glacier ice core depth {n}" for n in range(5_000)]
    memory.remember_many(crowd, kind="message", scope="/crowd", at="2030-01-01", metadata={"rare": False})
    details = {"kind": "trace", "scope": "/rare", "categories": ["rare"], "metadata": {"rare": True}}
    rare = memory.remember_many(
        [f"A long aside, number {n}, on boots, tents and stoves that mentions ice only once" for n in range(6)],
        **details,
    )
    early = memory.remember_many([f"An early remark {n} about ice" for n in range(6)], kind="message", at="2020-01-01")

    for wanted, filters in [
        (rare, {"scope": "/rare"}),
        (rare, {"kinds": ["trace"]}),
        (rare, {"categories": ["rare"]}),
        (rare, {"where": {"rare": True}}),
        (rare, {"since": "2030-02-01"}),
        (early, {"before": "2021-01-01"}),
        (early, {"as_of": "2021-01-01"}),
    ]:
        for method in ("hybrid", "keywords", "vectors"):
            found = memory.recall("glacier ice core depth", limit=5, method=method, **filters)
            assert len(found) == 5, (filters, method)
            assert {match.id for match in found} <= {saved.id for saved in wanted}, (filters, method)


def test_dead_records_do_not_use_up_the_limit(memory):
    memory.remember_many(
        [f"Glacier depth {n}" for n in range(1_200)], kind="trace", at="2020-01-01", expires="2021-01-01"
    )
    memory.remember_many([f"Glacier depth {n}" for n in range(100)] + ["Unknown"], key="depth")
    live = memory.remember("Someone should go up and look at the glacier one of these days.")
    assert [match.text for match in memory.recall("glacier depth", limit=2)] == ["Unknown", memory.get(live.id).text]


def test_several_datasets_give_one_joint_ranking(memory):
    best = memory.remember("The red kite nests in the quarry.", dataset="birds")
    worst = memory.remember("A red tractor was sold at the spring fair.", dataset="birds")
    second = memory.remember("A red kite circled overhead.", dataset="diary")
    memory.remember("The red kite nests in the quarry.", dataset="unasked")

    for datasets in (["birds", "diary"], ["diary", "birds", "diary"]):
        found = memory.recall("red kite nests quarry", datasets=datasets)
        assert [match.id for match in found] in ([best.id, second.id, worst.id], [best.id, second.id])
    assert len(memory.recall("red kite")) == 0


def test_a_dataset_that_does_not_exist_is_an_error_with_near_names(memory):
    memory.remember("The red kite nests in the quarry.", dataset="wildlife")
    with pytest.raises(NotFound, match="wildlife"):
        memory.recall("kite", datasets=["wildlfie"])
    with pytest.raises(NotFound):
        memory.list(dataset="wildlfie")
    assert len(memory.recall("kite", datasets=["main", "wildlife"])) == 1
