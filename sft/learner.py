"""The SFT learner: one update a step, on demonstrations that the driver sends."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from torch import Tensor

from baton.cluster.placement import SINGLE, Rank
from baton.config.schema import Config
from baton.decode import RULES
from baton.train.learner import Learner, micro_batches
from envs.registry import EnvHandle
from sft.chunked import ChunkLosses, in_batches, mask_chunks
from sft.demonstrations import Demonstration
from sft.example import Example, prepare
from sft.held_out import held_out_losses
from sft.unrolled import InProgress, unroll

FILLING_STEPS = 32


class SftLearner(Learner):
    def __init__(
        self, config: Config, handle: EnvHandle, checkpoint: Path | None, rank: Rank = SINGLE
    ) -> None:
        self.env = handle.env
        super().__init__(config, config.sft, self.env.words(), checkpoint, rank)
        self.carry = self.carry.for_sft()
        greedy = config.decode.model_copy(update={"temperature": 0})
        self.rule = RULES.load(config.decode.rule)(greedy)
        self.seen: int = self.kept.get("seen", 0)
        self.buffer = [InProgress.restored(entry) for entry in self.kept.get("buffer", [])]

    def wanted(self, step: int) -> range:
        """The numbers of the demonstrations that this step needs."""
        settings, count = self.config.sft, self.config.sft.batch_size - len(self.buffer)
        if settings.objective == "unrolled" and self.seen < settings.batch_size:
            # Examples that enter together advance together, and each update would then see only
            # one stage of one chunk. So the buffer fills gradually.
            entered = math.ceil(settings.batch_size * (step + 1) / FILLING_STEPS)
            count = min(count, max(entered - self.seen, not self.buffer))
        return range(self.seen, self.seen + count)

    def learn(self, step: int, demonstrations: Sequence[Demonstration]) -> dict[str, float]:
        settings, examples = self.config.sft, self._prepare(demonstrations)
        unrolled = settings.objective == "unrolled"
        total = torch.zeros((), device=self.policy.device)
        left: list[InProgress] = []
        losses = self._unrolled(step, examples, left) if unrolled else self._masked(step, examples)
        with self.group.accumulating():
            for loss in losses:
                self.policy.tape.backward(loss / settings.batch_size)
                total += loss.detach() / settings.batch_size
        metrics = self.totals({"loss": total.item()}) | self.optimizer.update(step)
        # Only now, so that a step which fails before its update leaves nothing changed.
        self.seen += len(examples)
        self.buffer = [entry for theirs in self.group.gather(left) for entry in theirs]
        tokens = sum(len(chunk) for example in examples for chunk in example.chunks)
        return metrics | self.peak_memory() | {"demonstrations": self.seen, "tokens": tokens}

    def _masked(self, step: int, examples: list[Example]) -> Iterator[Tensor]:
        carry, settings = self.carry, self.config.sft
        tied = settings.state_weight * max(0, 1 - 2 * step / settings.steps)
        losses = ChunkLosses(carry, settings, tied)
        chunks = mask_chunks(carry, self.group.share(examples), settings, self.config.seed)
        for batch in in_batches(chunks, carry, self.config):
            yield losses(batch).sum()

    def _unrolled(
        self, step: int, examples: list[Example], left: list[InProgress]
    ) -> Iterator[Tensor]:
        """Adds the entries that are still unfinished to `left`."""
        carry, config = self.carry, self.config
        entries = self.group.share(self.buffer + [InProgress(example) for example in examples])
        for batch in micro_batches(
            entries, lambda e: e.example.cost(carry, e.index, config.sft.unroll), config.learner
        ):
            loss, unfinished = unroll(carry, self.rule, batch, config, step)
            left += unfinished
            yield loss

    def held_out_losses(self, demonstrations: Sequence[Demonstration]) -> dict[str, float]:
        with self.group.using():
            return held_out_losses(self.carry, self._prepare(demonstrations), self.config)

    def save(self, folder: Path, stop: str, resumable: bool, earlier: Path | None) -> None:
        self.kept = {"seen": self.seen, "buffer": [entry.stored() for entry in self.buffer]}
        super().save(folder, stop, resumable, earlier)

    def _prepare(self, demonstrations: Sequence[Demonstration]) -> list[Example]:
        return [prepare(shown, self.carry, self.env, self.config) for shown in demonstrations]
