"""Getting into the explorer: by the link of `reverie ui`, or by a key on a server."""

import signal

import httpx
from playwright.sync_api import expect

from reverie import ModelError
from reverie.server._explorer import SignInLink
from reverie.testing import HashEmbedder

CLI = "from reverie.cli import main; sys.exit(main(sys.argv[1:]))"


def test_ui_opens_with_no_model_and_its_link_works_once(memory, visit, children, tmp_path):
    memory.remember("The kiln is fired on Fridays.", dataset="pottery")
    options = "--url", tmp_path / "store.db", "--dataset", "pottery", "--embedder", "default", "--no-browser"
    child = children.start(CLI, "ui", *options, env={"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "no models")})
    link = child.stdout.readline().split()[-1]
    page = visit(link)
    expect(page.get_by_role("link", name="The kiln is fired on Fridays.")).to_be_visible()
    assert "code" not in page.url

    second = visit(link)
    expect(second.get_by_role("alert")).to_contain_text("has been used already")
    expect(second.get_by_text("reverie ui")).to_be_visible()
    tab = page.context.new_page()
    tab.goto(page.url.replace("search", "record") + "&id=gone")
    expect(tab.get_by_role("alert")).to_contain_text("It may have been forgotten")

    child.send_signal(signal.SIGINT)
    assert children.finish(child) == ""
    page.get_by_role("link", name="Runs").click()
    expect(page.get_by_role("alert")).to_contain_text("still running")


def test_a_search_that_had_to_do_without_its_model_says_so(memory, explore, monkeypatch):
    def broken(*_, **__):
        raise ModelError("the model is missing")

    memory.remember("The kiln is fired on Fridays.")
    monkeypatch.setattr(HashEmbedder, "embed", broken)
    page = explore("search?q=kiln")
    expect(page.get_by_role("link", name="The kiln is fired on Fridays.")).to_be_visible()
    expect(page.get_by_role("log")).to_contain_text("keyword")


def test_a_key_holder_sees_only_their_own_until_the_key_is_revoked(memory, serve, visit):
    memory.view(user="ana").remember("The kiln code is Quillfen.")
    memory.view(user="ana").remember("Lunch is at noon.", dataset="team")
    memory.view(user="ana").access.grant("ben", "team", "read")
    key = memory.access.keys.create("ben")
    page = visit(serve() + "/#/records", color_scheme="dark")
    for given in "wrong", key:
        page.get_by_label("API key").fill(given)
        page.keyboard.press("Enter")
        if given == "wrong":
            expect(page.get_by_role("alert")).to_contain_text("not known")
    expect(page.locator("a.stored")).to_have_text(["Lunch is at noon."])
    expect(page.get_by_role("combobox", name="Dataset")).to_have_text("ana/team")

    page.get_by_role("button", name="Switch between light and dark").click()
    page.reload()
    expect(page.locator("html")).to_have_css("color-scheme", "light")
    expect(page.locator("a.stored")).to_have_count(1)
    memory.access.keys.revoke(key)
    page.get_by_role("link", name="Runs").click()
    expect(page.get_by_label("API key")).to_be_visible()


def test_only_the_right_code_gives_a_key_and_only_the_pages_files_are_served(serve):
    link = SignInLink("admin")
    with httpx.Client(base_url=(url := serve(link.settings())), trust_env=False) as client:
        code = link.address(url).rpartition("=")[2]
        assert client.post("/v1/datasets", json={}, headers={"Authorization": f"Bearer {code}"}).status_code == 401
        bodies = [{"code": "Łódź"}, {"code": ""}, {"code": None}, [], {"code": "x" * 2_000}, *[{"code": code}] * 2]
        statuses = [client.post("/ui/sign-in", json=body).status_code for body in bodies]
        assert statuses == [401, 401, 400, 400, 413, 200, 401]
        assert client.get("/ui/..%2Fpage.py").status_code == 404
        assert "default-src 'none'" in client.get("/").headers["Content-Security-Policy"]


def test_the_demo_serves_a_scratch_store_and_removes_it(children, tmp_path):
    child = children.start(CLI, "demo", "--ui", "--no-browser", "--embedder", "hash", env={"TMPDIR": str(tmp_path)})
    link = child.stdout.readline().split()[-1]
    with httpx.Client(base_url=link.partition("#")[0], trust_env=False) as client:
        key = client.post("/ui/sign-in", json={"code": link.rpartition("=")[2]}).json()["key"]
        waiting = client.post("/v1/runs/waiting", json={}, headers={"Authorization": f"Bearer {key}"}).json()
    assert [pending["kind"] for pending in waiting] == ["step", "approval"]
    assert list(tmp_path.glob("reverie-demo-*"))
    child.terminate()
    children.finish(child)
    assert not list(tmp_path.glob("reverie-demo-*"))
