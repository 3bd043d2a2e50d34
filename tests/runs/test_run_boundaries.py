"""Runs that are copied, damaged, partly forgotten or shared, and what they let into long-term memory."""

import io
import json

import pytest

from reverie import Conflict, Memory, ReverieWarning
from reverie.testing import HashEmbedder


def exported(memory):
    memory.export(file := io.StringIO())
    return file.getvalue()


def teammate(memory, name):
    memory.access.grant(name, "main", ["read", "write"])
    return memory.view(user=name, dataset="admin/main")


def test_forgetting_a_copy_of_a_run_takes_the_copys_episode_and_nothing_of_the_original(memory):
    with memory.run("t") as run:
        hunch = run.observe("A hunch.")
        run.finish()
    text = exported(memory)
    for dataset in ("copy", "other"):
        memory.load(io.StringIO(text), dataset=dataset)
    memory.runs.forget("t", dataset="copy")
    memory.forget(dataset="other")
    assert list(memory.list(dataset="copy")) == []
    assert [record.kind for record in memory.list()] == ["episode"]
    assert [record.id for record in memory.list(session=run.session)] == [hunch.id]


def test_a_run_keeps_its_session_in_another_store(memory, new_url, clock):
    with memory.run("t") as run:
        hunch = run.observe("A hunch.")
    with Memory(new_url(), embedder=HashEmbedder(), clock=clock) as target:
        target.load(io.StringIO(exported(memory)))
        assert [record.id for record in target.list(session=target.runs.get("t").session)] == [hunch.id]


DAMAGE = {
    "start": lambda run: run["entries"][0].update(body=["odd"]),
    "no start": lambda run: run["entries"].pop(0),
    "step": lambda run: next(one for one in run["entries"] if one["kind"] == "step")["body"].pop("args"),
}


def load_altered(memory, alter):
    with memory.run("t") as run:
        run.step("one", int)
        run.approval("go")
    lines = [json.loads(line) for line in exported(memory).splitlines()]
    [run] = [line for line in lines if line["type"] == "journal"]
    alter(run)
    run["name"] = "odd"
    memory.load(io.StringIO("\n".join(map(json.dumps, lines))))


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_run_says_so_hides_no_other_and_can_be_forgotten(memory, damage):
    load_altered(memory, DAMAGE[damage])
    with pytest.raises(Conflict, match="'odd' cannot be read"), memory.run("odd"):
        pass
    with pytest.warns(ReverieWarning, match="'odd' cannot be read"):
        assert [one.id for one in memory.runs.list()] == [one.run for one in memory.runs.waiting()] == ["t"]
    memory.forget(scope="/elsewhere")
    assert memory.runs.forget("odd") == 1


@pytest.mark.parametrize("parent", ["odd", "t"])
def test_a_loaded_run_cannot_claim_just_any_parent(memory, parent):
    load_altered(memory, lambda run: run.update(parent=parent))
    assert memory.runs.get(parent).children == []
    assert memory.runs.forget("odd") == 1
    assert memory.runs.get("t").status == "waiting"


def test_a_run_that_loses_a_forgotten_users_steps_is_stopped_and_repeats_nothing(memory, clock):
    paid = []

    def work(handle):
        with handle.run("t") as run:
            run.observe("A hunch.")
            run.approval("go")
            run.step("pay", paid.append, 900)
            with run.child("sub") as child:
                child.ask("anything else")

    work(memory)
    memory.runs.approve("t", "go")
    work(teammate(memory, "ana"))
    memory.forget(user="ana")
    with pytest.raises(Conflict, match="was forgotten"):
        work(memory)
    info = memory.runs.get("t")
    assert (paid, info.status, memory.runs.waiting()) == ([900], "stopped", [])
    clock.advance(days=8)
    assert list(memory.list(session=info.session)) == []


def test_a_run_whose_child_is_forgotten_does_not_start_it_again(memory):
    paid = []

    def work():
        with memory.run("t") as run, run.child("sub") as child:
            child.step("pay", paid.append, 900)

    work()
    memory.runs.forget("t/sub")
    with pytest.raises(Conflict, match="was forgotten"):
        work()
    assert paid == [900]


def test_a_forgotten_approver_is_replaced_without_repeating_what_they_allowed(memory):
    paid, seen = [], memory.remember("The parcel was lost.")

    def work():
        with memory.run("t") as run:
            run.approval("go", evidence=seen)
            run.step("pay", paid.append, 900)
        return run.status

    work()
    teammate(memory, "ana").runs.approve("t", "go")
    work()
    memory.forget(user="ana")
    memory.forget(seen.id)
    assert work() == "waiting"
    memory.runs.approve("t", "go")
    assert (work(), paid) == ("open", [900])


def test_an_approver_is_told_which_evidence_they_cannot_read(memory):
    shared, private = memory.remember("The parcel was lost."), memory.remember("He lies.", private=True)
    with memory.run("t") as run:
        hunch = run.observe("A hunch.")
        run.approval("go", evidence=[shared, private, hunch])
    assert memory.runs.waiting()[0].unreadable == []
    assert set(teammate(memory, "ana").runs.waiting()[0].unreadable) == {private.id, hunch.id}


def test_credentials_stay_out_of_the_episode_and_the_lesson_even_where_they_have_no_name(memory):
    token, password, key = "q7Zp41xLm09vB", "hunter2-blue", "sk-ant-" + "a1B2" * 8

    def work():
        with memory.run("t") as run:
            run.step("fetch_token", lambda: token)
            run.step("log in", lambda user, password: f"Welcome, {user}/{password}", "ana", password)
            run.step("call", lambda *given: {"echo": given}, token, key)
            run.approval("go", action={"note": "x" * 462, "with": key})

    work()
    memory.runs.reject("t", "go", "Not now")
    work()
    assert sorted(record.kind for record in memory.list()) == ["episode", "lesson"]
    kept = json.dumps([[record.text, record.metadata] for record in memory.list()])
    assert "Welcome, ana/[REDACTED:password]" in kept
    assert not [secret for secret in (token, password, key[:10]) if secret in kept]
