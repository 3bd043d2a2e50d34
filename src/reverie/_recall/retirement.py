"""A procedure's record of success, which is read from its episodes so that a failure counts at once."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Literal

from reverie._protocol.procedure import following
from reverie._store import relations
from reverie._store.records import Stored, with_seqs
from reverie._store.selection import Search, Selection

Outcome = Literal["succeeded", "failed"]

#: Failures in a row that retire a procedure: the first if it has failed as often as not, the second in any case.
_DOUBTFUL_STREAK, _HOPELESS_STREAK = 3, 8
#: Of the episodes that said that they followed a procedure, this many of the newest are counted.
_MOST_FOLLOWERS = 500


def is_retired(history: Sequence[Outcome]) -> bool:
    streak = len([*takewhile("failed".__eq__, reversed(history))])
    is_doubtful = history.count("failed") >= history.count("succeeded")
    return streak >= (_DOUBTFUL_STREAK if is_doubtful else _HOPELESS_STREAK)


def histories(search: Search, records: Sequence[Stored]) -> dict[int, list[Outcome]]:
    """For the learned procedures among these, by seq: how the episodes that followed each ended, oldest first."""
    if not (procedures := [one for one in records if one.record.derived and one.record.kind == "procedure"]):
        return {}
    tx, dataset = search.tx, search.dataset
    sources = relations.sources_of(tx, dataset, [one.seq for one in procedures])
    found = {
        one.seq: dict(zip(sorted(sources[one.seq]), one.record.metadata["outcomes"], strict=False))
        for one in procedures
    }
    marks = {following(one.record.id): one.seq for one in procedures}
    guided = Selection(
        search.selection.reader, search.selection.scope, "current", kinds=("episode",), categories=tuple(marks)
    )
    newest = Search(tx, dataset, guided).everything()[-_MOST_FOLLOWERS:].tolist()
    for one in with_seqs(tx, dataset, guided, newest):
        for mark in marks.keys() & one.record.categories:
            found[marks[mark]][one.seq] = "succeeded" if one.record.metadata.get("success") else "failed"
    return {seq: [outcome for _, outcome in sorted(own.items()) if outcome] for seq, own in found.items()}


def in_force(search: Search, records: Sequence[Stored]) -> list[Stored]:
    """The records without the procedures that are retired."""
    known = histories(search, records)
    return [one for one in records if not is_retired(known.get(one.seq, ()))]
