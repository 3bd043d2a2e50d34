from datetime import timedelta

from reverie import Memory
from reverie.testing import Clock

MESSAGES = [
    {"role": "user", "content": "Probe \x1b[2Jit."},
    {"role": "assistant", "content": [{"type": "tool_use", "id": "t", "name": "probe", "input": {"kiln": 2}}]},
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t", "content": "hot " * 500}]},
]


def test_sessions_are_listed_shown_and_cleaned(cli):
    with Memory(clock=Clock("2001-01-01")) as memory:
        memory.session("old", idle=timedelta(days=7)).add(MESSAGES)
    with Memory() as memory:
        memory.session("chat", idle=timedelta(hours=1)).add(MESSAGES)
        memory.session("chat", idle=timedelta(hours=1)).pin("No lead.")

    listed = cli.json("sessions")
    assert [(one["id"], one["messages"], one["notes"]) for one in listed] == [("chat", 3, 1)]
    assert "chat" in cli.ok("sessions")
    assert cli.json("sessions", "show", "chat") == {"pinned": ["No lead."], "messages": MESSAGES}
    shown = cli.ok("sessions", "show", "chat", "--max-tokens", 300)
    assert all(part in shown for part in ("No lead.", r"Probe \x1b[2Jit.", 'probe {"kiln": 2}', "characters cut"))
    assert cli.json("sessions") == listed, "looking renewed it"
    assert "expired" in cli.error("sessions", "show", "old")
    assert "id" in cli.error("sessions", "show", status=2)
    assert cli.json("sessions", "clean") == {"sessions": 1}
