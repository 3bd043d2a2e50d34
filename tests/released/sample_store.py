"""A store with one of everything. `python tests/released/sample_store.py` saves it in the current format.

Run that once for each new format. The files of a released format are never written again.
"""

import io
import os
import sys
import tempfile
from datetime import timedelta
from pathlib import Path

from reverie import Memory
from reverie.testing import Clock, HashEmbedder

HERE = Path(__file__).parent
NOW = "2030-06-01T12:00Z"
CHAT = [{"role": "user", "content": "Is the slipway free?"}, {"role": "assistant", "content": "From noon."}]


def opened(url):
    return Memory(url, embedder=HashEmbedder(), clock=Clock(NOW), llm=False)


def refund(memory, lookup):
    """The workflow that waits in the store. It must go on matching the saved journals."""
    with memory.run("ticket-1", goal="Refund the mooring fee") as run:
        account = run.step("lookup", lookup, "A-42")
        run.state["plan"] = account["plan"]
        seen = run.observe("The berth was flooded on 2 May.", verified=True)
        run.approval("refund", action={"amount": 90}, evidence=[seen.id])
        run.finish("Refunded.", success=True)
    return run


def fill(memory):
    """Returns the secret of the store's one API key, which opens nothing but this sample."""
    memory.remember("The office is on floor 3.", key="office", at="2029-01-01", source="handbook")
    memory.remember("The office is on floor 8.", key="office", at="2030-01-01", metadata={"wing": "east"})
    memory.remember("The ferry leaves at 09:00.", origin="record", scope="/ferry", pinned=True)
    memory.remember("The ferry leaves at 10:30.", origin="model", scope="/ferry")
    memory.remember("The chandlery is in Leith. The café sells 抹茶. The timetable has twelve pages.")
    memory.ingest(io.StringIO("# Gateway\n\nThe gateway listens on port 8443.\n"), name="ports.md")
    memory.graph.relate("Ana Ruiz", "works at", "Acme")
    memory.critique("Check the tide first.", goal="Launch the boat")
    for order in ("A-17", "B-52"):
        steps = [{"tool": tool, "args": {"order": order}} for tool in ("find_order", "pay_back")]
        memory.record_episode(f"Refund order {order}", steps, success=True)
    memory.improve()
    memory.remember("The crane is being repaired.", at="2030-01-01", expires="2030-02-01")
    memory.policy(retention={"trace": timedelta(days=30)})

    memory.session("call").add(*CHAT)
    memory.session("call").pin("Answer briefly.")
    refund(memory, lambda account: {"plan": "pro"})
    for step in (1, 2):
        last = memory.checkpoints.put("import", {"step": step})
    memory.checkpoints.attach("import", last, {"rows": 7})

    memory.access.add_member("crew", "ana")
    memory.access.grant("crew", "main", ["read", "write"])
    memory.view(user="ana").remember("My locker is number 12.", dataset="admin/main", private=True)
    return memory.access.keys.create("ana", name="sample", read_only=True)


if __name__ == "__main__":
    os.environ["REVERIE_JUDGE"] = "on"
    with tempfile.TemporaryDirectory() as scratch, opened(Path(scratch, "sample.db")) as memory:
        folder = HERE / f"format-{memory.stats().format}"
        if folder.exists():
            sys.exit(f"{folder.name} is already saved")
        folder.mkdir()
        (folder / "key.txt").write_text(fill(memory) + "\n")
        memory.compact()
        memory.backup(folder / "store.sqlite")
        memory.export(folder / "export.jsonl")
