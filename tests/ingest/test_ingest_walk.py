import gzip
import os
from pathlib import Path

import pytest

from reverie import Memory


@pytest.fixture
def walk(tmp_path):
    with Memory(tmp_path / "repo" / "store.db", embedder="hash") as memory:

        def walk(folder, **options):
            files = memory.ingest(tmp_path / folder, **options).files
            return {os.path.relpath(file.source, tmp_path / folder): file.reason or file.outcome for file in files}

        yield walk


def make(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text or "Some words.")


def test_gitignore_files_nest_negate_and_reach_down_from_the_repository_root(walk, tmp_path):
    rules = {
        ".gitignore": "*.txt",
        "repo/.gitignore": "*.log\n/docs/build/\n!\ndocs/gen/**\n!docs/gen/keep.txt",
        "repo/docs/sub/.gitignore": "\ufeff!keep.log\r\n",
    }
    names = ["a.txt", "a.log", "build/b.txt", "gen/keep.txt", "gen/x.txt", "sub/keep.log", "sub/x.log"]
    make(tmp_path, rules | {"repo/.git/HEAD": ""} | {f"repo/docs/{name}": "" for name in names})
    assert list(walk("repo/docs").items()) == [
        ("a.log", "ignored"),
        ("a.txt", "added"),
        ("build", "ignored"),
        ("gen/keep.txt", "added"),
        ("gen/x.txt", "ignored"),
        ("sub/.gitignore", "hidden"),
        ("sub/keep.log", "added"),
        ("sub/x.log", "ignored"),
    ]


def test_links_pipes_binaries_and_the_store_are_skipped(walk, tmp_path):
    make(tmp_path, {"outside.txt": "", "repo/a.txt": ""})
    repo = tmp_path / "repo"
    for name, target in {"out.txt": "../outside.txt", "loop": ".", "self": "self"}.items():
        (repo / name).symlink_to(target)
    os.mkfifo(repo / "pipe.txt")
    (repo / "blob.txt").write_bytes(bytes(range(256)) * 8)
    found = walk("repo")
    assert {found.pop(name) for name in list(found) if name.startswith("store.db")} == {"store"}
    links = dict.fromkeys(["loop", "out.txt", "self"], "link")
    assert found == {"a.txt": "added", "blob.txt": "binary", "pipe.txt": "special", **links}


def test_exports_and_backups_are_not_read(walk, tmp_path):
    make(folder := tmp_path / "in", {"a.jsonl": '{"type": "header", "format": "ours"}'})
    with Memory(tmp_path / "other.db", embedder="hash") as other:
        other.remember("Ines has asthma.", private=True)
        other.export(export := folder / "b.jsonl")
        other.backup(folder / "e.bak")
    (folder / "c.gz").write_bytes(gzip.compress(export.read_bytes()))
    (folder / "d.txt").write_text(export.read_text(), encoding="utf-16")
    exports = dict.fromkeys(["b.jsonl", "c.gz", "d.txt"], "export")
    assert walk("in") == {"a.jsonl": "added", "e.bak": "unsupported", **exports}
    assert walk("in/b.jsonl") == {".": "export"}


def test_strange_names_stay_text_and_are_not_taken_for_deleted(walk, tmp_path):
    make(tmp_path / "in", {"red\x1b[31m\n.txt": "", os.fsdecode(b"caf\xe9.txt"): ""})
    assert walk("in") == {r"caf\udce9.txt": "added", r"red\x1b[31m\n.txt": "added"}
    assert set(walk("in", prune=True).values()) == {"unchanged"}


def test_an_unreadable_folder_is_reported_and_nothing_in_it_is_pruned(walk, tmp_path, monkeypatch):
    make(tmp_path / "in", {"a/one.txt": "", "b.txt": ""})
    walk("in")
    listing = Path.iterdir

    def denied(path):  # Permissions do not bind root, who may be running the tests.
        if path.name == "a":
            raise PermissionError(13, "Permission denied")
        return listing(path)

    monkeypatch.setattr(Path, "iterdir", denied)
    assert walk("in", prune=True) == {"a": "unreadable", "b.txt": "unchanged"}
