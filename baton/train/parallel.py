"""Learners that share an update, each with all the weights. `sharded` splits those too."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from baton.cluster.placement import Rank
from baton.model.load import place, take_shortcuts
from baton.model.policy import Policy

Weights = Mapping[str, Tensor]


class ProcessGroup:
    """One learner, alone. Making one places the policy on its device."""

    def __init__(self, policy: Policy, rank: Rank) -> None:
        self.policy, self.rank, self.world_size = policy, rank.index, rank.world_size
        self._place()
        take_shortcuts(policy)

    def _place(self) -> None:
        for module in (self.policy.model, self.policy.carry):
            place(self.policy, module, training=True)

    def share[T](self, items: Sequence[T]) -> Sequence[T]:
        """This rank's run of `items`."""
        first, last = (len(items) * rank // self.world_size for rank in (self.rank, self.rank + 1))
        return items[first:last]

    def gather[T](self, value: T) -> list[T]:
        """Every rank's `value`, in order."""
        return [value]

    @contextmanager
    def accumulating(self) -> Iterator[None]:
        """Afterwards, every trainable tensor has the sum of all the ranks' gradients.

        Inside, take gradients with `policy.tape.backward`.
        """
        parameters = self.policy.trainable().values()
        for parameter in parameters:
            parameter.grad = None
        with self._differentiating():
            yield
        for parameter in parameters:
            if parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)
        self._add_up([p.grad for p in parameters if p.grad is not None])

    def _differentiating(self) -> Any:
        return self.policy.tape.recording()

    def _add_up(self, gradients: list[Tensor]) -> None:
        pass

    @contextmanager
    def using(self, weights: Weights | None = None) -> Iterator[None]:
        """Compute without gradients, under an earlier snapshot if one is given."""
        parameters = self.policy.trainable()
        current = {name: parameter.data for name, parameter in parameters.items()}
        try:
            for name, value in (weights or {}).items():
                parameters[name].data = value
            with torch.no_grad():
                yield
        finally:
            for name, value in current.items():
                parameters[name].data = value

    def whole(self, tensor: Tensor) -> Tensor:
        """All of a tensor that is laid out as the weights are. Every rank must call it."""
        return tensor

    def shard(self, tensor: Tensor) -> Tensor:
        """This rank's rows of it, to store or to publish."""
        tensor = torch.atleast_1d(tensor)
        rows = -(-len(tensor) // self.world_size)
        return tensor[self.rank * rows : (self.rank + 1) * rows]

    def adopt(self, whole: Tensor) -> Tensor:
        """The inverse of `whole`."""
        return whole.to(self.policy.device)


class DataParallel(ProcessGroup):
    """Ranks talk only once an update, so each may run as many passes as its share needs."""

    def __init__(self, policy: Policy, rank: Rank) -> None:
        if not dist.is_initialized():
            backend = "cpu:gloo,cuda:nccl" if policy.device.type == "cuda" else "gloo"
            store = dist.FileStore(str(rank.rendezvous), rank.world_size)  # which opens no port
            dist.init_process_group(
                backend, store=store, rank=rank.index, world_size=rank.world_size
            )
        super().__init__(policy, rank)

    def gather[T](self, value: T) -> list[T]:
        values: list[Any] = [None] * self.world_size
        dist.all_gather_object(values, value)
        return values

    def _add_up(self, gradients: list[Tensor]) -> None:
        for work in [dist.all_reduce(gradient, async_op=True) for gradient in gradients]:
            work.wait()
