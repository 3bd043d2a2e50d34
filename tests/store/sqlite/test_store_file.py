"""Where the file is, and what happens when it is the wrong one or cannot be written."""

import sqlite3
import sys
from contextlib import closing

import pytest

from reverie import Memory, ReverieError, StoreError


def run_sql(path, statement):
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(statement).fetchall()


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_the_environment_names_the_store_and_its_embedder(monkeypatch, path):
    monkeypatch.setenv("REVERIE_URL", str(path))
    monkeypatch.setenv("REVERIE_EMBEDDER", "hash")
    with Memory() as memory:
        saved = memory.remember("The attic is dry.")
    with Memory(path) as memory:
        assert (memory.get(saved.id).text, memory.stats().embedder) == ("The attic is dry.", "hash")


@pytest.mark.skipif(sys.platform != "linux", reason="XDG_DATA_HOME moves the data folder only on Linux")
def test_the_default_store_is_in_the_users_data_folder(monkeypatch, tmp_path):
    monkeypatch.delenv("REVERIE_URL")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "new"))
    monkeypatch.chdir(tmp_path)
    with Memory(embedder="hash") as memory:
        memory.remember("The attic is dry.")
    assert len(list((tmp_path / "new" / "reverie").glob("*.db"))) == 1


@pytest.mark.parametrize("name", ["with space.db", "what?mode=ro#1.db", "100%25.db", "記憶.db"])
def test_a_path_is_taken_literally_and_survives_a_change_of_folder(monkeypatch, path, name):
    monkeypatch.chdir(path.parent)
    with Memory(name, embedder="hash") as memory:
        monkeypatch.chdir(path.parent.parent)
        memory.remember("The attic is dry.")
    assert list(contents(path.parent)) == [name]
    with Memory(path.parent / name, read_only=True) as memory:
        assert memory.stats().records == 1


def test_an_empty_file_becomes_a_store_with_a_format_version(path, open_memory):
    path.touch()
    with open_memory() as memory:
        version = memory.stats().format
    assert run_sql(path, "SELECT max(version) FROM migrations") == [(version,)]
    assert run_sql(path, "PRAGMA integrity_check") == [("ok",)]


@pytest.mark.parametrize(
    "make",
    [
        lambda path: path.write_text("Shopping list: eggs, flour.\n" * 200),
        lambda path: path.write_text("x"),
        lambda path: run_sql(path, "CREATE TABLE recipes (name TEXT)"),
        lambda path: run_sql(path, "CREATE TABLE migrations (version INTEGER)"),
    ],
    ids=["text", "one byte", "another database", "another database with migrations"],
)
def test_a_file_that_is_not_a_store_is_refused_untouched(path, open_memory, make):
    make(path)
    before = contents(path.parent)
    with pytest.raises(StoreError, match=r"not a (Reverie )?store") as caught:
        open_memory()
    assert path.name in str(caught.value)
    assert contents(path.parent) == before


def test_a_newer_format_is_refused_untouched(path, open_memory):
    with open_memory() as memory:
        memory.remember("The attic is dry.")
    run_sql(path, "UPDATE migrations SET version = version + 1000")
    before = contents(path.parent)

    with pytest.raises(StoreError, match="newer"):
        open_memory()
    assert contents(path.parent) == before


def test_a_folder_is_not_a_store(path):
    with pytest.raises(ReverieError, match=r"folder|directory"):
        Memory(path.parent)


def test_a_read_only_handle_creates_no_file(path, open_memory):
    with pytest.raises(ReverieError, match=path.name):
        open_memory(read_only=True)
    assert contents(path.parent) == {}


def test_a_damaged_file_is_a_store_error(path, open_memory):
    with open_memory() as memory:
        memory.remember_many([f"Box {n}" for n in range(300)], kind="message")
    data = path.read_bytes()
    path.write_bytes(data[: len(data) // 2])
    with pytest.raises(StoreError):
        open_memory().recall("box")


# Root ignores permissions, so the child gives root up, after one full use has imported all that it will need.
IN_A_READ_ONLY_FOLDER = """
    import os, pathlib, tempfile
    with tempfile.TemporaryDirectory() as name:
        folder = pathlib.Path(name)
        with Memory(folder / "old.db", embedder="hash") as memory:
            memory.remember("The attic is dry.")
            memory.recall("attic")
        (folder / "old.db").chmod(0o444)
        folder.chmod(0o555)
        user = os.geteuid()
        os.seteuid(user or 65534)
        try:
            with Memory(folder / sys.argv[1], embedder="hash", read_only=sys.argv[2] == "recall") as memory:
                print(getattr(memory, sys.argv[2])("attic"))
        except StoreError as error:
            print("StoreError", error)
        finally:
            os.seteuid(user)
            folder.chmod(0o700)
        assert [file.name for file in folder.iterdir()] == ["old.db"]
"""


@pytest.mark.parametrize("name", ["new.db", "old.db", "below/new.db"])
def test_writing_in_a_read_only_folder_names_the_cause(children, name):
    output = children.run(IN_A_READ_ONLY_FOLDER, name, "remember").lower()
    assert output.startswith("storeerror")
    assert any(cause in output for cause in ("read-only", "permission", "writable"))


def test_a_store_in_a_read_only_folder_can_be_read(children):
    assert "The attic is dry." in children.run(IN_A_READ_ONLY_FOLDER, "old.db", "recall")


def test_a_full_disk_names_the_cause_writes_nothing_and_is_recovered_from(path, url, children, open_memory):
    code = """
        import resource
        with Memory(sys.argv[1], embedder="hash") as memory:
            memory.remember("Before", key="state")
            usual = resource.getrlimit(resource.RLIMIT_FSIZE)
            resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, usual[1]))
            try:
                memory.remember_many([f"Box {n}" for n in range(400)], key="state", metadata={"pad": "x" * 9_000})
            except StoreError as error:
                print(error)
            resource.setrlimit(resource.RLIMIT_FSIZE, usual)
            memory.remember("After", key="state")
    """
    message = children.run(code, url).replace(url, "")
    assert "full" in message or "space" in message
    with open_memory() as memory:
        assert [record.text for record in memory.list(status="all")] == ["Before", "After"]
    assert run_sql(path, "PRAGMA integrity_check") == [("ok",)]
