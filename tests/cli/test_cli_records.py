import pytest

from reverie import Memory
from reverie.testing import HashEmbedder


def test_what_is_remembered_is_recalled_with_its_source_and_id(cli):
    id = cli.remember("The spare key is with Marta.", "--source", "office wiki")
    cli.remember("Visitors park on level two.")
    text, details, _ = cli.ok("recall", "Who has the spare key?", "-n", 1).splitlines()
    assert text == " 1. The spare key is with Marta."
    assert "office wiki" in details
    assert id in details


def test_every_detail_reaches_the_record(cli):
    id = cli.remember(
        *("Use queues.", "--scope", "/infra", "--kind", "decision", "--at", "2020-01-02", "--expires", "2999-01-01"),
        *("--origin", "agent", "--confidence", 0.5, "--importance", 0, "--category", "a", "--category", "b"),
        *("--metadata", '{"n": 1}', "--speaker", "Ana", "--thread", "t", "--title", "T", "--key", "k"),
        *("--verified", "--private", "--pinned"),
    )
    expected = {
        **{"scope": "/infra", "kind": "decision", "at": "2020-01-02T00:00:00+00:00", "origin": "agent"},
        **{"expires": "2999-01-01T00:00:00+00:00", "confidence": 0.5, "importance": 0, "categories": ["a", "b"]},
        **{"metadata": {"n": 1}, "speaker": "Ana", "thread": "t", "title": "T", "key": "k"},
        **{"verified": True, "private": True, "pinned": True},
    }
    assert expected.items() <= cli.json("get", id).items()
    assert "Use queues." in cli.ok("get", "--key", "k", "--scope", "/infra")


def test_an_update_changes_only_what_is_given(cli):
    old = cli.remember("Standup is at 9.", "--pinned", "--verified", "--category", "team")
    new = cli.json("update", old, "--unpinned", "--no-categories")["id"]
    record = cli.json("get", new)
    assert [record[name] for name in ("text", "pinned", "verified", "categories")] == [
        *("Standup is at 9.", False, True, [])
    ]


def test_a_replaced_version_is_in_the_history_and_can_be_restored(cli):
    old = cli.remember("Standup is at 9.", "--key", "standup", "--at", "2020-01-01")
    assert "was: Standup is at 9." in cli.ok("remember", "Standup is at 10.", "--key", "standup")
    assert [version["status"] for version in cli.json("history", old)] == ["superseded", "current"]
    assert "superseded" in cli.ok("history", old)
    assert [match["id"] for match in cli.json("recall", "standup", "--as-of", "2020-06-01")["matches"]] == [old]
    cli.ok("restore", old)
    assert cli.texts() == ["Standup is at 9."]


@pytest.mark.parametrize(
    "filter",
    [
        ("--scope", "/a"),
        ("--kind", "lesson"),
        ("--category", "x"),
        ("--where", '{"n": {"$gt": 1}}'),
        ("--before", "2021-01-01"),
    ],
)
def test_filters_narrow_recall_and_list(cli, filter):
    details = "--scope", "/a", "--kind", "lesson", "--category", "x", "--metadata", '{"n": 2}', "--at", "2020-01-01"
    id = cli.remember("Kiln one", *details)
    cli.remember("Kiln two")
    assert [match["id"] for match in cli.json("recall", "kiln", *filter)["matches"]] == [id]
    assert cli.texts(*filter) == ["Kiln one"]


def test_session_notes_are_seen_only_by_naming_the_session(cli):
    cli.json("--dataset", "work", "remember", "Ticket 7 is open.", "--session", "s")
    assert cli.texts() == []
    assert cli.texts("--session", "s") == ["Ticket 7 is open."]
    assert "Ticket 7" in cli.ok("recall", "ticket", "--session", "s")


def test_shared_options_work_before_and_after_the_verb(cli, store, tmp_path):
    shared = "--url", tmp_path / "other.db", "--dataset", "work", "--user", "ana", "--embedder", "hash", "--json"
    cli.ok(*shared, "remember", "One")
    cli.ok("remember", "Two", *shared)
    assert cli.ok(*shared, "list") == cli.ok("list", *shared)
    assert [(r["dataset"], r["author"]) for r in cli.json("list", *shared)] == [("work", "ana")] * 2
    assert not store.exists()


def test_two_different_stores_are_refused(cli, tmp_path):
    assert "twice" in cli.error("--url", tmp_path / "a.db", "list", "--url", tmp_path / "b.db", status=2)


def test_recall_ranks_several_datasets_and_other_verbs_take_one(cli):
    cli.remember("Gate north", "--dataset", "north")
    cli.remember("Gate south", "--dataset", "south")
    both = "--dataset", "north", "--dataset", "south"
    assert len(cli.json("recall", "gate", *both)["matches"]) == 2
    assert "one --dataset" in cli.error("remember", "Gate", *both, status=2)


@pytest.mark.parametrize("verb", [("recall", "x"), ("list",), ("tree",), ("stats",), ("get", "--key", "k")])
def test_a_mistyped_dataset_is_an_error_with_near_names(cli, verb):
    cli.remember("Invoices go out monthly.", "--dataset", "billing")
    assert "billing" in cli.error(*verb, "--dataset", "biling")
    assert "billing" in cli.error("--dataset", "biling", *verb, "--json")


def test_an_empty_result_is_a_success_with_nothing_on_standard_output(cli):
    for verb in ("recall", "anything"), ("list",), ("datasets",):
        result = cli(*verb)
        assert (result.status, result.out) == (0, "")
        assert result.err.startswith("note: ")


def test_overviews_count_what_is_stored(cli):
    cli.remember("One", "--scope", "/infra/db")
    cli.remember("Two", "--dataset", "other")
    assert {(one["name"], one["records"]) for one in cli.json("datasets")} == {("main", 1), ("other", 1)}
    assert "other" in cli.ok("datasets")
    assert "db (1)" in cli.ok("tree")
    assert (cli.json("stats")["records"], cli.json("stats", "--dataset", "other")["records"]) == (2, 1)
    assert "fact 2" in cli.ok("stats")


def test_upkeep_leaves_records_in_place(cli):
    cli.remember("One")
    assert cli.json("flush") == {"records": 0}
    assert cli.ok("compact").startswith("compacted")
    assert cli.texts() == ["One"]


def test_reembed_moves_a_store_to_another_model(cli, store):
    with Memory(store, embedder=HashEmbedder(name="other")) as memory:
        memory.remember("The kiln fires at dawn.")
    assert "reembed" in cli.error("recall", "kiln")
    assert cli.json("reembed", "hash") == {"records": 1, "embedder": HashEmbedder().name}
    assert "dawn" in cli.ok("recall", "kiln", "--method", "vectors")


def test_read_only_refuses_a_write(cli):
    cli.remember("One")
    assert "read-only" in cli.error("remember", "Two", "--read-only")


@pytest.mark.reads_chats
def test_the_demo_runs_on_a_scratch_store(cli, store):
    *_, chat, erasure = cli.json("demo")
    profile = "\n".join(chat["steps"][2]["result"])
    assert [word in profile for word in ("peanut", "metric", "Denver", "Chicago", "Lisbon")] == [True] * 3 + [False] * 2
    assert [step["result"] for step in erasure["steps"]] == [["added"], ["found"], ["records erased: 1"], ["not found"]]
    assert "replaced: We use PostgreSQL" in cli.ok("demo")
    assert not store.exists()


def test_a_title_is_not_shown_twice(cli):
    cli.remember("Kiln\nIt fires at noon.", "--title", "Kiln")
    cli.remember("It spins all day.", "--title", "Wheel")
    listed = cli.ok("list")
    assert listed.count("Kiln") == 1
    assert "Wheel: It spins" in listed
