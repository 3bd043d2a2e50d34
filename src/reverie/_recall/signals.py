"""Scores a recall's candidates: computes their features, sums them by weight, and adds recency and importance.

A feature is an array with a value for each candidate, named `signal.detail`. `Match.reasons` sums features by signal.
Nothing here reads the store. In this package, `c` is always a `Comparison`.
"""

import json
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from itertools import accumulate, chain
from typing import NamedTuple, Self

import numpy as np

from reverie._recall.candidates import Corpus, Flags, Floats, Pool
from reverie._recall.question import Question, name_terms
from reverie._store.backend import DAY, EPOCH_DAY, micros
from reverie._store.keywords import saturation
from reverie._text.terms import ENDS_WITH_QUESTION, IS_ONLY_QUESTION, MENTIONS_TIME, TermKind
from reverie._types.records import Lens

Features = dict[str, Floats]

#: The bits of a term's id that hold its `TermKind`.
_KIND = 3
#: A pool of up to this size is most of a small store, so its median does not show what a poor match scores.
_SMALL_POOL = 20
#: A turn that is a question with more terms than this also states something.
_MAX_PURE_QUESTION_TERMS = 14
#: An entity that is in more records than this connects everything, so hops do not follow it.
_MAX_LINK_FREQUENCY = 200
_MAX_LINK_NAMES = 150
#: A record with up to this many terms is one statement, so hops follow its plain words as well as its entities.
_SHORT_RECORD_TERMS = 24
#: A record that shares no word with the question is unrelated below this closeness, or this share of the highest.
#: On the evaluation sets, 98% of the right records that share no word with their question are above that closeness.
_RELATED_CLOSENESS, _RELATED_SHARE = 0.38, 0.45
#: About one unrelated short fact in a hundred is closer than this.
_LOOSE_CLOSENESS = 0.57
#: A record is also related if one of these signals adds more than this to its score.
_INDIRECT_SIGNALS, _RELATED_INDIRECT_SCORE = {"neighbours", "hop", "speaker", "summary"}, 1.0
#: The signals that a superseded version's terms and closeness can raise for its successor.
_INHERITED_SIGNALS = ("meaning", "keywords", "identifier", "date")
#: Relevance is divided by this, to span about as much as the lens's other signals, which run from 0 to 1.
_RELEVANCE_SPAN = 10.0
#: The most that votes can move a score, and how many votes move it three quarters of that.
_MAX_FEEDBACK, _FEEDBACK_VOTES = 2.0, 3


class Weights(NamedTuple):
    """The contents of `weights.json`, which `benchmarks/fit_ranker.py` fits and writes."""

    #: Each feature's weight in a candidate's score, which is on the scale of log-odds.
    ranking: Mapping[str, float]
    #: The two logistic models whose product is the confidence.
    on_topic: Mapping[str, float]
    found: Mapping[str, float]


@cache
def load_weights() -> Weights:
    return Weights(**json.loads(files(__package__).joinpath("weights.json").read_bytes()))


class Comparison:
    """How well each candidate matches the question by keywords and by vectors. Ranking features are built on this."""

    def __init__(self, question: Question, pool: Pool, corpus: Corpus, *, by_speaker: bool = True) -> None:
        self.question, self.pool, self.corpus = question, pool, corpus
        asked = set(question.words if by_speaker else ())
        self.speakers = {name for name in set(pool.speakers) if name and name_terms(name) & asked}
        # A speaker's name selects that speaker's turns. As a keyword it would match every greeting.
        self.names = [word for word in question.words if any(word in name_terms(name) for name in self.speakers)]
        self.words = [word for word in question.words if word not in self.names] or question.words
        pool.cache_counts([*question.terms, ENDS_WITH_QUESTION, IS_ONLY_QUESTION, MENTIONS_TIME])
        counts = pool.counts(self.words)
        #: Whether each candidate (a row) has each word (a column).
        self.has = counts > 0
        # A word that no candidate has counts as unknown, even if a record that the filters left out has it.
        rarity = np.where(self.has.any(axis=0), corpus.rarities(self.words), corpus.rarity_of_unknown_term)
        #: Each word's share of the question, by rarity.
        self.shares = rarity / (rarity.sum() or 1)
        self.bm25 = saturation(counts, pool.lengths[:, None] / corpus.average_length) @ self.shares
        self.coverage = self.has @ self.shares
        known = pool.closeness[~np.isnan(pool.closeness)]
        self.median_closeness = _median(known) if len(known) else 0.0
        self.closeness = np.where(np.isnan(pool.closeness), self.median_closeness, pool.closeness)

    @cached_property
    def direct_match(self) -> Floats:
        """Return each candidate's vector plus keyword score, scaled so that the median is 0 and the best is 1."""
        match = self.closeness + self.bm25
        usual = _median(match) if self.pool.size > _SMALL_POOL else min(match.min(), match.max() - 0.5)
        return np.asarray(np.maximum(match - usual, 0) / max(match.max() - usual, 0.2))


def _median(values: Floats) -> float:
    return float(np.partition(values, len(values) // 2)[len(values) // 2])


def own_features(c: Comparison) -> Features:
    """Return the features that come from each candidate's own text, speaker and date."""
    question, pool = c.question, c.pool
    asks, only_asks, dated = pool.counts([ENDS_WITH_QUESTION, IS_ONLY_QUESTION, MENTIONS_TIME]).T * pool.is_message
    # A word that most of the pool has cannot tell candidates apart, however rare it is in the dataset.
    pool_frequency = np.maximum(c.has[~pool.by_assistant].sum(axis=0), 1)
    return {
        "meaning.closeness": c.closeness,
        "keywords.bm25": c.bm25 / max(c.bm25.max(), 0.1),
        "keywords.telling": c.has @ (c.shares / np.sqrt(pool_frequency)),
        "identifier.exact": pool.has_any(question.identifiers),
        "speaker.named": _match_speakers(c, c.names),
        # "What did Ana tell Ben?" is about Ana's words.
        "speaker.first": _match_speakers(c, c.names[:1]),
        "speaker.assistant": pool.by_assistant * float(not question.asks_assistant),
        "date.day": pool.has_any(question.days),
        "date.month": pool.has_any(question.months),
        "date.said": _nearness_in_time(question, pool),
        "date.answers_when": dated * question.asks_when,
        "summary.suits": pool.is_summary * (1.0 if question.is_broad else -1.0),
        "manner.asks": asks,
        "manner.only_asks": only_asks * (pool.lengths <= _MAX_PURE_QUESTION_TERMS),
        "manner.opens": (pool.turns == 1) * pool.is_message * 1.0,
    }


def _match_speakers(c: Comparison, names: list[int]) -> Floats:
    """Return 1 for each candidate spoken by someone in `names`, else 0. With no speaker, a mention of them counts."""
    if not names:
        return np.zeros(c.pool.size)
    speakers = {speaker for speaker in c.speakers if not name_terms(speaker).isdisjoint(names)}
    return c.pool.said_by(speakers) + c.pool.said_by({None}) * c.pool.has_any(names)


def _nearness_in_time(question: Question, pool: Pool) -> Floats:
    """Return how near each candidate's date is to a period that the question names, from 0 to 1."""
    nearness = np.zeros(pool.size)
    for period in question.periods:
        said = pool.at // DAY + EPOCH_DAY
        # People mention an event in the week or so after it, and seldom long before.
        distance = np.maximum(said - period.last, 0) / 7 + np.maximum(period.first - said, 0) / 2
        nearness = np.maximum(nearness, np.exp(-distance))
    return nearness


def context_features(c: Comparison) -> Features:
    """Return the features that come from the turns around each candidate, and from the rest of its thread."""
    pool = c.pool
    before, after, earlier = pool.neighbours(-1, 1, -2)
    # A missing neighbour has the index -1, which reads the zero appended to each of these arrays.
    direct = np.append(c.direct_match, 0)
    has = np.vstack([c.has, np.zeros(len(c.words), np.bool_)])
    by_person = np.append(pool.is_message & ~pool.by_assistant, False)
    above_median = np.maximum(c.closeness - c.median_closeness, 0)
    similar_question = np.append(pool.counts([ENDS_WITH_QUESTION])[:, 0] * above_median, 0)
    thread_has = np.zeros_like(c.has)
    holders, words = np.nonzero(c.has)
    thread_has[pool.threads[holders], words] = True
    return {
        "neighbours.replies": direct[before] * by_person[before] * by_person[:-1],
        "neighbours.answers": similar_question[before],
        "neighbours.after": direct[after],
        "neighbours.earlier": direct[earlier],
        "neighbours.words": ((has[before] | has[earlier]) & ~c.has) @ c.shares,
        "thread.words": (thread_has[pool.threads] & ~c.has) @ c.shares,
        "manner.introduces": _share_of_first_uses(pool) * pool.is_message,
    }


def _share_of_first_uses(pool: Pool) -> Floats:
    """Return the fraction of each candidate's terms that it is the first to use and that later candidates repeat."""
    is_word_or_entity = pool.term_ids & _KIND <= TermKind.ENTITY
    owners = pool.owners[is_word_or_entity]
    oldest_first = np.lexsort((pool.seqs, pool.datasets))
    # Each use packs a term with its candidate's position in time (the low 20 bits), so one sort orders by both.
    uses = np.sort(pool.term_ids[is_word_or_entity] << 20 | np.argsort(oldest_first)[owners])
    same = uses[1:] >> 20 == uses[:-1] >> 20
    first_of_several = uses[:-1][same & ~np.append(False, same[:-1])[: len(same)]]
    introduced = np.bincount(oldest_first[first_of_several & (2**20 - 1)], minlength=pool.size)
    return np.asarray(introduced / (np.bincount(owners, minlength=pool.size) + 5))


def link_terms(c: Comparison, seed: int) -> list[int]:
    """Return the search terms, mostly entity names, that can lead from the candidate `seed` to related records."""
    terms = c.pool.terms_of(seed)
    kinds = terms & _KIND
    names = terms[(kinds == TermKind.ENTITY) | (kinds == TermKind.TITLE)][:_MAX_LINK_NAMES] & ~_KIND
    words = terms[kinds == TermKind.WORD].tolist() if len(terms) <= _SHORT_RECORD_TERMS else []
    as_entities, as_titles = (names | int(TermKind.ENTITY)).tolist(), (names | int(TermKind.TITLE)).tolist()
    return sorted({*as_entities, *as_titles, *words} - c.question.terms)


def _rare_links(c: Comparison, seed: int) -> list[int]:
    return [term for term in link_terms(c, seed) if 0 < c.corpus.frequencies.get(term, 0) <= _MAX_LINK_FREQUENCY]


def hop_query(c: Comparison, seed: int) -> dict[int, float]:
    """Return a weighted keyword query: the rare names in the candidate `seed`, and the question words it lacks."""
    rarity = c.corpus.rarity
    links = {term: rarity(term) * (1.5 if term & _KIND == TermKind.TITLE else 0.5) for term in _rare_links(c, seed)}
    return links | {word: rarity(word) for word, had in zip(c.words, c.has[seed], strict=True) if not had}


def hop_features(c: Comparison, seeds: Mapping[int, float]) -> Features:
    """Return features that reward sharing a rare name with a top candidate. `seeds` maps top candidates to weights."""
    pool = c.pool
    features = {f"hop.{name}": np.zeros(pool.size) for name in ("title", "entity", "completes", "repeats", "seed")}
    for seed, weight in seeds.items():
        terms = _rare_links(c, seed)
        kinds = np.array(terms, np.int64) & _KIND
        shared = (pool.counts(terms) > 0) * (c.corpus.rarities(terms) / c.corpus.rarity_of_unique_term)
        shared[seed] = 0
        title = shared[:, kinds == TermKind.TITLE].max(axis=1, initial=0)
        words_discounted = shared * np.where(kinds == TermKind.WORD, 0.8, 1)
        entity = words_discounted[:, kinds != TermKind.TITLE].max(axis=1, initial=0) ** 2
        link, uncovered = np.maximum(title, entity), c.shares * ~c.has[seed]
        from_seed = {
            "hop.title": title,
            "hop.entity": entity,
            "hop.completes": link * (c.has @ uncovered) / (uncovered.sum() + 0.1),
            "hop.repeats": link * (c.has @ (c.shares - uncovered)),
        }
        for name, values in from_seed.items():
            features[name] = np.maximum(features[name], values * weight)
        features["hop.seed"][seed] = 1
    return features


class SignalScores(NamedTuple):
    """Scores broken down by signal, such as keywords or recency. `table` is indexed by signal, then candidate."""

    signals: tuple[str, ...]
    table: Floats

    def total(self) -> Floats:
        return np.asarray(self.table.sum(axis=0))

    def largest_of(self, signals: Set[str]) -> Floats:
        return np.asarray(self.table[[signal in signals for signal in self.signals]].max(axis=0, initial=0))

    def times(self, factor: float) -> Self:
        return self._replace(table=self.table * factor)

    def plus(self, **more: Floats) -> Self:
        return self._replace(signals=(*self.signals, *more), table=np.concatenate([self.table, [*more.values()]]))

    def reasons(self, candidates: Sequence[int]) -> list[dict[str, float]]:
        """Return, for each index in `candidates`, the signals that changed its score and by how much."""
        columns = self.table[:, candidates].T.tolist()
        return [{name: part for name, part in zip(self.signals, column, strict=True) if part} for column in columns]


@dataclass(frozen=True)
class ScoredPool:
    """Every candidate's features, and the relevance scores that they give under `weights`."""

    comparison: Comparison
    features: Features
    weights: Mapping[str, float]

    @cached_property
    def by_signal(self) -> SignalScores:
        signals, names, starts = _group_by_signal(tuple(self.features))
        weights = np.array([self.weights.get(name, 0) for name in names], np.float64)[:, None]
        table = np.add.reduceat(weights * np.array([self.features[name] for name in names]), starts)
        if "hop" in signals and (hop := table[signals.index("hop")]).any():
            # Cap the hop signal, so that a record reached from the best hit stays behind that hit.
            without_hop = table[[signal != "hop" for signal in signals]].sum(axis=0)
            best = int(without_hop.argmax())
            cap = without_hop[best] + hop[best] - without_hop
            np.minimum(hop, cap - 1e-3 * (np.arange(len(cap)) != best), out=hop)
        return SignalScores(signals, table)

    @cached_property
    def totals(self) -> Floats:
        return self.by_signal.total()

    @cached_property
    def is_related(self) -> Flags:
        """Return a mask of the candidates that are related to the question at all. The rest are never shown."""
        c = self.comparison
        threshold = max(_RELATED_CLOSENESS, _RELATED_SHARE * c.closeness.max())
        related = (c.coverage > 0) | (c.pool.closeness > threshold)
        related &= bool(c.question.words)
        related |= c.pool.has_any(c.question.days or c.question.months) > 0
        if related.any():
            related |= self.by_signal.largest_of(_INDIRECT_SIGNALS) > _RELATED_INDIRECT_SCORE
        return np.asarray(related)

    @cached_property
    def is_loose_match(self) -> Flags:
        """Return a mask of the candidates, other than the closest, that match only by a weak vector similarity."""
        c = self.comparison
        loose = (c.coverage == 0) & (c.pool.has_any(c.question.months) == 0) & (self.features["hop.completes"] == 0)
        loose &= c.closeness < min(_LOOSE_CLOSENESS, c.closeness.max())
        return np.asarray(loose & (self.by_signal.largest_of(_INDIRECT_SIGNALS - {"hop"}) <= _RELATED_INDIRECT_SCORE))

    def best_by_score_or_match(self, count: int) -> list[int]:
        """Return the indexes of the top `count` candidates by total score, plus the top `count` by text match alone."""
        return list({*_highest(self.totals, count), *_highest(self.comparison.direct_match, count)})

    def choose_seeds(self, count: int) -> dict[int, float]:
        """Return {index: weight} for up to `count` top candidates whose entities are followed to find more records."""
        # A chat turn is continued by its neighbours, and not by the names in it.
        is_message = self.comparison.pool.is_message
        best = [index for index in _highest(self.totals, count) if not is_message[index] and self.is_related[index]]
        return {index: float(np.exp((self.totals[index] - self.totals.max()) / 2)) for index in best}


@cache
def _group_by_signal(features: tuple[str, ...]) -> tuple[tuple[str, ...], list[str], list[int]]:
    """Group feature names by their prefix. Return the prefixes, the reordered names and where each group starts."""
    groups: dict[str, list[str]] = {}
    for name in features:
        groups.setdefault(name.partition(".")[0], []).append(name)
    return tuple(groups), [*chain(*groups.values())], [0, *accumulate(map(len, groups.values()))][:-1]


def _highest(scores: Floats, count: int) -> list[int]:
    return list((-scores).argsort(kind="stable")[:count].tolist())


def credit_successors(scored: ScoredPool, own_pool: Pool, heirs: list[int]) -> SignalScores:
    """Return the scores by signal, with what the `heirs` gain from superseded versions moved to the signal "successor".

    `own_pool` has the same candidates without those gains.
    """
    c = Comparison(scored.comparison.question, own_pool, scored.comparison.corpus)
    own = ScoredPool(c, own_features(c), scored.weights).by_signal
    signals, table = scored.by_signal.signals, scored.by_signal.table.copy()
    gains = np.zeros(own_pool.size)
    for signal in _INHERITED_SIGNALS:
        row = table[signals.index(signal)]
        gain = np.maximum(row[heirs] - own.table[own.signals.index(signal), heirs], 0)
        row[heirs] -= gain
        gains[heirs] += gain
    return SignalScores(signals, table).plus(successor=gains)


def apply_lens(lens: Lens, c: Comparison, relevance: SignalScores) -> SignalScores:
    """Return the final scores: `relevance` with feedback, recency and importance added, weighted as `lens` says."""
    pool = c.pool
    overall = np.maximum(c.closeness, 0) + c.coverage
    resemblance = np.maximum(overall / max(overall.max(), 1e-9), (c.coverage / max(c.coverage.max(), 1e-9)) ** 2)
    # Recency and importance count for nothing below 40% of the best candidate's resemblance, and in full from 60%.
    on_subject = ((resemblance - 0.4) / 0.2).clip(0, 1)
    age = np.maximum(micros(c.question.now) - pool.at, 0) / DAY
    # Importance is measured from the lowest on the subject, so that no record on the subject is penalised for it.
    lowest = pool.importance[on_subject > 0].min(initial=0.5)
    scores = relevance.times(lens.relevance / _RELEVANCE_SPAN).plus(
        feedback=_MAX_FEEDBACK * lens.relevance / _RELEVANCE_SPAN * np.tanh(pool.feedback / _FEEDBACK_VOTES),
        recency=lens.recency * on_subject * np.exp2(-np.minimum(age / lens.half_life_days, 1_000)),
        importance=lens.importance * on_subject * (pool.importance - lowest),
    )
    return scores.times(1 / (lens.relevance + lens.recency + lens.importance))
