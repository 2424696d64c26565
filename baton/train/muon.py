"""Muon (Jordan et al., 2024), scaled so that AdamW's learning rate suits it (Liu et al., 2025).

torch's own orthogonalises each matrix alone and in bf16, which is slow on most CPUs.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import batched
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.95
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # the iteration's coefficients
ITERATIONS = 5
MOST_AT_ONCE = 2**24  # numbers


def orthogonalised(x_BMN: Tensor) -> Tensor:
    """Each matrix, with its singular values moved close to 1."""
    if x_BMN.shape[1] > x_BMN.shape[2]:
        return orthogonalised(x_BMN.mT).mT
    a, b, c = NEWTON_SCHULZ
    x = x_BMN / x_BMN.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    x = x.bfloat16() if x.is_cuda else x
    for _ in range(ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.float()


class Muon(torch.optim.Optimizer):
    def __init__(self, matrices: Iterable[Tensor], weight_decay: float) -> None:
        super().__init__(matrices, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        by_shape = defaultdict(list)
        for parameter in group["params"]:
            by_shape[parameter.shape].append(parameter)
        for shape, parameters in by_shape.items():
            for some in batched(parameters, max(1, MOST_AT_ONCE // shape.numel())):
                self._update(some, group["lr"], group["weight_decay"])

    def _update(self, parameters: Sequence[Any], rate: float, decay: float) -> None:
        directions = torch.stack([self._direction(parameter) for parameter in parameters])
        updates = orthogonalised(directions.flatten(0, -3)).reshape(directions.shape)
        for parameter, update in zip(parameters, updates, strict=True):
            if hasattr(parameter, "placements"):  # under FSDP
                from torch.distributed.tensor import distribute_tensor

                layout = parameter.device_mesh, parameter.placements
                update = distribute_tensor(update, *layout, src_data_rank=None)
            parameter.mul_(1 - rate * decay)
            parameter.add_(update, alpha=-rate * 0.2 * max(update.shape[-2:]) ** 0.5)

    def _direction(self, parameter: Any) -> Tensor:
        """Nesterov's, of the whole matrix."""
        state = self.state[parameter]
        if not state:
            state["momentum_buffer"] = torch.zeros_like(parameter)
        momentum = state["momentum_buffer"].lerp_(parameter.grad, 1 - MOMENTUM)
        direction = parameter.grad.lerp(momentum, MOMENTUM)
        return direction.full_tensor() if hasattr(direction, "placements") else direction
