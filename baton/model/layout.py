"""Where the prompt, the slots and the text stand in a sequence, and who attends to whom.

A layout numbers the *parts* of a sequence. A position sees its own part and those before it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from baton.trace import Ids

SLOT = -1  # in place of a token's id, where the input is the carried state
PADDING = 2**30  # the part of the columns after a sequence's end, which nothing real sees
WRITE = PADDING - 1  # the part of the write slots, which see all the rest


@dataclass(frozen=True)
class Passage:
    """Text that stays in view after the prompt: an earlier chunk, or an observation."""

    ids: Ids
    generated: bool


@dataclass(frozen=True)
class Prefix:
    """All that stands before a chunk."""

    ids: Ids
    parts: Ids
    is_prompt: np.ndarray

    def __len__(self) -> int:
        return len(self.ids)


@dataclass(frozen=True)
class Layout:
    """The register paper's: the slots follow the prompt's first token, and all sees all."""

    block: int = 0  # attention is causal between blocks of this size, unless it is 0

    has_write_slots = False  # or else the write reads the state from the slots that held it

    def prefix(self, prompt: Ids, slots: int, passages: Sequence[Passage]) -> Prefix:
        text = [passage.ids for passage in passages]
        ids = np.concatenate([prompt[:1], np.full(slots, SLOT), prompt[1:], *text])
        position = np.arange(len(ids))
        is_prompt = (position < len(prompt) + slots) & (ids != SLOT)
        return Prefix(ids, self._numbered(position), is_prompt)

    def chunk_parts(self, prefix: Prefix, length: int) -> Ids:
        return self._numbered(np.arange(len(prefix), len(prefix) + length))

    def window(self, prefix: Prefix, chunk_size: int) -> int:
        """How many positions are denoised for a chunk."""
        return chunk_size

    def _numbered(self, position: Ids) -> Ids:
        return position // (self.block or PADDING)


@dataclass(frozen=True)
class AlignedBlocks(Layout):
    """Fast-dLLM v2's, SDAR's and LLaDA2's: blocks are counted from the prompt's first token."""

    def window(self, prefix: Prefix, chunk_size: int) -> int:
        return chunk_size + -(len(prefix) + chunk_size) % self.block  # to its last block's end


@dataclass(frozen=True)
class BlockCausal(Layout):
    """prompt │ read slots │ observation │ block 1 │ block 2 │ … │ write slots

    The prompt sees nothing after it, so it is computed once for all of a task's chunks and samples.
    """

    prompt_block: int = 0  # for a model that was pretrained with blocks in its prompts

    has_write_slots = True

    def prefix(self, prompt: Ids, slots: int, passages: Sequence[Passage]) -> Prefix:
        pieces = [(prompt, self.prompt_block), (np.full(slots, SLOT), 0)]
        pieces += [(passage.ids, self.block * passage.generated) for passage in passages]
        parts, first = [], 0
        for piece, block in pieces:
            if len(piece):
                parts.append(first + np.arange(len(piece)) // (block or PADDING))
                first = int(parts[-1][-1]) + 1
        ids = np.concatenate([piece for piece, _ in pieces])
        return Prefix(ids, np.concatenate(parts), np.arange(len(ids)) < len(prompt))

    def chunk_parts(self, prefix: Prefix, length: int) -> Ids:
        return prefix.parts[-1] + 1 + self._numbered(np.arange(length))
