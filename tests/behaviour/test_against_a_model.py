"""Random histories, played on the store and on a plain list that follows docs/concepts.md."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from reverie import Conflict, NotFound

HOUR = timedelta(hours=1)
WORDS = st.sampled_from(["amber", "birch", "coral"])
LIFETIMES = st.none() | st.integers(1, 4).map(lambda hours: hours * HOUR)
PICKS = st.integers(0, 99)


@dataclass
class Entry:
    id: str
    text: str
    key: str | None
    kind: str
    at: datetime
    expires: datetime | None
    earlier: "Entry | None" = None
    superseded_at: datetime | None = None

    @property
    def until(self):
        return min(filter(None, (self.expires, self.superseded_at)), default=None)

    def status(self, now):
        if self.superseded_at:
            return "superseded"
        return "expired" if self.expires and self.expires <= now else "current"

    def held(self, then):
        return self.at <= then and (self.until is None or then < self.until)

    def lineage(self):
        return [*(self.earlier.lineage() if self.earlier else []), self]


class Histories(RuleBasedStateMachine):
    """Facts are written under keys and messages without, so that nothing here depends on how alike two texts are."""

    def __init__(self, memory, clock):
        super().__init__()
        self.memory, self.clock, self.entries = memory, clock, []

    def teardown(self):
        self.memory.forget(everything=True)

    def pick(self, number):
        return self.entries[number % len(self.entries)]

    def status(self, entry):
        return entry.status(self.clock())

    @rule(word=WORDS, key=st.sampled_from(["k1", "k2", None]), lifetime=LIFETIMES)
    def remember(self, word, key, lifetime):
        now, text, kind = self.clock(), f"note {word}", "fact" if key else "message"
        expires = lifetime and now + lifetime
        last = next((each for each in self.entries if key and each.key == key and not each.superseded_at), None)
        current = last and self.status(last) == "current"
        saved = self.memory.remember(text, key=key, kind=kind, expires=lifetime)

        if current and last.text == text:
            assert (saved.id, saved.outcome) == (last.id, "duplicate")
            last.expires = last.expires and expires and max(last.expires, expires)
            return
        assert saved.id not in [each.id for each in self.entries]
        if current or not last:
            assert saved.outcome == ("replaced" if last else "added")
        if last:
            last.superseded_at = now
        self.entries.append(Entry(saved.id, text, key, kind, now, expires, earlier=last))

    @precondition(lambda self: self.entries)
    @rule(number=PICKS, word=WORDS)
    def update(self, number, word):
        old, text = self.pick(number), f"note {word}"
        if self.status(old) == "expired":
            return
        if old.superseded_at:
            with pytest.raises(Conflict):
                self.memory.update(old.id, text=text)
            return
        saved = self.memory.update(old.id, text=text)
        if text == old.text:
            assert (saved.id, saved.outcome) == (old.id, "duplicate")
            return
        old.superseded_at = old.at
        self.entries.append(Entry(saved.id, text, old.key, old.kind, old.at, old.expires, earlier=old))

    @rule(hours=st.integers(1, 3))
    def let_time_pass(self, hours):
        self.clock.advance(hours=hours)

    @precondition(lambda self: self.entries)
    @rule(number=PICKS)
    def forget(self, number):
        entry = self.pick(number)
        gone = {each.id for each in entry.lineage()}
        assert self.memory.forget(entry.id) == len(gone)
        self.entries = [each for each in self.entries if each.id not in gone]
        for each in self.entries:
            if each.earlier is entry:
                each.earlier = None
        with pytest.raises(NotFound):
            self.memory.get(entry.id)

    @rule(hours=st.integers(-8, 4))
    def recall_as_of(self, hours):
        then = self.clock() + hours * HOUR
        found = self.memory.recall("note", as_of=then, limit=100)
        assert {match.id for match in found} == {each.id for each in self.entries if each.held(then)}

    @invariant()
    def the_records_agree(self):
        stored = [(each.id, each.text, each.at, each.until) for each in self.memory.list(status="all")]
        assert stored == [(each.id, each.text, each.at, each.until) for each in self.entries]

    @invariant()
    def recall_gives_the_current_ones(self):
        current = {each.id for each in self.entries if self.status(each) == "current"}
        assert {match.id for match in self.memory.recall("note", limit=100)} == current

    @invariant()
    def the_newest_has_its_history(self):
        for entry in self.entries[-1:]:
            assert [each.id for each in self.memory.history(entry.id)] == [each.id for each in entry.lineage()]


def test_the_store_agrees_with_a_plain_model(memory, clock, back_end):
    seeded = settings(
        derandomize=True,
        database=None,
        deadline=None,
        max_examples=8 if back_end == "http" else 30,  # Behind the server is SQLite again.
        stateful_step_count=30,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: Histories(memory, clock), settings=seeded)
    assert memory.stats().records == 0
