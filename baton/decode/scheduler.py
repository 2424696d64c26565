"""Denoise the chunks of many rows together. Each row may stand at any block of any chunk."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor

from baton.carry.base import Carry
from baton.config.generation import Decode
from baton.decode import schedule
from baton.decode.batch import Pass
from baton.decode.cache import Cache
from baton.decode.reservoir import Reservoir
from baton.decode.row import Row
from baton.decode.schedule import Span
from baton.decode.step import Batch
from baton.decode.table import Table
from baton.errors import UserError
from baton.model.attention import similar_sizes
from baton.model.layout import PADDING, Prefix
from baton.trace import Chunk, Ids


class Stepper(NamedTuple):
    run: Callable[[Cache, Batch], Tensor]
    most_fixed: int  # tokens; a pass with no more is padded, and replayed as a graph


class Scheduler:
    def __init__(
        self,
        carry: Carry,
        settings: Decode,
        cache: Cache,
        lanes: int,
        stepper: Stepper,
        relay_steps: int,
    ) -> None:
        self.carry, self.policy, self.settings = carry, carry.policy, settings
        self.cache, self.stepper, self.relay_steps = cache, stepper, relay_steps
        self.table = Table(self.policy, cache.lanes, cache.columns)
        self.lanes = lanes  # how many of the cache's it uses
        self.rows: dict[int, Row] = {}  # by lane
        self.running = np.zeros(cache.lanes, bool)
        self.spans = np.zeros((cache.lanes, len(Span._fields)), np.int64)  # each lane's current one
        self.committed = np.zeros(cache.lanes, np.int64)  # its cache is exact up to this column
        self.passes = np.zeros(cache.lanes, np.int64)
        self.idle: list[Row] = []  # rows that have run out of spans
        self.block = min(settings.block_size, self.policy.layout.block or settings.chunk_size)

    @property
    def busy(self) -> bool:
        return bool(self.idle or self.running.any())

    @property
    def free_lanes(self) -> int:
        return self.lanes - len(self.rows)

    def release(self, row: Row) -> None:
        if row.lane is not None:
            del self.rows[row.lane]
        row.lane = None

    # Starting

    def begin(self, rows: Sequence[Row], windows: Sequence[Ids]) -> None:
        """Start each row's next chunk, in the lane that it has or else in a free one."""
        free = (lane for lane in range(self.lanes) if lane not in self.rows)
        alike = defaultdict(list)
        for row, window in zip(rows, windows, strict=True):
            kept_lane = row.lane is not None
            row.lane = next(free) if row.lane is None else row.lane
            self.rows[row.lane] = row
            alike[id(row.prefix), window.tobytes(), row.cached.tobytes(), kept_lane].append(row)
        for (_, tokens, _, kept_lane), same in alike.items():
            self._begin_alike(same, np.frombuffer(tokens, np.int64), kept_lane)

        lanes = self.policy.tensor(np.array([row.lane for row in rows]))
        self.cache.state_LSD[lanes] = self.policy.tensor(np.stack([row.state for row in rows]))
        if self.carry.has_relay:
            self.cache.relay_LWD.index_fill_(0, lanes, 0)
        self._advance(np.array([row.lane for row in rows]))

    def _begin_alike(self, rows: list[Row], window: Ids, kept_lane: bool) -> None:
        prefix, lanes = rows[0].prefix, np.array([row.lane for row in rows])
        assert prefix is not None
        self._make_room(len(prefix) + len(window) + self.carry.slots)
        self.table.begin(lanes, prefix, window, self.settings.chunk_size)
        cached = _still_cached(rows[0].cached, prefix, self.table.parts[lanes[0]])
        spans = self._spans(len(prefix), len(window), self.table.parts[lanes[0]], cached)
        self.committed[lanes], self.passes[lanes] = cached, 0
        if cached and not kept_lane:  # not counted, as it depends on the batch
            spans, self.passes[lanes] = (schedule.commit(0, cached), *spans), -1
        for row in rows:
            row.spans, row.writing = iter(spans), False
            keeps_steps = self.carry.has_relay and self.relay_steps
            row.reservoir = Reservoir(self.relay_steps, row.rng) if keeps_steps else None

    def _spans(self, start: int, window: int, parts: Ids, cached: int) -> tuple[Span, ...]:
        settings, end = self.settings, start + self.settings.chunk_size
        options = settings.block_size, settings.cache, int(self.policy.shift)
        if not self.policy.layout.block:
            return schedule.bidirectional(start, end, *options)
        blocks = np.arange(parts[start], parts[start + window - 1] + 2)
        edges = tuple(np.searchsorted(parts, blocks).tolist())
        return schedule.block_causal(cached, edges, end, *options, self.carry.slots)

    def _make_room(self, columns: int) -> None:
        if columns > (narrower := self.cache).columns:
            sizes = narrower.lanes, max(columns, 2 * narrower.columns), narrower.window
            self.cache = Cache(self.carry, *sizes, bool(narrower.keys))
            self.cache.copy_from(narrower)
            self.table.widen(self.cache.columns)

    def write(self, row: Row) -> None:
        """Follow the row's finished chunk with write slots, in the pass that commits its end."""
        assert row.lane is not None
        self.table.append_write_slots(row.lane, self.carry.slots)
        stop = int(self.table.end[row.lane]) + self.carry.slots
        self.spans[row.lane] = schedule.commit(int(self.committed[row.lane]), stop)
        self.running[row.lane], row.spans, row.writing = True, iter(()), True

    # Stepping

    def step(self) -> list[Row]:
        """One pass for every running lane. Returns the rows that finished a chunk or a write."""
        (lanes,) = self.running.nonzero()
        span, parts = Span(*self.spans[lanes].T), self.table.parts
        whole = (span.start == 0) & (parts[lanes, span.stop] > parts[lanes, span.stop - 1])
        for kind in (True, False):
            for similar in similar_sizes((span.stop - span.start)[whole == kind]):  # type: ignore[index]
                self._run(lanes[whole == kind][similar], kind)
        finished, self.idle = self.idle, []
        return finished

    def _run(self, lanes: Ids, whole: bool) -> None:
        table, span = self.table, Span(*self.spans[lanes].T)
        small = len(lanes) * np.max(span.stop - span.start) <= self.stepper.most_fixed
        # Under block-causal attention a whole pass is a prompt's, which its group should share.
        fixed = bool(small) and not (whole and self.policy.layout.block)
        one_pass = Pass(self.carry, table, self.cache, lanes, span, self.block, fixed)
        masked = one_pass.masked_RW
        self._offer_relays(one_pass)
        batch = one_pass.batch(self._uniform(lanes, masked.sum(1)), whole)

        tokens, revealed, logp = self.stepper.run(self.cache, batch).cpu().numpy()

        tokens, revealed = tokens.astype(np.int64), revealed > 0
        if (revealed.any(1) != masked.any(1)).any():
            raise UserError(f"The rule {self.settings.rule} must reveal a position in every row.")
        row, column = revealed.nonzero()
        table.reveal(lanes[row], one_pass.fill_RW[row, column], tokens[revealed], logp[revealed])
        if not one_pass.leads_R.all() or fixed:
            table.branch(lanes, map(np.ndarray.tobytes, np.where(revealed, tokens, -1)))
        self.passes[lanes] += 1
        self.committed[lanes] = np.maximum(self.committed[lanes], span.commits)
        later = span._replace(start=span.later_start, stop=span.later_stop)
        self.spans[lanes] = np.stack(later, axis=1)
        self._advance(lanes, unfilled=(masked & ~revealed).any(1))

    def _uniform(self, lanes: Ids, counts: Ids) -> np.ndarray:
        if not self.settings.temperature:
            return np.zeros(counts.sum())
        pairs = zip(lanes.tolist(), counts.tolist(), strict=True)
        return np.concatenate([self.rows[lane].rng.random(count) for lane, count in pairs])

    def _offer_relays(self, one_pass: Pass) -> None:
        if not (self.carry.has_relay and self.relay_steps):
            return
        relays = self.cache.relay_LWD.index_select(0, self.policy.tensor(one_pass.lanes))
        for index in np.flatnonzero(one_pass.masked_RW.any(1)):
            lane, updated = one_pass.lanes[index], np.zeros(self.cache.window, bool)
            renewed = one_pass.predicted_RQ[index, one_pass.renewed_RQ[index]]
            updated[renewed - self.table.start[lane]] = True
            if reservoir := self.rows[lane].reservoir:
                reservoir.offer(relays[index], updated)

    def _advance(self, lanes: Ids, unfilled: np.ndarray | bool = False) -> None:
        """Move the lanes whose span is filled on to their next one that has work to do."""
        ended = np.zeros(len(lanes), bool) if self.settings.ignore_eos else self.table.ended(lanes)
        moving = ended | ~np.asarray(unfilled)
        for lane, has_ended in zip(lanes[moving].tolist(), ended[moving].tolist(), strict=True):
            row, masked = self.rows[lane], self.table.masked[lane]
            due = (s for s in row.spans if s.commits or masked[s.fill_start : s.fill_stop].any())
            span = None if has_ended else next(due, None)
            self.running[lane] = span is not None
            if span is None:
                self.idle.append(row)
            else:
                self.spans[lane] = span

    # Finishing

    def chunk(self, row: Row) -> Chunk:
        """The record of the chunk that the row has just finished."""
        table, lane = self.table, row.lane
        assert lane is not None
        start = table.start[lane]
        window = slice(start, np.searchsorted(table.parts[lane], PADDING))
        row.cached = table.ids[lane, : self.committed[lane]].clip(-1)
        row.trace.forward_passes += max(0, int(self.passes[lane]))
        return Chunk(
            table.ids[lane, window].copy(),
            table.steps[lane, window].copy(),
            table.logprobs[lane, window].copy(),
            length=int(table.end[lane] - start),
            state=row.state if self.carry.slots and row.trace.chunks else None,
            relay_steps=row.reservoir.sampled(int(window.stop - start)) if row.reservoir else [],
            observation=row.observation,
        )

    def keep_writes(self, rows: Sequence[Row]) -> None:
        lanes = self.policy.tensor(np.array([row.lane for row in rows], np.int64))
        for row, written in zip(rows, self.cache.written_LSD.index_select(0, lanes), strict=True):
            row.written = written


def _still_cached(cached: Ids, prefix: Prefix, parts: Ids) -> int:
    """The whole parts at the start of a new prefix whose keys are the ones that were cached."""
    count = min(len(cached), len(prefix))
    same = (cached[:count] == prefix.ids[:count]) & (cached[:count] >= 0)
    return int(np.searchsorted(parts, parts[count if same.all() else same.argmin()]))
