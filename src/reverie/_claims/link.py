"""Links each new claim to the same person's claims that it replaces or repeats, or that replace it."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from reverie._claims.search_vectors import claim_vectors
from reverie._models import extractor
from reverie._models.embedder.protocol import embed_documents
from reverie._models.embedder.providers import cosine_range
from reverie._models.judge import Pair
from reverie._models.judge.space import Space, space_of
from reverie._runtime import Runtime
from reverie._store import claims, insert
from reverie._store.backend import DatasetRow, Vector
from reverie._store.claims import Claim, Key, Relation
from reverie._text.similarity import shared_words
from reverie._types.records import AUTHORITY

#: A claim is judged against at most this many others: the nearest by `Space.meaning`, plus this much for its own topic.
_NEIGHBOURS, _SAME_TOPIC = 5, 0.4
#: A claim that is further than this is not judged. Judging more, or further ones, found hardly any more changes.
_LEAST_NEARNESS = 0.1
#: A correction fixes the latest claims in its thread. With no thread, they must be from the last hour, in microseconds.
_CORRECTED_WITHIN = 3_600_000_000
#: A repeat with this many times the words says more, and is shown in place of the first.
_FULLER = 1.5
_UNNAMED = re.compile(r"^(?:it|they)\b|\b(?:his|her|him|that|this)\b|\bthe \w+$", re.IGNORECASE)
_NAME = re.compile(r"\s\W?[A-Z][a-z]")
_NEVER = np.iinfo(np.int64).max


def link_page(runtime: Runtime, dataset: DatasetRow, size: int) -> set[int]:
    """Link about `size` unlinked claims of `dataset`, oldest first, and return the numbers of their records."""
    with runtime.store.read() as tx:
        embedder, page = runtime.embedding.embedder(tx), claims.unlinked(tx, dataset, size)
    if not page:
        return set()
    space = space_of(embedder, cosine_range(embedder))
    vectors = embed_documents(embedder, [claim.text for claim in page])
    points = {claim.key: space.point(own[0]) for claim, own in zip(page, vectors, strict=True)}
    before, after = {claim.key: claim for claim in page}, dict[Key, Claim]()
    for _, alike in groupby(sorted(page, key=_peer_group), _peer_group):
        linker = _Linker(runtime, dataset, space, list(alike), points)
        after |= linker.link_all()
        before |= linker.loaded
    searchable = claim_vectors(runtime, embedder, dataset, {claim.seq for claim in page})

    with runtime.store.write() as tx:
        if (locked := tx.lock(dataset)) is None:
            return {claim.seq for claim in page}
        runtime.embedding.confirm(tx, embedder)
        now = claims.of_records(tx, locked, {seq for seq, _ in before})
        # If any of them was erased or linked meanwhile, the page is left to be linked again.
        if all(now.get(key) == claim for key, claim in before.items()):
            insert.extend_vectors(tx, locked, searchable)
            # A replacement is saved last, since it unlinks the repeats that came after it.
            for key, claim in sorted(after.items(), key=lambda item: item[1].relation == "replaces"):
                if key in points:
                    claims.save_link(tx, locked, claim, point=points[key].astype(np.float16).tobytes())
                elif claim != before[key]:
                    claims.save_link(tx, locked, claim)
    return {claim.seq for claim in page}


def _peer_group(claim: Claim) -> tuple[int, str, str, str]:
    return claim.person, claim.author, claim.scope, claim.private_to or ""


def _is_before(one: Claim, other: Claim) -> bool:
    if one.thread_id and one.thread_id == other.thread_id:  # An edited message has a new number, but keeps its turn.
        return (one.at, one.turn or 0) < (other.at, other.turn or 0)
    return (one.at, one.seq) < (other.at, other.seq)


def linked(older: Claim, newer: Claim, relation: Relation) -> Claim:
    """Return `older` with a link to `newer`, unless it has a surer or an earlier one.

    A claim is only doubted, and not replaced, if it is pinned, more trusted or longer lived than `newer`.
    """
    if (relation == "replaces" and older.pinned) or not _can_stand_for(newer, older):
        relation = "unsure"
    if relation == "replaces":
        if older.until is not None and older.until <= newer.at:
            return older
        older = older._replace(until=newer.at)
    elif older.relation not in (None, "unsure"):
        return older
    return older._replace(relation=relation, next_seq=newer.seq, next_start=newer.start)


def _can_stand_for(one: Claim, other: Claim) -> bool:
    expires_sooner = (one.expires or _NEVER) < (other.expires or _NEVER)
    return AUTHORITY[one.origin] >= AUTHORITY[other.origin] and not expires_sooner


def _may_be_about_different_things(older: Claim, newer: Claim) -> bool:
    """Return whether two tastes from different threads share no word, or one names nothing: "I love that film"."""
    is_vague = any(_UNNAMED.search(one.text) and not _NAME.search(one.text) for one in (older, newer))
    are_apart = older.topic == "tastes" and (older.thread_id is None or older.thread_id != newer.thread_id)
    return are_apart and (is_vague or not shared_words(older.text, newer.text))


class _Linker:
    """Links the claims `new`, which have one person, author, scope and privacy. Nothing is written."""

    def __init__(
        self, runtime: Runtime, dataset: DatasetRow, space: Space, new: list[Claim], points: dict[Key, Vector]
    ) -> None:
        self._runtime, self._dataset, self._space, self._new = runtime, dataset, space, new
        with runtime.store.read() as tx:
            found = claims.peers(tx, dataset, new[0], min(claim.at for claim in new))
        peers = [row for row in found if (row.seq, row.start) not in points]  # Another process may have linked them.
        rows: list[Any] = [*peers, *new]
        self._rows = {(row.seq, row.start): number for number, row in enumerate(rows)}
        self._keys, self._peers = list(self._rows), rows
        stored = (np.frombuffer(row.point, np.float16) for row in peers)
        self._points = np.array([*stored, *(points[claim.key] for claim in new)])
        self._seqs, self._times = np.array([row.seq for row in rows]), np.array([row.at for row in rows])
        self._topics = np.array([row.topic for row in rows])
        self._ends = np.array([_NEVER if row.until is None else row.until for row in rows])
        #: The claims as they were read from the store, and as they are with their new links.
        self.loaded: dict[Key, Claim] = {}
        self._claims = {claim.key: claim for claim in new}

    def link_all(self) -> dict[Key, Claim]:
        """Link each new claim in turn, and return every claim that was compared."""
        for key in (claim.key for claim in self._new):
            claim = self._claims[key]
            is_hidden = claim.until is not None and claim.until <= claim.at
            if not is_hidden and not (claim.is_correction and self._link_correction(claim)):
                judged = list(self._judge(claim, self._neighbours(claim)))
                likeliest = max((row[0] for _, newer, row in judged if newer == key), default=0)
                for older, newer, row in judged:
                    self._apply(self._claims[older], self._claims[newer], row, newer != key or row[0] == likeliest)
        return self._claims

    def _open_to(self, claim: Claim) -> Any:
        """Return the rows of other records' claims that were linked before `claim`, and held at its time or later."""
        end = self._rows[claim.key]
        holds = self._ends[:end] > np.maximum(self._times[:end], claim.at)
        return np.flatnonzero(holds & (self._seqs[:end] != claim.seq))

    def _neighbours(self, claim: Claim) -> list[Claim]:
        rows = self._open_to(claim)
        meaning = self._space.meaning((self._points @ self._points[self._rows[claim.key]])[rows])
        nearness = meaning + _SAME_TOPIC * (self._topics[rows] == claim.topic)
        best = np.argsort(-nearness, kind="stable")[:_NEIGHBOURS]
        found = self._load(rows[best[nearness[best] >= _LEAST_NEARNESS]])
        # Two facts were compared when they were written, by a judge that is trained for them.
        return [other for other in found if "message" in (claim.kind, other.kind)]

    def _load(self, rows: Sequence[int]) -> list[Claim]:
        keys = [self._keys[row] for row in rows]
        if missing := set(keys) - self._claims.keys():
            with self._runtime.store.read() as tx:
                found = claims.of_records(tx, self._dataset, {seq for seq, _ in missing})
            for key in missing & found.keys():
                self.loaded[key] = self._claims[key] = found[key]
        return [self._claims[key] for key in keys if key in self._claims]

    def _judge(self, claim: Claim, others: list[Claim]) -> Iterator[tuple[Key, Key, list[float]]]:
        """Yield the keys of the older and the newer of `claim` and each of `others`, with their probabilities."""
        pairs = [(other, claim) if _is_before(other, claim) else (claim, other) for other in others]
        rows = self._runtime.extractor.probabilities([Pair(older.text, newer.text) for older, newer in pairs])
        return ((older.key, newer.key, row) for (older, newer), row in zip(pairs, rows, strict=True))

    def _link_correction(self, claim: Claim) -> bool:
        """Link `claim` to the claim that it fixes, in its person's previous message. Return False if there is none."""
        earlier = {
            row: self._peers[row] for row in self._open_to(claim) if self._peers[row].thread_id == claim.thread_id
        }
        places = {row: (one.at, one.turn or one.seq) for row, one in earlier.items()}
        last = max((place for place in places.values() if place < (claim.at, claim.turn or claim.seq)), default=None)
        is_recent = last and (claim.thread_id or claim.at - last[0] <= _CORRECTED_WITHIN)
        recent = self._load([row for row, place in places.items() if place == last]) if is_recent else []
        best = max(self._judge(claim, recent), key=lambda judged: judged[2][0], default=None)
        if best is None:
            return False
        if best[2][0] < extractor.settings().thresholds.unsure and self._claims[best[0]].topic != claim.topic:
            return False
        older = self._claims[best[0]]
        # It can be read alone if it names the matter again, as "actually, I live in Evanston" does.
        stands_alone = shared_words(older.text, re.sub(r"\d\w*", "", claim.text)) > 0
        fixed = linked(older, claim, "replaces" if stands_alone else "corrects")
        self._save(fixed)
        if fixed.relation == "corrects":  # A profile shows it with what it fixes, since it says little alone.
            self._save(claim._replace(until=claim.at, relation="repeats", next_seq=fixed.seq, next_start=fixed.start))
        return True

    def _apply(self, older: Claim, newer: Claim, probabilities: list[float], is_likeliest: bool) -> None:
        """Link a pair by its verdict. `is_likeliest` means that `newer` is not more likely to replace another claim."""
        pair, settings = Pair(older.text, newer.text), extractor.settings()
        verdict = settings.thresholds.verdict(pair, probabilities)
        if older.text.casefold() == newer.text.casefold() or verdict == "repeats":
            self._merge(older, newer)
        elif verdict == "replaces":
            is_sure = (is_likeliest and older.topic != "safety") or probabilities[0] >= settings.surely_replaces
            is_sure = is_sure and not _may_be_about_different_things(older, newer)
            self._save(linked(older, newer, "replaces" if is_sure else "unsure"))
        elif verdict == "unsure" and probabilities[1] < settings.thresholds.repeats:
            self._save(linked(older, newer, "unsure"))

    def _merge(self, older: Claim, newer: Claim) -> None:
        """Show only one of two claims that say the same. That is the older, so that a repeat changes no profile."""
        differ_in_rank = older.topic != newer.topic and {older.topic, newer.topic} & {"instruction", "safety"}
        if differ_in_rank or older.until is not None or newer.until is not None:
            return
        says_more = len(newer.text.split()) > _FULLER * len(older.text.split())
        keeps_older = older.relation is None and not says_more and _can_stand_for(older, newer)
        kept, hidden = (older, newer) if keeps_older else (newer, older)
        if not hidden.pinned and _can_stand_for(kept, hidden):
            self._save(hidden._replace(until=newer.at, relation="repeats", next_seq=kept.seq, next_start=kept.start))

    def _save(self, claim: Claim) -> None:
        self._claims[claim.key] = claim
        self._ends[self._rows[claim.key]] = _NEVER if claim.until is None else claim.until
