"""Who can read a file changes only when an ingest says so, and then for its history too."""

import io

import pytest

from reverie import Memory

PAY = "Ines earns 5,200 a month, Olaf earns 4,100 a month, and both are paid on the last Friday.\n"
TEAM = "ana/team"


@pytest.fixture
def team(memory):
    ana = memory.view(user="ana", dataset="team")
    ana.remember("The office opens at eight.")
    for user, right in ("ben", "read"), ("ben", "write"), ("cy", "read"):
        ana.access.grant(user, "team", right)
    return ana, memory.view(user="ben", dataset=TEAM), memory.view(user="cy", dataset=TEAM)


@pytest.fixture
def pay(tmp_path):
    (tmp_path / "lunch.txt").write_text("Lunch is at noon.")
    (path := tmp_path / "pay.txt").write_text(PAY)
    return path


def salaries(memory, status="all"):
    return [record.text for record in memory.list(status=status) if "earns" in record.text]


def test_privacy_lasts_through_edits_renames_copies_and_deletion_until_it_is_lifted(team, pay):
    ana, _, cy = team
    ana.ingest(pay, private=True)
    renamed, raised = pay.with_name("wages.txt"), PAY.replace("5,200", "5,400")
    for change in [
        lambda: None,
        lambda: pay.write_text(raised),
        lambda: pay.rename(renamed),
        lambda: renamed.unlink(),
        lambda: renamed.write_text(raised + "So is Pia."),
    ]:
        change()
        ana.ingest(pay.parent)
        assert (salaries(cy), len(salaries(ana, "current"))) == ([], int(pay.exists() or renamed.exists()))
    pay.write_text(renamed.read_text())
    ana.ingest(pay.parent)
    assert salaries(cy) == []
    ana.ingest(renamed, private=False)
    assert salaries(cy) == [renamed.read_text()]
    assert any("Lunch" in record.text for record in cy.list())


def test_a_private_file_that_is_saved_under_another_name_with_an_edit_stays_private(team, pay):
    ana, _, cy = team
    ana.ingest(pay, private=True)
    (saved := pay.with_name("wages.txt")).write_text(PAY.replace("Friday", "Monday"))
    pay.unlink()
    ana.ingest(saved)
    assert salaries(cy) == []


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def test_a_private_file_that_is_saved_in_another_folder_with_an_edit_stays_private(team, pay):
    ana, _, cy = team
    ana.ingest(pay, private=True)
    write(pay.parent / "old" / "wages.txt", PAY.replace("Friday", "Monday"))
    pay.unlink()
    ana.ingest(pay.parent)
    assert (salaries(cy), len(salaries(ana, "current"))) == ([], 1)


def test_a_private_folders_new_files_are_private_until_it_is_shared(team, tmp_path):
    ana, _, cy = team
    first = write((hr := tmp_path / "hr") / "2030" / "ines.txt", "Ines earns 5,200.")
    ana.ingest(hr, private=True)
    ana.ingest(write(first, "Ines earns 5,400."))
    write(hr / "olaf.txt", "Olaf earns a little less.")
    write(tmp_path / "lunch.txt", "Lunch is at noon.")
    ana.ingest(tmp_path)
    ana.ingest(write(hr / "2031" / "pia.txt", "What Pia earns is under review."))
    write((hr := hr.rename(tmp_path / "people")) / "rui.txt", "Rui earns by the hour.")
    ana.ingest(hr)
    assert (salaries(cy), len(salaries(ana, "current")), len(list(cy.list()))) == ([], 4, 2)
    (hr / "rui.txt").unlink()
    ana.ingest(hr, private=False)
    write(hr / "sam.txt", "Nobody knows whether Sam earns anything.")
    ana.ingest(hr)
    assert len(salaries(cy)) == 4


def test_a_scoped_folders_new_files_take_its_scope_and_its_neighbours_do_not(memory, tmp_path):
    first = write(tmp_path / "hr" / "ines.txt", "Ines")
    write(tmp_path / "hr" / "olaf.txt", "Olaf")
    memory.ingest(first.parent, scope="hr")
    memory.ingest(tmp_path)
    first.rename(tmp_path / "ines.txt")
    for name, text in {"hr/new/pia.txt": "Pia", "lunch.txt": "Lunch"}.items():
        write(tmp_path / name, text)
        memory.ingest(tmp_path)
    assert {one.text: one.scope for one in memory.list()} == {"Ines": "/hr", "Olaf": "/hr", "Pia": "/hr", "Lunch": "/"}


@pytest.mark.parametrize("options", [{"private": True}, {"scope": "/hr"}])
def test_a_file_that_was_named_decides_nothing_for_its_neighbours(team, pay, options):
    ana, _, cy = team
    ana.ingest(pay, **options)
    ana.ingest(pay.parent)
    assert [record.scope for record in cy.list() if "Lunch" in record.text] == ["/"]


def test_a_loaded_folder_of_private_files_stays_private(pay):
    with Memory(":memory:", embedder="hash") as first, Memory(":memory:", embedder="hash") as second:
        first.ingest(pay.parent, private=True)
        first.export(exported := io.StringIO())
        second.load(io.StringIO(exported.getvalue()))
        second.ingest(pay.parent)
        write(pay.with_name("rui.txt"), "Rui is hired.")
        second.ingest(pay.parent)
        assert [record.private for record in second.list()] == [True] * 3


def test_another_users_ingest_passes_over_a_private_file_by_any_name(team, pay):
    ana, ben, cy = team
    ana.ingest(pay, private=True)
    wages = pay.with_name("wages.txt")
    for change in lambda: None, lambda: pay.rename(wages), lambda: wages.write_text(PAY.replace("5,200", "5,400")):
        change()
        assert [file.reason for file in ben.ingest(pay.parent).files] == [None, "private"]
        assert (salaries(ben), salaries(cy), len(salaries(ana, "current"))) == ([], [], 1)


def test_another_user_follows_a_renamed_folder_and_passes_over_its_private_file(team, pay):
    ana, ben, cy = team
    ana.ingest(pay, private=True)
    ana.ingest(pay.parent)
    report = ben.ingest(pay.parent.rename(f"{pay.parent}-renamed"))
    assert ([file.outcome for file in report.files], salaries(cy)) == (["moved", "skipped"], [])


def test_making_a_file_private_covers_earlier_versions_whoever_ingested_them(team, pay, memory):
    ana, ben, cy = team
    for user, amount in (ana, "5,000"), (ben, "5,100"), (ana, "5,200"):
        pay.write_text(PAY.replace("5,200", amount))
        user.ingest(pay.parent)
    [current] = [record.id for record in ana.list() if "earns" in record.text]
    assert ana.ingest(pay, private=True).files[0].outcome == "updated"
    assert (salaries(ben), salaries(cy), len(salaries(ana)), ana.get(current).status) == ([], [], 3, "current")
    ana.ingest(pay, private=False)
    assert salaries(cy) == [PAY.strip()]
    assert memory.doctor().ok


def test_a_passage_that_was_made_private_is_not_shared_again(team, tmp_path):
    ana, ben, cy = team
    (path := tmp_path / "notes.md").write_text(f"## Pay\n\n{PAY}\n## Lunch\n\nAt noon.\n")
    ana.ingest(path)
    ana.update(ana.recall("Ines earns")[0].id, private=True)
    for user, old, new in (ben, "noon", "one"), (ana, "one", "two"), (ana, "5,200", "5,400"):
        path.write_text(path.read_text().replace(old, new))
        user.ingest(path)
        assert (salaries(cy), len(salaries(ana, "current"))) == ([], 1)


def test_streams_and_conversations_stay_private(team):
    ana, _, cy = team
    chat = [{"role": "user", "content": "Ines earns more now."}, {"role": "user", "content": "Olaf earns less."}]
    for number, options in enumerate([{"private": True}, {}], 1):
        ana.ingest(io.StringIO(PAY * number), name="pay.txt", **options)
        ana.ingest(io.StringIO(PAY * number), source="payroll", **options)
        ana.ingest(chat[:number], thread="raise", **options)
    assert (salaries(cy), len(salaries(ana, "current"))) == ([], 5)


def test_a_plain_ingest_keeps_the_scope_and_the_details_that_a_file_was_given(memory, pay):
    memory.ingest(pay, scope="/hr", categories=["pay"], metadata={"owner": "ines"}, pinned=True)
    pay.rename(renamed := pay.with_name("wages.txt"))
    renamed.write_text(PAY.replace("5,200", "5,400"))
    memory.ingest(pay.parent)
    [record] = memory.list(scope="/hr")
    assert ("5,400" in record.text, record.categories, record.metadata["owner"], record.pinned) == (
        True,
        ["pay"],
        "ines",
        True,
    )


def test_each_views_copy_is_updated_in_its_own_scope(memory, pay):
    views = [memory.view(scope=f"/customers/{name}") for name in ("acme", "globex")]
    for view in views:
        view.ingest(pay)
    pay.write_text(raised := PAY.replace("5,200", "5,400"))
    memory.ingest(pay)
    assert [salaries(view, "current") for view in views] == [[raised.strip()]] * 2


def test_a_new_scope_takes_earlier_versions_from_the_old_readers_and_gives_them_to_no_new_ones(memory, pay):
    memory.ingest(pay, scope="/public")
    pay.write_text(raised := PAY.replace("5,200", "5,400"))
    memory.ingest(pay, scope="/hr")
    seen = [salaries(memory.view(scope=scope)) for scope in ("/public", "/hr")]
    assert (seen, len(salaries(memory))) == ([[], [raised.strip()]], 2)
