"""Teaches the judge's adapter a second task: to tag the claims in a message, token by token."""

import random
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from adapter import MAX_TOKENS, Trainee
from chats import TOPICS, Mark, Message
from pairs import Pair
from safetensors.torch import load_file
from torch import nn

from reverie._models.extractor import layout

#: A batch of messages holds about this many tokens, padding included.
_BATCH_TOKENS = 800
_UNSCORED = -100
#: Missing a word of a claim costs more than taking one too many.
_TAG_WEIGHTS = torch.tensor([1.0, 1.5, 1.5])


class Tagged(NamedTuple):
    """A window's tokens, each with its tag, its topic and whether it names a subject. `_UNSCORED` leaves one out."""

    ids: tuple[int, ...]
    targets: tuple[tuple[int, int, int], ...]


class Tagger(Trainee):
    """The model `base` with the adapter in the file `start`, and the outputs of `layout` for every token."""

    def __init__(self, base: str, start: Path) -> None:
        super().__init__(base)
        self.model.pooler.requires_grad_(True)
        self.model.classifier = nn.Linear(self.model.classifier.in_features, layout.OUTPUTS)
        own = {name.removeprefix("deberta."): weight for name, weight in self.model.named_parameters()}
        with torch.no_grad():
            for name, weight in load_file(start).items():
                own[name][: len(weight)] = weight

    def tagged(self, messages: Sequence[Message]) -> list[Tagged]:
        return [self._tag(window, message.marks) for message in messages for window in layout.windows(message.text)]

    def _tag(self, window: layout.Window, marks: Sequence[Mark]) -> Tagged:
        encoded = self.tokenizer(window.text, truncation=True, max_length=MAX_TOKENS, return_offsets_mapping=True)
        targets, previous = [], None
        for _, end in encoded["offset_mapping"]:
            last = end + window.shift - 1
            mark = next((one for one in marks if one.start <= last < one.stop), None)
            if not end or last < window.start:
                targets.append((_UNSCORED,) * 3)
            elif mark is None:
                targets.append((layout.OUTSIDE, _UNSCORED, _UNSCORED))
            else:
                tag = layout.CONTINUES if mark is previous else layout.BEGINS
                targets.append((tag, TOPICS.index(mark.topic), int(last in range(*mark.subject or (0,)))))
                previous = mark
        return Tagged(tuple(encoded["input_ids"]), tuple(targets))

    def _key(self, example: Pair | Tagged) -> object:
        return example.ids if isinstance(example, Tagged) else example.older.lower().rstrip(".") + example.newer

    def _logits(self, pairs: Sequence[Pair]) -> torch.Tensor:
        return super()._logits(pairs)[:, layout.PAIR]

    def _losses(self, batch: Sequence) -> torch.Tensor:
        if isinstance(batch[0], Pair):
            return super()._losses(batch)
        pad = nn.utils.rnn.pad_sequence
        ids = pad([torch.tensor(one.ids) for one in batch], batch_first=True)
        tags, topics, subjects = pad([torch.tensor(one.targets) for one in batch], True, _UNSCORED).unbind(-1)
        states = self.model.deberta(ids, attention_mask=ids != 0).last_hidden_state
        logits = self.model.classifier(nn.functional.gelu(self.model.pooler.dense(states)))

        def loss(columns: slice, targets: torch.Tensor, weights: torch.Tensor | None = None) -> torch.Tensor:
            return nn.functional.cross_entropy(logits[..., columns].transpose(1, 2), targets, weights, reduction="none")

        naming = nn.functional.binary_cross_entropy_with_logits(
            logits[..., layout.SUBJECT], subjects.clamp(0).float(), (subjects >= 0).float(), reduction="none"
        )
        per_token = loss(layout.TAGS, tags, _TAG_WEIGHTS) + 0.5 * loss(layout.TOPIC, topics) + 0.5 * naming
        return per_token.sum(1) / 16  # About the tokens in two claims, so that a message weighs as much as a pair.

    def _batches(self, examples: Sequence, rng: random.Random) -> Iterator[list]:
        batches = list(super()._batches([one for one in examples if isinstance(one, Pair)], rng))
        batch: list[Tagged] = []
        messages = [one for one in examples if isinstance(one, Tagged)]
        for one in sorted(messages, key=lambda one: len(one.ids) + rng.random()):
            batch.append(one)
            if len(batch) * len(one.ids) >= _BATCH_TOKENS:
                batches, batch = [*batches, batch], []
        return iter(rng.sample(batches, len(batches)))
