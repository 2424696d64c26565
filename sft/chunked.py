"""Chunked SFT: mask each chunk at random, and let its loss reach the write that came before."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import torch
from torch import Tensor

from baton.carry.base import Carry
from baton.carry.history import History
from baton.config.schema import Config
from baton.config.training import Sft
from baton.model.canvas import Canvas, score, stack
from baton.model.head import log_probabilities
from baton.seeds import stream
from baton.train.learner import Cost, micro_batches
from sft.example import Example

LEAST_MASKING = 0.001


@dataclass(frozen=True)
class Masked:
    """One chunk of an example, with the random choices that it is trained under."""

    example: Example
    index: int
    hide_prompt: bool
    weights_PW: np.ndarray  # for each pass, its tokens' weights: over t where masked, else zero


def mask_chunks(
    carry: Carry, examples: Sequence[Example], settings: Sft, seed: int
) -> list[Masked]:
    """The examples' first chunks, then their second, and so on."""
    chunks = []
    for example in examples:
        rng = stream(seed, "masking", example.number)
        for index, weights in enumerate(example.weights):
            hide = hides_prompt(carry, settings, index, rng)
            t = rng.uniform(LEAST_MASKING, 1, (settings.passes, 1)).astype(np.float32)
            if settings.objective != "full" and settings.passes > 1:
                t[0] = 1  # leaves the model nothing to go on but the prompt and the slots
            masked = rng.random((settings.passes, len(weights))) < t
            chunks.append(Masked(example, index, hide, masked * weights / t / settings.passes))
    return sorted(chunks, key=lambda chunk: chunk.index)


def in_batches(chunks: Sequence[Masked], carry: Carry, config: Config) -> Iterator[list[Masked]]:
    def cost(chunk: Masked) -> Cost:
        return chunk.example.cost(carry, chunk.index, config.sft.passes)

    return micro_batches(chunks, cost, config.learner)


def hides_prompt(carry: Carry, settings: Sft, index: int, rng: np.random.Generator) -> bool:
    return bool(rng.random() < settings.hide_prompt and carry.writes and index)


class ChunkLosses:
    """Call it on runs of `mask_chunks`, in order. It keeps each example's state between them."""

    def __init__(
        self,
        carry: Carry,
        settings: Sft,
        state_weight: float = 0.0,
        tamper: Callable[[Tensor], Tensor] = lambda state: state,
    ) -> None:
        self.carry, self.policy, self.settings = carry, carry.policy, settings
        self.state_weight, self.tamper = state_weight, tamper
        self.older: dict[int, np.ndarray] = {}

    def __call__(self, chunks: Sequence[Masked]) -> Tensor:
        """The loss of each chunk."""
        carry, policy = self.carry, self.policy
        histories, state = self._write(chunks)
        shares = policy.tensor(np.array([1 / len(c.example.chunks) for c in chunks], np.float32))
        losses = carry.own_losses(histories, state) * shares
        if self.state_weight:
            losses = losses + self.state_weight * self._state_losses(chunks, state) * shares

        weights = stack([weights for chunk in chunks for weights in chunk.weights_PW])
        chunk_of_row = np.repeat(np.arange(len(chunks)), self.settings.passes)
        masked = weights > 0
        canvas = Canvas(
            [carry.prefix(history) for history in histories],
            [chunk.example.chunks[chunk.index] for chunk in chunks],
            masked,
            chunk_of_row,
            carry.for_task(state),
            hide_prompt=[chunk.hide_prompt for chunk in chunks],
        )
        logp, _ = score(policy, canvas, masked)
        chunk_of_token = policy.tensor(chunk_of_row[masked.nonzero()[0]])
        return losses.index_add(0, chunk_of_token, -logp * policy.tensor(weights[masked]))

    def _write(self, chunks: Sequence[Masked]) -> tuple[list[History], Tensor]:
        """A write needs the value of the state before it, so these go in turns."""
        histories, states = [], []
        for index, same in groupby(chunks, lambda chunk: chunk.index):
            turn = {id(chunk.example): chunk for chunk in same}
            found = [
                c.example.history(
                    index, self.older.get(key), c.hide_prompt and self.settings.hide_in_write
                )
                for key, c in turn.items()
            ]
            state = self.carry.state(found)
            if index:
                state = self.tamper(state)
                self.older |= zip(turn, state.detach().cpu().numpy(), strict=True)
            histories += found
            states.append(state)
        return histories, self.policy.tape.cut(torch.cat(states))

    def _state_losses(self, chunks: Sequence[Masked], state_BSD: Tensor) -> Tensor:
        """Through the model's own head, slot i should spell token i of the true state."""
        truths = stack([c.example.states[c.index][: None if c.index else 0] for c in chunks], -1)
        rows, slots = (self.policy.tensor(index) for index in (truths >= 0).nonzero())
        logp, _ = log_probabilities(self.policy, state_BSD[rows, slots], truths[truths >= 0])
        return logp.new_zeros(len(chunks)).index_add(0, rows, -logp / self.carry.slots)
