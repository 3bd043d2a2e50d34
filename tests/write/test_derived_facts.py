"""Long texts, and the facts that are read from them."""

import io
import json
from datetime import timedelta

import pytest

from reverie import Conflict, InvalidInput, Memory, NotFound
from reverie.testing import HashEmbedder

NINE, TEN = "The ferry leaves at 09:00.", "The ferry leaves at 10:30."
OFFICE = "The harbour office is in Leith."
NOTICE = f"{NINE} {OFFICE} The winter timetable has twelve pages."
LEAFLET = f"{NINE} Bicycles travel on the lower deck. The cafe sells oat biscuits."
QUESTION = "When does the ferry leave?"


def exported(memory):
    file = io.StringIO()
    memory.export(file)
    return file.getvalue()


def facts(memory, text):
    """The extracted facts with this text, oldest first."""
    lines = map(json.loads, exported(memory).splitlines())
    return [memory.get(line["id"]) for line in lines if line.get("derived") and line["text"] == text]


def outdated(memory, id, **options):
    return next(match.outdated for match in memory.recall("harbour office", **options) if match.id == id)


def test_extract_gives_facts_that_stand_alone_and_stores_nothing(memory):
    text = "Hello! Ingrid Moss runs the harbour office. She repainted it yesterday. Is that clear?"
    first, second = memory.extract(text, at="2019-01-01")
    assert first == "Ingrid Moss runs the harbour office."
    assert ("Ingrid" in second, "2018" in second) == (True, True)
    assert memory.datasets() == []


def test_the_source_is_the_one_hit_and_the_fact_its_excerpt(memory):
    saved = memory.remember(NOTICE, title="Notice", metadata={"board": 2})
    [match] = memory.recall(QUESTION)
    assert (match.id, match.text, match.excerpt, match.metadata) == (saved.id, NOTICE, NINE, {"board": 2})
    assert [record.id for record in memory.list()] == [saved.id]
    assert memory.stats().records == memory.tree().records == 1


def test_a_json_record_is_kept_whole(memory):
    text = json.dumps({"name": "Marrowgate", "berth": "seven", "captain": "Ingrid Moss"})
    saved = memory.remember(text)
    [match] = memory.recall("Who is the captain?")
    assert (match.id, match.text) == (saved.id, text)
    assert ("Ingrid Moss" in match.excerpt, "seven" in match.excerpt) == (True, False)


def test_json_records_of_different_things_do_not_update_each_other(memory):
    boats = [{"name": "Marrowgate", "berth": 7}, {"name": "Quillfen", "berth": 9}]
    assert [saved.outcome for saved in memory.remember_many(map(json.dumps, boats))] == ["added", "added"]


@pytest.mark.parametrize(
    ("subject", "sources", "outcome"),
    [("The", "ab", "disputed"), ("The", "aa", "replaced"), ("The Marrowgate", "ab", "replaced")],
)
def test_one_text_supersedes_part_of_another_only_if_they_share_a_name_or_a_source(memory, subject, sources, outcome):
    memory.remember(NOTICE.replace("The ferry", f"{subject} ferry"), source=sources[0])
    later = LEAFLET.replace(NINE, f"{subject} ferry leaves at 10:30.")
    assert memory.remember(later, source=sources[1]).outcome == outcome


def test_a_superseded_part_is_marked_and_its_update_comes_first(memory):
    notice = memory.remember(NOTICE, at="2030-01-01", metadata={"board": 2})
    update = memory.remember(TEN, at="2030-03-01")
    found = memory.recall(QUESTION)
    assert [(match.id, match.outdated) for match in found] == [(update.id, []), (notice.id, [NINE])]
    assert "no longer true" in found.context()
    assert outdated(memory, notice.id, where={"board": 2}) == [NINE]
    assert outdated(memory, notice.id, as_of="2030-02-01") == []
    memory.forget(update.id)
    assert outdated(memory, notice.id) == [NINE]


def test_a_text_updates_a_fact(memory):
    old = memory.remember(TEN)
    saved = memory.remember(NOTICE)
    assert (saved.outcome, [record.id for record in saved.related]) == ("replaced", [old.id])


@pytest.mark.parametrize("order", [(NINE, NOTICE), (NOTICE, NINE)])
def test_a_stated_fact_does_not_depend_on_a_text_that_says_it_too(memory, order):
    ids = {text: memory.remember(text).id for text in order}
    memory.forget(ids[NOTICE])
    assert [match.id for match in memory.recall(QUESTION)] == [ids[NINE]]


@pytest.mark.parametrize("order", [(NINE, NOTICE), (NOTICE, NINE)])
def test_a_part_that_was_also_stated_is_marked_when_superseded(memory, order):
    ids = {text: memory.remember(text).id for text in order}
    memory.remember(TEN)
    assert (memory.get(ids[NINE]).status, outdated(memory, ids[NOTICE])) == ("superseded", [NINE])


def test_a_text_that_is_said_again_says_its_facts_again(memory):
    notice = memory.remember(NOTICE, at="2030-01-01")
    update = memory.remember(TEN, at="2030-02-01")
    assert memory.remember(NOTICE, at="2030-01-01").outcome == "duplicate"
    assert outdated(memory, notice.id) == [NINE]
    assert memory.remember(NOTICE, at="2030-03-01").id == notice.id
    assert (memory.get(update.id).status, outdated(memory, notice.id)) == ("superseded", [])


def test_a_repeat_that_extends_a_text_extends_its_facts(memory, clock):
    memory.remember(NOTICE, expires=timedelta(days=1))
    memory.remember(NOTICE)
    clock.advance(days=2)
    assert memory.recall(QUESTION)[0].excerpt == NINE


def test_a_fact_lives_while_any_source_does_and_keeps_nothing_of_the_others(memory):
    labels = {"source": "fenlowe", "title": "thrumwick", "speaker": "jorvath", "categories": ["plimsock"]}
    notice, leaflet = memory.remember(NOTICE, origin="record", **labels), memory.remember(LEAFLET, source="leaflet")
    assert memory.forget(notice.id) == 1
    [fact] = facts(memory, NINE)
    assert (fact.sources, fact.origin) == (["leaflet"], "user")
    assert [word for word in ("fenlowe", "thrumwick", "jorvath", "plimsock", "Leith") if word in exported(memory)] == []
    assert [(match.id, match.excerpt) for match in memory.recall(QUESTION)] == [(leaflet.id, NINE)]
    memory.forget(source="leaflet")
    assert "ferry" not in exported(memory)
    assert memory.doctor().ok


def test_a_fact_ends_when_its_last_current_source_is_forgotten(memory):
    notice, leaflet = memory.remember_many([NOTICE, LEAFLET])
    memory.update(notice.id, OFFICE)
    memory.forget(leaflet.id)
    assert [fact.status for fact in facts(memory, NINE)] == ["superseded"]


def test_a_derived_record_is_forgotten_only_with_its_sources(memory):
    sources = memory.remember_many([NOTICE, LEAFLET])
    [fact] = facts(memory, NINE)
    with pytest.raises(InvalidInput) as refusal:
        memory.forget(fact.id)
    assert all(source.id in str(refusal.value) for source in sources)
    assert memory.forget(fact.id, sources=True, dry_run=True) == memory.forget(fact.id, sources=True) == 2
    with pytest.raises(NotFound):
        memory.get(fact.id)


def test_a_texts_facts_follow_it_through_update_and_restore(memory):
    notice = memory.remember(NOTICE)
    corrected = memory.update(notice.id, NOTICE.replace(NINE, TEN))
    assert [(match.id, match.excerpt, match.outdated) for match in memory.recall(QUESTION)] == [(corrected.id, TEN, [])]
    with pytest.raises(Conflict):
        memory.restore(facts(memory, NINE)[0].id)
    memory.restore(notice.id)
    assert [(match.id, match.excerpt, match.outdated) for match in memory.recall(QUESTION)] == [(notice.id, NINE, [])]
    assert memory.remember(TEN).outcome == "replaced"
    assert memory.doctor().ok


def test_restoring_a_text_leaves_a_superseded_part_superseded(memory):
    notice = memory.remember(NOTICE)
    memory.remember(TEN)
    memory.update(notice.id, "The notice was withdrawn.")
    memory.restore(notice.id)
    assert outdated(memory, notice.id) == [NINE]


def test_one_part_of_a_text_can_be_corrected_and_restored(memory):
    notice = memory.remember(NOTICE)
    [fact] = facts(memory, NINE)
    correction = memory.update(fact.id, TEN)
    assert [match.id for match in memory.recall(NINE)] == [correction.id, notice.id]
    assert memory.forget(correction.id) == 1
    assert outdated(memory, notice.id) == [NINE]
    memory.restore(fact.id)
    assert outdated(memory, notice.id) == []


def test_a_dispute_with_a_part_is_settled_without_losing_the_text(memory):
    notice, guess = memory.remember(NOTICE), memory.remember(TEN, origin="model")
    assert [match.id for match in memory.recall(QUESTION)] == [notice.id, guess.id]
    [dispute] = memory.conflicts()
    with pytest.raises(InvalidInput):
        memory.resolve(keep=dispute.first.id, drop=notice.id)
    memory.resolve(keep=guess.id, drop=dispute.first.id)
    assert outdated(memory, notice.id) == [NINE]


def test_a_texts_id_settles_the_disputes_of_its_parts(memory):
    notice, guess = memory.remember(NOTICE), memory.remember(TEN, origin="model")
    memory.resolve(keep=[notice.id, guess.id])
    assert memory.conflicts() == []


def test_the_facts_of_a_private_text_are_private(memory):
    memory.remember(TEN)
    memory.access.grant("ana", "main", "read")
    assert memory.remember(NOTICE, private=True).outcome == "added"
    ana = memory.view(user="ana")
    assert "Leith" not in exported(ana) + ana.recall(OFFICE, datasets=["admin/main"]).context().split("No record")[0]


def test_recalled_context_that_is_written_back_adds_no_fact(memory, clock):
    old = memory.remember(NINE, confidence=0.6)
    context = memory.recall(QUESTION).context()
    new = memory.remember(TEN, confidence=0.6)
    before = [memory.get(one.id) for one in (old, new)]
    for _ in range(20):
        clock.advance(minutes=1)
        memory.remember(f"{context}\nok, thanks")
    assert [memory.get(one.id) for one in (old, new)] == before
    assert '"derived":true' not in exported(memory)
    assert [match.id for match in memory.recall(QUESTION)] == [new.id]


def test_all_of_it_survives_an_export_and_a_load(memory, new_url, clock):
    memory.policy(retention={"trace": timedelta(days=3)})
    notice = memory.remember(NOTICE, at="2030-01-01")
    memory.remember_many([LEAFLET, OFFICE], at="2030-01-02")
    memory.remember(TEN, at="2030-03-01")
    memory.remember("The ferry leaves at 09:45.", at="2030-02-01")
    memory.remember("The ferry leaves at 11:00.", origin="model")
    assert memory.improve().summaries
    export = exported(memory)
    with Memory(new_url(), embedder=HashEmbedder(), clock=clock) as other:
        other.load(io.StringIO(export))
        assert exported(other) == export
        assert (other.policy(), other.conflicts()) == (memory.policy(), memory.conflicts())
        assert (outdated(other, notice.id), other.improve().summaries) == ([NINE], 0)
        other.forget(notice.id)
        assert "twelve pages" not in exported(other)
        assert other.doctor().ok


def test_a_loaded_text_keeps_a_fact_that_a_text_here_says_too(memory, new_url, clock):
    with Memory(new_url(), embedder=HashEmbedder(), clock=clock) as other:
        notice = other.remember(NOTICE)
        leaflet = memory.remember(LEAFLET)
        memory.load(io.StringIO(exported(other)))
    memory.forget(leaflet.id)
    assert [(match.id, match.excerpt, match.outdated) for match in memory.recall(QUESTION)] == [(notice.id, NINE, [])]
