"""Promotion, merging, retention and summaries."""

import io
from datetime import timedelta

import pytest

from reverie import InvalidInput, NotFound, PermissionDenied

HARBOUR = [
    "The ferry leaves at 09:00.",
    "The harbour office is in Leith.",
    "Bicycles travel on the lower deck.",
    "Ingrid Moss inspects the lifeboats.",
    "Dredging closes the east channel.",
]
ORCHARD = [
    "Pears ripen behind the barn.",
    "Tomas prunes the quinces.",
    "Cider presses need oiling.",
    "Frost threatens early blossom.",
    "Beehives stand along the wall.",
]


def exported(memory):
    file = io.StringIO()
    memory.export(file)
    return file.getvalue()


def summaries(memory, **options):
    return {record.metadata["name"]: record for record in memory.list(kinds=["summary"], **options)}


def test_verified_notes_are_promoted_and_the_rest_reported(memory):
    memory.remember(HARBOUR[0], session="s", verified=True, source="board")
    doubt = memory.remember(HARBOUR[1], session="s")
    report = memory.improve(sessions=["s"])
    assert [memory.get(saved.id).sources for saved in report.promoted] == [["board"]]
    assert [(note.id, "not verified" in note.reason) for note in report.left_behind] == [(doubt.id, True)]
    report = memory.improve(sessions=["s"], promote="all")
    assert (len(report.promoted), report.left_behind) == (1, [])
    assert [(record.text, record.verified) for record in memory.list()] == [(HARBOUR[0], True), (HARBOUR[1], False)]


def test_promotion_consolidates_and_obeys_the_policy(memory, clock):
    memory.policy(require_verified=True)
    memory.remember(HARBOUR[0], verified=True)
    clock.advance(hours=1)
    memory.remember_many([{"text": "The ferry leaves at 10:30.", "verified": True}, HARBOUR[1]], session="s")
    report = memory.improve(sessions=["s"], promote="all")
    assert ([saved.outcome for saved in report.promoted], len(report.left_behind)) == (["replaced"], 1)


def test_a_promoted_note_that_is_forgotten_is_not_promoted_again(memory):
    memory.remember(HARBOUR[0], session="s", verified=True)
    memory.forget(memory.improve(sessions=["s"]).promoted[0].id)
    assert memory.improve(sessions=["s"]).promoted == []


def test_an_unknown_session_or_a_read_only_handle_is_an_error(memory):
    memory.view(user="ana").remember(HARBOUR[0], session="s", verified=True)
    with pytest.raises(NotFound):
        memory.improve(sessions=["s"])
    with pytest.raises(PermissionDenied):
        memory.view(read_only=True).improve()


def test_repeats_that_got_past_a_write_are_merged(memory):
    kept = memory.remember(HARBOUR[0], source="board")
    memory.update(memory.remember(ORCHARD[0], source="radio").id, HARBOUR[0].lower())
    memory.remember(HARBOUR[0].lower(), private=True)
    assert memory.improve().merged == 1
    assert [(record.id, record.sources) for record in memory.list() if not record.private] == [
        (kept.id, ["board", "radio"])
    ]


def test_what_has_passed_its_retention_is_erased_with_its_facts(memory, clock):
    memory.policy(retention={"fact": timedelta(days=2)})
    memory.remember(" ".join(HARBOUR))
    memory.remember(ORCHARD[0], kind="lesson")
    assert memory.improve().erased == 0
    clock.advance(days=3)
    assert memory.improve().erased == 1
    assert ("Leith" in exported(memory), "Pears" in exported(memory), memory.doctor().ok) == (False, True, True)


@pytest.fixture
def filled(memory):
    memory.remember_many(HARBOUR, scope="/harbour")
    memory.remember_many(ORCHARD, scope="/orchard", kind="message", thread="walk")
    assert memory.improve().summaries == 3
    return memory


def test_summaries_answer_broad_questions_and_not_specific_ones(filled):
    own = summaries(filled)
    assert own.keys() == {"/", "/harbour", "walk"}
    assert filled.recall("Give me an overview of everything")[0].id == own["/"].id
    assert filled.recall("Who inspects the lifeboats?")[0].text == HARBOUR[3]


def test_a_broad_question_about_a_scope_gets_that_scopes_summary(real_memory):
    real_memory.remember_many(HARBOUR, scope="/harbour")
    real_memory.remember_many(ORCHARD, scope="/orchard")
    real_memory.improve()
    assert real_memory.recall("Summarise the harbour")[0].id == summaries(real_memory)["/harbour"].id


def test_a_second_call_does_no_work(filled, clock):
    filled.remember("Gulls nest on the crane.", session="s", verified=True, kind="message")
    filled.improve(sessions=["s"])
    before = exported(filled)
    clock.advance(hours=1)
    report = filled.improve(sessions=["s"])
    assert (report.promoted, report.merged, report.erased, report.summaries) == ([], 0, 0, 0)
    assert exported(filled) == before


def test_a_summary_goes_with_a_source_and_is_rebuilt_without_it(filled):
    filled.remember("Gulls nest on the crane.", scope="/harbour")
    filled.improve()
    summary = summaries(filled)["/harbour"]
    quoted = next(record for record in filled.list(kinds=["fact"]) if record.text in summary.text)
    for refused in (filled.forget, lambda id: filled.update(id, importance=1)):
        with pytest.raises(InvalidInput):
            refused(summary.id)
    assert filled.forget(quoted.id) == 1
    assert quoted.text not in exported(filled)
    filled.improve()
    assert quoted.text not in summaries(filled)["/harbour"].text


@pytest.mark.parametrize("text", [HARBOUR[0], " ".join(HARBOUR[:3])])
def test_no_summary_quotes_what_has_been_superseded(memory, text):
    memory.remember(text, scope="/", importance=1)
    memory.remember_many(ORCHARD[:4], scope="/")
    memory.improve()
    assert "09:00" in summaries(memory)["/"].text
    memory.remember("The ferry leaves at 10:30.", scope="/")
    assert summaries(memory) == {}
    assert [memory.improve().summaries for _ in range(2)] == [1, 0]
    assert "09:00" not in summaries(memory)["/"].text


def test_what_comes_of_private_records_is_private(memory):
    memory.remember_many(HARBOUR, dataset="team", scope="/")
    for right in ("read", "write"):
        memory.access.grant("ana", "team", right)
        memory.access.grant("bo", "team", right)
    ana, bo = (memory.view(user=name) for name in ("ana", "bo"))
    ana.remember_many(ORCHARD, dataset="team", scope="/", private=True)
    assert memory.improve("team").summaries == 2
    assert [record.private for record in bo.list(dataset="team", kinds=["summary"])] == [False]
    assert not any(text in exported(bo) for text in ORCHARD)
    assert bo.improve("team").summaries == ana.improve("team").summaries == 0
    assert len(list(ana.list(dataset="team", kinds=["summary"]))) == 2


def test_a_view_improves_and_sees_only_its_scope(filled):
    view = filled.view(scope="/harbour")
    assert view.improve().summaries == 0
    assert (summaries(view).keys(), len(summaries(filled))) == ({"/harbour"}, 3)
    assert not any(text in exported(view) for text in ORCHARD)


def test_only_a_retention_policy_erases_what_has_expired(memory, clock):
    start = clock()
    memory.policy(retention={"trace": timedelta(days=30)})
    memory.remember("The lift is out of order.", expires=timedelta(days=1))
    memory.remember("Called the lift's engineer.", kind="trace", expires=timedelta(days=1))
    clock.advance(days=2)
    assert (memory.improve().erased, len(memory.recall("lift", as_of=start))) == (0, 2)
    clock.advance(days=28)
    assert memory.improve().erased == 1
    assert [match.text for match in memory.recall("lift", as_of=start)] == ["The lift is out of order."]


def test_a_pinned_note_lasts_and_takes_its_promoted_copy_when_forgotten(memory, clock):
    note = memory.remember("Never book the night ferry.", session="trip", pinned=True, verified=True)
    clock.advance(days=30)
    assert len(memory.improve(sessions=["trip"]).promoted) == 1
    assert (memory.forget(note.id), list(memory.list())) == (2, [])
