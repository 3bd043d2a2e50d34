"""Trains the extractor from the judge's adapter, and sets its thresholds, into the package. Run `make extractor`."""

import argparse
import json
import random
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from chats import Life, claim_pairs, read_lives, varied_messages
from pairs import Pair, read_settings, varied_pairs, written_pairs
from safetensors.numpy import save_file

from reverie._models import extractor, judge
from reverie._models.judge.space import space_of
from reverie._text.similarity import may_merge
from reverie.embedders import load_embedder

Likeness = Callable[[str, str], float]

CHAT_PAIRS = Path(__file__).with_name("chat-pairs")
#: Raise this for each adapter that is released, so that `improve` reads again what the last one read.
VERSION = 1
#: The epochs and the learning rate of each round. The second starts again on the examples that had become easy.
ROUNDS = (3, 7e-4), (2, 5e-4)
#: Each epoch replays this many of the judge's pairs, from the files that start like this, which are about people.
REPLAYED = 3_000
PERSONAL_FILES = (
    *("chat", "implied", "home", "health", "jobs", "money", "tastes", "wh", "one-or", "assistant", "additions"),
    *("plain-places", "repeats-in-life"),
)
#: The shares of the left-out pairs that both hold, and may all the same be replaced, linked or merged.
WRONGLY_REPLACED, WRONGLY_SURE, WRONGLY_LINKED, WRONGLY_MERGED = 0.007, 0.002, 0.05, 0.003
#: The least probability of a claim. A missed claim is lost to the profile, while a wrong one only takes room there.
CLAIM = 0.6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calibrate", action="store_true", help="keep the adapter, and only set the thresholds")
    lives = read_lives()
    likeness = likeness_of(lives)
    if not parser.parse_args().calibrate:
        train([life for life in lives if not life.is_held_out], likeness)
    held_out = [life for life in lives if life.is_held_out]
    calibrate(held_out, likeness)
    report_claims(held_out)


def likeness_of(lives: list[Life]) -> Likeness:
    """Return a function for the cosine of two of the claims in `lives`, in the space where neighbours are found."""
    texts = sorted({text[mark.start : mark.stop] for life in lives for text, marks in life.messages for mark in marks})
    embedder = load_embedder("default")
    space = space_of(embedder, (0, 1))
    points = dict(zip(texts, map(space.point, embedder.embed(texts)), strict=True))
    return lambda one, other: float(points[one] @ points[other])


def train(lives: list[Life], likeness: Likeness) -> None:
    import torch
    from tagger import Tagger

    torch.manual_seed(0)
    torch.set_flush_denormal(True)  # Tiny gradients would otherwise slow a CPU several times over.
    written = [one for one in read_settings(CHAT_PAIRS) if not one.is_held_out]
    personal = [one for one in read_settings() if one.file.startswith(PERSONAL_FILES) and not one.is_held_out]
    tagger, rng = Tagger(judge.settings().base, judge.ADAPTER), random.Random(0)
    for count, rate in ROUNDS:
        epochs = [
            [
                *tagger.tagged(varied_messages(lives, rng)),
                *(pair for life in lives for pair in claim_pairs(life, likeness, rng)),
                *varied_pairs(written, rng),
                *rng.sample(varied_pairs(personal, rng), REPLAYED),
            ]
            for _ in range(count)
        ]
        tagger.fit(epochs, rate, rng)
    save_file(tagger.weights(), extractor.ADAPTER)


def calibrate(lives: Sequence[Life], likeness: Likeness) -> None:
    """Set the thresholds on the left-out pairs, with the quantised graph that users run."""
    pairs: list[Pair] = [pair for life in lives for pair in claim_pairs(life, likeness, random.Random(0))]
    pairs += [pair for one in read_settings(CHAT_PAIRS) if one.is_held_out for pair in written_pairs(one)]
    judged = [judge.Pair(pair.older, pair.newer) for pair in pairs]
    rows, labels = (
        np.array(extractor.Extractor(judge.Judge()).probabilities(judged)),
        np.array([p.label for p in pairs]),
    )
    merging = np.where([may_merge(*pair) for pair in judged], rows[:, 1], 0)[labels != "D"]

    def above(scores: np.ndarray, share: float, least: float) -> float:
        return round(max(float(np.quantile(scores, 1 - share)), least), 4)

    both_hold = rows[labels == "C", 0]
    thresholds = judge.Thresholds(
        replaces=above(both_hold, WRONGLY_REPLACED, 0.5),
        repeats=above(merging, WRONGLY_MERGED, 0.5),
        unsure=above(both_hold, WRONGLY_LINKED, 0.1),
    )
    settings = extractor.Settings(VERSION, CLAIM, above(both_hold, WRONGLY_SURE, 0.5), thresholds)
    saved = settings._asdict() | {"thresholds": thresholds._asdict()}
    extractor.SETTINGS.write_text(json.dumps(saved, indent=2) + "\n")
    print(settings)
    for label in "RDCU":
        verdicts = Counter(thresholds.verdict(judged[row], rows[row]) for row in np.flatnonzero(labels == label))
        shares = (f"{verdict} {count / verdicts.total():.1%}" for verdict, count in verdicts.most_common())
        print(f"{label}, {verdicts.total()} left-out pairs: {', '.join(shares)}")


def report_claims(lives: Sequence[Life]) -> None:
    """Print how many of the left-out claims are found, and how many found ones are right. Any overlap counts."""
    messages = [message for life in lives for message in life.messages]
    outcomes: dict[str, Counter[bool]] = {}
    for message, spans in zip(
        messages, extractor.Extractor(judge.Judge()).claims([m.text for m in messages]), strict=True
    ):
        for mark in message.marks:
            hits = [span for span in spans if span.overlaps(mark.start, mark.stop)]
            outcomes.setdefault("claims found", Counter())[bool(hits)] += 1
            if mark.topic in ("safety", "instruction"):
                outcomes.setdefault(f"{mark.topic} found as such", Counter())[
                    any(s.topic == mark.topic for s in hits)
                ] += 1
            if hits and mark.topic != "correction":
                outcomes.setdefault("topic right", Counter())[hits[0].topic == mark.topic] += 1
        for span in spans:
            marks = [mark for mark in message.marks if span.overlaps(mark.start, mark.stop)]
            outcomes.setdefault("found claims right", Counter())[bool(marks)] += 1
            if span.topic == "instruction" and not span.is_correction:
                outcomes.setdefault("found instructions right", Counter())[
                    any(m.topic == span.topic for m in marks)
                ] += 1
    for name, counts in sorted(outcomes.items()):
        print(f"{name}: {counts[True] / counts.total():.1%} of {counts.total()}")


if __name__ == "__main__":
    main()
