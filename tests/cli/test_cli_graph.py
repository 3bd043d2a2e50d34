import json

import pytest

FIX = {
    "type": "verified_bug_fix",
    "issue": "Sessions outlived a sign-out",
    "cause": "Nothing consulted the list of revoked tokens.",
    "affected_files": ["auth/refresh.py", "auth/signout.py"],
    "rejected_approaches": [{"approach": "Briefer token lifetimes", "reason": "A stolen token still works a while."}],
}


@pytest.fixture
def staff(cli):
    cli.remember("Ana Silva works at Globex.", "--key", "job", "--at", "2020-01-01")
    cli.remember("Ana Silva works at Acme.", "--key", "job", "--at", "2024-01-01")
    cli.remember("Acme uses PostgreSQL.")
    cli.remember("Initech uses Redis.")


@pytest.mark.parametrize("verb", ["remember", "ingest"])
def test_a_file_leads_to_its_fix(cli, tmp_path, verb):
    file = tmp_path / "fix.json"
    file.write_text(json.dumps(FIX, indent=2))
    assert cli(verb, file if verb == "ingest" else json.dumps(FIX)).status == 0
    for arguments in ["entity"], ["neighbours", "--depth", "2"]:
        shown = cli.ok("graph", *arguments, "auth/refresh.py")
        assert FIX["cause"] in shown
        assert "Briefer token lifetimes" in shown


def test_the_graph_is_shown_now_and_as_it_was(cli, staff):
    assert "Ana Silva -works_at-> Acme  since 2024-01-01" in cli.ok("graph", "entity", "ana silva")
    assert cli.json("graph", "entity", "Ana Silva", "--as-of", "2021-01-01")["outgoing"][0]["object"] == "Globex"
    assert "2020-01-01 to 2024-01-01  Ana Silva -works_at-> Globex" in cli.ok("graph", "timeline", "Ana Silva")
    assert len(cli.ok("graph", "path", "Ana Silva", "PostgreSQL").splitlines()) == 2
    assert cli.ok("graph", "neighbours", "Acme", "--predicate", "uses").endswith("1 neighbour\n")
    assert cli.ok("graph", "entities").splitlines()[2].split()[0] == "Acme"


def test_what_is_missing_or_cut_short_is_said(cli, staff):
    assert "did you mean 'Acme'" in cli.error("graph", "entity", "Acmee")
    assert "depth" in cli.error("graph", "neighbours", "Acme", "--depth", "0")
    nowhere = cli("graph", "path", "Acme", "Redis")
    assert (nowhere.status, nowhere.out) == (1, "")
    assert "no chain" in nowhere.err
    assert "there may be more" in cli("graph", "entities", "-n", "1").err


def test_export_writes_a_file_but_never_over_the_store(cli, staff, store, tmp_path):
    assert "5 entities and 3 relations" in cli.ok("graph", "export", tmp_path / "g.graphml")
    assert "store itself" in cli.error("graph", "export", store, "--format", "json", "--overwrite")


def test_stored_text_is_not_interpreted(cli):
    name = "[bold]Acme\x1b[2J"
    relation = {"subject": name, "predicate": "says\x07", "value": "\x1b]0;x", "attributes": {"\x1b": "\x1b"}}
    cli.remember(f"{name} says", "--metadata", json.dumps({"reverie:graph": {"relations": [relation]}}))
    for arguments in ["entity", name], ["neighbours", name], ["timeline", name], ["entities"]:
        shown = cli.ok("graph", *arguments)
        assert r"[bold]Acme\x1b[2J" in shown
        assert not {"\x1b", "\x07"} & set(shown)
