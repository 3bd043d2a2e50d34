"""Fit the ranker's and the confidence's weights, and score them on stores that were left out of the fit.

    python benchmarks/fit_ranker.py SET... --facts PAIRS --work FOLDER [--ablate] [--write]

Candidates are gathered under the shipped weights, so after a large change run it twice.
"""

import argparse
import json
import random
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from fitting import fit_logistic, fit_softmax

from reverie import Memory
from reverie._models.embedder.protocol import embed_query
from reverie._models.embedder.providers import cosine_range
from reverie._recall import confidence, recall, signals
from reverie._recall.candidates import Collector, QueryVectors
from reverie._recall.question import Question, add_first_person, find_speakers
from reverie._store.database import Store
from reverie._store.records import UNRESTRICTED
from reverie._store.selection import Search
from reverie.embedders import CachedEmbedder, load_embedder
from reverie.evals import sets
from reverie.evals._figures import auroc, calibration_error

FOLDS = 3
#: Not fitted: the sets have too few identifiers, question-only turns and summaries, and the reranker is not run here.
FIXED = ("identifier.exact", "manner.only_asks", "summary.suits", "reranker.verdict")
ON_TOPIC = (
    "constant",
    "closeness",
    "close_and_covering",
    "unknown_date",
    "rare_words",
    "known_words",
    "known_entity",
    "unknown_entities",
    "names_a_speaker",
    "size",
)
FOUND = ("constant", "shown_belief", "chat")
FOREIGN_PER_SET = 300


@dataclass
class Case:
    """A question put to a store. `scored` is what the ranker saw, and `wanted` marks the right candidates."""

    set: str
    fold: int
    k: int
    scored: signals.ScoredPool
    wanted: np.ndarray
    needed: int
    foreign: bool

    def under(self, ranking):
        return signals.ScoredPool(self.scored.comparison, self.scored.features, ranking)

    def found(self, ranking, k):
        scored = self.under(ranking)
        order = np.argsort(-scored.totals, kind="stable")
        return int(self.wanted[order[scored.is_related[order]][:k]].sum())


def fact_stores(path):
    """Yield small stores of plain facts, as most agents have, with questions that they can and cannot answer."""
    pairs, shuffle = [json.loads(line) for line in path.read_text("utf-8").splitlines()], random.Random(0)
    for number, size in enumerate([1, 2, 3, 5, 8, 15, 30, 60] * 3):
        chosen = shuffle.sample(pairs[number % FOLDS :: FOLDS], size)
        texts = [pair["new" if pair["label"] == "replaces" else "old"] for pair in chosen]
        texts += [pair["new"] for pair in chosen if pair["label"] == "coexists"]
        items = [sets.Item(str(index), {"text": text, "kind": "passage"}) for index, text in enumerate(texts)]
        asked = [sets.Question(p["question"], None, "facts", frozenset({str(i)}), None) for i, p in enumerate(chosen)]
        yield sets.Store(str(number), str(path), items, asked[:20])


def collect(name, stores, others, embedder, work):
    """Return a case for each store's own questions, and for a sample of `others`, which it cannot answer."""
    path, shuffle, cases = work / f"{name}.db", random.Random(0), []
    with Memory(path, embedder=embedder) as memory:
        written = {dataset.name for dataset in memory.datasets()}
        for number, store in enumerate(stores):
            if str(number) not in written:
                memory.remember_many([item.note for item in store.items], dataset=str(number))
    database = Store(path, clock=None, read_only=True)
    k = 1 if name == "facts" else 10 if any("thread" in item.note for item in stores[0].items) else 5
    for number, store in enumerate(stores):
        seqs = {item.id: seq for seq, item in enumerate(store.items, 1)}
        foreign = shuffle.sample(others, FOREIGN_PER_SET // len(stores))
        for index, asked in enumerate([*store.questions, *foreign]):
            with database.read() as tx:
                question = Question(asked.text, asked.at or tx.time)
                searches = [Search(tx, tx.find_dataset("admin", str(number)), UNRESTRICTED)]
                wordings = add_first_person(question.subject, find_speakers(question, searches, UNRESTRICTED))
                query = QueryVectors([embed_query(embedder, *wordings)], *cosine_range(embedder))
                collector = Collector(searches, query, UNRESTRICTED)
                scored = recall.hybrid_search(collector, question, recall.FAST, 10, signals.load_weights().ranking)
            is_foreign = index >= len(store.questions)
            right = [] if is_foreign else [seqs[id] for id in asked.evidence]
            wanted = np.isin(scored.comparison.pool.seqs, right)
            fold = (number if len(stores) >= FOLDS else index) % FOLDS
            cases.append(Case(name, fold, k, scored, wanted, len(right), is_foreign))
    database.close()
    return cases


def shares(cases):
    """Return each case's weight: a compromise between weighting every question equally and every set equally."""
    sizes = Counter((case.set, case.foreign) for case in cases)
    return np.array([sizes[case.set, case.foreign] ** -0.7 for case in cases])


def fit_ranking(cases, without=None):
    cases = [case for case in cases if case.wanted.any()]
    kept = [name for name in cases[0].scored.features if name.partition(".")[0] != without]
    fixed = {name: signals.load_weights().ranking[name] for name in FIXED if name.partition(".")[0] != without}
    names = [name for name in kept if name not in fixed]
    tables = [np.column_stack([case.scored.features[name] for name in names]) for case in cases]
    offsets = [case.under(fixed).totals for case in cases]
    worth = shares(cases) / [case.needed for case in cases]
    return dict(zip(names, fit_softmax(tables, [case.wanted for case in cases], worth, offsets), strict=True)) | fixed


def fit_confidence(cases, ranking):
    inputs = [confidence.model_inputs(case.under(ranking), 10) for case in cases]
    on_topic = fit_logistic([[c[n] for n in ON_TOPIC] for c in inputs], [not c.foreign for c in cases], shares(cases))
    # Fitted at several limits, so that the confidence depends on the caller's limit.
    own = [(case, limit) for case in cases if not case.foreign for limit in (3, 10)]
    rows = [[found[name] for name in FOUND] for found in (confidence.model_inputs(c.under(ranking), k) for c, k in own)]
    found = fit_logistic(rows, [case.found(ranking, k) > 0 for case, k in own], shares([case for case, _ in own]))
    return signals.Weights(ranking, dict(zip(ON_TOPIC, on_topic, strict=True)), dict(zip(FOUND, found, strict=True)))


def held_out_recall(cases, without=None):
    recalls = defaultdict(list)
    for fold in range(FOLDS):
        ranking = fit_ranking([case for case in cases if case.fold != fold], without)
        for case in cases:
            if case.fold == fold and case.needed:
                recalls[f"{case.set}@{case.k}"].append(case.found(ranking, case.k) / case.needed)
    return "  ".join(f"{name} {np.mean(values):.3f}" for name, values in sorted(recalls.items()))


def report_confidence(cases):
    own, foreign = defaultdict(list), defaultdict(list)
    for fold in range(FOLDS):
        learn = [case for case in cases if case.fold != fold]
        fitted = fit_confidence(learn, fit_ranking(learn))
        for case in (case for case in cases if case.fold == fold):
            sure = confidence.estimate(case.under(fitted.ranking), 10, fitted)
            (foreign if case.foreign else own)[case.set].append((sure, case.found(fitted.ranking, 10) > 0))
    for name in sorted(own):
        low = np.mean([sure < 0.3 for sure, _ in foreign[name]])
        separation = auroc(own[name])
        print(
            f"{name:12} calibration error {calibration_error(own[name]):.3f}"
            f"  AUROC {separation and round(separation, 3)}  foreign under 0.3: {low:.3f}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", type=Path)
    parser.add_argument("--facts", type=Path, required=True, help="JSON Lines of old, new, label and question")
    parser.add_argument("--work", type=Path, required=True, help="keeps the stores between runs")
    parser.add_argument("--cache", type=Path, help="an embedding cache")
    parser.add_argument("--ablate", action="store_true", help="also refit without each signal")
    parser.add_argument("--write", action="store_true", help="replace the shipped weights")
    args = parser.parse_args()

    embedder = CachedEmbedder(load_embedder("default"), args.cache or args.work / "embeddings.db")
    every = {path.name.partition(".")[0]: list(sets.read_set(path)) for path in args.sets}
    every["facts"] = list(fact_stores(args.facts))
    cases = []
    for name, stores in every.items():
        questions = [[q for store in every[other] for q in store.questions] for other in every if other != name]
        others = [question for group in questions for question in random.Random(0).choices(group, k=200)]
        cases += collect(name, stores, others, embedder, args.work)

    print(f"{'all signals':22}", held_out_recall(cases))
    for signal in cases[0].scored.by_signal.signals if args.ablate else ():
        print(f"{'without ' + signal:22}", held_out_recall(cases, signal), flush=True)
    report_confidence(cases)
    fitted = fit_confidence(cases, fit_ranking(cases))
    rounded = {part: {name: round(float(w), 2) for name, w in own.items()} for part, own in fitted._asdict().items()}
    print(rounded)
    if args.write:
        Path(signals.__file__).with_name("weights.json").write_text(json.dumps(rounded, indent=2) + "\n", "utf-8")


if __name__ == "__main__":
    main()
