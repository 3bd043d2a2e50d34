import pytest


@pytest.fixture
def ids(cli):
    return [
        cli.remember("Old", "--dataset", "work", "--scope", "/a", "--at", "2001-01-01"),
        cli.remember("New", "--dataset", "work", "--scope", "/b"),
        cli.remember("Home", "--scope", "/a"),
    ]


def left(cli):
    return cli.json("stats")["records"]


def test_one_record_is_forgotten_without_a_question(cli, ids):
    assert cli.ok("forget", ids[0]) == "forgot 1 record\n"
    cli.error("get", ids[0])


def test_a_bulk_forget_needs_yes_when_there_is_no_terminal(cli, ids):
    line = cli.error("forget", "--dataset", "work", stdin=b"y\n", status=2)
    assert "2 records" in line
    assert "--yes" in line
    assert left(cli) == 3
    assert cli.json("forget", "--dataset", "work", "--yes") == {"records": 2, "dry_run": False}
    assert cli.texts() == ["Home"]


@pytest.mark.parametrize(("typed", "status", "kept"), [(b"y\n", 0, 1), (b"n\n", 1, 3), (b"\n", 1, 3), (b"", 1, 3)])
def test_on_a_terminal_only_yes_erases(cli, ids, typed, status, kept):
    result = cli("forget", "--dataset", "work", typed=typed)
    assert "Erase 2 records (dataset work)?" in result.err
    assert (result.status, left(cli)) == (status, kept)


def test_a_dry_run_only_counts(cli, ids):
    assert cli.ok("forget", "--everything", "--dry-run", "--yes") == "would forget 3 records\n"
    assert left(cli) == 3


@pytest.mark.parametrize("before", [(), ("--dataset", "work"), ("--user", "admin")])
def test_defaults_alone_erase_nothing(cli, ids, before):
    assert "say what to forget" in cli.error(*before, "forget", "--yes", status=2)
    assert left(cli) == 3


@pytest.mark.parametrize("blank", [("",), ("--scope", ""), ("--category", ""), ("--of-user", "")])
def test_a_blank_selector_never_means_the_whole_dataset(cli, ids, blank):
    assert "blank" in cli.error("forget", "--dataset", "work", "--yes", *blank)
    assert left(cli) == 3


@pytest.mark.parametrize("selector", [("--scope", "/a"), ("--older-than", "30d"), ("--older-than", "2002-01-01")])
def test_a_default_dataset_narrows_a_selector(cli, ids, selector):
    cli.ok("--dataset", "work", "forget", "--yes", *selector)
    assert (cli.texts("--dataset", "work"), cli.texts()) == (["New"], ["Home"])


def test_one_user_is_erased_with_of_user(cli, ids):
    cli.remember("Hers", "--user", "ana")
    assert cli.json("forget", "--of-user", "ana", "--yes")["records"] == 1
    assert left(cli) == 3
