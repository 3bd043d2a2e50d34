"""Records that are kept for one end user of a handle that serves many: a customer's traces, and CrewAI's private ones.

A metadata key marks each. They stay out of summaries, briefings and the graph, and out of any recall whose `where`
does not ask for them.
"""

from collections.abc import Mapping
from typing import Any

from reverie._types.records import Record
from reverie._types.validation import Condition, conditions

CUSTOMER, CREWAI_PRIVATE, CREWAI_PRIVATE_TO = "trace_customer", "crewai_private", "crewai_private_to"

#: For each mark, the keys that ask for it.
_MARKS = {
    Condition((CUSTOMER,), "$gte", '""'): {(CUSTOMER,)},
    Condition((CREWAI_PRIVATE,), "$eq", "true"): {(CREWAI_PRIVATE,), (CREWAI_PRIVATE_TO,)},
}


def has_audience(record: Record) -> bool:
    return CUSTOMER in record.metadata or record.metadata.get(CREWAI_PRIVATE) is True


def withheld(where: Mapping[str, Any] | None = None) -> tuple[Condition, ...]:
    """Return the tests on metadata that keep a trace or a private record out of a recall with this filter."""
    asked = {condition.path for condition in conditions(where or {}) if condition.operator in ("$eq", "$in")}
    return tuple(mark for mark, keys in _MARKS.items() if asked.isdisjoint(keys))
