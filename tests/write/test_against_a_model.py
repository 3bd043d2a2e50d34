"""Random histories, played on the store and on a plain list that follows docs/concepts.md."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

import pytest
from hypothesis import HealthCheck, Phase, settings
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


USERS, SCOPES = ["ana", "ben"], ["/", "/red", "/red/deep", "/blue"]
#: No one of these updates another. The first is filed under an inferred scope.
CLAIMS = ["I like the PostgreSQL database.", "I like figs."]
NOTES = st.tuples(
    st.sampled_from(USERS),
    st.sampled_from(["/red", "/red", *SCOPES]),
    st.sampled_from(CLAIMS),
    st.sampled_from([None, None, "Cleo"]),
    st.sampled_from([None, "taste"]),
    st.sampled_from([False, False, True]),
    st.booleans(),
)


@dataclass(eq=False)
class Claim:
    text: str
    author: str
    speaker: str | None
    scope: str
    key: str | None
    private_to: str | None
    pinned: bool
    sources: list[str]
    id: str = ""
    current: bool = True
    earlier: list["Claim"] = field(default_factory=list)

    @property
    def place(self):
        return self.scope, self.key, self.private_to

    @property
    def said(self):
        return self.text, self.speaker

    def is_seen_by(self, user, scope):
        is_within = scope == "/" or f"{self.scope}/".startswith(f"{scope}/")
        return is_within and (user == "admin" or self.private_to in (None, user))

    def lineage(self):
        return {self}.union(*(old.lineage() for old in self.earlier))


class Teams(RuleBasedStateMachine):
    """Two users write to one dataset, through views, for themselves and for speakers, and are erased."""

    def __init__(self, memory, clock):
        super().__init__()
        self.memory, self.clock, self.claims = memory, clock, []
        for user in USERS:
            self.admit(user)

    def teardown(self):
        self.memory.forget(everything=True)

    def admit(self, user):
        self.memory.access.grant(user, "team", ["read", "write", "delete"])

    def view(self, user, scope):
        self.clock.advance(seconds=1)
        return self.memory.view(user=user, dataset="admin/team", scope=scope)

    def rivals(self, new):
        return [old for old in self.claims if old.current and old.place == new.place]

    def add(self, new, id, ended):
        assert id not in [old.id for old in self.claims]
        new.id, new.earlier = id, ended
        for old in ended:
            old.current = False
        self.claims.append(new)

    def erase(self, gone):
        self.claims = [each for each in self.claims if each not in gone]
        for each in self.claims:
            each.earlier = [old for old in each.earlier if old not in gone]

    @rule(notes=st.lists(NOTES, min_size=1, max_size=4))
    def remember(self, notes):
        for note in notes:
            self.remember_one(*note)

    def remember_one(self, user, scope, text, speaker, key, private, pinned):
        source = f"{user}'s notes"
        new = Claim(text, user, speaker, scope, key, user if private else None, pinned, [source])
        saved = self.view(user, scope).remember(
            text, speaker=speaker, key=key, private=private, pinned=pinned, source=source
        )
        if own := [old for old in self.rivals(new) if (old.said, old.author) == (new.said, user)]:
            assert (saved.id, saved.outcome) == (own[0].id, "duplicate")
            own[0].pinned |= pinned
            return
        ended = [old for old in self.rivals(new) if key and old.text != text]
        assert {record.id for record in saved.related} == {old.id for old in ended}
        self.add(new, saved.id, ended)

    @precondition(lambda self: self.claims)
    @rule(number=PICKS, user=st.sampled_from(USERS), scope=st.sampled_from(SCOPES))
    def forget(self, number, user, scope):
        claim = self.claims[number % len(self.claims)]
        if not claim.is_seen_by(user, scope):
            with pytest.raises(NotFound):
                self.view(user, scope).forget(claim.id)
            return
        assert self.view(user, scope).forget(claim.id) == len(claim.lineage())
        self.erase(claim.lineage())

    @rule(user=st.sampled_from(USERS), scope=st.sampled_from(SCOPES[1:]))
    def forget_a_scope(self, user, scope):
        gone = {each for each in self.claims if each.is_seen_by(user, scope)}
        assert self.view(user, "/").forget(scope=scope) == len(gone)
        self.erase(gone)

    @rule(user=st.sampled_from(USERS))
    def forget_a_user(self, user):
        gone = {each for each in self.claims if each.author == user}
        assert self.memory.forget(user=user) == len(gone)
        for each in self.claims:
            each.earlier = list(each.lineage() - {each})
        self.erase(gone)
        self.admit(user)

    @rule(user=st.sampled_from(USERS), scope=st.sampled_from(SCOPES))
    def a_view_sees_its_own_part(self, user, scope):
        view, seen = self.view(user, scope), [each for each in self.claims if each.is_seen_by(user, scope)]
        assert [record.id for record in view.list(status="all")] == [each.id for each in seen]
        assert {match.id for match in view.recall("like", limit=100)} == {each.id for each in seen if each.current}

    @invariant()
    def the_records_agree(self):
        assert [
            (
                one.id,
                one.text,
                one.author,
                one.speaker,
                one.written_scope,
                one.private,
                one.pinned,
                one.sources,
                one.status,
            )
            for one in self.memory.list(dataset="team", status="all")
        ] == [
            (
                *(one.id, one.text, one.author, one.speaker, one.scope, bool(one.private_to), one.pinned, one.sources),
                "current" if one.current else "superseded",
            )
            for one in self.claims
        ]


@pytest.mark.parametrize("machine", [Histories, Teams])
def test_the_store_agrees_with_a_plain_model(memory, clock, back_end, machine):
    seeded = settings(
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],  # Shrinking a failure takes minutes, and a history is short enough to read.
        max_examples={"sqlite": 20, "postgres": 8, "http": 3}[back_end],  # Behind the server is SQLite again.
        stateful_step_count=30,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: machine(memory, clock), settings=seeded)
    assert memory.stats().records == 0
