"""The calls and tokens that the whole store has spent on LLMs, and its limit."""

from dataclasses import asdict
from datetime import datetime, timedelta

from sqlalchemy import select

from reverie._store import settings
from reverie._store.backend import Transaction
from reverie._store.schema import spending
from reverie._types.llm_limit import DEFAULT_LIMIT, LLMLimit, Period


def limit(tx: Transaction) -> LLMLimit:
    stored = settings.get(tx, "llm_limit")
    return LLMLimit(**stored) if stored else DEFAULT_LIMIT


def set_limit(tx: Transaction, limit: LLMLimit) -> None:
    settings.put(tx, "llm_limit", asdict(limit))


def renewal(tx: Transaction) -> datetime | None:
    """When the limit's next period starts."""
    today = tx.time.replace(hour=0, minute=0, second=0, microsecond=0)
    next_month = (today.replace(day=1) + timedelta(days=32)).replace(day=1)
    return {"day": today + timedelta(days=1), "month": next_month, "total": None}[limit(tx).per]


def add(tx: Transaction, when: datetime, *, calls: int, tokens: int) -> dict[Period, tuple[int, int]]:
    """Count these, and return each period's calls and tokens. The total's row comes first, and orders all spenders."""
    periods: dict[Period, str] = {"total": "total", "month": f"{when:%Y-%m}", "day": f"{when:%Y-%m-%d}"}
    c, spent = spending.c, {}
    for per, period in periods.items():
        insert = tx.dialect.upsert(spending).values(period=period, calls=calls, tokens=tokens)
        more = {"calls": c.calls + calls, "tokens": c.tokens + tokens}
        tx.run(insert.on_conflict_do_update(index_elements=["period"], set_=more))
        spent[per] = _spent(tx, period)
    return spent


def total(tx: Transaction) -> tuple[int, int]:
    return _spent(tx, "total")


def _spent(tx: Transaction, period: str) -> tuple[int, int]:
    found = tx.rows(select(spending.c.calls, spending.c.tokens).where(spending.c.period == period))
    return (found[0].calls, found[0].tokens) if found else (0, 0)
