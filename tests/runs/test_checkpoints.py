"""Threads of checkpoints, and what export, load, doctor and forget do with journals."""

import io
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import pytest

from reverie import Conflict, InvalidInput, Memory, NotFound, PermissionDenied
from reverie._protocol import transfer
from reverie._store import schema
from reverie._store.database import Store
from reverie.testing import HashEmbedder


def states(memory, thread="t", **options):
    return [one.state for one in memory.checkpoints.list(thread, **options)]


def exported(memory, **options):
    file = io.StringIO()
    memory.export(file, **options)
    return file.getvalue()


def run_file(*authors, name="r", parent=None):
    """An export of one run in admin's `main`, with an entry by each author."""
    at = "2030-01-01T00:00:00+00:00"
    entries = [
        {"position": n, "kind": "step", "label": "", "author": author, "at": at, "body": [f"Said by {author}", "\0"]}
        for n, author in enumerate(authors, 1)
    ]
    run = {"type": "journal", "kind": "run", "name": name, "author": authors[0], "scope": "/", "status": "waiting"}
    run |= {"parent": parent, "created_at": at, "updated_at": at, "follows": None, "entries": entries}
    header, place = {"type": "header", "format": "reverie", "version": 1}, {"type": "dataset", "owner": "admin"}
    return "\n".join(map(json.dumps, [header, place | {"name": "main"}, run, {"type": "end"}]))


def journals(text):
    return [line for line in map(json.loads, text.splitlines()) if line["type"] == "journal"]


@pytest.fixture
def target(new_url, clock):
    with Memory(new_url(), embedder=HashEmbedder(), clock=clock) as memory:
        yield memory


def test_checkpoints_are_ordered_within_a_namespace(memory):
    ids = [memory.checkpoints.put("t", {"n": n}) for n in range(11)]
    memory.checkpoints.put("t", None, namespace="inner")
    assert memory.checkpoints.get("t").state == {"n": 10}
    assert memory.checkpoints.get("t", namespace="inner").state is None
    assert states(memory, before=ids[3], limit=2) == [{"n": 2}, {"n": 1}]
    assert states(memory, before=ids[1], limit=1) == [{"n": 0}, None]
    memory.checkpoints.put("t", "again", id=ids[4])
    assert (memory.checkpoints.get("t", ids[4]).state, len(states(memory))) == ("again", 12)
    with pytest.raises(NotFound, match="no checkpoint"):
        memory.checkpoints.get("other")


def test_attachments_belong_to_one_checkpoint_and_go_with_it(memory):
    saved = memory.checkpoints
    saved.attach("t", "a", {"x": 1, "y": 1})
    for id in ("a", "ab"):
        saved.put("t", id, id=id)
    saved.attach("t", "a", {"x": 2})
    saved.attach("t", "a", {"y": 2, "z": 2}, replace=False)
    assert [one.attachments for one in saved.list("t")] == [{}, {"x": 2, "y": 1, "z": 2}]
    assert saved.forget("t", ["a"]) == 1
    saved.put("t", "new", id="a")
    assert saved.get("t", "a").attachments == {}


def test_two_thousand_checkpoints_pruned_to_five_resume_as_before(memory):
    memory.checkpoints.put("t", 0)
    [line] = journals(text := exported(memory))
    [first] = line["entries"]
    more = [first | {"position": n + 1, "label": f"{n + 1:012}", "body": n} for n in range(2_000)]
    lines = [*text.splitlines()[:2], json.dumps(line | {"entries": more}), '{"type": "end"}']
    memory.load(io.StringIO("\n".join(lines)))
    assert memory.checkpoints.prune("t", keep=5) == 1_995
    memory.compact()
    memory.checkpoints.put("t", memory.checkpoints.get("t").state + 1)
    assert states(memory) == [2_000, 1_999, 1_998, 1_997, 1_996, 1_995]
    assert memory.doctor().ok


def test_racing_writers_lose_no_checkpoint(memory):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: memory.checkpoints.put("t", n), range(20)))
    assert sorted(states(memory)) == list(range(20))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda saved: saved.put("t", {"when": object()}), "not JSON"),
        (lambda saved: saved.put("t", 1), "ids of their own"),
        (lambda saved: saved.put("a\nb", 1), "control character"),
        (lambda saved: saved.put("t", 1, id="é" * 200), "the limit is 256"),
        (lambda saved: saved.forget("t", []), "is empty"),
        (lambda saved: saved.prune("t", keep=0), "keep"),
    ],
)
def test_bad_input_changes_nothing(memory, call, cause):
    memory.checkpoints.put("t", "kept", id="mine")
    with pytest.raises(InvalidInput, match=cause):
        call(memory.checkpoints)
    assert states(memory) == ["kept"]


def test_each_right_allows_its_own_calls(memory):
    memory.checkpoints.put("t", 1, dataset="team")
    ana = memory.view(user="ana", dataset="team").checkpoints
    calls = {"read": lambda: ana.get("t"), "write": lambda: ana.put("t", 2), "delete": lambda: ana.forget("t")}
    for right, allowed in calls.items():
        memory.access.grant("ana", "team", right)
        for refused in [*(call for call in calls.values() if call is not allowed), lambda: ana.copy("t", "u")]:
            with pytest.raises(PermissionDenied):
                refused()
        assert allowed()
        memory.access.revoke("ana", "team")


def test_each_scope_has_its_own_threads(memory):
    for scope in ("/a", "/a/b", "/ab"):
        memory.view(scope=scope).checkpoints.put("t", scope)
    view = memory.view(scope="/a")
    assert (states(view), states(view, scope="b"), states(memory)) == (["/a"], ["/a/b"], [])
    assert [(one.name, one.scope) for one in view.checkpoints.threads()] == [("t", "/a"), ("t", "/a/b")]
    assert len(journals(exported(view))) == 2
    with pytest.raises(PermissionDenied):
        states(view, scope="/ab")
    memory.forget(scope="/a", dry_run=True)
    memory.forget(scope="/a", key="t")
    assert len(memory.checkpoints.threads()) == 3
    memory.forget(scope="/a")
    assert [one.scope for one in memory.checkpoints.threads()] == ["/ab"]


def test_a_dataset_of_only_checkpoints_is_listed_and_recalls_nothing(memory):
    memory.checkpoints.put("t", "The kiln code", dataset="state", scope="/a")
    memory.improve("state")
    assert [(one.name, one.records) for one in memory.view(scope="/a").datasets()] == [("state", 0)]
    assert len(memory.recall("kiln code", datasets=["state"])) == 0
    assert memory.doctor().ok
    assert memory.forget(dataset="state") == 0
    assert memory.datasets() == []


def test_forgetting_a_user_takes_their_part_in_every_journal(memory):
    for file in (run_file("ana", "ben"), run_file("ben", name="child", parent="r"), run_file("ben", "ana", name="b")):
        memory.load(io.StringIO(file))
    memory.access.grant("ana", "main", "write")
    for thread in ("joined", "alone"):
        memory.checkpoints.put(thread, 1)
    memory.view(user="ana").checkpoints.put("joined", 2, dataset="admin/main")
    memory.checkpoints.copy("joined", "copy")
    with pytest.raises(Conflict):
        memory.checkpoints.copy("joined", "alone")
    with pytest.raises(PermissionDenied, match="no delete right"):
        memory.view(user="ana").forget(user="ana")
    memory.forget(user="ana")
    left = {line["name"]: [entry["author"] for entry in line["entries"]] for line in journals(exported(memory))}
    assert left == {"b": ["ben", "ben"], "alone": ["admin"]}  # The second entry stops the run.
    assert memory.doctor().ok


ERASURES = {
    "thread": lambda admin, ana: ana.checkpoints.forget("t"),
    "prune": lambda admin, ana: ana.checkpoints.prune("t"),
    "user": lambda admin, ana: admin.forget(user="ana"),
    "scope": lambda admin, ana: admin.forget(dataset="team", scope="/a"),
    "dataset": lambda admin, ana: admin.forget(dataset="team"),
    "everything": lambda admin, ana: admin.forget(everything=True),
}


@pytest.mark.parametrize("erase", ERASURES)
def test_an_erased_checkpoint_is_in_no_byte_of_the_file(tmp_path, erase):
    def on_disk():
        return b"".join(file.read_bytes() for file in tmp_path.iterdir() if not file.name.endswith("-shm"))

    with Memory(tmp_path / "store.db", embedder=HashEmbedder()) as admin:
        admin.checkpoints.put("other", "Stays", dataset="team")
        admin.access.grant("ana", "team", ["write", "delete"])
        ana = admin.view(user="ana", dataset="team", scope="/a")
        for n in range(20):
            id = ana.checkpoints.put("t", "Quillfen " * n**2)
            ana.checkpoints.attach("t", id, {"Quillfen": "Quillfen"})
        ana.checkpoints.put("t", "Last")
        assert b"Quillfen" in on_disk()
        ERASURES[erase](admin, ana)
        assert b"Quillfen" not in on_disk()
        assert admin.doctor().ok


def test_journals_of_both_kinds_move_to_another_store(memory, target, monkeypatch):
    monkeypatch.setattr(transfer, "PAGE_LINES", 3)
    memory.remember("A record too.")
    memory.load(io.StringIO(run_file("ana", "ben")))
    for n in range(8):
        memory.checkpoints.put("t", {"n": n, "text": "Łódź\u2028📦"}, scope="/a")
    memory.view(user="ana").checkpoints.put("t", "Ana's")
    text = exported(memory)
    assert journals(text)[0] == journals(run_file("ana", "ben"))[0]

    cut = [line for line in text.splitlines() if '"position":8' not in line][:-1]
    assert target.load(io.StringIO("\n".join([*cut, '{"type":"end"}']))).journals == 3
    assert len(states(target, scope="/a")) < 8
    again = target.load(io.StringIO(text))
    assert (again.journals, again.existing_journals, again.ignored) == (0, 3, 0)
    assert exported(target) == text
    assert target.doctor().ok


def test_a_waiting_run_goes_on_in_another_store_and_outlives_its_approver(memory, target):
    looked_up = []

    def refund(handle):
        with handle.run("ticket", goal="Refund the order") as run:
            run.step("lookup", looked_up.append, "A-42")
            run.approval("refund", action={"amount": 900})
            run.finish("Refunded.", success=True)
        return run.status

    assert refund(memory) == "waiting"
    assert target.load(io.StringIO(exported(memory))).journals == 1
    target.access.grant("ana", "main", ["read", "write"])
    target.view(user="ana", dataset="admin/main").runs.approve("ticket", "refund")
    assert refund(target) == "succeeded"
    target.forget(user="ana")
    assert '"ana"' not in exported(target)
    with pytest.raises(Conflict, match="is finished"):
        refund(target)
    assert looked_up == ["A-42"]


def test_a_load_never_mixes_two_histories(memory, target):
    for n in range(3):
        memory.checkpoints.put("t", n)
    target.checkpoints.put("t", "mine")
    assert target.load(io.StringIO(exported(memory))).existing_journals == 1
    assert states(target) == ["mine"]


def test_a_user_loads_journals_as_their_own_and_within_their_view(memory):
    ben = memory.view(user="ben")
    ben.load(io.StringIO(run_file("ana", "cy")), dataset="copy")
    [line] = journals(exported(ben))
    assert {line["author"], *(entry["author"] for entry in line["entries"])} == {"ben"}
    with pytest.raises(PermissionDenied, match="line 3"):
        ben.view(scope="/a").load(io.StringIO(run_file("ana")), dataset="other")
    with pytest.raises(InvalidInput, match=r"line 3.*must rise"):
        ben.load(io.StringIO(run_file("ana", "cy").replace('"position": 2', '"position": 1')), dataset="other")


@pytest.mark.parametrize(
    ("table", "fault"), [("journals", "in no run"), ("entries", "with no entry"), ("payloads", "with no payload")]
)
def test_doctor_finds_a_damaged_journal(memory, url, table, fault):
    memory.checkpoints.put("t", 1)
    with closing(Store(url, clock=None, read_only=False)) as store, store.write() as tx:
        tx.run(schema.metadata.tables[table].delete())
    [failed] = [check for check in memory.doctor().checks if check.status == "failed"]
    assert failed.name == "journals"
    assert fault in failed.detail


def test_renewing_only_puts_off_a_current_records_expiry(memory, clock):
    id = memory.remember("The lift is out of order.", key="lift", expires=timedelta(days=2)).id
    later = memory.renew(id, timedelta(days=5)).expires
    assert memory.renew(id, timedelta(days=1)).expires == later
    clock.advance(days=4)
    assert [record.id for record in memory.list(key="lift")] == [id]
    clock.advance(days=2)
    with pytest.raises(Conflict, match="expired"):
        memory.renew(id, timedelta(days=1))
