"""What an engine keeps from call to call: its cache with its graphs, and its rules."""

from functools import partial

import numpy as np
from torch import Tensor

from baton.carry.base import Carry
from baton.config.generation import Decode
from baton.decode import RULES
from baton.decode.batch import rounded
from baton.decode.cache import Cache
from baton.decode.graphs import most_replayed_tokens
from baton.decode.rules import Rule
from baton.decode.scheduler import Stepper
from baton.decode.step import Batch, step
from baton.model.load import compile_layers


class Device:
    def __init__(self) -> None:
        self._cache: Cache | None = None
        self._rules: dict[Decode, Rule] = {}
        self._most_replayed: int | None = None
        self._compiled = False

    def cache(self, carry: Carry, settings: Decode, rows: int, columns: int) -> tuple[Cache, int]:
        """The last call's if it is large enough, as a CUDA graph is tied to its addresses.

        Also how many of its lanes to use, so that batches do not depend on earlier calls.
        """
        block = carry.policy.layout.block
        columns += block + carry.slots
        lanes = max(1, min(rows, settings.batch_tokens // columns))
        window = (settings.chunk_size + block) * carry.has_relay
        keys, last = bool(block) or settings.cache != "none", self._cache
        same_kind = last and (last.window, bool(last.keys)) == (window, keys)
        if not (last and same_kind and last.lanes >= lanes and last.columns >= columns):
            self._cache = last = None  # freed first
            self._cache = last = Cache(carry, lanes, rounded(columns), window, keys)
        return last, lanes

    def stepper(self, carry: Carry, settings: Decode) -> Stepper:
        if settings not in self._rules:
            self._rules[settings] = RULES.load(settings.rule)(settings)
        if settings.graphs and self._most_replayed is None:
            self._most_replayed = most_replayed_tokens(carry.policy)
        if settings.compile and not self._compiled:
            compile_layers(carry.policy.model)
            self._compiled = True
        end_ids = carry.policy.tensor(np.array(carry.policy.end_ids))
        run = partial(self._run, carry, self._rules[settings], end_ids)
        return Stepper(run, (self._most_replayed or 0) if settings.graphs else 0)

    def _run(self, carry: Carry, rule: Rule, end_ids: Tensor, cache: Cache, batch: Batch) -> Tensor:
        return step(carry, rule, cache, end_ids, batch)
