"""An approval is valid only for the evidence that its approver saw, and only from a named approver."""

import asyncio
import io
import json
from itertools import cycle

import pytest

from reverie import AsyncMemory, Conflict, InvalidInput, Memory, NotFound, PermissionDenied, ReplayMismatch
from reverie.testing import HashEmbedder

NOTE = "Priya lives in Leeds. The deposit is 400 euros. Priya works at Vantage."


class Payout:
    """A workflow that pays once it is approved."""

    def __init__(self, memory, evidence=(), **options):
        self.memory, self.evidence, self.options, self.paid = memory, evidence, options, 0

    def __call__(self, memory=None, **changed):
        with (memory or self.memory).run("t", briefing=False) as run:
            run.approval("pay", {"amount": 400}, evidence=self.evidence, **self.options | changed)
            run.observe("It was approved.")
            run.step("pay", self._pay)
        return run.status

    def _pay(self):
        self.paid += 1


def member(memory, name, rights=("read", "write")):
    memory.access.grant(name, "main", rights)
    return memory.view(user=name, dataset="admin/main")


def sentence_superseded(memory, clock):
    note = memory.remember(NOTE)
    memory.remember("Priya lives in York.")
    return note.id, lambda: memory.remember("The deposit is 250 euros.")


def sentence_that_was_known_before(memory, clock):
    known = memory.remember("The deposit is 400 euros.")
    return memory.remember(NOTE).id, lambda: memory.update(known.id, text="The deposit is 250 euros.")


def sentence_disputed(memory, clock):
    note = memory.remember(NOTE)
    memory.remember("Priya lives in York.")
    return note.id, lambda: memory.remember("The deposit is 250 euros.", origin="model")


def sentence_corrected_twice(memory, clock):
    note = memory.remember(NOTE)
    memory.remember("The deposit is 300 euros.")
    return note.id, lambda: memory.remember("The deposit is 250 euros.")


def corrected_twice(memory, clock):
    first = memory.remember("The deposit is 400 euros.")
    second = memory.update(first.id, text="The deposit is 300 euros.")
    return first.id, lambda: memory.update(second.id, text="The deposit is 250 euros.")


def restored(memory, clock):
    first = memory.remember("The deposit is 250 euros.")
    memory.update(first.id, text="The deposit is 400 euros.")
    return first.id, lambda: memory.restore(first.id)


def correction_expired(memory, clock):
    first = memory.remember("The deposit is 300 euros.", key="deposit")
    memory.remember("The deposit is 400 euros.", key="deposit", expires="2030-06-03")
    return first.id, lambda: clock.advance(days=3)


def scheduled_change_comes_due(memory, clock):
    first = memory.remember("The deposit is 400 euros.", key="deposit")
    memory.remember("The deposit is 250 euros.", key="deposit", at="2030-06-03")
    return first.id, lambda: clock.advance(days=3)


def disputed_again(memory, clock):
    first = memory.remember("The deposit is 400 euros.")
    rival = memory.remember("The deposit is 300 euros.", origin="model")
    return first.id, lambda: [memory.forget(rival.id), memory.remember("The deposit is 250 euros.", origin="model")]


CHANGES = [
    sentence_superseded,
    sentence_disputed,
    sentence_corrected_twice,
    corrected_twice,
    restored,
    correction_expired,
    scheduled_change_comes_due,
    disputed_again,
    sentence_that_was_known_before,
]


@pytest.mark.parametrize(("setup", "back_end"), list(zip(CHANGES, cycle(["postgres", "sqlite", "http"]))))
def test_any_change_to_evidence_that_had_changed_before_voids_an_approval(memory, clock, setup):
    id, change = setup(memory, clock)
    work = Payout(memory, id)
    work()
    memory.runs.approve("t", "pay")
    clock.advance(hours=1)
    change()
    assert (work(), work.paid) == ("waiting", 0)
    assert id in memory.runs.waiting()[0].voided
    memory.runs.approve("t", "pay")
    assert (work(), work.paid) == ("open", 1)


def test_a_passage_voids_an_approval_each_time_its_text_changes_and_not_when_it_moves(memory, clock, tmp_path):
    def publish(amount, before=""):
        clock.advance(hours=1)
        (file := tmp_path / "terms.md").write_text(f"{before}# Terms\n\nThe deposit is {amount} euros.\n")
        memory.ingest(file)

    publish(400)
    work = Payout(memory, next(iter(memory.list())).id)
    work()
    publish(400, before="\n\n")
    memory.runs.approve("t", "pay")
    for amount in (300, 250):
        publish(amount)
        assert (work(), work.paid) == ("waiting", 0)
        [[update]] = memory.runs.waiting()[0].updates.values()
        assert str(amount) in memory.get(update).text
        memory.runs.approve("t", "pay")
    assert (work(), work.paid) == ("open", 1)


def test_a_vote_a_repeat_and_a_reviewers_private_note_void_nothing(memory):
    ana, lead = member(memory, "ana"), member(memory, "lead")
    note = ana.remember(NOTE)
    work = Payout(ana, note.id)
    work()
    ana.feedback(note.id, helpful=True)
    ana.remember(NOTE, source="mail")
    lead.remember("The deposit is 250 euros.", private=True)
    lead.runs.approve("t", "pay")
    ana.remember("The office opens at nine.")
    assert (work(), work.paid) == ("open", 1)


def test_approving_changed_evidence_is_refused_until_the_reviewer_has_been_told(memory):
    fact, lead = memory.remember("The deposit is 400 euros."), member(memory, "lead")
    work = Payout(memory, fact.id)
    work()
    [first] = memory.runs.waiting()
    new = memory.update(fact.id, text="The deposit is 250 euros.")
    [stale] = memory.runs.waiting()
    assert (stale.evidence, stale.updates) == ({fact.id: "superseded"}, {fact.id: [new.id]})
    assert "was superseded" in stale.changed

    for reviewer in (memory, lead):  # What one was told, the other has not seen.
        with pytest.raises(Conflict, match=r"was superseded.*250 euros"):
            reviewer.runs.approve("t", "pay")
    with pytest.raises(Conflict, match="asked again"):
        lead.runs.approve("t", "pay", number=first.number)
    [second] = lead.runs.waiting()
    assert (second.changed, memory.runs.get("t").interventions) == (None, [])

    memory.update(new.id, text="The deposit is 100 euros.")
    with pytest.raises(Conflict, match=r"has changed since.*100 euros"):
        lead.runs.approve("t", "pay", number=second.number)
    lead.runs.approve("t", "pay")
    assert (work(), work.paid) == ("open", 1)


def test_a_refusal_keeps_no_text_and_quotes_none_that_the_reviewer_cannot_read(memory):
    fact, lead = memory.remember("The deposit is 400 euros.", private=True), member(memory, "lead")
    Payout(memory, fact.id)()
    new = memory.update(fact.id, text="The deposit is 250 euros.")
    with pytest.raises(Conflict) as refusal:
        lead.runs.approve("t", "pay")
    with pytest.raises(Conflict, match="250 euros"):
        memory.runs.approve("t", "pay")
    memory.forget(new.id)
    memory.export(file := io.StringIO())
    assert "euros" not in str(refusal.value) + file.getvalue()
    assert memory.runs.reject("t", "pay").status == "ready"


def test_an_approval_is_checked_again_if_only_notes_have_followed_it(memory):
    fact = memory.remember("The deposit is 400 euros.")

    def work():
        with memory.run("t") as run:
            run.approval("pay", evidence=fact)
            run.observe("It was approved.")
            run.ask("account")
        return [one.name for one in memory.runs.waiting()]

    work()
    memory.runs.approve("t", "pay")
    assert work() == ["account"]
    memory.update(fact.id, text="The deposit is 250 euros.")
    assert work() == ["pay"]


@pytest.mark.parametrize("back_end", ["sqlite"])
def test_a_decision_and_a_child_that_has_taken_no_step_do_not_use_up_an_approval(memory):
    fact, paid = memory.remember("The deposit is 400 euros."), []

    def approve_what_waits():
        with memory.run("t") as run:
            run.approval("pay", evidence=fact)
            run.decide("Pay by transfer")
            with run.child("bank") as child:
                child.approval("account")
                child.step("pay", paid.append, 400)
        names = [one.name for one in memory.runs.waiting()]
        return [name for name in names if memory.runs.approve("t", name)]

    assert [approve_what_waits(), approve_what_waits()] == [["pay"], ["account"]]
    memory.update(fact.id, text="The deposit is 250 euros.")
    assert (approve_what_waits(), paid) == (["pay"], [])
    assert [approve_what_waits(), approve_what_waits(), paid] == [[], [], [400]]


@pytest.mark.parametrize("back_end", ["sqlite"])
def test_an_interrupted_step_is_not_run_again_on_evidence_that_has_changed(memory):
    fact, keys = memory.remember("The deposit is 400 euros."), []

    def pay(idempotency_key):
        keys.append(idempotency_key)
        if len(keys) == 1:
            raise KeyboardInterrupt

    def work(amount=400):
        with memory.run("t") as run:
            run.approval("pay", amount, evidence=fact)
            run.step("pay", pay)
        return run.status

    work()
    memory.runs.approve("t", "pay")
    with pytest.raises(KeyboardInterrupt):
        work()
    with pytest.raises(ReplayMismatch, match="the action changed"):
        work(250)
    memory.update(fact.id, text="The deposit is 250 euros.")
    assert (work(), len(keys)) == ("waiting", 1)
    memory.runs.approve("t", "pay")
    assert (work(), keys) == ("open", [keys[0]] * 2)


@pytest.mark.parametrize(("corrections", "status"), [(0, "open"), (1, "waiting")])
@pytest.mark.parametrize("back_end", ["sqlite"])
def test_a_format_1_approval_holds_only_on_evidence_that_is_current(memory, new_url, corrections, status):
    fact = memory.remember("The deposit is 400 euros.")
    for _ in range(corrections):
        memory.update(fact.id, text="The deposit is 300 euros.")
    work = Payout(memory, fact.id)
    work()
    memory.runs.approve("t", "pay")
    memory.export(file := io.StringIO())
    lines = list(map(json.loads, file.getvalue().splitlines()))
    for entry in [entry for line in lines for entry in line.get("entries", ())]:
        entry["body"].pop("versions", None)  # Format 1 kept only each record's status.

    with Memory(new_url(), embedder=HashEmbedder()) as old:
        old.load(io.StringIO("".join(f"{json.dumps(line)}\n" for line in lines)))
        assert (work(old), work.paid) == (status, 1 - corrections)
        for pending in old.runs.waiting():
            old.runs.approve(pending.run, pending.name)
        assert (work(old), work.paid) == ("open", 1)


@pytest.mark.parametrize("approvers", [["lead"], "leads"])
def test_only_the_approvers_decide(memory, approvers):
    memory.access.add_member("leads", "lead")
    agent, lead = member(memory, "agent"), member(memory, "lead")
    work = Payout(agent, approvers=approvers)
    work()
    for outsider in (agent, memory, member(memory, "ben")):
        for decide in (outsider.runs.approve, outsider.runs.reject):
            with pytest.raises(PermissionDenied, match="only 'lead"):
                decide("t", "pay", "Because I say so.")
    assert list(memory.list()) == []
    lead.runs.approve("t", "pay")
    assert (work(), work.paid) == ("open", 1)


@pytest.mark.parametrize("back_end", ["sqlite"])
def test_approvers_must_be_names(memory):
    for approvers in ([], "", 7, [None], {"lead": True}):
        with pytest.raises(InvalidInput, match="approvers"):
            Payout(memory, approvers=approvers)()


def test_other_approvers_keep_an_approval_only_if_they_include_its_author(memory):
    lead, work = member(memory, "lead"), Payout(memory)
    work()
    memory.runs.approve("t", "pay")
    assert (work(approvers=["boss"]), work(approvers=["lead"]), work.paid) == ("waiting", "waiting", 0)
    lead.runs.approve("t", "pay")
    assert (work(approvers=["lead", "boss"]), work.paid) == ("open", 1)
    with pytest.raises(ReplayMismatch, match="not among the approvers"):
        work(approvers=["boss"])


def test_a_file_that_a_user_loads_cannot_approve(memory):
    agent, lead = member(memory, "agent"), member(memory, "lead")
    Payout(agent, approvers=["lead"])()
    lead.runs.approve("t", "pay")
    agent.export(file := io.StringIO(), dataset="admin/main")
    for user in ("agent", "lead"):
        loader = memory.view(user=user)
        loader.load(io.StringIO(file.getvalue()), dataset="main")
        work = Payout(loader, approvers=["lead"])
        assert (work(), work.paid) == ("waiting", 0)


@pytest.mark.opens_store
def test_an_async_childs_approval_has_its_approvers_and_its_evidence(url, memory, clock):
    fact, lead = memory.remember("The deposit is 400 euros."), member(memory, "lead")

    async def work():
        own = AsyncMemory(url, embedder=HashEmbedder(), clock=clock)
        async with own, own.run("t") as run, run.child("sub") as child:
            await child.approval("pay", evidence=fact, approvers=["lead"])
        return run.status

    assert asyncio.run(work()) == "waiting"
    memory.update(fact.id, text="The deposit is 250 euros.")
    with pytest.raises(PermissionDenied):
        memory.runs.approve("t", "pay")
    with pytest.raises(Conflict, match="250 euros"):
        lead.runs.approve("t", "pay")
    lead.runs.approve("t", "pay")
    assert asyncio.run(work()) == "open"


def test_waiting_lists_all_that_waits_on_a_user_and_says_where(memory, clock):
    ana, lead = memory.view(user="ana"), memory.view(user="lead")

    def ask(handle, id, rights=None, **place):
        clock.advance(minutes=1)
        approvers = place.pop("approvers", None)
        with handle.run(id, briefing=False, **place) as run:
            run.approval("pay", approvers=approvers)
        if rights:
            handle.access.grant("lead", place.get("dataset", "main"), rights)

    ask(ana, "shared", ["read", "write"])
    ask(lead, "own", approvers=["ana"], scope="/a")
    ask(ana, "another's", approvers=["boss"])
    ask(ana, "only read", ["read"], dataset="archive")
    ask(ana, "not shared", dataset="diary")
    ask(ana, "named", ["read", "write"], dataset="sales", approvers=["lead"])
    ask(ana, "named reader", ["read"], dataset="audit", approvers=["lead"])

    found = lead.runs.waiting()
    assert [(one.run, one.dataset, one.approvers, one.may_decide) for one in found] == [
        ("shared", "ana/main", None, True),
        ("own", "main", ["ana"], False),
        ("named", "ana/sales", ["lead"], True),
        ("named reader", "ana/audit", ["lead"], False),
    ]
    assert [one.run for one in lead.runs.waiting(dataset="ana/archive")] == ["only read"]
    assert [one.run for one in lead.view(dataset="ana/sales").runs.waiting()] == ["named"]
    assert [one.run for one in lead.view(scope="/a").runs.waiting()] == ["own"]
    with pytest.raises(NotFound):
        lead.runs.waiting(dataset="ana/diary")
    for one in (found[0], found[2]):
        lead.runs.approve(one.run, one.name, number=one.number, dataset=one.dataset)
    assert [one.run for one in memory.runs.waiting()] == ["only read", "not shared"]


def test_cancelling_a_failed_run_keeps_its_cause(memory):
    with pytest.raises(ZeroDivisionError), memory.run("t") as run, run.child("sub") as child:
        child.step("divide", lambda: 1 / 0)
    info = memory.runs.cancel("t", "Given up")
    assert (info.status, info.interventions[-1].reason) == ("cancelled", "Given up")
    assert info.reason == memory.runs.get("t/sub").reason == "ZeroDivisionError: division by zero"
