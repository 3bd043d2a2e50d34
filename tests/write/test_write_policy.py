"""What a dataset lets in."""

import io
from datetime import timedelta

import pytest

from reverie import PermissionDenied, Refused

PASSWORD = "vexmoor77"
LINK = f"postgresql://app:{PASSWORD}@db.example/shop"


def exported(memory):
    file = io.StringIO()
    memory.export(file)
    return file.getvalue()


@pytest.mark.parametrize("place", [{}, {"session": "s"}, {"kind": "message"}], ids=str)
@pytest.mark.parametrize(
    "note", [{"text": f"Connect to {LINK}"}, {"title": LINK}, {"source": LINK}, {"metadata": {"db": [LINK]}}], ids=str
)
def test_a_credential_is_redacted_and_reported(memory, note, place):
    assert memory.remember(**{"text": "The shop has a database."} | note, **place).redacted == ["url-password"]
    plain = memory.remember("The till is grey.", **place)
    assert (plain.redacted, memory.update(plain.id, **note).redacted) == ([], ["url-password"])
    assert PASSWORD not in exported(memory)


def test_a_policy_belongs_to_one_dataset_and_outlasts_the_handle(memory, open_memory):
    memory.policy("vault", redact=False)
    other = open_memory()
    assert other.get(other.remember(LINK, dataset="vault").id).text == LINK
    assert other.remember(LINK).redacted


def test_a_dataset_can_require_verification(memory):
    memory.policy(require_verified=True)
    with pytest.raises(Refused, match=r"notes\[1\]"):
        memory.remember_many([{"text": "The till is grey.", "verified": True}, "The shop is shut."])
    assert list(memory.list()) == []
    saved = memory.remember("The till is grey.", verified=True)
    with pytest.raises(Refused):
        memory.update(saved.id, verified=False)
    memory.remember("The shop is shut.", session="s")


def test_retention_is_a_default_by_kind(memory, clock):
    memory.policy(retention={"trace": timedelta(days=2)})
    notes = [{"kind": "trace"}, {"kind": "trace", "expires": timedelta(days=9)}, {}]
    saved = memory.remember_many([{"text": "The till is grey."} | note for note in notes])
    clock.advance(days=3)
    assert [memory.get(one.id).status for one in saved] == ["expired", "current", "current"]


def test_retention_of_a_note_dated_ahead_runs_from_its_date(memory):
    memory.policy(retention={"fact": timedelta(days=2)})
    record = memory.get(memory.remember("The shop reopens.", at="2031-01-01").id)
    assert record.expires - record.at == timedelta(days=2)


@pytest.mark.local_only("a check is code in the server's process")
def test_a_check_sees_the_redacted_note_and_can_refuse_it(memory):
    seen = []
    memory.policy(check=lambda note: seen.append(note.text) or ("no gossip" if "rumour" in note.text else None))
    memory.remember(LINK)
    with pytest.raises(Refused, match="no gossip"):
        memory.view(scope="/a").remember("A rumour.")
    assert PASSWORD not in seen[0]
    memory.policy(check=lambda note: 1 / 0)
    with pytest.raises(Refused, match="ZeroDivisionError"):
        memory.remember("A rumour.")
    memory.policy(check=False)
    assert memory.remember("A rumour.").outcome == "added"


def test_only_the_owner_sets_a_policy(memory):
    memory.remember("The till is grey.", dataset="shop")
    memory.access.grant("ana", "shop", "write")
    for handle in (memory.view(user="ana"), memory.view(scope="/a"), memory.view(read_only=True)):
        with pytest.raises(PermissionDenied):
            handle.policy("shop", redact=False)


TOKEN = "gh" + "p_" + "x7Rq" * 9


@pytest.mark.parametrize("field", ["key", "scope", "thread"])
def test_a_credential_in_an_address_is_refused_and_not_echoed(memory, field):
    with pytest.raises(Refused, match=f"the {field} holds a credential") as refusal:
        memory.remember("The bot may push.", **{field: f"bots/{TOKEN}"})
    assert TOKEN not in str(refusal.value)
    assert memory.stats().records == 0
    assert memory.remember("The bot may push.", **{field: "token:customer1042"}).redacted == []


def test_a_credential_in_a_speaker_or_a_category_is_redacted(memory):
    saved = memory.remember("The bot may push.", speaker=f"bot {TOKEN}", categories=["secret:santa2031", TOKEN])
    record, marker = memory.get(saved.id), "[REDACTED:github-token]"
    assert (record.speaker, sorted(record.categories)) == (f"bot {marker}", [marker, "secret:santa2031"])
    assert saved.redacted == ["github-token"]
