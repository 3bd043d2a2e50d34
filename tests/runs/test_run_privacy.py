"""What others can read of a run: no credential, and no copy of a record that is hidden from them or erased."""

import io
import json
from itertools import cycle
from pathlib import Path

import httpx
import pytest

from reverie import Conflict, Memory, PermissionDenied, ReverieWarning
from reverie.testing import HashEmbedder

TOKEN, PASSWORD = "v8Kq21zLp90xW", "Larch7-gate"
DIARY = "My cardiologist in Zwolle found an arrhythmia.\nI take flecainide twice a day."
WORDS = ("Zwolle", "zwolle", "flecainide", "ward-nine")
TEAM = "ana/team"


def exported(handle):
    handle.export(file := io.StringIO())
    return file.getvalue()


def all_that_is_shown(reader):
    runs = reader.runs
    infos = runs.list(dataset=TEAM)
    shown = [infos, runs.waiting(dataset=TEAM), [runs.checkpoints(one.id, dataset=TEAM) for one in infos]]
    return repr([shown, list(reader.list(dataset=TEAM))]) + exported(reader)


def bytes_of(url):
    """Empty for PostgreSQL, which promises nothing of its files."""
    files = [] if "://" in url else Path(url).parent.glob("store.db*")
    return b"".join(file.read_bytes() for file in files).decode("latin-1")


def log_in(handle, calls, **options):
    with handle.run("t", dataset=TEAM, **options) as run:
        token = run.step("fetch_token", lambda: calls.append("fetch") or TOKEN)
        greeting = run.step("log in", lambda password: f"Welcome, ana/{password}", password=PASSWORD)
        run.state["session"] = [token]
        run.approval("go", {"with": token})
        run.finish(greeting)
    return run.status, token, greeting


def test_a_runs_user_gets_its_credentials_back_and_no_one_else_does(memory, ana, ben):
    calls = []
    log_in(ana, calls)
    assert ana.runs.get("t", dataset=TEAM).state == {"session": [TOKEN]}
    assert TOKEN in exported(ana)
    for reader in (ben, memory):
        shown = all_that_is_shown(reader)
        assert ("Welcome, ana/[REDACTED" in shown, TOKEN in shown, PASSWORD in shown) == (True, False, False)
        with pytest.raises(PermissionDenied, match="they must resume it"):
            log_in(reader, calls)
    ben.runs.approve("t", "go", dataset=TEAM)
    assert (log_in(ana, calls), calls) == (("succeeded", TOKEN, f"Welcome, ana/{PASSWORD}"), ["fetch"])
    with ben.run("t", dataset=TEAM) as run:
        assert run.step("fetch_token", lambda: TOKEN).startswith("[REDACTED")
    assert not [secret for secret in (TOKEN, PASSWORD) if secret in all_that_is_shown(ben)]


@pytest.mark.parametrize("back_end", ["sqlite"])
def test_others_do_not_get_the_headers_of_a_steps_error(ana, ben):
    def fetch():
        headers = {"Set-Cookie": f"sid={TOKEN}", "X-Api-Key": PASSWORD}
        httpx.Response(400, headers=headers, request=httpx.Request("GET", "https://shop.test")).raise_for_status()

    with ana.run("t", dataset=TEAM) as run, pytest.raises(httpx.HTTPStatusError):
        run.step("fetch", fetch)
    assert [secret in exported(reader) for reader in (ana, ben) for secret in (TOKEN, PASSWORD)] == [1, 1, 0, 0]


def test_a_moved_run_resumes_only_if_its_export_was_exact(memory, ana, new_url, clock):
    calls = []
    log_in(ana, calls)
    ana.runs.approve("t", "go", dataset=TEAM)
    with Memory(new_url(), embedder=HashEmbedder(), clock=clock) as target:
        target.load(io.StringIO(exported(memory)))
        with pytest.raises(Conflict, match="left out a credential"):
            log_in(target.view(user="ana"), calls)
    with Memory(new_url(), embedder=HashEmbedder(), clock=clock) as target:
        target.load(io.StringIO(exported(ana)))
        assert (log_in(target.view(user="ana"), calls)[:2], calls) == (("succeeded", TOKEN), ["fetch"])


def test_others_threads_and_chats_are_redacted_in_an_export(memory, ana, ben):
    ana.checkpoints.put("thread", {"api_key": TOKEN}, dataset="team")
    ana.session("chat").add([{"role": "user", "content": f"My password is {PASSWORD}"}])
    assert [secret in exported(ana) for secret in (TOKEN, PASSWORD)] == [True, True]
    assert not [secret for secret in (TOKEN, PASSWORD) if secret in exported(ben) + exported(memory)]


def test_a_handoff_passes_credentials_to_the_user_it_names_and_private_records_to_no_one(memory, ana, ben):
    ana.remember(DIARY, private=True)
    with ana.run("t", dataset=TEAM) as run:
        run.step("fetch_token", lambda: TOKEN)
        run.state.update(token=TOKEN, why=ana.recall("cardiologist")[0].text, order=7)
        run.handoff("ben", status=f"Note: {run.state['why']}")

    def ship():
        with ben.run("t", dataset=TEAM) as run:
            assert (run.state, run.received.status) == ({"token": TOKEN, "why": "[HIDDEN]", "order": 7}, "[HIDDEN]")
            run.state["order"] += 1
            run.step("ship", int)

    for _ in range(2):
        with pytest.warns(ReverieWarning, match="handed off with"):
            ship()
    ana.runs.prune("t", dataset=TEAM)
    assert ben.runs.get("t", dataset=TEAM).state == {"token": TOKEN, "why": "[HIDDEN]", "order": 8}
    assert TOKEN not in all_that_is_shown(memory)


COPIES = {
    "record": lambda ana, id: ana.get(id),
    "found": lambda ana, id: {"all": [ana.recall("cardiologist", datasets=[ana.get(id).dataset])]},
    "context": lambda ana, id: ana.recall("cardiologist", datasets=[ana.get(id).dataset]).context(),
    "text": lambda ana, id: f"She wrote: {ana.get(id).text.upper()!r}",
    "sentence": lambda ana, id: dict.fromkeys(ana.get(id).text.splitlines(), 1),
}


@pytest.mark.parametrize(
    ("copy", "dataset", "back_end"), list(zip(COPIES, cycle(["team", "main"]), cycle(["sqlite", "http", "postgres"])))
)
def test_a_copy_has_its_records_privacy_and_goes_with_it(url, memory, ana, ben, copy, dataset):
    record, paid = ana.remember(DIARY, private=True, dataset=dataset, metadata={"room": "ward-nine"}), []

    def work(id):
        with ana.run(id, goal="Book a cardiologist", dataset=TEAM) as run:
            got = run.step("look", lambda: COPIES[copy](ana, record.id))
            run.step("pay", lambda note: paid.append(id), got)
            run.state["seen"] = got
            run.approval("go", {"note": got})
            run.finish(json.dumps(got)[:900] if copy == "text" else None)

    work("done")
    ben.runs.reject("done", "go", "Not this week.", dataset=TEAM)
    work("done")
    work("waiting")
    assert "zwolle" in repr(ana.runs.get("waiting", dataset=TEAM).state).lower()
    assert not [word for word in WORDS if word in all_that_is_shown(ben).lower()]

    ana.forget(record.id)
    assert not [word for word in WORDS if word in (all_that_is_shown(ana) + bytes_of(url)).lower()]
    with pytest.raises(Conflict, match="was forgotten"):
        work("waiting")
    assert (paid, ana.runs.waiting(), ana.runs.get("done", dataset=TEAM).status) == (["done", "waiting"], [], "failed")


def test_a_copy_follows_its_record_whatever_becomes_of_it(memory, ana, ben):
    shared, own = ana.remember("The kiln reaches 1200 degrees.", dataset="team"), ana.remember(DIARY)
    with ana.run("t", dataset=TEAM) as run:
        run.step("look", lambda: [ana.get(shared.id).text, ana.get(own.id).text, "Unrelated, and kept."])
        run.finish()

    def result(reader):
        return reader.runs.get("t", dataset=TEAM).steps[0].result

    assert result(ben) == ["The kiln reaches 1200 degrees.", "[HIDDEN]", "Unrelated, and kept."]
    ana.update(shared.id, private=True)
    assert result(ben) == ["[HIDDEN]", "[HIDDEN]", "Unrelated, and kept."]
    ana.forget(dataset="main")
    assert result(ana) == ["The kiln reaches 1200 degrees.", "[FORGOTTEN]", "Unrelated, and kept."]


@pytest.mark.parametrize(("text", "back_end"), [(DIARY, "http"), ("Paris", "sqlite")])
def test_erasing_a_record_leaves_alone_the_run_of_a_user_who_never_read_it(ana, ben, text):
    record = ana.remember(text, private=True)
    with ben.run("t") as run:
        run.step("look", lambda: text)
        run.approval("go")
    ana.forget(record.id)
    assert (ben.runs.get("t").status, ben.runs.get("t").steps[0].result) == ("waiting", text)


@pytest.mark.parametrize("back_end", ["sqlite"])
def test_a_copy_is_of_the_record_that_the_run_read_whoever_read_it(memory, ana):
    ids = {name: ana.remember("The customer is on the annual plan.", dataset=name).id for name in ("acme", "zeta")}
    for name, id in ids.items():
        with memory.run("t", dataset=name) as run:
            run.step("look", lambda id=id: ana.get(id).text)
            run.approval("go")
        memory.get(id)
    ana.forget(dataset="acme")
    assert [memory.runs.get("t", dataset=name).status for name in ids] == ["stopped", "waiting"]


@pytest.mark.parametrize("back_end", ["sqlite"])
def test_others_get_no_short_password_from_an_error(ana, ben):
    def log_in(password):
        raise ValueError(f"ana:{password} is wrong for fig42x")

    with pytest.raises(ValueError, match="fig42 is"), ana.run("t", dataset=TEAM) as run:
        run.step("log in", log_in, "fig42")
    assert ben.runs.get("t", dataset=TEAM).reason == "ValueError: ana:[REDACTED:password] is wrong for fig42x"
    assert "fig42 " not in all_that_is_shown(ben)


@pytest.mark.parametrize("verified", [False, True])
@pytest.mark.parametrize("back_end", ["sqlite"])
def test_a_private_observation_is_a_private_record(url, memory, ana, ben, verified):
    with ana.run("t", dataset=TEAM) as run:
        run.state["note"] = (noted := run.observe(DIARY, private=True, verified=verified)).text
        run.finish(f"Noted: {noted.text}")
    assert "Zwolle" not in all_that_is_shown(ben)
    ana.forget(noted.id)
    assert "zwolle" not in (all_that_is_shown(ana) + bytes_of(url)).lower()


@pytest.mark.parametrize("back_end", ["sqlite"])
def test_a_short_or_escaped_text_is_a_copy_too(ana, ben):
    ids = [ana.remember(text, private=True).id for text in ("PIN 4921", "我对花生严重过敏。", "Mir ist übel, ständig.")]
    with ana.run("t", dataset=TEAM) as run:
        run.step("look", lambda: [json.dumps({"said": ana.get(id).text}) for id in ids])
    assert ben.runs.get("t", dataset=TEAM).steps[0].result == ["[HIDDEN]"] * 3


def test_a_private_goal_and_a_briefing_are_copies_too(url, ana, ben):
    record = ana.remember(DIARY, private=True, pinned=True, dataset="team")
    with ana.run("t", goal=DIARY, dataset=TEAM) as run:
        run.step("plan", lambda: [run.briefing, run.briefing.context()])
        run.critique("Call the clinic first.", by="reviewer")
        run.finish()
    assert "zwolle" not in all_that_is_shown(ben).lower()
    ana.forget(record.id)
    assert "zwolle" not in (all_that_is_shown(ana) + bytes_of(url)).lower()


def test_a_run_that_erases_what_it_has_read_finishes_without_keeping_it(url, ana):
    record = ana.remember(DIARY, private=True)
    with ana.run("t", dataset=TEAM) as run:
        text = run.step("look", lambda: ana.get(record.id).text)
        run.step("erase", lambda: ana.forget(record.id) and text)
        run.state["erased"] = text
        run.finish()
    assert (run.status, "zwolle" in (all_that_is_shown(ana) + bytes_of(url)).lower()) == ("succeeded", False)


@pytest.mark.parametrize("back_end", ["sqlite"])
def test_a_run_resumes_when_only_an_argument_was_erased(ana):
    record, sent = ana.remember(DIARY, private=True), []

    def work():
        with ana.run("t", dataset=TEAM) as run:
            run.step("send", sent.append, DIARY)
            run.ask("more")
        return run.status

    work()
    ana.forget(record.id)
    ana.runs.answer("t", "more", "no", dataset=TEAM)
    assert (work(), len(sent), "Zwolle" in exported(ana)) == ("open", 1, False)


RESUME = """
with Memory(sys.argv[1], embedder=HashEmbedder(), user="ana") as ana, ana.run("t", dataset="team") as run:
    text = run.step("look", str)
    run.step("quote", lambda: text.splitlines()[1])
"""


@pytest.mark.parametrize("back_end", ["sqlite"])
def test_a_copy_is_known_in_the_process_that_resumes_and_in_the_store_it_moves_to(url, new_url, ana, ben, children):
    record = ana.remember(DIARY, private=True)
    with ana.run("t", dataset=TEAM, briefing=False) as run:
        run.step("look", lambda: ana.get(record.id).text)
    children.run(RESUME, url)
    assert [step.result for step in ben.runs.get("t", dataset=TEAM).steps] == ["[HIDDEN]"] * 2
    with Memory(new_url(), embedder=HashEmbedder()) as target:
        target.load(io.StringIO(exported(ana)))
        target.forget(record.id)
        assert "flecainide" not in exported(target.view(user="ana"))
