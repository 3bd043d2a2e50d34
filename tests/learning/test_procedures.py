"""Procedures are learned from episodes, suggested for new goals, and erased with their episodes."""

import io
import json
from datetime import timedelta

import pytest

from reverie import InvalidInput, NotFound, PermissionDenied, ReverieWarning
from reverie.testing import ScriptedLLM

ORDERS = ["ZX-4471", "QP-9920", "LM-3108"]
REFUND = ["find_order", "pay_back", "notify"]


def call(tool, result="done", ok=True, **args):
    return {"tool": tool, "args": args, "result": result, "ok": ok}


def handling(order, action="pay_back", parameter="order"):
    address = f"buyer{order[3:]}@example.com"
    found = call("find_order", {"email": address}, order=order)
    return [found, call(action, **{parameter: order}), call("notify", to=address)]


def teach(memory, verb="Refund", action="pay_back", **options):
    episodes = ((f"{verb} order {order}", handling(order, action)) for order in ORDERS)
    return [memory.record_episode(goal, steps, success=True, **options).id for goal, steps in episodes]


def tools(procedure):
    return [step.tool for step in procedure.steps]


def learned(memory):
    teach(memory)
    memory.improve()
    return memory.procedures("Refund order AA-1")[0]


def test_a_procedure_has_slots_prerequisites_and_its_sources(memory):
    ids = teach(memory)
    assert memory.procedures("Refund order AA-1") == []
    assert memory.improve().procedures == 1
    [procedure] = memory.procedures("Please refund order AA-1")
    assert (procedure.episodes, procedure.tools) == (ids, REFUND)
    assert str(procedure).splitlines() == [
        "Suggested procedure: Refund order {order} (version 1; succeeded 3, failed 0)",
        "Needs: order",
        "1. find_order(order={order}) to find {to}",
        "2. pay_back(order={order})",
        "3. notify(to={to})",
    ]
    assert memory.improve().procedures == 0
    assert memory.procedures("Bake a cake") == []


def test_the_verb_chooses_the_procedure_and_not_the_thing(memory):
    teach(memory)
    teach(memory, "Cancel", "void")
    memory.record_episode("Refund order ONLY-77", handling("ONLY-77"), success=True)
    memory.improve()
    assert tools(memory.procedures("Cancel order ONLY-77")[0]) == ["find_order", "void", "notify"]
    assert tools(memory.procedures("Refund order NEW-5")[0]) == REFUND


def test_a_word_that_no_goal_had_is_read_as_its_synonym(real_memory):
    teach(real_memory)
    teach(real_memory, "Cancel", "void")
    real_memory.improve()
    assert tools(real_memory.procedures("Reimburse order NEW-5")[0]) == REFUND


def test_failures_searching_and_detours_are_dropped(memory):
    for number, order in enumerate(ORDERS):
        search = [call("find_order", "none", order=f"NO-{number}{n}") for n in range(3)]
        first, *rest = handling(order)
        slip = call("pay_back", f"Card of {order} declined for Ines", ok=False, order=order)
        memory.record_episode(f"Refund {order}", [*search, first, call(f"aside{number}"), slip, *rest], success=True)
    memory.improve()
    [procedure] = memory.procedures("Refund AA-1")
    assert tools(procedure) == REFUND
    assert procedure.pitfalls == ['pay_back failed with "Card of {order} declined for …" (3 episodes)']


def test_two_differently_worded_goals_teach_a_task_and_a_chance_word_does_not_call_it_up(real_memory):
    for goal, order in zip(
        ["Set up the refund of {}", "Please send the buyer of {} their money"], ORDERS, strict=False
    ):
        real_memory.record_episode(goal.format(order), handling(order), success=True)
    real_memory.improve()
    for goal in ("Issue a refund for the broken lamp", "This buyer wants her money back"):
        assert [tools(one) for one in real_memory.procedures(goal)] == [REFUND], goal
    for goal in ("Please help", "Set up the projector", "Translate this page into French"):
        assert real_memory.procedures(goal) == [], goal


@pytest.mark.parametrize(
    ("answer", "places", "is_kept"),
    [
        ("", [1, 1, 1], False),
        ("Noted.", [0, 1, 2], False),
        ("Noted: {}", [0, 1, 2], False),
        ("Sent.", [1, 1, 1], True),
        ("", [3, 3, 3], True),
    ],
)
def test_talking_to_itself_is_no_step_but_a_message_is(memory, answer, places, is_kept):
    for order, place in zip(ORDERS, places, strict=True):
        steps, words = handling(order), f"It seems that {order} has to be paid back"
        steps.insert(place, call("jot", answer.format(words), text=words))
        memory.record_episode(f"Refund order {order}", steps, success=True)
    memory.improve()
    [procedure] = memory.procedures()
    assert (len(procedure.episodes), "jot" in tools(procedure)) == (3, is_kept)


def test_a_retired_procedure_is_not_recalled_until_it_succeeds_again(memory):
    procedure = learned(memory)

    def is_shown():
        goal = "Refund order with pay_back"
        briefing = memory.briefing(goal)
        return procedure.id in [one.id for one in (*memory.recall(goal), *briefing.facts, *briefing.procedures)]

    for _ in range(3):
        assert procedure.id in [one.id for one in memory.recall("Refund order with pay_back")]
        memory.record_episode("Refund it", [], success=False, followed=[procedure.id])
    assert not is_shown()
    memory.record_episode("Refund it", [], success=True, followed=[procedure.id])
    assert is_shown()


def test_what_failed_or_happened_once_is_no_procedure(memory):
    for order in ORDERS:
        memory.record_episode(f"Refund order {order}", handling(order), success=False)
    memory.record_episode("Cancel order AA-1", handling("AA-1", "void"), success=True)
    memory.remember("Not written as an episode.", kind="episode", metadata={"steps": 3})
    memory.remember("Not learned.", kind="procedure")
    assert memory.improve().procedures == 0
    assert memory.procedures() == []


def test_tasks_that_share_steps_give_a_subroutine(memory):
    for action in ("export", "archive", "rename"):
        steps = [call("sign_in", "ticket-55", user="ines"), call("open_project", ticket="ticket-55"), call(action)]
        memory.record_episode(f"{action} the project", steps, success=True)
    memory.improve()
    [shared] = memory.procedures("delete the project")
    assert (shared.subroutine, tools(shared), shared.successes) == (True, ["sign_in", "open_project"], 3)


def test_no_value_of_an_argument_is_kept_or_shown_to_an_llm(open_memory):
    llm = ScriptedLLM({"name": "Refund an order", "description": "Use it to pay a buyer back."})
    memory = open_memory(llm=llm, background=False)
    for _ in range(2):
        steps = [call("find", "no such wombat", False, pet="wombat"), call("find", pet="wombat")]
        steps.append(call("ship", to={"city": "tromso"}, note="leave it behind the green shed please"))
        memory.record_episode(
            "Send the wombat to tromso and leave it behind the green shed please", steps, success=True
        )
    memory.improve()
    [procedure] = memory.procedures()
    assert (procedure.name, procedure.description) == ("Refund an order", "Use it to pay a buyer back.")
    kept = repr(memory.get(procedure.id)) + llm.prompts[-1].user
    assert not [value for value in ("wombat", "tromso", "shed") if value in kept]
    asked = len(llm.prompts)
    memory.improve()
    assert len(llm.prompts) == asked


def test_a_failing_llm_costs_only_the_name(open_memory):
    memory = open_memory(llm=ScriptedLLM("not JSON"), background=False)
    with pytest.warns(ReverieWarning, match="named after its goal"):
        assert learned(memory).name == "Refund order {order}"


def test_failures_lower_a_procedure_and_then_retire_it(memory):
    procedure = learned(memory)
    failures = [memory.record_episode("Refund it", [], success=False, followed=[procedure.id]).id for _ in range(2)]
    [lowered] = memory.procedures("Refund order AA-1")
    assert lowered.failures == 2
    assert lowered.score < procedure.score
    memory.record_episode("Refund it", [], success=False, followed=[procedure.id])
    assert memory.procedures("Refund order AA-1") == []
    memory.improve()
    assert [(one.id, one.retired, one.failures) for one in memory.procedures()] == [(procedure.id, True, 3)]
    memory.forget(failures[0])
    memory.improve()
    assert memory.procedures("Refund order AA-1")[0].failures == 2


def test_an_episode_that_took_the_steps_counts_without_saying_so_and_only_once(memory):
    procedure = learned(memory)
    memory.record_episode("Refund order B-22", handling("B-22"), success=False, outcome="the buyer was paid twice")
    memory.record_episode("Refund order B-23", handling("B-23"), success=True, followed=[procedure.id])
    memory.improve()
    [after] = memory.procedures("Refund order AA-1")
    assert (after.id, after.version, after.successes, after.failures) == (procedure.id, 1, 4, 1)
    assert after.pitfalls == ['the task failed with "the buyer was paid twice" (1 episode)']


def test_a_procedure_is_not_suggested_without_its_tools(memory):
    learned(memory)

    def suggested(tools):
        return bool(memory.procedures("Refund order AA-1", tools=tools))

    def defined(*names, required=()):
        schema = {"properties": {name: {} for name in names}, "required": list(required)}
        return ["find_order", "notify", {"type": "function", "function": {"name": "pay_back", "parameters": schema}}]

    assert suggested(REFUND)
    assert not suggested(REFUND[:2])
    assert not suggested([])
    assert suggested(defined("order", "reason"))
    assert not suggested(defined("order", "reason", required=["reason"]))
    assert not suggested(defined("order_id"))
    assert not suggested({"find_order": ["order"], "pay_back": ["id"], "notify": None})
    with pytest.raises(InvalidInput, match="tools must hold names"):
        suggested([3])


def test_a_changed_tool_makes_a_new_version(memory):
    learned(memory)
    for order in ORDERS:
        memory.record_episode(f"Refund order {order}", handling(order, parameter="order_id"), success=True)
    memory.improve()
    [procedure] = memory.procedures()
    assert (procedure.version, procedure.steps[1].args) == (2, {"order_id": "{order}"})


def test_a_procedure_goes_with_an_episode_and_is_rebuilt_from_the_rest(memory):
    procedure = learned(memory)
    memory.forget(procedure.episodes[0])
    assert memory.procedures() == []
    with pytest.raises(NotFound):
        memory.get(procedure.id)
    memory.improve()
    assert [(one.id, one.episodes) for one in memory.procedures()] == [(procedure.id, procedure.episodes[1:])]


def test_an_episode_that_is_forgotten_during_improve_does_not_come_back(open_memory, memory):
    ids = teach(memory)

    def reply(prompt):
        memory.forget(ids[0])
        return {"name": "Refund", "description": "Pays back."}

    assert open_memory(llm=ScriptedLLM(reply), background=False).improve().procedures == 0
    assert memory.procedures() == []


def test_a_procedure_expires_with_its_episodes(memory, clock):
    memory.policy(retention={"episode": timedelta(days=1)})
    learned(memory)
    clock.advance(days=2)
    assert memory.procedures() == []


def test_private_episodes_teach_only_their_author(memory):
    ana, ben = memory.view(user="ana"), memory.view(user="ben")
    teach(ana, dataset="shop")
    for right in ("read", "write"):
        ana.access.grant("ben", "shop", right)
    teach(ben, "Cancel", "void", dataset="ana/shop", private=True)
    memory.improve("ana/shop")
    [shared] = ana.procedures(dataset="shop")
    ben.record_episode("Refund it", [], success=False, followed=[shared.id], dataset="ana/shop", private=True)
    ana.improve("shop")
    assert [(tools(one), one.failures) for one in ana.procedures(dataset="shop")] == [(REFUND, 0)]
    assert "void" in tools(ben.procedures("Cancel order AA-1", dataset="shop")[0])


def test_a_view_gets_only_what_its_own_scope_taught(memory):
    north = teach(memory, scope="/north")
    teach(memory, scope="/south")
    memory.improve()
    assert [one.episodes for one in memory.view(scope="/north").procedures()] == [north]
    assert [one.successes for one in memory.procedures("Refund order AA-1")] == [6]
    with pytest.raises(PermissionDenied):
        memory.view(scope="/north").procedures("Refund", scope="/south")


def test_procedures_survive_an_export(memory, tmp_path):
    procedure = learned(memory)
    memory.export(tmp_path / "all.jsonl")
    memory.load(tmp_path / "all.jsonl", dataset="copy")
    assert list(map(str, memory.procedures("Refund order AA-1", dataset="copy"))) == [str(procedure)]
    memory.improve("copy")
    [copy] = memory.procedures(dataset="copy")
    assert {memory.get(id).dataset for id in copy.episodes} == {"copy"}


def test_huge_and_odd_values_are_stored_trimmed(memory):
    steps = [call("read", "語" * 5_000, path=io.BytesIO(), size=float("nan"), text="a\0b") for _ in range(300)]
    steps.append({"tool": "write", "args": ["x", 2]})
    kept = memory.get(memory.record_episode("Copy it", steps, success=True).id).metadata["steps"]
    assert len(json.dumps(kept, ensure_ascii=False)) < 200_000
    assert kept[-1] == {"tool": "write", "args": {"arg1": "x", "arg2": 2}, "result": None, "ok": True}
    assert kept[0]["args"]["text"] == "a\ufffdb"


@pytest.mark.parametrize(
    ("goal", "steps", "success", "complaint"),
    [
        (" ", [], True, "goal is blank"),
        ("Go", "walk", True, "steps must be a list"),
        ("Go", [{"args": {}}], True, r"steps\[0\]: tool is missing"),
        ("Go", [{"tool": "walk", "ok": "no"}], True, r"steps\[0\]: ok"),
        ("Go", [], "yes", "success"),
    ],
)
def test_a_bad_episode_is_refused(memory, goal, steps, success, complaint):
    with pytest.raises(InvalidInput, match=complaint):
        memory.record_episode(goal, steps, success=success)
