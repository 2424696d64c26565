"""Settings of the model, its carry and its decoding."""

from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from baton.config.section import Adjustable, Fraction, Section

UNMASKING_RULES = ("tokens_per_step", "threshold", "budget")


class Scratch(Section):
    width: NonNegativeInt = 0
    """Hidden size of the model to create when no model is given. 0 creates none."""
    layers: PositiveInt = 4
    """Number of layers."""
    heads: PositiveInt = 4
    """Number of attention heads."""

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % (2 * self.heads):
            raise ValueError("width must be a multiple of twice the number of heads")
        return self


class CarrySettings(Section):
    kind: str = "none"
    """`none`, `context`, `text`, `registers`, `memory`, `relay`, `registers+relay`, or yours."""
    slots: PositiveInt = 4
    """Number of slots, for the carries that have them."""


class Decode(Section):
    chunk_size: PositiveInt = 256
    """Tokens in a chunk."""
    max_chunks: PositiveInt = 1
    """Most chunks in a completion."""
    block_size: PositiveInt = 32
    """Tokens in a block. Blocks are denoised from left to right."""
    rule: str = "confidence"
    """What is revealed first: `confidence`, `entropy`, `margin`, `left-to-right`, or yours."""
    tokens_per_step: PositiveInt | None = None
    """Reveal this many tokens a step. One, unless a threshold or a budget is given."""
    threshold: Fraction | None = None
    """Reveal every token that the rule scores at least this high, and at least one."""
    budget: PositiveFloat | None = None
    """Reveal tokens while their doubts, 1 − score, add up to less than this."""
    cache: Literal["none", "prefix", "dual"] = "none"
    """What is reused between the steps of a block. Caches are approximations."""
    temperature: NonNegativeFloat = 0.0
    """Sampling temperature. 0 is greedy, and RL then samples at `rollout.temperature`."""
    top_p: Annotated[float, Field(gt=0, le=1)] = 1.0
    """Sample from the likeliest tokens that add up to this. RL then samples as it does at 0."""
    hold_end: bool = False
    """Reveal an end token only once the text before it has been revealed."""
    shift: bool | None = None
    """Predict a position from the hidden state before it. Defaults to the family's way."""
    ignore_eos: bool = False
    """Generate the whole budget, whatever the text says."""
    batch_tokens: Adjustable[PositiveInt] = 16384
    """Most positions, prompts included, that are decoded together."""
    graphs: Adjustable[bool] = False
    """Replay the model's small passes as CUDA graphs, which skips its hooks. Untested on a GPU."""
    compile: Adjustable[bool] = False
    """Fuse each layer's small kernels with `torch.compile`, in the workers."""

    @model_validator(mode="after")
    def _one_rule(self) -> Self:
        given = [rule for rule in UNMASKING_RULES if getattr(self, rule) is not None]
        if len(given) > 1:
            raise ValueError(
                f"{' and '.join(given)} each say how many tokens a step reveals; give one"
            )
        return self
