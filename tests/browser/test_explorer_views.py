"""What a person does in the explorer reaches the store, and what is in the store is shown."""

import re

import pytest
from playwright.sync_api import expect

from reverie import NotFound
from reverie.cli.demo_story import add_explorer_data

MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script>'


def button(where, name):
    return where.get_by_role("button", name=name, exact=True)


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def test_a_search_shows_reasons_gaps_the_past_and_why_something_was_not_found(memory, explore):
    memory.remember("The user database is MySQL.", key="db", at="2023-01-10")
    memory.remember("The user database is PostgreSQL.", key="db", at="2024-06-01")
    page = explore("runs")
    expect(page.get_by_text("No runs yet")).to_be_visible()
    page.keyboard.press("/")
    expect(page.get_by_label("Question")).to_be_focused()
    page.keyboard.type("Which user database does Zanzibar use?")
    page.keyboard.press("Enter")
    results = region(page, "Results")
    expect(results.get_by_role("link")).to_have_text(["The user database is PostgreSQL."])
    expect(results).to_contain_text("keywords")
    expect(region(page, "Confidence")).to_contain_text(re.compile(r"\d+%.*Nothing supports.*Zanzibar"))

    page.get_by_label("What you expected").fill("The user database is MySQL.")
    button(page, "Explain").click()
    expect(region(page, "Why was this not found?")).to_contain_text("until 1 Jun 2024, 00:00 UTC, and was superseded")

    page.get_by_label("As of").fill("2023-12-31")
    with page.expect_request(lambda request: request.url.endswith("/recall")) as asked:
        page.get_by_label("Lens").select_option("planner")
    assert asked.value.post_data_json["lens"] == "planner"
    page.reload()
    expect(results.get_by_role("link")).to_have_text(["The user database is MySQL."])


def test_a_fact_is_corrected_restored_and_forgotten_only_once_confirmed(memory, explore):
    id = memory.remember("The office opens at nine.", key="hours", source="handbook").id
    page = explore(f"record?id={id}")
    expect(region(page, "Source")).to_contain_text("handbook")
    button(page, "Correct").click()
    page.get_by_label("Corrected text").fill("The office opens at ten.")
    button(page, "Save correction").click()
    versions = region(page, "Versions").get_by_role("link")
    expect(versions).to_have_text(["The office opens at ten.", "The office opens at nine."])
    assert memory.get(key="hours").text == "The office opens at ten."

    versions.last.click()
    button(page, "Restore").click()
    expect(button(page, "Correct")).to_be_visible()
    assert memory.get(key="hours").id == id

    button(page, "Forget").click()
    expect(button(page, "Keep it")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert memory.get(id).status == "current"
    button(page, "Forget").click()
    page.get_by_role("button", name=re.compile(r"Forget \d")).click()
    expect(page.get_by_text("This dataset has no current records")).to_be_visible()
    with pytest.raises(NotFound):
        memory.get(id)


def test_everything_in_the_demos_inbox_is_settled_in_place(memory, explore, tmp_path):
    add_explorer_data(tmp_path / "store.db", "hash")
    [dispute] = memory.conflicts()
    page = explore("inbox")
    inbox = page.get_by_role("link", name="Inbox")
    expect(inbox).to_have_text("Inbox4")

    button(page.get_by_role("group", name=dispute.second.text), "Keep this one").click()
    expect(region(page, "Conflicts")).to_have_count(0)
    assert [memory.get(one.id).status for one in (dispute.first, dispute.second)] == ["superseded", "current"]

    expect(region(page, "Approvals and questions")).to_contain_text("The carrier lost order A-1130")
    page.get_by_label("Reason").fill("The carrier confirmed it.")
    page.keyboard.press("Enter")
    expect(page.locator("form[aria-busy=true]")).to_have_count(0)
    assert memory.runs.get("ticket-4812").status == "waiting"
    button(page, "Approve").click()
    expect(region(page, "Approvals and questions")).to_have_count(0)
    run = memory.runs.get("ticket-4812")
    assert (run.status, [(one.kind, one.reason) for one in run.interventions]) == (
        "ready",
        [("approved", "The carrier confirmed it.")],
    )

    page.get_by_label("Its result").fill('{"invoice": 12345678901234567890}')
    button(page, "It succeeded").click()
    expect(region(page, "Steps of unknown outcome")).to_have_count(0)
    assert memory.runs.get("invoice-march").steps[-1].result == {"invoice": 12345678901234567890}

    button(page, "Retry").click()
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    assert [job.status for job in memory.jobs.list()] == ["pending"]

    page.get_by_role("link", name="Runs").click()
    page.get_by_role("link", name="Send the March invoice").click()
    expect(region(page, "Steps")).to_contain_text("12345678901234567890")
    page.get_by_role("link", name="Procedures").click()
    expect(page.get_by_role("article")).to_contain_text("3 succeeded, 0 failed")
    page.get_by_text("Learned from 3 episodes").click()
    expect(page.get_by_role("link", name="Goal: Refund order")).to_have_count(3)


def test_a_question_is_answered_and_a_decision_that_comes_too_late_is_explained(memory, explore):
    with memory.run("order", "Order paper") as run:
        run.ask("reams", "How many reams?", options=[5, 10])
    with memory.run("refund", "Refund a buyer") as run:
        run.approval("pay", action={"euros": 9})
    page = explore("inbox")
    button(page, "10").click()
    expect(button(page, "10")).to_have_count(0)
    with memory.run("order") as run:
        assert run.ask("reams", "How many reams?", options=[5, 10]) == 10
    memory.runs.reject("refund", "pay")
    button(page, "Approve").click()
    expect(page.get_by_role("alert")).to_contain_text("already decided")


def test_records_are_paged_and_filtered_and_lead_to_what_was_derived(memory, explore):
    memory.remember("Priya lives in Lisbon. Marco works at Initech. The office opens at nine.", scope="/people")
    memory.remember_many([f"Line {number}." for number in range(30)], kind="message", scope="/chat")
    memory.remember("Support opens at eight.", dataset="support")
    page = explore("records")
    rows = page.locator("a.stored")
    expect(rows).to_have_count(25)
    expect(rows.first).to_have_text("Line 29.")
    button(page, "Older").click()
    expect(rows).to_have_count(6)
    page.get_by_label("Containing").fill("line 7")
    page.keyboard.press("Enter")
    expect(rows).to_have_text(["Line 7."])
    region(page, "Scopes").get_by_role("link", name="people").click()
    page.get_by_role("link", name="Clear the filters").click()
    expect(rows).to_have_count(25)
    page.get_by_label("Kind").select_option("fact")
    expect(rows).to_have_count(1)
    rows.click()
    region(page, "Derived from it").get_by_role("link", name="Marco works at Initech.").click()
    expect(region(page, "Made from")).to_contain_text("Priya lives in Lisbon.")
    button(page, "Forget").click()
    expect(page.get_by_role("dialog")).to_contain_text("only be erased with the records that it was made from")
    page.keyboard.press("Escape")
    page.get_by_role("combobox", name="Dataset").select_option("support")
    expect(rows).to_have_text(["Support opens at eight."])


def test_the_graph_is_walked_by_keyboard_and_draws_only_part_of_a_hub(memory, explore):
    memory.remember("Priya Nair works at Initech.")
    for number in range(50):
        memory.graph.relate("Initech", "owns", f"Plant {number}")
    page = explore("graph?entity=Priya Nair&depth=1")
    nodes = page.get_by_role("group", name="Entities around").get_by_role("link")
    expect(nodes).to_have_count(2)
    nodes.first.focus()
    page.keyboard.press("ArrowRight")
    expect(nodes.last).to_be_focused()
    page.keyboard.press("Enter")
    expect(region(page, "About Initech")).to_be_visible()
    expect(nodes.first).to_be_focused()
    expect(nodes).to_have_count(37)
    expect(page.get_by_text("There is more than is drawn.")).to_be_visible()
    page.get_by_label("Entity", exact=True).fill("Priy")
    page.keyboard.press("Enter")
    expect(page.get_by_role("navigation", name="Did you mean")).to_contain_text("Priya Nair")


def test_stored_markup_stays_text_in_every_view_and_fits_a_narrow_window(memory, explore, visit):
    id = memory.remember(MARKUP, title=MARKUP, source=MARKUP, metadata={MARKUP: MARKUP}, scope="/<b>x").id
    memory.graph.relate("Initech", "owns", MARKUP)
    with memory.run("run", MARKUP) as run:
        run.step(MARKUP, lambda text: text, MARKUP)
        run.approval(MARKUP, action=MARKUP, evidence=[id], reason=MARKUP)
    for order in "A-1", "B-2":
        steps = [{"tool": tool, "args": {"order": order}} for tool in ("<img src=x>", "pay")]
        memory.record_episode(f"Refund order {order}", steps, success=True)
    memory.learn()
    page = explore("records", viewport={"width": 360, "height": 700})
    expect(page.get_by_role("heading", name="Records")).to_be_visible()
    views = {"search?q=img onerror": "Search", "records": "Records", "graph?entity=Initech": "Graph"}
    views |= {f"record?id={id}": "Records", "inbox": "Inbox", "run?id=run": "Runs", "procedures": "Procedures"}
    for view, title in views.items():
        page.evaluate("(view) => (location.hash = view)", view)
        expect(page).to_have_title(f"{title} · Reverie")
        expect(page.locator("[aria-busy=true]")).to_have_count(0)
        expect(page.locator("main")).to_contain_text("<img src=x")
        assert page.locator("main :is(img, script, b)").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 360, view

    assert visit.problems == []
    with page.context.expect_event("weberror"):  # The policy is in force, and the fixture would have seen a breach.
        assert page.evaluate("() => { try { document.body.innerHTML = '<b>'; } catch (error) { return error.name; } }")
    assert len(visit.problems) == 1
    visit.problems.clear()


@pytest.mark.parametrize(
    ("user", "read_only", "rights", "offered"),
    [("admin", True, [], []), ("ben", False, ["read"], []), ("ben", False, ["read", "delete"], ["Forget"])],
)
def test_only_what_the_key_and_its_rights_allow_is_offered(
    memory, serve, visit, tmp_path, user, read_only, rights, offered
):
    add_explorer_data(tmp_path / "store.db", "hash")
    if rights:
        memory.access.grant(user, "main", rights)
    page = visit(serve() + "/#/inbox")
    page.get_by_label("API key").fill(memory.access.keys.create(user, read_only=read_only))
    page.keyboard.press("Enter")
    buttons = page.locator("main form").get_by_role("button")
    expect(page.get_by_text("Someone who may write")).to_have_count(4)
    expect(buttons).to_have_count(0)
    page.get_by_role("link", name="ticket-4812").click()
    expect(region(page, "Waiting for you")).to_be_visible()
    expect(buttons).to_have_count(0)
    page.get_by_role("link", name="The carrier lost").first.click()
    expect(region(page, "Versions")).to_be_visible()
    expect(buttons).to_have_text(offered)


def test_an_empty_inbox_names_its_dataset_and_shows_what_waits_in_another(memory, explore):
    memory.remember("Lunch is at noon.")
    with memory.run("refund", "Refund a buyer", dataset="support") as run:
        run.approval("pay", action={"euros": 9})
    page = explore("inbox")
    expect(page.get_by_text("Nothing is waiting in “main”")).to_be_visible()
    page.get_by_role("link", name="support (1)").click()
    expect(button(page, "Approve")).to_be_visible()


def test_changed_evidence_is_shown_and_approved_only_once_it_is_asked_again(memory, explore):
    fact = memory.remember("The deposit is 400 euros.", dataset="sales")
    with memory.run("t", dataset="sales") as run:
        run.approval("pay", evidence=fact, approvers=["admin"])
    with memory.run("other") as run:
        run.approval("ship", approvers=["lead"])
    page = explore("inbox")
    expect(region(page, "Approvals and questions")).to_contain_text("Only lead can decide this")
    card = region(page, "Waiting on you in other datasets")
    expect(card).to_contain_text("400 euros")

    memory.update(fact.id, text="The deposit is 250 euros.")
    button(page, "Approve").click()
    expect(card).to_contain_text("250 euros")
    assert memory.runs.get("t", dataset="sales").interventions == []
    button(page, "Approve").click()
    expect(card).to_have_count(0)
    assert memory.runs.get("t", dataset="sales").status == "ready"
