"""The judge: a small local model that says whether a newer statement replaces, repeats or coexists with an older one.

The base model is downloaded. The adapter and the thresholds beside this file are made by `training/train.py`.
"""

import json
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from reverie._models.embedder.protocol import Embedder
from reverie._models.embedder.providers import HashEmbedder
from reverie._models.onnx.download import Adapter, Source, locate
from reverie._models.onnx.encoder import shared_encoder
from reverie._text.similarity import differ_in_spelling, may_merge, open_alike, wording_key
from reverie._types.warnings import warn
from reverie.errors import InvalidInput, ModelError

#: "unsure" means that the two are probably about one matter, and "unreadable" that one is not in English.
Verdict = Literal["replaces", "repeats", "coexists", "unsure", "unreadable"]

#: A sentence repeated with another ending is linked at this share of the threshold. In a stream of such updates that
#: linked 5% more, and one more of 500 pairs that both hold.
_SAME_OPENING = 0.25

ADAPTER, SETTINGS = (Path(__file__).with_name(name) for name in ("adapter.safetensors", "settings.json"))


class Pair(NamedTuple):
    older: str
    newer: str


class Thresholds(NamedTuple):
    """The least probability for each verdict. Training sets them on settings that it leaves out."""

    replaces: float
    repeats: float
    unsure: float

    def verdict(self, pair: Pair, probabilities: Sequence[float]) -> Verdict:
        """Return the verdict on `pair`, given its probabilities from `Judge.probabilities`."""
        replaces, repeats, _, foreign = probabilities
        if foreign >= 0.5:
            return "unreadable"
        if repeats >= self.repeats:
            return "repeats" if may_merge(*pair) else "unsure"
        unsure = self.unsure * _SAME_OPENING if open_alike(*pair) else self.unsure
        return "replaces" if replaces >= self.replaces else "unsure" if replaces >= unsure else "coexists"


class Settings(NamedTuple):
    """What training saved with the adapter. `version` goes up with each adapter that is released."""

    version: int
    base: str
    base_sha256: str
    thresholds: Thresholds


@cache
def settings() -> Settings:
    saved = json.loads(SETTINGS.read_bytes())
    return Settings(**saved | {"thresholds": Thresholds(**saved["thresholds"])})


class Judge:
    """A handle's judge. REVERIE_JUDGE can be "on", "off", or a folder that holds the base model."""

    def __init__(self) -> None:
        self._choice = os.environ.get("REVERIE_JUDGE") or None
        if self._choice not in (None, "on", "off") and not os.path.isdir(os.path.expanduser(self._choice or "")):  # noqa: PTH111, PTH112 (pathlib raises for an unknown user or a long name)
            raise InvalidInput(f"REVERIE_JUDGE must be on, off or a folder with its base model, not {self._choice!r}")
        self._warned = False

    def runs_with(self, embedder: Embedder) -> bool:
        """Return whether the judge is on. By default it is off with `HashEmbedder`, so that tests download nothing."""
        return not isinstance(embedder, HashEmbedder) if self._choice is None else self._choice != "off"

    def verdicts(self, pairs: Sequence[Pair]) -> dict[Pair, Verdict]:
        """Return the verdict on each of `pairs`. Raise `ModelError` if the model is needed and cannot be run."""
        found: dict[Pair, Verdict] = {
            pair: "unsure" if differ_in_spelling(*pair) else "repeats"
            for pair in pairs
            if wording_key(pair.older) == wording_key(pair.newer)
        }
        rest = [pair for pair in dict.fromkeys(pairs) if pair not in found]
        rows = zip(rest, self.probabilities(rest).tolist(), strict=True)
        return found | {pair: settings().thresholds.verdict(pair, row) for pair, row in rows}

    def probabilities(self, pairs: Sequence[Pair]) -> NDArray[np.float32]:
        """Return a row for each pair: the probabilities of replaces, repeats, coexists and another language."""
        if not pairs:
            return np.empty((0, 4), np.float32)
        encoder = shared_encoder(self._source, "judge")
        try:
            return np.array(encoder.run([(newer, older) for older, newer in pairs], np.ravel))
        except Exception as error:  # The native libraries raise plain Exception.
            raise ModelError(f"The model {self._source.spec!r} failed: {error}.") from error

    def warn(self, error: ModelError) -> None:
        if not self._warned:
            self._warned = True
            warn(f"{error} Writes are kept and supersede nothing; improve() judges them once the model works.")

    @cached_property
    def _source(self) -> Source:
        return self.base_with(ADAPTER)

    def base_with(self, adapter: Path) -> Source:
        """Return the base model with the file `adapter` added to its weights."""
        base = settings().base if self._choice in (None, "on", "off") else Path(self._choice or "")
        return replace(locate(base, "judge"), adapter=Adapter(adapter, settings().base_sha256))
