"""Trains the judge, sets its thresholds and fits its projection, all into the package. Run it with `make judge`.

With `--base`, it trains on another encoder and only reports how well that did.
"""

import argparse
import hashlib
import json
import random
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pairs import Pair, Setting, lookalike_pairs, read_settings, varied_pairs, written_pairs
from projection import Projection
from safetensors.numpy import save_file

from reverie._models import judge
from reverie._models.judge.space import PROJECTION
from reverie._models.onnx.download import fetch
from reverie._text.similarity import may_merge

BASE = "cross-encoder/nli-deberta-v3-xsmall"
#: Raise this for each adapter that is released, so that `improve` reads again what the last one could not.
VERSION = 1
EPOCHS, RATE = 3, 7e-4
#: A last, short pass has a lower rate, and replays this many of the earlier pairs so that they are not forgotten.
LAST_RATE, REPLAYED = 1.5e-4, 6_000
#: Each epoch gets this share again of new pairs that are mined from unrelated statements.
MINED = 0.22
#: The share of left-out pairs that must not be merged or superseded, but may be. Most are written to be misleading.
WRONGLY_REPLACED, WRONGLY_MERGED = 0.005, 0.0015
#: The share of those that both hold and may be linked all the same.
WRONGLY_LINKED = 0.03


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--base", default=BASE, help="the Hugging Face name of the encoder")
    parser.add_argument("--epochs", type=int, default=EPOCHS)
    parser.add_argument("--files", default="*", help="a pattern for the data files to train on")
    options = parser.parse_args()

    import torch
    from adapter import Trainee

    torch.manual_seed(0)
    torch.set_flush_denormal(True)  # Tiny gradients would otherwise slow a CPU several times over.
    settings = [one for one in read_settings() if not one.is_held_out and Path(one.file).match(options.files)]
    plain, others = ([one for one in settings if one.file.startswith("plain-") == kind] for kind in (True, False))
    projection = Projection([pair for one in others for pair in written_pairs(one) if pair.label in "RU"])
    trainee, rng = Trainee(options.base), random.Random(0)
    epochs = [varied_pairs(others, rng) for _ in range(options.epochs)]
    trainee.fit([with_mined(pairs, projection, rng) for pairs in epochs], RATE, rng)
    if plain:
        trainee.fit([last_pass(plain, others, projection)], LAST_RATE, random.Random(1))

    held_out = held_out_pairs()
    if (options.base, options.files) == (BASE, "*"):
        save_file(trainee.weights(), judge.ADAPTER)
        np.savez(PROJECTION, centre=projection.centre, matrix=projection.matrix)
        calibrate(held_out)
    else:
        probabilities = trainee.probabilities(held_out)
        report(held_out, probabilities, choose_thresholds(held_out, probabilities))


def with_mined(pairs: list[Pair], projection: Projection, rng: random.Random) -> list[Pair]:
    return pairs + projection.unrelated_pairs(int(MINED * len(pairs)), rng)


def last_pass(plain: list[Setting], others: list[Setting], projection: Projection) -> list[Pair]:
    """Return the `plain` pairs twice, among a sample of the others, which alone leave it unsure of easy cases."""
    rng = random.Random(1)
    sample = rng.sample(varied_pairs(others, rng), REPLAYED)
    return with_mined([*varied_pairs(plain, rng), *varied_pairs(plain, rng), *sample], projection, rng)


def held_out_pairs() -> list[Pair]:
    settings, rng = [one for one in read_settings() if one.is_held_out], random.Random(0)
    return [pair for one in settings for pair in (*written_pairs(one), *lookalike_pairs(one, rng))]


def calibrate(held_out: Sequence[Pair]) -> None:
    """Set the thresholds from the quantised graph that users run, which differs a little from PyTorch's model."""
    with (fetch(BASE, "judge") / "model.safetensors").open("rb") as file:
        settings = {"version": VERSION, "base": BASE, "base_sha256": hashlib.file_digest(file, "sha256").hexdigest()}
    save_settings(settings, judge.Thresholds(1, 1, 1))
    probabilities = judge.Judge().probabilities([judge.Pair(pair.older, pair.newer) for pair in held_out])
    save_settings(settings, thresholds := choose_thresholds(held_out, probabilities))
    report(held_out, probabilities, thresholds)


def save_settings(settings: dict[str, object], thresholds: judge.Thresholds) -> None:
    judge.SETTINGS.write_text(json.dumps(settings | {"thresholds": thresholds._asdict()}, indent=2) + "\n")


def choose_thresholds(pairs: Sequence[Pair], probabilities: np.ndarray) -> judge.Thresholds:
    """Return the lowest thresholds at which no more than the allowed shares of `pairs` are misjudged."""
    labels = np.array([pair.label for pair in pairs])
    both_hold = probabilities[labels == "C"]
    is_guarded = np.array([not may_merge(pair.older, pair.newer) for pair in pairs])
    merging = np.where(is_guarded, 0, probabilities[:, 1])[np.isin(labels, ["C", "R", "U"])]

    def above(scores: np.ndarray, share: float, least: float) -> float:
        return round(max(float(np.quantile(scores, 1 - share)), least), 4)

    return judge.Thresholds(
        replaces=above(both_hold[:, 0], WRONGLY_REPLACED, 0.5),
        repeats=above(merging, WRONGLY_MERGED, 0.5),
        unsure=above(both_hold[:, 0], WRONGLY_LINKED, 0.1),
    )


def report(pairs: Sequence[Pair], probabilities: np.ndarray, thresholds: judge.Thresholds) -> None:
    print(thresholds)
    for label in "RDCUF":
        verdicts = Counter(
            thresholds.verdict(judge.Pair(pair.older, pair.newer), row)
            for pair, row in zip(pairs, probabilities, strict=True)
            if pair.label == label
        )
        shares = (f"{verdict} {count / verdicts.total():.1%}" for verdict, count in verdicts.most_common())
        print(f"{label}, {verdicts.total()} left-out pairs: {', '.join(shares)}")


if __name__ == "__main__":
    main()
