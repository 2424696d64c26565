"""What the decoder keeps on the device. It is allocated once, and passes work on it in place.

Each row that is being decoded has a *lane*. Suffixes give shapes: L lanes, T columns, S slots,
W positions in a window, D width, H heads, E head width.
"""

import torch
from torch import Tensor

from baton.carry.base import Carry
from baton.decode.graphs import Graphs
from baton.model.attention import Selection


class Cache:
    """Keys and values have one more row at their end, which takes what padding writes."""

    def __init__(self, carry: Carry, lanes: int, columns: int, window: int, keys: bool) -> None:
        policy, config = carry.policy, carry.policy.model.config
        self.lanes, self.columns, self.window, self.slots = lanes, columns, window, carry.slots
        heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
        width = getattr(config, "head_dim", None) or policy.width // config.num_attention_heads

        def zeros(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
            return torch.zeros(shape, dtype=dtype, device=policy.device)

        self.keys, self.values = (
            [
                zeros(lanes * columns + 1, heads, width, dtype=policy.dtype)
                for _ in range(config.num_hidden_layers if keys else 0)
            ]
            for _ in range(2)
        )
        self.state = zeros(lanes * self.slots, policy.width)  # what the slots hold
        # Last hidden states: the relay of each lane's window, and then its write slots' output.
        self.kept = zeros(lanes * (window + self.slots), policy.width)
        self.graphs = Graphs()  # which hold the addresses of these keys and values

    @property
    def state_LSD(self) -> Tensor:
        return self.state.view(self.lanes, self.slots, self.state.shape[1])

    @property
    def relay_LWD(self) -> Tensor:
        return self._kept_by_lane()[:, : self.window]

    @property
    def written_LSD(self) -> Tensor:
        return self._kept_by_lane()[:, self.window :]

    def _kept_by_lane(self) -> Tensor:
        return self.kept.view(self.lanes, self.window + self.slots, self.kept.shape[1])

    def copy_from(self, narrower: "Cache") -> None:
        """For when an observation turns out too long for the lanes."""
        self.state.copy_(narrower.state)
        self.kept.copy_(narrower.kept)
        for new, old in zip(self.keys + self.values, narrower.keys + narrower.values, strict=True):
            by_lane = new[:-1].unflatten(0, (self.lanes, -1))
            by_lane[:, : narrower.columns] = old[:-1].unflatten(0, (self.lanes, -1))


class CacheView:
    """One pass's use of the keys and values."""

    def __init__(
        self, cache: Cache, places: Tensor, sources: Tensor | None, lanes: Selection, columns: int
    ) -> None:
        self.cache, self.lanes, self.columns = cache, lanes, columns
        self.places, self.sources = places, sources  # rows that are alike share their tokens

    def write(self, layer: int, k_NHE: Tensor, v_NHE: Tensor) -> None:
        for stored, new in ((self.cache.keys[layer], k_NHE), (self.cache.values[layer], v_NHE)):
            new = new if self.sources is None else new.index_select(0, self.sources)
            stored.index_copy_(0, self.places, new.to(stored.dtype))

    def read(self, layer: int) -> tuple[Tensor, Tensor]:
        k, v = (
            stored[layer][:-1].unflatten(0, (self.cache.lanes, -1))[self.lanes, : self.columns]
            for stored in (self.cache.keys, self.cache.values)
        )
        return k, v
