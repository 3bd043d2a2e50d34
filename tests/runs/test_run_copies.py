"""A copy of a record in a run or a checkpoint has the same readers as the record, and is erased with it."""

import io
from typing import TypedDict

import pytest

from reverie import PermissionDenied, Rejected

TEAM = "ana/team"
SECRET = "Ana has asthma."


def exported(handle):
    handle.export(file := io.StringIO())
    return file.getvalue()


def texts(handle):
    return {record.text for record in handle.list(dataset=TEAM)} - {"The team meets on Mondays."}


@pytest.mark.parametrize(("home", "back_end"), [("team", "sqlite"), ("main", "postgres"), ("team", "http")])
def test_a_runs_record_that_copies_a_private_one_is_private_and_goes_with_it(ana, ben, home):
    record = ana.remember(SECRET, private=True, dataset=home)
    with ana.run("t", dataset=TEAM) as run:
        text = ana.get(record.id).text
        run.decide("Buy an inhaler", text)
        run.decide("Move the desk", evidence=record)
        run.observe(f"The lift is slow. {text}", verified=True)
        run.observe(f"Noted: {text}")
        run.critique(f"Mind that {text}", by="reviewer")
        run.decide("Order paper")
    assert texts(ben) == {"Order paper"}
    assert "asthma" not in exported(ben)
    ana.forget(record.id) if home == "team" else ana.forget(dataset=home)
    assert texts(ana) == {"Order paper", "Move the desk"}
    assert "asthma" not in exported(ana)


@pytest.mark.parametrize("back_end", ["sqlite"])
def test_a_word_within_another_or_a_shared_record_ties_no_note(ana, ben):
    ids = ana.remember("Paris", private=True).id, ana.remember("The boiler dates from 1990.", dataset="team").id
    with ana.run("t", dataset=TEAM) as run:
        run.decide("Make a comparison", ana.get(ids[1]).text)
    for id in ids:
        ana.forget(id)
    assert texts(ben) == {"Make a comparison\nReason: The boiler dates from 1990."}


@pytest.mark.parametrize("back_end", ["sqlite", "http"])
def test_a_view_gets_no_record_beyond_its_reach_from_a_run(memory):
    record = memory.remember("Our margin on this order is 60%.", scope="/internal")
    view = memory.view(dataset="main", scope="/acme")

    def work(handle, id):
        with handle.run(id, scope="/acme") as run:
            return run.step("look", lambda: memory.get(record.id).text)

    for handle, id in ((memory, "wide"), (view, "narrow")):
        assert work(handle, id) == work(handle, id) == memory.runs.get(id).steps[0].result
        assert view.runs.get(id).steps[0].result == "[HIDDEN]"
    assert "margin" not in exported(view)
    with pytest.raises(PermissionDenied):
        work(view, "wide")


def test_forgetting_a_user_erases_their_replies_from_what_a_run_wrote(memory, ana, ben):
    def work():
        with ana.run("refused", dataset=TEAM) as run:
            run.approval("go")
        with ana.run("asked", dataset=TEAM) as run:
            run.state["why"] = why = run.ask("why")
            run.step("send", lambda text: f"Sent: {text}", why)
            run.observe(why)
            try:
                run.approval("go")
            except Rejected as error:
                run.critique(error.reason, by="reviewer")
            run.decide("Wait a week", why)
            run.decide("Order paper")
            run.finish()

    work()
    ben.runs.reject("refused", "go", "Mum ill", dataset=TEAM)
    ben.runs.answer("asked", "why", "I have gout", dataset=TEAM)
    work()
    ben.runs.reject("asked", "go", "My son is away", dataset=TEAM)
    work()
    assert "Wait a week\nReason: I have gout" in texts(ben)
    assert ben.runs.get("refused", dataset=TEAM).reason.endswith("Mum ill")
    memory.forget(user="ben")
    assert not [word for word in ("Mum ill", "mumill", "gout", "son is", "sonis") if word in exported(ana)]
    assert texts(ana) == {"Order paper"}


@pytest.mark.parametrize("back_end", ["sqlite"])
def test_an_answer_that_is_a_credential_stays_out_of_an_export(memory, ana, ben):
    for _ in range(2):
        with ana.run("t", dataset=TEAM) as run:
            run.state["given"] = run.ask("password")
        if run.status == "waiting":
            ben.runs.answer("t", "password", "x7k2m9q4w8e1r5t3y6", dataset=TEAM)
    assert "x7k2m9" not in exported(memory)


@pytest.mark.parametrize("back_end", ["sqlite"])
def test_a_short_record_is_copied_by_a_value_that_is_exactly_its_text(ana, ben):
    ids = [ana.remember(text).id for text in (SECRET, "paid", "not found")]
    with ana.run("t", dataset=TEAM) as run:
        run.step("look", lambda: [ana.get(id).text for id in ids])
        run.finish()
    assert ben.runs.get("t", dataset=TEAM).steps[0].result == ["[HIDDEN]", "paid", "not found"]
    ana.forget(dataset="main")
    assert ana.runs.get("t", dataset=TEAM).steps[0].result == ["[FORGOTTEN]", "paid", "not found"]
    assert "asthma" not in exported(ana)


def test_a_checkpoint_hides_a_copy_and_loses_it_with_its_record(ana, ben):
    record = ana.remember(SECRET, private=True, dataset="team")
    state = {"context": ana.recall("asthma", datasets=["team"]).context(), "text": f"So: {SECRET}", "step": 3}
    id = ana.checkpoints.put("t", state, dataset=TEAM)
    ana.checkpoints.attach("t", id, {"note": SECRET, "other": 1}, dataset=TEAM)
    ana.checkpoints.copy("t", "u", dataset=TEAM)

    def read(handle):
        found = handle.checkpoints.get("u", dataset=TEAM)
        return found.state, found.attachments

    def marked(marker):
        return {"context": marker, "text": marker, "step": 3}, {"note": marker, "other": 1}

    assert read(ana) == (state, {"note": SECRET, "other": 1})
    assert (read(ben), "asthma" in exported(ben)) == (marked("[HIDDEN]"), False)
    ana.forget(record.id)
    assert (read(ana), "asthma" in exported(ana)) == (marked("[FORGOTTEN]"), False)


@pytest.mark.parametrize("back_end", ["sqlite"])
def test_a_state_that_looks_like_a_list_of_copies_comes_back_exactly(ana, ben):
    for state in ({"$checkpoint": 1, "copies": {"a": ["abcd"]}}, {"copies": {"a": ["abcd"]}}, ["msgpack", "?"]):
        ana.checkpoints.put("t", state, dataset=TEAM)
        assert [reader.checkpoints.get("t", dataset=TEAM).state for reader in (ana, ben)] == [state, state]


@pytest.mark.parametrize("back_end", ["sqlite"])
def test_a_copy_is_found_within_langgraphs_encoding(ana, ben):
    graphs = pytest.importorskip("langgraph.graph")
    from reverie.integrations.langgraph import ReverieSaver

    class State(TypedDict):
        known: str
        step: int

    record, config = ana.remember(SECRET, private=True), {"configurable": {"thread_id": "t"}}
    graph = graphs.StateGraph(State).add_node("look", lambda state: {"known": ana.recall("asthma").context()})
    graph.add_edge(graphs.START, "look")
    own, other = (graph.compile(checkpointer=ReverieSaver(user.view(dataset=TEAM))) for user in (ana, ben))
    assert SECRET in own.invoke({"known": "", "step": 3}, config)["known"]
    assert other.get_state(config).values == {"known": "[HIDDEN]", "step": 3}
    ana.forget(record.id)
    assert own.get_state(config).values == {"known": "[FORGOTTEN]", "step": 3}
