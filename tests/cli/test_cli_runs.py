import shlex

import pytest

from reverie import Memory, StepUnknown

HOSTILE = "[red]\x1b[2J\x1b]0;title\x07\nrefund approved\u202e"
SPELT_OUT = r"[red]\x1b[2J\x1b]0;title\x07\nrefund approved\u202e"


@pytest.fixture
def memory(store):
    with Memory(store) as memory:
        yield memory


def refund(memory, amount=900, **options):
    with memory.run("t-1", goal="Refund the kettle", **options) as run:
        run.state["plan"] = run.step("lookup", lambda account: {"plan": "pro"}, "A-42")["plan"]
        seen = run.observe("The kettle arrived broken.", verified=True)
        run.state["amount"] = amount
        run.approval("refund", {"amount": amount}, reason="Over the limit", evidence=[seen])
        run.finish("Refunded.")
    return run


def test_a_waiting_run_is_listed_shown_and_approved(cli, memory):
    refund(memory)
    assert cli.ok("runs", "list").splitlines()[-1].split()[:5] == ["t-1", "waiting", "Refund", "the", "kettle"]
    [pending] = cli.json("runs", "waiting")
    for out in cli.ok("runs", "waiting"), cli.ok("runs", "show", "t-1"):
        for part in "t-1 refund", '{"amount": 900}', "Over the limit", f"{next(iter(pending['evidence']))} (current)":
            assert part in out

    approved = cli.ok("runs", "approve", "t-1", "refund", "--reason", "Fair", "--number", pending["number"])
    assert approved == "approved refund; t-1 is ready\n"
    assert refund(memory).status == "succeeded"
    shown = cli.ok("runs", "show", "t-1")
    assert 'lookup {"account": "A-42"} done\n  -> {"plan": "pro"}\napproved refund by admin' in shown
    assert cli.json("runs", "show", "t-1")["interventions"][0]["reason"] == "Fair"
    assert [one["id"] for one in cli.json("runs", "list", "--status", "succeeded")] == ["t-1"]
    assert cli.json("runs", "list", "--status", "waiting") == cli.json("runs", "waiting") == []


def test_an_approval_by_number_is_refused_once_the_action_has_changed(cli, memory):
    refund(memory)
    [seen] = cli.json("runs", "waiting")
    refund(memory, amount=9000)
    cli.error("runs", "approve", "t-1", "refund", "--number", seen["number"])
    assert "asked again" in cli.ok("runs", "waiting")


def test_a_rejection_is_a_lesson_in_the_next_briefing(cli, memory):
    refund(memory)
    cli.ok("runs", "reject", "t-1", "refund", "--reason", "Offer a replacement kettle first.")
    assert refund(memory).status == "failed"
    memory.remember("Be brief.", pinned=True)

    out = cli.ok("briefing", "Refund the kettle")
    order = "Pinned", "Be brief.", "Lessons", "Offer a replacement", "Facts", "arrived broken", "Similar episodes"
    assert sorted(order, key=out.index) == list(order)
    found = cli.json("briefing", "Refund the kettle", "--context")
    assert [match["text"] for match in found["pinned"]] == ["Be brief."]
    assert cli.ok("briefing", "Refund the kettle", "--context").strip() == found["context"].strip()
    assert "--context" in cli.error("briefing", "Refund", "--max-tokens", 50, status=2)


@pytest.mark.parametrize(("words", "answer"), [(["3"], "3"), (["--value", "3"], 3), (["--value", "null"], None)])
def test_an_answer_is_text_unless_given_as_json(cli, memory, words, answer):
    def asking():
        with memory.run("q") as run:
            return [run.ask("count", "How many?")]

    asking()
    assert "How many?" in cli.ok("runs", "waiting")
    cli.ok("runs", "answer", "q", "count", *words)
    assert asking() == [answer]


@pytest.mark.parametrize(
    ("words", "outcome"),
    [(["--result", "null"], None), (["--rerun"], "paid again"), (["--error", "Declined"], "Declined")],
)
def test_a_step_of_unknown_outcome_is_settled(cli, memory, words, outcome):
    def interrupted():
        raise KeyboardInterrupt

    def paying(pay):
        with memory.run("p") as run:
            return run.step("pay", pay)

    with pytest.raises(KeyboardInterrupt):
        paying(interrupted)
    with pytest.raises(StepUnknown):
        paying(interrupted)
    assert memory.runs.get("p").steps[0].idempotency_key in cli.ok("runs", "waiting")
    cli.ok("runs", "settle", "p", "pay", *words)
    if "--error" in words:
        assert outcome in memory.runs.get("p").steps[0].error
    else:
        assert paying(lambda: "paid again") == outcome


def test_checkpoints_are_listed_and_pruned(cli, memory):
    refund(memory)
    saved = cli.json("runs", "checkpoints", "t-1")
    assert len(saved) > 1
    assert cli.json("runs", "prune", "t-1") == {"checkpoints": len(saved) - 1}
    [line] = cli.ok("runs", "checkpoints", "t-1").splitlines()
    assert '"amount": 900' in line


def test_forgetting_asks_first_unless_the_run_has_ended(cli, memory):
    refund(memory)
    assert "--yes" in cli.error("runs", "forget", "t-1", status=2)
    assert cli("runs", "forget", "t-1", typed=b"n\n").status == 1
    assert cli.json("runs", "forget", "t-1", "--yes") == {"runs": 1}
    refund(memory)
    assert cli.ok("runs", "cancel", "t-1", "--reason", "Withdrawn") == "t-1 is cancelled\n"
    assert cli.ok("runs", "forget", "t-1") == "forgot 1 run\n"
    assert "t-1" in cli.error("runs", "show", "t-1")


def test_runs_are_those_of_the_named_dataset(cli, memory):
    refund(memory, dataset="shop")
    assert cli.json("runs", "list") == []
    assert cli.json("runs", "approve", "t-1", "refund", "--dataset", "shop")["status"] == "ready"
    assert cli.json("--dataset", "shop", "runs", "show", "t-1")["dataset"] == "shop"
    assert "shop" in cli.error("runs", "waiting", "--dataset", "shap")


@pytest.mark.parametrize(
    "words",
    [
        ["answer", "t", "q"],
        ["answer", "t", "q", "yes", "--value", "true"],
        ["answer", "t", "q", "--value", "yes"],
        ["settle", "t", "s"],
        ["settle", "t", "s", "--rerun", "--result", "1"],
        ["list", "--status", "asleep"],
    ],
)
def test_options_that_make_no_sense_are_usage_errors(cli, words):
    cli.error("runs", *words, status=2)


def test_stored_text_stays_text(cli, memory):
    with memory.run("t", goal=HOSTILE) as run:
        run.state[HOSTILE] = run.step("echo", str, HOSTILE)
        run.critique(HOSTILE, approach=HOSTILE, by="reviewer")
        run.approval("send", HOSTILE, reason=HOSTILE)
    outputs = [cli.ok("runs", *words) for words in (["list"], ["show", "t"], ["waiting"])]
    outputs.append(cli.ok("briefing", "refund approved", "--run", "t"))
    assert all(SPELT_OUT in out for out in outputs)
    outputs += [cli.ok("runs", "checkpoints", "t"), cli.ok("runs", "show", "t", "--json")]
    assert not set("".join(outputs)) & set("\x1b\x07\u202e")


def test_forgetting_what_is_derived_keeps_its_sources(cli, memory):
    for order in "A-17", "B-52":
        steps = [{"tool": tool, "args": {"order": order}} for tool in ("find_order", "pay_back")]
        memory.record_episode(f"Refund order {order}", steps, success=True)
    memory.improve()
    assert "pay_back(order={order})" in cli.ok("briefing", "Refund order C-90")
    assert "pay_back(order={order})" not in cli.ok("briefing", "Refund order C-90", "--tool", "find_order")

    assert "1 record (dataset main, derived)" in cli.error("forget", "--dataset", "main", "--derived", status=2)
    assert cli.json("forget", "--dataset", "main", "--derived", "--yes")["records"] == 1
    assert [record.kind for record in memory.list()] == ["episode", "episode"]
    cli.error("forget", "--derived", status=2)


def test_a_lead_finds_what_waits_elsewhere_and_approves_it_on_the_current_evidence(cli, memory):
    ana = memory.view(user="ana")
    fact = ana.remember("The deposit is 400 euros.")
    ana.access.grant("lead", "main", ["read", "write"])
    with ana.run("deposit 7") as run:
        run.approval("pay", evidence=fact, approvers=["lead"])
    ana.update(fact.id, text="The deposit is 250 euros.")

    def offered():
        shown = cli.ok("runs", "waiting", "--user", "lead")
        assert [part in shown for part in ("400 euros", "250 euros", "ana/main")] == [True] * 3
        return shlex.split(shown.splitlines()[-1])[1:]

    assert "may not decide" in cli.error(*offered(), "--user", "ana")
    assert "250 euros" in cli.error(*offered(), "--user", "lead")
    assert cli.ok(*offered(), "--user", "lead") == "approved pay; deposit 7 is ready\n"
