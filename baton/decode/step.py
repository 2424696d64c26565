"""One denoising step, as a function of device tensors. The host waits only for its result.

Suffixes give shapes: N packed tokens, G sequences in attention, Q queries, K keys, R rows,
W positions in a block, M masked positions among those.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from baton.carry.base import Carry
from baton.decode.cache import Cache, CacheView
from baton.decode.rules import Rule
from baton.decode.sampling import reveal, sample
from baton.model.attention import Attention, Selection, Tile
from baton.model.policy import Policy


@dataclass(frozen=True)
class Sequences:
    """How attention arranges the packed tokens."""

    count: int  # G
    columns_N: Tensor
    queries: Selection  # the token at each of G × Q places
    outputs: Selection  # and the place of each token
    lanes: Selection | None  # whose cached keys are read. None if the pass has all that it needs.
    keys: int  # K
    query_parts_GQ: Tensor | None  # None if all is visible
    key_parts_GK: Tensor | None
    cache_places: Tensor | None  # where keys are stored
    cache_sources: Tensor | None  # and the tokens that they come from, unless each has its own
    wanted: Tensor | None  # the tokens whose last hidden states will be read, if they are few


@dataclass(frozen=True)
class Batch:
    ids_N: Tensor  # a slot has -1 - n, for row n of the cache's states
    relay_N: Tensor | None  # the row of the cache's kept states to add, or -1
    sequences: Sequences
    fixed: bool  # padded to one of a few shapes, so that the model's pass is a graph to replay
    # Last hidden states to keep
    kept_sources: Tensor | None
    kept_places: Tensor | None
    # Tokens to draw
    masked_RW: Tensor
    sources_M: Tensor  # the packed token that predicts each
    places_M: Tensor  # in the flattened block
    uniform_M: Tensor


def step(carry: Carry, rule: Rule, cache: Cache, end_ids: Tensor, batch: Batch) -> Tensor:
    """[3, R, W]: the drawn tokens, whether each is revealed, and its log-probability."""
    policy = carry.policy
    x = policy.embed(batch.ids_N.clamp(min=0))
    if carry.slots:
        held = cache.state.index_select(0, (-1 - batch.ids_N).clamp(min=0))
        x = torch.where(batch.ids_N[:, None] < 0, held, x)
    if batch.relay_N is not None:
        relayed = carry.relayed(cache.kept.index_select(0, batch.relay_N.clamp(min=0)))
        x = x + relayed * (batch.relay_N[:, None] >= 0)

    # A graph holds the stock model alone, so a user's carry or rule runs as ordinary Python.
    forward, inputs = partial(_forward, policy, cache), {"x_ND": x} | vars(batch.sequences)
    hidden = cache.graphs.run(forward, **inputs) if batch.fixed else forward(**inputs)
    if batch.kept_places is not None and batch.kept_sources is not None:
        kept = hidden.index_select(0, batch.kept_sources)
        cache.kept.index_copy_(0, batch.kept_places, kept.float())

    spread = hidden.new_zeros(3, batch.masked_RW.numel(), dtype=torch.float64)
    if len(batch.sources_M):  # a pass that only fills the cache draws nothing
        drawn = sample(policy, rule, hidden.index_select(0, batch.sources_M), batch.uniform_M)
        spread.index_copy_(1, batch.places_M, drawn)
    tokens, scores, logp = spread.unflatten(1, batch.masked_RW.shape)
    return torch.stack([tokens, reveal(rule, tokens, scores, batch.masked_RW, end_ids), logp])


def _forward(policy: Policy, cache: Cache, x_ND: Tensor, **sequences: Any) -> Tensor:
    given, visible, store = Sequences(**sequences), None, None
    if given.query_parts_GQ is not None and given.key_parts_GK is not None:
        visible = given.key_parts_GK[:, None] <= given.query_parts_GQ[:, :, None]
    if given.cache_places is not None:
        lanes = slice(0) if given.lanes is None else given.lanes
        store = CacheView(cache, given.cache_places, given.cache_sources, lanes, given.keys)
    tile = Tile(given.count, given.queries, given.queries if given.lanes is None else None, visible)
    attention = Attention(given.columns_N, [tile], given.outputs, given.wanted, store)
    return policy.stock_forward(x_ND, attention)
