import pytest

READING = ["recall x", "get x", "list", "history x", "datasets", "tree", "stats", "access users", "access grants"]


@pytest.mark.parametrize("command", [*READING, "forget --scope /a --dry-run"])
def test_a_command_that_only_reads_does_not_create_the_named_store(cli, tmp_path, command):
    path = tmp_path / "mistyped" / "a.db"
    assert "does not exist" in cli.error("--url", path, *command.split())
    assert not path.parent.exists()
