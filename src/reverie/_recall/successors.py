"""Leads from the superseded records that match a question to the versions that hold now.

Superseded records stay in the indexes, so a search meets them on its way to the current ones. They take no candidate's
place, and nothing of them is stored with a successor.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, field, replace

import numpy as np

from reverie._protocol.agent import reserved_conditions
from reverie._store import links
from reverie._store.backend import Seqs, Vector
from reverie._store.records import Candidate, CandidateSearch
from reverie._store.schema import TERM
from reverie._store.selection import Search, Selection, Visible

#: Only this many of a ranking's best records are checked for successors, so that a narrow filter adds little work.
_MAX_CHECKED = 1_000
#: A search of every version asks for this many records for each candidate, as PostgreSQL's exact search does.
_VERSIONS_PER_CANDIDATE = 4
_WITHHELD = reserved_conditions()


@dataclass(frozen=True, slots=True)
class TrackingSearch(CandidateSearch):
    """A search that notes which records ranked high enough to be candidates, but failed its filter."""

    #: For each ranking so far, the records that were kept and those that were skipped, best first.
    kept: list[list[int]] = field(default_factory=list, init=False, repr=False, compare=False)
    skipped: list[list[int]] = field(default_factory=list, init=False, repr=False, compare=False)

    def first_selected(self, ranked: Seqs, count: int) -> list[int]:
        found = Search.first_selected(self, ranked, count)
        end = int((ranked == found[-1]).argmax()) if found and len(found) == count else len(ranked)
        self.kept.append(found)
        self.skipped.append([seq for seq in ranked[: min(end, _MAX_CHECKED)].tolist() if seq not in self.loaded])
        return found

    def nearest_noting_skipped(self, vector: Vector, count: int, visible: Visible | None) -> list[int]:
        """Return the `count` selected records nearest to `vector`, and note the nearer ones that fail the filter."""
        start = len(self.kept)
        found = self.vector_index.nearest(self, vector, count, visible)
        # An index that filters in SQL does not show what it skipped, so that takes a second search.
        if found not in self.kept[start:] and links.has_versions(self.tx, self.dataset):
            every_version = Search(self.tx, self.dataset, self.selection.unfiltered())
            ranked = self.vector_index.nearest(every_version, vector, _VERSIONS_PER_CANDIDATE * count, visible)
            self.first_selected(np.array(ranked, np.int64), count)
        return found


def superseded(selection: Selection) -> Selection:
    """Return a filter for the superseded records that may lead to a record in `selection`."""
    # A `where` that names one customer lifts the withholding for all, and is not applied here. So all stay withheld.
    return replace(selection.unfiltered(), status="superseded", today=False, before=selection.as_of, withheld=_WITHHELD)


def find(search: TrackingSearch, count: int) -> dict[int, list[Candidate]]:
    """Map the selected successors of the records that `search` skipped to their best earlier versions.

    Each ranking gives up to `count` successors, and one earlier version for each.
    """
    steps = links.later_steps(search.tx, search.dataset, {seq for ranking in search.skipped for seq in ranking})
    if not steps:
        return {}
    successors = _successors_by_version(steps, search.keep_selected(sorted({newer for newer, _ in steps})))
    readable = CandidateSearch(search.tx, search.dataset, superseded(search.selection))
    readable.keep_selected([seq for ranking in search.skipped for seq in ranking if seq in successors])
    found: dict[int, list[Candidate]] = defaultdict(list)
    for ranking in search.skipped:
        best: dict[int, Candidate] = {}
        for seq in filter(readable.loaded.__contains__, ranking):
            for successor in successors[seq]:
                best.setdefault(successor, readable.loaded[seq])
        for successor, version in list(best.items())[:count]:
            found[successor].append(version)
    return found


def _successors_by_version(steps: Iterable[tuple[int, int]], selected: Sequence[int]) -> dict[int, list[int]]:
    """Map each version to the first `selected` records that follow it. `steps` are pairs of (newer, older)."""
    earlier, ends = defaultdict(list), set(selected)
    for newer, older in steps:
        if older not in ends:
            earlier[newer].append(older)
    found: dict[int, list[int]] = defaultdict(list)
    for successor in selected:
        waiting = list(earlier[successor])
        while waiting:
            if successor not in found[version := waiting.pop()]:
                found[version].append(successor)
                waiting += earlier[version]
    return found


def terms_of(candidate: Candidate) -> set[int]:
    """Return the ids of the terms that `candidate` has."""
    return set(np.frombuffer(candidate[-1], TERM)["id"].tolist())


def with_terms(candidate: Candidate, terms: Set[int]) -> Candidate:
    """Return a copy of `candidate` that also has each of `terms`."""
    missing = np.array([(term, 1) for term in sorted(terms - terms_of(candidate))], TERM)
    row = Candidate(*candidate)  # The store gives plain rows.
    return row._replace(terms=row.terms + missing.tobytes())
