"""Approvals, questions, children and handoffs."""

import pytest

from reverie import Conflict, InvalidInput, NotFound, Rejected, ReplayMismatch


def refund(memory, paid, amount=900, evidence=()):
    with memory.run("t", goal="Refund the order") as run:
        run.approval("refund", action={"amount": amount}, reason="Over the limit", evidence=evidence)
        run.step("pay", paid.append, amount)
        run.finish()
    return run


def test_an_approval_waits_for_as_long_as_it_takes_and_is_acted_on_once(memory, open_memory, clock):
    paid, seen = [], memory.remember("The parcel was lost.")
    for _ in range(2):
        assert refund(memory, paid, evidence=[seen.id]).status == "waiting"
    [pending] = memory.runs.waiting()
    assert (pending.action, pending.reason, pending.evidence) == (
        {"amount": 900},
        "Over the limit",
        {seen.id: "current"},
    )
    clock.advance(days=900)
    assert open_memory().runs.approve("t", "refund", "Fine").status == "ready"
    with pytest.raises(Conflict, match="already decided"):
        memory.runs.reject("t", "refund")
    assert refund(memory, paid, evidence=[seen.id]).status == "succeeded"
    memory.forget(seen.id)
    assert refund(memory, paid, evidence=[seen.id]).status == "succeeded"
    assert paid == [900]
    assert [(one.kind, one.by, one.reason) for one in memory.runs.get("t").interventions] == [
        ("approved", "admin", "Fine")
    ]
    with pytest.raises(ReplayMismatch, match="action changed"):
        refund(memory, paid, amount=1, evidence=[seen.id])


CHANGES = {
    "superseded": lambda memory, id: memory.update(id, text="The parcel arrived."),
    "disputed": lambda memory, id: memory.remember("The refund limit is 500 euros.", origin="model"),
    "forgotten": lambda memory, id: memory.forget(id),
    "action changed": lambda memory, id: None,
}


@pytest.mark.parametrize("change", CHANGES)
def test_an_approval_is_void_and_asked_again_when_its_grounds_change(memory, change):
    paid, evidence = [], [memory.remember("The refund limit is 1000 euros.").id]
    refund(memory, paid, evidence=evidence)
    [first] = memory.runs.waiting()
    memory.runs.approve("t", "refund")
    CHANGES[change](memory, evidence[0])
    amount = 950 if change == "action changed" else 900

    assert (refund(memory, paid, amount, evidence).status, paid) == ("waiting", [])
    assert change in memory.runs.waiting()[0].voided
    with pytest.raises(Conflict, match="asked again"):
        memory.runs.approve("t", "refund", number=first.number)
    memory.runs.approve("t", "refund")
    assert (refund(memory, paid, amount, evidence).status, paid) == ("succeeded", [amount])


def test_an_approval_is_checked_again_until_something_is_done_with_it(memory):
    fact = memory.remember("The parcel was lost.")

    def work():
        with memory.run("t") as run:
            run.approval("refund", evidence=fact)
            run.ask("account")
            run.finish()
        return [one.name for one in memory.runs.waiting()]

    work()
    memory.runs.approve("t", "refund")
    assert work() == ["account"]
    memory.runs.answer("t", "account", "A-1")
    memory.forget(fact.id)
    assert work() == ["refund"]


def test_a_rejection_ends_the_run_without_the_action_and_becomes_a_lesson(memory):
    paid = []
    refund(memory, paid)
    memory.runs.reject("t", "refund", "Offer a replacement before any refund.")
    for _ in range(2):
        run = refund(memory, paid)
        assert (run.status, paid) == ("failed", [])
        assert "Offer a replacement" in run.reason
    assert len(list(memory.list(kinds=["episode"]))) == 1
    with memory.run("next", goal="Refund the order") as run:
        assert [one.text for one in run.briefing.lessons] == ["Offer a replacement before any refund."]


def test_a_rejection_can_be_caught_to_try_something_else(memory):
    def work():
        with memory.run("t") as run:
            try:
                run.approval("refund")
            except Rejected as rejection:
                run.finish(f"Replaced it: {rejection.reason}")
        return run

    work()
    memory.runs.reject("t", "refund", "Too dear")
    assert [(one.approach, one.feedback) for one in work().rejected] == [("refund", "Too dear")]
    assert memory.runs.get("t").outcome == "Replaced it: Too dear"


def test_a_question_takes_only_one_of_its_options(memory):
    def work():
        with memory.run("t") as run:
            return run.ask("plan", "Which plan?", options=["basic", "pro"])

    assert work() is None
    with pytest.raises(InvalidInput, match="one of"):
        memory.runs.answer("t", "plan", "gold")
    with pytest.raises(NotFound, match="waiting for the question 'plan'"):
        memory.runs.approve("t", "plan")
    memory.runs.answer("t", "plan", "pro")
    assert work() == "pro"


def test_evidence_must_be_a_record(memory):
    with pytest.raises(NotFound, match="evidence must be"):
        refund(memory, [], evidence=["The parcel was lost."])


def test_code_that_swallows_a_pause_can_do_nothing_more(memory):
    paid = []
    with memory.run("t") as run:
        with pytest.raises(BaseException, match="waiting"):
            run.approval("refund")
        run.step("pay", paid.append, 1)
    assert (run.status, paid) == ("waiting", [])


CHILD = """
with Memory(sys.argv[1], embedder=HashEmbedder()) as memory, memory.run("t") as run:
    with run.child("refund", goal="Refund it") as child:
        child.step("check", print, "checked")
        child.approval("pay")
        child.finish()
    run.finish()
print(run.status)
"""


def test_a_child_that_pauses_resumes_in_a_new_process_without_repeating_its_step(url, memory, children):
    assert children.run(CHILD, url).split() == ["checked", "waiting"]
    assert [one.run for one in memory.runs.get("t").waiting] == ["t/refund"]
    assert memory.runs.approve("t", "pay").status == "ready"
    assert children.run(CHILD, url) == "succeeded"


def test_a_child_within_a_step_pauses_that_step(memory):
    checks = []

    def delegate():
        with run.child("refund") as child:
            child.step("check", checks.append, 1)
            return child.ask("amount")

    with memory.run("t") as run:
        run.step("delegate", delegate)
    assert (run.status, [one.name for one in memory.runs.waiting()]) == ("waiting", ["amount"])
    memory.runs.answer("t/refund", "amount", 9)
    with memory.run("t") as run:
        assert run.step("delegate", delegate) == 9
    assert checks == [1]


def test_cancelling_ends_a_run_and_its_children_and_keeps_the_step_under_way(memory):
    done = []
    for _ in range(2):
        with memory.run("t") as run:
            with run.child("sub") as child:
                child.step("first", lambda: done.append(memory.runs.cancel("t", "Not needed").status))
                child.step("second", done.append, "second")
            run.observe("Never kept.", verified=True)
        assert (run.status, child.status) == ("cancelled", "cancelled")
    assert (done, list(memory.list()), memory.runs.get("t").reason) == (["cancelled"], [], "Not needed")
    assert [step.ok for step in memory.runs.get("t/sub").steps] == [True]


def test_after_a_handoff_only_the_receiver_can_act(memory):
    acts = []

    def triage():
        with memory.run("t", goal="Fix the invoice", agent="triage") as run:
            run.state["account"] = "A-42"
            run.step("look", acts.append, "triage")
            seen = run.observe("It was billed twice.", verified=True)
            run.handoff("billing", status="Cause found", evidence=seen, questions=["Refund?"], constraints="No email")
            acts.append("after")
        return run.status, seen

    status, seen = triage()
    assert triage() == (status, seen) == ("handed_off", seen)
    with pytest.raises(Conflict, match="handed to 'billing'"), memory.run("t", agent="sales"):
        pass
    with memory.run("t", agent="billing") as run:
        got = run.received
        assert (got.sender, got.goal, got.status, got.evidence) == (
            "triage",
            "Fix the invoice",
            "Cause found",
            [seen.id],
        )
        assert (got.questions, got.constraints, run.state) == (["Refund?"], ["No email"], {"account": "A-42"})
        triage()
        run.step("look", acts.append, "billing")
        run.finish()
    assert (acts, memory.runs.get("t").agent) == (["triage", "billing"], "billing")


@pytest.mark.parametrize("finish", [False, True])
def test_a_childs_failure_that_its_parent_got_past_is_not_tried_again(memory, finish):
    tries = []
    for _ in range(2):
        with memory.run("t") as run:
            with pytest.raises(ZeroDivisionError), run.child("sub") as child:
                child.step("divide", lambda: tries.append(1) or 1 / 0)
            run.step("fall back", int)
            if finish:
                run.finish()
    assert tries == [1]
