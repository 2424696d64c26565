"""FSDP2: the weights, their gradients, the optimiser's state and the reference are all split.

A layer is assembled for each pass and let go of after it. The embeddings, the head and the carry
are used between passes too, so they stay assembled while an update's passes run.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.distributed.tensor import DTensor, Shard, distribute_tensor

from baton.model.attention import Attention
from baton.model.load import place
from baton.model.policy import Policy, layers_of
from baton.model.tape import Tape
from baton.train.parallel import DataParallel, Weights


class Turn(IntEnum):
    """What a rank wants to do next. All ranks do the highest that any of them wants."""

    FINISH = 0
    BACKWARD = 1
    FORWARD = 2
    FORWARD_WITH_GRADIENT = 3


class Lockstep(Tape):
    """Every pass is a collective, so a rank with fewer joins in the others' on a single token.

    Traces of different lengths therefore cannot hang the ranks, whatever a carry or a loss does.
    """

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.policy = policy

    def run(self, one_pass: Callable[[Tensor], Tensor], x_ND: Tensor) -> Tensor:
        self.wait_for(Turn.FORWARD_WITH_GRADIENT if torch.is_grad_enabled() else Turn.FORWARD)
        return self._run(one_pass, x_ND)

    def backward(self, loss: Tensor) -> None:
        self.wait_for(Turn.BACKWARD)
        super().backward(loss)

    def wait_for(self, mine: Turn) -> None:
        while (turn := self.agree(mine)) != mine:
            if turn == Turn.BACKWARD:
                self.unwind()
                continue
            token = self.policy.tensor(np.zeros(1, np.int64))
            alone = Attention.unmasked(token)
            with torch.set_grad_enabled(turn == Turn.FORWARD_WITH_GRADIENT):
                x = self.policy.embed(token).detach()
                self._run(lambda x, alone=alone: self.policy.stock_forward(x, alone), x)  # type: ignore[misc]

    def agree(self, mine: Turn) -> Turn:
        turn = torch.tensor([int(mine)])
        dist.all_reduce(turn, dist.ReduceOp.MAX)
        return Turn(int(turn))

    def _run(self, one_pass: Callable[[Tensor], Tensor], x_ND: Tensor) -> Tensor:
        """Its backward pass must be the same on every rank, even if no loss depends on it."""
        if not torch.is_grad_enabled():
            return one_pass(x_ND)
        hidden = self.cut(one_pass(x_ND if x_ND.requires_grad else x_ND.requires_grad_()))
        hidden.grad = torch.zeros_like(hidden)
        return hidden


class Tables(nn.Module):
    """All that is outside the layers. To FSDP, a whole update is one pass of this module."""

    def __init__(self, parts: list[nn.Module]) -> None:
        super().__init__()
        self.parts = nn.ModuleList(parts)  # torch 2.11 will not shard a list itself

    def forward(self, anchor: Tensor) -> Tensor:
        return anchor.clone()


class Sharded(DataParallel):
    def _place(self) -> None:
        """A layer at a time, so that no rank ever holds the whole model."""
        policy, layers = self.policy, layers_of(self.policy.model)
        self.mesh = dist.init_device_mesh(policy.device.type, (self.world_size,))
        precision = MixedPrecisionPolicy(policy.dtype, torch.float32, cast_forward_inputs=False)
        options: Any = {"mesh": self.mesh, "mp_policy": precision}
        self.tables: Any = Tables([*_outside(policy.model, layers), policy.carry])
        for unit in [self.tables, *layers]:
            place(policy, unit, training=True)
            fully_shard(unit, reshard_after_forward=unit is not self.tables, **options)
        fully_shard(policy.model.base_model, ignored_params={*self.tables.parameters()}, **options)
        policy.tape = self.lockstep = Lockstep(policy)

    @contextmanager
    def _differentiating(self) -> Iterator[None]:
        anchor = self.tables(torch.zeros(1, device=self.policy.device, requires_grad=True))
        try:
            for parameter in self.tables.parameters():
                if parameter.requires_grad:  # in float32, as bf16 would round away a long sum
                    parameter.grad_dtype = torch.float32
                    parameter.grad = torch.zeros_like(parameter, dtype=torch.float32)
            with self.lockstep.recording():
                yield
                self.lockstep.wait_for(Turn.FINISH)
            anchor.sum().backward()
        finally:
            self.tables.reshard()

    def _add_up(self, gradients: list[Tensor]) -> None:
        for gradient in gradients:
            gradient *= self.world_size  # FSDP takes the mean

    @contextmanager
    def using(self, weights: Weights | None = None) -> Iterator[None]:
        self._swap(weights or {})
        try:
            self.tables.unshard()
            with torch.no_grad():
                yield
                self.lockstep.wait_for(Turn.FINISH)
        finally:
            self.tables.reshard()
            self._swap(weights or {})

    @torch.no_grad()
    def _swap(self, weights: Weights) -> None:
        """By copying, since FSDP keeps its own reference to each shard's memory."""
        parameters = self.policy.trainable()
        for name, other in weights.items():
            held = parameters[name].clone()
            parameters[name].copy_(other)
            other.copy_(held)

    def whole(self, tensor: Tensor) -> Tensor:
        return tensor.full_tensor() if isinstance(tensor, DTensor) else tensor

    def shard(self, tensor: Any) -> Tensor:
        return tensor.to_local()

    def adopt(self, whole: Tensor) -> Tensor:
        return distribute_tensor(whole, self.mesh, [Shard(0)], src_data_rank=None)


def _outside(module: nn.Module, layers: list[nn.Module]) -> Iterator[nn.Module]:
    """The largest submodules that hold none of the layers."""
    for child in module.children():
        if not any(inner in layers for inner in child.modules()):
            yield child
        elif child not in layers:
            yield from _outside(child, layers)
