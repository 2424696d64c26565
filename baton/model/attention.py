"""Attention, supplied to the stock model through transformers' attention interface.

The stock model is given one long row of tokens with no padding, since all else that it does is
position-wise. Only here are they arranged into sequences. Suffixes give shapes: N tokens,
G sequences, Q queries, K keys, H heads, E head width.
"""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import Any, Protocol, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from baton.errors import UserError
from baton.trace import Ids

# Not cuDNN, which builds a plan for every new shape.
KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
UNSUPPORTED = ("softcap", "s_aux", "position_bias")
MOST_PADDING = 256  # positions; a tile with more is worth the overhead of being two
SMALL_TILE = 2048  # queries × keys; below this, a CPU's fused kernel is mostly overhead
Selection = Tensor | slice  # of tokens; a slice saves a copy


class Store(Protocol):
    """A cache of keys and values, as one pass uses it."""

    def write(self, layer: int, k_NHE: Tensor, v_NHE: Tensor) -> None: ...

    def read(self, layer: int) -> tuple[Tensor, Tensor]: ...


class Tile:
    """Sequences of similar length. Padding repeats a real query, so that none sees nothing."""

    def __init__(
        self, count: int, queries: Selection, keys: Selection | None, visible_GQK: Tensor | None
    ) -> None:
        self.count, self.queries = count, queries
        self.keys = keys  # None for the cache's
        self.visible = visible_GQK  # None if all is. Q may be 1.
        self.biases: dict[int | None, Tensor | None] = {}  # by sliding window

    def take(self, x_N: Tensor, tokens: Selection) -> Tensor:
        taken = x_N[tokens] if isinstance(tokens, slice) else x_N.index_select(0, tokens)
        return taken.unflatten(0, (self.count, -1))

    def bias(self, q_GQHE: Tensor, k_GKHE: Tensor, at_N: Tensor, window: int | None) -> Any:
        if window not in self.biases:
            visible = self.visible
            if window:
                columns = torch.arange(k_GKHE.shape[1], device=at_N.device)[None]
                keys = columns if self.keys is None else self.take(at_N, self.keys)
                near = (self.take(at_N, self.queries)[:, :, None] - keys[:, None]).abs() < window
                visible = near if visible is None else near & visible
            self.biases[window] = None if visible is None else _bias(visible, q_GQHE, k_GKHE)
        return self.biases[window]


def _bias(visible_GQK: Tensor, q_GQHE: Tensor, k_GKHE: Tensor) -> Tensor:
    if visible_GQK.shape[1] > 1 and (group := q_GQHE.shape[2] // k_GKHE.shape[2]) > 1:
        visible_GQK = visible_GQK.repeat_interleave(group, dim=1)
    return torch.where(visible_GQK, 0.0, -1e30).to(q_GQHE.dtype)[:, None]


class Attention:
    """Who attends to whom in one pass."""

    def __init__(
        self,
        positions_N: Tensor,
        tiles: Sequence[Tile],
        outputs: Selection,
        wanted: Tensor | None = None,
        store: Store | None = None,
    ) -> None:
        self.positions, self.tiles, self.store = positions_N, tiles, store
        self.outputs = outputs  # each token's place among the tiles' queries
        self.wanted = wanted  # the tokens whose last hidden states will be read, if they are few

    @classmethod
    def unmasked(cls, positions_N: Tensor) -> Self:
        """One sequence, in which all sees all."""
        every = slice(None)
        return cls(positions_N, [Tile(1, every, every, None)], every)

    def __call__(
        self, layer: int, q_NHE: Tensor, k_NHE: Tensor, v_NHE: Tensor, scale: float, window: Any
    ) -> Tensor:
        if self.store is not None:
            self.store.write(layer, k_NHE, v_NHE)
        mixed = []
        for tile in self.tiles:
            if tile.keys is None:
                assert self.store is not None
                k, v = self.store.read(layer)
            else:
                k, v = tile.take(k_NHE, tile.keys), tile.take(v_NHE, tile.keys)
            q = tile.take(q_NHE, tile.queries)
            bias = tile.bias(q, k, self.positions, window)
            mixed.append(scaled_dot_product(q, k, v, bias, scale).flatten(0, 1))
        whole, outputs = mixed[0] if len(mixed) == 1 else torch.cat(mixed), self.outputs
        return whole[outputs] if isinstance(outputs, slice) else whole.index_select(0, outputs)


def scaled_dot_product(
    q_GQHE: Tensor, k_GKHE: Tensor, v_GKHE: Tensor, bias: Tensor | None, scale: float
) -> Tensor:
    """Heads that share keys go as further queries, or with a mask CUDA has no fused kernel."""
    count, length, heads, _ = q_GQHE.shape
    shared = k_GKHE.shape[2]
    q = q_GQHE.unflatten(2, (shared, -1)).transpose(1, 2).flatten(2, 3)
    k, v = k_GKHE.transpose(1, 2), v_GKHE.transpose(1, 2)
    if q.is_cpu and q.dtype == torch.float32 and length * k.shape[2] <= SMALL_TILE:
        scores = (q * scale) @ k.mT
        mixed = (scores if bias is None else scores + bias).softmax(-1) @ v
    else:
        with sdpa_kernel(KERNELS) if q.is_cuda else nullcontext():
            mixed = F.scaled_dot_product_attention(q, k, v, bias, scale=scale)
    return mixed.unflatten(2, (length, -1)).transpose(1, 2).reshape(count, length, heads, -1)


def similar_sizes(sizes: Ids) -> Iterator[Ids]:
    """The indices of `sizes`, in sets that need little padding to stand side by side."""
    order = np.argsort(-sizes, kind="stable")
    while len(order):
        padding = sizes[order[0]] - sizes[order]
        apart = 4 * padding > sizes[order[0]]
        count = int(apart.argmax()) if padding[apart].sum() > MOST_PADDING else len(order)
        yield np.sort(order[:count])
        order = order[count:]


def attend(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Any,
    *,
    baton_attention: Attention,
    scaling: float,
    sliding_window: int | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    """What the stock model calls in every layer."""
    if asked := [name for name in UNSUPPORTED if options.get(name) is not None]:
        raise UserError(f"Baton cannot run this model exactly: its attention uses {asked[0]}.")
    q, k, v = (x.squeeze(0).transpose(0, 1).to(value.dtype) for x in (query, key, value))
    return baton_attention(module.layer_idx, q, k, v, scaling, sliding_window)[None], None  # type: ignore[arg-type]
