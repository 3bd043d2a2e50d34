"""Chooses the entries of a person's profile, and orders them by what should be cut last."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from reverie._claims import changes, upkeep
from reverie._protocol.agent import reserved_conditions
from reverie._protocol.base import Caller
from reverie._protocol.profile import GatherProfile, GetProfile, Material
from reverie._runtime import Runtime
from reverie._store import access, claims
from reverie._store.backend import DatasetRow, from_micros
from reverie._store.claims import Claim
from reverie._store.selection import Search, Selection
from reverie._text.profile_text import is_essential, pack_profile
from reverie._text.speakers import person_name
from reverie._types.claims import TOPICS, PersonProfile, ProfileEntry, Topic, entry_id
from reverie._types.warnings import warn
from reverie.errors import InvalidInput

#: No entry takes fewer tokens than this. At first, an ordinary topic is asked for one in this many of the entries.
_ENTRY_TOKENS, _FIRST_SHARE = 8, 10
#: Under a `where`, outdated claims are loaded too, so this many times as many are.
_FILTERED_MARGIN = 4
#: Each round takes one more entry from every topic, in this order. Diet is first, since a wrong meal is a harm too.
_ROUND: list[Topic] = ["diet", *(topic for topic in TOPICS if topic != "diet")]
_MAX_NAMES_LISTED = 10


class SeveralPeople(InvalidInput):
    """Raised when no speaker is named, and the chat has several people and no user."""


class _Person(NamedTuple):
    """A person's name, or None for the user; the hashes of their claims; and the only author to take those from."""

    name: str | None
    hashes: set[int]
    author: str | None


def get_profile(runtime: Runtime, caller: Caller, request: GetProfile) -> PersonProfile:
    found = gather_profile(runtime, caller, GatherProfile(profile=request))
    return pack_profile(found.name, found.entries, found.pending, request.max_tokens, None)


def gather_profile(runtime: Runtime, caller: Caller, gather: GatherProfile) -> Material:
    request = gather.profile
    with runtime.store.read() as tx:
        dataset = access.require_dataset(tx, caller, request.dataset, "read")
        searched = [dataset] if dataset else []
        busy = upkeep.behind(runtime, tx, searched)
    upkeep.catch_up(runtime, busy)
    selection = Selection.of(
        caller, request.scope, status="current", as_of=request.as_of, withheld=reserved_conditions()
    )
    try:
        return gather_entries(runtime, caller, searched, selection, request.speaker, request.max_tokens)
    except SeveralPeople as error:
        raise InvalidInput(str(error)) from None


def gather_entries(
    runtime: Runtime,
    caller: Caller,
    searched: Sequence[DatasetRow],
    selection: Selection,
    speaker: str | None,
    max_tokens: int,
) -> Material:
    """Return enough of the entries of `speaker` in the datasets `searched` to fill `max_tokens`."""
    most = max_tokens // _ENTRY_TOKENS * (_FILTERED_MARGIN if selection.where else 1) + 1
    with runtime.store.read() as tx:
        searches = [Search(tx, dataset, selection) for dataset in searched]
        name, people, author = _choose_person(searches, caller, speaker)
        theirs = [Search(tx, dataset, replace(selection, author=author)) for dataset in searched]
        entries = [entry for search in theirs for person in people for entry in _entries(search, person, most)]
        pending = sum(claims.count_unread(search) for search in searches)
        if pending and not runtime.judge.runs_with(runtime.embedding.embedder(tx)):
            warn("the profile leaves out unread messages, since the local models are off; set REVERIE_JUDGE=on")
    return Material(name, _most_important_first(entries), pending)


def _choose_person(searches: Sequence[Search], caller: Caller, speaker: str | None) -> _Person:
    """Return the person whose profile is wanted. Where two users each know a Sam, each gets their own."""
    user = _Person(None, {claims.person_id(None, caller.user)}, None)
    if speaker is not None and person_name(speaker, caller.user) is None:
        return user
    speakers = {name for search in searches for name in claims.latest_speakers(search, caller.user)}
    names = {person_name(name, caller.user): name for name in sorted(speakers) if name}
    if speaker is not None:
        named, as_user = claims.person_id(speaker, caller.user), claims.person_id(None, speaker)
        is_known = person_name(speaker, caller.user) in names
        return _Person(speaker, {named}, caller.user) if is_known else _Person(speaker, {named, as_user}, None)
    if not names or None in names or (len(names) > 1 and "" in speakers):
        return user
    if len(names) > 1:
        listed = ", ".join(map(repr, list(names.values())[:_MAX_NAMES_LISTED]))
        raise SeveralPeople(f"several people speak here ({listed}); name one as the speaker")
    [name] = names.values()
    return _Person(name, {claims.person_id(name, caller.user), *user.hashes}, caller.user)


def _load(search: Search, person: int, most: int) -> dict[Claim, list[str]]:
    """Load a few claims of each topic, and more only if some topics have too few for that to make `most`."""
    for share in most // _FIRST_SHARE + 1, most:
        limits = {topic: most if topic in ("safety", "instruction") else share for topic in TOPICS}
        found = claims.newest_by_topic(search, person, limits)
        if len(found) >= most or max(Counter(claim.topic for claim in found).values(), default=0) < share:
            break
    return found


def _entries(search: Search, person: int, most: int) -> list[ProfileEntry]:
    found = _load(search, person, most)
    hidden = changes.hidden_under_filter(search, found) if search.selection.where else set()
    fixing = [claim.next_seq or 0 for claim in found if claim.relation == "corrects"]
    corrections = claims.of_records(search.tx, search.dataset, search.keep_selected(fixing) if fixing else [])
    entries = []
    for claim, repeats in found.items():
        if claim.key not in hidden:
            entry = _entry(claim, repeats)
            fix = corrections.get(claim.next) if claim.next and claim.relation == "corrects" else None
            if fix:
                entry = replace(
                    entry, text=f"{entry.text} … {fix.text}", sources=list(dict.fromkeys([*entry.sources, fix.id]))
                )
            entries.append(entry)
    return entries


def _entry(claim: Claim, repeats: list[str]) -> ProfileEntry:
    return ProfileEntry(
        id=entry_id(claim.id, claim.start),
        text=claim.text,
        at=from_micros(claim.at),
        topic=claim.topic,
        subject=claim.subject,
        sources=list(dict.fromkeys([claim.id, *sorted(repeats)])),
        pinned=bool(claim.pinned),
        private=claim.private_to is not None,
    )


def _most_important_first(entries: list[ProfileEntry]) -> list[ProfileEntry]:
    """Put safety first, then pins and instructions, and then each topic's newest in turn. Drop repeated words."""
    ranks, taken = {}, Counter[Topic]()
    for entry in sorted(entries, key=lambda entry: (entry.pinned, entry.at), reverse=True):
        if (words := (entry.text.casefold(), entry.topic)) not in ranks:
            taken[entry.topic] += 1
            tier = (entry.topic != "safety") + (not is_essential(entry))
            ranks[words] = (tier, not entry.pinned, taken[entry.topic], _ROUND.index(entry.topic)), entry
    return [entry for _, entry in sorted(ranks.values(), key=lambda ranked: ranked[0])]
