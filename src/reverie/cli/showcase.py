"""What `demo --ui` adds to the story's store, so that each view of the explorer has something to show."""

import warnings
from contextlib import suppress
from pathlib import Path

from reverie import Memory, ReverieWarning
from reverie.testing import Clock, ScriptedLLM

_NOTES = {
    "/people": [
        "Priya Nair works at Northwind Labs.",
        "Marta Silva works at Northwind Labs.",
        "Tomas Berg works at Northwind Labs.",
        "Priya Nair lives in Porto.",
        "Tomas Berg lives in Malmö.",
        "Marta Silva manages the Finance Team.",
        "Priya Nair maintains the Checkout Service.",
        "Tomas Berg maintains the Billing Service.",
    ],
    "/infra/services": [
        "The Checkout Service depends on Redis.",
        "The Checkout Service depends on the Billing Service.",
        "The Billing Service uses Stripe.",
    ],
    "/company": ["Northwind Labs is based in Rotterdam.", "Northwind Labs acquired Harbour Analytics."],
}
_MINUTES = "Harbour Analytics uses ClickHouse. The migration starts on 5 May. Ines Duarte leads Harbour Analytics."
_ORDERS = [("A-1017", "lena@example.com"), ("A-1052", "omar@example.com"), ("A-1088", "yuki@example.com")]


class _PowerCut(BaseException):
    """Ends a step as a crash would, with no result stored."""


def furnish(store: Path, embedder: str | None) -> None:
    """Everything is written through the public API. Only the tools and one LLM's outage are made up."""
    clock = Clock("2025-03-18T09:00Z")
    with Memory(store, embedder=embedder, llm=False, clock=clock) as memory:
        _past_refunds(memory, clock)
        _unsettled_runs(memory, clock)
        _knowledge(memory, clock)
    with warnings.catch_warnings(action="ignore", category=ReverieWarning):  # The inbox is where it is to be seen.
        _failed_job(store, embedder, clock)


def _knowledge(memory: Memory, clock: Clock) -> None:
    for scope, texts in _NOTES.items():
        memory.remember_many(texts, scope=scope, source="team wiki")
    memory.remember(_MINUTES, scope="/company", source="meeting notes", title="Integration kick-off")
    memory.remember("Support opens at 08:00 on weekdays.", dataset="support", source="help centre")
    backups = "Database backups are kept for {} days."
    memory.remember(backups.format(30), scope="/infra/database", origin="record", source="backup policy")
    clock.advance(days=1)
    memory.remember(backups.format(14), scope="/infra/database", origin="agent", source="support chat")


def _past_refunds(memory: Memory, clock: Clock) -> None:
    for number, (order, buyer) in enumerate(_ORDERS):
        with memory.run(f"ticket-{4801 + number}", f"Refund order {order}", agent="support", briefing=False) as run:
            run.step("find_order", lambda order, buyer=buyer: {"email": buyer, "total": 40}, order)
            run.step("pay_back", lambda order: "paid", order)
            run.step("notify", lambda to: "sent", buyer)
            run.finish("Refunded, and the buyer was told.", success=True)
        clock.advance(hours=7)
    memory.learn()


def _unsettled_runs(memory: Memory, clock: Clock) -> None:
    def send_invoice(customer: str, euros: int) -> None:
        raise _PowerCut

    with suppress(_PowerCut), memory.run("invoice-march", "Send the March invoice", briefing=False) as run:
        run.step("add_up", lambda month: {"euros": 1840}, "2025-03")
        run.step("send_invoice", send_invoice, "Fjord Books", 1840)
    clock.advance(hours=2)
    with memory.run("ticket-4812", "Refund order A-1130", agent="support", briefing=False) as run:
        run.state["route"] = "refund"
        run.step("find_order", lambda order: {"email": "noor@example.com", "total": 900}, "A-1130")
        seen = run.observe("The carrier lost order A-1130 on 14 March.", verified=True, source="carrier's tracking")
        action = {"order": "A-1130", "euros": 900}
        run.approval("refund", action=action, evidence=[seen.id], reason="Refunds above 500 euros need a person.")


def _failed_job(store: Path, embedder: str | None, clock: Clock) -> None:
    unhelpful = ScriptedLLM("Sorry, something went wrong.")
    with Memory(store, embedder=embedder, llm=unhelpful, background=False, clock=clock) as memory:
        memory.remember("The staging cluster is rebuilt every Sunday night.", scope="/infra", source="runbook")
        while memory.jobs.list(status="pending"):
            memory.flush()
            clock.advance(hours=1)
