"""The shipped weights. `benchmarks/fit_ranker.py` fits them and writes `weights.json`."""

import json
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import NamedTuple


class Weights(NamedTuple):
    #: Of each feature in a candidate's score, which is on the scale of log-odds.
    ranking: Mapping[str, float]
    #: Of each clue in the two logistic models whose product is the confidence.
    on_topic: Mapping[str, float]
    found: Mapping[str, float]


@cache
def shipped() -> Weights:
    return Weights(**json.loads(files(__package__).joinpath("weights.json").read_bytes()))
