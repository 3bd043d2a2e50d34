"""Every release opens the stores, and loads the exports, of every earlier format."""

import json
import shutil
import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest
from sample_store import CHAT, HERE, opened, refund

from reverie._store import migrations

FORMATS = sorted(HERE.glob("format-*"))
each_format = pytest.mark.parametrize("saved", FORMATS, ids=lambda folder: folder.name)


def texts(records):
    return [record.text for record in records]


def check_records(memory, saved):
    lines = map(json.loads, (saved / "export.jsonl").read_text(encoding="utf-8").splitlines())
    written = {line["id"]: line["text"] for line in lines if line["type"] == "record"}
    assert {id: memory.get(id).text for id in written} == written

    office = memory.get(key="office")
    assert office.metadata == {"wing": "east"}
    assert texts(memory.history(office.id)) == ["The office is on floor 3.", "The office is on floor 8."]
    assert memory.recall("office floor", as_of="2029-06-01")[0].source == "handbook"
    assert texts(memory.list(status="expired")) == ["The crane is being repaired."]
    [dispute] = memory.conflicts()
    assert texts([dispute.first, dispute.second]) == ["The ferry leaves at 09:00.", "The ferry leaves at 10:30."]
    assert memory.recall("Where is the chandlery?")[0].excerpt == "The chandlery is in Leith."
    for method in ("keywords", "vectors"):
        [match] = memory.recall("gateway listens port", method=method, kinds=["passage"])
        assert match.citation.startswith("ports.md, Gateway")
    assert [str(one) for one in memory.graph.entity("Ana Ruiz").outgoing] == ["Ana Ruiz -works_at-> Acme"]
    assert texts(memory.briefing("Launch the boat").lessons) == ["Check the tide first."]
    assert [step.tool for step in memory.procedures("Refund order C-90")[0].steps] == ["find_order", "pay_back"]
    assert list(memory.list(kinds=["summary"]))


def check_state(memory):
    assert (memory.session("call").messages(), memory.session("call").pinned()) == (CHAT, ["Answer briefly."])
    assert [(one.state, one.attachments) for one in memory.checkpoints.list("import")] == [
        ({"step": 2}, {"rows": 7}),
        ({"step": 1}, {}),
    ]
    [pending] = memory.runs.waiting()
    assert (pending.run, pending.action) == ("ticket-1", {"amount": 90})
    memory.runs.approve("ticket-1", "refund")
    run = refund(memory, lambda account: pytest.fail("a journaled step ran again"))
    assert (run.status, run.state["plan"]) == ("succeeded", "pro")


def check_access(memory):
    assert memory.policy().retention == {"trace": timedelta(days=30)}
    assert memory.access.groups() == {"crew": ["ana"]}
    assert [(grant.grantee, sorted(grant.rights)) for grant in memory.access.grants()] == [("crew", ["read", "write"])]
    memory.access.grant("ben", "main", "read")
    assert "My locker is number 12." in texts(memory.view(user="ana").list(dataset="admin/main"))
    assert "My locker is number 12." not in texts(memory.view(user="ben").list(dataset="admin/main"))


def check_whole(memory, saved):
    check_records(memory, saved)
    check_state(memory)
    check_access(memory)
    assert memory.remember("The ferry leaves at 09:00.", scope="/ferry").outcome == "duplicate"
    assert memory.remember("The office is on floor 9.", key="office").outcome == "replaced"
    assert memory.forget(key="office") == 3
    assert [check for check in memory.doctor().checks if check.status != "ok"] == []


def test_the_current_format_is_saved():
    assert HERE / f"format-{migrations.latest()}" in FORMATS, "run: python tests/released/sample_store.py"


@each_format
def test_a_saved_store_opens_whole(saved, tmp_path):
    with opened(shutil.copy(saved / "store.sqlite", tmp_path)) as memory:
        key = memory.access.keys.verify((saved / "key.txt").read_text().strip())
        assert (key.user, key.name, key.read_only) == ("ana", "sample", True)
        check_whole(memory, saved)


@each_format
def test_a_saved_export_loads_whole(saved, url):
    with opened(url) as memory:
        assert memory.load(saved / "export.jsonl").ignored == 0
        check_whole(memory, saved)


@each_format
def test_a_saved_store_has_the_tables_of_a_new_one(saved, tmp_path):
    """This is what fails when the schema is changed with no migration."""
    old, new = shutil.copy(saved / "store.sqlite", tmp_path), tmp_path / "new.db"
    assert layout(old) == layout(new)


def layout(file):
    opened(file).close()
    with closing(sqlite3.connect(file)) as database:
        tables = "SELECT m.name, c.name, c.type, c.pk FROM sqlite_master m, pragma_table_info(m.name) c"
        indexes = "SELECT m.name, c.name, c.seqno FROM sqlite_master m, pragma_index_info(m.name) c"
        rows = [*database.execute(tables), *database.execute(indexes)]
    return {row for row in rows if not row[0].startswith("sqlite_")}
