import json
from pathlib import Path

import pytest
from served import bearer, client, refusal

from reverie import InvalidInput, Memory, NotFound, PermissionDenied
from reverie.cli import main


def test_a_key_is_listed_without_its_secret(store, clock):
    secret = store.access.keys.create("ana", name="laptop", read_only=True)
    store.access.keys.create("ben")
    [key] = store.access.keys.list("ana")
    assert (key.user, key.name, key.read_only, key.created_at) == ("ana", "laptop", True, clock())
    assert store.access.keys.verify(secret) == key
    assert store.access.keys.verify(secret[:-1] + ("1" if secret[-1] == "0" else "0")) is None
    assert secret[-64:] not in repr(key)
    assert len(store.access.keys.list()) == 2


def test_a_secret_is_in_no_file_and_no_export(sqlite_store, tmp_path):
    secret = sqlite_store.access.keys.create("ana")[-64:]
    sqlite_store.export(tmp_path / "all.jsonl")
    held = b"".join(map(Path.read_bytes, tmp_path.iterdir()))
    assert b"ana" in held
    assert secret.encode() not in held
    assert bytes.fromhex(secret) not in held


def test_a_revocation_holds_at_once_on_every_server(store, store_url):
    secret = store.access.keys.create("ana")
    with Memory(store_url) as other:
        servers = [client(store, None), client(other, None)]
        assert [http.get("/v1/whoami", headers=bearer(secret)).json()["user"] for http in servers] == ["ana"] * 2
        store.access.keys.revoke(secret)
        for http in servers:
            assert refusal(http.get("/v1/whoami", headers=bearer(secret))) == (401, "unauthenticated")
    with pytest.raises(NotFound):
        store.access.keys.revoke(secret)


def test_only_the_stores_owner_manages_keys(sqlite_store):
    for handle in (sqlite_store.view(user="ana"), sqlite_store.view(dataset="a"), sqlite_store.view(read_only=True)):
        with pytest.raises(PermissionDenied):
            handle.access.keys.create("admin")


def test_a_group_has_no_key(sqlite_store):
    sqlite_store.access.add_member("potters", "ana")
    with pytest.raises(InvalidInput, match="is a group"):
        sqlite_store.access.keys.create("potters")


def test_a_user_whom_the_owner_forgets_loses_their_keys(store):
    secret = store.access.keys.create("ana")
    store.view(user="ana").forget(user="ana")
    assert store.access.keys.verify(secret)
    store.forget(user="ana")
    assert store.access.keys.list() == []


@pytest.mark.parametrize("header", ["", "Bearer", "Bearer ", "Basic abc", "Bearer admin", "Bearer " + "k" * 5000])
def test_there_is_no_default_secret(sqlite_store, header):
    reply = client(sqlite_store, None).get("/v1/whoami", headers={"Authorization": header})
    assert refusal(reply) == (401, "unauthenticated")
    assert reply.headers["WWW-Authenticate"] == "Bearer"


def test_a_host_program_can_add_its_own_tokens(sqlite_store):
    http = client(sqlite_store, "ana", authenticate={"local": "ben"}.get)
    assert http.get("/v1/whoami", headers=bearer("local")).json()["user"] == "ben"
    assert http.get("/v1/whoami").json()["user"] == "ana"


def test_keys_are_made_listed_and_revoked_from_the_command_line(capsys):
    assert main(["keys", "create", "ana", "--name", "laptop", "--read-only"]) == 0
    secret = capsys.readouterr().out.strip()
    assert main(["keys", "list", "--json"]) == 0
    [key] = json.loads(capsys.readouterr().out)
    assert (key["id"] in secret, key["user"], key["name"], key["read_only"]) == (True, "ana", "laptop", True)
    assert main(["keys", "revoke", key["id"]]) == 0
    assert main(["keys", "revoke", key["id"]]) == 1
