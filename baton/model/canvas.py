"""Chunks as a learner shows them to the model, and what it reads from a pass over them.

Suffixes give shapes: B rows, W positions in a chunk's window, S slots, D width.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from baton.model.head import log_probabilities
from baton.model.layout import PADDING, SLOT, WRITE, Prefix
from baton.model.packing import Packing, Sequences
from baton.model.policy import Policy
from baton.trace import Ids


def stack(rows: Sequence[np.ndarray], fill: float = 0) -> np.ndarray:
    """Arrays of any lengths as the rows of one, padded on the right."""
    lengths, values = np.array([len(row) for row in rows]), np.concatenate(rows)
    stacked = np.full((len(rows), lengths.max(), *values.shape[1:]), fill, values.dtype)
    stacked[np.arange(lengths.max()) < lengths[:, None]] = values
    return stacked


@dataclass(frozen=True)
class Canvas:
    """Some chunks, and a row for each way in which one of them is masked."""

    prefixes: Sequence[Prefix]  # of each chunk
    chunks: Sequence[Ids]  # their true tokens
    masked_BW: np.ndarray | None = None  # where a row shows the mask token
    chunk_B: Ids | None = None  # each row's chunk. By default, there is one row for each.
    states: Tensor | None = None  # [any, S, D], what slots may hold
    state_of: Ids | None = None  # which of them each chunk's slots hold. By default, its own.
    hide_prompt: Sequence[bool] = ()  # for each chunk, whether only the prompt sees the prompt
    added_BWD: Tensor | None = None  # added to the masked positions' embeddings, by a relay


def predict(policy: Policy, canvas: Canvas, wanted_BW: np.ndarray) -> Tensor:
    """[N, D], the hidden states that predict the wanted positions, row by row.

    Under block-causal attention, each masked block follows the clean ones, as when it is decoded.
    """
    hidden, which = _Pass(policy, canvas).predicting(wanted_BW)
    return policy.tape.cut(hidden.index_select(0, policy.tensor(which)))


def score(
    policy: Policy, canvas: Canvas, wanted_BW: np.ndarray, temperature: float = 1.0
) -> tuple[Tensor, Tensor]:
    """[N] each, the log-probability of each wanted position's true token, and the entropy there."""
    one_pass = _Pass(policy, canvas)
    hidden, which = one_pass.predicting(wanted_BW)
    tokens = one_pass.sequences.ids_BT[one_pass.columns(wanted_BW)]
    return log_probabilities(policy, hidden, tokens, which, temperature)


def hidden_at_slots(policy: Policy, canvas: Canvas, slots: int) -> Tensor:
    """[B, S, D], the write: the last hidden states at the slots, given the clean chunk."""
    one_pass = _Pass(policy, canvas, slots * policy.layout.has_write_slots)
    sequences = one_pass.sequences
    read_slots, write_slots = sequences.ids_BT < 0, sequences.parts_BT == WRITE
    wanted = write_slots if policy.layout.has_write_slots else read_slots
    packing = Packing(sequences, wanted)
    hidden, which = one_pass.run(packing, packing.clean[wanted])
    return hidden.index_select(0, policy.tensor(which)).float().unflatten(0, (-1, slots))


class _Pass:
    def __init__(self, policy: Policy, canvas: Canvas, write_slots: int = 0) -> None:
        self.policy, self.canvas = policy, canvas
        pairs = list(zip(canvas.prefixes, canvas.chunks, strict=True))
        more_ids, more_parts = np.full(write_slots, policy.mask_id), np.full(write_slots, WRITE)
        ids = stack([np.concatenate([prefix.ids, chunk, more_ids]) for prefix, chunk in pairs])
        parts = [
            np.concatenate(
                [prefix.parts, policy.layout.chunk_parts(prefix, len(chunk)), more_parts]
            )
            for prefix, chunk in pairs
        ]
        is_prompt = np.zeros(ids.shape, bool)
        in_prefix = stack([prefix.is_prompt for prefix in canvas.prefixes])
        is_prompt[:, : in_prefix.shape[1]] = in_prefix
        if canvas.states is not None:
            count = canvas.states.shape[1]
            state_of = np.arange(len(pairs)) if canvas.state_of is None else canvas.state_of
            ids[ids == SLOT] = -1 - (state_of[:, None] * count + np.arange(count)).ravel()
        hide = np.array(canvas.hide_prompt) if len(canvas.hide_prompt) else np.zeros(len(ids), bool)

        rows = np.arange(len(pairs)) if canvas.chunk_B is None else canvas.chunk_B
        self.start_B = np.array([len(prefix) for prefix in canvas.prefixes])[rows]
        masked = np.zeros((len(rows), ids.shape[1]), bool)
        if canvas.masked_BW is not None:
            masked[self.columns(canvas.masked_BW)] = True
        self.sequences = Sequences(
            ids[rows],
            masked,
            stack(parts, PADDING)[rows],
            is_prompt[rows],
            hide[rows],
            distinct=canvas.added_BWD is not None,
        )

    def columns(self, where_BW: np.ndarray) -> tuple[Ids, Ids]:
        rows, positions = where_BW.nonzero()
        return rows, self.start_B[rows] + positions

    def predicting(self, wanted_BW: np.ndarray) -> tuple[Tensor, Ids]:
        rows, columns = self.columns(wanted_BW)
        needed = np.zeros_like(self.sequences.masked_BT)
        needed[rows, columns] = True
        if not len(rows):  # the pass still runs, so that a loss over nothing has a gradient
            needed[0, 0] = True
        packing, parts = Packing(self.sequences, needed), self.sequences.parts_BT
        sources = columns - self.policy.shift
        own_part = parts[rows, sources] == parts[rows, columns]
        tokens = np.where(own_part, packing.as_shown(rows, sources), packing.clean[rows, sources])
        return self.run(packing, tokens)

    def run(self, packing: Packing, tokens: Ids) -> tuple[Tensor, Ids]:
        """The last hidden states of the distinct `tokens`, and which of them each token has."""
        policy, canvas = self.policy, self.canvas
        at = packing.row_N, packing.column_N
        masked = self.sequences.masked_BT[at] & packing.is_noisy_N
        ids = np.where(masked, policy.mask_id, self.sequences.ids_BT[at])
        x = policy.embed(ids.clip(0))
        if canvas.states is not None and canvas.states.numel():
            (slots,) = (ids < 0).nonzero()
            held = canvas.states.flatten(0, 1).index_select(0, policy.tensor(-1 - ids[slots]))
            x = x.index_copy(0, policy.tensor(slots), held)
        if canvas.added_BWD is not None:
            rows, columns = packing.row_N[masked], packing.column_N[masked]
            flat = rows * canvas.added_BWD.shape[1] + columns - self.start_B[rows]
            added = canvas.added_BWD.flatten(0, 1).index_select(0, policy.tensor(flat))
            x = x.index_add(0, policy.tensor(masked.nonzero()[0]), added.float())
        distinct, which = np.unique(tokens, return_inverse=True)
        attention = packing.attention(policy, distinct)
        hidden = policy.forward(F.pad(x, (0, 0, 0, len(attention.positions) - len(x))), attention)
        return hidden.index_select(0, policy.tensor(distinct)), which
