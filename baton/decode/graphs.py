"""CUDA graphs: record a pass's kernels once for each shape, and from then on launch them as one.

In a small pass, the GPU may run each kernel sooner than Python can launch the next.
"""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from baton.model.attention import Attention
from baton.model.policy import Policy

MOST_WORK = 2**34  # tokens × width². An estimate of where the GPU stops waiting for Python.


def most_replayed_tokens(policy: Policy) -> int:
    """The largest pass that is worth a graph, or 0 if none can be recorded."""
    if policy.device.type != "cuda" or _waits_for_the_device(policy):
        return 0
    return MOST_WORK // policy.width**2


def _waits_for_the_device(policy: Policy) -> bool:
    """Whether the model reads a result on the host during a pass, as some mixtures do."""
    positions = policy.tensor(np.arange(8))
    x, before = policy.embed(positions), torch.cuda.get_sync_debug_mode()
    policy.stock_forward(x, Attention.unmasked(positions))  # whatever is set up at first may wait
    with warnings.catch_warnings(action="ignore"):  # which call the mode a prototype
        torch.cuda.set_sync_debug_mode("error")
        try:
            policy.stock_forward(x, Attention.unmasked(positions))
        except RuntimeError:
            return True
        finally:
            torch.cuda.set_sync_debug_mode(before)
    return False


class Graphs:
    """Those of one function. It may run twice on the same inputs, and must do the same again."""

    def __init__(self) -> None:
        self.recorded: dict[tuple[Any, ...], tuple[dict[str, Any], Callable[[], Tensor]]] = {}
        self.pool: Any = None  # of memory, which all share, since they run one at a time

    def run(self, function: Callable[..., Tensor], **inputs: Any) -> Tensor:
        """`function(**inputs)`. The result holds only until the next call."""
        shapes = tuple(getattr(value, "shape", value) for value in inputs.values())
        if shapes not in self.recorded:
            result = function(**inputs)  # which loads its kernels, as a recording cannot
            self.recorded[shapes] = inputs, self.record(function, inputs)
            return result
        held, replay = self.recorded[shapes]
        for name, value in inputs.items():
            if isinstance(value, Tensor):
                held[name].copy_(value)
        return replay()

    def record(
        self, function: Callable[..., Tensor], inputs: dict[str, Any]
    ) -> Callable[[], Tensor]:
        """Returns a function that repeats the kernels, on whatever `inputs` then hold."""
        graph = torch.cuda.CUDAGraph()
        # An env's tools may be using the GPU on other threads.
        with torch.cuda.graph(graph, self.pool, capture_error_mode="thread_local"):
            result = function(**inputs)
        self.pool = graph.pool()

        def replay() -> Tensor:
            graph.replay()
            return result

        return replay
