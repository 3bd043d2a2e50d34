"""The extractor: a small local model that finds the claims in a message, and judges pairs of them.

It is the judge's base model with another adapter. That, and the thresholds, are made by `training/train_extractor.py`.
"""

import json
import re
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from reverie._models.extractor import layout
from reverie._models.extractor.spans import Scores, Word, find_spans, softmax
from reverie._models.judge import Judge, Pair, Thresholds
from reverie._models.onnx.download import Source
from reverie._models.onnx.encoder import Encoder, Input, shared_encoder
from reverie._text.speakers import FIRST_PERSON
from reverie._types.claims import TOPICS, Span, Topic
from reverie._types.warnings import warn
from reverie.errors import ModelError

ADAPTER, SETTINGS = (Path(__file__).with_name(name) for name in ("adapter.safetensors", "settings.json"))
#: A claim is made of whole words, so "don't", "4.5" and "ex-wife" are never cut.
_WORD = re.compile(r"\w+(?:['’.,:/&-]\w+)*|\S")
#: A sentence that is read again alone, with nothing to show that it is quoted, needs this probability for a claim.
_SECOND_LOOK = 0.9
_BEFORE_ANY_PASTE = re.compile(r'[^\n"“:]{1,440}')
_SENTENCE = re.compile(r"\S.*?[.!?]+(?=\s|\Z)")


class Settings(NamedTuple):
    """What training saved with the adapter. `version` goes up with each adapter that is released."""

    version: int
    #: The least probability for a span to be a claim.
    claim: float
    #: The least probability for a claim to be replaced if it matters for safety, or if another is likelier to be.
    surely_replaces: float
    thresholds: Thresholds


@cache
def settings() -> Settings:
    saved = json.loads(SETTINGS.read_bytes())
    return Settings(**saved | {"thresholds": Thresholds(**saved["thresholds"])})


class Extractor:
    """A handle's extractor. It is on when `judge` is, and its methods raise `ModelError` if it cannot be run."""

    def __init__(self, judge: Judge) -> None:
        self._judge, self._warned = judge, False

    def claims(self, messages: Sequence[str]) -> list[list[Span]]:
        """Return the claims in each of `messages`."""
        found = self._read(messages, settings().claim)
        # One claim can blind the model to another. It also shows that the writer is speaking as themselves.
        again = [(own, part) for text, own in zip(messages, found, strict=True) for part in _passed_over(text, own)]
        for (own, part), more in zip(again, self._read([part[0] for _, part in again], _SECOND_LOOK), strict=True):
            own += [span.moved(part.start()) for span in more if span.topic != "instruction" and not span.is_correction]
        return [sorted(own, key=lambda span: span.start) for own in found]

    def _read(self, texts: Sequence[str], least: float) -> list[list[Span]]:
        windows = [layout.windows(text) for text in texts]
        outputs = iter(self._run([window.text for own in windows for window in own]))
        scored = (
            [one for window in own for one in find_spans(list(self._words(window, next(outputs))))] for own in windows
        )
        return [[span for span, probability in own if probability >= least] for own in scored]

    def topics(self, claims: Sequence[str]) -> list[Topic]:
        """Return the topic of each of `claims`. None is taken for an instruction."""
        facts = slice(layout.TOPIC.start, layout.TOPIC.start + TOPICS.index("instruction"))
        return [TOPICS[int(rows[1:-1, facts].sum(axis=0).argmax())] for rows in self._run(claims)]

    def probabilities(self, pairs: Sequence[Pair]) -> list[list[float]]:
        """Return a row for each pair of claims, with the columns of `Judge.probabilities`."""
        outputs = self._run([(newer, older) for older, newer in pairs])
        return [softmax(rows[0, layout.PAIR]).tolist() for rows in outputs]

    def warn(self, error: ModelError) -> None:
        if not self._warned:
            self._warned = True
            warn(f"{error} Messages are kept and found, and are read for the profile once the model works.")

    def _run(self, inputs: Sequence[Input]) -> list[Scores]:
        if not inputs:
            return []
        encoder = self._encoder()
        try:
            return encoder.run(inputs, np.asarray)
        except Exception as error:  # The native libraries raise plain Exception.
            raise ModelError(f"The model {self._source.spec!r} failed: {error}.") from error

    def _words(self, window: layout.Window, outputs: Scores) -> Iterator[Word]:
        """Yield the words of `window` with their outputs. Tokens are counted, since the tokenizer gives no offsets."""
        count, tags, row = self._encoder().count, softmax(outputs[:, layout.TAGS]), 1
        for chunk in re.finditer(r"\S+", window.text):
            first = row
            for word in _WORD.finditer(window.text, *chunk.span()):
                end = min(first + count(window.text[chunk.start() : word.end()]) - 2, len(outputs) - 1)
                if end > row and word.start() + window.shift >= window.start:
                    place = (
                        word[0].replace(layout.LINE_BREAK, "\n"),
                        word.start() + window.shift,
                        word.end() + window.shift,
                    )
                    inside, begins = 1 - tags[row:end, layout.OUTSIDE].mean(), tags[row, layout.BEGINS]
                    yield Word(*place, float(inside), float(begins), outputs[row:end].mean(axis=0))
                row = max(row, end)

    def _encoder(self) -> Encoder:
        return shared_encoder(self._source, "extractor")

    @cached_property
    def _source(self) -> Source:
        return self._judge.base_with(ADAPTER)


def _passed_over(message: str, found: list[Span]) -> list[re.Match[str]]:
    """Return the first-person statements in the opening of `message` that have none of its claims, if it has any."""
    opening = _BEFORE_ANY_PASTE.match(message)
    sentences = _SENTENCE.finditer(message, 0, opening.end()) if found and opening else ()
    personal = (one for one in sentences if FIRST_PERSON.search(one[0]) and not one[0].endswith("?"))
    return [one for one in personal if not any(span.overlaps(*one.span()) for span in found)]
