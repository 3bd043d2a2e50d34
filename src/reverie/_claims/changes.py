"""Follows the links of claims, to tell which parts of a record no longer hold and which later records say so."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from reverie._store import claims, records
from reverie._store.backend import micros
from reverie._store.claims import Claim, Key
from reverie._store.records import Stored
from reverie._store.selection import Search


@dataclass(frozen=True, slots=True)
class Change:
    """Some words of a record that were changed later, surely or probably."""

    start: int
    stop: int
    is_sure: bool
    #: The readable records that followed on the matter, oldest first.
    since: Sequence[Stored] = ()

    @property
    def later(self) -> Stored | None:
        return self.since[-1] if self.since else None


def changes_of(search: Search, shown: Sequence[Stored]) -> dict[int, list[Change]]:
    """Return the changes to each of the records `shown` that has any, by its number."""
    tx, dataset, selection = search.tx, search.dataset, search.selection
    seqs = {stored.seq for stored in shown if stored.read_by is not None}
    known = claims.with_successors(tx, dataset, seqs)
    chains = {key: list(successors(claim, known, search)) for key, claim in known.items() if claim.seq in seqs}
    # Other filters choose what is found, and must not hide that it has changed. A `where` may choose the person.
    readable = replace(selection.unfiltered(), status="current", as_of=selection.as_of, where=selection.where)
    wanted = {later.seq for chain in chains.values() for later, _ in chain}
    loaded = {one.seq: one for one in records.with_seqs(tx, dataset, readable, wanted)} if wanted else {}

    found: dict[int, list[Change]] = {}
    for key, chain in chains.items():
        if change := _change(known[key], chain, loaded, is_filtered=bool(selection.where)):
            found.setdefault(key[0], []).append(change)
    for stored in shown:
        for edit in claims.edits_of(stored):
            held = edit.until is not None and selection.as_of and micros(selection.as_of) < edit.until
            if edit.action == "ended" and not held:
                correction = records.with_id(tx, dataset, readable, edit.by) if edit.by else None
                found.setdefault(stored.seq, []).append(
                    Change(edit.start, edit.stop, True, [correction] if correction else [])
                )
    return found


def successors(claim: Claim, known: Mapping[Key, Claim], search: Search) -> Iterator[tuple[Claim, bool]]:
    """Yield the claims that followed `claim` on its matter, oldest first, each with whether it surely replaces it."""
    as_of, seen, at, is_sure = search.selection.as_of, {claim.key}, claim.at, True
    while claim.next and claim.next not in seen and (following := known.get(claim.next)):
        seen.add(following.key)
        if claim.relation != "repeats":
            if following.at < at or (as_of and following.at > micros(as_of)):
                return
            is_sure = is_sure and claim.relation != "unsure"
            yield following, is_sure
        claim = following


def _change(
    claim: Claim, chain: list[tuple[Claim, bool]], loaded: Mapping[int, Stored], *, is_filtered: bool
) -> Change | None:
    readable = [(later, is_sure) for later, is_sure in chain if later.seq in loaded]
    if not readable:  # What replaced it may have expired since, which does not make it true again.
        return Change(claim.start, claim.stop, True) if chain and chain[0][1] and not is_filtered else None
    sure = [later for later, is_sure in readable if is_sure]
    return Change(
        claim.start, claim.stop, bool(sure), [loaded[one.seq] for one in sure or (one for one, _ in readable)]
    )


def hidden_under_filter(search: Search, found: Collection[Claim]) -> set[Key]:
    """Return those of the claims `found` that are replaced or repeated by a record that passes the search's filter."""
    known = claims.with_successors(search.tx, search.dataset, {claim.seq for claim in found})
    as_of = search.selection.as_of
    passing = set(search.keep_selected(sorted({seq for seq, _ in known})))

    def is_hidden(claim: Claim) -> bool:
        if claim.relation is None:
            return claim.until is not None and not (as_of and micros(as_of) < claim.until)  # A user ended it.
        if claim.relation == "repeats" and claim.next_seq in passing:
            return True
        replacing = (later for later, is_sure in successors(claim, known, search) if is_sure)
        return claim.relation != "corrects" and any(later.seq in passing for later in replacing)

    return {claim.key for claim in found if is_hidden(claim)}
