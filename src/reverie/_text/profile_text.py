"""Writes the entries of a profile as text for a prompt, within a token budget."""

from collections.abc import Sequence
from itertools import groupby

from reverie._text.prompt_context import Count, checked_count
from reverie._text.quoting import CLOSE_TAG, OPEN_TAG, quote, quote_inline
from reverie._types.claims import TOPICS, PersonProfile, ProfileEntry

FACTS_HEADING = "What {} has said, as quoted data:"
INSTRUCTIONS_HEADING = "How {} wants you to answer:"
_NAME_CHARACTERS = 40
#: The budget counts as spent after this many entries have failed to fit.
_MOST_MISSES = 3


def is_essential(entry: ProfileEntry) -> bool:
    return entry.pinned or entry.topic in ("safety", "instruction")


def pack_profile(
    name: str | None,
    entries: Sequence[ProfileEntry],
    pending: int,
    max_tokens: int,
    count: Count | None,
    *,
    usual_tokens: int | None = None,
) -> PersonProfile:
    """Return a profile of as many `entries` as fit in `max_tokens`. They are given most important first.

    With `usual_tokens`, only essential entries may take the profile beyond that size.
    """
    count, chosen, misses = checked_count(count), list[ProfileEntry](), 0
    used, headings = count(f"{OPEN_TAG}\n{CLOSE_TAG}"), set[str]()
    for entry in entries:
        new = [heading for heading in _headings(name, entry) if heading not in headings]
        cost = sum(count(f"{line}\n") for line in (*new, entry_line(entry)))
        if used + cost <= (max_tokens if usual_tokens is None or is_essential(entry) else usual_tokens):
            chosen.append(entry)
            used, headings = used + cost, headings.union(new)
        elif entry.topic == "safety" or (misses := misses + 1) == _MOST_MISSES:
            break  # Nothing lesser may take the place of what matters for safety.
    while chosen and count(_text(name, chosen)) > max_tokens:  # The counts of parts need not add up.
        chosen.pop()
    shown = _in_order(chosen)
    return PersonProfile(
        facts=[entry for entry in shown if entry.topic != "instruction"],
        instructions=[entry for entry in shown if entry.topic == "instruction"],
        text=_text(name, chosen) if chosen else "",
        pending=pending,
    )


def entry_line(entry: ProfileEntry) -> str:
    return f"{quote(' '.join(entry.text.split()))} ({entry.at.date().isoformat()})"


def _headings(name: str | None, entry: ProfileEntry) -> tuple[str, ...]:
    who = "the user" if name is None else quote_inline(name, _NAME_CHARACTERS)
    if entry.topic == "instruction":
        return (INSTRUCTIONS_HEADING.format(who),)
    return FACTS_HEADING.format(who), f"{entry.topic}:"


def _in_order(entries: Sequence[ProfileEntry]) -> list[ProfileEntry]:
    return sorted(entries, key=lambda entry: (TOPICS.index(entry.topic), entry.at, entry.text))


def _text(name: str | None, entries: Sequence[ProfileEntry]) -> str:
    lines = [OPEN_TAG]
    for headings, own in groupby(_in_order(entries), lambda entry: _headings(name, entry)):
        lines += [*(heading for heading in headings if heading not in lines), *map(entry_line, own)]
    return "\n".join([*lines, CLOSE_TAG])
