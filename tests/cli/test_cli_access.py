"""`reverie access`."""

import pytest


@pytest.fixture
def acme(cli):
    return cli.remember("The kiln fires on Fridays.", "--user", "ana", "--dataset", "acme")


def test_a_grant_lets_a_user_read_until_it_is_revoked(cli, acme):
    granted = cli.ok("--user", "ana", "access", "grant", "ben", "acme", "write", "read")
    assert granted == "granted ben has read, write on ana/acme\n"
    assert cli.texts("--user", "ben", "--dataset", "acme") == ["The kiln fires on Fridays."]

    assert cli.ok("access", "revoke", "ben", "ana/acme", "read") == "revoked read on ana/acme from ben\n"
    assert "no read right" in cli.error("list", "--user", "ben", "--dataset", "acme")
    assert cli.json("access", "revoke", "ben", "ana/acme") == {"revoked": ["write"]}
    assert "no dataset 'acme'" in cli.error("list", "--user", "ben", "--dataset", "acme")
    assert "nothing was revoked" in cli("access", "revoke", "ben", "ana/acme").err


def test_groups_are_filled_listed_and_removed(cli, acme):
    assert cli.ok("access", "add-member", "potters", "ben") == "added ben to potters\n"
    assert cli.json("access", "add-member", "potters", "cy") == {"group": "potters", "added": "cy"}
    given = cli.json("access", "grant", "potters", "ana/acme", "read")

    assert given == {"grantee": "potters", "is_group": True, "dataset": "acme", "owner": "ana", "rights": ["read"]}
    assert cli.json("access", "grants", "acme") == cli.json("--dataset", "acme", "access", "grants") == [given]
    assert cli.ok("access", "grants", "acme").split()[-3:] == ["potters", "group", "read"]
    assert cli.json("access", "users") == cli.ok("access", "users").split()[-3:] == ["ana", "ben", "cy"]
    assert "ben, cy" in cli.ok("access", "groups")

    cli.ok("access", "remove-member", "potters", "cy")
    assert cli.json("access", "groups") == {"potters": ["ben"]}
    cli.ok("access", "remove-group", "potters")
    assert (cli.json("access", "groups"), cli.json("access", "grants", "acme")) == ({}, [])


def test_a_write_only_user_can_remember_and_is_shown_no_stored_text(cli):
    cli.remember("The code is 4411.", "--user", "ana", "--dataset", "acme", "--key", "code")
    cli.ok("access", "grant", "ben", "ana/acme", "write")
    assert "4411" not in cli.ok("remember", "It changed.", "--user", "ben", "--dataset", "ana/acme", "--key", "code")


def test_refusals_are_one_line(cli, acme):
    assert "'read'" in cli.error("access", "grant", "ben", "acme", "look")
    assert "read-only" in cli.error("--read-only", "access", "grant", "ben", "acme", "read")
    assert "no dataset" in cli.error("--user", "ben", "access", "grant", "ben", "ana/acme", "read")
    assert "whole store" in cli.error("--user", "ana", "access", "add-member", "potters", "ben")
    assert "argument" in cli.error("access", "grant", "ben", "acme", "read", "--dataset", "other", status=2)
