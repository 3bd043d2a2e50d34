"""Reads the judge's training data, and turns its groups of statements into labelled pairs. See README.md."""

import random
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

DATA = Path(__file__).with_name("data")
#: The probabilities to learn for each label: replaces, repeats, coexists, and is in another language.
TARGETS = {"R": (1, 0, 0, 0), "D": (0, 1, 0, 0), "C": (0, 0, 1, 0), "U": (0.7, 0, 0.3, 0), "F": (0, 0, 0, 1)}
_FOREIGN_FILES = "other-languages"
_HELD_OUT_ONE_IN = 10


class Pair(NamedTuple):
    older: str
    newer: str
    label: str


@dataclass
class Setting:
    """The groups of one world and voice. A group is a list of (label, statement)."""

    file: str
    name: str
    groups: list[list[tuple[str, str]]] = field(default_factory=list)

    @property
    def is_held_out(self) -> bool:
        return zlib.crc32(f"{self.file}: {self.name}".encode()) % _HELD_OUT_ONE_IN == 0


def read_settings(folder: Path = DATA) -> list[Setting]:
    settings: list[Setting] = []
    for path in sorted(folder.glob("*.txt")):
        previous = ""
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
            label, _, text = line.partition(" ")
            if line.startswith("# setting: "):
                settings.append(Setting(path.stem, line.removeprefix("# setting: ")))
            elif label == "O" or (label == "A" and previous != "A"):
                settings[-1].groups.append([(label, text)])
            elif text and label in ("R", "C", "D", "U", "A") and previous not in ("", "#"):
                settings[-1].groups[-1].append((label, text))
            elif line:
                raise ValueError(f"{path}, line {number}: this is no setting, and belongs to no group")
            previous = label
    return settings


def written_pairs(setting: Setting) -> Iterator[Pair]:
    """Yield the pairs that were written as such: each group's first statement with each of the others."""
    for (first, older), *rest in setting.groups:
        if first == "O":
            yield from (
                Pair(older, text, "F" if setting.file.startswith(_FOREIGN_FILES) else label) for label, text in rest
            )


def lookalike_pairs(setting: Setting, rng: random.Random) -> Iterator[Pair]:
    """Pair each statement in a list that all holds together with one of the two most like it, and with any other."""
    for group in setting.groups:
        texts = [text for label, text in group if label == "A"]
        for newer in texts:
            others = sorted((text for text in texts if text != newer), key=lambda text: -_overlap(text, newer))
            yield Pair(rng.choice(others[:2] if rng.random() < 0.7 else others), newer, "C")


def varied_pairs(settings: list[Setting], rng: random.Random) -> list[Pair]:
    """Return the pairs for one epoch of training, varied in ways that cannot change their labels."""
    pairs = []
    for setting in settings:
        repeats = {pair.older: pair.newer for pair in written_pairs(setting) if pair.label == "D"}
        for older, newer, label in written_pairs(setting):
            if label != "D" and older in repeats and rng.random() < 0.25:
                older = repeats[older]
            if label == "D" and rng.random() < 0.5:
                older, newer = newer, older
            pairs.append(Pair(older, newer, label))
        pairs += lookalike_pairs(setting, rng)
    foreign = [pair for pair in pairs if pair.label == "F"]
    for pair in foreign[::5]:  # One side in another language is enough.
        pairs.append(Pair(*rng.sample([pair.newer, rng.choice(pairs).older], 2), "F"))
    return [Pair(_retyped(older, rng), _retyped(newer, rng), label) for older, newer, label in pairs]


def _retyped(text: str, rng: random.Random) -> str:
    chance = rng.random()
    return text.lower().rstrip(".") if chance < 0.04 else text.rstrip(".") if chance < 0.1 else text


def _overlap(one: str, other: str) -> float:
    ours, theirs = (set(re.findall(r"\w+", text.lower())) for text in (one, other))
    return len(ours & theirs) / len(ours | theirs)
