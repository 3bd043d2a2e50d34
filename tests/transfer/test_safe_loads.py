"""A load undoes no revocation or erasure, and passes the write policy. An export hands over no one's credentials."""

import io
import json
from datetime import timedelta

import pytest

from reverie import Loaded, Memory, NotFound, PermissionDenied, ReverieWarning
from reverie._protocol import transfer
from reverie.testing import HashEmbedder

KEY = "ghp_" + "k3Rt8" * 8


@pytest.fixture
def other(new_url, clock):
    with Memory(new_url(), embedder=HashEmbedder(), clock=clock) as store:
        yield store


def exported(memory, **options):
    memory.export(file := io.StringIO(), **options)
    return file.getvalue()


def load(memory, text, **options):
    return memory.load(io.StringIO(text), **options)


def texts(records):
    return sorted(record.text for record in records)


def said(text):
    return {"role": "user", "content": text}


def test_every_revocation_holds_and_a_new_store_gets_everything(memory, other):
    access = memory.access
    memory.remember("The vault opens at nine.", dataset="bank")
    memory.remember("The shop shuts at six.", dataset="shop")
    memory.view(user="fay").remember("Fay's own.")
    memory.policy("bank", require_verified=True, redact=False)
    for group, user in ("tellers", "cy"), ("tellers", "di"), ("guards", "ed"), ("idle", "cy"):
        access.add_member(group, user)
    for grantee in "ana", "ben", "fay", "tellers", "guards":
        access.grant(grantee, "bank", ["read", "write"])
    access.grant("ana", "shop", "read")
    before = exported(memory)

    access.revoke("ana", "bank")
    access.revoke("ben", "bank", "write")
    access.remove_member("tellers", "cy")
    access.remove_member("idle", "cy")
    access.remove_group("guards")
    memory.forget(user="fay")
    memory.forget(dataset="shop")
    memory.policy("bank", require_verified=False, redact=True)
    after = exported(memory)
    assert load(memory, before).erased == 2
    assert exported(memory) == after

    assert load(memory, before, erased=True).added == 2
    assert (access.grants("shop"), access.groups()) == ([], {"idle": [], "tellers": ["di"]})
    assert {grant.grantee: grant.rights for grant in access.grants("bank")} == {
        "ben": ["read"],
        "tellers": ["read", "write"],
    }
    assert load(other, before) == Loaded(added=3)
    assert exported(other) == before


def test_an_older_export_opens_nothing_in_a_store_that_a_newer_one_made(memory, other):
    memory.remember("The vault opens at nine.", dataset="bank")
    memory.access.add_member("tellers", "cy")
    for grantee in "ana", "tellers":
        memory.access.grant(grantee, "bank", "read")
    older = exported(memory)
    memory.access.revoke("ana", "bank")
    memory.access.remove_member("tellers", "cy")
    load(other, exported(memory))
    assert load(other, older) == Loaded(existing=1, ignored=2)
    for user in "ana", "cy":
        with pytest.raises(NotFound):
            other.view(user=user).recall("vault", datasets=["admin/bank"])


def test_what_was_erased_comes_back_only_when_asked_for(memory):
    note = memory.remember("Quillfen lives in Leeds. Quillfen keeps bees.")
    chat = [said("Hello."), said("Ask Quillfen."), said("Bye.")]
    ids = memory.session("s").add(chat)
    memory.session("gone").add(said("Quillfen again."))
    for thread in "whole", "part":
        memory.checkpoints.put(thread, "Start")
        last = memory.checkpoints.put(thread, "Quillfen")
    with memory.run("r") as run:
        run.step("look", lambda: "Quillfen")
    before = exported(memory)

    memory.forget(note.id)
    memory.forget(ids[1])
    memory.session("gone").forget()
    memory.checkpoints.forget("whole")
    memory.checkpoints.forget("part", [last])
    memory.runs.forget("r")
    assert load(memory, before).added == load(memory, before, dataset="copy").added == 0
    assert "Quillfen" not in exported(memory)

    load(memory, before, erased=True)
    assert (memory.get(note.id).status, memory.session("s").messages()) == ("current", chat)
    assert [memory.checkpoints.get(thread).state for thread in ("whole", "part")] == ["Quillfen"] * 2
    assert memory.doctor().ok


def test_only_the_user_who_erased_everything_loads_it_again(memory):
    ana = memory.view(user="ana")
    ana.remember("Ana keeps bees.")
    ana.remember("Ana keeps wasps.", key="typo")
    whole, own = exported(memory), exported(ana)
    ana.forget(key="typo")
    ana.forget(everything=True)
    assert load(memory, whole) == Loaded(erased=2)
    assert load(ana, own) == Loaded(added=1, erased=1)


def test_a_record_since_made_private_stays_so(memory, other):
    note = memory.remember("The bonus is 900.", dataset="pay")
    memory.access.grant("ben", "pay", "read")
    older = exported(memory)
    memory.update(note.id, private=True)
    for store, text in (memory, older), (other, older), (other, exported(memory)):
        load(store, text)
    for store in memory, other:
        assert list(store.view(user="ben").list(dataset="admin/pay", status="all")) == []


def test_loaded_records_pass_the_datasets_policy(memory, other, clock):
    other.policy(redact=False)
    other.remember(f"Deploy with {KEY}", verified=True, source=f"https://a:{KEY}@git.test", metadata={"token": KEY})
    other.remember("A rumour is going round. The dock is closing.")
    memory.policy(require_verified=True, retention={"fact": timedelta(days=3)})
    report = load(memory, exported(other))
    assert (report.added, report.refused, report.redacted) == (1, 1, 1)
    assert [record.expires for record in memory.list()] == [clock() + timedelta(days=3)]
    assert KEY not in exported(memory)


def test_a_loaded_history_gets_no_credential_into_a_context(memory, other):
    other.session("s").add(said(f"Deploy with {KEY}"))
    lines = [json.loads(line) for line in exported(other).splitlines()]
    raw = [line | {"text": f"Deploy with {KEY}"} if line["type"] == "record" else line for line in lines]
    load(memory, "\n".join(map(json.dumps, raw)))
    context = memory.recall("deploy", session="s").context()
    assert "Deploy with [REDACTED" in context
    assert memory.session("s").messages() == [said(f"Deploy with {KEY}")]


def test_only_their_author_reads_the_credentials_in_checkpoints(memory):
    ana, ben = (memory.view(user=user, dataset="ana/state") for user in ("ana", "ben"))
    ana.checkpoints.attach("t", ana.checkpoints.put("t", {"password": "Fig9lantern"}), {"auth": KEY})
    ana.access.grant("ben", "ana/state", ["read", "write"])
    ben.checkpoints.copy("t", "copy")
    for reader in ben, memory.view(dataset="ana/state"):
        seen = str([reader.checkpoints.get("t"), reader.checkpoints.list("copy"), exported(reader)])
        assert ("REDACTED" in seen, KEY in seen, "Fig9lantern" in seen) == (True, False, False)
    saved = ana.checkpoints.get("t")
    assert (saved.state, saved.attachments) == ({"password": "Fig9lantern"}, {"auth": KEY})


def test_the_stores_owner_moves_others_credentials_only_by_asking(memory, other, caplog):
    ana = memory.view(user="ana")
    ana.session("s").add(said(KEY))
    ana.checkpoints.put("t", KEY)
    assert KEY in exported(ana)
    assert not caplog.records
    assert KEY not in exported(memory)
    assert "secrets=True" in caplog.text
    with pytest.raises(PermissionDenied):
        exported(ana, secrets=True)
    load(other, exported(memory, secrets=True))
    moved = other.view(user="ana")
    assert (moved.session("s").messages(), moved.checkpoints.get("t").state) == ([said(KEY)], KEY)


def test_a_load_merges_nothing_that_differs_in_its_details(memory, other):
    text = "I am allergic to sesame."
    memory.remember(text, speaker="Ana")
    other.remember_many([{"text": text, "speaker": "Ben"}, {"text": text, "speaker": "Ana", "metadata": {"ward": 2}}])
    other.view(user="cy").remember(text, speaker="Ana")
    assert load(memory, exported(other), dataset="main") == Loaded(added=3)
    assert load(memory.view(user="di"), exported(memory), dataset="main").merged == 0
    assert texts(memory.list()) == texts(memory.view(user="di").list()) == [text] * 4


def test_an_export_leaves_out_what_is_erased_while_it_runs(memory, tmp_path, monkeypatch):
    monkeypatch.setattr(transfer, "PAGE_LINES", 2)
    saved = memory.remember_many([f"Locker {number}." for number in range(5)], kind="message")

    def erasing(id):
        waiting = [id]
        return lambda progress: progress.done and waiting and memory.forget(waiting.pop())

    assert memory.export(tmp_path / "all.jsonl", progress=erasing(saved[0].id)) == 4
    assert "Locker 0" not in (tmp_path / "all.jsonl").read_text()
    assert exported(memory, progress=erasing(saved[1].id)) == exported(memory)
    with (tmp_path / "open.jsonl").open("w") as file, pytest.warns(ReverieWarning, match="erased"):
        memory.export(file, progress=erasing(saved[2].id))


def test_a_forgotten_message_takes_its_promoted_copy(memory):
    first, _ = memory.session("s").add(said("My PIN hint is the cat."), said("I row on Fridays."))
    memory.improve(sessions=["s"], promote="all")
    assert memory.forget(first, dry_run=True) == memory.forget(first) == 2
    memory.session("s").forget()
    assert texts(memory.list(kinds=["message"])) == ["I row on Fridays."]


def test_a_moved_session_is_not_promoted_again(memory, other, monkeypatch):
    monkeypatch.setattr(transfer, "PAGE_LINES", 2)
    ana, moved = memory.view(user="ana"), other.view(user="ana")
    first, *_ = ana.session("s").add([said(f"Turn {number}.") for number in range(3)])
    ana.improve(sessions=["s"], promote="all")
    assert load(moved, exported(ana)).ignored == 0
    assert moved.improve(sessions=["s"], promote="all").promoted == []
    assert moved.forget(first) == 2
