"""Unmasking rules: which of a step's drawn tokens to keep.

Suffixes give shapes: N masked positions, V words, B rows, W positions in a block.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from baton.config.generation import Decode


@dataclass(frozen=True)
class Draw:
    """A token for each masked position, and where it came from."""

    tokens_N: Tensor
    confidence_N: Tensor  # its probability under the model, before temperature
    logp_NV: Tensor  # the model's log-probabilities
    tempered_NV: Tensor | None  # after temperature and top-p. None under greedy decoding.

    @property
    def probabilities_NV(self) -> Tensor:
        """What the tokens were drawn from, or under greedy decoding, the model's own."""
        return self.logp_NV.exp() if self.tempered_NV is None else self.tempered_NV


class Rule:
    """Reveals the most confident tokens. A subclass changes the score, the order or both."""

    def __init__(self, settings: Decode) -> None:
        self.settings = settings

    def score(self, draw: Draw) -> Tensor:
        """[N], from 0 to 1. `decode.threshold` and `decode.budget` apply to this."""
        return draw.confidence_N

    def order(self, scores_BW: Tensor, masked_BW: Tensor) -> Tensor:
        """Each row's positions, the first to be revealed first, and the masked before the rest."""
        return scores_BW.where(masked_BW, -torch.inf).argsort(dim=1, descending=True, stable=True)

    def reveal(self, scores_BW: Tensor, masked_BW: Tensor, slack: Tensor | float = 0.0) -> Tensor:
        """[B, W], true for at least one masked position of each row that has any.

        `slack` [B, 1] loosens each row's threshold or budget.
        """
        settings, order = self.settings, self.order(scores_BW, masked_BW)
        ranked = scores_BW.gather(1, order)
        place = torch.arange(order.shape[1], device=order.device)
        if settings.threshold is not None:
            kept = (ranked < settings.threshold - slack).cumsum(1) == 0
        elif settings.budget is not None:
            kept = (1 - ranked).clamp(min=0).cumsum(1) < settings.budget + slack
        else:
            kept = (place < (settings.tokens_per_step or 1)).expand_as(order)
        return masked_BW & torch.zeros_like(masked_BW).scatter(1, order, kept | (place == 0))


class Entropy(Rule):
    """The lowest entropy first, as Dream's publishers decode."""

    def score(self, draw: Draw) -> Tensor:
        entropy = torch.special.entr(draw.probabilities_NV).sum(-1)
        return (-entropy.double()).exp()  # float32 would round small entropies to a tie


class Margin(Rule):
    """The widest lead of the likeliest token over the next first."""

    def score(self, draw: Draw) -> Tensor:
        best, second = draw.probabilities_NV.topk(2).values.unbind(-1)
        return best - second


class LeftToRight(Rule):
    """As an autoregressive model writes."""

    def order(self, scores_BW: Tensor, masked_BW: Tensor) -> Tensor:
        return super().order(torch.zeros_like(scores_BW), masked_BW)
