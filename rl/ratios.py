"""Log-ratios of the current policy to a fixed one, for each token or for each whole trace."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from rl.scoring import FixedWeights, MicroBatch

LogRatio = Callable[[int, Tensor], Tensor]  # from a micro-batch's number and log-probabilities


class LogRatios:
    def __init__(self, batches: Sequence[MicroBatch], whole_trace: bool) -> None:
        self.batches, self.whole_trace = batches, whole_trace
        self.traces = np.concatenate([np.zeros(0, np.int64), *(b.trace_N for b in batches)])
        self.lengths = np.bincount(self.traces).astype(np.float32)

    def trace_lengths(self, index: int) -> Tensor:
        """For each token of a micro-batch, how many its trace has."""
        batch = self.batches[index]
        return batch.carry.policy.tensor(self.lengths[batch.trace_N])

    def against(self, fixed: list[Tensor] | None) -> LogRatio:
        """With no `fixed` log-probabilities, the ratio is 1, and has the policy's gradient."""
        if not fixed:
            return lambda index, logp: logp - logp.detach()
        if not self.whole_trace:
            return lambda index, logp: logp - fixed[index]

        # A trace spans micro-batches. Giving each token the trace's mean log-ratio as its value,
        # and its own gradient, adds up to the gradient of that one ratio.
        tensor, differences = self.batches[0].carry.policy.tensor, self._current - torch.cat(fixed)
        zeros = differences.new_zeros(len(self.lengths))
        sums = zeros.index_add(0, tensor(self.traces), differences)
        means = sums / tensor(self.lengths.clip(1))
        return lambda index, logp: means[tensor(self.batches[index].trace_N)] + logp - logp.detach()

    @cached_property
    def _current(self) -> Tensor:
        return torch.cat(FixedWeights()(self.batches))
