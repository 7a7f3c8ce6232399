"""A decoder laid out as GPT-2 is: learned positions, norms first, and one table for input and output."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

_HEAD_WIDTH = 64
_GPT2_POSITIONS = 1024
_GPT2_VOCABULARY = 50257


@dataclass(frozen=True)
class Shape:
    layers: int
    width: int
    vocabulary: int = _GPT2_VOCABULARY


SHAPES = {
    "tiny": Shape(4, 256, vocabulary=8192),
    "small": Shape(12, 768),
    "medium": Shape(24, 1024),
    "large": Shape(36, 1280),
}


class _Layer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.merge = nn.Linear(width, width)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU("tanh"), nn.Linear(4 * width, width)
        )

    def forward(self, states: Tensor, cache: Tensor | None, start: int) -> Tensor:
        projected = self.project(states).unflatten(-1, (3, -1, _HEAD_WIDTH)).permute(2, 0, 3, 1, 4)
        # In some releases of torch, attention on MPS misreads these views when the query is short.
        queries, keys, values = projected.contiguous() if projected.is_mps else projected
        if cache is not None:
            end = start + states.shape[1]
            cache[0, :, :, start:end], cache[1, :, :, start:end] = keys, values
            keys, values = cache[:, :, :, :end]
        attended = functional.scaled_dot_product_attention(queries, keys, values, is_causal=start == 0)
        states = states + self.merge(attended.transpose(1, 2).flatten(2))
        return torch.add(states, self.feed_forward(states))


class Gpt(nn.Module):
    def __init__(self, shape: Shape, length: int) -> None:
        super().__init__()
        self.tokens = nn.Embedding(shape.vocabulary, shape.width)
        self.positions = nn.Embedding(max(length, _GPT2_POSITIONS), shape.width)
        self.layers = nn.ModuleList(_Layer(shape.width) for _ in range(shape.layers))
        self.norm = nn.LayerNorm(shape.width)
        for table in (self.tokens, self.positions):
            nn.init.normal_(table.weight, std=0.02)

    def new_cache(self, batch: int, length: int) -> Tensor:
        """Every layer's keys and values. NaN at first, so that reading one never written is noticed."""
        heads = self.tokens.embedding_dim // _HEAD_WIDTH
        return self.tokens.weight.new_full(
            (len(self.layers), 2, batch, heads, length, _HEAD_WIDTH), torch.nan
        )

    def forward(self, tokens: Tensor, cache: Tensor | None = None, start: int = 0, last: int = 0) -> Tensor:
        """The logits at every position, or at the `last` few.

        With a cache, give the prompt first, and then one token at a time with its position as `start`.
        """
        states = self.tokens(tokens) + self.positions.weight[start : start + tokens.shape[1]]
        for index, layer in enumerate(self.layers):
            states = layer(states, None if cache is None else cache[index], start)
        return functional.linear(self.norm(states[:, -last:]), self.tokens.weight)


def next_token_loss(logits: Tensor, targets: Tensor) -> Tensor:
    return functional.cross_entropy(logits.flatten(0, 1), targets.flatten())
