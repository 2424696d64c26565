"""Run the passes that an estimator asks for, with each chunk's state recomputed in the graph.

Suffixes give shapes: B views, W positions in a chunk, N scored tokens, V views of one estimate.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from baton.carry.base import Carry
from baton.carry.history import History
from baton.distinct import distinct
from baton.model.canvas import Canvas, predict, score, stack
from baton.trace import GIVEN, Chunk, Ids
from rl.estimators import Estimate


@dataclass(frozen=True)
class Item:
    """Estimates of one chunk of one trace. It needs nothing from the trace's other items."""

    history: History
    prompt: Ids  # as the views show it
    chunk: Chunk
    estimates: list[Estimate]
    trace: int
    advantage: float
    counts_for_carry: bool = True  # of a chunk's items, one does

    def cost(self, carry: Carry) -> dict[Hashable, int]:
        passes = sum(1 + bool(v.relay) for estimate in self.estimates for v in estimate.views)
        return carry.cost(self.history, len(self.chunk.tokens), passes)


@dataclass(frozen=True)
class Scores:
    view_logp_NV: Tensor
    logp_N: Tensor
    entropy_N: Tensor


class MicroBatch:
    """Some items. A token is scored once for each estimate that gives it a weight."""

    def __init__(self, carry: Carry, items: Sequence[Item], temperature: float) -> None:
        self.carry, self.items, self.temperature = carry, items, temperature
        keys = [item.history.key for item in items]
        firsts, self.history_of = distinct(keys)
        self.histories = [items[first].history for first in firsts]
        self.key = tuple(keys[first] for first in firsts)

        estimates = [(n, estimate) for n, item in enumerate(items) for estimate in item.estimates]
        item_of = np.array([n for n, _ in estimates])
        scored = stack([item.chunk.scored for item in items])[item_of]
        lengths = [len(items[n].chunk.tokens) for n, _ in estimates]
        weights = scored * stack(
            [np.full(n, e.weight, float) for n, (_, e) in zip(lengths, estimates, strict=True)]
        )
        counted = weights > 0

        self.views = [view for _, estimate in estimates for view in estimate.views]
        sizes = np.array([len(estimate.views) for _, estimate in estimates])
        estimate_of = np.repeat(np.arange(len(sizes)), sizes)
        self.item_B = item_of[estimate_of]
        self.steps_BW = stack([item.chunk.steps for item in items], GIVEN)[self.item_B]
        shares = stack([view.share for view in self.views]) * counted[estimate_of]
        self.wanted_BW = shares != 0

        # Where each wanted log-probability goes, in a flattened [N, V].
        token = (counted.cumsum().reshape(counted.shape) - 1)[estimate_of]
        view = np.arange(len(estimate_of)) - (sizes.cumsum() - sizes)[estimate_of]
        tensor = carry.policy.tensor
        self.shape = int(counted.sum()), int(sizes.max())
        self.places = tensor((token * self.shape[1] + view[:, None])[self.wanted_BW])
        self.view_share_NV = self._spread(tensor(shares[self.wanted_BW].astype(np.float32)))

        item_N = item_of[counted.nonzero()[0]]
        sampled = stack([item.chunk.logprobs for item in items])[item_of]
        self.weight_N = tensor(weights[counted].astype(np.float32))
        self.sampled_N = tensor(sampled[counted])  # the sampler's own log-probabilities
        self.advantage_N = tensor(np.array([item.advantage for item in items])[item_N]).float()
        self.trace_N = np.array([item.trace for item in items])[item_N]

        masked = stack([view.masked for view in self.views]) & (self.steps_BW != GIVEN)
        shown = [(n, item.prompt.tobytes()) for n, item in zip(self.history_of, items, strict=True)]
        firsts, which = distinct(shown)
        prefixes = [carry.prefix(replace(items[n].history, prompt=items[n].prompt)) for n in firsts]
        chunks = [item.chunk.tokens for item in items]
        self.canvas = Canvas(
            [prefixes[n] for n in which], chunks, masked, self.item_B, state_of=self.history_of
        )

    def state(self) -> Tensor:
        """What the slots hold for each of `histories`, under the weights of the moment."""
        return self.carry.state(self.histories)

    def own_loss(self, state: Tensor) -> Tensor:
        """The carry's, counted once for each token."""
        tokens = [item.chunk.scored.sum() * item.counts_for_carry for item in self.items]
        counts = np.bincount(self.history_of, tokens).astype(np.float32)
        return self.carry.own_losses(self.histories, state) @ self.carry.policy.tensor(counts)

    def score(self, state: Tensor) -> Scores:
        policy = self.carry.policy
        canvas = replace(self.canvas, states=policy.tape.cut(self.carry.for_task(state)))
        if self.carry.has_relay:
            canvas = replace(canvas, added_BWD=self.carry.relayed(self._relay(canvas)))
        logp, entropy = map(self._spread, score(policy, canvas, self.wanted_BW, self.temperature))
        return Scores(
            logp, (logp * self.view_share_NV).sum(1), (entropy * self.view_share_NV).sum(1)
        )

    def _relay(self, canvas: Canvas) -> Tensor:
        """Redo the step before, from the relay that entered it, so that reward reaches it."""
        policy, steps = self.carry.policy, [view.relay for view in self.views if view.relay]
        entered = policy.tensor(stack([step.relay for step in steps]))
        earlier = self.steps_BW >= np.array([[max(step.step - 1, 0)] for step in steps])
        before = replace(canvas, masked_BW=earlier, added_BWD=self.carry.relayed(entered))
        renewed = stack([step.updated for step in steps]) & canvas.masked_BW
        return self.carry.pass_on(entered, renewed, predict(policy, before, renewed))

    def _spread(self, values: Tensor) -> Tensor:
        zeros = values.new_zeros(self.shape[0] * self.shape[1])
        return zeros.index_copy(0, self.places, values).view(self.shape)


class FixedWeights:
    """Scores under weights that stay fixed, so each state is written once for all the updates."""

    def __init__(self) -> None:
        self.states: dict[Hashable, Tensor] = {}

    @torch.no_grad()
    def __call__(self, batches: Sequence[MicroBatch]) -> list[Tensor]:
        for batch in batches:
            if batch.key not in self.states:
                self.states[batch.key] = batch.state()
        return [batch.score(self.states[batch.key]).logp_N for batch in batches]
