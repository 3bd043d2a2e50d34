FACT, QUESTION = "Marta has the spare key.", "Does Zoltan have the spare key?"


def test_recall_shows_confidence_gaps_reasons_and_context(cli):
    cli.remember(FACT)
    shown = cli.ok("recall", QUESTION, "--depth", "deep", "--lens", "planner", "--reranker", "off", "--explain")
    assert all(part in shown for part in ("why: ", "confidence 0.", "nothing supports: Zoltan"))
    assert cli.json("recall", QUESTION)["gaps"] == ["Zoltan"]
    context = cli.ok("recall", QUESTION, "--context", "--max-tokens", 200)
    assert f"> {FACT}" in context
    assert cli.json("recall", QUESTION, "--context")["context"] == context.rstrip()
    cli.error("recall", QUESTION, "--max-tokens", 200, status=2)


def test_votes_are_cast_and_cleared(cli):
    id = cli.remember(FACT)
    for flags, votes in ([], 1), (["--clear"], 0), (["--unhelpful"], -1):
        cli.ok("feedback", id, *flags)
        assert cli.json("get", id)["feedback"] == votes


def test_diagnose_names_the_stage(cli, tmp_path):
    cli.remember(FACT, "--scope", "/office")
    (tmp_path / "prompt").write_text("Be brief.")
    command = "diagnose", QUESTION, "--expect", FACT
    assert "other_scope" in cli.ok(*command, "--scope", "/home")
    assert cli.json(*command, "--context-file", tmp_path / "prompt")["stage"] == "not_in_prompt"
