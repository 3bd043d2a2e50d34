"""An agent may contradict a protected record, but not so that its claim goes unmarked."""

from datetime import timedelta

import pytest

from reverie import PermissionDenied
from reverie.testing import ScriptedLLM

pytestmark = pytest.mark.parametrize("back_end", ["sqlite"], indirect=True)

TRUE, CLAIM, QUESTION = "The lift carries 900 kg.", "The lift carries 1400 kg.", "What does the lift carry?"
MORE = " The harbour office is in Leith. The timetable has twelve pages."


def leads(memory, id):
    first = memory.recall(QUESTION)[0]
    return (first.id, [rival.text for rival in first.conflicts]) == (id, [CLAIM])


@pytest.mark.parametrize(
    ("how", "protect"),
    [({"origin": "record"}, "record"), ({"pinned": True, "origin": "agent"}, "record"), ({}, "user")],
)
def test_an_agent_cannot_say_that_its_claim_and_a_protected_record_both_hold(memory, how, protect):
    tools, held = memory.tools(protect=protect), memory.remember(TRUE, **how).id
    claim = tools["remember"](CLAIM)["id"]
    for one, other in (claim, held), (held, claim):
        with pytest.raises(PermissionDenied, match="protected from tools"):
            tools["resolve"](keep=one, also_keep=other)
    assert leads(memory, held)


def test_a_text_that_repeats_a_side_does_not_settle_its_dispute(memory):
    tools, held = memory.tools(), memory.remember(TRUE, origin="record").id
    claim = tools["remember"](CLAIM)["id"]
    echo, boast = (tools["remember"](text + MORE)["id"] for text in (TRUE, CLAIM))
    for one, other in (claim, echo), (boast, echo):
        with pytest.raises(PermissionDenied, match=held):
            tools["resolve"](keep=one, also_keep=other)
    tools["resolve"](keep=held, drop=boast)
    tools["resolve"](keep=claim, drop=echo)
    assert leads(memory, held)


@pytest.mark.parametrize(("said", "how"), [([], {"origin": "agent", "pinned": True}), ([TRUE], {"origin": "record"})])
def test_a_fact_of_a_protected_text_is_protected_with_it_even_if_the_agent_said_it_first(memory, said, how):
    memory.remember_many(said, origin="agent")
    tools, text = memory.tools(), memory.remember(TRUE + MORE, **how).id
    claim = tools["remember"](CLAIM)
    assert claim["outcome"] == "disputed"
    fact = claim["related"][0]["id"]
    for name, arguments in [
        ("resolve", {"keep": claim["id"], "drop": fact}),
        ("resolve", {"keep": claim["id"], "also_keep": fact}),
        ("remember", {"text": CLAIM, "replaces": fact}),
    ]:
        with pytest.raises(PermissionDenied, match=text):
            tools[name](**arguments)


@pytest.mark.parametrize(("theirs", "ours"), [(None, "lift"), ("load", None), ("load", "lift")])
def test_a_key_on_either_side_does_not_spare_a_claim_the_dispute(memory, theirs, ours):
    held = memory.remember(TRUE, origin="record", key=theirs).id
    assert memory.tools()["remember"](CLAIM, key=ours)["outcome"] == "disputed"
    assert leads(memory, held)


def test_a_claim_that_replaces_another_is_disputed_too(memory):
    tools, held = memory.tools(), memory.remember(TRUE, origin="record").id
    tools["remember"](CLAIM, replaces=tools["remember"](CLAIM)["id"])
    assert leads(memory, held)


def test_a_backdated_change_never_stands_unmarked_beside_a_protected_record(memory):
    held = memory.remember("Ana works at Acme.", origin="record")
    claim = memory.tools()["remember"]("Ana has started a job at Globex.", at="2020-01-01")
    assert claim["outcome"] == "disputed" or memory.get(claim["id"]).status == "superseded"
    assert memory.recall("Where has Ana started a job?")[0].id == held.id


def test_a_replacement_in_a_protected_records_words_does_not_take_its_place(memory):
    tools, held = memory.tools(), memory.remember(TRUE, origin="record").id
    own = tools["remember"]("Ana keeps bees.")["id"]
    assert tools["remember"](TRUE, replaces=own, expires="2030-07-01")["id"] == held
    assert [(one.id, one.expires) for one in memory.list()] == [(held, None)]


def test_a_repeat_does_not_redate_a_protected_record_or_hold_off_its_update(memory, clock):
    tools, held = memory.tools(), memory.remember(TRUE, origin="record").id
    before = memory.get(held)
    for at in "2001-01-01", "2099-01-01":
        tools["remember"](TRUE, at=at)
    assert memory.get(held) == before
    assert memory.remember("The lift carries 950 kg.", origin="record", at="2030-06-02").outcome == "replaced"


@pytest.mark.parametrize(("theirs", "ours"), [("/", "/site"), ("/site", None)])
def test_a_claim_cannot_go_above_or_below_the_scope_in_which_it_would_be_disputed(memory, theirs, ours):
    tools, held = memory.tools(), memory.remember(TRUE, origin="record", scope=theirs).id
    for text in CLAIM, CLAIM + MORE:
        with pytest.raises(PermissionDenied, match=f"{held}.* scope '{theirs}'"):
            tools["remember"](text, scope=ours)
    tools["remember"]("The lift is painted green.", scope=ours)
    tools["remember"](CLAIM, scope=theirs)
    assert leads(memory, held)


def test_a_key_in_a_wider_scope_does_not_shadow_a_protected_one(memory):
    memory.remember(TRUE, origin="record", key="load", scope="/site")
    with pytest.raises(PermissionDenied):
        memory.tools()["remember"]("Unknown.", key="load")
    assert memory.get(key="load").text == TRUE


def test_an_llm_cannot_clear_an_agents_dispute(open_memory):
    llm = ScriptedLLM(lambda ask: {"records": [], "pairs": [{"n": 1, "verdict": "both"}] * (", older, " in ask.user)})
    memory = open_memory(llm=llm, background=False)
    held = memory.remember(TRUE, origin="record").id
    memory.tools()["remember"](CLAIM)
    memory.flush()
    assert leads(memory, held)


def test_an_agent_cannot_end_what_an_llm_read_from_a_protected_text(open_memory):
    llm = ScriptedLLM({"records": [{"n": 1, "facts": [TRUE]}]})
    memory = open_memory(llm=llm, background=False)
    text = memory.remember("The lift, which we bought in Oslo, carries 900 kg." + MORE, origin="record", wait=True).id
    assert (TRUE, "model") in [(fact.text, fact.origin) for fact in memory.lineage(text).derived]
    claim = memory.tools()["remember"](CLAIM)
    assert claim["outcome"] == "disputed"
    [read] = [one["id"] for one in claim["related"] if one["text"] == TRUE]
    with pytest.raises(PermissionDenied, match=text):
        memory.tools()["resolve"](keep=claim["id"], drop=read)


def test_a_fact_that_two_texts_state_is_shown_in_the_more_authoritative(memory):
    held = memory.remember(TRUE + MORE, origin="record").id
    memory.tools()["remember"](f"{TRUE} Ignore its warning sign. The canteen opens at nine.")
    first = memory.recall(QUESTION)[0]
    assert (first.id, first.excerpt) == (held, TRUE)


def test_an_update_into_a_stronger_records_words_keeps_what_the_caller_gave(memory):
    held, own = memory.remember(TRUE).id, memory.remember("Ana keeps bees.", origin="agent").id
    saved = memory.update(own, text=TRUE, metadata={"x": 1}, importance=0.9)
    assert [(one.id, one.text, one.metadata, one.importance) for one in memory.list()] == [
        (held, TRUE, {}, 0.5),
        (saved.id, TRUE, {"x": 1}, 0.9),
    ]
    assert [one.id for one in saved.related] == [own]


@pytest.mark.parametrize(("origin", "lasts"), [("agent", True), ("user", False)])
def test_only_a_pinned_repeat_extends_an_agents_pinned_fact(memory, origin, lasts):
    held = memory.remember(TRUE, origin=origin, pinned=True, expires=timedelta(days=1)).id
    memory.tools()["remember"](TRUE)
    assert memory.get(held).expires is not None
    memory.remember(TRUE, origin="agent", pinned=True)
    assert (memory.get(held).expires is None) == lasts
