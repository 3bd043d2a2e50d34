"""Writes the context for a prompt: a profile, and then evidence in order of time, within one token budget."""

import re
from collections.abc import Iterator, Sequence
from datetime import date
from typing import NamedTuple

from reverie._text.dates import WEEKDAYS
from reverie._text.excerpts import excerpt
from reverie._text.facts import without_context
from reverie._text.profile_text import entry_line, pack_profile
from reverie._text.prompt_context import PREAMBLE, Count, checked_count, repeat_key
from reverie._text.quoting import CLOSE_TAG, OPEN_TAG, quote, quote_inline
from reverie._types.claims import Evidence, ProfileEntry, parse_entry_id

#: The profile gets this share of the budget, unless its essential entries need more.
_PROFILE_SHARE = 3
#: The nth best record is cut to 1/n of this share of the room, but gets enough for a long turn of a chat.
_BEST_SHARE, _LEAST_TOKENS = 0.25, 110
#: A turn that is shown only to make sense of another is cut to this many tokens. A shorter excerpt says too little.
_BESIDE_TOKENS, _SHORTEST_EXCERPT = 60, 30
#: The budget counts as spent after this many records have failed to fit.
_MOST_MISSES = 3
_LABEL_CHARACTERS = 60
_PLAIN_LABEL = re.compile(r"\w[\w .,/-]*")


class Context(NamedTuple):
    """The text for a prompt, and each line of stored words in it with its record's id and whether that is private."""

    text: str
    lines: list[tuple[str, str, bool]]


def pack_context(
    question: str,
    name: str | None,
    entries: Sequence[ProfileEntry],
    evidence: Sequence[Evidence],
    max_tokens: int,
    count: Count | None,
) -> Context:
    """Return a profile of `entries` and then as much `evidence` as fits. Both are given best first."""
    count = checked_count(count)
    profile = pack_profile(name, entries, 0, max_tokens, count, usual_tokens=max_tokens // _PROFILE_SHARE)
    shown, start = [*profile.facts, *profile.instructions], f"{profile.text}\n" if profile.text else ""
    page = _Page(question, evidence, shown, count)
    page.fill(max_tokens - count(f"{start}{OPEN_TAG}\n{PREAMBLE}\n{CLOSE_TAG}"))
    while page.groups and count(start + page.text()) > max_tokens:  # The counts of parts need not add up.
        page.drop_last()
    lines = [(entry.sources[0], entry_line(entry), entry.private) for entry in shown]
    lines += [(id, body, page.evidence[id].record.private) for id, body in page.bodies.items()]
    return Context(start + page.text() if page.groups else profile.text, lines)


class _Page:
    """The evidence that has been chosen so far. A group is a match and the records that must be shown with it."""

    def __init__(self, question: str, evidence: Sequence[Evidence], profile: list[ProfileEntry], count: Count) -> None:
        self._question, self._count = question, count
        self.evidence = {one.record.id: one for one in evidence}
        self._profile = {parse_entry_id(entry.id): entry for entry in profile}
        self._cited = {id for one in evidence for id in self._with_later(one)[1:]}
        self.groups: list[list[str]] = []
        #: The words to show for each chosen record, by its id.
        self.bodies: dict[str, str] = {}

    def fill(self, room: int) -> None:
        left, misses, seen = room, 0, set[object]()
        for match in (one for one in self.evidence.values() if one.is_match):
            if (key := repeat_key(match.record)) in seen or match.record.id in self.bodies:
                continue
            share = max(int(room * _BEST_SHARE / (len(self.groups) + 1)), _LEAST_TOKENS)
            tight = left // (3 + len(match.remarks))
            if cost := self._add(match, share, left) or self._add(match, tight, left, alone=True):
                left, seen = left - cost, seen | {key}
            elif not self.groups or (misses := misses + 1) == _MOST_MISSES:
                break
        for id in [id for group in self.groups for id in group if self.evidence[id].is_match]:
            left -= self._lengthen(id, left)

    def _add(self, match: Evidence, tokens: int, left: int, *, alone: bool = False) -> int:
        """Add `match`, cut to `tokens`, with what changed or disputes it and its neighbours. Return the cost, or 0."""
        caps = dict.fromkeys(self._with_later(match), tokens)
        if not alone:
            beside = (id for near in match.beside for id in self._with_later(self.evidence[near]))
            caps = dict.fromkeys(beside, _BESIDE_TOKENS) | caps
        new = {id: self._body(self.evidence[id], cap) for id, cap in caps.items() if id not in self.bodies}
        days = {_day(self.evidence[id]) for id in new} - {_day(self.evidence[id]) for id in self.bodies}
        lines = [*map(_day_heading, days), *(self._line(self.evidence[id], body) for id, body in new.items())]
        if not all(new.values()) or (cost := sum(self._count(f"{line}\n") for line in lines)) > left:
            return 0
        self.groups.append(list(new))
        self.bodies |= new
        return cost

    def _with_later(self, first: Evidence) -> list[str]:
        """Return the ids of `first` and of the records that changed or dispute it, which it is never shown without."""
        ids = [first.record.id, *first.disputed_by]
        for id in ids:
            ids += [one.later for one in self.evidence[id].remarks if one.later and one.later not in ids]
        return ids

    def _lengthen(self, id: str, spare: int) -> int:
        """Give up to `spare` more tokens to a record that was cut, and return how many it took."""
        had = self._count(quote(self.bodies[id]))
        if spare > 0 and len(longer := self._body(self.evidence[id], had + spare)) > len(self.bodies[id]):
            self.bodies[id] = longer
        return self._count(quote(self.bodies[id])) - had

    def drop_last(self) -> None:
        for id in self.groups.pop():
            del self.bodies[id]

    def _body(self, one: Evidence, tokens: int) -> str:
        """Return the part of a record's text that fits in `tokens`, with its remarks, or "" if no useful part does."""
        marks = list(self._marks(one))
        text = one.record.text
        for start, stop, replacement in sorted(marks, reverse=True):
            text = text[:start] + replacement + text[stop:]
        text = excerpt(without_context(text), self._question, 8 * max(tokens, 1))
        while (cost := self._count(quote(text))) > tokens:
            if (characters := len(text) * tokens // cost) < _SHORTEST_EXCERPT:
                return ""
            text = excerpt(text, self._question, characters)
        # A cut must not leave stale words without their remark.
        remarks = dict.fromkeys(mark.strip() for start, stop, mark in marks if start == stop)
        return " ".join([text, *(remark for remark in remarks if remark not in text)])

    def _marks(self, one: Evidence) -> Iterator[tuple[int, int, str]]:
        """Yield (start, stop, replacement) for the words that the profile has, and for the remarks on changed ones."""
        record = one.record
        for remark in one.remarks:
            later = self.evidence[remark.later] if remark.later else None
            by = f" by [{later.citation}]" if later else f": {remark.reworded}" if remark.reworded else ""
            yield remark.stop, remark.stop, f" ({'outdated' if remark.is_sure else 'perhaps changed'}{by})"
        for place, entry in self._profile.items():
            if place and place[0] == record.id and record.text.startswith(entry.text, place[1]):
                yield place[1], place[1] + len(entry.text), f"(see {entry.topic})"

    def _line(self, one: Evidence, body: str, previous: Evidence | None = None) -> str:
        """Return the line for a record. A cited message is not labelled if the `previous` line has its label."""
        disputes = "".join(f" (disputed by [{self.evidence[id].citation}])" for id in one.disputed_by)
        is_cited, label = one.is_match or one.record.id in self._cited, _label(one)
        if previous and is_cited and one.record.kind == "message" and _label(previous) == label:
            label = ""
        elif previous and not label and _label(previous):
            label = "user"
        return " ".join(filter(None, (f"[{one.citation}]" if is_cited else "", label + disputes))) + quote(body)

    def text(self) -> str:
        chosen = sorted((self.evidence[id] for id in self.bodies), key=lambda one: (one.record.at, one.order))
        lines = [OPEN_TAG, PREAMBLE]
        for previous, one in zip([None, *chosen], chosen, strict=False):
            lines += [] if previous and _day(previous) == _day(one) else [_day_heading(_day(one))]
            lines.append(self._line(one, self.bodies[one.record.id], previous))
        return "\n".join([*lines, CLOSE_TAG])


def _day(one: Evidence) -> date:
    return one.record.at.date()


def _day_heading(day: date) -> str:
    return f"{WEEKDAYS[day.weekday()].title()} {day.isoformat()}"


def _label(evidence: Evidence) -> str:
    """Return who says a record and where it is from. Its origin is named if it is not a person's."""
    record = evidence.record
    speaker = f"another user, {evidence.other_user}" if evidence.other_user else record.speaker
    named = [speaker] if record.kind == "message" else [speaker, record.title, record.citation]
    if record.origin != "user" and (record.speaker or "").casefold() not in ("assistant", record.origin):
        named.append(f"from {'a system of record' if record.origin == 'record' else record.origin}")
    if record.status != "current":
        named.append(f"{record.status} on {record.until.date().isoformat()}" if record.until else record.status)
    return ", ".join(
        one if len(one) <= _LABEL_CHARACTERS and _PLAIN_LABEL.fullmatch(one) else quote_inline(one, _LABEL_CHARACTERS)
        for one in dict.fromkeys(filter(None, named))
    )
