"""With no URL, a git repository has a store of its own."""

import os
import shutil
import subprocess

import pytest

from reverie import Memory, StoreError
from reverie.cli import main

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")


def git(folder, *arguments):
    identity = ["-c", "user.name=Ana", "-c", "user.email=ana@example.com"]
    return subprocess.run(["git", "-C", folder, *identity, *arguments], check=True, capture_output=True).stdout


def repository(folder):
    (folder / "src").mkdir(parents=True)
    (folder / "src" / "notes.txt").write_text("The build takes a minute.")
    for command in ["init"], ["add", "."], ["commit", "-m", "Start"]:
        git(folder, *command)
    return folder


@pytest.fixture(autouse=True)
def home(monkeypatch, tmp_path):
    monkeypatch.delenv("REVERIE_URL")
    monkeypatch.setenv("REVERIE_EMBEDDER", "hash")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def visit(monkeypatch):
    """Open the default store from a folder, remember any texts there, and return all that it holds."""

    def visit(folder, *texts):
        monkeypatch.chdir(folder)
        with Memory() as memory:
            for text in texts:
                memory.remember(text, kind="message")
            return [record.text for record in memory.list()]

    return visit


def test_each_project_has_its_own_store_and_elsewhere_it_is_the_users(visit, tmp_path, home, capsys):
    shop, blog = repository(tmp_path / "shop"), repository(tmp_path / "shop" / "vendor" / "blog")
    repository(home)
    assert [visit(shop, "shop"), visit(blog, "blog"), visit(tmp_path, "mine")] == [["shop"], ["blog"], ["mine"]]
    assert [visit(home / "src"), visit(shop / "src")] == [["mine"], ["shop"]]
    assert main(["list"]) == 0
    assert "shop" in capsys.readouterr().out


def test_it_is_shared_by_worktrees_and_untouched_by_git(visit, tmp_path):
    shop = repository(tmp_path / "shop")
    git(shop, "worktree", "add", tmp_path / "fix")
    visit(tmp_path / "fix" / "src", "shop")
    assert git(shop, "status", "--porcelain", "--ignored") == b""
    git(shop, "clean", "-ffdx")
    git(tmp_path, "clone", shop, "copy")
    assert [visit(tmp_path / "copy"), visit(shop.rename(tmp_path / "moved"))] == [[], ["shop"]]
    with Memory() as memory:
        memory.ingest(".")
        assert [record.text for record in memory.list(kinds=["passage"])] == ["The build takes a minute."]


def test_a_project_without_git_has_its_own_store_and_keeps_it(visit, tmp_path):
    for marker in "shop/pyproject.toml", "blog/.hg/requires", "wiki/.git/config":
        (tmp_path / marker).parent.mkdir(parents=True)
        (tmp_path / marker).touch()
        name = marker.partition("/")[0]
        assert visit(tmp_path / name, name) == [name]
    assert [visit(tmp_path), visit(repository(tmp_path / "shop") / "src")] == [[], ["shop"]]


def test_a_link_in_its_place_is_not_followed(visit, tmp_path):
    shop = repository(tmp_path / "shop")
    (shop / ".git" / "reverie").symlink_to(shop / "src")
    with pytest.raises(StoreError, match="link"):
        visit(shop)


def test_a_worktree_whose_repository_is_out_of_reach_is_still_a_project(visit, tmp_path):
    (tmp_path / "mounted").mkdir()
    (tmp_path / "mounted" / ".git").write_text(f"gitdir: {tmp_path}/absent\n")
    assert [visit(tmp_path / "mounted", "project"), visit(tmp_path)] == [["project"], []]


@pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid() != 0, reason="needs root, to be two users")
def test_a_store_in_someone_elses_repository_is_not_used(visit, tmp_path):
    shop = repository(tmp_path / "shop")
    visit(shop, "planted")
    os.chown(shop / ".git", 65534, 65534)
    assert [visit(shop, "mine"), visit(tmp_path)] == [["mine"], []]
