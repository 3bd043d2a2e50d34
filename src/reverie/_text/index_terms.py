"""Everything about a record that the keyword index holds: its words, entities, title, dates and manner."""

import re
from collections import Counter
from collections.abc import Iterator
from datetime import date

from reverie._text.dates import Period, periods
from reverie._text.entities import entities, title_name
from reverie._text.terms import Sort, term_id, terms

ASKS = term_id("ends with a question", Sort.MARK)
ONLY_ASKS = term_id("is only a question", Sort.MARK)
DATED = term_id("names a time", Sort.MARK)

#: A longer period is indexed by its months alone.
_MOST_DAYS = 15
_MOST_MONTHS = 13
_STATES = re.compile(r"[.。]\s|\w+ \w+ \w+!")
_ASKS = re.compile(r"[?？]\s*(?:\[[^\[\]]*\]\s*)?$")
_DURATION = re.compile(r"\b(?:days|weeks|months|years|recently)\b")


def day_terms(period: Period) -> list[int]:
    days = range(period.first, period.last + 1)
    return [term_id(f"day {day}", Sort.MARK) for day in days] if len(days) <= _MOST_DAYS else []


def month_terms(period: Period) -> list[int]:
    first, last = (day.year * 12 + day.month for day in map(date.fromordinal, (period.first, period.last)))
    return [term_id(f"month {month}", Sort.MARK) for month in range(first, last + 1)[-_MOST_MONTHS:]]


def _marks(text: str, said: date) -> Iterator[int]:
    named = periods(text, said)
    for period in {(period.first, period.last) for period in named} | {(said.toordinal(), said.toordinal())}:
        yield from day_terms(Period(*period, ""))
        yield from month_terms(Period(*period, ""))
    if named or _DURATION.search(text):
        yield DATED
    if _ASKS.search(text[-400:]):
        yield ASKS
        if not _STATES.search(text):
            yield ONLY_ASKS


def traits(text: str, *, title: str | None, speaker: str | None, said: date) -> Counter[int]:
    """A record's terms, with how often each occurs."""
    found = terms(" ".join(part for part in (title, speaker, text) if part))
    found.update({term_id(name, Sort.ENTITY) for name in entities(f"{title}.\n{text}" if title else text)})
    found.update(set(_marks(text, said)))
    if title:
        found[term_id(title_name(title), Sort.TITLE)] = 1
    return found
