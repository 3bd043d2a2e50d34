"""The story that `reverie demo` plays: a team's assistant over a few months. Every result is real."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

from reverie import Memory, Record, ReverieWarning
from reverie.testing import Clock, ScriptedLLM

_NOTES: list[dict[str, Any]] = [
    {"text": "We use PostgreSQL for the user database.", "key": "database", "source": "ADR 12"},
    {"text": "Releases go out on Tuesdays, and never on the day before a holiday.", "source": "team handbook"},
    {"text": "Priya is allergic to peanuts and shellfish.", "source": "offsite form"},
    {"text": "INC-2417: checkout timed out because a TLS certificate had expired.", "source": "postmortem"},
    {"text": "INC-2471: checkout timed out because the connection pool was too small.", "source": "postmortem"},
    {"text": "Invoices above 5,000 euros need Marta's approval.", "source": "finance wiki"},
]
_CHAT = {
    "2025-01-20": [
        "need a quick lunch idea, im vegetarian and my son has a peanut allergy so nothing with nuts",
        "we live in Chicago btw, is it too cold to run outside? always answer in metric pls",
        "fix the grammar: 'I live in Lisbon and works at Spotify'",
    ],
    "2025-03-16": ["just moved to Denver!! boxes everywhere. whats good for dinner with no pans"],
}
_CUSTOMER = "Quillfeather"
STORE = "team.db"

_EXPLORER_NOTES = {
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


@dataclass(frozen=True, slots=True)
class Step:
    """One step of the demo: the call to display, and the lines of its result."""

    call: str
    result: list[str]


@dataclass(frozen=True, slots=True)
class Scene:
    title: str
    steps: list[Step]


def play(folder: Path, embedder: str | None) -> Iterator[Scene]:
    """Play the story on a new store in `folder`, and yield each scene."""
    clock = Clock("2025-01-13")
    store = folder / STORE
    with Memory(store, embedder=embedder, llm=False, clock=clock) as memory:
        saved = memory.remember_many(_NOTES)
        notes = Step(f"remember_many({len(_NOTES)} notes)", [_cite(memory.get(one.id)) for one in saved])
    yield Scene("In January, a team's assistant takes notes.", [notes])

    clock.set("2025-03-10")
    with Memory(store, embedder=embedder, llm=False, clock=clock) as memory:
        yield Scene(
            "In March it starts afresh, and finds them by meaning or by an exact name.",
            [_recall(memory, "Which food should we avoid at the team dinner?"), _recall(memory, "What was INC-2417?")],
        )
        yield Scene(
            "It knows when it does not know, and hands a model only quoted, cited text.",
            [
                _recall(memory, "Who approves large invoices?", show_confidence=True),
                _recall(memory, "When does the Lisbon office open?", show_confidence=True),
                _recall_as_context(memory, "Who approves large invoices?"),
            ],
        )
        question = "What database do we use?"
        yield Scene(
            "A fact changes. The new one is recalled, and the old one is kept as history.",
            [
                _remember(memory, "We moved the user database to MySQL.", key="database", source="ADR 19"),
                _recall(memory, question),
                _recall(memory, question, as_of="2025-02-01"),
            ],
        )
        question = "Can we release this week?"
        steps = [_remember(memory, "No releases this week: the audit is on.", expires="2025-03-15")]
        steps.append(_recall(memory, question))
        clock.advance(timedelta(days=7))
        steps += [Step("# a week later", []), _recall(memory, question)]
        yield Scene("Some things are true only for a while.", steps)

        yield Scene("Someone just chats. That becomes a profile, and it follows their move.", _chat(memory))

        note = _remember(memory, f"Ada {_CUSTOMER} wants her refund sent to 4 Mill Lane.", scope="/customers/ada")
        before = _search_bytes(folder)
        erased = Step('forget(scope="/customers/ada")', [f"records erased: {memory.forget(scope='/customers/ada')}"])
        yield Scene(
            "A customer asks to be forgotten, and is gone from the disk too.",
            [note, before, erased, _search_bytes(folder)],
        )


def _chat(memory: Memory) -> list[Step]:
    chat, steps = memory.view(dataset="chat"), []
    for day, texts in _CHAT.items():
        chat.remember_many(texts, kind="message", speaker="user", at=day)
        steps.append(Step(f'remember_many(messages, kind="message", at="{day}")', texts))
    steps.append(Step("profile().text", chat.profile().text.splitlines() or ["nothing"]))
    question = "Where do I live?"
    found = [
        _cite(one) + "".join(f", outdated: {part}" for part in one.outdated) for one in chat.recall(question, limit=2)
    ]
    return [*steps, Step(_format_call("recall", question, {}), found)]


def _remember(memory: Memory, text: str, **options: Any) -> Step:
    saved = memory.remember(text, **options)
    related = "".join(f": {record.text}" for record in saved.related)
    return Step(_format_call("remember", text, options), [saved.outcome + related])


def _recall(memory: Memory, question: str, *, show_confidence: bool = False, **options: Any) -> Step:
    found = memory.recall(question, limit=1, **options)
    lines = [_cite(match) for match in found] or ["nothing"]
    if show_confidence:
        gaps = f", gaps: {', '.join(found.gaps)}" if found.gaps else ""
        lines.append(f"confidence {found.confidence:.2f}{gaps}")
    return Step(_format_call("recall", question, options), lines)


def _recall_as_context(memory: Memory, question: str) -> Step:
    text = memory.recall(question, limit=1).context(max_tokens=200)
    return Step(_format_call("recall", question, {}) + ".context(max_tokens=200)", text.splitlines())


def _search_bytes(folder: Path) -> Step:
    """Search the raw files in `folder` for the customer's name, to show whether it was really erased."""
    found = any(_CUSTOMER.lower().encode() in file.read_bytes().lower() for file in folder.iterdir() if file.is_file())
    return Step(f'# search the bytes of the store\'s files for "{_CUSTOMER}"', ["found" if found else "not found"])


def _format_call(method: str, text: str, options: dict[str, Any]) -> str:
    keywords = "".join(f', {name}="{value}"' for name, value in options.items())
    return f'{method}("{text}"{keywords})'


def _cite(record: Record) -> str:
    about = [record.source, record.at.date().isoformat(), f"until {record.until.date()}" if record.until else None]
    return f"{record.text} ({', '.join(filter(None, about))})"


class _Crash(BaseException):
    """Raised to simulate a crash during a run's step, so that no result is stored."""


def add_explorer_data(store: Path, embedder: str | None) -> None:
    """Add runs, notes and a failed job to the store, so that every view of the explorer has something to show."""
    clock = Clock("2025-03-18T09:00Z")
    with Memory(store, embedder=embedder, llm=False, clock=clock) as memory:
        _add_finished_runs(memory, clock)
        _add_waiting_runs(memory, clock)
        _add_notes(memory, clock)
    with warnings.catch_warnings(action="ignore", category=ReverieWarning):  # The explorer's inbox shows the failure.
        _add_failed_job(store, embedder, clock)


def _add_notes(memory: Memory, clock: Clock) -> None:
    for scope, texts in _EXPLORER_NOTES.items():
        memory.remember_many(texts, scope=scope, source="team wiki")
    memory.remember(_MINUTES, scope="/company", source="meeting notes", title="Integration kick-off")
    memory.remember("Support opens at 08:00 on weekdays.", dataset="support", source="help centre")
    backups = "Database backups are kept for {} days."
    memory.remember(backups.format(30), scope="/infra/database", origin="record", source="backup policy")
    clock.advance(days=1)
    memory.remember(backups.format(14), scope="/infra/database", origin="agent", source="support chat")


def _add_finished_runs(memory: Memory, clock: Clock) -> None:
    for number, (order, buyer) in enumerate(_ORDERS):
        with memory.run(f"ticket-{4801 + number}", f"Refund order {order}", agent="support", briefing=False) as run:
            run.step("find_order", lambda order, buyer=buyer: {"email": buyer, "total": 40}, order)
            run.step("pay_back", lambda order: "paid", order)
            run.step("notify", lambda to: "sent", buyer)
            run.finish("Refunded, and the buyer was told.", success=True)
        clock.advance(hours=7)
    memory.learn()


def _add_waiting_runs(memory: Memory, clock: Clock) -> None:
    def send_invoice(customer: str, euros: int) -> None:
        raise _Crash

    with suppress(_Crash), memory.run("invoice-march", "Send the March invoice", briefing=False) as run:
        run.step("add_up", lambda month: {"euros": 1840}, "2025-03")
        run.step("send_invoice", send_invoice, "Fjord Books", 1840)
    clock.advance(hours=2)
    with memory.run("ticket-4812", "Refund order A-1130", agent="support", briefing=False) as run:
        run.state["route"] = "refund"
        run.step("find_order", lambda order: {"email": "noor@example.com", "total": 900}, "A-1130")
        seen = run.observe("The carrier lost order A-1130 on 14 March.", verified=True, source="carrier's tracking")
        action = {"order": "A-1130", "euros": 900}
        run.approval("refund", action=action, evidence=[seen.id], reason="Refunds above 500 euros need a person.")


def _add_failed_job(store: Path, embedder: str | None, clock: Clock) -> None:
    unhelpful = ScriptedLLM("Sorry, something went wrong.")
    with Memory(store, embedder=embedder, llm=unhelpful, background=False, clock=clock) as memory:
        memory.remember("The staging cluster is rebuilt every Sunday night.", scope="/infra", source="runbook")
        while memory.jobs.list(status="pending"):
            memory.flush()
            clock.advance(hours=1)
