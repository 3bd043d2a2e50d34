"""A trace has no reader who could not read what its call was given."""

import pytest

from reverie import NotFound, current_call

SECRET, ASKED, REWORDED = "Mira Holt takes insulin.", "What does Mira Holt take?", "She is diabetic."


@pytest.fixture
def users(memory):
    for name in ("mira", "raj", "tove"):
        memory.access.grant(name, "team", ["read", "write"])
        memory.access.grant(name, "log", ["read", "write"])
    return [memory.view(user=name) for name in ("mira", "raj", "tove")]


def agent(handle, **options):
    def ask(question):
        assert current_call.get().found
        return REWORDED

    return handle.agent(query_from="question", **{"trace": True, **options})(ask)


def traces(handle, **options):
    return len(list(handle.list(kinds=["trace"], **options)))


def test_making_a_record_private_hides_the_traces_that_used_it(memory, users):
    mira, raj, tove = (user.view(dataset="team") for user in users)
    saved = mira.remember(SECRET)
    agent(mira)(ASKED)
    agent(raj)(ASKED)
    agent(mira, kinds=["trace"])(ASKED)
    assert traces(tove) == 3

    mira.update(saved.id, private=True)
    assert [traces(user) for user in (mira, raj, tove)] == [2, 1, 0]
    assert not tove.recall(ASKED)
    assert memory.doctor().ok


def test_a_record_made_private_during_the_call_hides_its_trace(users):
    mira, raj, _ = (user.view(dataset="team") for user in users)
    saved = mira.remember(SECRET)
    mira.agent(query=ASKED, trace=True)(lambda: mira.update(saved.id, private=True).id)()
    assert (traces(mira), traces(raj)) == (1, 0)


def test_a_trace_that_used_another_dataset_is_private(users):
    mira, raj, _ = users
    mira.remember(SECRET)
    agent(mira, dataset="log", datasets=["main"])(ASKED)
    assert (traces(mira, dataset="log"), traces(raj, dataset="log")) == (1, 0)


@pytest.mark.parametrize("is_inner", [True, False])
def test_what_a_nested_call_recalled_from_a_session_counts(users, is_inner):
    mira, raj, _ = users
    mira.remember(SECRET, session="visit")
    recalls, logs = mira.agent(query=ASKED, session="visit"), mira.agent(recall=False, trace=True, dataset="log")
    outer, inner = (recalls, logs) if is_inner else (logs, recalls)
    outer(lambda: inner(lambda: REWORDED)())()
    assert (traces(mira, dataset="log"), traces(raj, dataset="log")) == (1, 0)


def test_a_view_does_not_see_a_trace_that_used_another_scope(memory):
    saved = memory.remember(SECRET, scope="/clinic")
    logs = memory.agent(recall=False, trace=True, scope="/desk")(lambda: REWORDED)
    memory.agent(query=ASKED, scope="/clinic")(lambda: logs())()
    logs()
    assert (traces(memory, scope="/desk"), traces(memory.view(scope="/desk"))) == (2, 1)
    memory.forget(saved.id)
    assert traces(memory) == 1


def test_a_customers_trace_is_not_in_the_graph_a_briefing_or_a_diagnosis(memory):
    memory.agent(query_from="question", trace=True)(lambda customer, question: SECRET)("mira", "Any news?")
    [trace] = memory.list()
    trace = memory.update(trace.id, pinned=True)

    assert not memory.graph.entities().entities
    with pytest.raises(NotFound) as missing:
        memory.graph.entity("Holt")
    assert "Mira" not in str(missing.value)
    assert not memory.briefing(ASKED)
    for expect in (SECRET, "Mira Holt takes aspirin."):
        assert "insulin" not in repr(memory.diagnose(ASKED, expect))
    assert memory.diagnose(ASKED, SECRET, where={"trace_customer": "mira"}).stage == "found"
    assert memory.diagnose(ASKED, trace.id).stage == "filtered"
