"""An unset shell variable never widens an erasure or a view."""


def test_a_blank_option_is_refused(cli):
    cli.remember("The van is blue.")
    cli.ok("access", "grant", "ana", "main", "read")
    selectors = "--key", "--scope", "--source", "--category", "--of-user", "--older-than", "--user"
    for arguments in [
        *(("forget", "--yes", "--dataset", "main", option, "") for option in selectors),
        ("forget", "--yes", "--dataset", "main", ""),
        ("forget", "--yes", "--scope", "/", "--session", ""),
        ("--dataset", "", "forget", "--yes", "--scope", "/"),
        ("--user", "", "list"),
        ("export", "--dataset", ""),
        ("jobs", "cancel", ""),
        ("access", "revoke", "ana", "main", ""),
    ]:
        result = cli(*arguments)
        assert (result.status != 0, result.out) == (True, ""), arguments
    assert cli.texts("--user", "ana", "--dataset", "admin/main") == ["The van is blue."]
