"""Turns the extractor's outputs for each word of a message into claims that can be read alone."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reverie._models.extractor import layout
from reverie._text.terms import STOP_WORDS
from reverie._types.claims import TOPICS, Span

Scores = NDArray[np.float32]

#: A word is in a span from this probability. A span that is too long still says what its source does.
_INSIDE = 0.3
#: A span that stops this few words short of a punctuation mark, or starts so soon after one, is taken up to it.
_SHORT_OF_END, _AFTER_START = 4, 1
#: A claim is filed under safety from this probability. It was chosen on the left-out lives.
_SAFETY = 0.3
_PUNCTUATION = frozenset(".,;:!?-–—…()\n")
#: A claim takes in at most this many words to reach the name that its pronoun stands for.
_LONGEST_REFERENT = 20
_PRONOUNS = frozenset({"he", "him", "his", "she", "her", "it", "its", "them", "that"})
_JOINING = frozenset({"and", "but", "so", "or", "btw"})


class Word(NamedTuple):
    text: str
    start: int
    stop: int
    #: The probabilities that it is in a claim and that it begins one, and the mean of its tokens' outputs.
    inside: float
    begins: float
    outputs: Scores


def find_spans(words: Sequence[Word]) -> Iterator[tuple[Span, float]]:
    """Yield each span of `words` that may be a claim, with the probability that it is one."""
    runs = _joined(words, list(_runs(words)))
    for number, run in enumerate(runs):
        floor = runs[number - 1].stop if number else 0
        ceiling = runs[number + 1].start if number + 1 < len(runs) else len(words)
        widened, topics = _to_clause(words, run, floor, ceiling), _topics(words[run])
        if topics.argmax() != TOPICS.index("instruction"):  # The sentence before an order may be anybody's.
            widened = _with_referent(words, widened, floor)
        whole = [word for word in words[widened] if word.text not in _PUNCTUATION]
        surest = sorted(word.inside for word in words[run])[(run.stop - run.start) // 2 :]
        fewest_words = 1 if len(words) <= 3 else 2  # One word is a claim only if it is about all that was said.
        if sum(word.text[0].isalnum() for word in whole) >= fewest_words:
            probability, is_correction = float(np.mean(surest)), bool(topics[-1] > 0.5)
            topic = TOPICS[int(topics[: TOPICS.index("instruction") if is_correction else -1].argmax())]
            if topic == "instruction":  # A false one does more harm than a false fact, so its topic must be sure too.
                probability *= float(topics[TOPICS.index(topic)])
            elif topics[TOPICS.index("safety")] >= _SAFETY:
                topic = "safety"
            yield Span(whole[0].start, whole[-1].stop, topic, _subject(words[run]), is_correction), probability


def _runs(words: Sequence[Word]) -> Iterator[slice]:
    """Yield the runs of words that are in a claim. One stray word does not end a run, or make one of its own."""
    start = last = None
    for number, word in enumerate(words):
        if word.inside < _INSIDE or word.text in _PUNCTUATION or (word.text == "and" and word.begins > 0.5):
            continue
        if start is not None and last is not None:
            ends_sentence = any(one.text in ".!?\n" and one.inside < 0.5 for one in words[last + 1 : number])
            begins = max(one.begins for one in words[last + 1 : number + 1]) > 0.5 and last > start
            if number - last > 2 or ends_sentence or begins:
                yield slice(start, last + 1)
                start = None
        start, last = number if start is None else start, number
    if start is not None and last is not None:
        yield slice(start, last + 1)


def _joined(words: Sequence[Word], runs: list[slice]) -> list[slice]:
    """Join the halves of "I used to like it, but now I don't", since the first alone can mislead."""
    joined: list[slice] = []
    for run in runs:
        between = [word.text.lower() for word in words[joined[-1].stop : run.start]] if joined else []
        if between in (["but"], [",", "but"]) and _topics(words[run]).argmax() == _topics(words[joined[-1]]).argmax():
            run = slice(joined.pop().start, run.stop)
        joined.append(run)
    return joined


def _to_clause(words: Sequence[Word], run: slice, floor: int, ceiling: int) -> slice:
    """Return `run` with the rest of its clause if that is short, and does not reach past `floor` or `ceiling`."""

    def rest(beyond: Sequence[Word], most: int, room: int) -> int:
        count = next((number for number, word in enumerate(beyond) if word.text in _PUNCTUATION), len(beyond))
        is_joined = any(word.text.lower() in _JOINING for word in beyond[: min(count, 1)])
        return count if count <= min(most, room) and not is_joined else 0

    start, stop, last = run.start, run.stop, words[run.stop - 1].text.lower()
    if last in _JOINING and stop - start > 1:
        return slice(start, stop - 1)
    is_cut = last in STOP_WORDS or not last[0].isalnum()  # As in "I can't get into", or before a title in quotes.
    after = rest(words[stop:], _SHORT_OF_END * (3 if is_cut else 1), ceiling - stop)
    return slice(start - rest(words[:start][::-1], _AFTER_START, start - floor), stop + after)


def _with_referent(words: Sequence[Word], run: slice, floor: int) -> slice:
    """Return `run` with the sentence before it, if that names what the claim only calls "her" or "it"."""
    pronoun = next((number for number in range(run.start, run.stop) if words[number].text.lower() in _PRONOUNS), None)
    starts = [0, *(number + 1 for number, word in enumerate(words[: run.start]) if word.text in ".?!")]
    if pronoun is None or len(starts) < 2 or starts[-2] < max(floor, run.start - _LONGEST_REFERENT):
        return run

    def has_name(start: int, stop: int) -> bool:
        return any(word.text.istitle() and word.text.lower() not in STOP_WORDS for word in words[start + 1 : stop])

    is_named_before = has_name(starts[-2], starts[-1]) and not has_name(starts[-1], run.stop)
    return slice(starts[-2], run.stop) if is_named_before and not _subject(words[run.start : pronoun]) else run


def _topics(words: Sequence[Word]) -> Scores:
    return np.asarray(softmax(np.array([word.outputs[layout.TOPIC] for word in words])).mean(axis=0))


def _subject(words: Sequence[Word]) -> tuple[int, int] | None:
    runs = (list(run) for names, run in groupby(words, lambda word: word.outputs[layout.SUBJECT] > 0) if names)
    return next(((run[0].start, run[-1].stop) for run in runs), None)


def softmax(logits: Scores) -> Scores:
    raised = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray(raised / raised.sum(axis=-1, keepdims=True))
