"""What every system is given, and how its answers are scored."""

from collections import defaultdict
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import fmean

from benchmarks.corpus import Corpus
from benchmarks.embedders import text_of
from reverie.evals._facts import read_pairs
from reverie.evals.sets import Question, read_set

SIZES = (400, 10_000)
TIMED_RECALLS = 100
TIMED_WRITES = 40


class Workload:
    def __init__(self, conversations: Path, pairs: Path) -> None:
        self._stores = list(read_set(conversations))
        self._pairs = read_pairs(pairs)
        self._asked_pairs = [pair for pair in self._pairs if pair.label != "duplicate"]
        self._corpus = Corpus.read(conversations)
        # Each has one more, which is not timed.
        self.timed_questions = [_question(question) for question in self._corpus.questions[: TIMED_RECALLS + 1]]
        self.timed_facts = [pair.old for pair in self._pairs[: TIMED_WRITES + 1]]

    def scored(self) -> list[dict]:
        """A store for each conversation, and a last one of facts. They are dated from today, as CrewAI's recency is."""
        stores = [
            {"notes": [_note(item.note) for item in store.items], "questions": list(map(_question, store.questions))}
            for store in self._stores
        ]
        old, new = ((datetime.now(UTC) - timedelta(days=days)).isoformat() for days in (32, 1))
        notes = [_note({"text": pair.old, "at": old}) for pair in self._pairs]
        notes += [_note({"text": pair.new, "at": new}) for pair in self._pairs]
        questions = [{"text": pair.question, "at": None} for pair in self._asked_pairs]
        return [*stores, {"notes": notes, "questions": questions}]

    def sized(self, records: int) -> dict:
        """The timed questions are asked here too, so that the vector of any rewording of them is in the cache."""
        notes = [_note(note) for note in self._corpus.notes(0, records)]
        return {"notes": notes, "questions": self.timed_questions if records == min(SIZES) else []}

    def score(self, answers: list[list[list[str]]]) -> dict:
        """`answers` has the texts found for each question of each store of `scored`."""
        *conversations, facts = answers
        shares = []
        for store, found in zip(self._stores, conversations, strict=True):
            ids = defaultdict(set)
            for item in store.items:
                ids[text_of(item.note).strip()].add(item.id)
            for question, texts in zip(store.questions, found, strict=True):
                # A system that changed its texts would otherwise just score less.
                if strange := [text for text in texts if text.strip() not in ids]:
                    raise ValueError(f"A result is none of the stored texts: {strange[0]!r}")
                if evidence := question.evidence:
                    shares.append(len(evidence & {id for text in texts for id in ids[text.strip()]}) / len(evidence))
        judged = list(zip(self._asked_pairs, facts, strict=True))
        stale = [_above(pair.old, pair.new, texts) for pair, texts in judged if pair.label == "replaces"]
        absent = [not {pair.old, pair.new} & set(texts) for pair, texts in judged if pair.label == "replaces"]
        kept = [texts[:1] == [pair.old] for pair, texts in judged if pair.label == "coexists"]
        rates = {"recall": shares, "stale": stale, "absent": absent, "kept": kept}
        return {"questions": len(shares), **{name: fmean(values) for name, values in rates.items()}}


def _above(text: str, other: str, texts: list[str]) -> bool:
    return text in texts and other not in texts[: texts.index(text)]


def _note(fields: dict) -> dict:
    """`text` is what Reverie embeds, so that all have the same vectors."""
    return {"text": text_of(fields), "at": fields["at"], "fields": fields}


def _question(question: Question) -> dict:
    return {"text": question.text, "at": question.at and question.at.isoformat()}
