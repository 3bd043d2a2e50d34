"""Forgetting a source takes what that source gave, and nothing that another did."""

import pytest

GATE = "The gate is shut on Sundays."
STRONG = {"origin": "record", "verified": True, "pinned": True, "confidence": 1, "importance": 0.95}


def support(record):
    return [getattr(record, name) for name in (*STRONG, "inferred", "sources")]


@pytest.mark.parametrize("source", ["wiki", None])
@pytest.mark.parametrize("is_first", [True, False])
def test_the_record_is_as_if_that_source_had_never_said_it(memory, source, is_first):
    plain = {"text": GATE, "source": source, "confidence": 0.6}
    alone = memory.get(memory.remember(**plain, dataset="other").id)
    notes = [plain, {"text": GATE, "source": "crm", **STRONG}]
    first, second = memory.remember_many(notes if is_first else notes[::-1])
    assert (second.id, memory.get(first.id).pinned) == (first.id, True)
    assert memory.forget(source="crm") == 0
    left = memory.get(first.id)
    assert support(left) == support(alone)


def test_what_another_source_gave_stays_until_it_goes_too(memory):
    notes = [{"source": "a"}, {"source": "b", "pinned": True}, {"source": "c", "pinned": True}, {"source": "a"}]
    id = memory.remember_many([{"text": GATE, **note} for note in notes])[0].id
    for source, pinned in ("b", True), ("c", False):
        memory.forget(source=source)
        assert memory.get(id).pinned is pinned
    assert memory.forget(source="a") == 1


def test_a_texts_facts_lose_the_authority_too(memory):
    notice = "The ferry leaves at 09:00. The harbour office is in Leith. The timetable has twelve pages."
    memory.remember(notice, source="wiki")
    memory.remember(notice, source="crm", origin="record")
    memory.forget(source="crm")
    saved = memory.remember("The ferry leaves at 10:30.")
    assert (saved.outcome, [(fact.origin, fact.sources) for fact in saved.related]) == (
        "replaced",
        [("user", ["wiki"])],
    )


def test_another_sources_earlier_version_stays_in_the_history(memory):
    ids = [memory.remember(f"Plan {n}", key="plan", source=name).id for n, name in enumerate(["wiki", "crm", "wiki"])]
    assert memory.forget(source="crm") == 1
    assert [version.id for version in memory.history(ids[2])] == [ids[0], ids[2]]


def test_a_statement_with_no_source_outlasts_a_later_version_of_the_source(memory):
    own = memory.remember(GATE).id
    memory.update(memory.remember(GATE, source="crm").id, importance=0.9)
    assert memory.forget(source="crm", dry_run=True) == memory.forget(source="crm") == 1
    assert [(record.id, record.sources) for record in memory.list()] == [(own, [])]
