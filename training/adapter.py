"""Fits a low-rank adapter (LoRA) and a new classification head to a pretrained encoder, on a CPU."""

import random
import time
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import torch
from pairs import TARGETS, Pair
from torch import nn
from transformers import AutoModelForSequenceClassification, AutoTokenizer

RANK, BATCH, MAX_TOKENS = 32, 32, 128
#: The classes of a model for natural language inference that the judge's first three start from.
_STARTING_CLASSES = ("contradiction", "entailment", "neutral")
_WARM_UP_SHARE = 0.03
#: A pair whose loss was below this in the last epoch is mostly skipped in the next, which saves a third of the time.
_EASY_LOSS, _EASY_KEPT = 0.03, 0.35


class LowRank(nn.Module):
    """A frozen linear layer, plus the product of two thin matrices that are trained."""

    def __init__(self, frozen: nn.Linear) -> None:
        super().__init__()
        self.frozen = frozen
        self.down = nn.Parameter(torch.randn(RANK, frozen.in_features) / frozen.in_features**0.5)
        self.up = nn.Parameter(torch.zeros(frozen.out_features, RANK))

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        rows = states.flatten(0, -2)
        return self.frozen(rows).addmm_(rows @ self.down.T, self.up.T).unflatten(0, states.shape[:-1])


class Trainee:
    """The model `base` with an adapter on every linear layer of its encoder, and one output for each target."""

    def __init__(self, base: str) -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(base)
        # It stays in evaluation mode, since dropout costs a CPU a third of its time.
        self.model = AutoModelForSequenceClassification.from_pretrained(base).eval().requires_grad_(False)
        encoder = self.model.base_model.encoder
        if self.model.config.model_type == "deberta-v2":
            _freeze_positions(encoder)
        for name, layer in list(encoder.named_modules()):
            if isinstance(layer, nn.Linear):
                encoder.set_submodule(name, LowRank(layer))
        self._replace_head()

    def _replace_head(self) -> None:
        name, old = [one for one in self.model.named_modules() if isinstance(one[1], nn.Linear)][-1]
        head = nn.Linear(old.in_features, len(TARGETS["R"]))
        with torch.no_grad():
            for row, label in enumerate(_STARTING_CLASSES):
                if (known := self.model.config.label2id.get(label)) is not None:
                    head.weight[row], head.bias[row] = old.weight[known] / 2, 0
        self.model.set_submodule(name, head)

    def fit(self, epochs: Sequence[Sequence[Pair]], rate: float, rng: random.Random) -> None:
        trained = [weight for weight in self.model.parameters() if weight.requires_grad]
        optimiser = torch.optim.AdamW(trained, rate, weight_decay=0.01, fused=True)
        started, last_loss = time.monotonic(), {}
        for epoch, pairs in enumerate(epochs):
            kept = [one for one in pairs if last_loss.get(self._key(one), 1) > _EASY_LOSS or rng.random() < _EASY_KEPT]
            batches = list(self._batches(kept, rng))
            for step, batch in enumerate(batches):
                done = (epoch + step / len(batches)) / len(epochs)
                optimiser.param_groups[0]["lr"] = rate * min(done / _WARM_UP_SHARE, 1 - done)
                losses = self._losses(batch)
                losses.mean().backward()
                nn.utils.clip_grad_norm_(trained, 1.0)
                optimiser.step()
                optimiser.zero_grad()
                last_loss |= dict(zip(map(self._key, batch), losses.tolist(), strict=True))
                if step % 100 == 0:
                    minutes, loss = (time.monotonic() - started) / 60, np.mean(list(last_loss.values()))
                    print(f"{done:.0%} done in {minutes:.1f} minutes, loss {loss:.3f}", flush=True)

    def probabilities(self, pairs: Sequence[Pair]) -> np.ndarray:
        found = {}
        with torch.no_grad():
            for batch in self._batches(pairs, random.Random(0)):
                found |= dict(zip(batch, self._logits(batch).softmax(-1).numpy(), strict=True))
        return np.array([found[pair] for pair in pairs])

    def weights(self) -> dict[str, np.ndarray]:
        """Return the trained weights, named after the layers that they change or replace."""
        prefix = f"{self.model.base_model_prefix}."
        return {
            name.removeprefix(prefix): weight.detach().numpy().astype(np.float16)
            for name, weight in self.model.named_parameters()
            if weight.requires_grad
        }

    def _key(self, pair: Pair) -> tuple[str, str]:
        """Identify a pair from one epoch to the next, in which its older statement may be reworded."""
        return pair.newer.lower().rstrip("."), pair.label

    def _losses(self, pairs: Sequence[Pair]) -> torch.Tensor:
        targets = torch.tensor([TARGETS[pair.label] for pair in pairs], dtype=torch.float32)
        return nn.functional.cross_entropy(self._logits(pairs), targets, reduction="none")

    def _encode(self, pairs: Sequence[Pair], **options: object) -> dict:
        newer, older = [pair.newer for pair in pairs], [pair.older for pair in pairs]
        return self.tokenizer(newer, older, truncation=True, max_length=MAX_TOKENS, **options)

    def _logits(self, pairs: Sequence[Pair]) -> torch.Tensor:
        return self.model(**self._encode(pairs, padding=True, return_tensors="pt")).logits

    def _batches(self, pairs: Sequence[Pair], rng: random.Random) -> Iterator[list[Pair]]:
        """Yield `pairs` in shuffled batches of about one length, so that little time goes on padding."""
        lengths = [len(ids) + rng.random() for ids in self._encode(pairs)["input_ids"]]
        ordered = [pair for _, pair in sorted(zip(lengths, pairs, strict=True))]
        starts = range(0, len(ordered), BATCH)
        return (ordered[start : start + BATCH] for start in rng.sample(starts, len(starts)))


def _freeze_positions(encoder: nn.Module) -> None:
    """Project DeBERTa's relative positions once, without the adapter. Doing so at every step triples the time."""
    positions = encoder.get_rel_embedding()
    for layer in encoder.layer:
        attention = layer.attention.self
        heads = attention.num_attention_heads
        tables = (
            project(positions).unflatten(-1, (heads, -1)) for project in (attention.query_proj, attention.key_proj)
        )
        attention.disentangled_attention_bias = partial(_position_scores, *tables)


def _position_scores(
    position_queries: torch.Tensor, position_keys: torch.Tensor, queries: torch.Tensor, keys: torch.Tensor, *_: object
) -> torch.Tensor:
    """Return the attention that each token's content pays to another's relative position, and the reverse."""
    (positions, heads, width), tokens = position_keys.shape, torch.arange(queries.shape[1])
    rows = tokens[:, None] - tokens[None, :] + positions // 2
    queries, keys = queries.unflatten(0, (-1, heads)), keys.unflatten(0, (-1, heads))
    scores = torch.einsum("bhid,ijhd->bhij", queries, position_keys[rows])
    scores = scores + torch.einsum("bhjd,ijhd->bhij", keys, position_queries[rows])
    return scores.flatten(0, 1) / (3 * width) ** 0.5
