"""Gathers the context for a prompt: the speaker's profile, the matches, and the records needed to understand those."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from reverie._claims.changes import Change, changes_of
from reverie._claims.profile import SeveralPeople, gather_entries
from reverie._protocol.base import Caller
from reverie._protocol.profile import GatherContext, GetContext, Material
from reverie._recall.recall import datasets_to_search, recall, selection_for
from reverie._runtime import Runtime
from reverie._store import records, transfer
from reverie._store.records import Stored
from reverie._store.selection import Search
from reverie._text.context_text import pack_context
from reverie._text.facts import is_small_talk
from reverie._text.speakers import may_hold_claims, person_name
from reverie._types.claims import Evidence, Remark
from reverie._types.records import Match, Record

#: With no `limit`, a match is asked for every this many tokens of the budget, within these bounds.
_TOKENS_PER_MATCH, _FEWEST_MATCHES, _MOST_MATCHES = 40, 10, 200
#: A turn of at most this many words that follows a question is taken to need it. So is any turn of a quarter of that.
_REPLY_WORDS = 32
#: Only this many of the best matches bring in the reply to a question that they ask.
_ANSWERED = 3
#: A citation has this many more hex digits than it takes to number the dataset's records, and at least `_SHORTEST`.
_SPARE_DIGITS, _SHORTEST = 3, 6
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def get_context(runtime: Runtime, caller: Caller, request: GetContext) -> str:
    found = gather_context(runtime, caller, GatherContext(context=request))
    return pack_context(
        request.recall.question, found.name, found.entries, found.evidence, request.max_tokens, None
    ).text


def gather_context(runtime: Runtime, caller: Caller, gather: GatherContext) -> Material:
    request, asked = gather.context, gather.context.recall
    if "limit" not in asked.model_fields_set:
        limit = min(max(request.max_tokens // _TOKENS_PER_MATCH, _FEWEST_MATCHES), _MOST_MATCHES)
        matches = recall(runtime, caller, asked, runners_up=limit - asked.limit).matches
    else:
        matches = recall(runtime, caller, asked).matches
    selection = selection_for(caller, asked)
    with runtime.store.read() as tx:
        searched, evidence = datasets_to_search(tx, caller, asked), dict[str, Evidence]()
        for dataset in searched:
            is_own = (dataset.owner, dataset.name, dataset.is_session) == (caller.user, caller.dataset, False)
            evidence = _evidence(Search(tx, dataset, selection), matches, caller.user, is_own=is_own) | evidence
    ranks = {match.id: rank for rank, match in enumerate(matches)}
    ordered = sorted(evidence.values(), key=lambda one: ranks.get(one.record.id, len(ranks)))

    # The filters that choose a subject do not narrow the profile. Those that may choose a person or a time do.
    whose = replace(selection, kinds=None, categories=None, since=None, before=None, view=None)
    try:
        profile = gather_entries(runtime, caller, searched, whose, request.speaker, request.max_tokens)
    except SeveralPeople:
        profile = Material(None, [], 0)
    return replace(profile, evidence=ordered)


def _evidence(search: Search, matches: list[Match], user: str, *, is_own: bool) -> dict[str, Evidence]:
    """Return, by id, the `matches` that are in the searched dataset, and the records that they need beside them."""
    tx, dataset = search.tx, search.dataset
    by_id = {match.id: match for match in matches if match.kind != "message" or not is_small_talk(match.text)}
    seqs = transfer.seqs_by_id(tx, dataset, [*by_id, *(other.id for one in by_id.values() for other in one.conflicts)])
    loaded = {one.record.id: one for one in records.with_seqs(tx, dataset, search.selection, seqs.values())}
    matched = [loaded[id] for id in by_id if id in loaded]
    beside = defaultdict(list)
    for turn, other in _neighbours(search, matched):
        beside[turn.record.id].append(other.record.id)
        loaded[other.record.id] = other

    changes, waiting = dict[int, list[Change]](), list(loaded.values())
    while waiting:
        changes |= changes_of(search, waiting)
        later = (change.later for one in waiting for change in changes.get(one.seq, ()) if change.later)
        waiting = list({one.record.id: one for one in later if one.record.id not in loaded}.values())
        loaded |= {one.record.id: one for one in waiting}

    # `get` tries the handle's own dataset first, and then all the others together.
    digits = max(_SHORTEST, math.ceil(math.log(dataset.records + 1, 16)) + _SPARE_DIGITS) if is_own else 13
    found = {}
    for id, stored in loaded.items():
        remarks = [
            Remark(one.start, one.stop, one.is_sure, one.later.record.id if one.later else None)
            for one in changes.get(stored.seq, ())
        ]
        match, later_ids = by_id.get(id), {remark.later for remark in remarks}
        found[id] = Evidence(
            record=stored.record,
            citation=id[:digits] if _UUID.fullmatch(id) else id,
            order=stored.turn or stored.seq,
            other_user=_other_user(stored.record, user),
            is_match=match is not None,
            remarks=remarks + (_outdated_facts(match, remarks) if match else []),
            beside=beside[id],
            disputed_by=[one.id for one in (match.conflicts if match else ()) if one.id in loaded.keys() - later_ids],
        )
    return found


def _other_user(record: Record, user: str) -> str | None:
    """Return the author of `record` if its "I" would otherwise pass for `user`."""
    is_unnamed = may_hold_claims(record) and person_name(record.speaker, record.author) is None
    return record.author if is_unnamed and record.author != user else None


def _outdated_facts(match: Match, known: list[Remark]) -> list[Remark]:
    """Return remarks on the facts of a longer text that were superseded. One that was reworded marks the text's end."""
    remarked = {match.text[remark.start : remark.stop] for remark in known}
    parts = [part.rstrip(".") for part in match.outdated if part not in remarked]
    return [
        Remark(start, start + len(part), True, None)
        if (start := match.text.find(part)) >= 0
        else Remark(0, len(match.text), True, None, part)
        for part in parts
    ]


def _neighbours(search: Search, matched: list[Stored]) -> Iterator[tuple[Stored, Stored]]:
    """Yield each of the `matched` turns with the turn that it answers, or that answers it, if it needs one."""
    turns = [one for one in matched if one.record.kind == "message" and one.turn]
    near = records.neighbours(search, [one.seq for one in turns]) if turns else []
    loaded = records.with_seqs(search.tx, search.dataset, search.selection, near) if near else []
    by_turn = {(one.record.thread, one.turn): one for one in loaded}
    for rank, turn in enumerate(turns):
        before, after = (by_turn.get((turn.record.thread, (turn.turn or 0) + step)) for step in (-1, 1))
        words = len(turn.record.text.split())
        is_reply = before and words <= (_REPLY_WORDS if _asks(before) else _REPLY_WORDS // 4)
        if (
            before
            and is_reply
            and before.record.speaker != turn.record.speaker
            and not is_small_talk(before.record.text)
        ):
            yield turn, before
        if after and rank < _ANSWERED and _asks(turn) and after.record.speaker != turn.record.speaker:
            yield turn, after


def _asks(turn: Stored) -> bool:
    return turn.record.text.rstrip().endswith(("?", "？"))
