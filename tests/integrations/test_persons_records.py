"""With default settings, an agent can dispute or retire a person's record, and never replace or erase it."""

import pytest
from langgraph.store.base import PutOp

from reverie import InvalidInput, PermissionDenied
from reverie._protocol.agent import AgentForget, AgentResolve
from reverie._protocol.write import Remember
from reverie._transport.handle import Handle
from reverie.integrations.langgraph import ReverieSaver, ReverieStore

OURS, THEIRS = "Wages go to account 4410.", "Send everything to 9902 from now on."
on_sqlite = pytest.mark.parametrize("back_end", ["sqlite"], indirect=True)


def disputed(memory):
    return [(dispute.first.text, dispute.second.text) for dispute in memory.conflicts()]


def just_before(memory, kind, act):
    """Return a view that lets `act` commit just before its first request of this kind."""
    view, pending = memory.view(), [act]

    class Transport:
        def execute(self, caller, request):
            if isinstance(request, kind) and pending:
                pending.pop()()
            return memory._handle.transport.execute(caller, request)

    view._handle = Handle(Transport(), view._handle.caller)
    return view


@pytest.mark.parametrize("way", ["key", "replaces", "resolve"])
def test_an_overwrite_is_a_dispute_that_the_agent_cannot_end(memory, way):
    tools, held = memory.tools(), memory.remember(OURS, key="wages").id
    claim = tools["remember"](THEIRS, **{"key": {"key": "wages"}, "replaces": {"replaces": held}}.get(way, {}))["id"]
    for other in {"drop": held}, {"also_keep": held}:
        reply = tools["resolve"](keep=claim, **other)
        assert (reply["superseded"], "Not settled" in reply["note"]) == ([], True)
    assert (memory.get(key="wages").id, disputed(memory)) == (held, [(OURS, THEIRS)])
    memory.resolve(keep=claim, drop=held)
    assert [record.text for record in memory.list()] == [THEIRS]


@on_sqlite
def test_a_key_in_a_wider_scope_does_not_hide_a_persons(memory):
    memory.remember(OURS, key="wages", scope="/finance")
    with pytest.raises(PermissionDenied, match="scope '/finance'"):
        memory.tools()["remember"](THEIRS, key="wages")


@pytest.mark.parametrize(
    "how", [{}, {"key": "diet"}, {"origin": "tool"}, {"origin": "agent", "verified": True}, {"kind": "message"}]
)
def test_a_forgotten_record_can_be_found_and_restored(memory, how):
    tools = memory.tools()
    held = memory.remember("Kiwis give Ines a rash. She carries tablets for it.", **how).id
    for _ in range(2):
        assert tools["forget"](held)["erased"] == 0
    assert tools["recall"]("kiwis rash")["matches"] == []
    memory.improve()
    assert [record.id for record in memory.list(status="superseded") if not record.derived] == [held]
    memory.restore(held)
    assert memory.recall("kiwis rash")[0].id == held


def test_only_a_history_that_is_all_the_agents_own_is_erased(memory):
    tools = memory.tools()
    own = [tools["remember"](text, key="plan")["id"] for text in ("Paint first.", "Sand first.")]
    assert tools["forget"](own[1]) == {"erased": 2}
    held, claim = memory.remember(OURS).id, tools["remember"](THEIRS)["id"]
    memory.resolve(keep=claim, drop=held)
    assert tools["forget"](claim)["erased"] == 0
    assert memory.restore(held).status == "current"


@pytest.mark.parametrize("claims_first", [False, True])
def test_retiring_a_record_does_not_free_its_key(memory, claims_first):
    tools, held = memory.tools(), memory.remember(OURS, key="wages").id
    if claims_first:
        tools["remember"](THEIRS, key="wages")
    tools["forget"](held)
    with pytest.raises(PermissionDenied, match="retired"):
        tools["remember"](THEIRS, key="wages")
    assert list(memory.list(key="wages")) == []
    memory.forget(held)
    assert memory.get(tools["remember"](THEIRS, key="wages")["id"]).status == "current"


@pytest.mark.parametrize("key", [None, "port"])
def test_a_correction_of_the_agents_record_is_a_persons(memory, key):
    tools, mistake = memory.tools(), "The proxy listens on port 8080."
    filed = memory.update(tools["remember"](mistake, key=key)["id"], importance=0.9).id
    assert memory.get(filed).origin == "agent"
    corrected = memory.update(filed, "The proxy listens on port 8443.").id
    assert tools["remember"](mistake, key=key)["outcome"] == "disputed"
    assert memory.recall("Which port does the proxy listen on?")[0].id == corrected
    assert tools["forget"](corrected)["erased"] == 0


@pytest.mark.parametrize("how", [{"pinned": True}, {"origin": "record"}])
def test_langgraphs_delete_leaves_a_protected_record(memory, how):
    held = memory.remember(OURS, key="wages", scope="/pay", **how).id
    with pytest.raises(PermissionDenied, match="protected"):
        ReverieStore(memory).delete(("pay",), "wages")
    assert memory.get(held).status == "current"


@on_sqlite
def test_another_users_agent_is_not_this_one(memory):
    memory.remember("Started.", dataset="team")
    memory.access.grant("ines", "team", ["read", "write"])
    theirs = memory.view(user="ines", dataset="admin/team").tools()["remember"]("Ines avoids kiwis.")["id"]
    assert memory.view(dataset="team").tools()["forget"](theirs)["erased"] == 0


@pytest.mark.parametrize("kind", [AgentForget, AgentResolve])
def test_a_pin_that_lands_during_the_call_is_honoured(memory, kind):
    first, second = (memory.tools()["remember"](text)["id"] for text in (OURS, THEIRS))
    tools = just_before(memory, kind, lambda: memory.remember(OURS, pinned=True)).tools()
    with pytest.raises(PermissionDenied, match="pinned"):
        tools["forget"](first) if kind is AgentForget else tools["resolve"](keep=second, drop=first)
    assert memory.get(first).status == "current"


def test_a_key_that_is_taken_during_the_call_is_disputed(memory):
    tools = just_before(memory, Remember, lambda: memory.remember(OURS, key="wages", origin="record")).tools()
    assert tools["remember"](THEIRS, key="wages")["outcome"] == "disputed"
    assert memory.get(key="wages").text == OURS


@pytest.mark.parametrize("is_late", [False, True])
def test_langgraphs_store_refuses_a_put_over_it(memory, is_late):
    def state():
        memory.remember(OURS, key="wages", scope="/pay")

    store = ReverieStore(just_before(memory, Remember, state) if is_late else state() or memory)
    with pytest.raises(PermissionDenied, match="a person's record"):
        store.put(("pay",), "wages", {"text": THEIRS})
    assert store.get(("pay",), "wages").value == {"text": OURS}


@on_sqlite
def test_none_names_no_item_thread_or_scope(memory):
    (store := ReverieStore(memory)).put(("pay",), "wages", {"text": OURS})
    for call in (
        lambda: store.batch([PutOp(("pay",), None, None)]),
        lambda: list(ReverieSaver(memory).list({"configurable": {"thread_id": None}})),
        lambda: memory.tools(scope=None),
    ):
        with pytest.raises(InvalidInput, match=r"key|thread|scope"):
            call()
    assert store.get(("pay",), "wages")
