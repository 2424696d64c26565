"""From some lanes of the table to the tensors of one step. The step's index arithmetic is all here.

A batch holds only what is live, and lanes with the same past share their tokens. For a CUDA graph,
the model's inputs are instead *fixed*: padded to one of a few shapes.
"""

import numpy as np
from torch import Tensor

from baton.carry.base import Carry
from baton.decode.cache import Cache
from baton.decode.schedule import Span
from baton.decode.step import Batch, Sequences
from baton.decode.table import Table
from baton.model.layout import PADDING, WRITE
from baton.trace import Ids

SPARSE = 3  # lanes this far apart are cheaper to gather than to attend over with their neighbours


def rounded(size: int) -> int:
    """Up to one of four sizes in each doubling: 8, 10, 12, 14, 16, 20 and so on."""
    step = max(1, 2 ** (size - 1).bit_length() // 8)
    return size + -size % step


class Pass:
    """`span` holds an array for each field, with an entry for each of `lanes`."""

    def __init__(
        self,
        carry: Carry,
        table: Table,
        cache: Cache,
        lanes: Ids,
        span: Span,
        block: int,
        fixed: bool,
    ) -> None:
        self.carry, self.table, self.cache, self.fixed = carry, table, cache, fixed
        self.lanes, self.lane_R1 = lanes, lanes[:, None]
        self.start, stop, fill_start, fill_stop = (
            np.asarray(x)[:, None] for x in (span.start, span.stop, span.fill_start, span.fill_stop)
        )
        widths, last = (stop - self.start)[:, 0], table.ids.shape[1] - 1
        self.rows, self.width = len(lanes), int(widths.max())
        if fixed:
            self.rows, self.width = rounded(self.rows), rounded(self.width)

        # The columns that are computed, and the packed token of each.
        columns = self.start + np.arange(self.width)
        self.real_RQ, self.columns_RQ = columns < stop, columns.clip(max=last)
        pasts = lanes if fixed else table.lineage[lanes]
        _, firsts, which = np.unique(pasts, return_index=True, return_inverse=True)
        self.leads_R = firsts[which] == np.arange(len(lanes))
        counts = widths * self.leads_R
        self.offset_R1 = (counts.cumsum() - counts)[firsts[which], None]
        self.tokens_RQ = self.offset_R1 + np.arange(self.width) * self.real_RQ
        self.computed_RQ = self.real_RQ & self.leads_R[:, None]

        # The columns that are denoised.
        fill = fill_start + np.arange(block)
        self.fill_RW = fill.clip(max=last)
        self.masked_RW = table.masked[self.lane_R1, self.fill_RW] & (fill < fill_stop)

        # The relay is renewed at every masked position that this pass predicts.
        self.predicted_RQ = (self.columns_RQ + carry.policy.shift).clip(max=last)
        in_reach = self.predicted_RQ < np.maximum(stop, fill_stop)
        self.renewed_RQ = table.masked[self.lane_R1, self.predicted_RQ] & self.real_RQ & in_reach
        self.renewed_RQ &= self.masked_RW.any(1, keepdims=True)

    def batch(self, uniform_M: np.ndarray, whole: bool) -> Batch:
        """A pass that is `whole` starts at column 0, and needs no key from the cache."""
        table, policy, at = self.table, self.carry.policy, (self.lane_R1, self.columns_RQ)
        relay = None
        if self.carry.has_relay:
            places = np.where(table.masked[at], self._kept_place(self.columns_RQ), -1)
            relay = self._packed(places[self.computed_RQ], -1)

        sources = (self.offset_R1 + self.fill_RW - policy.shift - self.start)[self.masked_RW]
        kept_sources, kept_places = self._kept()
        keeps = len(kept_places) > 0
        return Batch(
            ids_N=self._packed(table.ids[at][self.computed_RQ]),
            relay_N=relay,
            sequences=self._sequences(whole, np.union1d(sources, kept_sources)),
            fixed=self.fixed,
            kept_sources=policy.tensor(kept_sources) if keeps else None,
            kept_places=policy.tensor(kept_places) if keeps else None,
            masked_RW=policy.tensor(self.masked_RW),
            sources_M=policy.tensor(sources),
            places_M=policy.tensor(np.flatnonzero(self.masked_RW)),
            uniform_M=policy.tensor(uniform_M),
        )

    def _sequences(self, whole: bool, read: Ids) -> Sequences:
        """`read` are the tokens whose last hidden states are needed."""
        table, policy = self.table, self.carry.policy
        lanes, real = self.lanes[self.leads_R], self.real_RQ[self.leads_R]
        parts = np.where(real, table.parts[lanes[:, None], self.columns_RQ[self.leads_R]], PADDING)
        spanned = lanes if whole else self._spanned(lanes)
        count = self.rows if whole and self.fixed else len(spanned)
        places = np.searchsorted(spanned, lanes)

        queries = np.zeros((count, self.width), np.int64)
        queries[places] = self.tokens_RQ[self.leads_R]
        outputs = (places[:, None] * self.width + np.arange(self.width))[real]
        query_parts = key_parts = np.full((count, self.width), PADDING)
        query_parts[places] = parts
        if not whole:
            reach = (table.parts[lanes] <= (parts * real).max(1, keepdims=True)).sum(1).max()
            key_parts = table.parts[spanned, : self.cache.columns if self.fixed else reach]
        if (parts == parts[:, :1])[real].all() and not (self.fixed and policy.layout.block):
            query_parts = query_parts[:, :1]  # all of a row's queries see the same

        needs_mask = self.fixed or (key_parts.max(1) > query_parts.min(1)).any()
        cache_places, cache_sources = self._cached() if self.cache.keys else (None, None)
        return Sequences(
            count=count,
            columns_N=self._packed(self.columns_RQ[self.computed_RQ]),
            queries=policy.tensor(queries.ravel()) if self.fixed else policy.select(queries),
            outputs=self._packed(outputs) if self.fixed else policy.select(outputs),
            lanes=None if whole else policy.select(spanned),
            keys=key_parts.shape[1],
            query_parts_GQ=policy.tensor(query_parts) if needs_mask else None,
            key_parts_GK=policy.tensor(key_parts) if needs_mask else None,
            cache_places=cache_places,
            cache_sources=cache_sources,
            wanted=None if self.fixed else policy.few(read, len(outputs)),
        )

    def _cached(self) -> tuple[Tensor, Tensor | None]:
        """Where the keys go and, if lanes share their tokens, which token's goes to each place."""
        places = (self.lane_R1 * self.cache.columns + self.columns_RQ)[self.real_RQ]
        shared = not self.leads_R.all()
        sources = self.carry.policy.tensor(self.tokens_RQ[self.real_RQ]) if shared else None
        return self._packed(places, len(self.cache.keys[0]) - 1), sources

    def _spanned(self, lanes: Ids) -> Ids:
        """The lanes that attention runs over. If they are consecutive, no key is copied."""
        if self.fixed:
            return np.arange(self.cache.lanes)
        sparse = SPARSE * len(lanes) < lanes[-1] - lanes[0]
        return lanes if sparse else np.arange(lanes[0], lanes[-1] + 1)

    def _kept(self) -> tuple[Ids, Ids]:
        """The tokens whose last hidden states are kept, for a relay or as a write, and where."""
        writes = self.real_RQ & (self.table.parts[self.lane_R1, self.columns_RQ] == WRITE)
        renewed = self.renewed_RQ & self.carry.has_relay
        slot = self.cache.window + writes.cumsum(1) - 1
        write_places = self.lane_R1 * (self.cache.window + self.cache.slots) + slot
        places = np.where(writes, write_places, self._kept_place(self.predicted_RQ))
        return self.tokens_RQ[writes | renewed], places[writes | renewed]

    def _kept_place(self, columns_RQ: Ids) -> Ids:
        in_window = columns_RQ - self.table.start[self.lane_R1]
        return self.lane_R1 * (self.cache.window + self.cache.slots) + in_window

    def _packed(self, values_N: Ids, fill: int = 0) -> Tensor:
        """On the device. In a fixed pass, it is padded with `fill`."""
        if self.fixed:
            values_N = np.append(values_N, np.full(self.rows * self.width - len(values_N), fill))
        return self.carry.policy.tensor(values_N)
