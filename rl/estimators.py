"""Estimators: the forward passes whose log-probabilities stand in for a chunk's."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from baton.config.schema import Config
from baton.trace import Chunk, Ids, RelayStep


@dataclass(frozen=True)
class View:
    """One pass over the chunk. Both arrays have an entry for each of its tokens."""

    masked: np.ndarray
    share: np.ndarray  # of each token's log-probability here in the estimate
    relay: RelayStep | None = None


@dataclass(frozen=True)
class Estimate:
    """Tokens' log-probabilities, as a sum over views."""

    views: list[View]
    weight: np.ndarray | float = 1.0  # of each token in the loss


class Estimator(ABC):
    whole_trace: ClassVar[bool] = False
    """Whether every token gets its trace's mean log-ratio, in place of its own."""

    def __init__(self, config: Config) -> None:
        self.config = config

    @abstractmethod
    def estimates(self, chunk: Chunk, rng: np.random.Generator) -> list[Estimate]:
        """`rng` gives the same draws for a whole group, and for the old and reference weights."""

    def prompt(self, prompt: Ids, mask_id: int, rng: np.random.Generator) -> Ids:
        """The prompt as the views show it. The write always sees it intact."""
        return prompt

    def kl(self, log_ratio: Tensor, trace_length: Tensor) -> Tensor:
        """For each token, from log(policy / reference). This is Schulman's k3."""
        return torch.expm1(-log_ratio) + log_ratio


class OneStep(Estimator):
    """d1: one pass with the whole chunk masked, and some of the prompt."""

    def estimates(self, chunk: Chunk, rng: np.random.Generator) -> list[Estimate]:
        everything = np.ones(len(chunk.tokens), bool)
        return [Estimate([View(everything, everything * 1.0)])]

    def prompt(self, prompt: Ids, mask_id: int, rng: np.random.Generator) -> Ids:
        return np.where(rng.random(len(prompt)) < self.config.rl.prompt_masking, mask_id, prompt)


def complementary_views(length: int, rng: np.random.Generator) -> list[View]:
    """A mask and its complement, each with half of the ELBO's weight of 1 / t."""
    t = rng.uniform(0.2, 0.8)
    masked = rng.random(length) < t
    return [View(masked, masked / t / 2), View(~masked, ~masked / (1 - t) / 2)]


class Coupled(Estimator):
    """DiffuCoder: the mean of a fully masked pass and a complementary pair."""

    def estimates(self, chunk: Chunk, rng: np.random.Generator) -> list[Estimate]:
        everything = np.ones(len(chunk.tokens), bool)
        pair = complementary_views(len(chunk.tokens), rng)
        return [Estimate([View(everything, everything / 2), *pair])]


class Elbo(Estimator):
    """ESPO: a complementary pair, with one ratio and one KL for the whole trace."""

    whole_trace = True

    def estimates(self, chunk: Chunk, rng: np.random.Generator) -> list[Estimate]:
        return [Estimate(complementary_views(len(chunk.tokens), rng))]

    def kl(self, log_ratio: Tensor, trace_length: Tensor) -> Tensor:
        """Δ² / 2L, for an ELBO difference Δ over L tokens. `log_ratio` is Δ / L."""
        return trace_length * log_ratio.square() / 2


class BlockWise(Estimator):
    """SPG: two views as decoding might leave them: clean blocks, one partly masked, masked ones."""

    def estimates(self, chunk: Chunk, rng: np.random.Generator) -> list[Estimate]:
        block = np.arange(len(chunk.tokens)) // self.config.decode.block_size
        views = []
        for _ in range(2):
            current, rate, draws = rng.random(), rng.random(), rng.random(len(block))
            current = int(current * (block[chunk.length - 1] + 1))
            masked = (block > current) | (block == current) & (draws < rate)
            t = max(masked[: chunk.length].mean(), 1 / chunk.length)
            views.append(View(masked, masked / t / 2))
        return [Estimate(views)]


class Trace(Estimator):
    """TraceRL: each token on the canvas that revealed it, with neighbouring steps merged."""

    def estimates(self, chunk: Chunk, rng: np.random.Generator) -> list[Estimate]:
        if chunk.relay_steps:
            return [self._with_relay(chunk, sampled) for sampled in chunk.relay_steps]
        count = chunk.step_count
        merged = chunk.steps * min(self.config.rl.trace_steps, count) // count
        views = [View(merged >= step, 1.0 * (merged == step)) for step in {*merged[chunk.scored]}]
        return [Estimate([view], view.share) for view in views]

    def _with_relay(self, chunk: Chunk, sampled: RelayStep) -> Estimate:
        """One of the steps that were sampled while decoding, after redoing the step before it."""
        masked, weight = chunk.steps >= sampled.step, 1.0 * (chunk.steps == sampled.step)
        if self.config.rl.dense_relay:  # a token is scored at every step to its own, as one in all
            weight = masked / (chunk.steps + 1).clip(1)
        scale = chunk.step_count / len(chunk.relay_steps)
        return Estimate([View(masked, 1.0 * (weight > 0), sampled)], weight * scale)
