import pytest


@pytest.fixture(autouse=True)
def no_model(monkeypatch):
    monkeypatch.setenv("REVERIE_EMBEDDER", "hash")


def test_a_conflict_is_listed_shown_in_recall_and_settled(cli):
    trusted = cli.json("remember", "The depot opens at 07:00.", "--origin", "record")
    guessed = cli.json("remember", "The depot opens at 08:00.", "--origin", "model")
    [dispute] = cli.json("conflicts")
    assert (dispute["first"]["id"], dispute["second"]["id"]) == (trusted["id"], guessed["id"])
    assert "1 conflict" in cli.ok("conflicts")
    assert f"conflicts with {guessed['id']}" in cli.ok("recall", "When does the depot open?")

    cli.ok("resolve", "--keep", trusted["id"], "--drop", guessed["id"])
    assert cli.json("conflicts") == []
    assert cli.json("get", guessed["id"])["status"] == "superseded"


def test_extract_prints_a_fact_a_line(cli):
    said = b"Hello! The pump failed yesterday. Is it fixed? The spare is in bay 4."
    lines = cli.ok("extract", "--at", "2030-03-02", stdin=said).splitlines()
    assert lines == ["The pump failed on 1 March 2030.", "The spare is in bay 4."]


def test_improve_says_what_it_left_behind(cli):
    cli.ok("remember", "The spare is in bay 4.", "--session", "night", "--verified")
    hunch = cli.json("remember", "The pump may be leaking.", "--session", "night")
    assert hunch["id"] in cli.ok("improve", "--session", "night")
    assert len(cli.json("improve", "--session", "night", "--promote-all")["promoted"]) == 1
    assert len(cli.json("list")) == 2


def test_a_policy_is_set_shown_and_enforced(cli):
    cli.ok("policy", "--require-verified", "--retain", "message=30d")
    assert cli.json("policy") == {"require_verified": True, "retention": {"message": 30 * 86_400}, "redact": True}
    assert "verified" in cli.error("remember", "The pump may be leaking.")
    assert "KIND=SPAN" in cli.error("policy", "--retain", "30d", status=2)
    assert cli.json("policy", "--retain-all", "--allow-unverified")["retention"] == {}


def test_a_redaction_is_reported(cli):
    assert "redacted" in cli.ok("remember", "Connect with postgres://app:" + "s3cr3tpw@db.example/app")


def test_a_version_dated_ahead_is_listed_as_scheduled(cli):
    cli.remember("The day ticket costs 10 euros.", "--key", "price")
    cli.remember("The day ticket costs 30 euros.", "--key", "price", "--at", "2099-01-01")
    assert cli.texts() == ["The day ticket costs 10 euros."]
    assert cli.texts("--status", "scheduled") == ["The day ticket costs 30 euros."]
